"""Calls the test's check for the states that the engine has built."""

from __future__ import annotations

import bisect
import contextlib
import inspect
import itertools
import json
import os
from pathlib import Path
from typing import Any, Callable

from .engine import PowerCutError
from .watchdog import Overdue, Watchdog

Check = Callable[[Path, list[str]], object]


class Saved(list[str]):
    """The labels that a check gets. It notes whether the check looked at them."""

    was_read = False

    def __radd__(self, other: list[str]) -> list[str]:
        return other + list(self)


def _note_reads(name: str) -> None:
    def read(self: Saved, *arguments: object) -> object:
        self.was_read = True
        return getattr(list, name)(self, *arguments)

    setattr(Saved, name, read)


for _name in ["len", "iter", "reversed", "contains", "getitem", "eq", "ne", "lt", "le", "gt", "ge", "add", "mul"]:
    _note_reads(f"__{_name}__")
for _name in ["count", "index", "copy", "pop", "__repr__"]:
    _note_reads(_name)


def ensure_it_ran(role: str, returned: object) -> None:
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
        returned.close()
    elif not inspect.isawaitable(returned) and not inspect.isasyncgen(returned):
        return
    raise PowerCutError(f"the {role} is async or a generator, so its body never ran; wrap it in a plain function")


class Judge:
    def __init__(self, check: Check, timeout: float | None) -> None:
        if timeout is not None and not timeout > 0:
            raise ValueError("timeout must be above zero, or None for no limit")
        self.watchdog = Watchdog(timeout)
        self._check = check
        self._labels: list[str] = []
        self._ends: list[int] = []
        self._truths: set[bool] = set()
        self._has_read_promises = False
        self._has_begun = False
        self._lists_problems: bool | None = None

    def take_promises(self, text: bytes) -> None:
        lines = text.splitlines(keepends=True)
        self._labels = [json.loads(line) for line in lines]
        self._ends = list(itertools.accumulate(map(len, lines)))

    def answer(self, request: Any) -> object:
        # If the first state fails under a path of its own, the engine tries again under the root's.
        gets_another_try = bool(request["link"]) and not self._has_begun
        self._has_begun = True
        verdicts = []
        for disk, printed in request["states"]:
            if link := request["link"]:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(link)
                os.symlink(disk, link)
            try:
                verdicts.append(self._judge(Path(disk), printed))
            except Exception as error:
                if not gets_another_try:
                    raise
                verdicts.append(repr(error))
        return {"verdicts": verdicts, "has_read_promises": self._has_read_promises}

    def _judge(self, disk: Path, printed: int) -> str | None:
        saved = Saved(self._labels[: bisect.bisect_right(self._ends, printed)])
        try:
            verdict = self.watchdog.call(self._check, disk, saved)
        except AssertionError as error:
            return str(error) or "an assertion failed"
        except Overdue:
            return f"the check did not end within {self.watchdog.seconds} s (see the argument timeout)"
        finally:
            self._has_read_promises |= saved.was_read
        if isinstance(verdict, bool):
            # False alone is what `is_bad and "message"` gives for a good state.
            self._truths.add(verdict)
            if len(self._truths) > 1:
                raise PowerCutError("the check returns True and False, and neither marks a state as broken; use assert")
        elif verdict is not None:
            ensure_it_ran("check", verdict)
        if isinstance(verdict, (list, tuple, set, dict)):
            # The first state is whole, so what is empty there and full later lists problems.
            self._lists_problems = not verdict if self._lists_problems is None else self._lists_problems
            if self._lists_problems and verdict:
                raise PowerCutError(f"the check returns {verdict!r}, but only a string marks a state as broken")
        return verdict if isinstance(verdict, str) and verdict else None
