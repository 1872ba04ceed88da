"""The one guard that keeps a result from being saved over a file that this process takes in."""

from contextlib import suppress
from pathlib import Path

from irl_opt.errors import InputError
from irl_opt.runtime.files import PathLike

_ROLES: dict[tuple[int, int, int], str | None] = {}


def note(path: PathLike, kind: str | None) -> None:
    """Record the table that a file was read as, or None for a result that we saved to it."""
    with suppress(OSError):
        _ROLES.setdefault(_identity(path), kind and f"an input, the {kind} table")


def reserve(path: PathLike) -> None:
    """Record a file that a command is about to read."""
    with suppress(OSError):
        _ROLES[_identity(path)] = "an input"


def protect(path: PathLike) -> None:
    """Raise `InputError` if `path` leads to one of the inputs."""
    with suppress(OSError):
        if role := _ROLES.get(_identity(path)):
            raise InputError(f"cannot write {path}: it is also {role}; choose another name")


def _identity(path: PathLike) -> tuple[int, int, int]:
    """The same through any link, and for as long as the file is not changed."""
    status = Path(path).stat()
    return status.st_dev, status.st_ino, status.st_mtime_ns
