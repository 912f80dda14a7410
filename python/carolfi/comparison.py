"""`carolfi compare`."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import notebook
from .errors import Error
from .process import StrPath, options, text_of
from .results import Results


@dataclass(frozen=True, repr=False)
class Comparison:
    """`comparison["ratio"]` is a field of `json`."""

    #: What `carolfi compare --format json` gives.
    json: dict[str, Any]
    #: What it prints for people.
    text: str
    #: The chart of the ratios, if there are any.
    svg: str | None

    @property
    def verdict(self) -> str:
        """What B is beside A: `better`, `worse` or `inconclusive`, and for sweeps also `same`."""
        return str(self.json["verdict"])

    def __getitem__(self, field: str) -> Any:
        return self.json[field]

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return notebook.of_comparison(self.json, self.text, self.svg)


def compare(
    a: Results | StrPath,
    b: Results | StrPath,
    *,
    outcome: str | Sequence[str] | None = None,
    threshold: float | None = None,
    top: int | None = None,
    logs: StrPath | None = None,
) -> Comparison:
    """Says whether B is more reliable than A, allowing for its run time and size.

    With a `threshold` in percent it is a guard: see the field `exceeds_threshold`. No verdict is then an error.
    """
    command = ["compare", *options(outcome=outcome, threshold=threshold, top=top, logs=logs)]
    sides = ["--", _path(a), _path(b)]
    answer = json.loads(text_of([*command, "--format=json", *sides]))
    has_chart = any(pair.get("ratio") for pair in answer["pairs"])
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(folder, "ratios.svg")
        # The notes were warnings just now.
        text = text_of([*command, *options(output=has_chart and chart), *sides], on_note=lambda _: None)
        return Comparison(answer, text.rstrip(), chart.read_text("utf-8") if has_chart else None)


def _path(side: Results | StrPath) -> str:
    if not isinstance(side, Results):
        return os.fspath(side)
    if len(side.paths) > 1:
        raise Error("a side of a comparison has one path; load a folder above them all, and select by tag")
    return side.paths[0]
