"""The errors that irl-opt raises."""

from typing import Any


class IrlError(Exception):
    """The base of every error that irl-opt raises on purpose."""


class InputError(IrlError, ValueError):
    """A model, policy, file or declaration is wrong. The message names the cause."""


class TooLargeError(InputError):
    """The work needs more memory than the process may have. The message gives the way out."""


class InfeasibleError(IrlError):
    """No reward meets the constraints.

    Parameters
    ----------
    message : str
        The cause, in the user's own labels.
    conflict : tuple of str, optional
        Becomes the attribute.
    exceptions : pandas.DataFrame, optional
        Becomes the attribute.

    Attributes
    ----------
    conflict : tuple of str
        A few constraints that cannot hold together.
    exceptions : pandas.DataFrame or None
        From `recover`, a few decisions without which a reward explains the rest, if some were
        found. The table is as in `Recovery.exceptions`.
    """

    def __init__(
        self, message: str, conflict: tuple[str, ...] = (), exceptions: object = None
    ) -> None:
        super().__init__(message)
        self.conflict = conflict
        self.exceptions: Any = exceptions


class UnboundedError(IrlError):
    """The objective improves without limit."""


class SolverError(IrlError):
    """The solver is missing, failed, ran out of time, or gave an answer that failed its check.

    Parameters
    ----------
    message : str, optional
        The cause.
    partial : Ranges, optional
        Becomes the attribute.

    Attributes
    ----------
    partial : Ranges or None
        From `ranges`, the ends that were finished and verified before the error.
    """

    def __init__(self, message: str = "", partial: object = None) -> None:
        super().__init__(message)
        self.partial: Any = partial


class WriteError(IrlError, OSError):
    """A file could not be written, as on a full disk. One that was there before is unchanged."""
