"""What both fixtures have: promises, and a place in pytest's summary."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Callable

from .checks import ensure_it_ran
from .engine import Engine

Workload = Callable[[Path], object]

#: A user property of the test. Its value is a line for the summary.
REMARK = "carolfi_remark"


class Fixture:
    name: str

    def __init__(self, new_folder: Callable[[], Path], properties: list[tuple[str, object]]) -> None:
        self._new_folder = new_folder
        self._properties = properties
        self._promises_fd: int | None = None

    def saved(self, label: str) -> None:
        """Promises that what the label stands for is safe on the disk."""
        if self._promises_fd is None:
            raise RuntimeError(f"call {self.name}.saved() from the workload, while {self.name}.run() runs it")
        os.write(self._promises_fd, json.dumps(label).encode() + b"\n")

    def _record(self, engine: Engine, workload: Workload) -> bytes:
        """Returns the promises, which forked children may have added to."""
        request = engine.receive()
        with open(request["promises"], "a+b", buffering=0) as promises:
            try:
                self._call(workload, request)
            except Exception as error:
                # A call that the recorder refuses fails, and it knows why.
                if cause := engine.stop():
                    raise cause from error
                raise
            promises.write(b"\0")
            promises.seek(0)
            return promises.read().partition(b"\0")[0]

    def _call(self, workload: Workload, request: Any) -> None:
        with open(request["promises"], "ab", buffering=0) as promises:
            self._promises_fd = promises.fileno()
            try:
                ensure_it_ran("workload", workload(Path(request["root"])))
            finally:
                self._promises_fd = None

    def _remark(self, text: str) -> None:
        self._properties.append((REMARK, f"{self.name} {text}"))

    def _pass_on_warnings(self, report: Any) -> None:
        for warning in report["warnings"]:
            self._remark(f"warns that {warning}")
        if report["io_uring_refused"]:
            self._remark("told the workload that the kernel has no io_uring")
