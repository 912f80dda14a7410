"""Ways to save a file, with their known verdicts. `writers.py NAME` saves two versions in the working directory."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Callable, NamedTuple

VERSIONS = {"v1": b'{"v": 1}', "v2": b'{"v": 2}'}


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def open_and_write(path: Path, data: bytes) -> None:
    path.write_bytes(data)


def overwrite_and_fsync(path: Path, data: bytes) -> None:
    with open(path, "r+b" if path.exists() else "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes, *, file: bool, directory: Path | None) -> None:
    temporary = path.with_suffix(".tmp")
    temporary.write_bytes(data)
    if file:
        sync(temporary)
    temporary.replace(path)
    if directory:
        sync(directory)


def with_atomicwrites(path: Path, data: bytes) -> None:
    from atomicwrites import atomic_write

    with atomic_write(path, mode="wb", overwrite=True) as file:
        file.write(data)


def fsync_without_flush(path: Path, data: bytes) -> None:
    with open(path.with_suffix(".tmp"), "wb") as file:
        file.write(data)
        os.fsync(file.fileno())
    path.with_suffix(".tmp").replace(path)
    sync(path.parent)


def in_a_subprocess(path: Path, data: bytes) -> None:
    import subprocess

    subprocess.run(["sh", "-c", 'printf %s "$1" > "$0"', path, data], check=True)


def with_o_sync(path: Path, data: bytes) -> None:
    descriptor = os.open(path.with_suffix(".tmp"), os.O_WRONLY | os.O_CREAT | os.O_SYNC)
    os.write(descriptor, data)
    os.close(descriptor)
    path.with_suffix(".tmp").replace(path)
    sync(path.parent)


def in_a_subdirectory(path: Path, data: bytes, *, directory: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    sync(path.parent.parent)
    replace(path, data, file=True, directory=directory)


class Writer(NamedTuple):
    save: Callable[[Path, bytes], None]
    is_safe: bool
    file: str = "state.json"

    def run(self, root: Path, promise: Callable[[str], None]) -> None:
        for label, data in VERSIONS.items():
            self.save(root / self.file, data)
            promise(label)


WRITERS = {
    "open-and-write": Writer(open_and_write, False),
    "overwrite-and-fsync": Writer(overwrite_and_fsync, False),
    "rename-without-file-fsync": Writer(lambda p, data: replace(p, data, file=False, directory=p.parent), False),
    "rename-without-directory-fsync": Writer(lambda p, data: replace(p, data, file=True, directory=None), False),
    "rename-without-any-fsync": Writer(lambda p, data: replace(p, data, file=False, directory=None), False),
    "rename-with-both-fsyncs": Writer(lambda p, data: replace(p, data, file=True, directory=p.parent), True),
    "atomicwrites": Writer(with_atomicwrites, True),
    "fsync-without-flush": Writer(fsync_without_flush, False),
    "subprocess": Writer(in_a_subprocess, False),
    "o-sync": Writer(with_o_sync, True),
    "subdirectory": Writer(lambda p, data: in_a_subdirectory(p, data, directory=p.parent), True, "sub/state.json"),
    "wrong-directory": Writer(
        lambda p, data: in_a_subdirectory(p, data, directory=p.parents[1]), False, "sub/state.json"
    ),
}

if __name__ == "__main__":
    # No flush: promises must arrive on time without one.
    WRITERS[sys.argv[1]].run(Path.cwd(), print)
