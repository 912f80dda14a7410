"""The fixture `powercut`. The workload and the check run in the test's own thread, like any other call."""

from __future__ import annotations

import bisect
import inspect
import itertools
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import pytest

from .engine import Engine, PowerCutError, start
from .watchdog import Overdue, Watchdog

__all__ = ["Failure", "PowerCut", "PowerCutError", "Result"]

Workload = Callable[[Path], object]
Check = Callable[[Path, list[str]], object]

CAPPED = "powercut_capped_cuts"
WARNING = "powercut_warning"


@dataclass(frozen=True)
class Failure:
    """One broken state."""

    cut_after: str
    state: str
    message: str


@dataclass(frozen=True)
class Result:
    states: int
    failures: list[Failure] = field(repr=False)
    #: The number of cuts at which some states were left out.
    capped: int
    #: The `failures` of `carolfi powercut --format json`.
    causes: list[dict[str, Any]] = field(repr=False)


class PowerCut:
    def __init__(self, new_folder: Callable[[], Path], properties: list[tuple[str, object]]) -> None:
        self.result: Result | None = None
        self._new_folder, self._properties = new_folder, properties
        self._promises: int | None = None

    def saved(self, label: str) -> None:
        """Promises that no later cut loses what the label stands for."""
        if self._promises is None:
            raise RuntimeError("call powercut.saved() from the workload, while powercut.run() runs it")
        os.write(self._promises, json.dumps(label).encode() + b"\n")

    def run(
        self,
        workload: Workload,
        check: Check,
        *,
        limit_per_cut: int = 200,
        max_states: int = 10_000,
        seed: int = 0,
        timeout: float | None = 10,
    ) -> Result:
        """Calls `workload(root)` once and `check(disk, saved)` for each crash state. A broken one fails the test.

        A state is broken if the check raises `AssertionError`, returns a string that is not empty, or takes longer
        than `timeout` seconds.
        """
        self.result = None
        if timeout is not None and not timeout > 0:
            raise ValueError("timeout must be above zero, or None for no limit")
        options = {"limit-per-cut": limit_per_cut, "max-states": max_states, "seed": seed, "out": self._new_folder()}
        with start([f"--{name}={value}" for name, value in options.items()]) as engine:
            answer = _check_states(engine, check, self._record(engine, workload), Watchdog(timeout))
        if answer["kind"] == "mistake":
            self.result = Result(1, [Failure("the end", "nothing lost", answer["message"])], 0, [])
            reason = "the check fails on the complete final state, with no power cut"
            pytest.fail(f"{reason}, so the mistake is in the check or the workload:\n{answer['message']}", False)
        report = answer["report"]
        failures = [Failure(**broken) for broken in answer["broken"]]
        self.result = Result(report["states"], failures, report["capped_cuts"], report["failures"])
        if report["broken"]:
            pytest.fail(answer["text"], pytrace=False)
        if report["capped"]:
            self._properties.append((CAPPED, report["capped_cuts"]))
        self._properties.extend((WARNING, warning) for warning in report["warnings"])
        return self.result

    def _record(self, engine: Engine, workload: Workload) -> list[bytes]:
        """Returns the lines of promises, which forked children may have added to."""
        request = engine.receive()
        with open(request["promises"], "a+b", buffering=0) as promises:
            self._promises = promises.fileno()
            try:
                _ensure_it_ran("workload", workload(Path(request["root"])))
            except Exception as error:
                # A recorder that gives up takes the root away under the workload.
                if cause := engine.stop():
                    raise cause from error
                raise
            finally:
                self._promises = None
            promises.write(b"\0")
            promises.seek(0)
            return promises.read().partition(b"\0")[0].splitlines(keepends=True)


def _ensure_it_ran(role: str, returned: object) -> None:
    if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
        returned.close()
        raise PowerCutError(f"the {role} is async or a generator, so its body never ran; wrap it in a plain function")


def _check_states(engine: Engine, check: Check, promises: list[bytes], watchdog: Watchdog) -> Any:
    """Answers requests for checks, and returns the message that follows them."""
    labels = [json.loads(line) for line in promises]
    ends = list(itertools.accumulate(map(len, promises)))
    truths: set[bool] = set()

    def judge(disk: str, printed: int) -> str | None:
        try:
            verdict = watchdog.call(check, Path(disk), labels[: bisect.bisect_right(ends, printed)])
        except AssertionError as error:
            return str(error) or "an assertion failed"
        except Overdue:
            return f"the check did not end within {watchdog.seconds} s (see the argument timeout)"
        if isinstance(verdict, bool):
            # False alone is what `is_bad and "message"` gives for a good state.
            truths.add(verdict)
            if len(truths) > 1:
                raise PowerCutError("the check returns True and False, and neither marks a state as broken; use assert")
        elif verdict is not None:
            _ensure_it_ran("check", verdict)
        return verdict if isinstance(verdict, str) and verdict else None

    with watchdog.on_duty():
        while (request := engine.receive())["kind"] == "check":
            engine.send([judge(*state) for state in request["states"]])
    return request


@pytest.fixture
def powercut(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> PowerCut:
    """Checks that files survive a power cut: `powercut.run(workload, check)`."""
    return PowerCut(lambda: tmp_path_factory.mktemp("powercut"), request.node.user_properties)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Not a warning, which a project's filters would hide or turn into a failure."""
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if name == CAPPED:
                advice = "so other states may be broken; raise limit_per_cut and max_states"
                terminalreporter.line(f"{report.nodeid}: powercut was capped at {value} cuts, {advice}", yellow=True)
            elif name == WARNING:
                terminalreporter.line(f"{report.nodeid}: powercut warns that {value}", yellow=True)
