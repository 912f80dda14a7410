"""How many runs a second a sweep does, after prefixes of several lengths. Usage: sweep.py CAROLFI"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import CommandFailed, machine, measure, table

PREFIXES = [0.0, 1.0, 5.0]
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

unsigned digest(const unsigned char *bytes) {
    unsigned sum = 0;
    for (int i = 0; i < 400; i++)
        sum = sum * 31 + bytes[i];
    return sum;
}

int main(int argc, char **argv) {
    static unsigned char image[400] = {1, 2, 3};
    while (clock() < atof(argv[1]) * CLOCKS_PER_SEC)
        for (volatile long round = 0; round < 10000000; round++) {}
    puts(digest(image) == 42 ? "accepted" : "refused");
    return 0;
}
"""
KEYS = ["--set", "onlyFunctions=digest", "--set", "successPattern=accepted"]


def row(carolfi: Path, folder: Path, prefix: float) -> list[object]:
    command = [str(carolfi), "sweep", "--progress", "json", "--logs", f"logs-{prefix}", *KEYS, "--", "./program"]
    start = time.perf_counter()
    runs, listed = 0, start
    with subprocess.Popen(
        [*command, str(prefix)], cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        for event in map(json.loads, process.stderr or []):
            if event["event"] == "sweep-listed":
                runs, listed = event["runs"], time.perf_counter()
    end = time.perf_counter()
    if process.returncode != 0:
        raise CommandFailed(f"the sweep exited with {process.returncode}")
    figures = [f"{listed - start:.1f}", f"{end - listed:.1f}", round(runs / (end - listed)), round(runs / (end - start))]
    return [f"{prefix:.0f} s", runs, *figures]


def main() -> None:
    carolfi = Path(sys.argv[1]).resolve()
    print(machine(), end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "program.c").write_text(PROGRAM)
        measure(["cc", "-g", "program.c", "-o", "program"], folder)
        rows = [row(carolfi, folder, prefix) for prefix in PREFIXES]
    print(table(["prefix", "runs", "s before run 1", "s from then on", "runs/s from then on", "runs/s in all"], rows, 1))


if __name__ == "__main__":
    main()
