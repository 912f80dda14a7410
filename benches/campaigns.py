#!/usr/bin/env python3
"""What one injection costs, in native runs: wall time x jobs / injections / the time of one native run.

The wall time is the whole command's, baseline included. Every combination of the chosen programs, levels, sites and
modes is one campaign. The modes are the native engine with shortcuts `on` and `off`, `gdb`, and `zofi`. The cost of an
MPI job, whose ranks fill the cores, is in processor time instead: the command's / injections / that of a native run.

A campaign's floor is the processor time of its runs that were not masked, after their faults. The rest of its cost is
split into masked runs with an early verdict and without one, all other processor time, and idle cores.
"""

import argparse
import contextlib
import ctypes
import itertools
import json
import os
import re
import shlex
import shutil
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from harness import PROJECT, CommandFailed, Timing, machine, measure, progress, table
from inputs import INPUTS


@dataclass(frozen=True)
class Program:
    source: str
    arguments: str
    sizes: dict[str, int]
    """What stands for {} in the arguments at each level, so that a run takes about 0.2 s."""
    flags: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """ZOFI has no such settings, so it runs only the programs that need none."""


@dataclass(frozen=True)
class Job:
    """A command that has no levels. It runs in a folder with the inputs that it names."""

    command: str
    sites: tuple[str, ...] = ("register", "operand", "memory")
    settings: tuple[str, ...] = ()
    setup: str = ""
    """A shell command, with this project's samples in $SAMPLES."""
    suits_zofi: bool = True
    """ZOFI follows one process, and has no tolerance."""
    fills_cores: bool = False


KERNELS = {
    "lzw": Program("benches/kernels/lzw.c", "{}", {"O0": 200, "O2": 350}),
    "dijkstra": Program("benches/kernels/dijkstra.c", "{}", {"O0": 30, "O2": 60}),
    "spectrum": Program("benches/kernels/spectrum.c", "{}", {"O0": 700, "O2": 3400}),
}
SAMPLES = {
    "matmul": Program(
        "sample-code/matmul/matmul.c",
        "{} product",
        {"O0": 370, "O2": 580},
        settings=("outputFile=product", "compare=f64", "tolerance=1e-6"),
    ),
    "heat": Program(
        "sample-code/heat/heat.c",
        "{}",
        {"O0": 2300, "O2": 10000},
        settings=("compare=text", "absTolerance=0.01", "ignoreLines=^time:"),
    ),
    "nbody": Program("sample-code/nbody/nbody.c", "{}", {"O0": 44, "O2": 150}),
    "quicksort": Program(
        "sample-code/quicksort/quicksort.c",
        "{} 4 inputsort_134217728 sorted",
        {"O0": 2_500_000, "O2": 3_500_000},
        flags=("-fopenmp",),
        settings=("outputFile=sorted",),
    ),
}
LEVELS = ["O0", "O2"]
SITES = ["variable", "register", "operand", "memory"]
# Much of their work is in libraries, which ZOFI injects into as well.
IN_LIBRARIES = ("systemLibraries=true",)
DEBIAN = {
    "gzip": Job("gzip -c long.txt", settings=IN_LIBRARIES),
    "bzip2": Job("bzip2 -c medium.txt", settings=IN_LIBRARIES),
    "xz": Job("xz -c -T1 short.txt", settings=IN_LIBRARIES),
    "sqlite3": Job("sqlite3 :memory: '.read queries.sql'", settings=IN_LIBRARIES),
    "python3": Job("/usr/bin/python3 -I -m json.tool --sort-keys records.json", settings=IN_LIBRARIES),
}
WITH_TOLERANCE = ("compare=text", "tolerance=1e-6")
JOBS = {
    # The same run as that of nbody at -O2.
    "wrapper": Job(
        "wrapper/run.sh 150",
        sites=tuple(SITES),
        setup='cp -R "$SAMPLES/wrapper" . && make -s -C "$SAMPLES" DIR="$PWD/build" "$PWD/build/nbody"',
        suits_zofi=False,
    ),
    "jacobi": Job(
        "mpirun.openmpi --allow-run-as-root --oversubscribe -np 2 build/jacobi 10000",
        sites=("operand", "memory"),
        settings=WITH_TOLERANCE,
        setup='make -s -C "$SAMPLES" MPICC=mpicc.openmpi DIR="$PWD/build" "$PWD/build/jacobi"',
        suits_zofi=False,
        fills_cores=True,
    ),
    "numpy": Job(
        "/usr/bin/python3 -I power.py 2000",
        settings=(*WITH_TOLERANCE, *IN_LIBRARIES),
        setup='cp "$SAMPLES/numpy/power.py" .',
        suits_zofi=False,
    ),
}
GROUPS = {"kernels": [*KERNELS], "samples": [*SAMPLES], "debian": [*DEBIAN], "jobs": [*JOBS]}
PROGRAMS: dict[str, Program | Job] = {**KERNELS, **SAMPLES, **DEBIAN, **JOBS}
SITES_OF_MODE = {"on": SITES, "off": SITES, "gdb": ["variable", "register"], "zofi": ["operand"]}
OPTIONS_OF_MODE = {
    "on": ["--engine", "ptrace", "--set", "shortcuts=on"],
    "off": ["--engine", "ptrace", "--set", "shortcuts=off"],
    "gdb": ["--engine", "gdb"],
}
OUTCOMES = ["masked", "sdc", "crash", "hang", "no-output", "failed"]
ZOFI_OUTCOMES = {"Masked": "masked", "Corrupted": "sdc", "Exception": "crash", "InfExec": "hang"}
PARTS = ["floor", "proved", "masked", "other", "idle"]
#: What a campaign should cost at most: in floors, and in native runs more.
ALLOWED = (1.3, 0.04)
NATIVE_RUNS = 7
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Target:
    name: str
    level: str
    folder: Path
    command: list[str]
    seconds: float
    is_in_processor_time: bool


