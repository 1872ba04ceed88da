"""How much more memory this process may take, and refusing work that needs more."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from irl_opt.errors import TooLargeError

NEGLIGIBLE = 20e6
"""Bytes for which the system is not asked, so that small work stays fast."""
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
"""For versions 2 and 1 of control groups: the limit, the use, and the prefix of the statistics."""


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
        room += _control_group_room()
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


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed, in Python or in loading a library."""
    cause = error if isinstance(error, ImportError) else error.__cause__
    unmapped = isinstance(cause, ImportError) and "failed to map segment" in str(cause)
    return isinstance(error, MemoryError) or unmapped


def _in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _control_group_room(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """What is left under each limit of Docker, Kubernetes or Slurm on this process's groups.

    A group's use counts all its processes. The files that it has cached give way when needed.
    """
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in _GROUP_FILES else ():
            limit, use, prefix = _GROUP_FILES[controller]
            place = root / controller / folder
            with suppress(OSError, ValueError):  # A group with no limit has no file, or says "max".
                left = int((place / limit).read_text()) - int((place / use).read_text())
                with suppress(OSError):
                    stat = (place / "memory.stat").read_text()
                    left += sum(
                        map(int, re.findall(rf"(?m)^{prefix}(?:in)?active_file (\d+)", stat))
                    )
                yield left
