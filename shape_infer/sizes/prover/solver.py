"""The last tier: z3, under a budget of work."""

from collections.abc import Sequence
from operator import add
from typing import Any

from shape_infer.sizes.claims import Claim
from shape_infer.sizes.limits import SOLVER_COMPLEXITY, SOLVER_DEGREE, SOLVER_RLIMIT
from shape_infer.sizes.lowering import ON_INTEGERS, Interpreter
from shape_infer.sizes.prover.ranges import Ranges, range_of
from shape_infer.sizes.size import Symbol


def unsatisfiable(claims: Sequence[Claim], ranges: Ranges) -> bool:
    """Whether z3 shows that the claims cannot all hold."""
    chosen, room = [], SOLVER_COMPLEXITY
    for claim in claims:
        if claim.complexity <= room and _degree(claim) <= SOLVER_DEGREE:
            chosen.append(claim)
            room -= claim.complexity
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


def _degree(claim: Claim) -> int:
    """z3's budget does not count arithmetic on huge numbers, which powers lead to."""
    operations = dict.fromkeys(ON_INTEGERS, max) | {"mul": add}
    return Interpreter(lambda leaf: int(isinstance(leaf, Symbol)), operations).run(
        claim
    )
