"""A campaign on a subject that prints each element that it finds changed, with the bits that differ."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

SUBJECTS = Path(__file__).with_name("subjects")
# So that a subject imports the checkout's package, and leaves no files.
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(SUBJECTS.parents[1]), "PYTHONDONTWRITEBYTECODE": "1"}


def _carolfi(folder: Path, *arguments: object) -> str:
    command = ["carolfi", *map(str, arguments)]
    ended = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def confirmed_buffers(folder: Path, command: Sequence[object], runs: int) -> set[str]:
    """The buffers that took faults, once the subject has seen just what each record tells."""
    _carolfi(folder, "run", "-i", runs, "-j", 2, "--set", "faultSite=exposed", "--", *command)
    records = [json.loads(line) for line in _carolfi(folder, "runs").splitlines()]
    assert len(records) == runs
    for record in records:
        assert record["outcome"] == "sdc", record
        [bit] = record["bits"]
        assert (folder / "logs" / record["output"]).read_text() == f"{record['expression']} {1 << bit:x}\nend\n"
    return {record["variable"] for record in records}
