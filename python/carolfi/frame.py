"""Runs as a pandas frame. `src/report/columns.rs` is the other side."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy
import pandas

from .process import output_of

INDEX = numpy.dtype("<u4")
SEVERITY = ["unit", "differences", "first", "max_relative_error"]
#: So that a column has its type even where no run has a value. Others take that of their values, or hold text.
TYPES: dict[str, type] = {
    field: kind
    for kind, fields in {
        numpy.uint64: "population_bits hit leader",
        int: "iteration thread line exit_code at_line variables_met optimised_out draws late_draws rank resume "
        "stuck_bit severity_differences",
        float: "time crash_latency window_end weight progress cpu_seconds severity_max_relative_error",
        bool: "false_alarm paired success critical counted",
        list: "bits doubts faults",
        dict: "tags",
    }.items()
    for field in fields.split()
}


def read_frame(arguments: Sequence[str]) -> pandas.DataFrame:
    columns = {}
    with output_of(arguments) as stream:
        while (line := stream.readline()).endswith(b"\n"):
            head = json.loads(line)
            indexes = stream.read(head["rows"] * INDEX.itemsize)
            if len(indexes) < head["rows"] * INDEX.itemsize:
                # The engine was killed, which leaving the block reports.
                break
            rows = numpy.frombuffer(indexes, INDEX).astype(numpy.intp)
            for name, values in _flattened(head["field"], head["values"]):
                columns[name] = _array(name, values).take(rows)
    return pandas.DataFrame(columns, copy=False)


def _flattened(field: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """The columns that a field makes, named as in the commands' CSV."""
    if field != "severity":
        yield field, values
    if field in ("severity", "tags"):
        prefix, known = ("severity_", SEVERITY) if field == "severity" else ("tag:", [])
        for name in dict.fromkeys([*known, *sorted(set().union(*filter(None, values)))]):
            yield prefix + name, [value.get(name) if value else None for value in values]


def _array(name: str, values: list[Any]) -> Any:
    kind = TYPES.get(name) or next((type(value) for value in values if value is not None), str)
    if kind is float:
        return numpy.array(values, float)
    if kind is str:
        # The type that this version of pandas gives to text, even if there is none.
        return pandas.Series([*values, ""]).values
    if kind in (list, dict):
        return numpy.fromiter(values, object, len(values))
    missing = numpy.array([value is None for value in values], bool)
    # Not through floats, which pandas may choose for a list with gaps.
    filled = [value or 0 for value in values]
    if kind is bool:
        return pandas.arrays.BooleanArray(numpy.array(filled, bool), missing)
    is_signed = kind is int and max(filled, default=0) < 1 << 63
    return pandas.arrays.IntegerArray(numpy.array(filled, numpy.int64 if is_signed else numpy.uint64), missing)
