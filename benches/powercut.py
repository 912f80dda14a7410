"""Times `carolfi powercut`: small states with the fixture's in-process check, a long SQLite workload, and large roots.

python3 benches/powercut.py target/release/carolfi      (needs pytest and sqlite3)
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUNDS = 5
SQLITE_MODES = [("DELETE", "EXTRA"), ("WAL", "FULL"), ("WAL", "NORMAL")]
SQLITE_CHECK = """
promised=$(tail -n 1)
set -- $(sqlite3 db 'PRAGMA integrity_check; SELECT count(*) FROM t' 2>&1)
[ "$1" = ok ] && [ "$2" -ge "${promised:-0}" ]
"""
BARE_CHECKS = 500
BALLAST = {
    "nothing": "true",
    "one file of 1 GiB": "yes | head -c 1G > ballast",
    "10,240 files of 100 KiB": "mkdir ballast; yes | head -c 1000M | split -b 100K -a 4 - ballast/",
}
SAVES = {
    "safe": "echo v1 > new; sync new; mv new state; sync .; echo saved",
    "broken": "echo v1 > state; echo saved",
}


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def small_states(program: Path, scratch: Path, versions: int) -> None:
    """Whole runs of the fixture: starting the engine and recording count too."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
    from carolfi import engine
    from carolfi.plugin import PowerCut

    engine.binary = lambda: str(program)  # type: ignore[assignment, attr-defined]
    powercut = PowerCut(lambda: scratch, [])

    def workload(root: Path) -> None:
        for version in range(versions):
            (root / "state.tmp").write_text(json.dumps({"v": version}))
            (root / "state.tmp").replace(root / "state.json")
            powercut.saved(f"v{version}")

    def check(disk: Path, saved: list[str]) -> None:
        path = disk / "state.json"
        assert not path.exists() or len(path.read_bytes()) < 100

    rates, cpu_rates = [], []
    for _ in range(ROUNDS):
        start, cpu = time.perf_counter(), cpu_seconds()
        states = powercut.run(workload, check).states
        rates.append(states / (time.perf_counter() - start))
        cpu_rates.append(states / (cpu_seconds() - cpu))
    print(
        f"in-process check, {versions} versions: {states} states, {statistics.median(rates):.0f} a second, "
        f"{statistics.median(cpu_rates):.0f} a CPU second (medians of {ROUNDS})"
    )


def sqlite_commits(program: Path, scratch: Path, commits: int, journal: str, synchronous: str) -> None:
    settings = f".output /dev/null\nPRAGMA journal_mode={journal}; PRAGMA synchronous={synchronous};\n.output\n"
    inserts = (f"INSERT INTO t VALUES ('row {row}');\n.print {row}\n" for row in range(1, commits + 1))
    script = scratch / "commits.sql"
    script.write_text(settings + "".join(inserts))
    setup = f"sqlite3 db 'PRAGMA journal_mode={journal}; CREATE TABLE t(x)'"
    options = ["--format=json", f"--out={scratch}", f"--setup={setup}", f"--check={SQLITE_CHECK}"]
    command = [str(program), "powercut", *options, "--", "sqlite3", "db", f".read '{script}'"]

    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    print(
        f"SQLite {journal}/{synchronous}, {commits} commits: {report['operations']} operations, "
        f"{report['states']} states, {report['broken']} broken, capped at {report['capped_cuts']} of {report['cuts']} "
        f"cuts; {time.perf_counter() - start:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MiB"
    )


def bare_check(scratch: Path) -> None:
    """The floor: the SQLite check alone, on an empty table and every core."""
    subprocess.run(["sqlite3", "db", "CREATE TABLE t(x)"], cwd=scratch, check=True)
    loop = ["sh", "-ec", f'for _ in $(seq {BARE_CHECKS}); do sh -c "$0" < /dev/null; done', SQLITE_CHECK]
    cores = len(os.sched_getaffinity(0))
    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda _: subprocess.run(loop, cwd=scratch, check=True), range(cores)))
    print(f"the check alone: {BARE_CHECKS * cores / (time.perf_counter() - start):.0f} a second on {cores} cores")


def large_root(program: Path, scratch: Path, ballast: str, save: str) -> None:
    """Times all that follows the setup, which ends by noting the time."""
    setup = f"{BALLAST[ballast]}; date +%s.%N > '{scratch}/set-up'"
    with tempfile.TemporaryDirectory() as out:
        options = [f"--out={out}", f"--setup={setup}", "--check=! grep -q saved || grep -qx v1 state", "--format=json"]
        command = [str(program), "powercut", *options, "--", "sh", "-ec", SAVES[save]]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
        seconds = time.time() - float((scratch / "set-up").read_text())
    print(f"{save} writer beside {ballast}: {report['states']} states, {report['broken']} broken, {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", choices=["small", "sqlite", "large"])
    parser.add_argument("--modes", type=int, default=len(SQLITE_MODES), help="how many of SQLite's modes to run")
    parser.add_argument("--commits", type=int, default=1000)
    arguments = parser.parse_args()
    program = arguments.binary.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only in (None, "small"):
            for versions in (2, 30):
                small_states(program, Path(scratch), versions)
        if arguments.only in (None, "sqlite"):
            bare_check(Path(scratch))
            for journal, synchronous in SQLITE_MODES[: arguments.modes]:
                sqlite_commits(program, Path(scratch), arguments.commits, journal, synchronous)
        if arguments.only in (None, "large"):
            for ballast, save in itertools.product(BALLAST, SAVES):
                large_root(program, Path(scratch), ballast, save)


if __name__ == "__main__":
    main()
