"""Writing a file so that it is either whole or not there."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from irl_opt.errors import InputError, WriteError
from irl_opt.runtime.interrupts import unwinding_on_interrupt

PathLike: TypeAlias = str | os.PathLike[str]


def suffix_of(path: PathLike, known: Collection[str]) -> str:
    """The lower-case suffix of an output path, which must be one of `known`."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise InputError(f"cannot write {path}: its name must end in one of {', '.join(known)}")
    return suffix


def check_writable(path: PathLike) -> None:
    """Raise `InputError` if `path` is a folder, lies in none, or may not be written."""
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):  # noqa: PTH112  Path's own method raises for a closed folder.
        reason = "it is a folder"
    elif not os.path.isdir(target.parent):  # noqa: PTH112
        reason = f"there is no folder {Path(path).parent}"
    elif os.access(target, os.F_OK) and not os.access(target, os.W_OK):
        reason = "it is read-only"
    elif not (os.access(target.parent, os.W_OK | os.X_OK) or _is_device(target)):
        reason = "its folder is read-only"
    else:
        return
    raise InputError(f"cannot write {path}: {reason}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch file, and put it in the place of `path` if the block succeeds.

    A file that is there already keeps its permissions, and a link stays a link. A path that cannot
    be written is an `InputError`, and a write that fails, as on a full disk, is a `WriteError`.
    """
    check_writable(path)
    target = Path(path).resolve()
    # Not in a temporary folder, whose owner-only rights a file would keep on Windows.
    folder = Path(tempfile.gettempdir()) if _is_device(target) else target.parent
    scratch = folder / f".irl-opt-{secrets.token_hex(8)}{Path(path).suffix.lower()}"
    with unwinding_on_interrupt():
        try:
            scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            yield scratch
            _move(scratch, target)
        except WriteError:
            raise
        except OSError as error:
            raise WriteError(f"cannot write {path}: {error.strerror or error}") from None
        finally:
            with suppress(OSError):
                scratch.unlink()


def _is_device(target: Path) -> bool:
    """Whether it is a pipe or a device, which must be written to and not replaced."""
    return os.access(target, os.F_OK) and not target.is_file()


def _move(scratch: Path, target: Path) -> None:
    if _is_device(target):
        target.write_bytes(scratch.read_bytes())
        return
    with scratch.open("ab") as file:
        os.fsync(file.fileno())  # A network disk may say only now that it is full.
    if target.exists():
        old = target.stat()
        for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
            with suppress(OSError):  # Only root may give a file away.
                os.chown(scratch, *owner)
        with suppress(PermissionError):  # Some file systems have no permissions.
            shutil.copystat(target, scratch)
            scratch.touch()
    scratch.replace(target)
