"""A process that runs functions for this one, so that they can crash or be stopped.

A native solver ignores Ctrl-C and may ignore its time limit. The worker is a fresh interpreter
that never imports the caller's `__main__`, so this works from notebooks and unguarded scripts.
Only our own parent and worker exchange the pickles.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any, TypeAlias, TypeVar

from irl_opt.errors import IrlError, SolverError

T = TypeVar("T")
Inbox: TypeAlias = "queue.SimpleQueue[bytes | None]"
"""Pickled messages, and then None when the other side has gone."""

_to_parent: IO[bytes] | None = None


class LostWorkerError(SolverError):
    """The worker died before it answered."""


class OverrunError(LostWorkerError):
    """The worker was stopped at the time limit."""


class UnsendableError(LostWorkerError):
    """The work cannot be pickled, or needs a class that the worker cannot import."""


class Worker:
    """One process. It ends on `stop`, when this object is dropped, and when its parent dies."""

    def __init__(self) -> None:
        self.parent = os.getpid()
        self._jobs: Inbox = queue.SimpleQueue()
        self._answers: Inbox = queue.SimpleQueue()
        with ExitStack() as stack:
            stack.callback(self._jobs.put, None)
            self._printed = stack.enter_context(tempfile.TemporaryFile())
            lifeline = os.pipe() if sys.platform == "linux" else ()
            for end in lifeline:
                stack.callback(os.close, end)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve(*{lifeline[:1]})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._printed,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=lifeline[:1],
                start_new_session=True,
            )
            self.stop = weakref.finalize(self, _end, self.parent, self._process, stack.pop_all())
        # Threads carry the messages, so that a full pipe cannot outlast a time limit.
        _in_background(_write_all, self._jobs, self._process.stdin)
        _in_background(_read_all, self._process.stdout, self._answers)

    @property
    def alive(self) -> bool:
        """Whether it is running, and was started by this process and not before a fork."""
        return self.parent == os.getpid() and self._process.poll() is None

    def call(
        self,
        work: Callable[[], T],
        time_limit: float | None,
        on_note: Callable[[Any], float | None] = lambda note: None,
    ) -> T:
        """The result of `work()` in the worker, or the `IrlError` that it raises there.

        `on_note` gets whatever the work passes to `tell_parent`, and gives a new time limit.
        Work that cannot be pickled, overruns or ends the process is a `LostWorkerError`.
        """
        try:
            self._jobs.put(pickle.dumps((work, True)))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise UnsendableError(f"it cannot be sent to another process: {error}") from None
        try:
            kind, content = self._receive(time_limit)
            while kind == "note":
                kind, content = self._receive(on_note(content))
        except BaseException:  # Ctrl-C too.
            self.stop()
            raise
        if kind == "error":
            raise content
        result: T = content
        return result

    def post(self, work: Callable[[], None]) -> None:
        """Have `work()` run in the worker before the next call, and do not wait for it."""
        self._jobs.put(pickle.dumps((work, False)))

    def _receive(self, time_limit: float | None) -> Any:
        timeout = time_limit and min(time_limit, threading.TIMEOUT_MAX / 2)
        try:
            message = self._answers.get(timeout=timeout)
        except queue.Empty:
            raise OverrunError("stopped at the time limit") from None
        if message is not None:
            return pickle.loads(message)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1.0)
        self._printed.seek(0)
        lines = self._printed.read().decode(errors="replace").strip().splitlines()
        # Rust follows the cause of an abort with a note on how to get a backtrace.
        last = [line for line in lines if not line.startswith("note:")][-1:]
        ending = f"its process ended with code {self._process.returncode}"
        raise LostWorkerError(": ".join([ending, *last]))


def in_worker() -> bool:
    """Whether this process is a worker, whose parent can stop it."""
    return _to_parent is not None


def tell_parent(note: object) -> None:
    """From a worker, pass `note` to the `on_note` of the call that is being served."""
    _answer("note", note)


def serve(lifeline: int | None = None) -> None:
    """The worker's side. `lifeline` is a pipe that closes when the parent dies."""
    global _to_parent
    if lifeline is not None:
        _die_with(lifeline)
    # Whatever a solver prints must stay out of the answers. And on Windows, loading a library
    # deadlocks while a thread reads standard input itself. So both pipes move to other handles.
    from_parent, _to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: Inbox = queue.SimpleQueue()

    def follow_parent() -> None:
        _read_all(from_parent, jobs)
        _kill_group(os.getpid())

    _in_background(follow_parent)
    for job in iter(jobs.get, None):
        try:
            work, awaited = _unpickled(job)
            del job  # It is as large as the model in it.
            result = work()
            if awaited:
                _answer("result", result)
        except IrlError as error:
            _answer("error", error)


def _unpickled(job: bytes) -> Any:
    try:
        return pickle.loads(job)
    except (AttributeError, ImportError) as error:
        raise UnsendableError(f"it cannot be sent to another process: {error}") from None


def _die_with(lifeline: int) -> None:
    """Have Linux end this process group, since no thread runs while a solver holds the GIL."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _answer(kind: str, content: object) -> None:
    assert _to_parent is not None
    pickle.dump(pickle.dumps((kind, content)), _to_parent)
    _to_parent.flush()


def _in_background(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _write_all(messages: Inbox, stream: IO[bytes]) -> None:
    with suppress(OSError), stream:
        for message in iter(messages.get, None):
            pickle.dump(message, stream)
            stream.flush()
            del message  # The next one may be long in coming.


def _read_all(stream: IO[bytes], messages: Inbox) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError), stream:
        while True:
            messages.put(pickle.load(stream))
    messages.put(None)


def _end(parent: int, process: "subprocess.Popen[bytes]", files: ExitStack) -> None:
    with files:
        if parent == os.getpid():
            _kill_group(process.pid)
            process.wait()


def _kill_group(pid: int) -> None:
    """End a process, and those that it started, such as CBC."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
