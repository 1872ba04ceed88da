"""How much more memory this process may take, and refusing work that needs more."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from irl_opt.errors import TooLargeError

NEGLIGIBLE = 20e6
"""Bytes for which the system is not asked, so that small work stays fast."""


def available_memory() -> float:
    """The bytes left under the tightest of the free memory, `ulimit` and a container's limit."""
    used = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        import resource

        for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                room.append(limit - taken)
        room += [limit - used.rss for limit in _control_group_limits()]
    return float(max(min(room), 0))


def has_room(needed: float) -> bool:
    """Whether the process may take `needed` more bytes."""
    return needed < NEGLIGIBLE or needed <= available_memory()


def require_memory(needed: float, what: str, way_out: str = "") -> None:
    """Refuse work for which the process has no room, before the memory is taken.

    Parameters
    ----------
    needed : float
        An estimate, in bytes.
    what : str
        The work, as the subject of a sentence, such as "the factorisation".
    way_out : str, optional
        What the user can do about it.

    Raises
    ------
    TooLargeError
        If `needed` is more than the process may take.
    """
    if not has_room(needed):
        message = (
            f"{what} needs about {_in_words(needed)} of memory, and this process can take "
            f"{_in_words(available_memory())} more"
        )
        raise TooLargeError(f"{message}. {way_out}" if way_out else message)


def _in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _control_group_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """The limits that Docker, Kubernetes or Slurm put on this process's group and its parents."""
    files = {"": "{}/memory.max", "memory": "memory/{}/memory.limit_in_bytes"}
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in files else ():
            with suppress(OSError, ValueError):  # A group with no limit has no file, or says "max".
                yield int((root / files[controller].format(folder)).read_text())
