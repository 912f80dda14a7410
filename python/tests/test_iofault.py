"""The fixture `iofault` on writers whose verdicts are known."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from pathlib import Path

import pytest
from carolfi.plugin import IoFault, PowerCutError

TEXT = b"version 1"


def check(disk: Path, saved: list[str]) -> None:
    assert not saved or (disk / "state").read_bytes() == TEXT


def save(root: Path, flaw: str) -> None:
    with open(root / "state", "wb", buffering=0 if flaw == "short" else -1) as file:
        file.write(TEXT)
        file.flush()
        try:
            os.fsync(file.fileno())
        except OSError:
            if flaw == "abort":
                os.abort()
            if flaw == "hang":
                time.sleep(600)
            if flaw != "retry":
                raise
            os.fsync(file.fileno())


def run(iofault: IoFault, flaw: str, **options: object) -> None:
    def workload(root: Path) -> None:
        save(root, flaw)
        iofault.saved("state")

    iofault.run(workload, check, **options)  # type: ignore[arg-type]


def test_a_writer_that_stops_with_an_exception_is_safe(iofault: IoFault) -> None:
    run(iofault, "none")
    assert iofault.result and (iofault.result.runs, iofault.result.capped) == (10, False)


@pytest.mark.parametrize(
    ("flaw", "call", "symptom"),
    [("short", "write", "check"), ("retry", "fsync", "check"), ("abort", "fsync", "signal"), ("hang", "fsync", "hang")],
)
def test_a_flaw_fails_the_test_with_one_cause(iofault: IoFault, flaw: str, call: str, symptom: str) -> None:
    with pytest.raises(pytest.fail.Exception, match="BROKEN: 1 of 10 runs"):
        run(iofault, flaw)
    assert iofault.result
    (cause,) = iofault.result.failures
    assert (cause["call"], cause["symptom"]) == (call, symptom)


def test_errors_can_be_chosen(iofault: IoFault) -> None:
    run(iofault, "retry", errors=["eio", "short"])
    with pytest.raises(PowerCutError, match="eio, enospc, short and fsync"):
        run(iofault, "none", errors=[])


def test_sqlite_is_not_broken(iofault: IoFault) -> None:
    def workload(root: Path) -> None:
        with contextlib.closing(sqlite3.connect(root / "db")) as db:
            db.executescript("CREATE TABLE t AS SELECT 1")
            iofault.saved("table")

    def has_row(disk: Path, saved: list[str]) -> None:
        with contextlib.closing(sqlite3.connect(disk / "db")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert not saved or db.execute("SELECT * FROM t").fetchall() == [(1,)]

    assert iofault.run(workload, has_row).runs > 30


def test_exceptions_with_no_fault_reach_the_test(iofault: IoFault) -> None:
    def fail(*_: object) -> None:
        raise KeyError("mine")

    for workload, judge in [(fail, check), (lambda root: save(root, "none"), fail)]:
        with pytest.raises(KeyError, match="mine"):
            iofault.run(workload, judge)  # type: ignore[arg-type]


def test_a_workload_with_no_promise_is_an_error(iofault: IoFault) -> None:
    with pytest.raises(PowerCutError, match="made none"):
        iofault.run(lambda root: save(root, "retry"), check)


def test_no_run_writes_through_a_link_out_of_the_root(iofault: IoFault, tmp_path: Path) -> None:
    def workload(root: Path) -> None:
        (root / "state").symlink_to(tmp_path / "real")
        for _ in range(2):
            with contextlib.suppress(OSError):
                save(root, "none")

    (tmp_path / "real").write_text("mine")
    with pytest.raises(PowerCutError, match="leads out of the root"):
        iofault.run(workload, check)
    assert (tmp_path / "real").read_text() == "mine"
