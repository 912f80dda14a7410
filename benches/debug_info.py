#!/usr/bin/env python3
"""What 100 MB of debug information, 64 threads and 10,000 frames add to a campaign, once and for each run."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from harness import PROJECT, Timing, machine, measure, progress, table

MEGABYTE = 1_000_000

# Its `extern` variable and its incomplete type make carolfi look through every unit.
MAIN = """
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <unistd.h>

struct Hidden *hidden = (Hidden *)&hidden;
extern unsigned long start;

void *idle(void *nothing) { for (;;) pause(); return nothing; }

unsigned long descend(int depth) {
    if (depth) return descend(depth - 1) + 1;
    unsigned long state = start;
    for (int i = 0; i < 40000000; i++) state = state * 6364136223846793005 + 1;
    return state;
}

int main(int, char **argv) {
    pthread_t thread;
    for (int i = 1; i < atoi(argv[1]); i++) pthread_create(&thread, nullptr, idle, nullptr);
    printf("%lu\\n", descend(atoi(argv[2])));
}
"""

# Linked many times over, as the units of a large program each describe the same headers.
BALLAST = """
#include <iostream>
#include <map>
#include <regex>

static std::map<std::string, std::regex> patterns;
__attribute__((used)) static bool matches(const std::string &text) { return regex_match(text, patterns[text] = "a*"); }
"""


def build(folder: Path, megabytes: int) -> None:
    for name, source in {"main": MAIN, "start": "unsigned long start = 1;", "ballast": BALLAST}.items():
        (folder / f"{name}.cpp").write_text(source)
        subprocess.run(["g++", "-g", "-c", f"{name}.cpp"], cwd=folder, check=True)
    sections = measure(["size", "-A", "ballast.o"], folder).stdout.splitlines()
    size = next(int(line.split()[1]) for line in sections if line.startswith(".debug_info"))
    for name, copies in {"small": 0, "large": megabytes * MEGABYTE // size + 1}.items():
        objects = ["main.o", "start.o", *["ballast.o"] * copies]
        subprocess.run(["g++", "-pthread", *objects, "-o", name], cwd=folder, check=True)


def campaign(binary: Path, folder: Path, command: list[str], runs: int) -> tuple[Timing, int]:
    with tempfile.TemporaryDirectory() as logs:
        settings = ["--set", "keepLogs=none", "--set", "shortcuts=off", "--set", "faultModel=lsb"]
        counts = ["-i", str(runs), "-j", "1", "--seed", "1"]
        timing = measure([binary, "run", *counts, "--logs", logs, *settings, "--", *command], folder)
        total = json.loads(measure([binary, "stats", logs, "--format", "json"], folder).stdout)["total"]
        return timing, total["runs"] - total["injected"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=PROJECT / "target/release/carolfi", help="carolfi's path")
    parser.add_argument("--megabytes", type=int, default=100, help="of .debug_info; default: 100")
    parser.add_argument("--runs", type=int, default=200, help="default: 200")
    options = parser.parse_args()
    cases = {
        "small": ["./small", "1", "0"],
        f"{options.megabytes} MB of debug information": ["./large", "1", "0"],
        "64 threads": ["./small", "64", "0"],
        "10,000 frames": ["./small", "1", "10000"],
    }
    print(machine())
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch), options.megabytes)
        for name, command in cases.items():
            progress(name)
            few, _ = campaign(options.binary.resolve(), Path(scratch), command, 20)
            many, failed = campaign(options.binary.resolve(), Path(scratch), command, 20 + options.runs)
            wall, cpu = (many.wall - few.wall) / options.runs, (many.cpu - few.cpu) / options.runs
            figures = [few.wall, few.cpu, wall * 1000, cpu * 1000, many.peak_bytes / MEGABYTE]
            rows.append([name, *(f"{figure:.1f}" for figure in figures), failed])
    header = ["program", "first 20 runs, s", "CPU s", "each further run, ms", "CPU ms", "peak MB", "failed"]
    print(table(header, rows, 1))


if __name__ == "__main__":
    main()
