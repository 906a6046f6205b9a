"""A copy of a loop for each way in which its operands may stretch along the lanes.

In each copy an operand is read a vector at a time or once, as if its type had said so.
"""

import itertools
import operator
from dataclasses import replace
from functools import reduce

from rewrites.kernels.ir.expr import ZERO, Expr, is_stretched, literal, substitute, walk
from rewrites.kernels.ir.schedule import Loop

# Past either limit, one copy serves the calls that stretch nothing and one all others.
MAX_VERSIONS = 16
MAX_EXPRESSIONS = 2000


def versions(loop: Loop) -> list[tuple[Expr, Loop]]:
    """Return loops with conditions, of which at most one holds, or none if not needed."""
    exprs = walk(loop.expressions())
    positions = [e for e in exprs if is_stretched(e) and e.args[1].step == 1]
    flags = list(dict.fromkeys(position.args[0] for position in positions))
    if not flags:
        return []

    # A stretched index is read ahead of the loop, and is valid only if that runs.
    runs = reduce(operator.and_, (length > 0 for length in loop.domain))

    def version(*truths: bool) -> tuple[Expr, Loop]:
        is_full = dict(zip(flags, truths, strict=True))
        fixed = {e: e.args[1] if is_full[e.args[0]] else ZERO for e in positions}
        roots = [e for store in loop.stores for e in (store.address, store.value)]
        new = iter(substitute(roots, fixed))
        stores = [replace(s, address=next(new), value=next(new)) for s in loop.stores]
        tests = (flag.eq(literal(truth, "bool")) for flag, truth in is_full.items())
        return reduce(operator.and_, tests, runs), Loop(loop.domain, stores)

    if 2 ** len(flags) <= min(MAX_VERSIONS, MAX_EXPRESSIONS // len(exprs)):
        choices = itertools.product([True, False], repeat=len(flags))
        return list(itertools.starmap(version, choices))
    all_full, plain = version(*[True] * len(flags))
    return [(all_full, plain), (~all_full, loop)]
