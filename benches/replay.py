"""How many timed SDCs and crashes replay exactly, and at what cost. Usage: replay.py CAROLFI [REPLAYS [PROGRAM...]]"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import PROJECT, machine, measure, progress, table

SITES = ["variable", "register", "operand", "memory"]
LEVELS = ["-O0", "-O2"]


@dataclass(frozen=True)
class Program:
    source: str
    arguments: str
    keys: str = ""


PROGRAMS = {
    "heat": Program("sample-code/heat/heat.c", "1000", "ignoreLines = ^time"),
    "matmul": Program("sample-code/matmul/matmul.c", "300 product", "outputFile = product"),
    "dijkstra": Program("benches/kernels/dijkstra.c", "10"),
    "lzw": Program("benches/kernels/lzw.c", "60"),
    "spectrum": Program("benches/kernels/spectrum.c", "200"),
}


def failures(carolfi: Path, folder: Path, program: Program, wanted: int) -> list[str]:
    """Runs a campaign, and gives the ids of its first SDCs and crashes, as evenly over the sites as it can."""
    sections = "".join(f"[{site}]\nfaultSite = {site}\n" for site in SITES)
    (folder / "a.conf").write_text(f"[DEFAULT]\ncommand = ./program {program.arguments}\n{program.keys}\n{sections}")
    measure([carolfi, "-c", "a.conf", "-i", str(max(wanted, 8)), "--seed", "1"], folder)
    runs = [json.loads(line) for line in measure([carolfi, "runs", "--format", "jsonl"], folder).stdout.splitlines()]
    runs.sort(key=lambda run: run["iteration"])
    by_site = [
        [run["id"] for run in runs if run["site"] == site and run["outcome"] in ("sdc", "crash")] for site in SITES
    ]
    ranked = sorted((rank, name) for names in by_site for rank, name in enumerate(names))
    return [name for _, name in ranked[:wanted]]


def replay(carolfi: Path, folder: Path, run: str) -> tuple[bool, float]:
    """Whether the run replays exactly, and the CPU seconds that it takes."""
    before = os.times()
    done = subprocess.run([carolfi, "replay", run], cwd=folder, capture_output=True, text=True, check=False)
    after = os.times()
    if done.returncode != 0:
        progress(done.stdout + done.stderr)
    return done.returncode == 0, sum(after[2:4]) - sum(before[2:4])


def row(carolfi: Path, name: str, level: str, wanted: int) -> list[object]:
    progress(f"{name} {level}")
    program = PROGRAMS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure(["cc", "-g", level, PROJECT / program.source, "-o", "program", "-lm"], folder)
        native = statistics.median(measure(["./program", *program.arguments.split()], folder).cpu for _ in range(3))
        results = [replay(carolfi, folder, run) for run in failures(carolfi, folder, program, wanted)]
    seconds = [cpu for _, cpu in results]
    exact = [cpu for is_exact, cpu in results if is_exact]
    in_time = sum(cpu <= 5 * native + 1 for cpu in exact)
    times = [f"{value:.2f}" for value in (native, statistics.median(seconds), max(seconds))]
    return [name, level, len(results), len(exact), in_time, *times]


def main() -> None:
    carolfi, wanted = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 20
    print(machine(), end="\n\n")
    rows = [row(carolfi, name, level, wanted) for name in sys.argv[3:] or PROGRAMS for level in LEVELS]
    counts = ["replays", "exact", "and within 5 runs + 1 s"]
    print(table(["program", "level", *counts, "native CPU s", "median CPU s", "longest CPU s"], rows, 2))


if __name__ == "__main__":
    main()
