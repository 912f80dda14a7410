#!/usr/bin/env python3
"""How often `compare` is wrong, and whether faults are uniform in time, on a machine whose load comes and goes.

Usage: benches/comparisons.py target/release/carolfi [--command 'PROGRAM ARG...' --doubled 'PROGRAM ARG...']
"""

import argparse
import itertools
import json
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness import PROJECT

SAMPLES = PROJECT / "sample-code"
LOADS = [
    "while True: pass",
    "a = bytearray(64 << 20)\nwhile True: a[:] = a[::-1]",
    "import os\nwhile True: os.waitpid(os.fork() or os._exit(0), 0)",
]
MEAN_SECONDS_OF_A_LOAD = 6
# The chi-squared distribution's 95th percentile, with 9 degrees of freedom.
UNIFORM_BELOW = 16.92


def vary_load(done: threading.Event) -> None:
    choices = random.Random(1)
    while not done.is_set():
        scripts = choices.choices(LOADS, k=choices.choice([0, 0, 1, 2, 4]))
        processes = [subprocess.Popen([sys.executable, "-c", script]) for script in scripts]
        done.wait(choices.expovariate(1 / MEAN_SECONDS_OF_A_LOAD))
        for process in processes:
            process.kill()
            process.wait()


def campaign(options: argparse.Namespace, command: list[str], folder: Path) -> Path:
    """Each gets a copy with another hash, or `compare` would know that the run times are equal."""
    folder.mkdir()
    program = Path(shutil.copy(command[0], folder))
    with program.open("ab") as file:
        file.write(folder.name.encode())
    keys = [word for key in [f"faultSite={options.site}", "keepLogs=none", *options.set] for word in ("--set", key)]
    arguments = ["run", "-i", options.runs, *keys, "--logs", folder / "logs", "--", program, *command[1:]]
    subprocess.run([options.carolfi, *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return folder / "logs"


def ask(carolfi: Path, *arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output([carolfi, *arguments, "--format", "json"]))


def verdicts(carolfi: Path, pairs: Iterable[tuple[Path, Path]]) -> dict[str, int]:
    results = (ask(carolfi, "compare", a, b) for a, b in pairs)
    return dict(Counter(result["reason"] or result["verdict"] for result in results))


def tenths(carolfi: Path, logs: Path) -> list[int]:
    runs = {group["name"]: group["runs"] for group in ask(carolfi, "stats", logs, "--by", "time")["groups"]}
    return [runs.get(f"{start}-{start + 10}%", 0) for start in range(0, 100, 10)]


def chi_squared(counts: list[int]) -> float:
    expected = sum(counts) / len(counts)
    return sum((count - expected) ** 2 / expected for count in counts)


def measure(options: argparse.Namespace, scratch: Path) -> None:
    if not options.command:
        subprocess.run(["make", "-s", "-C", SAMPLES, f"DIR={scratch}", scratch / "nbody"], check=True)
        options.command, options.doubled = ([str(scratch / "nbody"), steps] for steps in ("14", "28"))
    plain, doubled = [], []
    done = threading.Event()
    load = threading.Thread(target=vary_load, args=[done])
    load.start()
    try:
        for number in range(options.campaigns):
            plain.append(campaign(options, options.command, scratch / f"plain-{number}"))
            if options.doubled and number % 8 == 0:
                doubled.append(campaign(options, options.doubled, scratch / f"doubled-{number}"))
    finally:
        done.set()
        load.join()
    sides = [ask(options.carolfi, "compare", logs, logs)["pairs"][0]["a"] for logs in plain]
    times = sorted(1e3 * side["run_seconds"] for side in sides)
    failures = sum(side["failures"]["rate"] for side in sides) / len(sides)
    print(f"run times {times[0]:.1f} to {times[-1]:.1f} ms; {failures:.1%} of the runs fail")
    print("the same program:", verdicts(options.carolfi, itertools.combinations(plain, 2)))
    print("twice the failures:", verdicts(options.carolfi, itertools.product(plain, doubled)))
    counts = [tenths(options.carolfi, logs) for logs in plain]
    rejected = sum(chi_squared(own) > UNIFORM_BELOW for own in counts)
    pooled = [sum(tenth) for tenth in zip(*counts, strict=True)]
    print(f"tenths: {rejected} of {len(counts)} campaigns are not uniform at the 5% level")
    print(f"all together: {pooled}, chi-squared {chi_squared(pooled):.1f} (uniform below {UNIFORM_BELOW})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("carolfi", type=Path)
    parser.add_argument("--command", type=shlex.split)
    parser.add_argument("--doubled", type=shlex.split, help="a program that fails twice as often")
    parser.add_argument("--campaigns", type=int, default=40)
    parser.add_argument("--runs", default="1000")
    parser.add_argument("--site", default="memory")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, help="an empty folder for the campaigns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options, (options.keep or Path(scratch)).resolve())


if __name__ == "__main__":
    main()
