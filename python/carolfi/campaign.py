"""`carolfi run` and `carolfi sweep`."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, Callable

from .errors import Error, warn
from .keys import items_of, setting
from .process import EXIT_FOUND, StrPath, check_status, options, started
from .progress import Progress, listener
from .results import Campaign


def run(
    program: Sequence[StrPath | float] | None = None,
    *,
    iterations: int | None = None,
    margin: float | None = None,
    stop_early: bool = False,
    balance: str | None = None,
    conf: StrPath | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    logs: StrPath = "logs",
    resume: bool | str = False,
    shard: str | None = None,
    input: str | bytes | os.PathLike[str] | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    progress: bool | Callable[[Progress], object] = True,
    **keys: object,
) -> Campaign:
    """Injects faults into `program`, or into the sections of the file `conf`, and gives that campaign's results.

    Any other keyword is a configuration key, such as `faultSite="memory"`. `resume` is True or a campaign's id.
    `balance` is "variable" or "function", over which the runs are then spent evenly.
    `input` is each run's standard input: text, bytes, or the `Path` of a file. `cwd` and `env` are as for
    `subprocess.run`, and relative paths start at `cwd`.
    """
    if iterations is None and margin is None and not resume:
        raise Error("say how many runs to make, with iterations=400 or margin=5")
    size = options(iter=iterations, margin=margin, stop_early=stop_early, balance=balance)
    shared = _arguments(program, resume, keys, conf=conf, seed=seed, jobs=jobs, logs=logs, shard=shard)
    return _conduct(["run", *size, *shared], input, cwd, env, progress)


def sweep(
    program: Sequence[StrPath | float] | None = None,
    *,
    conf: StrPath | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    logs: StrPath = "logs",
    resume: bool | str = False,
    shard: str | None = None,
    input: str | bytes | os.PathLike[str] | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    progress: bool | Callable[[Progress], object] = True,
    **keys: object,
) -> Campaign:
    """Tries every fault at every executed instruction of `onlyFunctions`. The arguments are those of `run`.

    A success is no error: it sets the result's `found`.
    """
    shared = _arguments(program, resume, keys, conf=conf, seed=seed, jobs=jobs, logs=logs, shard=shard)
    return _conduct(["sweep", *shared], input, cwd, env, progress)


def _arguments(program: object, resume: bool | str, keys: Mapping[str, object], **others: object) -> list[str]:
    if isinstance(program, (str, bytes, os.PathLike)):
        raise Error(f'give the program as a list, such as ["./solver", "in.dat"], or a file as conf=; not {program!r}')
    if program is None and others["conf"] is None and not resume:
        raise Error('name a program, such as ["./solver", "in.dat"], or a configuration file with conf=')
    settings = [setting(key, value) for key, value in keys.items() if value is not None]
    campaign = resume if isinstance(resume, str) else None
    words = options(progress="json", resume=bool(resume), id=campaign, set=settings, **others)
    return words if program is None else [*words, "--", *_command(program)]


def _command(program: Any) -> list[str]:
    try:
        words = items_of(program)
    except ValueError as error:
        raise Error(f"among the program's arguments, {error}") from None
    # `Path("./solver")` has lost its dot, and would be looked for in PATH.
    if words and "/" not in words[0] and isinstance(program[0], os.PathLike):
        words[0] = f"./{words[0]}"
    return words


@contextlib.contextmanager
def _standard_input(input: str | bytes | os.PathLike[str] | None, cwd: StrPath | None) -> Iterator[IO[bytes]]:
    if isinstance(input, (str, bytes)):
        with tempfile.TemporaryFile() as copy:
            copy.write(input.encode() if isinstance(input, str) else input)
            copy.seek(0)
            yield copy
    else:
        with _open_input(os.path.join(cwd or "", input or os.devnull)) as file:
            yield file


def _open_input(path: str) -> IO[bytes]:
    try:
        return open(path, "rb")
    except OSError as error:
        raise Error(f"cannot read the input {path}: {error.strerror}") from None


def _conduct(
    arguments: list[str],
    input: str | bytes | os.PathLike[str] | None,
    cwd: StrPath | None,
    env: Mapping[str, str] | None,
    progress: bool | Callable[[Progress], object],
) -> Campaign:
    if cwd is not None and not (os.path.isdir(cwd) and os.access(cwd, os.X_OK)):
        raise Error(f"cwd={os.fspath(cwd)!r} is no folder that can be entered")
    with _standard_input(input, cwd) as stdin, tempfile.TemporaryFile() as stdout, listener(progress) as on_progress:
        with started(arguments, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, cwd=cwd, env=env) as child:
            assert child.stderr
            events = _follow(child.stderr, on_progress)
        stdout.seek(0)
        summary = stdout.read().decode(errors="replace").rstrip()
    check_status(child.returncode, "\n".join(event["text"] for event in events if event["event"] == "error"))
    found = child.returncode == EXIT_FOUND
    if found and arguments[0] == "run":
        warn(f"the audit found a shortcut wrong:\n{summary}")
    start = next(event for event in events if event["event"] == "campaign-started")
    return Campaign(start["campaign"], int(start["seed"]), start["logs"], found, summary, events)


def _follow(lines: Iterable[bytes], on_progress: Callable[[Progress], object]) -> list[dict[str, Any]]:
    """Returns all events but those of progress."""
    events = []
    for line in lines:
        try:
            event = json.loads(line)
        except ValueError:
            # The last words of a panic, or of the dynamic loader.
            event = {"event": "error", "text": line.decode(errors="replace").rstrip()}
        kind = event["event"]
        if kind == "progress":
            counts = event.get("counts") or {}
            on_progress(Progress(event["task"], event["done"], event["total"], counts, event["text"], event["last"]))
            continue
        events.append(event)
        if kind == "doubt":
            warn(f"section {event['section']}: {event['text']}")
        elif kind in ("warning", "note"):
            warn(event["text"])
    return events
