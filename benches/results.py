#!/usr/bin/env python3
"""Times the reading of results: 70,000 runs in CAROL-FI's format, and 1,000,000 records.

Usage: benches/results.py target/release/carolfi
Exits with 1 if a command misses its target or miscounts. It needs about 2 GB in the temporary folder, and pandas.
"""

from __future__ import annotations

import argparse
import copy
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import PROJECT

SAMPLE = PROJECT / "tests/fixtures/legacy/logs"
FORMAT_2 = PROJECT / "tests/fixtures/format-2/logs/_records"
SOURCE = PROJECT / "tests/programs/oracle.c"
CAMPAIGN = "3fa85f64-5717-4562-b3fc-2c963f66afa6"
MODELS = ["single", "double", "random", "zero", "lsb"]
VARIABLES = 2000
SECONDS = 10
PANDAS_SECONDS = 15
PAGE_MB = 5
#: It prints its count as `stats` does.
INTO_PANDAS = """
import json, sys
sys.path.insert(0, sys.argv[1])
import carolfi, carolfi.process
carolfi.process.binary = lambda: sys.argv[2]
print(json.dumps({"total": {"runs": len(carolfi.load(sys.argv[3]).to_pandas())}}))
"""


def write_old_style(logs: Path, runs: int) -> None:
    """Repeats the runs of a real sample, each in a folder of its own."""
    samples = [
        (
            run.relative_to(SAMPLE).parent.parent,
            run.name[:36],
            [(log.name, log.read_bytes()) for log in run.glob("*.log")],
        )
        for run in sorted(SAMPLE.glob("*/*/*/*"))
    ]
    for index in range(runs):
        outcome, campaign, files = samples[index % len(samples)]
        stamp = time.strftime("%Y_%m_%d_%H_%M_%S", time.gmtime(1_700_000_000 + 3 * index))
        folder = logs / outcome / stamp[:10] / f"{campaign}-{stamp}"
        folder.mkdir(parents=True)
        for name, content in files:
            (folder / name).write_bytes(content)


def record(rng: random.Random, section: int, iteration: int) -> dict[str, object]:
    variable = int(VARIABLES * rng.random() ** 6)
    bit = rng.randrange(64)
    before = rng.getrandbits(64)
    outcome = rng.choices(["masked", "sdc", "crash", "hang", "failed"], [90 - bit, bit / 2, bit / 4, 2, 0.2])[0]
    fields: dict[str, object] = {
        "id": f"{CAMPAIGN[:8]}-{section + 1}-{iteration}",
        "campaign": CAMPAIGN,
        "section": f"solver-{MODELS[section]}",
        "iteration": iteration,
        "engine": "ptrace",
        "model": MODELS[section],
        "site": "variable",
        "outcome": outcome,
        "time": rng.random() * 0.2,
        "thread": 1 + iteration % 4,
        "function": f"stage_{variable // 10}",
        "variable": f"field_{variable}",
        "expression": f"field_{variable}[{iteration % 1000}].x",
        "file": str(SOURCE),
        "line": 20 + variable % 30,
        "at_file": str(SOURCE),
        "at_line": rng.randrange(28, 36),
        "address": hex(0x555555558000 + 8 * iteration),
        "before": before.to_bytes(8, "little").hex(),
        "after": (before ^ 1 << bit).to_bytes(8, "little").hex(),
        "bits": [bit],
        "value_type": "double",
        "variables_met": 12,
        "optimised_out": variable % 3,
        "draws": 1,
        "late_draws": 0,
        "point": f"{before:032x}",
        "finished": "2026-01-01T12:00:00+00:00",
        "origin": "checkpoint",
        "weight": 1.0,
    }
    if outcome == "sdc":
        first = "line 3: 0.25 instead of 0.5"
        error = 2.0 ** (bit - 54)
        fields["severity"] = {"unit": "numbers", "differences": 12, "first": first, "max_relative_error": error}
    elif outcome == "crash":
        fields["signal"] = "SIGSEGV"
    elif outcome == "masked" and iteration % 3:
        fields["shortcut"] = ["overwritten", "never-read"][iteration % 3 - 1]
    return fields


def write_records(logs: Path, runs: int) -> None:
    part = logs / "_records" / CAMPAIGN / "1-of-1"
    part.mkdir(parents=True)
    header = json.loads(next(FORMAT_2.glob("*/*/header.json")).read_text())
    iterations = runs // len(MODELS)
    sections = [copy.deepcopy(header["sections"][0]) for _ in MODELS]
    for section, model in zip(sections, MODELS):
        section.update(window_end=0.2, counted_until=iterations)
        section["baseline"].update(seconds=0.2, lengths=[0.2])
        section["settings"].update(section=f"solver-{model}", inject_at=None)
        section["settings"]["population"]["model"] = model
    header.update(campaign=CAMPAIGN, iterations=iterations, sections=sections)
    (part / "header.json").write_text(json.dumps(header))
    rng = random.Random(1)
    with (part / "runs.jsonl").open("w") as lines:
        for index in range(runs):
            iteration, section = divmod(index, len(MODELS))
            lines.write(json.dumps(record(rng, section, iteration + 1), separators=(",", ":")) + "\n")


def measure(
    title: str, command: list[str | Path], megabytes: int, runs: int | None = None, seconds: int = SECONDS
) -> bool:
    """Whether the command kept to its targets and, if `runs` is given, counted that many."""
    with tempfile.TemporaryFile() as output:
        start = time.monotonic()
        child = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.monotonic() - start
        peak = usage.ru_maxrss * 1024 / 1e6
        output.seek(0)
        right = status == 0 and (runs is None or json.load(output)["total"]["runs"] == runs)
    verdict = "WRONG" if not right else "ok" if wall < seconds and peak < megabytes else "MISSED"
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{title:46}{wall:6.2f} s ({cpu:.2f} s CPU){peak:5.0f} MB   target {seconds} s, {megabytes} MB: {verdict}")
    return verdict == "ok"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("carolfi", type=Path, help="the binary to measure")
    parser.add_argument("--old-style", type=int, default=70_000, metavar="N", help="runs in CAROL-FI's format")
    parser.add_argument("--records", type=int, default=1_000_000, metavar="N", help="records")
    args = parser.parse_args()
    carolfi = args.carolfi.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        old, new, page = (Path(scratch, name) for name in ["old", "new", "report.html"])
        write_old_style(old, args.old_style)
        write_records(new, args.records)
        stats: list[str | Path] = [carolfi, "stats", "--format", "json"]
        into_pandas: list[str | Path] = [sys.executable, "-c", INTO_PANDAS, PROJECT / "python", carolfi, new]
        kept = [
            measure(f"stats, {args.old_style:,} old-style runs", [*stats, old], 200, args.old_style),
            measure(f"stats, {args.records:,} records", [*stats, new], 300, args.records),
            measure(
                f"stats --by variable, {args.records:,} records", [*stats, new, "--by", "variable"], 300, args.records
            ),
            measure(f"report, {args.records:,} records", [carolfi, "report", new, "-o", page], 300),
            measure(f"to_pandas, {args.records:,} records", into_pandas, 2000, args.records, PANDAS_SECONDS),
        ]
        size = page.stat().st_size / 1e6
        print(f"the page takes {size:.2f} MB; target {PAGE_MB} MB: {'ok' if size < PAGE_MB else 'MISSED'}")
    return 0 if all(kept) and size < PAGE_MB else 1


if __name__ == "__main__":
    sys.exit(main())
