"""The results in logs folders, as `carolfi stats`, `runs` and `report` give them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import notebook
from .errors import Error
from .keys import items_of, regex
from .process import StrPath, options, output_of, text_of

if TYPE_CHECKING:
    import pandas


class Records:
    """The runs, as dicts with the fields of `carolfi runs`. Each loop over them reads them anew, one at a time."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # The loop may move to another thread. The child ends anyway once nobody reads.
        with output_of(self._arguments, is_tied=False) as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    yield json.loads(line)


class Results:
    """Holds only paths, so every answer is about what is on the disk at that time."""

    def __init__(self, paths: Sequence[str]) -> None:
        #: Absolute, and as the commands take them.
        self.paths = tuple(paths)

    def _command(self, name: str, **values: object) -> list[str]:
        return [name, *options(**values), "--", *self.paths]

    @property
    def records(self) -> Records:
        """Every run. Only those with `counted` go into rates."""
        return self.runs()

    def runs(self, *, outcome: str | Sequence[str] | None = None, success: bool = False) -> Records:
        """The runs with these outcomes, or the successes."""
        return Records(self._command("runs", outcome=outcome, success=success))

    def to_pandas(self, *, outcome: str | Sequence[str] | None = None, success: bool = False) -> pandas.DataFrame:
        """A row for each of `runs`."""
        try:
            from .frame import read_frame
        except ModuleNotFoundError as error:
            remedy = "install it with `pip install pandas`, or loop over `records`"
            raise ModuleNotFoundError(f"to_pandas needs pandas; {remedy}", name=error.name) from error
        return read_frame(self._command("runs", format="columns", outcome=outcome, success=success))

    def stats(
        self,
        by: str | Sequence[str] | None = None,
        *,
        outcome: str | Sequence[str] | None = None,
        top: int | None = None,
        tolerance: float | None = None,
        only_lines: str | re.Pattern[str] | None = None,
        fail_above: str | Mapping[str, float] | None = None,
    ) -> dict[str, Any]:
        """What `carolfi stats --format json` gives. `fail_above={"sdc": 5}` is in percent."""
        command = self._stats("json", by, outcome, top, tolerance, only_lines, fail_above)
        answer: dict[str, Any] = json.loads(text_of(command))
        return answer

    def table(
        self,
        by: str | Sequence[str] | None = None,
        *,
        outcome: str | Sequence[str] | None = None,
        top: int | None = None,
        tolerance: float | None = None,
        only_lines: str | re.Pattern[str] | None = None,
        fail_above: str | Mapping[str, float] | None = None,
    ) -> str:
        """The same as text, with its notes."""
        notes: list[str] = []
        table = text_of(self._stats("table", by, outcome, top, tolerance, only_lines, fail_above), notes.append)
        return "\n".join([table.rstrip(), *(f"note: {note}" for note in notes)])

    def _stats(
        self, format: str, by: object, outcome: object, top: object, tolerance: object, lines: object, limits: object
    ) -> list[str]:
        if isinstance(limits, Mapping):
            limits = [f"{name}={percent}" for name, percent in limits.items()]
        if isinstance(lines, re.Pattern):
            lines = regex(lines)
        return self._command(
            "stats",
            format=format,
            by=by,
            outcome=outcome,
            top=top,
            tolerance=tolerance,
            only_lines=lines,
            fail_above=limits,
        )

    def report(
        self,
        path: StrPath = "stats/report.html",
        *,
        outcome: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        figures: StrPath | None = None,
        source: StrPath | Sequence[StrPath] | bool = True,
    ) -> Path:
        """Writes the HTML report, and its charts into the folder `figures`. `source` is where to look, or False."""
        search: dict[str, object] = {"no_source": not source} if isinstance(source, bool) else {"source": source}
        text_of(self._command("report", output=path, outcome=outcome, by=by, figures=figures, **search))
        return Path(path)

    def __repr__(self) -> str:
        try:
            return self.table()
        except Error as error:
            return f"<{type(self).__name__} that cannot be read: {error}>"

    def _repr_html_(self) -> str:
        return notebook.of_results(self.paths)


class Campaign(Results):
    """The results of one `run` or `sweep`, without the other campaigns in its logs folder."""

    def __init__(self, id: str, seed: int, logs: str, found: bool, summary: str, events: list[dict[str, Any]]) -> None:
        super().__init__([os.path.join(logs, "_records", id)])
        self.id = id
        self.seed = seed
        self.logs = Path(logs)
        #: Exit status 1: a sweep has a success, or `shortcuts="audit"` a disagreement.
        self.found = found
        #: What the command printed, such as a sweep's successes.
        self.summary = summary
        #: Those of `--progress json`, but for `progress`.
        self.events = events


def load(*sources: StrPath | Results, **selection: object) -> Results:
    """Reads whatever `carolfi stats` takes, by default `logs`.

    Keywords select experiments by tag, `model` or `site`: `opt="O2"` is `PATH@opt=O2`, and a list takes any of its values.
    """
    paths: list[str] = []
    for source in sources or ["logs"]:
        if isinstance(source, Results):
            paths += source.paths
        elif isinstance(source, (str, os.PathLike)):
            paths.append(os.path.join(os.getcwd(), source))
        else:
            raise Error(f"{source!r} is neither a path nor Results; give several as load(*paths)")
    if selection:
        pairs = ",".join(_pairs(name, value) for name, value in selection.items())
        paths = [f"{path}@{pairs}" for path in paths]
    results = Results(paths)
    text_of(results._command("runs", only_open=True))
    return results


def _pairs(name: str, value: object) -> str:
    values = items_of(value)
    if not values or any("," in text for text in values):
        raise Error(f"{name}={value!r} selects nothing; give a value without commas, or a list of such")
    return ",".join(f"{name}={text}" for text in values)
