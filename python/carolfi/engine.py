"""The conversation with `carolfi`, which traces this process or its forks. `src/storage/channel.rs` is the other side."""

from __future__ import annotations

import contextlib
import ctypes
import json
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from .errors import Error
from .process import binary

PR_SET_PTRACER = 0x59616D61
EXIT_ERROR = 2


class PowerCutError(Error):
    """No verdict is possible: the workload cannot be recorded, say."""


def allow_tracer(pid: int) -> None:
    """Under Yama a child may trace its parent only by invitation. Without Yama the call fails, and is not needed."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))


class Engine:
    def __init__(self, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process, self._errors = process, errors
        self._to, self._from = process.stdin, process.stdout

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, answer: object) -> None:
        # If it has ended, the next `receive` says why.
        with contextlib.suppress(BrokenPipeError):
            self._to.write(json.dumps(answer, ensure_ascii=False).encode(errors="replace") + b"\n")
            self._to.flush()

    def receive(self) -> Any:
        line = self._from.readline()
        if not line:
            raise self._error()
        return json.loads(line)

    def stop(self) -> PowerCutError | None:
        """Ends the recording early. Returns the error, if it had failed by itself."""
        self._process.terminate()
        return self._error() if self._process.wait() == EXIT_ERROR else None

    def close(self) -> None:
        self._process.terminate()
        with contextlib.suppress(BrokenPipeError):
            self._to.close()
        self._from.close()
        self._process.wait()

    def _error(self) -> PowerCutError:
        status = self._process.wait()
        self._errors.seek(0)
        return PowerCutError(self._errors.read().decode(errors="replace").strip() or f"carolfi ended with {status}")


@contextlib.contextmanager
def start(name: str, options: dict[str, object]) -> Iterator[Engine]:
    try:
        program = binary()
    except Error as error:
        raise PowerCutError(error) from None
    command = [program, name, "--pytest-plugin", "--jobs=2", *(f"--{key}={value}" for key, value in options.items())]
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile() as errors:
        # A session of its own, so that Ctrl-C reaches the test alone.
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True)
        with contextlib.closing(Engine(process, errors)) as engine:
            allow_tracer(process.pid)
            engine.send([])
            yield engine
