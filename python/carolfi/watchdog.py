"""A time limit for calls in the main thread, cheap enough for thousands of calls a second."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Callable

# SIGALRM and its timer belong to pytest-timeout and to the code under test.
SIGNAL = signal.SIGRTMAX - 1
POLL_SECONDS = 0.1


class Overdue(BaseException):
    """Not an `Exception`, which a retry loop would swallow."""


class Watchdog:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._began: float | None = None

    def call(self, function: Callable[..., object], *arguments: object) -> object:
        """Raises `Overdue` if the function outlasts the limit while the watchdog is `on_duty`."""
        try:
            self._began = time.monotonic()
            return function(*arguments)
        finally:
            self._began = None

    @contextlib.contextmanager
    def on_duty(self) -> Iterator[None]:
        # Python delivers signals to the main thread alone.
        if self.seconds is None or threading.current_thread() is not threading.main_thread():
            yield
            return
        done = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(done, threading.get_ident()), daemon=True)
        previous = signal.signal(SIGNAL, self._interrupt)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            signal.signal(SIGNAL, previous)

    def _is_overdue(self) -> bool:
        began = self._began
        return began is not None and self.seconds is not None and time.monotonic() - began > self.seconds

    def _watch(self, done: threading.Event, caller: int) -> None:
        while not done.wait(POLL_SECONDS):
            if self._is_overdue():
                signal.pthread_kill(caller, SIGNAL)

    def _interrupt(self, *_: object) -> None:
        # The call may have ended since the signal was sent.
        if self._is_overdue():
            # Its cleanup gets a limit of its own.
            self._began = time.monotonic()
            raise Overdue
