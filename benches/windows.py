"""What an injection costs in a NumPy program with a long start-up and a brief window. Usage: windows.py CAROLFI"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import machine, measure, table

INJECTIONS = 1000
CORES = 2
START_UP = 1.0
WINDOW = 0.02
# BLAS threads, jobs and the site.
CASES = [(1, 2, "exposed"), (2, 1, "exposed"), (1, 2, "operand")]
PACKAGE = Path(__file__).resolve().parent.parent / "python"
PROGRAM = """
import sys, time
import carolfi
import numpy as np

random = np.random.default_rng(1)
weights = {f"fc{layer}": random.standard_normal((256, 256), np.float32) / 16 for layer in range(3)}
inputs = random.standard_normal((200, 256), np.float32)
start = time.perf_counter()
sum(range(int(sys.argv[1])))
carolfi.expose_all(weights)
middle = time.perf_counter()
with carolfi.window():
    for _ in range(int(sys.argv[2])):
        values = inputs
        for weight in weights.values():
            values = np.maximum(values @ weight, 0)
print([middle - start, time.perf_counter() - middle] if sys.argv[3:] else values.sum(dtype=np.float64))
"""


def command(folder: Path, threads: int) -> list[str]:
    """With as much work as takes those times."""
    python = ["env", f"PYTHONPATH={PACKAGE}", f"OPENBLAS_NUM_THREADS={threads}", sys.executable, "program.py"]
    imports = min(measure([*python, "0", "1"], folder).wall for _ in range(3))
    terms, rounds = 20_000_000, 200
    summing, predicting = json.loads(subprocess.check_output([*python, str(terms), str(rounds), "time"], cwd=folder))
    return [*python, str(round(terms * (START_UP - imports) / summing)), str(round(rounds * WINDOW / predicting))]


def row(carolfi: Path, folder: Path, threads: int, jobs: int, site: str) -> list[object]:
    logs = folder / f"logs-{threads}-{jobs}-{site}"
    options = ["-i", str(INJECTIONS), "-j", str(jobs), "--seed", "1", "--logs", str(logs), "--set", f"faultSite={site}"]
    timing = measure([str(carolfi), "run", *options, "--", *command(folder, threads)], folder)
    baseline = json.loads(next(logs.glob("_records/*/*/header.json")).read_text())["sections"][0]["baseline"]
    seconds = [baseline["seconds"], baseline["seconds_in_window"], timing.wall * CORES / INJECTIONS]
    return [site, threads, jobs, *(f"{figure:.3f}" for figure in [*seconds, timing.cpu / INJECTIONS])]


def main() -> None:
    carolfi = Path(sys.argv[1]).resolve()
    print(machine(), end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "program.py").write_text(PROGRAM)
        rows = [row(carolfi, folder, *case) for case in CASES]
    print(table(["site", "BLAS threads", "jobs", "a run, s", "its window, s", "cost, s", "CPU time, s"], rows, 1))


if __name__ == "__main__":
    main()
