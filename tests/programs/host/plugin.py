"""Stands in for the pytest plugin: has `carolfi powercut` record this process, and prints the kind of its last message
and how many states break the promise."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

PR_SET_PTRACER = 0x59616D61

engine = subprocess.Popen([sys.argv[1], "powercut", "--pytest-plugin"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
assert engine.stdin and engine.stdout
ctypes.CDLL(None).prctl(PR_SET_PTRACER, engine.pid, 0, 0, 0)
os.write(engine.stdin.fileno(), b"[]\n")
message = json.loads(engine.stdout.readline())
Path(message["root"], "state").write_text("v1")
with Path(message["promises"]).open("ab", buffering=0) as promises:
    promises.write(b"saved\n")
    promises.write(b"\0")
while (message := json.loads(engine.stdout.readline()))["kind"] == "check":
    states = [(Path(folder, "state"), promised) for folder, promised in message["states"]]
    kept = [not promised or (file.exists() and file.read_text() == "v1") for file, promised in states]
    answer = {"verdicts": [None if is_kept else "lost" for is_kept in kept], "has_read_promises": True}
    os.write(engine.stdin.fileno(), json.dumps(answer).encode() + b"\n")
sys.stdout.write(f"{message['kind']} {len(message.get('broken', []))}\n")
