"""Running a function in a process of its own, so that it can crash or be stopped.

A native solver ignores Ctrl-C and may ignore its time limit. The child is a fresh interpreter
that never imports the caller's `__main__`, so this works from notebooks and unguarded scripts.
Only our own parent and child exchange the pickles.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

from irl_opt.errors import IrlError, SolverError

T = TypeVar("T")
StartClock = Callable[[Any], None]
"""Its argument is what the parent should know if nothing more comes."""
STARTUP = 300.0
"""Seconds for imports, before the child first starts its clock."""
GRACE = 1.0
"""Seconds past the limit, for an answer that is on its way."""


class LostChildError(SolverError):
    """The child died or, if `overran`, was stopped. `note` is from its last `start_clock`."""

    def __init__(self, message: str, note: Any, *, overran: bool = False) -> None:
        super().__init__(message)
        self.note, self.overran = note, overran


def isolated(work: Callable[[StartClock], T], time_limit: float | None) -> T:
    """work(start_clock), stopped `time_limit` seconds after its last call of `start_clock`."""
    try:
        job = pickle.dumps(work)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise LostChildError(f"it cannot be sent to another process: {error}", None) from None
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as noise:
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=noise, env=environment, start_new_session=True
        )
        relay = threading.Thread(target=_relay, args=(child, job, messages), daemon=True)
        note = None
        try:
            relay.start()
            kind, content = messages.get(timeout=STARTUP)
            while kind == "clock":
                note = content
                kind, content = messages.get(timeout=time_limit and time_limit + GRACE)
        except queue.Empty:
            raise LostChildError("stopped at the time limit", note, overran=True) from None
        finally:
            _stop(child.pid)
            child.wait()
            relay.join()
            for stream in filter(None, (child.stdin, child.stdout)):
                with suppress(OSError):
                    stream.close()
        if kind == "died":
            noise.seek(0)
            last = noise.read().decode(errors="replace").strip().splitlines()[-1:]
            message = ": ".join([f"its process ended with code {child.returncode}", *last])
            raise LostChildError(message, note)
    if kind == "error":
        raise content
    result: T = content
    return result


def _relay(child: "subprocess.Popen[bytes]", job: bytes, messages: Any) -> None:
    assert child.stdin and child.stdout
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        child.stdin.write(job)
        child.stdin.flush()
        while True:
            messages.put(pickle.load(child.stdout))
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE)
    messages.put(("died", None))


def _stop(pid: int) -> None:
    """End a process, and those that it started, such as CBC."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def serve() -> None:
    """The child's side."""
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a solver prints must stay out of the channel.
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        _send(channel, "result", work(lambda note: _send(channel, "clock", note)))
    except IrlError as error:
        _send(channel, "error", error)


def _send(channel: IO[bytes], kind: str, content: Any) -> None:
    pickle.dump((kind, content), channel)
    channel.flush()


def _follow_parent() -> None:
    os.read(0, 1)  # Returns when the parent has gone, however it went.
    _stop(os.getpid())
