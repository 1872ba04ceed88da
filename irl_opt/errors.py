"""The errors that irl-opt raises."""


class IrlError(Exception):
    """The base of every error that irl-opt raises on purpose."""


class InputError(IrlError, ValueError):
    """A model, policy, file or declaration is wrong. The message names the cause."""


class InfeasibleError(IrlError):
    """No reward meets the constraints. `conflict` lists a few that cannot hold together."""

    def __init__(self, message: str, conflict: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.conflict = conflict


class UnboundedError(IrlError):
    """The objective improves without limit."""


class SolverError(IrlError):
    """The solver is missing, failed, ran out of time, or gave an answer that failed its check."""
