"""Exposes views of each type, 96 bytes each, and prints what has changed after a window."""

from __future__ import annotations

from typing import Any

import carolfi
import numpy as np


class OnlyDLPack:
    def __init__(self, array: Any) -> None:
        self.__dlpack__ = array.__dlpack__


def numbers(dtype: Any, *shape: int) -> Any:
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


def bits_of(view: Any) -> Any:
    copy = view.copy()
    if copy.dtype.kind == "c":
        copy = np.stack([copy.real, copy.imag], axis=-1)
    return copy.view(f"u{copy.itemsize}")


views = {
    "plain": numbers("f8", 3, 4),
    "transposed": numbers("f4", 2, 3, 4).transpose(2, 0, 1),
    "reversed": numbers("f2", 6, 8)[::-1, ::-1],
    "strided": numbers("u2", 12, 25)[::2, 1::3],
    "column": numbers("i8", 12, 5)[:, 3],
    "field": np.zeros(24, "u1,i4")["f1"],
    "complex": numbers("c8", 4, 3).T,
    "dlpack": numbers("u2", 8, 12).T[::-2],
    "memoryview": numbers("i1", 192)[::-2],
}
wrappers: dict[str, Any] = {"dlpack": OnlyDLPack, "memoryview": memoryview}
for name, view in views.items():
    carolfi.expose(name, wrappers[name](view) if name in wrappers else view, "bfloat16" if name == "strided" else None)
before = {name: bits_of(view) for name, view in views.items()}

# NumPy keeps a small block for the next array of that size, so the engine sees no `free`.
dropped = numbers("u1", 1000)
address = dropped.ctypes.data
carolfi.expose("dropped", dropped[::-1])
del dropped
# Any mark releases it.
carolfi.withdraw("unknown")
heirs = [np.empty(1000, "u1") for _ in range(16)]
views["heir"] = next(heir for heir in heirs if heir.ctypes.data == address)
before["heir"] = bits_of(views["heir"])

with carolfi.window():
    sum(range(500_000))

for name, view in views.items():
    flipped = bits_of(view) ^ before[name]
    for index in np.argwhere(flipped):
        print(name + "".join(f"[{at}]" for at in index), f"{flipped[tuple(index)]:x}")
print("end")
