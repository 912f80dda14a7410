"""`expose` and `window`: in a campaign, outside one, and against a stand-in for the engine that keeps their marks."""

from __future__ import annotations

import array
import ctypes
import gc
import io
import mmap
import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import carolfi
import ml_dtypes
import numpy as np
import pytest
from carolfi import dlpack, marks
from exposed_campaign import ENVIRONMENT, SUBJECTS, confirmed_buffers


class Marks:
    def __init__(self) -> None:
        self.exposed: dict[str, list[int]] = {}
        self.open_windows = 0

    def __call__(self, option: int, operation: int, name: bytes, words: bytes, size: int) -> int:
        if operation == marks.EXPOSE:
            self.exposed[name.decode()] = list(array.array("q", words[:size]))
        if operation == marks.WITHDRAW:
            self.exposed.pop(name.decode(), None)
        self.open_windows += (operation == marks.WINDOW_BEGIN) - (operation == marks.WINDOW_END)
        return 0

    def type_of(self, name: str) -> tuple[int, ...]:
        return tuple(self.exposed[name][1:3])

    def elements(self, name: str) -> Any:
        """The bits of each element that the mark describes."""
        address, _, bits, *dimensions = self.exposed[name]
        found = np.zeros(dimensions[::2], f"u{bits // 8}")
        for index in np.ndindex(found.shape):
            offset = sum(at * stride for at, stride in zip(index, dimensions[1::2]))
            found[index] = int.from_bytes(ctypes.string_at(address + offset, bits // 8), sys.byteorder)
        return found.tolist()


@pytest.fixture
def engine(monkeypatch: pytest.MonkeyPatch) -> Iterator[Marks]:
    engine = Marks()
    monkeypatch.setattr(marks, "_prctl", engine)
    monkeypatch.setattr(marks, "in_campaign", lambda: True)
    yield engine
    for name in list(engine.exposed):
        carolfi.withdraw(name)


class Producer:
    """Offers only DLPack, through `export`."""

    def __init__(self, export: Callable[..., object]) -> None:
        self.__dlpack__ = export


def versioned(view: Any) -> Producer:
    return Producer(view.__dlpack__)


def legacy(view: Any) -> Producer:
    return Producer(lambda: view.__dlpack__())


def edited(view: Any, edit: Callable[[dlpack.VersionedTensor], None]) -> Producer:
    """A capsule with what NumPy never puts there."""

    def export(**options: object) -> object:
        capsule = view.__dlpack__(**options)
        edit(dlpack.VersionedTensor.from_address(dlpack._capsule_pointer(capsule, b"dltensor_versioned")))
        return capsule

    return Producer(export)


def targets(engine: Marks) -> list[str]:
    with carolfi.window():
        return list(engine.exposed)


def bits_of(view: Any) -> Any:
    return view.copy().view(f"u{view.itemsize}").tolist()


def python(code: str) -> tuple[int, str]:
    ended = subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True)
    return ended.returncode, ended.stdout + ended.stderr


def test_the_program_sees_the_recorded_elements_change_and_no_heir_of_a_dropped_buffer(tmp_path: Path) -> None:
    hit = confirmed_buffers(tmp_path, [sys.executable, SUBJECTS / "views.py"], runs=50)
    names = {"plain", "transposed", "reversed", "strided", "column", "field", "complex", "dlpack", "memoryview"}
    # Fewer than 7 of 9 equal buffers: under 2e-7.
    assert hit <= names and len(hit) >= 7


def test_outside_a_campaign_nothing_is_checked_held_or_printed() -> None:
    code = """if True:
        import sys, carolfi
        assert not {"ctypes", "numpy", "carolfi.marks"} & set(sys.modules)
        data = bytearray(4)
        carolfi.expose("data", data)
        data.append(0)
        carolfi.expose("", None, dtype="none")
        pairs = iter([("a", 1)])
        carolfi.expose_all(pairs)
        assert list(pairs) and carolfi.window()(len) is len
        with carolfi.window():
            carolfi.withdraw("unknown")
        class Late:
            def __del__(self, withdraw=carolfi.withdraw):
                withdraw("data")
        sys.late = Late()
    """
    assert python(code) == (0, "")


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, versioned, legacy])
def test_each_protocol_describes_each_type_and_view(engine: Marks, wrap: Callable[[Any], object]) -> None:
    for dtype in map(np.dtype, "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 ?".split()):
        whole = np.arange(60).astype(dtype).reshape(3, 4, 5)
        for view in (whole, whole.T, whole[::-1, 1::2, ::-2], whole[1, :, 3], whole[1, 2, 3, ...]):
            carolfi.expose("view", wrap(view))
            assert engine.type_of("view") == ({"i": 0, "u": 1, "b": 1, "f": 2}[dtype.kind], 8 * dtype.itemsize)
            assert engine.elements("view") == bits_of(view)
    pairs = np.array([1 + 2j, 3 + 4j], "c8")
    carolfi.expose("pairs", wrap(pairs[::-1]))
    assert (engine.type_of("pairs"), engine.elements("pairs")) == ((2, 32), bits_of(np.array([[3, 4], [1, 2]], "f4")))


