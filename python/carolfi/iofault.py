"""The fixture `iofault`. Runs with a fault are forks of the test's process, so that a crash or a hang is a verdict."""

from __future__ import annotations

import faulthandler
import gc
import os
import resource
import signal
import socket
import traceback
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import pytest

from .checks import Check, Judge
from .engine import Engine, allow_tracer, start
from .fixture import Fixture, Workload

ERRORS = ("eio", "enospc", "short", "fsync")
#: Longer than anybody sits in a debugger.
NO_LIMIT = 1e9


@dataclass(frozen=True)
class IoFaultResult:
    """The fields of `carolfi iofault --format json` that have these names."""

    runs: int
    broken: int
    capped: bool
    failures: list[dict[str, Any]] = field(repr=False)


class IoFault(Fixture):
    name = "iofault"
    result: IoFaultResult | None = None

    def run(
        self,
        workload: Workload,
        check: Check,
        *,
        errors: Iterable[str] | str = ERRORS,
        max_runs: int = 1000,
        seed: int = 0,
        timeout: float | None = 10,
    ) -> IoFaultResult:
        """Calls `workload(root)` and `check(disk, saved)` for each file call and error. A broken run fails the test.

        A run is broken if the check rejects what it left, or if the workload dies of a signal or hangs. An exception
        from a workload that met a fault is the right way to stop.
        """
        self.result = None
        judge = Judge(check, timeout)
        options: dict[str, object] = {
            "errors": errors if isinstance(errors, str) else ",".join(errors),
            "max-runs": max_runs,
            "seed": seed,
            "timeout": timeout or NO_LIMIT,
            "out": self._new_folder(),
        }
        with start(self.name, options) as engine:
            self._record(engine, workload)
            with judge.watchdog.on_duty():
                while (request := engine.receive())["kind"] != "report":
                    if request["kind"] == "fork":
                        promises = self._fork(engine, workload, request)
                    else:
                        judge.take_promises(promises)
                        engine.send(judge.answer(request))
        report = request["report"]
        self.result = IoFaultResult(report["runs"], report["broken"], report["capped"], report["failures"])
        if report["broken"]:
            pytest.fail(request["text"], pytrace=False)
        if report["capped"]:
            self._remark(f"tried only {report['runs']} of {report['faults']} faults, so others may break it")
        self._pass_on_warnings(report)
        return self.result

    def _fork(self, engine: Engine, workload: Workload, request: Any) -> bytes:
        """Returns the run's promises."""
        ours, theirs = socket.socketpair()
        with ours, theirs, open(request["promises"], "rb") as promises:
            with warnings.catch_warnings():
                # It is about the watchdog's thread, which holds no lock.
                warnings.simplefilter("ignore", DeprecationWarning)
                pid = os.fork()
            if pid == 0:
                self._be_child(engine, theirs, workload, request)
            try:
                theirs.close()
                ours.recv(1)
                engine.send(pid)
                engine.receive()
                ours.send(b"go")
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                engine.stop()
                raise
            finally:
                os.waitpid(pid, 0)
            return promises.read()

    def _be_child(self, engine: Engine, parent: socket.socket, workload: Workload, request: Any) -> NoReturn:
        status = 1
        try:
            gc.freeze()
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            allow_tracer(engine.pid)
            parent.send(b".")
            parent.recv(1)
            self._call(workload, request)
            status = 0
        except BaseException:
            Path(request["errors"]).write_text(traceback.format_exc(), errors="replace")
        finally:
            # Files that were left open are flushed, as at the end of a program.
            gc.collect()
            os._exit(status)
