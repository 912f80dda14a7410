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
    counts: list[tuple[float, int]] = []
    with subprocess.Popen(
        [*command, str(prefix)], cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        for event in map(json.loads, process.stderr or []):
            if event["event"] == "progress" and event["done"] > 0:
                counts.append((time.perf_counter(), event["done"]))
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise CommandFailed(f"the sweep exited with {process.returncode}")
    runs = counts[-1][1]
    # The last count comes after the closing control.
    (first_time, first), (last_time, last) = counts[0], [count for count in counts if count[1] < runs][-1]
    rate = (last - first) / (last_time - first_time)
    return [f"{prefix:.0f} s", runs, round(rate), f"{seconds - runs / rate:.1f}", f"{seconds:.1f}"]


def main() -> None:
    carolfi = Path(sys.argv[1]).resolve()
    print(machine(), end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "program.c").write_text(PROGRAM)
        measure(["cc", "-g", "program.c", "-o", "program"], folder)
        rows = [row(carolfi, folder, prefix) for prefix in PREFIXES]
    print(table(["prefix", "runs", "runs a second", "fixed cost, s", "in all, s"], rows, 1))


if __name__ == "__main__":
    main()