def test_dlpack_with_an_offset_no_strides_and_no_right_to_write(engine: Marks) -> None:
    def edit(managed: dlpack.VersionedTensor) -> None:
        managed.tensor.data -= 64
        managed.tensor.byte_offset = 64
        managed.tensor.strides = None

    grid = np.arange(6.0).reshape(2, 3)
    grid.flags.writeable = False
    carolfi.expose("grid", edited(grid, edit))
    assert engine.elements("grid") == bits_of(grid)


def test_bfloat16_and_other_types_for_the_same_bytes(engine: Marks) -> None:
    brain = np.arange(6).astype(ml_dtypes.bfloat16)[::2]
    raw = bytearray(range(8))
    carolfi.expose("brain", brain)
    carolfi.expose("stored", brain.view("u2"), dtype="bfloat16")
    carolfi.expose("raw", raw, dtype=np.float32)
    assert engine.exposed["brain"] == engine.exposed["stored"] == [brain.ctypes.data, 4, 16, 3, 4]
    assert (engine.type_of("raw"), engine.elements("raw")) == ((2, 32), bits_of(np.frombuffer(raw, "f4")))


ONES = np.ones(6, "f4")


@pytest.mark.parametrize(
    ("buffer", "dtype", "cause"),
    [
        (ONES[0], None, "scalar"),
        ([1.0], None, "neither the buffer protocol nor DLPack"),
        (ONES.astype(ONES.dtype.newbyteorder()), None, "byte order"),
        (ONES.astype(ONES.dtype.newbyteorder()).data, None, "byte order"),
        (ONES.astype(object), "uint64", "Python objects"),
        (ONES.astype(object).data, "uint64", "Python objects"),
        (ONES.astype(np.longdouble), None, "element type is float128"),
        (np.zeros(2, "f4,i4"), None, "each field"),
        (ONES, "float", "none of int8"),
        (ONES[::2], "float16", "gapless"),
        (ONES[:3], "float64", "gapless"),
        (np.ones([1] * 33), None, "more than 32 dimensions"),
        (Producer(lambda: ONES.copy().__dlpack__()), None, "hands out a copy"),
        (edited(ONES, lambda managed: setattr(managed, "flags", 2)), None, "hands out a copy"),
        (edited(ONES, lambda managed: setattr(managed.tensor, "device_type", 2)), None, "not in the CPU's memory"),
        (edited(ONES, lambda managed: setattr(managed, "major", 2)), None, "DLPack 2"),
    ],
)
def test_a_refusal_names_its_cause(engine: Marks, buffer: object, dtype: str | None, cause: str) -> None:
    with pytest.raises(ValueError, match=f"cannot expose 'x': .*{cause}"):
        carolfi.expose("x", buffer, dtype)
    assert not engine.exposed


@pytest.mark.parametrize("name", ["", "a\0b", "é" * 501])
def test_a_name_must_fit_a_mark(engine: Marks, name: str) -> None:
    with pytest.raises(ValueError, match="1 to 1000 bytes"):
        carolfi.expose(name, ONES)


@pytest.mark.parametrize("copy", [ONES.copy, ONES.tobytes])
def test_a_temporary_copy_is_no_target(engine: Marks, copy: Callable[[], object]) -> None:
    if sys.version_info >= (3, 11):
        with pytest.raises(ValueError, match="temporary copy"):
            carolfi.expose("copy", copy())
    else:
        carolfi.expose("copy", copy())
    with carolfi.window():
        assert not engine.exposed


