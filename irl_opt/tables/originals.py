"""Which files this process has read as inputs, so that no result is saved over one."""

from contextlib import suppress
from pathlib import Path

from irl_opt.errors import InputError
from irl_opt.files import PathLike

_KINDS: dict[tuple[int, int, int], str | None] = {}


def note(path: PathLike, kind: str | None) -> None:
    """Record the table that a file was read as, or None for a result that we saved to it."""
    with suppress(OSError):
        _KINDS.setdefault(_identity(path), kind)


def protect(path: PathLike) -> None:
    with suppress(OSError):
        if kind := _KINDS.get(_identity(path)):
            raise InputError(
                f"cannot write {path}: it is also an input, the {kind} table; choose another "
                "name, or delete the file first"
            )


def _identity(path: PathLike) -> tuple[int, int, int]:
    """The same through any link, and for as long as the file is not changed."""
    status = Path(path).stat()
    return status.st_dev, status.st_ino, status.st_mtime_ns
