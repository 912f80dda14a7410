#!/usr/bin/env python3
"""What one injection costs, in native runs: wall time x jobs / injections / the time of one native run.

The wall time is the whole command's, baseline included. Every combination of the chosen programs, levels, sites and
modes is one campaign. The modes are the native engine with shortcuts `on` and `off`, `gdb`, and `zofi`.
"""

import argparse
import itertools
import json
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness import PROJECT, CommandFailed, Timing, machine, measure, progress, table


@dataclass(frozen=True)
class Program:
    source: str
    arguments: str
    sizes: dict[str, int]
    """What stands for {} in the arguments at each level, so that a run takes about 0.2 s."""
    flags: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """ZOFI has no such settings, so it runs only the programs that need none."""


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
PROGRAMS = KERNELS | SAMPLES
LEVELS = ["O0", "O2"]
SITES = ["variable", "register", "operand", "memory"]
SITES_OF_MODE = {"on": SITES, "off": SITES, "gdb": ["variable", "register"], "zofi": ["operand"]}
OPTIONS_OF_MODE = {
    "on": ["--engine", "ptrace", "--set", "shortcuts=on"],
    "off": ["--engine", "ptrace", "--set", "shortcuts=off"],
    "gdb": ["--engine", "gdb"],
}
OUTCOMES = ["masked", "sdc", "crash", "hang", "no-output", "failed"]
ZOFI_OUTCOMES = {"Masked": "masked", "Corrupted": "sdc", "Exception": "crash", "InfExec": "hang"}
NATIVE_RUNS = 7


@dataclass(frozen=True)
class Target:
    name: str
    level: str
    folder: Path
    command: list[str]
    seconds: float


@dataclass(frozen=True)
class Result:
    target: Target
    site: str
    mode: str
    cost: float
    timing: Timing
    outcomes: dict[str, int]


def build(name: str, level: str, folder: Path) -> Target:
    program, binary = PROGRAMS[name], folder / f"{name}-{level}"
    measure(["cc", "-g", f"-{level}", *program.flags, PROJECT / program.source, "-o", binary, "-lm"], folder)
    if name == "quicksort":
        measure(["make", f"DIR={folder}", folder / "inputsort_134217728"], PROJECT / "sample-code/quicksort")
    command = [str(binary), *program.arguments.format(program.sizes[level]).split()]
    seconds = statistics.median(measure(command, folder).wall for _ in range(NATIVE_RUNS))
    return Target(name, level, folder, command, seconds)


def run_carolfi(target: Target, site: str, mode: str, options: argparse.Namespace) -> tuple[Timing, dict[str, int]]:
    settings = [f"--set={setting}" for setting in (f"faultSite={site}", *PROGRAMS[target.name].settings)]
    with tempfile.TemporaryDirectory() as results:
        logs = f"{results}/logs"
        counts = ["-i", str(options.injections), "-j", str(options.jobs), "--seed", str(options.seed)]
        campaign = [options.binary, "run", *counts, "--logs", logs, *OPTIONS_OF_MODE[mode], *settings]
        timing = measure([*campaign, "--", *target.command], target.folder)
        total = json.loads(measure([options.binary, "stats", logs, "--format", "json"], target.folder).stdout)["total"]
    return timing, {outcome: figures["count"] for outcome, figures in total["outcomes"].items()}


def run_zofi(target: Target, options: argparse.Namespace) -> tuple[Timing, dict[str, int]]:
    """With its defaults: the registers that an instruction names, and a hang after 0.3 s + 4 runs."""
    counts = ["-test-runs", str(options.injections), "-j", str(options.jobs), "-no-progress-bar"]
    files = ["-stdout-path", f"{target.folder}/zofi-stdout", "-stderr-path", f"{target.folder}/zofi-stderr"]
    command = [options.zofi, "-bin", target.command[0], *counts, *files, "-args", *target.command[1:]]
    timing = measure(command, target.folder)
    printed = dict(re.findall(r"^(\w+) *: *(\d+),", timing.stdout, re.MULTILINE))
    outcomes = {ours: int(printed.get(theirs, 0)) for theirs, ours in ZOFI_OUTCOMES.items()}
    return timing, outcomes | {"failed": options.injections - sum(outcomes.values())}