def test_expose_all_joins_names(engine: Marks) -> None:
    carolfi.expose_all({"fc": [{"weight": ONES, "bias": None}, ONES], "empty": np.ones(0)}, prefix="net")
    carolfi.expose_all(((name, ONES) for name in "ab"), prefix="pairs.")
    assert list(engine.exposed) == ["net.fc.0.weight", "net.fc.1", "pairs.a", "pairs.b"]
    with pytest.raises(ValueError, match="two buffers have this name"):
        carolfi.expose_all({"a.b": ONES, "a": {"b": ONES}})
    with pytest.raises(ValueError, match="found no buffer"):
        carolfi.expose_all({})
    with pytest.raises(TypeError, match="pairs of a name and a buffer"):
        carolfi.expose_all(list(np.ones((2, 2))))


def test_expose_all_asks_for_the_tensors_of_a_model(engine: Marks) -> None:
    class Model:
        def state_dict(self) -> dict[str, object]:
            return {"weight": ONES}

    with pytest.raises(TypeError, match=r"pass model\.state_dict\(\)"):
        carolfi.expose_all(Model())


def test_expose_all_refuses_copies_that_are_made_for_it(engine: Marks) -> None:
    file = io.BytesIO()
    np.savez(file, weight=ONES)
    file.seek(0)
    archive: Mapping[str, Any] = np.load(file)
    with pytest.raises(ValueError, match="'weight': the mapping makes a new copy"):
        carolfi.expose_all(archive)
    with pytest.raises(ValueError, match="'weight': it is a temporary copy"):
        carolfi.expose_all((name, archive[name]) for name in archive)
    assert not engine.exposed


@pytest.mark.parametrize(
    "view_of",
    [
        lambda whole: whole[:, 3],
        lambda whole: memoryview(whole.T),
        lambda whole: np.frombuffer(whole.data, "u1"),
        lambda whole: np.lib.stride_tricks.as_strided(whole, (2,), (16,)),
    ],
)
def test_an_exposure_ends_with_the_owner_and_not_with_a_view(engine: Marks, view_of: Callable[[Any], object]) -> None:
    whole = np.ones((4, 4))
    carolfi.expose("view", view_of(whole))
    survivor = whole[1:]
    del whole
    assert targets(engine) == ["view"]
    del survivor
    assert not targets(engine)


def test_an_exposed_array_never_becomes_the_result_of_an_expression(engine: Marks) -> None:
    def layer() -> Any:
        # NumPy reuses a temporary from 256 KiB on.
        hidden = np.ones(1 << 16)
        carolfi.expose("hidden", hidden)
        return hidden

    with carolfi.window():
        result = layer() * 0.0 + 7.0
        assert result.ctypes.data != engine.exposed["hidden"][0]
    assert not engine.exposed


@pytest.mark.parametrize(
    "mark",
    [
        lambda window: carolfi.expose("other", ONES),
        lambda window: carolfi.expose_all({"other": ONES}),
        lambda window: carolfi.withdraw("other"),
        lambda window: window.__enter__(),
        lambda window: window.__exit__(),
    ],
)
def test_every_mark_withdraws_and_frees_a_dropped_array(engine: Marks, mark: Callable[[Any], object]) -> None:
    window = carolfi.window()
    window.__enter__()
    dropped = np.ones(4)
    alive = weakref.ref(dropped)
    carolfi.expose_all({"whole": dropped, "part": dropped[1:]})
    del dropped
    assert alive() is not None
    mark(window)
    assert set(engine.exposed) <= {"other"} and alive() is None


# The larger one becomes a view of the state, and the smaller may get the block that was just freed.
@pytest.mark.parametrize("length", [4000, 63])
def test_an_array_that_got_new_memory_is_withdrawn_and_can_be_exposed_again(engine: Marks, length: int) -> None:
    numbers = np.zeros(64, "u1")
    carolfi.expose("old", numbers)
    numbers.__setstate__(np.zeros(length, "u1").__reduce__()[2])
    assert not targets(engine)
    carolfi.expose("new", numbers)
    assert targets(engine) == ["new"] and engine.exposed["new"][0] == numbers.ctypes.data