@dataclass(frozen=True)
class Runs:
    outcomes: dict[str, int]
    cpu_seconds: dict[str, float]
    """After the faults, by the first three of PARTS. Empty for ZOFI."""


@dataclass(frozen=True)
class Result:
    target: Target
    site: str
    mode: str
    cost: float
    timing: Timing
    outcomes: dict[str, int]
    parts: dict[str, float]
    """Of the cost. Empty for ZOFI."""

    def allowed(self) -> float:
        return ALLOWED[0] * self.parts["floor"] + ALLOWED[1]


def compile_program(program: Program, binary: Path, level: str) -> list[str]:
    folder = binary.parent
    measure(["cc", "-g", f"-{level}", *program.flags, PROJECT / program.source, "-o", binary, "-lm"], folder)
    if program is SAMPLES["quicksort"]:
        measure(["make", f"DIR={folder}", folder / "inputsort_134217728"], PROJECT / "sample-code/quicksort")
    return [str(binary), *program.arguments.format(program.sizes[level]).split()]


def set_up(job: Job, folder: Path) -> list[str]:
    for name, content in INPUTS.items():
        if name in job.command:
            (folder / name).write_text(content())
    measure(["env", f"SAMPLES={PROJECT}/sample-code", "sh", "-c", job.setup], folder)
    name, *arguments = shlex.split(job.command)
    path = shutil.which(folder / name if "/" in name else name)
    if path is None:
        raise CommandFailed(f"{name} is not installed; `make bench` installs it")
    return [str(path), *arguments]


def build(name: str, level: str, parent: Path) -> Target:
    program, folder = PROGRAMS[name], parent / f"{name}{level}"
    folder.mkdir(exist_ok=True)
    command = set_up(program, folder) if isinstance(program, Job) else compile_program(program, folder / name, level)
    in_processor_time = isinstance(program, Job) and program.fills_cores
    timings = [measure_tree(command, folder) for _ in range(NATIVE_RUNS)]
    seconds = statistics.median(timing.cpu if in_processor_time else timing.wall for timing in timings)
    return Target(name, level, folder, command, seconds, in_processor_time)


