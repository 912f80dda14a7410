"""Finds the memory of an array, a tensor or another buffer, without a copy and without importing its library."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from . import dlpack
from .layout import COPY, FOREIGN_ORDER, NOT_ON_CPU, OBJECTS, Layout, Unexposable, row_major

FORMAT_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQN?c", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(("Zf", "Zd", "F", "D"), "complex"),
}
FOREIGN_PREFIXES = (">", "!") if sys.byteorder == "little" else ("<",)
# ONNX's TensorProto.DataType.
ONNX_TYPES = {
    1: ("float32", 4),
    2: ("uint8", 1),
    3: ("int8", 1),
    4: ("uint16", 2),
    5: ("int16", 2),
    6: ("int32", 4),
    7: ("int64", 8),
    9: ("bool", 1),
    10: ("float16", 2),
    11: ("float64", 8),
    12: ("uint32", 4),
    13: ("uint64", 8),
    16: ("bfloat16", 2),
}
PYBUF_FULL_RO = 0x11C


class PyBuffer(ctypes.Structure):
    """CPython's `Py_buffer`. A memoryview tells all of it but the address."""

    _fields_ = (("address", ctypes.c_size_t), ("rest", ctypes.c_size_t * 11))


_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(PyBuffer), ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.POINTER(PyBuffer))(("PyBuffer_Release", ctypes.pythonapi))


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def export(buffer: object) -> tuple[Layout, object]:
    """The layout, and an object that keeps it valid."""
    if not start_alike(buffer, buffer):
        raise Unexposable(COPY)
    return _export(buffer)


def start_alike(first: object, second: object) -> bool:
    # While the keeper is alive, a second copy cannot have the address of the first.
    layout, _keeper = _export(first)
    return layout.is_empty or layout.address == _export(second)[0].address


def _export(buffer: Any) -> tuple[Layout, object]:
    if is_a(buffer, "numpy", "generic") or isinstance(buffer, (int, float, complex)):
        raise Unexposable("a scalar is an immutable copy; expose the array, or a slice of it such as a[3:4]")
    if is_a(buffer, "numpy", "ndarray"):
        return _numpy_layout(buffer), buffer
    if is_a(buffer, "torch", "Tensor"):
        if buffer.device.type != "cpu":
            raise Unexposable(NOT_ON_CPU)
        # It shares the storage. A tensor that requires a gradient refuses DLPack.
        detached = buffer.detach()
        return dlpack.export(detached)[0], detached
    if is_a(buffer, "onnxruntime", "OrtValue"):
        return _ort_layout(buffer), buffer
    try:
        view = memoryview(buffer)
    except (TypeError, ValueError, BufferError) as error:
        if hasattr(buffer, "__dlpack__"):
            return dlpack.export(buffer)
        raise Unexposable(
            f"{type(buffer).__name__} offers neither the buffer protocol nor DLPack; "
            "expose the array that holds its numbers, or use expose_all for a collection of arrays"
        ) from error
    return _view_layout(view), view


def _numpy_layout(array: Any) -> Layout:
    """Neither protocol carries the types of ml_dtypes, such as bfloat16."""
    if array.dtype.hasobject:
        raise Unexposable(OBJECTS)
    if not array.dtype.isnative:
        raise Unexposable(FOREIGN_ORDER)
    return Layout(array.__array_interface__["data"][0], array.dtype.name, array.itemsize, array.shape, array.strides)


def _ort_layout(value: Any) -> Layout:
    """Only some builds of ONNX Runtime have DLPack."""
    if not value.is_tensor() or value.element_type() not in ONNX_TYPES:
        raise Unexposable(f"it is a {value.data_type()}; expose a dense tensor of integers or floats")
    if value.device_name().lower() != "cpu":
        raise Unexposable(NOT_ON_CPU)
    dtype, size = ONNX_TYPES[value.element_type()]
    return Layout(value.data_ptr(), dtype, size, tuple(value.shape()), row_major(value.shape(), size))


def _view_layout(view: memoryview) -> Layout:
    if view.suboffsets:
        raise Unexposable("its rows are reached through pointers; expose each row by itself")
    if view.format.startswith(FOREIGN_PREFIXES) and view.itemsize > 1:
        raise Unexposable(FOREIGN_ORDER)
    code = view.format.lstrip("@=<>!")
    # The names of a record's fields stand between colons.
    if "O" in "".join(code.split(":")[::2]):
        raise Unexposable(OBJECTS)
    dtype = f"{FORMAT_KINDS[code]}{8 * view.itemsize}" if code in FORMAT_KINDS else repr(view.format)
    raw = PyBuffer()
    _get_buffer(view, raw, PYBUF_FULL_RO)
    address = raw.address
    _release_buffer(raw)
    return Layout(address, dtype, view.itemsize, view.shape or (), view.strides or ())
