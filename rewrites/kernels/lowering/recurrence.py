"""Build a sequential loop that carries state."""

from collections.abc import Sequence

from rewrites.kernels.ir.expr import Expr, Shape, cast, literal, walk
from rewrites.kernels.ir.statements import Need, Repeat
from rewrites.kernels.ir.tensor import Along, Strided, Tensor, scalar


def row(x: Strided, position: Expr, axis: int = 0) -> Strided:
    """x at one position along an axis."""
    axes = [Along(i) for i in range(len(x.shape) - 1)]
    axes.insert(axis, Along(None, position))
    return x.view(x.shape[:axis] + x.shape[axis + 1 :], axes)


class Recurrence:
    """A loop whose body reads only the given operands, constants and its variables."""

    def __init__(
        self, count: Expr, operands: Sequence[Strided], values: Sequence[Expr] = ()
    ):
        layouts = [e for x in operands for e in (*x.shape, *x.strides, x.offset)]
        self.needs = Need([x.buffer for x in operands], [count, *values, *layouts])
        self.repeat = Repeat(count, after=[self.needs])
        self.counter = self.repeat.counter

    def variable(self, initial: Tensor) -> Strided:
        """Memory that the loop may update. It holds the last update afterwards."""
        state = initial.copy()
        self.repeat.after = [*self.repeat.after, *state.buffer.writers]
        self.repeat.variables.append(state.buffer)
        state.buffer.writers.append(self.repeat)
        return state

    def output(self, dtype: str, shape: Shape) -> Strided:
        """Memory that only the loop fills."""
        result = Strided.empty(dtype, shape)
        self.repeat.variables.append(result.buffer)
        result.buffer.writers.append(self.repeat)
        return result

    def update(self, target: Strided, value: Strided) -> None:
        """At the end of each pass, after the updates made so far, copy the value."""
        self.repeat.updates += target.assign(value)

    def stack(self, value: Tensor) -> Strided:
        """The value of every pass, along a new first axis."""
        result = self.output(value.dtype, (self.repeat.count, *value.shape))
        self.update(row(result, self.counter), value.stored())
        return result

    def until(self, condition: Expr) -> Expr:
        """End after a pass in which the condition holds. Return the number of passes."""
        done = self.variable(scalar(literal(False, "bool")))
        passes = self.variable(scalar(literal(0)))
        self.update(done, scalar(cast(condition, "bool")).copy())
        self.update(passes, scalar(self.counter + 1).copy())
        self.repeat.done = done.buffer
        return passes.item()

    def varies(self, value: Tensor) -> bool:
        """Say whether the shape is known only inside the loop."""
        inside = walk(value.shape, set(walk(self.needs.values)))
        return any(expr.op in ("load", "checked", "counter") for expr in inside)
