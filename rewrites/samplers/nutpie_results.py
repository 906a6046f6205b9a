"""An op that changes only the numba type of its inputs, and that type."""

import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.boxing import box_array
from numba.core.types.containers import BaseTuple, StarArgTuple, Tuple
from numba.core.types.misc import EllipsisType
from numba.extending import box, intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import make_array, setitem_array
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key


class AsResults(Op):
    """Returns its inputs. Under numba, a dense float scalar or vector is a `Result`."""

    __props__ = ("count",)
    is_numba_intrinsic = True

    def __init__(self, count: int) -> None:
        self.count = count
        self.view_map = {k: [k] for k in range(count)}

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [each.type() for each in inputs])

    def step(self) -> Callable:
        return lambda *values: values

    def perform(self, node: Apply, inputs: list, outputs: list[list[Any]]) -> None:
        for storage, value in zip(outputs, inputs, strict=True):
            storage[0] = value


class Result(types.Array):
    """A C-contiguous array that is assigned to another with one `memmove`."""

    def __init__(self, dtype: Any, ndim: int, layout: Any, **kwargs: Any) -> None:
        name = f"Result({dtype}, {ndim}d, {layout})"
        super().__init__(dtype, ndim, layout, name=name, **kwargs)


register_model(Result)(models.ArrayModel)
box(Result)(box_array)

_DENSE = [types.Array(types.float64, ndim, "C") for ndim in (0, 1)]


@lower_builtin(operator.setitem, types.Array, EllipsisType, Result)
@lower_builtin(operator.setitem, types.Array, BaseTuple, Result)
def _assign(context: Any, builder: Any, signature: Any, args: list) -> Any:
    to_type, index, from_type = signature.args
    is_whole = index in (types.ellipsis, Tuple(()))
    if not is_whole or to_type != _DENSE[from_type.ndim]:
        return setitem_array(context, builder, signature, args)
    target = make_array(to_type)(context, builder, args[0])
    source = make_array(from_type)(context, builder, args[2])
    differ = builder.icmp_signed("!=", target.nitems, source.nitems)
    with builder.if_then(differ, likely=False):
        message = "the result has another length than the sampler expects"
        context.call_conv.return_user_exc(builder, ValueError, (message,))
    cgutils.raw_memmove(builder, target.data, source.data, source.nitems, 8)
    return None


@register_funcify_and_cache_key(AsResults)
def _as_results(op: AsResults, **kwargs: Any) -> tuple[Callable, str]:
    @intrinsic
    def as_results(typingctx, *args):  # type: ignore[no-untyped-def]
        results = [Result(t.dtype, t.ndim, "C") if t in _DENSE else t for t in args]
        result_type = Tuple(results) if op.count > 1 else results[0]

        def emit(context: Any, builder: Any, signature: Any, args: list) -> Any:
            values = cgutils.unpack_tuple(builder, args[0])
            if op.count > 1:
                values = [context.make_tuple(builder, result_type, values)]
            context.nrt.incref(builder, result_type, values[0])
            return values[0]

        return result_type(StarArgTuple.from_types(args)), emit

    return as_results, f"shapeproof_nutpie_results_1_{op.count}"
