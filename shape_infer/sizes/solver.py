"""The last tier: z3, under a budget of work."""

from collections.abc import Sequence
from typing import Any

from shape_infer.sizes.claims import Claim
from shape_infer.sizes.limits import SOLVER_RLIMIT
from shape_infer.sizes.lowering import ON_INTEGERS, Interpreter
from shape_infer.sizes.size import Symbol


def unsatisfiable(claims: Sequence[Claim]) -> bool:
    """Whether z3 shows that the claims cannot all hold."""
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
        if value.min is not None:
            solver.add(variable >= value.min)
        if value.max is not None:
            solver.add(variable <= value.max)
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
    solver.add([interpreter.run(claim) for claim in claims])
    return solver.check() == z3.unsat
