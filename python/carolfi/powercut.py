"""The fixture `powercut`. The workload and the check run in the test's own thread, like any other call."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pytest

from .checks import Check, Judge
from .engine import start
from .fixture import Fixture, Workload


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


class PowerCut(Fixture):
    name = "powercut"
    result: Result | None = None

    def run(
        self,
        workload: Workload,
        check: Check,
        *,
        model: str = "posix",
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
        judge = Judge(check, timeout)
        limits = {"limit-per-cut": limit_per_cut, "max-states": max_states, "seed": seed}
        with start(self.name, {"model": model, "out": self._new_folder(), **limits}) as engine:
            judge.take_promises(self._record(engine, workload))
            with judge.watchdog.on_duty():
                while (answer := engine.receive())["kind"] == "check":
                    engine.send(judge.answer(answer))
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
            advice = "so other states may be broken; raise limit_per_cut and max_states"
            self._remark(f"was capped at {report['capped_cuts']} cuts, {advice}")
        self._pass_on_warnings(report)
        return self.result
