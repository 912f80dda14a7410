"""Ties an exposure to the life of its memory. The engine cannot see a block go back to a pool, such as NumPy's."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from .buffers import is_a, start_alike


class Tie(Protocol):
    def is_stale(self) -> bool:
        """Whether the program no longer has this memory."""


class PinnedArray:
    """An array that owns its memory.

    It is held, since NumPy makes a large operand that has only one reference the result of `a * 0`. To a weak
    reference it would seem to live on, with another variable's numbers in it.
    """

    def __init__(self, array: Any) -> None:
        self._array = array
        # Even with `refcheck=False`, NumPy resizes no array that has one.
        self._ban_on_resizing = weakref.ref(array)
        # What `PyArray_DATA` reads. Every mark checks every array, and `__array_interface__` is slow.
        self._data = ctypes.c_size_t.from_address(id(array) + object.__basicsize__)
        self._block = self._data.value, array.nbytes

    def has_moved(self) -> bool:
        """`__setstate__` frees the memory, whoever holds the array."""
        return (self._data.value, self._array.nbytes) != self._block

    def is_stale(self) -> bool:
        # The attribute and this argument.
        return sys.getrefcount(self._array) <= 2 or self.has_moved()


class WatchedStorage:
    """A storage of torch, which calls back before it frees its memory. `resize_` and `share_memory_` move that."""

    def __init__(self, storage: Any, on_death: Callable[[Tie], None]) -> None:
        # Without a cycle, the weak reference goes as soon as this does.
        tie = weakref.ref(self)

        def notify(_: object) -> None:
            if alive := tie():
                on_death(alive)

        self._storage: Callable[[], Any] = weakref.ref(storage, notify)
        self._address = storage.data_ptr()

    def is_stale(self) -> bool:
        storage = self._storage()
        return storage is None or storage.data_ptr() != self._address


class Pinned:
    """An owner that would move or die without a word. An export forbids both."""

    def __init__(self, owner: Any) -> None:
        self._export = memoryview(owner)

    def is_stale(self) -> bool:
        # The export and this argument.
        return sys.getrefcount(self._export.obj) <= 2


class Held:
    """Memory whose owner is unknown."""

    def __init__(self, keeper: object) -> None:
        self._keeper = keeper

    def is_stale(self) -> bool:
        return False


# One tie for each owner, however many names it has, or they would count as each other's users.
_pinned: weakref.WeakValueDictionary[int, Pinned] = weakref.WeakValueDictionary()
_arrays: weakref.WeakValueDictionary[int, PinnedArray] = weakref.WeakValueDictionary()


def tie(keeper: object, on_death: Callable[[Tie], None]) -> Tie:
    owner = keeper
    while (base := _base(owner)) is not None:
        owner = base
    if is_a(owner, "numpy", "ndarray") and _owns_data(owner):
        return _pin_array(owner)
    if is_a(owner, "torch", "Tensor") and (storage := _own_storage(owner)) is not None:
        return WatchedStorage(storage, on_death)
    if _is_plain_owner(owner):
        return _pinned.setdefault(id(owner), Pinned(owner))
    return Held(keeper)


def _pin_array(array: object) -> PinnedArray:
    pinned = _arrays.get(id(array))
    if pinned is None or pinned.has_moved():
        pinned = _arrays[id(array)] = PinnedArray(array)
    return pinned


def _base(view: Any) -> object:
    if isinstance(view, memoryview):
        return view.obj
    if is_a(view, "numpy", "ndarray"):
        return None if _owns_data(view) else view.base
    # What `as_strided` puts between a view and its array.
    if type(view).__name__ == "DummyArray" and type(view).__module__.startswith("numpy."):
        return view.base
    # It keeps the array that it was made from, even if it has copied that.
    if is_a(view, "onnxruntime", "OrtValue") and is_a(array := getattr(view, "_numpy_obj", None), "numpy", "ndarray"):
        return array if start_alike(view, array) else None
    return None


def _owns_data(array: Any) -> bool:
    return bool(array.flags.owndata)


def _own_storage(tensor: Any) -> object:
    if not hasattr(tensor, "untyped_storage"):
        return None
    # In old versions the Python object is a wrapper that dies at once.
    storage = weakref.ref(tensor.untyped_storage())()
    # One that is not resizable may have borrowed its memory, as with `from_numpy`.
    return storage if storage is not None and storage.resizable() else None


def _is_plain_owner(owner: object) -> bool:
    if isinstance(owner, ctypes.Array):
        return bool(owner._b_needsfree_)
    return isinstance(owner, (bytes, bytearray)) or is_a(owner, "array", "array") or is_a(owner, "mmap", "mmap")
