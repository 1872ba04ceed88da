"""Catching what native code prints, which goes past `sys.stdout` and `sys.stderr`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


@contextmanager
def native_output() -> Iterator[IO[bytes]]:
    """Send the process's standard output and error to a scratch file, within a ``with`` block.

    Yields
    ------
    file
        The scratch file, open in binary mode.
    """
    with tempfile.TemporaryFile() as file:
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in saved:
                os.dup2(file.fileno(), stream)
            yield file
        finally:
            for stream, original in saved.items():
                os.dup2(original, stream)
                os.close(original)
