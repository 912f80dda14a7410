"""HTML for notebooks. It has no style sheet, and every number and chart in it is the engine's."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from .errors import Error
from .process import options, text_of

MOST_CHARTS = 12
MOST_ROWS = 200
HEAT_MAPS = ("-heatmap", "-heatmap-critical")
#: Jupyter would typeset what stands between two `$` in a name.
OPENING = '<div class="tex2jax_ignore mathjax_ignore">'


def of_results(paths: Sequence[str]) -> str:
    # The JSON has the notes too.
    stats = json.loads(text_of(["stats", "--format=json", "--", *paths], on_note=lambda _: None))
    groups = stats["groups"]
    notes = [*stats["notes"], *stats["hints"]]
    if len(groups) > MOST_ROWS:
        notes.append(f"{len(groups) - MOST_ROWS} more experiments are left out; table() has them all")
    try:
        charts = _charts(paths, names_files=len(groups) > 1)
    except Error as error:
        charts = []
        notes.append(f"no charts: {error}")
    if len(charts) > MOST_CHARTS:
        notes.append(f"{len(charts) - MOST_CHARTS} more charts are left out; report(figures=…) writes them all")
    return f"{OPENING}{_outcomes(groups[:MOST_ROWS])}{_paragraphs(notes)}{_figures(charts[:MOST_CHARTS])}</div>"


def of_comparison(answer: dict[str, Any], text: str, svg: str | None) -> str:
    sides = [
        {**pair[side], "name": f"{side.upper()}: {pair[side]['name']}"} for pair in answer["pairs"] for side in "ab"
    ]
    verdict = f"<p>Verdict on B: <strong>{escape(answer['verdict'])}</strong></p>"
    return f"{OPENING}{verdict}{_outcomes(sides)}{_figures([('', svg)] if svg else [])}<pre>{escape(text)}</pre></div>"


def _charts(paths: Sequence[str], names_files: bool) -> list[tuple[str, str]]:
    """The outcomes first, then the heat maps, then the others. Only a file's name says whose chart it is."""
    with tempfile.TemporaryDirectory() as folder:
        wanted = options(no_source=True, output=Path(folder, "report.html"), figures=folder)
        text_of(["report", *wanted, "--", *paths], on_note=lambda _: None)
        files = {file.stem: file for file in Path(folder).glob("*.svg")}
        if "outcomes-wide" in files:
            files["outcomes"] = files.pop("outcomes-wide")
        names = sorted(files, key=lambda name: (name != "outcomes", not name.endswith(HEAT_MAPS), name))
        return [
            (f" ({name})" if names_files and name != "outcomes" else "", files[name].read_text("utf-8"))
            for name in names
        ]


def _figures(charts: Iterable[tuple[str, str]]) -> str:
    def figure(label: str, svg: str) -> str:
        # The engine has escaped it.
        title = re.search("<title>(.*?)</title>", svg, re.DOTALL)
        # Made for a paper's column, its text is small on a screen.
        larger = re.sub(
            r'(width|height)="([\d.]+)in"', lambda size: f'{size[1]}="{float(size[2]) * 1.4:.2f}in"', svg, count=2
        )
        caption = (title[1] if title else "") + escape(label)
        return f'<figure style="margin:0.5em"><figcaption>{caption}</figcaption>{larger}</figure>'

    return f'<div style="display:flex;flex-wrap:wrap">{"".join(figure(*chart) for chart in charts)}</div>'


def _paragraphs(notes: Iterable[str]) -> str:
    return "".join(f"<p>{escape(note)}</p>" for note in notes)


def _shares(group: dict[str, Any]) -> dict[str, Any]:
    """The outcomes that occurred, and whatever else is a share of the runs, such as the successes."""
    outcomes = {name: share for name, share in group["outcomes"].items() if share["count"] or name == "sdc"}
    others = {name: share for name, share in group.items() if isinstance(share, dict) and "rate" in share}
    return {**outcomes, **{name: others[name] for name in others if name not in ("share_of_failures", "tags", "keys")}}


def _outcomes(groups: Sequence[dict[str, Any]]) -> str:
    def cell(group: dict[str, Any], name: str) -> str:
        share = group["outcomes"].get(name) or group.get(name)
        if not share or share["rate"] is None or not (share["count"] or group["injected"]):
            return "–"
        interval = "" if group["exact"] else f"<br><small>{100 * share['low']:.1f}–{share['high']:.1%}</small>"
        return f"{share['count']} ({_percent(share['rate'])}){interval}"

    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

    shown = dict.fromkeys(name for group in groups for name in _shares(group))
    names = sorted(shown, key=lambda name: (name not in groups[0]["outcomes"], name != "masked", name != "sdc"))
    head = row("th", map(escape, ["section", "runs", *names]))
    rows = [row("td", [escape(it["name"]), str(it["runs"]), *(cell(it, name) for name in names)]) for it in groups]
    has_intervals = any(group["exact"] is False for group in groups)
    caption = _paragraphs(["Each rate stands above its 95% interval."] if has_intervals else [])
    return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>{caption}"


def _percent(rate: float) -> str:
    """Rounding must not turn a rare outcome into none."""
    return "&lt;0.1%" if 0 < rate < 0.001 else "&gt;99.9%" if 0.999 < rate < 1 else f"{rate:.1%}"
