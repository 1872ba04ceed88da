"""Writing a file so that it is either whole or not there."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from irl_opt.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def suffix_of(path: PathLike, known: Collection[str]) -> str:
    """The lower-case suffix of an output path, which must be one of `known`."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise InputError(f"cannot write {path}: its name must end in one of {', '.join(known)}")
    return suffix


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to `path` if the block succeeds."""
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".irl-opt-") as folder:
            scratch = Path(folder, Path(path).name)
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
