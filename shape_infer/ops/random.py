"""Random variables. Their shapes never depend on a draw."""

from pytensor.graph import Apply
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT

from shape_infer.ops.linalg import by_signature
from shape_infer.registry import Shapes, infer_shape, register
from shape_infer.scope import Scope
from shape_infer.sizes import eq, maximum

#: PyMC hands their parameters to a user's function, whatever the signature says.
_FREE_FORM = ("CustomDistRV", "SimulatorRV")


@register(RandomVariable)
def random_variable(op: RandomVariable, node: Apply, scope: Scope) -> Shapes:
    if any(cls.__name__ in _FREE_FORM for cls in type(op).__mro__):
        return infer_shape.dispatch(object)(op, node, scope)
    parameters = [scope.axes(v) for v in op.dist_params(node)]
    batches = [
        axes[: len(axes) - core]
        for axes, core in zip(parameters, op.ndims_params, strict=True)
    ]
    size, rank = op.size_param(node), op.batch_ndim(node)
    # Unlike other ops, a draw broadcasts its parameters by NumPy's rule.
    if isinstance(size.type, NoneTypeT):
        batch = scope.broadcast_at_run_time(batches)
    else:
        lengths = scope.values(size, rank) if rank else []
        for n in lengths:
            scope.require(n >= 0, "the size {size} holds {n}", size=size, n=n)
        for axes in batches:
            for axis, n in zip(axes[::-1], lengths[::-1], strict=False):
                scope.require(
                    eq(axis.length, n) | eq(axis.length, 1),
                    "{axis} has length {m}, but the size, dims or observations of "
                    "{draw} ask for {n}",
                    draw=node.outputs[-1].name or "the draw",
                    axis=axis,
                    m=axis.length,
                    n=n,
                )
        batch = tuple(maximum(n, 0) for n in lengths)

    if op.signature is not None:
        by_signature(op.signature, parameters, scope)
    # Many distributions override how their support's shape is found, so ask the op.
    own = infer_shape.dispatch(object)(op, node, scope)[1] if op.ndim_supp else None
    support = own[rank:] if own else [None] * op.ndim_supp
    return [None, [*batch, *support] if len(batch) == rank else None]
