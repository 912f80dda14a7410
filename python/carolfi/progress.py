"""A campaign's progress, and the line that shows it."""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Callable, TextIO

BAR_WIDTH = 20


@dataclass(frozen=True)
class Progress:
    """A `progress` event of `carolfi run --progress json`."""

    task: str
    done: int
    total: int
    #: The section's runs on record, by outcome.
    counts: dict[str, int]
    text: str
    last: bool


class _Line:
    def __init__(self, stream: TextIO, width: int) -> None:
        self._stream, self._width = stream, width
        self._shown = 0

    def show(self, progress: Progress) -> None:
        bar = "#" * (BAR_WIDTH * progress.done // max(progress.total, 1))
        text = f"{progress.task} [{bar:-<{BAR_WIDTH}}] {progress.done}/{progress.total} {progress.text}"[: self._width]
        # A notebook knows no code that erases a line.
        print("\r" + text.ljust(self._shown), end="", file=self._stream, flush=True)
        self._shown = len(text)
        if progress.last:
            self.end()

    def end(self) -> None:
        if self._shown:
            print(file=self._stream, flush=True)
            self._shown = 0


@contextlib.contextmanager
def listener(wanted: bool | Callable[[Progress], object]) -> Iterator[Callable[[Progress], object]]:
    if callable(wanted):
        yield wanted
        return
    if wanted and "ipykernel" in sys.modules:
        # Notebooks paint standard error red.
        line = _Line(sys.stdout, 200)
    elif wanted and sys.stderr and sys.stderr.isatty():
        line = _Line(sys.stderr, shutil.get_terminal_size().columns - 1)
    else:
        yield lambda _: None
        return
    try:
        yield line.show
    finally:
        line.end()
