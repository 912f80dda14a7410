"""Writers whose verdicts are known, through the fixture and through the command."""

from __future__ import annotations

import contextlib
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import writers
from carolfi.plugin import Check, PowerCut, Result, Workload
from carolfi.process import binary
from writers import VERSIONS, WRITERS, sync

CHECK_SCRIPT = Path(__file__).parents[2] / "sample-code/powercut/check.sh"


def explore(powercut: PowerCut, workload: Workload, check: Check) -> Result:
    with contextlib.suppress(pytest.fail.Exception):
        powercut.run(workload, check)
    assert powercut.result and powercut.result.states > 1
    return powercut.result


def explore_writer(powercut: PowerCut, name: str) -> Result:
    def check(disk: Path, saved: list[str]) -> str | None:
        path = disk / WRITERS[name].file
        found = path.read_bytes() if path.exists() else None
        return None if found in [None, *VERSIONS.values()][len(saved) :] else repr(found)

    return explore(powercut, lambda root: WRITERS[name].run(root, powercut.saved), check)


@pytest.mark.parametrize("name", WRITERS)
def test_the_fixture_and_the_command_give_a_writer_its_verdict(powercut: PowerCut, name: str, tmp_path: Path) -> None:
    result = explore_writer(powercut, name)
    assert (not result.failures, result.capped) == (WRITERS[name].is_safe, 0)

    options = ["--format=json", f"--out={tmp_path}", f"--check=set -- {WRITERS[name].file}; . '{CHECK_SCRIPT}'"]
    command = [binary(), "powercut", *options, "--", sys.executable, "-EB", writers.__file__, name]
    ran = subprocess.run(command, capture_output=True, check=False)
    assert ran.returncode == (0 if WRITERS[name].is_safe else 1), ran.stderr
    report = json.loads(ran.stdout)
    assert (report["states"], report["broken"], report["capped"]) == (result.states, len(result.failures), False)


def test_a_rename_with_no_fsync_leaves_the_file_missing_empty_cut_short_or_zeros(powercut: PowerCut) -> None:
    found = {failure.message for failure in explore_writer(powercut, "rename-without-any-fsync").failures}
    assert found >= {repr(None), repr(b""), repr(b'{"v"'), repr(bytes(8))}


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("rename-without-file-fsync", "fsync of the file state.tmp"),
        ("fsync-without-flush", "fsync of the file state.tmp"),
        ("rename-without-directory-fsync", "fsync of the directory ."),
        ("wrong-directory", "fsync of the directory sub"),
    ],
)
def test_one_missing_sync_is_one_cause(powercut: PowerCut, name: str, missing: str) -> None:
    (cause,) = explore_writer(powercut, name).causes
    assert (cause["missing_syncs"], len(cause["lost"])) == ([missing], 1)
    assert ("flush first" in cause["remedy"]) == (name == "fsync-without-flush")


@pytest.mark.parametrize("is_safe", [False, True])
def test_a_commit_flag_can_land_before_its_unsynced_data(powercut: PowerCut, is_safe: bool) -> None:
    def workload(root: Path) -> None:
        with open(root / "store", "wb", buffering=0) as file:
            file.write(b"-old")
            sync(root / "store")
            file.seek(1)
            file.write(b"new")
            if is_safe:
                sync(root / "store")
            file.seek(0)
            file.write(b"+")

    def check(disk: Path, saved: list[str]) -> None:
        found = (disk / "store").read_bytes() if (disk / "store").exists() else b""
        assert not found.startswith(b"+") or found == b"+new"

    assert (not explore(powercut, workload, check).failures) == is_safe


@pytest.mark.parametrize(("synchronous", "is_safe"), [("OFF", False), ("FULL", False), ("EXTRA", True)])
def test_the_writes_of_sqlite_are_seen(powercut: PowerCut, synchronous: str, is_safe: bool) -> None:
    def workload(root: Path) -> None:
        with contextlib.closing(sqlite3.connect(root / "db")) as db:
            db.executescript(f"PRAGMA synchronous={synchronous}; CREATE TABLE t AS SELECT 1")
            powercut.saved("table")

    def check(disk: Path, saved: list[str]) -> str | None:
        with contextlib.closing(sqlite3.connect(disk / "db")) as db:
            try:
                return "the row is lost" if saved and db.execute("SELECT * FROM t").fetchall() != [(1,)] else None
            except sqlite3.DatabaseError as error:
                return str(error)

    assert (not explore(powercut, workload, check).failures) == is_safe
