"""What both fixtures have: promises, and a place in pytest's summary."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Callable

from .checks import ensure_it_ran

Workload = Callable[[Path], object]

#: A user property of the test. Its value is a line for the summary.
REMARK = "carolfi_remark"


class Fixture:
    name: str

    def __init__(self, new_folder: Callable[[], Path], properties: list[tuple[str, object]]) -> None:
        self._new_folder = new_folder
        self._properties = properties
        self._promises: int | None = None

    def saved(self, label: str) -> None:
        """Promises that what the label stands for is safe on the disk."""
        if self._promises is None:
            raise RuntimeError(f"call {self.name}.saved() from the workload, while {self.name}.run() runs it")
        os.write(self._promises, json.dumps(label).encode() + b"\n")

    def _call(self, workload: Workload, request: Any) -> None:
        with open(request["promises"], "ab", buffering=0) as promises:
            self._promises = promises.fileno()
            try:
                ensure_it_ran("workload", workload(Path(request["root"])))
            finally:
                self._promises = None

    def _remark(self, text: str) -> None:
        self._properties.append((REMARK, f"{self.name} {text}"))

    def _pass_on_warnings(self, report: Any) -> None:
        for warning in report["warnings"]:
            self._remark(f"warns that {warning}")
        if report["io_uring_refused"]:
            self._remark("told the workload that the kernel has no io_uring")
