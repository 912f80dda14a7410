"""include/carolfi.h, under each compiler."""

from __future__ import annotations

import subprocess
from pathlib import Path

import pytest
from exposed_campaign import SUBJECTS, confirmed_buffers

INCLUDE = SUBJECTS.parents[2] / "include"
STRICT = "-Wall -Wextra -Wpedantic -Werror"
WINDOW_TEXT = b"carolfi.h marks a window"
COMPILERS = ["gcc -std=c99", "clang -std=c11", "g++ -std=c++11 -xc++", "clang++ -std=c++17 -xc++"]
MARKS = [
    "3 grid 0 2 32 3 16 4 4",
    "3 cube 0 2 64 2 48 2 24 3 8",
    "3 constant 8 2 64 5 8",
    "3 unsigned 0 1 16 6 2",
    "3 wide 0 0 64 2 8",
    "3 once 0 0 8 2 1",
    "3 brain 0 4 16 2 6 3 2",
    "3 untyped 0 2 16 6 2",
    "3 column 36 2 32 3 -16",
    "3 both 0 2 16 3 2 2 6",
    "1 -",
    "2 -",
    "4 grid",
]


def compile_with(compiler: str, *arguments: object, source: str = "") -> subprocess.CompletedProcess[str]:
    command = [*compiler.split(), f"-I{INCLUDE}", *map(str, arguments)]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def build(folder: Path, compiler: str, *sources: str) -> Path:
    built = compile_with(f"{compiler} {STRICT}", "-o", folder / "subject", *(SUBJECTS / source for source in sources))
    assert built.returncode == 0, built.stderr
    return folder / "subject"


@pytest.mark.parametrize("compiler", [*COMPILERS, "musl-gcc -static"])
def test_each_macro_sends_its_mark(tmp_path: Path, compiler: str) -> None:
    shrunk = f"{compiler} -O2 -ffunction-sections -fdata-sections -Wl,--gc-sections -s"
    subject = build(tmp_path, shrunk, "marks.c", "print_marks.c")
    assert subprocess.check_output(subject, text=True).splitlines() == [f"43415246 {mark}" for mark in MARKS]
    assert WINDOW_TEXT in subject.read_bytes()


def test_outside_a_campaign_nothing_shows(tmp_path: Path) -> None:
    assert subprocess.check_output(build(tmp_path, "gcc", "marks.c"), stderr=subprocess.STDOUT) == b""


@pytest.mark.parametrize("compiler", ["gcc -DCAROLFI_DISABLE", "clang++ -xc++ -DCAROLFI_DISABLE"])
def test_disabled_it_only_evaluates_its_arguments(tmp_path: Path, compiler: str) -> None:
    subject = build(tmp_path, compiler, "marks.c", "print_marks.c")
    assert subprocess.check_output(subject) == b""
    assert WINDOW_TEXT not in subject.read_bytes()


def test_only_a_window_leaves_its_text(tmp_path: Path) -> None:
    assert WINDOW_TEXT not in build(tmp_path, "gcc -g3 -shared -fPIC", "print_marks.c").read_bytes()


@pytest.mark.parametrize("compiler", ["gcc -std=c11 -xc", "clang -std=c11 -xc", "g++ -xc++"])
@pytest.mark.parametrize(
    ("pointer", "call", "message"),
    [
        ("long double *p", 'CAROLFI_EXPOSE("p", p, 1)', "integers or floats"),
        ("float **p", 'CAROLFI_EXPOSE("p", p, 2, 2)', "integers or floats"),
        ("void *p", 'CAROLFI_EXPOSE("p", p, 1)', "integers or floats"),
        ("float *p", 'CAROLFI_EXPOSE_AS("p", p, CAROLFI_BFLOAT16, 1)', "as large as the elements"),
        ("short *p", 'CAROLFI_EXPOSE_AS("p", p, 3, 4)', "such as CAROLFI_FLOAT16"),
        ("float *p", 'CAROLFI_EXPOSE_STRIDED("p", p, 1, 4, 1)', "pairs of a length and a stride"),
        ("float *p", 'CAROLFI_EXPOSE("p", p, 1, 1, 1, 1, 1, 1, 1, 1, 1)', "1 to 8 lengths"),
    ],
)
def test_a_misuse_does_not_compile(compiler: str, pointer: str, call: str, message: str) -> None:
    source = f'#include "carolfi.h"\nvoid f({pointer}) {{ {call}; }}'
    errors = compile_with(compiler, "-fsyntax-only", "-", source=source).stderr
    assert any("error" in line and message in line for line in errors.splitlines()), errors


@pytest.mark.parametrize("compiler", ["gcc -O2", "clang++ -xc++ -O3"])
def test_an_optimised_program_sees_the_recorded_elements_change(tmp_path: Path, compiler: str) -> None:
    hit = confirmed_buffers(tmp_path, [build(tmp_path, compiler, "views.c")], runs=45)
    # One of 3 equal buffers is missed with a chance of 4e-8.
    assert hit == {"grid", "reversed", "transposed"}
