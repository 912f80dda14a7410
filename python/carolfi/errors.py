"""How the engine's errors and warnings reach the caller."""

from __future__ import annotations

import inspect
import warnings


class Error(RuntimeError):
    """Bad input or environment. The text is the engine's."""


class ResultWarning(UserWarning):
    """A warning of the engine's, or a doubt about the results."""


def warn(text: str) -> None:
    """Blames the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (__package__, "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ResultWarning, stacklevel=level)
