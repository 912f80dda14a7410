"""What `--balance` saves, and whether its weights give the plain campaign's shares. Usage: balance.py CAROLFI"""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import PROJECT, machine, measure, progress, table

MARGIN = 10
ROUNDS = {"short": 60_000, "long": 1_200_000}
RARE = ["seed", "digest", "probe"]
# A plain campaign grows by so many runs until each rare variable has reached the margin.
PLAIN_STEP = 1000
SHARE_RUNS = {"plain": 6000, "balanced": 2000}


def build(name: str, folder: Path, *flags: str) -> str:
    source = PROJECT / f"benches/kernels/{name}.c"
    subprocess.run(["cc", "-g", "-O0", *flags, source, "-o", name], cwd=folder, check=True)
    return f"./{name}"


def run(carolfi: Path, folder: Path, logs: str, *arguments: str) -> float:
    """Gives the processor seconds."""
    progress(f"{logs}: {' '.join(arguments)}")
    shared = ["--logs", logs, "--seed", "1", "--jobs", "2", "--set", "keepLogs=none"]
    return measure([carolfi, "run", *shared, *arguments], folder).cpu


def widest_margin(carolfi: Path, folder: Path, logs: str) -> tuple[float, dict[str, Any]]:
    """Half the widest interval of any outcome in a rare variable, in points, and the campaign's total."""
    found = json.loads(measure([carolfi, "stats", logs, "--by", "variable", "--format", "json"], folder).stdout)
    rows = [row for row in found["groups"] if row["name"].split()[0] in RARE]
    widths = [share["high"] - share["low"] for row in rows for share in row["outcomes"].values()]
    return 50 * max(widths) if len(rows) == len(RARE) else math.inf, found["total"]


def row(carolfi: Path, folder: Path, logs: str, seconds: float) -> list[object]:
    margin, total = widest_margin(carolfi, folder, logs)
    rate = "{rate:.1%} ({low:.1%} to {high:.1%})".format(**total["outcomes"]["sdc"])
    return [logs, total["runs"], f"{margin:.1f}", rate, f"{seconds:.0f}"]


def balanced(carolfi: Path, folder: Path, length: str) -> list[object]:
    program = build("phases", folder, f"-DROUNDS={ROUNDS[length]}L")
    logs = f"{length}-balanced"
    seconds = run(carolfi, folder, logs, f"--margin={MARGIN}", "--balance=variable", "--", program)
    return row(carolfi, folder, logs, seconds)


def plain(carolfi: Path, folder: Path, length: str) -> list[object]:
    program = build("phases", folder, f"-DROUNDS={ROUNDS[length]}L")
    logs, seconds, runs = f"{length}-plain", 0.0, 0
    while runs == 0 or widest_margin(carolfi, folder, logs)[0] > MARGIN:
        runs += PLAIN_STEP
        seconds += run(carolfi, folder, logs, f"--iter={runs}", "--resume", "--", program)
    return row(carolfi, folder, logs, seconds)


def cost(carolfi: Path, folder: Path) -> str:
    rows = [campaign(carolfi, folder, length) for length in ROUNDS for campaign in [plain, balanced]]
    return table(["campaign", "runs", "widest margin of a rare variable", "SDC rate", "processor seconds"], rows, 1)


def shares(carolfi: Path, folder: Path) -> str:
    program = build("cached", folder)
    rows = []
    for kind, runs in SHARE_RUNS.items():
        logs = f"cached-{kind}"
        balance = ["--balance=function"] if kind == "balanced" else []
        run(carolfi, folder, logs, f"--iter={runs}", "--set=onlyVariables=state", *balance, "--", program)
        lines = measure([carolfi, "runs", logs, "--format", "jsonl"], folder).stdout.splitlines()
        records = [json.loads(line) for line in lines]
        whole = sum(record["weight"] for record in records)
        share = sum(record["weight"] for record in records if record["function"] != "bulk") / whole
        variance = sum((record["weight"] * ((record["function"] != "bulk") - share)) ** 2 for record in records)
        rows.append([kind, runs, f"{share:.2%} ± {1.96 * math.sqrt(variance) / whole:.2%}"])
    return table(["campaign", "runs", "weight in the functions that do 4% of the work"], rows, 1)


def main() -> None:
    carolfi = Path(sys.argv[1]).resolve()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        for part in [cost, shares]:
            print(f"\n{part(carolfi, Path(scratch))}", flush=True)


if __name__ == "__main__":
    main()