def run_campaign(target: Target, site: str, mode: str, options: argparse.Namespace) -> Result:
    timing, outcomes = run_zofi(target, options) if mode == "zofi" else run_carolfi(target, site, mode, options)
    if outcomes["failed"] > options.injections / 2:
        raise CommandFailed(f"{outcomes['failed']} runs got no fault, so the time says nothing of an injection's cost")
    cost = timing.wall * options.jobs / options.injections / target.seconds
    return Result(target, site, mode, cost, timing, outcomes)


def campaigns_table(results: list[Result]) -> str:
    header = ["program", "level", "site", "mode", "native s", "cost", "wall s", "CPU s", "own peak MB", *OUTCOMES]
    rows = [
        [
            *(result.target.name, result.target.level, result.site, result.mode),
            *(f"{result.target.seconds:.3f}", f"{result.cost:.2f}"),
            *(f"{result.timing.wall:.1f}", f"{result.timing.cpu:.1f}", f"{result.timing.peak_bytes / 1e6:.0f}"),
            *(result.outcomes.get(outcome, 0) for outcome in OUTCOMES),
        ]
        for result in results
    ]
    return table(header, rows, text_columns=4)


def means_table(results: list[Result], modes: list[str]) -> str:
    costs: defaultdict[tuple[str, str], defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        group = "kernels" if result.target.name in KERNELS else "samples"
        costs[group, result.site][result.mode].append(result.cost)

    def mean(values: list[float]) -> str:
        return f"{statistics.geometric_mean(values):.2f} ({len(values)})" if values else ""

    rows = [[*key, *(mean(by_mode[mode]) for mode in modes)] for key, by_mode in costs.items()]
    return table(["programs", "site", *modes], rows, text_columns=2)


def parse_options() -> argparse.Namespace:
    def path(text: str) -> str:
        if not Path(text).is_file():
            raise argparse.ArgumentTypeError(f"there is no file {text}")
        return str(Path(text).resolve())

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=path, default=f"{PROJECT}/target/release/carolfi", help="carolfi's path")
    parser.add_argument("--zofi", type=path, help="the path of ZOFI's binary, to measure it too")
    for name, choices in {"programs": [*PROGRAMS], "levels": LEVELS, "sites": SITES}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices, help="default: all")
    parser.add_argument("--modes", nargs="*", choices=[*OPTIONS_OF_MODE], default=[*OPTIONS_OF_MODE])
    for name, default in {"injections": 200, "jobs": 2, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    if min(options.injections, options.jobs) < 1:
        parser.error("--injections and --jobs must be at least 1")
    options.modes = [*options.modes, *(["zofi"] if options.zofi else [])]
    return options


def main() -> int:
    options = parse_options()
    plan = [
        (name, level, site, mode)
        for name, level, site, mode in itertools.product(options.programs, options.levels, options.sites, options.modes)
        if site in SITES_OF_MODE[mode] and not (mode == "zofi" and PROGRAMS[name].settings)
    ]
    print(f"{machine()}; {options.injections} injections a campaign, {options.jobs} jobs, seed {options.seed}\n")
    results: list[Result] = []
    targets: dict[tuple[str, str], Target] = {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, level, site, mode) in enumerate(plan, 1):
            step = f"{number}/{len(plan)} {name} -{level} {site} {mode}"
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
    print("\nGeometric means of the cost, with the number of campaigns in each:\n")
    print(means_table(results, options.modes))
    if len(results) < len(plan):
        print(f"\nOnly {len(results)} of {len(plan)} campaigns finished.")
    return int(len(results) < len(plan))


if __name__ == "__main__":
    sys.exit(main())
