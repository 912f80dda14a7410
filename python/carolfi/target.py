"""What a program under study calls. Outside a campaign none of it does anything.

Such a program may import this in production, so all else is imported on first use.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

__all__ = ["expose", "expose_all", "window", "withdraw"]


def expose(name: str, buffer: object, dtype: object = None) -> None:
    """Lets `buffer` take the faults of `faultSite = exposed`, under `name`, until it is withdrawn.

    It is anything on the CPU with the buffer protocol or DLPack, and is never copied. `dtype`, such as "bfloat16",
    reads its bytes as that type. Exposing a name again replaces it. An array that the program drops is withdrawn
    at the next `expose`, `withdraw` or edge of a window.
    """
    if _in_campaign():
        from . import exposures

        exposures.remove_stale()
        added = {name: exposures.add(name, buffer, dtype)}
        del buffer
        exposures.refuse_temporaries(added)


def expose_all(mapping: Mapping[Any, object] | Iterable[tuple[object, object]], prefix: str = "") -> None:
    """Exposes each buffer of a mapping, such as `state_dict()`, or of pairs, such as `named_parameters()`.

    The prefix and the keys of nested mappings and lists are joined by dots. None is left out.
    """
    if _in_campaign():
        from . import exposures

        exposures.remove_stale()
        added = exposures.add_all(mapping, prefix)
        del mapping
        exposures.refuse_temporaries(added)


def withdraw(name: str) -> None:
    """Ends the exposure of `name`, if there is one."""
    if _in_campaign():
        from . import exposures

        exposures.remove(name)
        exposures.remove_stale()


class window:
    """Faults of every site fall only inside `with window():`, or in a function under `@window()`."""

    def __enter__(self) -> None:
        if _in_campaign():
            from . import exposures, marks

            exposures.remove_stale()
            # Looked up here, so that the window holds as little of this package's work as it can.
            self._end = exposures.end_window
            marks.begin_window()

    def __exit__(self, *exception: object) -> None:
        self._end()

    def __call__(self, function: Function) -> Function:
        if not _in_campaign():
            return function
        import functools
        import inspect

        lazy_kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
        if any(is_kind(function) for is_kind in lazy_kinds):
            raise TypeError(f"{function!r} returns before it does its work; put `with carolfi.window():` inside it")

        @functools.wraps(function)
        def windowed(*arguments: object, **keywords: object) -> object:
            with self:
                return function(*arguments, **keywords)

        return windowed  # type: ignore[return-value]

    _end: Callable[[], None] = staticmethod(lambda: None)


def _in_campaign() -> bool:
    # A destructor may get here when nothing can be imported any more. All is withdrawn by then.
    if sys.is_finalizing():
        return False
    from . import marks

    return marks.in_campaign()
