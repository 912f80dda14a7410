"""How the engine's errors and warnings reach the caller."""

from __future__ import annotations

import sys
import warnings
from types import FrameType


class Error(RuntimeError):
    """Bad input or environment. The text is the engine's."""


class ResultWarning(UserWarning):
    """A warning of the engine's, or a doubt about the results."""


def warn(text: str) -> None:
    """Blames the line that called into this package."""
    frame = sys._getframe()
    while frame.f_back and _module(frame).partition(".")[0] in (__package__, "contextlib"):
        frame = frame.f_back
    # `warnings.warn` would show a text once for each line, and so only for the first campaign of a loop.
    warnings.warn_explicit(text, ResultWarning, frame.f_code.co_filename, frame.f_lineno, _module(frame), registry=None)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "<string>"))
