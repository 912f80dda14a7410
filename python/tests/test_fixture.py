"""The workload and the check behave as ordinary calls in the test."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import pytest
from carolfi.plugin import PowerCut, PowerCutError
from writers import replace

SYS_IO_URING_SETUP = 425
SYS_IO_URING_ENTER = 426


def save(root: Path) -> None:
    replace(root / "note", b"hello", file=True, directory=root)


def accept(disk: Path, saved: list[str]) -> None:
    pass


def is_traced() -> bool:
    return any("TracerPid:\t0\n" not in status.read_text() for status in Path("/proc/self/task").glob("*/status"))


def test_closures_share_the_state_of_the_test(powercut: PowerCut) -> None:
    threads = []
    seen = set()

    def workload(root: Path) -> None:
        threads.append(threading.get_ident())
        save(root)
        powercut.saved("two\nlines \0 é")

    result = powercut.run(workload, lambda disk, saved: seen.add(tuple(saved)))
    assert threads == [threading.get_ident()]
    assert seen == {(), ("two\nlines \0 é",)}
    assert result is powercut.result and result.states > 2 and not result.failures
    assert not is_traced()


def test_a_broken_state_fails_the_test_and_is_kept(powercut: PowerCut) -> None:
    def workload(root: Path) -> None:
        replace(root / "note", b"hello", file=True, directory=None)
        powercut.saved("note")

    def check(disk: Path, saved: list[str]) -> None:
        assert not saved or (disk / "note").exists(), "the note is gone"

    with pytest.raises(pytest.fail.Exception, match="missing fsync of the directory"):
        powercut.run(workload, check)
    assert powercut.result
    failure = powercut.result.failures[0]
    assert (failure.cut_after, failure.state) == ('the promise "note"', "rename note.tmp to note: lost")
    assert failure.message.startswith("the note is gone")
    assert os.listdir(powercut.result.causes[0]["folder"]) == ["note.tmp"]


def test_exceptions_reach_the_test_unchanged(powercut: PowerCut) -> None:
    error = KeyError("mine")
    roots = []

    def fail(folder: Path, *_: object) -> None:
        roots.append(folder)
        raise error

    for workload, check in [(fail, accept), (save, fail)]:
        with pytest.raises(KeyError) as caught:
            powercut.run(workload, check)  # type: ignore[arg-type]
        assert caught.value is error
        assert not is_traced() and not roots[-1].parent.exists()


def test_a_check_that_rejects_the_final_state_is_called_a_mistake(powercut: PowerCut) -> None:
    with pytest.raises(pytest.fail.Exception, match="(?s)final state.*never content"):
        powercut.run(save, lambda disk, saved: "never content")


def test_older_threads_and_forked_children_are_recorded(powercut: PowerCut) -> None:
    seen = set()

    def workload(root: Path) -> None:
        pool.submit((root / "thread").write_bytes, b"t").result()
        if (child := os.fork()) == 0:
            (root / "child").write_bytes(b"c")
            powercut.saved("child")
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    def check(disk: Path, saved: list[str]) -> None:
        seen.add((*saved, *(path.read_bytes() for path in sorted(disk.iterdir()))))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        powercut.run(workload, check)
    assert seen >= {(b"t",), ("child",), ("child", b"c", b""), ("child", b"", b"t")}


def test_what_cannot_be_recorded_is_an_error(powercut: PowerCut) -> None:
    def workload(root: Path) -> None:
        ctypes.CDLL(None).syscall(SYS_IO_URING_ENTER, -1, 0, 0, 0, None, 0)
        save(root)

    with pytest.raises(PowerCutError, match="io_uring"):
        powercut.run(workload, accept)
    with pytest.raises(PowerCutError, match="limit-per-cut"):
        powercut.run(save, accept, limit_per_cut=0)
    with pytest.raises(RuntimeError, match="from the workload"):
        powercut.saved("too early")


@pytest.mark.parametrize("nap", [0, 600])
def test_a_check_that_hangs_marks_its_state_as_broken(powercut: PowerCut, nap: int) -> None:
    def check(disk: Path, saved: list[str]) -> None:
        while not (disk / "folder").exists():
            with contextlib.suppress(Exception):
                time.sleep(nap)

    with pytest.raises(pytest.fail.Exception, match="did not end within 10 s"):
        powercut.run(lambda root: (root / "folder").mkdir(), check, timeout=10)
    assert powercut.result and (powercut.result.states, len(powercut.result.failures)) == (2, 1)


def test_a_check_that_could_never_fail_is_an_error(powercut: PowerCut) -> None:
    async def never_run(*_: object) -> None:
        raise AssertionError

    async def never_iterated(*_: object) -> AsyncIterator[None]:
        yield

    for function in (never_run, never_iterated):
        with pytest.raises(PowerCutError, match="the check is async"):
            powercut.run(save, function)
        with pytest.raises(PowerCutError, match="the workload is async"):
            powercut.run(function, accept)
    with pytest.raises(PowerCutError, match="only a string"):
        powercut.run(save, lambda disk, saved: [] if (disk / "note").exists() else ["no note"])
    with pytest.raises(PowerCutError, match="True and False"):
        powercut.run(save, lambda disk, saved: (disk / "note").exists())


def test_a_capped_or_doubtful_pass_says_so(pytester: pytest.Pytester) -> None:
    pytester.makepyfile("""
        import os
        def test_many(powercut):
            def workload(root):
                for name in "abc":
                    (root / name).write_text("some text")
                with open(root.parent / "log", "w") as log:
                    os.fsync(log.fileno())
            assert powercut.run(workload, lambda disk, saved: None, limit_per_cut=5).capped > 0
    """)
    ran = pytester.runpytest_inprocess("-p", "no:carolfi", "-p", "carolfi.plugin")
    ran.assert_outcomes(passed=1)
    ran.stdout.fnmatch_lines(["*test_many: powercut was capped at * cuts*", "*test_many: powercut warns * the root*"])


@pytest.mark.parametrize("look", [bool, list, "x".join, lambda saved: "x" in saved, lambda saved: [] == saved, str])
def test_a_check_that_looks_at_promises_needs_one(powercut: PowerCut, look: Callable[[list[str]], object]) -> None:
    def check(disk: Path, saved: list[str]) -> None:
        look(saved)

    with pytest.raises(PowerCutError, match="made none"):
        powercut.run(save, check)


def test_a_workload_that_changes_nothing_is_an_error(powercut: PowerCut) -> None:
    with pytest.raises(PowerCutError, match="changed nothing"):
        powercut.run(lambda root: powercut.saved("nothing"), accept)


def test_a_probe_for_io_uring_finds_none(powercut: PowerCut) -> None:
    def workload(root: Path) -> None:
        assert ctypes.CDLL(None, use_errno=True).syscall(SYS_IO_URING_SETUP, 0, None) == -1
        assert ctypes.get_errno() == errno.ENOSYS
        save(root)

    powercut.run(workload, accept)


@pytest.mark.parametrize("way", ["follows", "compares", "remembers"])
@pytest.mark.parametrize("is_safe", [False, True])
def test_a_stored_path_leads_into_the_state(powercut: PowerCut, way: str, is_safe: bool) -> None:
    def workload(root: Path) -> None:
        replace(root / "part", b"rows", file=is_safe, directory=root)
        replace(root / "list", bytes(root / "part"), file=True, directory=root)

    read = functools.cache(Path.read_bytes)

    def check(disk: Path, saved: list[str]) -> None:
        if (disk / "list").exists():
            part = Path((disk / "list").read_text())
            assert way != "compares" or part.parent == disk
            assert (read(disk / "part") if way == "remembers" else part.read_bytes()) == b"rows"

    with contextlib.nullcontext() if is_safe else pytest.raises(pytest.fail.Exception, match="missing fsync"):
        powercut.run(workload, check)
