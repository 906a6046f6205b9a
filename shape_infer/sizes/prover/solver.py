"""The last tier: z3, under a budget of work."""

from collections.abc import Sequence
from operator import add
from typing import Any

from shape_infer.sizes.claims import Claim
from shape_infer.sizes.limits import SOLVER_COMPLEXITY, SOLVER_PRODUCTS, SOLVER_RLIMIT
from shape_infer.sizes.lowering import ON_INTEGERS, Interpreter
from shape_infer.sizes.prover.ranges import Box, range_of
from shape_infer.sizes.size import Symbol

NONLINEAR = ("mul", "floordiv", "mod")


def unsatisfiable(claims: Sequence[Claim], ranges: Box) -> bool:
    """Whether z3 shows that the claims cannot all hold."""
    chosen = _affordable(claims)
    if not chosen or chosen[0] is not claims[0]:
        return False

    import z3

    # A context of its own keeps the verdict free of earlier questions and of threads.
    context = z3.Context()
    solver = z3.SimpleSolver(ctx=context)
    solver.set(rlimit=SOLVER_RLIMIT)

    def leaf(value: Any) -> Any:
        if isinstance(value, bool):
            return z3.BoolVal(value, context)
        if not isinstance(value, Symbol):
            return z3.IntVal(value, context)
        variable = z3.FreshInt(ctx=context)
        low, high = range_of(value._atom, ranges)
        if low is not None:
            solver.add(variable >= low)
        if high is not None:
            solver.add(variable <= high)
        return variable

    # z3 floors only where the divisor is positive.
    operations = {
        **ON_INTEGERS,
        "floordiv": lambda a, b: z3.If(b > 0, a / b, z3.If(b < 0, -a / -b, 0)),
        "mod": lambda a, b: z3.If(b > 0, a % b, z3.If(b < 0, -(-a % -b), 0)),
        "min": lambda a, b: z3.If(a <= b, a, b),
        "max": lambda a, b: z3.If(a >= b, a, b),
        "select": z3.If,
        "and": z3.And,
        "or": z3.Or,
    }
    interpreter = Interpreter(leaf, operations)
    solver.add([interpreter.run(claim) for claim in chosen])
    return solver.check() == z3.unsat


def _affordable(claims: Sequence[Claim]) -> list[Claim]:
    """The first claims that fit the limits.

    z3's budget does not count arithmetic on huge numbers, which powers lead to, even
    when they are spread over many claims.
    """
    chosen = []
    room, products = SOLVER_COMPLEXITY, SOLVER_PRODUCTS
    for claim in claims:
        if claim.complexity <= room:
            cost = max(_degree(claim) - 1, 0)
            if cost <= products:
                chosen.append(claim)
                room, products = room - claim.complexity, products - cost
    return chosen


def _degree(claim: Claim) -> int:
    operations = dict.fromkeys(ON_INTEGERS, max) | dict.fromkeys(NONLINEAR, add)
    interpreter = Interpreter(lambda leaf: int(isinstance(leaf, Symbol)), operations)
    return interpreter.run(claim)
