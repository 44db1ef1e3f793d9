"""The package's exceptions and warnings."""

import sys
import warnings
from types import FrameType
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from ._records import Receipt
    from ._result import Result

OnRejects = Literal["warn", "raise"]


class Error(Exception):
    """The base of epzilla's own exceptions."""


class InputError(Error, ValueError):
    """Some data cannot be used at all, for example because it lacks a column. One bad record is a reject instead."""


class RejectError(Error):
    """There were rejects, and `rejects="raise"` was asked for. The work itself was done to its end."""

    def __init__(self, message: str, result: "Result | Receipt | None" = None) -> None:
        super().__init__(message)
        self.result = result
        """What the call would have returned."""


class InvalidError(Error):
    """The call was wrong and changed nothing. Repeating it does not help."""


class RuleError(InvalidError):
    """The rules have mistakes. The message shows each in its place, as `epzilla check` does."""


class ConfigError(Error):
    """The settings or the credentials cannot be read, or have a mistake."""


class UnavailableError(Error):
    """No system, or no majority of it, answered in time. The call may have taken effect, and is worth repeating."""


class RefusedError(Error):
    """Events that a producer had taken were not stored."""


class ExpiredError(Error):
    """The system no longer keeps what is needed: the alerts after a cursor, or its record of a long-silent producer."""


class OtherSystemError(Error):
    """The settings now lead to another system than the one that this client began with. Connect again."""


class DeniedError(Error):
    """The credentials do not allow the call, have expired, or have been revoked."""


class ChangedError(Error):
    """An apply is no longer what its dry run has shown, and changed nothing."""


class EpzillaWarning(UserWarning):
    """What the command would print as a warning."""


class RejectWarning(EpzillaWarning):
    """Some records or rows were rejected. Where warnings are made errors, it is raised as a `RejectError` would be."""

    result: "Result | Receipt | None" = None


def warn(warning: str | Warning) -> None:
    """Warns at the caller's line, and again each time: the same words about other data are news."""
    frame: FrameType = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "<unknown>")
    warning = EpzillaWarning(warning.strip()) if isinstance(warning, str) else warning
    warnings.warn_explicit(warning, type(warning), frame.f_code.co_filename, frame.f_lineno, module)


def checked_policy(rejects: OnRejects) -> OnRejects:
    if rejects not in ("warn", "raise"):
        raise ValueError(f"rejects must be 'warn' or 'raise', not {rejects!r}")
    return rejects


def tell_of_rejects(summary: str, policy: OnRejects, result: "Result | Receipt | None" = None) -> None:
    if summary and policy == "raise":
        raise RejectError(summary, result)
    if summary:
        warning = RejectWarning(summary)
        warning.result = result
        warn(warning)
