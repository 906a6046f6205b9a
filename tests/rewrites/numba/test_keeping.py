"""What stays in memory and on disk, and that nothing stale is used."""

import ctypes
import gc
import os
import weakref

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.link.numba import NumbaLinker

import rewrites
from rewrites.backends.numba import machine, objects
from rewrites.kernels.op import Kernel

b = pt.dscalar("b")
TEXT = "define i32 @answer() {{ ret i32 {} }}"


def compile_on(data):
    with rewrites.enabled():
        total = pt.log1p((pt.constant(data) - b) ** 2).sum()
        return pytensor.function([b], total, mode=Mode(NumbaLinker(), "fast_run"))


def answer(code):
    return ctypes.CFUNCTYPE(ctypes.c_int32)(code.address("answer"))()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "folder", lambda: tmp_path)
    return tmp_path


@pytest.mark.parametrize("size", [100, 200_000])
def test_a_deleted_function_lets_go_of_its_data(size):
    held = []
    for seed in range(4):
        data = np.random.default_rng(seed).normal(size=size)
        function = compile_on(data)
        assert function(1.0) == pytest.approx(np.log1p((data - 1) ** 2).sum())
        nodes = function.maker.fgraph.apply_nodes
        [kernel] = [node.op for node in nodes if isinstance(node.op, Kernel)]
        held.append(list(map(weakref.ref, [data, kernel.compiled.usual.constants])))
    del data, function, nodes, kernel
    gc.collect()  # PyTensor interns inner graphs, and their keys go in a second round.
    gc.collect()
    assert not any(each() is not None for pair in held[:-1] for each in pair)


def test_the_same_function_works_again_after_the_first_has_gone():
    data = np.linspace(0, 1, 50)
    for _ in range(3):
        first, second = compile_on(data), compile_on(data.copy())
        first(0.0)
        del first
        machine.load.cache_clear()
        gc.collect()
        assert second(0.0) == pytest.approx(np.log1p(data**2).sum())
        del second
        gc.collect()


def test_code_comes_from_disk_unless_its_file_is_damaged(folder, monkeypatch):
    machine.Code(TEXT.format(7))
    [path] = folder.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    assert answer(machine.Code(TEXT.format(7))) == 7
    assert answer(machine.Code(TEXT.format(8))) == 8
    monkeypatch.setattr(machine, "emit_object", None)
    assert answer(machine.Code(TEXT.format(7))) == 7


def test_code_for_another_processor_is_not_taken(folder, monkeypatch):
    machine.Code(TEXT.format(7))
    other = machine.Target.host()._replace(cpu="generic", features="")
    monkeypatch.setattr(machine.Target, "host", lambda: other)
    machine.Code(TEXT.format(7))
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 300)])
def test_the_folder_is_bounded(folder, monkeypatch, limit, value):
    monkeypatch.setattr(objects, limit, value)
    for age, name in enumerate("abc"):
        objects.write(name, bytes(100))
        os.utime(folder / name, (age, age))
    assert objects.read("b") == bytes(100)
    objects.write("d", bytes(100))
    assert sorted(path.name for path in folder.iterdir()) == ["b", "d"]


def test_nothing_is_written_where_caching_is_off_or_impossible(folder, monkeypatch):
    with pytensor.config.change_flags(numba__cache=False):
        assert answer(machine.Code(TEXT.format(1))) == 1
    assert not list(folder.iterdir())
    (folder / "file").touch()
    monkeypatch.setattr(objects, "folder", lambda: folder / "file" / "folder")
    assert answer(machine.Code(TEXT.format(2))) == 2
