"""Kernels for other platforms call nothing that we leave unbound there."""

import struct
import sys

import llvmlite.binding as llvm
import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph.fg import FrozenFunctionGraph

from rewrites.backends.numba import machine, symbols
from rewrites.backends.numba.machine import Target
from rewrites.kernels.codegen.kernel import emit_kernel
from rewrites.kernels.lowering import lower_program

# On Windows llvmlite adds "-elf" itself, since its loader takes no other format.
WINDOWS = "x86_64-pc-windows-msvc-elf"
TARGETS = [
    ("darwin", Target("arm64-apple-darwin", "apple-m1", "")),
    ("win32", Target(WINDOWS, "haswell", "")),
    ("win32", Target(WINDOWS, "x86-64", "")),
]
UNARY = [
    pt.floor,
    pt.ceil,
    pt.trunc,
    pt.round_half_to_even,
    pt.round_half_away_from_zero,
]
UNARY += [pt.sqrt, pt.abs, pt.max, pt.min, pt.prod]
SPECIAL = [pt.exp, pt.log, pt.sin, pt.cos, pt.tan, pt.gammaln, pt.psi, pt.erfinv]


@pytest.fixture(scope="module")
def program():
    x, y, n = pt.dvector("x"), pt.fvector("y"), pt.lscalar("n")
    matrix, short = pt.dmatrix("matrix"), pt.tensor(shape=(1000,))
    outputs = [op(v) for op in UNARY for v in (x, y)] + [op(x) for op in SPECIAL]
    outputs += [x**x, matrix @ matrix, matrix @ x, n // (n + 1), x.astype("uint64")]
    outputs += [pt.zeros(n), pt.alloc(1.5, n), pt.join(0, x, x), y.astype("float64")]
    # Its buffers take more than a page of the stack.
    outputs += [pt.cumsum(pt.cumsum(short)[::-1])[np.array([5, 3, 900])]]
    return lower_program(FrozenFunctionGraph.from_io([x, y, n, matrix, short], outputs))


def text_at(content, start):
    return content[start : content.index(0, start)].decode()


def undefined_in_elf(content):
    start, count = struct.unpack_from("<40xQ12xH", content)
    headers = content[start : start + 64 * count]
    sections = list(struct.iter_unpack("<4xI16xQQI20x", headers))
    [(_, start, size, link)] = [each for each in sections if each[0] == 2]
    entries = struct.iter_unpack("<I2xH16x", content[start : start + size])
    names = sections[link][1]
    return {text_at(content, names + at) for at, where in entries if at and not where}


def undefined_in_mach_o(content):
    at = 32
    while (command := struct.unpack_from("<6I", content, at))[0] != 2:
        at += command[1]
    _, _, start, count, names, _ = command
    entries = struct.iter_unpack("<IB11x", content[start : start + 16 * count])
    return {text_at(content, names + at + 1) for at, kind in entries if kind == 1}


@pytest.mark.parametrize(("platform", "target"), TARGETS)
def test_each_unresolved_symbol_is_bound(program, platform, target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    text = emit_kernel(program, target.lanes).text
    read = undefined_in_mach_o if platform == "darwin" else undefined_in_elf
    unresolved = read(machine.emit_object(text, target))
    assert unresolved <= symbols.sources(text, platform).keys()
    assert {"NRT_MemInfo_alloc_aligned", "shapeproof.tan"} <= unresolved
    assert ("__chkstk" in unresolved) == (platform == "win32")


def test_each_symbol_has_an_address_here(program):
    text = (
        emit_kernel(program, 4).text + "\ndeclare void @shapeproof.lapack.dpotrf(ptr)"
    )
    found = {name: find() for name, find in symbols.sources(text, sys.platform).items()}
    assert all(found.values())
    assert {"shapeproof.lapack.dpotrf", "shapeproof.scipy.special.psi"} <= found.keys()
