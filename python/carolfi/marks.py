"""What a target tells the engine. A mark is a `prctl` that the kernel refuses, and that only a campaign answers."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Sequence

OPTION = 0x43415246
PRESENT, WINDOW_BEGIN, WINDOW_END, EXPOSE, WITHDRAW = range(5)
LONGEST_NAME = 1000
MOST_DIMENSIONS = 32

if sys.platform == "linux":
    # PyDLL keeps the GIL, so a mark at a window's edge gives no other thread a turn.
    _prctl = ctypes.PyDLL(None, use_errno=True).prctl
    _prctl.argtypes = [ctypes.c_int, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_ulong]


@functools.cache
def in_campaign() -> bool:
    return sys.platform == "linux" and not _prctl(OPTION, PRESENT, None, None, 0)


def begin_window() -> None:
    _send("the start of a window", WINDOW_BEGIN)


def end_window() -> None:
    _send("the end of a window", WINDOW_END)


def expose(name: str, words: Sequence[int]) -> None:
    _send(f"to expose {name!r}", EXPOSE, encode_name(name), bytes((ctypes.c_int64 * len(words))(*words)))


def withdraw(name: str) -> None:
    _send(f"to withdraw {name!r}", WITHDRAW, encode_name(name))


def encode_name(name: object) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a buffer's name is a str, not {type(name).__name__}; the name comes first")
    encoded = name.encode()
    if not 0 < len(encoded) <= LONGEST_NAME or b"\0" in encoded:
        raise ValueError(f"a buffer's name has 1 to {LONGEST_NAME} bytes and no NUL, unlike {name[:40]!r}")
    return encoded


def _send(what: str, operation: int, name: bytes | None = None, words: bytes | None = None) -> None:
    if _prctl(OPTION, operation, name, words, len(words or b"")) != 0:
        cause = os.strerror(ctypes.get_errno())
        hint = "; if the view overlaps itself, expose the array that it was made from" if words else ""
        raise ValueError(f"carolfi refused {what} ({cause}){hint}")
