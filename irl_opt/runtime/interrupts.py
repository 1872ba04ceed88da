"""Ctrl-C. Python acts on it only between its own steps, which a native solve can delay by hours."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object] | signal.Handlers


def dying_on_interrupt() -> AbstractContextManager[None]:
    """Within it, Ctrl-C has the system end the process at once. For commands, not for libraries."""
    return _swapped(signal.default_int_handler, signal.SIG_DFL)


def unwinding_on_interrupt() -> AbstractContextManager[None]:
    """Within it, Ctrl-C raises `KeyboardInterrupt` again, for work that must clean up."""
    return _swapped(signal.SIG_DFL, signal.default_int_handler)


def end_with_parent() -> None:
    """The `initializer` of a command's process pool, which Ctrl-C leaves no time to shut down."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def _swapped(old: Handler, new: Handler) -> Iterator[None]:
    """Any other handler is the caller's own, and stays."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) != old:
        yield
        return
    signal.signal(signal.SIGINT, new)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, old)
