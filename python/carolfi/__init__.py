"""Fault injection from Python. The types of the pytest fixtures `powercut` and `iofault` are in `carolfi.plugin`."""

from .target import expose, expose_all, window, withdraw

# Every target program imports this package, so it loads nothing else until that is used, not even `typing`.
TYPE_CHECKING = False
_LAZY = {
    "Campaign": "results",
    "Comparison": "comparison",
    "Error": "errors",
    "Progress": "progress",
    "Raw": "keys",
    "Records": "results",
    "ResultWarning": "errors",
    "Results": "results",
    "compare": "comparison",
    "load": "results",
    "run": "campaign",
    "sweep": "campaign",
}

if TYPE_CHECKING:
    from .campaign import run, sweep
    from .comparison import Comparison, compare
    from .errors import Error, ResultWarning
    from .keys import Raw
    from .progress import Progress
    from .results import Campaign, Records, Results, load
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f".{_LAZY[name]}", __name__), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
    "Campaign",
    "Comparison",
    "Error",
    "Progress",
    "Raw",
    "Records",
    "ResultWarning",
    "Results",
    "compare",
    "expose",
    "expose_all",
    "load",
    "run",
    "sweep",
    "window",
    "withdraw",
]
