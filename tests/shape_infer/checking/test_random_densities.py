"""What `check` calls impossible must be so for stock PyTensor, at any parameters."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from shape_infer import DataError, check

N = 4
UNARY = [
    *(pt.exp, pt.log, pt.log1p, pt.sigmoid, pt.softplus, pt.sqrt, pt.sqr, pt.tanh),
    *(pt.abs, pt.neg, pt.reciprocal, pt.special.softmax, pt.cumsum),
    lambda x: x[::-1],
    lambda x: x[[0, 0, 1, 1]],
    lambda x: x - x.mean(),
    lambda x: x - x.max(),
    lambda x: pt.logsumexp(x) + pt.zeros(N),
    lambda x: pt.switch(pt.isnan(x) | pt.isinf(x), 1.0, x),
    lambda x: pt.clip(x, -1, 2),
    lambda x: x[1].set(1),
    lambda x: np.tri(N) @ x,
]
BINARY = [
    *(pt.add, pt.sub, pt.mul, pt.mul, pt.true_div, pt.pow, pt.maximum, pt.logaddexp),
    pt.special.xlogy,
    lambda x, y: pt.switch(x > 0, y, 0),
    lambda x, y: pt.switch(x >= y, x, -np.inf),
    lambda x, y: pt.switch(pt.eq(x, 0), 1, y),
    lambda x, y: pt.concatenate([x[:2], y[:2]]),
]


def random_model(rng):
    def expression(depth):
        if depth and rng.random() < 0.85:
            ops = UNARY if rng.random() < 0.4 else BINARY
            operands = [expression(depth - 1) for _ in range(1 + (ops is BINARY))]
            op = ops[rng.integers(len(ops))]
            return op(*operands, axis=0) if op is pt.special.softmax else op(*operands)
        name = f"v{len(model.named_vars)}"
        if rng.random() < 0.5:
            return (pm.Normal, pm.HalfNormal)[rng.integers(2)](name, shape=N)
        data = rng.uniform(0.5, 2, N)
        data[rng.integers(N)] = rng.choice([0, 0, 1, -1, 50, np.inf, -np.inf, np.nan])
        return pt.as_tensor(data)

    with pm.Model() as model:
        pm.Potential("term", expression(3) + pm.Normal("last"))
    return model


def is_refused(model):
    try:
        check(model)
    except DataError:
        return True
    return False


def wrongly_refused(seeds):
    """Return how many models were refused, and the seeds of those that are possible."""
    refused, wrong = 0, []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        with warnings.catch_warnings(action="ignore"):
            if not is_refused(model := random_model(rng)):
                continue
            refused += 1
            logp = model.compile_logp(mode=pytensor.Mode("py", "fast_run"))
            shapes = {v.name: v.type.shape for v in model.value_vars}
            points = [
                {k: rng.normal(size=s) for k, s in shapes.items()} for _ in range(30)
            ]
            if any(np.isfinite(logp(point)) for point in points):
                wrong.append(seed)
    return refused, wrong


def test_no_possible_model_is_refused():
    refused, wrong = wrongly_refused(range(100))
    assert refused > 15
    assert not wrong
