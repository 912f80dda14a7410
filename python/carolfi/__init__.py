"""Fault injection from Python. The types of the pytest fixtures `powercut` and `iofault` are in `carolfi.plugin`."""

from .target import expose, expose_all, window, withdraw

__all__ = ["expose", "expose_all", "window", "withdraw"]
