"""Noticing when a write to standard output fails, as on a full disk."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from irl_opt.errors import WriteError


@contextmanager
def checked_output() -> Iterator[None]:
    """Within it, a failed write to standard output is a `WriteError`, at the latest on leaving."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper):
        yield
        return
    with ExitStack() as stack:
        if isinstance(stream.buffer, io.RawIOBase):
            # Unbuffered, Python drops what a full disk does not take, and says nothing.
            buffered = open(stream.fileno(), "w", 1, stream.encoding, closefd=False)  # noqa: SIM115
            stack.enter_context(redirect_stdout(stack.enter_context(buffered)))
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A label that the terminal's encoding lacks must not cost the result.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            yield
        except WriteError:
            _flush()
            raise
        except (OSError, SystemExit):
            # What was not written is still in the buffer, so a failure shows again here.
            if failure := _flush():
                raise WriteError(f"cannot write the standard output: {failure}") from None
            raise


def _flush() -> str | None:
    """Flush standard output. On failure, drop what is left and give the reason."""
    try:
        sys.stdout.flush()
    except OSError as error:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())
        os.close(nowhere)
        return error.strerror or str(error)
    return None
