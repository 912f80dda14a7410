"""Finds the `carolfi` program, and runs it as a child that never outlives its caller."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import IO, Any, Callable, Union

from .errors import Error, warn

StrPath = Union[str, "os.PathLike[str]"]

PR_SET_PDEATHSIG = 1
#: A check found what it looks for, which is a result.
EXIT_FOUND = 1


@functools.cache
def binary() -> str:
    """The program that was installed with this package, or else the one in PATH."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("carolfi") or []:
            if file.parts[-2:] == ("bin", "carolfi") and (found := shutil.which(str(file.locate()))):
                return found
    if found := shutil.which("carolfi"):
        return os.path.abspath(found)
    raise Error("cannot find the carolfi program; install this package with pip, or put the program in PATH")


def options(**values: object) -> list[str]:
    """`top=3` as `--top=3`, True as a flag, and a list as a repeated option. None and False are left out."""
    words = []
    for name, value in values.items():
        option = "--" + name.replace("_", "-")
        if value is True:
            words.append(option)
        elif value is not None and value is not False:
            items = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
            words += [f"{option}={os.fspath(item) if isinstance(item, os.PathLike) else item}" for item in items]
    return words


def _end_with_this_thread() -> Callable[[], None]:
    """For the child to call. The lookup comes first, since it takes a lock that a fork may find held."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def arm() -> None:
        prctl(PR_SET_PDEATHSIG, *map(ctypes.c_ulong, (signal.SIGTERM, 0, 0, 0)))
        if os.getppid() != parent:
            os._exit(1)

    return arm


@contextlib.contextmanager
def started(arguments: Sequence[str], *, is_tied: bool = True, **popen: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Stops the child cleanly if the block is left early. One that `is_tied` also stops if this thread is killed."""
    tie = _end_with_this_thread() if is_tied else None
    with subprocess.Popen([binary(), *arguments], preexec_fn=tie, **popen) as child:
        try:
            yield child
            child.wait()
        except BaseException:
            child.terminate()
            try:
                child.communicate()
            finally:
                # It is still there only after a second interrupt.
                child.kill()
                child.wait()
            raise


def check_status(status: int, message: str) -> None:
    if status in (-signal.SIGINT, 128 + signal.SIGINT):
        raise KeyboardInterrupt
    if status < 0 or status > 128:
        raise Error(f"carolfi was stopped by signal {abs(status) % 128} from outside. {message}".strip())
    if status > EXIT_FOUND:
        raise Error(message or f"carolfi ended with status {status}")


@contextlib.contextmanager
def output_of(
    arguments: Sequence[str], on_note: Callable[[str], object] = warn, *, is_tied: bool = True
) -> Iterator[IO[bytes]]:
    """The standard output of a command that reads results. Errors and notes follow once all of it has been read."""
    with tempfile.TemporaryFile() as errors:
        with started(
            arguments, is_tied=is_tied, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as child:
            assert child.stdout
            yield child.stdout
        errors.seek(0)
        said = "\n" + errors.read().decode(errors="replace")
    before, is_error, error = said.partition("\ncarolfi: error: ")
    for line in before.splitlines():
        if line.startswith(("note: ", "warning: ")):
            on_note(line.partition(": ")[2])
    check_status(child.returncode, (error if is_error else said).strip())


def text_of(arguments: Sequence[str], on_note: Callable[[str], object] = warn) -> str:
    with output_of(arguments, on_note) as output:
        return output.read().decode(errors="replace")
