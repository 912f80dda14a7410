"""The buffers that this process has exposed. Only a campaign imports this."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import buffers, marks, owners
from .layout import Unexposable

_ties: dict[str, owners.Tie] = {}
# Reentrant, since an owner may die at any allocation.
_lock = threading.RLock()


def add(name: str, buffer: object, dtype: object = None) -> owners.Tie | None:
    marks.encode_name(name)
    try:
        layout, keeper = buffers.export(buffer)
        words = (layout if dtype is None else layout.viewed_as(_type_name(dtype))).words()
        if len(words) > 3 + 2 * marks.MOST_DIMENSIONS:
            raise Unexposable(f"it has more than {marks.MOST_DIMENSIONS} dimensions; expose a view with fewer")
    except Unexposable as error:
        raise _refusal(name, str(error)) from error.__cause__
    if layout.is_empty:
        remove(name)
        return None
    with _lock:
        tie = owners.tie(keeper, functools.partial(_remove_tie, name))
        # First, or the death of the former owner would withdraw its successor.
        if name in _ties:
            remove(name)
        marks.expose(name, words)
        _ties[name] = tie
    return tie


def add_all(buffers_by_name: object, prefix: str) -> dict[str, owners.Tie | None]:
    if isinstance(buffers_by_name, Mapping):
        _refuse_lazy_copies(buffers_by_name, prefix)
    added: dict[str, owners.Tie | None] = {}
    for name, buffer in _leaves(_pairs(buffers_by_name), prefix):
        if name in added:
            raise _refusal(name, "two buffers have this name; rename one")
        added[name] = add(name, buffer)
    if not added:
        raise ValueError("expose_all found no buffer; fill the mapping first, and pass an iterator only once")
    return added


def refuse_temporaries(added: Mapping[str, owners.Tie | None]) -> None:
    """Once the caller has let go of its argument, a copy that was made for the call has no user left."""
    stale = {name: tie for name, tie in added.items() if tie and tie.is_stale()}
    for name, tie in stale.items():
        _remove_tie(name, tie)
    if stale:
        cause = "it is a temporary copy, where a fault would change nothing"
        raise _refusal(next(iter(stale)), f"{cause}; keep it in a variable, and compute with that")


def remove(name: str) -> None:
    with _lock:
        marks.withdraw(name)
        _ties.pop(name, None)


def remove_stale() -> None:
    for name, tie in _ties.copy().items():
        if tie.is_stale():
            _remove_tie(name, tie)


def end_window() -> None:
    marks.end_window()
    remove_stale()


def _remove_tie(name: str, tie: owners.Tie) -> None:
    with _lock:
        if _ties.get(name) is tie:
            remove(name)


@atexit.register
def _remove_all() -> None:
    """As the interpreter shuts down, it frees memory with no callback left to run."""
    for name in _ties.copy():
        remove(name)


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _refuse_lazy_copies(mapping: Mapping[object, object], prefix: str) -> None:
    """A mapping such as `numpy.load`'s reads an array anew for each look-up."""
    for (name, first), (_, second) in zip(_leaves(mapping.items(), prefix), _leaves(mapping.items(), prefix)):
        # What cannot be exposed at all is refused later, for its own cause.
        with contextlib.suppress(Unexposable):
            if first is not second and not buffers.start_alike(first, second):
                cause = "the mapping makes a new copy for each look-up"
                raise _refusal(name, f"{cause}; keep dict(mapping) in a variable, expose that and compute with it")


def _refusal(name: str, cause: str) -> ValueError:
    return ValueError(f"carolfi cannot expose {name!r}: {cause}")


def _type_name(dtype: object) -> str:
    """Of a str, `numpy.float32`, `numpy.dtype("f4")` or `torch.float32`."""
    return getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")


def _pairs(collection: Any) -> Iterator[tuple[object, object]]:
    if hasattr(collection, "items"):
        yield from collection.items()
        return
    if hasattr(collection, "state_dict"):
        raise TypeError("expose_all takes a model's tensors, not the model; pass model.state_dict()")
    for pair in collection:
        if not isinstance(pair, (tuple, list)) or len(pair) != 2 or not isinstance(pair[0], (str, int)):
            raise TypeError("expose_all takes a mapping, or pairs of a name and a buffer; for a list, use enumerate")
        yield pair[0], pair[1]


def _leaves(pairs: Iterable[tuple[object, Any]], prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in pairs:
        name = f"{prefix}{key}" if not prefix or prefix.endswith(".") else f"{prefix}.{key}"
        if isinstance(value, Mapping):
            yield from _leaves(value.items(), name)
        elif isinstance(value, (list, tuple)):
            yield from _leaves(zip(getattr(value, "_fields", range(len(value))), value), name)
        elif value is not None:
            yield name, value