def test_an_array_of_the_same_size_in_new_memory_is_withdrawn(engine: Marks) -> None:
    numbers = np.zeros(4000, "u1")
    carolfi.expose("old", numbers)
    numbers.__setstate__(numbers.__reduce__()[2])
    assert not targets(engine)


def test_an_owner_in_a_cycle_is_withdrawn_when_it_is_collected(engine: Marks) -> None:
    cycle: list[object] = [np.ones(4)]
    cycle.append(cycle)
    carolfi.expose("cycle", cycle[0])
    del cycle
    gc.collect()
    assert not targets(engine)


def test_a_former_owner_does_not_withdraw_its_successor(engine: Marks) -> None:
    former, successor = np.ones(4), np.ones(4)
    carolfi.expose("name", former)
    carolfi.expose("name", successor)
    del former
    assert targets(engine) == ["name"] and engine.exposed["name"][0] == successor.ctypes.data


def test_threads_that_share_a_name_leave_nothing_behind(engine: Marks) -> None:
    def expose_and_drop(_: int) -> None:
        own = np.ones(4)
        carolfi.expose("shared", own)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(expose_and_drop, range(400)))
    assert not targets(engine)


def test_a_fork_withdraws_what_it_inherited_and_drops(engine: Marks) -> None:
    owners = [np.ones(4)]
    carolfi.expose("inherited", owners[0])
    if not (child := os.fork()):
        owners.clear()
        os._exit(len(targets(engine)))
    assert (os.waitpid(child, 0)[1], list(engine.exposed)) == (0, ["inherited"])


def test_exposed_memory_cannot_move_until_it_is_withdrawn(engine: Marks) -> None:
    numbers, raw, mapped = np.ones(4), bytearray(4), mmap.mmap(-1, 64)
    moves: list[Callable[[], None]] = [
        lambda: numbers.resize(1000, refcheck=False),
        lambda: raw.extend(bytes(1000)),
        mapped.close,
    ]
    for buffer, move in zip((numbers, raw, mapped), moves):
        carolfi.expose("fixed", buffer)
        with pytest.raises((ValueError, BufferError)):
            move()
        carolfi.withdraw("fixed")
        move()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytearray(8),
        lambda: array.array("f", [1, 2]),
        lambda: mmap.mmap(-1, 64),
        lambda: (ctypes.c_float * 2)(),
        lambda: pickle.loads(pickle.dumps(np.ones(1000), protocol=4)),
    ],
)
def test_a_held_buffer_that_the_program_dropped_is_gone_in_the_next_window(
    engine: Marks, make: Callable[[], object]
) -> None:
    buffer = make()
    carolfi.expose_all({"one": buffer, "other": buffer})
    with carolfi.window():
        assert list(engine.exposed) == ["one", "other"]
    del buffer
    with carolfi.window():
        assert not engine.exposed


def test_memory_of_an_unknown_owner_is_held_until_it_is_withdrawn(engine: Marks) -> None:
    hidden = np.ones(4)
    alive = weakref.ref(hidden)
    carolfi.expose("hidden", versioned(hidden))
    del hidden
    with carolfi.window():
        assert alive() is not None and "hidden" in engine.exposed
    carolfi.withdraw("hidden")
    assert alive() is None


def test_all_is_withdrawn_at_exit() -> None:
    code = """if True:
        import carolfi.marks
        carolfi.marks._prctl = lambda option, operation, name, *rest: name and print(operation, name.decode()) or 0
        data = bytearray(4)
        carolfi.expose("data", data)
    """
    assert python(code) == (0, "3 data\n4 data\n")


def test_windows_nest_and_end_on_exceptions(engine: Marks) -> None:
    @carolfi.window()
    def descend(levels: int) -> int:
        return descend(levels - 1) if levels else engine.open_windows

    with pytest.raises(KeyError), carolfi.window():
        assert descend(2) == 4
        raise KeyError
    assert engine.open_windows == 0


def test_a_window_around_a_generator_function_would_be_empty(engine: Marks) -> None:
    def lazy() -> Iterator[int]:
        yield 1

    with pytest.raises(TypeError, match="returns before it does its work"):
        carolfi.window()(lazy)
