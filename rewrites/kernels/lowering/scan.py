"""A scan as a plain loop."""

from pytensor.graph import Apply
from pytensor.scan.op import Scan

from rewrites.kernels.ir.expr import (
    INDEX,
    Expr,
    Index,
    cast,
    divide_floor,
    literal,
    maximum,
    minimum,
    select,
)
from rewrites.kernels.ir.tensor import Computed, Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.graph import lower_graph
from rewrites.kernels.lowering.recurrence import Recurrence, row

# Every step shifts the past values along, which stops paying for a long memory.
MAX_LOOKBACK = 16
MAX_BODY_NODES = 1000  # The body of a loop cannot be spread over functions.


@lower.register(Scan)
def _scan(op: Scan, node: Apply, ctx: Context, *inputs: Tensor) -> list[Tensor]:
    info = op.info
    past_taps = info.mit_sot_in_slices + info.sit_sot_in_slices
    if any(-min(taps) > MAX_LOOKBACK for taps in past_taps):
        raise UnsupportedError(op)
    if len(op.fgraph.apply_nodes) > MAX_BODY_NODES:
        raise UnsupportedError(op)
    count = cast(inputs[0].item(), INDEX)
    ctx.require(count >= 0, IndexError, "a scan has a negative number of steps")
    sequences = [x.stored() for x in op.outer_seqs(inputs)]
    invariants = [x.stored() for x in op.outer_non_seqs(inputs)]
    histories = [
        x.stored() for x in (*op.outer_mitsot(inputs), *op.outer_sitsot(inputs))
    ]
    nit_lengths = [cast(x.item(), INDEX) for x in op.outer_nitsot(inputs)]
    lengths = [length for x in inputs for length in x.shape]
    loop = Recurrence(count, sequences + invariants + histories, lengths + nit_lengths)

    def window(x: Strided, taps: tuple[int, ...]) -> list[Strided]:
        fits = count.eq(0) | (count + max(taps, default=0) <= x.shape[0])
        ctx.require(fits, ValueError, "a sequence is shorter than its scan")
        return [row(x, loop.counter + tap) for tap in taps]

    # A mit-mot is read and written in place, at taps that move along it.
    arguments = [window(x, (0,))[0] for x in sequences]
    results: list[Tensor] = []
    moving: list[Strided] = []
    for x, reads, writes in zip(
        op.outer_mitmot(inputs),
        info.mit_mot_in_slices,
        info.mit_mot_out_slices,
        strict=True,
    ):
        results.append(buffer := loop.variable(x))
        lookback = max(-min(reads), 0)
        arguments += window(buffer, tuple(tap + lookback for tap in reads))
        moving += window(buffer, tuple(tap + lookback for tap in writes))

    pasts = []
    for x, taps in zip(histories, past_taps, strict=True):
        ctx.require(x.shape[0] >= -min(taps), ValueError, "a scan lacks initial values")
        pasts.append([loop.variable(row(x, literal(i))) for i in range(-min(taps))])
        arguments += [pasts[-1][tap] for tap in taps]
    untraced = [loop.variable(x) for x in op.outer_untraced_sit_sot(inputs)]

    body = ctx.nested()
    values = lower_graph(op.fgraph, body, arguments + untraced + invariants)
    passes = loop.until(values.pop().item()) if info.as_while else None
    outputs = iter(values)

    def next_value(like: Strided) -> Strided:
        return body.fit(next(outputs), like.shape).copy()

    def trace(initial: Tensor, lookback: int, value: Strided) -> Tensor:
        """Record each value. A trace that is too short keeps the last ones."""
        room = initial.shape[0]
        ctx.require(count.eq(0) | (room > 0), ValueError, "a scan has no room")
        if passes is not None:
            return _ring(loop, initial, lookback, value, passes)
        dropped = maximum(count + lookback - room, 0)
        result = loop.variable(_start_of_trace(initial, lookback, dropped))
        loop.update(row(result, maximum(loop.counter + lookback - dropped, 0)), value)
        return result

    for target in moving:
        loop.update(target, next_value(target))
    for x, past in zip(histories, pasts, strict=True):
        value = next_value(past[0])
        results.append(trace(x, len(past), value))
        for older, newer in zip(past, [*past[1:], value], strict=True):
            loop.update(older, newer)
    for length in nit_lengths:
        value = next(outputs).copy()
        if loop.varies(value):
            raise UnsupportedError(op)
        zeros = scalar(literal(0, value.dtype)).broadcast((length, *value.shape))
        results.append(trace(zeros, 0, value))
    for state, output in zip(untraced, outputs, strict=True):
        if any(
            body.representative(old) is not body.representative(new)
            for old, new in zip(state.shape, output.shape, strict=True)
        ):
            raise UnsupportedError(op)  # Its shape may change from step to step.
        loop.update(state, output.copy())
    loop.repeat.body += body.checks
    return [*results, *untraced]


def _start_of_trace(initial: Tensor, lookback: int, dropped: Expr) -> Tensor:
    """The initial values that a trace has room for, then zeros."""

    def entry(index: Index) -> Expr:
        value = literal(0, initial.dtype)
        for i in range(lookback):
            value = select(
                (index[0] + dropped).eq(i), initial.at((literal(i), *index[1:])), value
            )
        return value

    return Formula(initial.dtype, initial.shape, entry)


def _ring(
    loop: Recurrence, initial: Tensor, lookback: int, value: Strided, passes: Expr
) -> Tensor:
    """The trace of a while loop. It touches only as much memory as the steps fill."""
    room, ring = initial.shape[0], loop.output(initial.dtype, initial.shape)
    for i in map(literal, range(lookback)):
        stores = row(ring, i).assign(row(initial.stored(), i))
        loop.repeat.after = [*loop.repeat.after, *stores]
    loop.update(row(ring, divide_floor(loop.counter + lookback, room)[1]), value)
    length = minimum(passes + lookback, room)
    _, oldest = divide_floor(passes + lookback - length, room)

    def entry(index: Index) -> Expr:
        position = oldest + index[0]
        return ring.at((select(position < room, position, position - room), *index[1:]))

    return Computed(ring.dtype, (length, *ring.shape[1:]), [ring], entry)