def measure_tree(command: list[str], folder: Path) -> Timing:
    """With the processor time of the descendants that outlived their parents, as those of a killed run do."""
    timing = measure(command, folder)
    with contextlib.suppress(ChildProcessError):
        while (orphan := os.wait4(-1, os.WNOHANG))[0]:
            timing = replace(timing, cpu=timing.cpu + orphan[2].ru_utime + orphan[2].ru_stime)
    return timing


def can_run(name: str, site: str, mode: str) -> bool:
    program = PROGRAMS[name]
    if isinstance(program, Job):
        return site in program.sites and mode != "gdb" and (mode != "zofi" or program.suits_zofi)
    return mode != "zofi" or not program.settings


def run_carolfi(target: Target, site: str, mode: str, options: argparse.Namespace) -> tuple[Timing, Runs]:
    settings = [f"--set={setting}" for setting in (f"faultSite={site}", *PROGRAMS[target.name].settings)]
    with tempfile.TemporaryDirectory() as results:
        logs = f"{results}/logs"
        counts = ["-i", str(options.injections), "-j", str(options.jobs), "--seed", str(options.seed)]
        campaign = [options.binary, "run", *counts, "--logs", logs, *OPTIONS_OF_MODE[mode], *settings]
        timing = measure_tree([*campaign, "--", *target.command], target.folder)
        lines = measure([options.binary, "runs", logs, "--format", "jsonl"], target.folder).stdout.splitlines()
    records = [json.loads(line) for line in lines]
    cpu_seconds = dict.fromkeys(PARTS[:3], 0.0)
    for record in records:
        part = "floor" if record["outcome"] != "masked" else "proved" if record["shortcut"] else "masked"
        cpu_seconds[part] += record["cpu_seconds"] or 0.0
    return timing, Runs(Counter(record["outcome"] for record in records), cpu_seconds)


def run_zofi(target: Target, options: argparse.Namespace) -> tuple[Timing, Runs]:
    """With its defaults: the registers that an instruction names, and a hang after 0.3 s + 4 runs."""
    counts = ["-test-runs", str(options.injections), "-j", str(options.jobs), "-no-progress-bar"]
    files = ["-stdout-path", f"{target.folder}/zofi-stdout", "-stderr-path", f"{target.folder}/zofi-stderr"]
    command = [options.zofi, "-bin", target.command[0], *counts, *files, "-args", *target.command[1:]]
    timing = measure_tree(command, target.folder)
    printed = dict(re.findall(r"^(\w+) *: *(\d+),", timing.stdout, re.MULTILINE))
    outcomes = {ours: int(printed.get(theirs, 0)) for theirs, ours in ZOFI_OUTCOMES.items()}
    return timing, Runs(outcomes | {"failed": options.injections - sum(outcomes.values())}, {})


def run_campaign(target: Target, site: str, mode: str, options: argparse.Namespace) -> Result:
    timing, runs = run_zofi(target, options) if mode == "zofi" else run_carolfi(target, site, mode, options)
    outcomes = runs.outcomes
    if outcomes["failed"] > options.injections / 2:
        raise CommandFailed(f"{outcomes['failed']} runs got no fault, so the time says nothing of an injection's cost")
    spent = timing.cpu if target.is_in_processor_time else timing.wall * options.jobs
    rest = {"other": timing.cpu - sum(runs.cpu_seconds.values()), "idle": spent - timing.cpu}
    unit = options.injections * target.seconds
    parts = {name: seconds / unit for name, seconds in (runs.cpu_seconds | rest).items() if runs.cpu_seconds}
    return Result(target, site, mode, spent / unit, timing, outcomes, parts)


def campaigns_table(results: list[Result]) -> str:
    header = ["program", "level", "site", "mode", "native s", "cost", *PARTS, "wall s", "own peak MB", *OUTCOMES]
    rows = [
        [
            *(result.target.name, result.target.level, result.site, result.mode),
            *(f"{result.target.seconds:.3f}", f"{result.cost:.2f}"),
            *(f"{result.parts[part]:.3f}" if result.parts else "" for part in PARTS),
            *(f"{result.timing.wall:.1f}", f"{result.timing.peak_bytes / 1e6:.0f}"),
            *(result.outcomes.get(outcome, 0) for outcome in OUTCOMES),
        ]
        for result in results
    ]
    return table(header, rows, text_columns=4)


