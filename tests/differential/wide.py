"""Operations with inner graphs, linear algebra, batches and signals. See `programs.py`."""

from tests.differential.builder import joint_unit, require
from tests.differential.language import Broadcast


def unknown(rank):
    return (False,) * rank


def scan_with_state(b, a):
    require(a.ndim and not any(a.unit[1:]))
    state = b.input(a.lengths[1:])
    require(not any(state.unit))
    other = b.operand(a.lengths[1:])
    step = b.pick("xp.tanh(s + r * w)", "s * 0.5 + r + w * w", "r - s * w / w * 0.5")
    require("/" not in step or other.name.startswith("x"))
    target = f"{b.next_step}.shape[1:]"
    broadcasts = [
        Broadcast(f"{a}.shape[1:]", a.unit[1:], target),
        other.broadcast_to(target),
    ]
    source = f"fold(lambda r, s, w: {step}, {a}, {state}, {other})"
    return b.step(source, unknown(a.ndim), [a, state, other], broadcasts)


def scan_over_indices(b, a):
    require(a.ndim)
    i = b.input([None], "index", a.lengths[0])
    source = f"fold(lambda i, s, x: s * 0.5 + x[i].sum(), {i}, real(0.0), {a})"
    return b.step(source, [False], [a])


def scan_over_rows(b, a):
    require(a.ndim >= 2)
    step = b.pick("xp.cumsum(r, axis=0)", "r[1:]", "xp.concatenate([r, r * 2])", "r.T")
    return b.step(f"map_rows(lambda r: {step}, {a})", unknown(a.ndim), [a])


def lazy_branch(b, a):
    require(a.ndim)
    flag, i = b.input([], "mask"), b.input([None], "index", a.lengths[0])
    taken = b.pick(f"{a}[{i}]", f"inc_at({a}, s_[{i}], 1.0)", f"{a} * {a}[{i}].sum()")
    source = f"lazy({flag}, lambda: {taken}, lambda: {a} * 2.5)"
    return b.step(source, (False, *a.unit[1:]), [a])


def inner_graph(b, a):
    if a.ndim and b.chance(0.5):
        i = b.input([None], "index", a.lengths[0])
        form = b.pick("x[i]", "x[i * 1][::-1]", "x[xp.sort(i)]")
        source = f"packed(lambda x, i: {form}, {a}, {i})"
        return b.step(source, (False, *a.unit[1:]), [a])
    y = b.partner(a)
    form = b.pick("x + y - y", "x * y")
    return b.elementwise(f"packed(lambda x, y: {form}, {a}, {y})", [a, y])


def solver(b, a):
    require(2 <= a.ndim <= 3)
    rest = (*a.unit[:-2], False, False)
    match b.pick("solve", "solve", "cholesky", "inv", "det"):
        case "solve":
            y = b.operand([a.lengths[-2], None])
            return b.step(f"xp.linalg.solve(spd({a}), {y})", rest, [a, y])
        case "det":
            return b.step(f"xp.log(xp.linalg.det(spd({a})))", rest[:-2], [a])
        case name:
            return b.step(f"xp.linalg.{name}(spd({a}))", rest, [a])


def blocks(b, a):
    require(a.ndim == 2)
    y = b.operand([None, None])
    return b.step(f"{b.pick('kron', 'block_diag')}({a}, {y})", unknown(2), [a, y])


def diagonal(b, a):
    require(a.ndim >= 2)
    first, second = b.rng.sample(range(a.ndim), 2)
    source = f"xp.diagonal({a}, {b.pick(0, 0, 1, -2)}, {first}, {second})"
    kept = [unit for k, unit in enumerate(a.unit) if k not in (first, second)]
    return b.step(source, [*kept, False], [a])


def einsum(b, a):
    require(a.ndim == 2)
    y = b.operand([a.lengths[1], None])
    require(not a.unit[1] and not y.unit[0])
    inner = [
        Broadcast(f"{a}.shape[1:]", (False,), f"{y}.shape[:1]"),
        Broadcast(f"{y}.shape[:1]", (False,), f"{a}.shape[1:]"),
    ]
    result = b.pick("ik", "ki", "i", "ijk")
    source = f"xp.einsum('ij,jk->{result}', {a}, {y})"
    return b.step(source, unknown(len(result)), [a, y], inner)


def rearrange(b, a):
    require(a.ndim)
    k = b.rng.randrange(a.ndim)
    source = b.pick(
        f"xp.roll({a}, {b.pick(1, -2, 5)}, axis={k})",
        f"xp.repeat({a}, 2, axis={k})",
        f"xp.tile({a}, 2)",
        f"xp.pad({a}, 1)",
        f"xp.diff({a}, axis={k})",
        f"softmax({a}, {k})" if b.smooth else f"xp.sort({a}, axis={k})",
    )
    return b.step(source, unknown(a.ndim), [a])


def convolution(b, a):
    require(a.ndim == 1)
    y = b.operand([None])
    return b.step(
        f"convolve({a}, {y}, mode='{b.pick('full', 'valid')}')", [False], [a, y]
    )


def batch(b, a):
    require(a.ndim >= 2)
    ties = b.broadcastable_ties(a.lengths[:-1], a.unit[:-1])
    if b.chance(0.5):
        y, operands = b.input(ties, "index", a.lengths[-1]), [a]
        source, core = f"batched(lambda x, i: x[i], '(n),()->()', {a}, {y})", ""
        unit = y.unit
    else:
        y = b.operand([*ties, a.lengths[-1]])
        source, core = f"batched(xp.dot, '(n),(n)->()', {a}, {y})", "[:-1]"
        unit, operands = y.unit[:-1], [a, y]
    target = f"{b.next_step}.shape"
    broadcasts = [
        Broadcast(f"{a}.shape[:-1]", a.unit[:-1], target),
        Broadcast(f"{y}.shape{core}", unit, target),
    ]
    return b.step(source, joint_unit(a.unit[:-1], unit), operands, broadcasts)


WEIGHTS = {
    scan_with_state: 12,
    scan_over_indices: 4,
    scan_over_rows: 5,
    lazy_branch: 7,
    inner_graph: 5,
    solver: 8,
    blocks: 6,
    diagonal: 7,
    einsum: 7,
    rearrange: 8,
    convolution: 4,
    batch: 8,
}
