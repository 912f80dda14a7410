"""What the benchmarks share: timing a command, and printing tables."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path]


class CommandFailed(Exception):
    """A command did not do its job."""


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float
    """User and system seconds, with the descendants that were waited for."""
    peak_bytes: int
    """The process's own resident peak, without its children; sampled, so 0 for a very short command."""
    stdout: str


def measure(command: Command, folder: Path) -> Timing:
    """Runs a command in a folder."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        ended, peaks = threading.Event(), [0]
        watcher = threading.Thread(target=_watch_memory, args=(process.pid, ended, peaks), daemon=True)
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        watcher.join()
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            said = stderr.read().decode(errors="replace").strip()[-500:]
            raise CommandFailed(f"{command[0]} exited with {process.returncode}: {said}")
        return Timing(wall, usage.ru_utime + usage.ru_stime, max(peaks), stdout.read().decode(errors="replace"))


def _watch_memory(pid: int, ended: threading.Event, peaks: list[int]) -> None:
    # The peak that wait4 gives is that of the largest descendant.
    while not ended.wait(0.05):
        try:
            status = Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return
        peaks.extend(int(line.split()[1]) * 1024 for line in status.splitlines() if line.startswith("VmHWM:"))


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "unknown processor")
    cores = len(os.sched_getaffinity(0))
    return f"{model}, {cores} cores, Linux {os.uname().release}, load {os.getloadavg()[0]:.1f} at the start"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int) -> str:
    """Markdown, with the columns after the first `text_columns` aligned right."""
    rule = ["---" if index < text_columns else "---:" for index in range(len(header))]
    lines: list[Sequence[object]] = [header, rule, *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