def means_table(results: list[Result], modes: list[str]) -> str:
    costs: defaultdict[tuple[str, str], defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        group = next(group for group, names in GROUPS.items() if result.target.name in names)
        for name in [group, "kernels and debian"] if group in ("kernels", "debian") else [group]:
            costs[name, result.site][result.mode].append(result.cost)
            if result.mode == "on":
                costs[name, result.site]["allowed"].append(result.allowed())

    def mean(values: list[float]) -> str:
        return f"{statistics.geometric_mean(values):.3f} ({len(values)})" if values else ""

    columns = [*modes, "allowed"]
    rows = [[*key, *(mean(by_mode[column]) for column in columns)] for key, by_mode in sorted(costs.items())]
    return table(["programs", "site", *columns], rows, text_columns=2)


def parse_options() -> argparse.Namespace:
    def path(text: str) -> str:
        if not Path(text).is_file():
            raise argparse.ArgumentTypeError(f"there is no file {text}")
        return str(Path(text).resolve())

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=path, default=f"{PROJECT}/target/release/carolfi", help="carolfi's path")
    parser.add_argument("--zofi", type=path, help="the path of ZOFI's binary, to measure it too")
    parser.add_argument("--programs", nargs="+", choices=[*GROUPS, *PROGRAMS], default=[*GROUPS], help="default: all")
    for name, choices in {"levels": LEVELS, "sites": SITES}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices, help="default: all")
    parser.add_argument("--modes", nargs="*", choices=[*OPTIONS_OF_MODE], default=[*OPTIONS_OF_MODE])
    for name, default in {"injections": 1000, "jobs": 2, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    if min(options.injections, options.jobs) < 1:
        parser.error("--injections and --jobs must be at least 1")
    options.programs = [*dict.fromkeys(name for chosen in options.programs for name in GROUPS.get(chosen, [chosen]))]
    options.modes = [*options.modes, *(["zofi"] if options.zofi else [])]
    return options


def main() -> int:
    options = parse_options()
    plan = [
        (name, level, site, mode)
        for name in options.programs
        for level in ([""] if isinstance(PROGRAMS[name], Job) else options.levels)
        for site, mode in itertools.product(options.sites, options.modes)
        if site in SITES_OF_MODE[mode] and can_run(name, site, mode)
    ]
    if not plan:
        sys.exit("none of these programs runs with these sites and modes; choose others")
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        sys.exit("cannot adopt orphans, whose processor time would be left out")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print(f"{machine()}; {options.injections} injections a campaign, {options.jobs} jobs, seed {options.seed}\n")
    results: list[Result] = []
    targets: dict[tuple[str, str], Target] = {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, level, site, mode) in enumerate(plan, 1):
            step = " ".join(filter(None, [f"{number}/{len(plan)}", name, level, site, mode]))
            try:
                if (name, level) not in targets:
                    targets[name, level] = build(name, level, Path(folder))
                results.append(run_campaign(targets[name, level], site, mode, options))
                progress(f"{step}: {results[-1].cost:.2f} in {results[-1].timing.wall:.1f} s")
            except CommandFailed as error:
                progress(f"{step}: {error}")
            except KeyboardInterrupt:
                break
    print(campaigns_table(results))
    print("\nGeometric means of the cost, with the number of campaigns in each.")
    print(f"With shortcuts, {ALLOWED[0]} times a campaign's floor and {ALLOWED[1]} more are allowed.\n")
    print(means_table(results, options.modes))
    if len(results) < len(plan):
        print(f"\nOnly {len(results)} of {len(plan)} campaigns finished.")
    return int(len(results) < len(plan))


if __name__ == "__main__":
    sys.exit(main())
