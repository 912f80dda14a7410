"""Where a buffer's elements lie, and of what type they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

# DLPack's type codes, which marks share.
SIGNED, UNSIGNED, FLOAT, BFLOAT = 0, 1, 2, 4
TYPES = {
    **{f"int{bits}": (SIGNED, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (UNSIGNED, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (FLOAT, bits) for bits in (16, 32, 64)},
    "bfloat16": (BFLOAT, 16),
    "bool": (UNSIGNED, 8),
}
COMPLEX_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


class Unexposable(Exception):
    """Its text gives the cause and the remedy."""


OBJECTS = "it holds references to Python objects; expose an array of numbers"
FOREIGN_ORDER = "its byte order is not this machine's; convert it when it is loaded, and compute with the result"
NOT_ON_CPU = "it is not in the CPU's memory; run the computation on the CPU"
COPY = "it hands out a copy, where a fault would change nothing; expose the memory that the program computes with"


class Layout(NamedTuple):
    address: int
    # As NumPy names it, if it is one of TYPES or COMPLEX_PARTS.
    dtype: str
    item_size: int
    shape: tuple[int, ...]
    # In bytes.
    strides: tuple[int, ...]

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    def viewed_as(self, dtype: str) -> Layout:
        """The same bytes as another type. As with NumPy's `view`, another width changes the last length."""
        if dtype not in TYPES and dtype not in COMPLEX_PARTS:
            raise Unexposable(f"dtype {dtype!r} is none of {', '.join([*TYPES, *COMPLEX_PARTS])}")
        size = TYPES[dtype][1] // 8 if dtype in TYPES else TYPES[COMPLEX_PARTS[dtype]][1] // 4
        if size == self.item_size:
            return self._replace(dtype=dtype)
        length, stride = (self.shape[-1], self.strides[-1]) if self.shape else (1, self.item_size)
        count, rest = divmod(length * self.item_size, size)
        if rest or (length > 1 and stride != self.item_size):
            raise Unexposable(
                f"its last dimension is not a gapless row of {dtype}; give a dtype of {8 * self.item_size} bits"
            )
        return Layout(self.address, dtype, size, (*self.shape[:-1], count), (*self.strides[:-1], size))

    def words(self) -> list[int]:
        """The description that a mark carries."""
        if part := COMPLEX_PARTS.get(self.dtype):
            half = self.item_size // 2
            return Layout(self.address, part, half, (*self.shape, 2), (*self.strides, half)).words()
        if self.dtype not in TYPES:
            raise Unexposable(
                f"its element type is {self.dtype}, not an integer or a float of at most 64 bits; "
                'expose each field of a record by itself, or pass dtype="uint8" for the plain bytes'
            )
        dimensions = (word for dimension in zip(self.shape, self.strides) for word in dimension)
        return [self.address, *TYPES[self.dtype], *dimensions]


def row_major(shape: Sequence[int], item_size: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(item_size)
        item_size *= length
    return tuple(reversed(strides))
