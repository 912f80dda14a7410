"""Reads a DLPack capsule. It is never consumed, so the tensor lives as long as the capsule does."""

from __future__ import annotations

import ctypes
from typing import Any

from .layout import BFLOAT, COPY, FLOAT, NOT_ON_CPU, SIGNED, UNSIGNED, Layout, Unexposable, row_major

# kDLCPU, and the host memory that CUDA and ROCm pin.
HOST_DEVICES = (1, 3, 11)
COMPLEX, BOOL = 5, 6
KINDS = {SIGNED: "int", UNSIGNED: "uint", FLOAT: "float", BFLOAT: "bfloat", COMPLEX: "complex", BOOL: "uint"}
IS_COPIED = 2


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


# Prototypes of our own, since other packages set `argtypes` on the attributes of `pythonapi`.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(producer: Any) -> tuple[Layout, object]:
    """The layout, and the capsule that keeps it valid."""
    try:
        if hasattr(producer, "__dlpack_device__") and producer.__dlpack_device__()[0] not in HOST_DEVICES:
            raise Unexposable(NOT_ON_CPU)
        try:
            capsule = producer.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:
            # Before DLPack 1.0 there were no such arguments.
            capsule = producer.__dlpack__()
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Unexposable(f"it does not share its memory ({error}); expose a dense array on the CPU") from error
    return _layout(_tensor(capsule)), capsule


def _tensor(capsule: object) -> Tensor:
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return Tensor.from_address(_capsule_pointer(capsule, name))
    if name != b"dltensor_versioned":
        raise Unexposable(f"its __dlpack__ gave a capsule named {name!r}; it must make a new one for each call")
    versioned = VersionedTensor.from_address(_capsule_pointer(capsule, name))
    if versioned.major != 1:
        raise Unexposable(f"it uses DLPack {versioned.major}, not 1; expose a NumPy view of it")
    if versioned.flags & IS_COPIED:
        raise Unexposable(COPY)
    tensor: Tensor = versioned.tensor
    return tensor


def _layout(tensor: Tensor) -> Layout:
    if tensor.device_type not in HOST_DEVICES:
        raise Unexposable(NOT_ON_CPU)
    if tensor.bits % 8:
        raise Unexposable(f"its elements have {tensor.bits} bits; expose a uint8 view of its storage")
    size = tensor.bits // 8
    dtype = f"{KINDS[tensor.code]}{tensor.bits}" if tensor.code in KINDS else f"DLPack's type {tensor.code}"
    shape = tuple(tensor.shape[: tensor.ndim])
    step = size * tensor.lanes
    strides = tuple(n * step for n in tensor.strides[: tensor.ndim]) if tensor.strides else row_major(shape, step)
    if tensor.lanes > 1:
        shape, strides = (*shape, tensor.lanes), (*strides, size)
    return Layout(tensor.data + tensor.byte_offset, dtype, size, shape, strides)
