import itertools

import numpy as np
import pytensor.tensor as pt
import pytest

from rewrites.kernels.lowering import can_lower

UNARY = [
    *(pt.neg, pt.abs, pt.sign, pt.sqr, pt.invert, pt.floor, pt.ceil, pt.trunc),
    *(pt.round_half_to_even, pt.isnan, pt.isinf, pt.reciprocal),
]
BINARY = [
    *(pt.add, pt.sub, pt.mul, pt.true_div, pt.int_div, pt.mod, pt.maximum, pt.minimum),
    *(pt.lt, pt.le, pt.gt, pt.ge, pt.eq, pt.neq, pt.and_, pt.or_, pt.xor),
    lambda x, y: pt.switch(x, x, y),
    lambda x, y: pt.clip(x, y, 3),
]
REDUCTIONS = [pt.sum, pt.max, pt.min, pt.all, pt.any, pt.cumsum]


def values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype.startswith("float"):
        return np.array([0, 1, -1, 2.5, -0.5, 7, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    return np.array([0, 1, -1, 7, -7, 2, limits.min + 1]).astype(dtype)


def fusible(ops, *operands):
    for op in ops:
        try:
            output = op(*operands)
        except (TypeError, NotImplementedError):
            continue
        if output.owner and can_lower(output.owner):
            yield output


@pytest.mark.parametrize(
    "dtypes",
    [
        ("float64", "float64"),
        ("float32", "float32"),
        ("float32", "int8"),
        ("int64", "int64"),
        ("int8", "int8"),
        ("uint8", "uint8"),
        ("uint8", "int16"),
        ("int32", "float64"),
        ("bool", "bool"),
        ("bool", "float32"),
    ],
)
def test_every_pair_of_edge_values(compare, dtypes):
    x, y = (pt.vector(dtype=dtype) for dtype in dtypes)
    pairs = list(itertools.product(*map(values, dtypes)))
    columns = [np.array(column) for column in zip(*pairs, strict=True)]
    outputs = [
        *fusible(UNARY + REDUCTIONS, x),
        *fusible(BINARY, x, y),
        y.astype("bool"),
    ]
    assert len(outputs) > 20
    compare([x, y], outputs, columns, [column[:2] for column in columns])


def test_casts(compare):
    dtypes = ["bool", "int8", "uint8", "int32", "uint64", "float32", "float64"]
    inputs = [pt.vector(dtype=dtype) for dtype in dtypes]
    outputs = [x.astype(dtype) for x in inputs for dtype in dtypes if dtype != x.dtype]
    compare(inputs, outputs, [np.linspace(0, 100, 11).astype(d) for d in dtypes])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_c_and_scipy(compare, dtype):
    x = pt.vector(dtype=dtype)
    unary = [pt.sin, pt.cos, pt.tan, pt.arcsin, pt.arccos, pt.arctan, pt.sinh, pt.cosh]
    unary += [pt.arcsinh, pt.arccosh, pt.arctanh, pt.exp2, pt.log2, pt.log10, pt.sqrt]
    unary += [pt.erf, pt.erfc, pt.erfcx, pt.erfinv, pt.erfcinv, pt.gamma, pt.exp]
    unary += [pt.i0, pt.i1, pt.j0, pt.j1, pt.ndtri_exp, pt.round_half_away_from_zero]
    binary = [pt.arctan2, pt.owens_t, pt.gammainc, pt.gammaincc, pt.gammaincinv]
    binary += [pt.gammainccinv, pt.math.jv, pt.ive, pt.kve, pt.pow]
    outputs = [op(x) for op in unary] + [op(x + 2, x) for op in binary]
    outputs += [pt.betainc(x + 1, 2, x), pt.betaincinv(x + 1, 2, x), pt.erfcx(x[0])]
    outputs += [pt.hyp2f1(x, 1, 2, x / 2), x**3, x**4]
    compare([x], outputs, [np.linspace(-0.93, 1.4, 11).astype(dtype)])


def test_a_float32_sum_is_accumulated_in_float64(as_kernel):
    x = pt.fvector()
    [total] = as_kernel([x], [x.sum()])(
        np.float32([1e8] * 16 + [1] * 160 + [-1e8] * 16)
    )
    assert total == 160


@pytest.mark.parametrize(
    "output",
    [
        pt.cvector() * 2,
        pt.vector(dtype="float16") * 2,
        pt.lvector() ** pt.lvector(),
        pt.dvector() // 2,
        pt.lvector() < pt.vector(dtype="uint64"),
        pt.dvector()[pt.vector(dtype="bool")],
        pt.dvector()[:: pt.lscalar()],
        pt.dvector().argmax(),
    ],
    ids=str,
)
def test_what_is_left_to_pytensor(output):
    assert not can_lower(output.owner)
