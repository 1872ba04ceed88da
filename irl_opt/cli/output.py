"""Noticing when a write to standard output fails, as on a full disk."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from irl_opt.errors import WriteError

WRITE_FAILED = 3
"""The exit code."""


@contextmanager
def checked_output() -> Iterator[None]:
    """Within it, a failed write to standard output is a `WriteError`, at the latest on leaving.

    A reader that wants no more, as `head` does, ends the command with no message.
    """
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper):
        yield
        return
    with ExitStack() as stack:
        if isinstance(stream.buffer, io.RawIOBase):
            # Unbuffered, Python drops what a full disk does not take, and says nothing.
            stream = open(stream.fileno(), "w", 1, stream.encoding, closefd=False)  # noqa: SIM115
            stack.enter_context(redirect_stdout(stack.enter_context(stream)))
        # A label that the terminal's encoding lacks must not cost the result.
        stream.reconfigure(errors="backslashreplace")
        try:
            yield
        except WriteError:
            _flush(stream)
            raise
        except (OSError, SystemExit) as ending:
            # What was not written is still in the buffer, so a failure shows again here.
            failure = _flush(stream)
            # Typer turns a closed pipe into the exit code 1, which means "no verified answer".
            if any(isinstance(x, BrokenPipeError) for x in (failure, ending.__context__)):
                raise SystemExit(WRITE_FAILED) from None
            if failure:
                reason = failure.strerror or failure
                raise WriteError(f"cannot write the standard output: {reason}") from None
            raise


def _flush(stream: io.TextIOWrapper) -> OSError | None:
    """Why the stream does not take the rest, which is then dropped."""
    try:
        stream.flush()
    except OSError as error:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, stream.fileno())
        os.close(nowhere)
        return error
    return None
