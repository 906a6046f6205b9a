"""Linear elimination over the integers, with each monomial as a variable of its own.

Equations go by Euclid's algorithm, and inequalities by Fourier and Motzkin's, rounding
each one as it is made.
"""

from math import gcd

from shape_infer.sizes.claims import tighten
from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.limits import MAX_ROWS
from shape_infer.sizes.polynomial import Monomial, Poly, add, is_moderate, scale
from shape_infer.sizes.prover.budget import Budget


class ContradictionError(Exception):
    """No integers meet the constraints. Callers of the prover never see this."""


class Elimination:
    """Eliminates every variable but `kept` from `equations == 0` and `rows >= 0`."""

    def __init__(
        self,
        equations: list[Poly],
        rows: list[Poly],
        budget: Budget,
        kept: Monomial = (),
    ) -> None:
        self.equations = list(equations)
        self.rows = rows
        self.budget = budget
        self.kept = kept
        self.exact = True  # whether no contradiction means that there is a solution

    def run(self) -> Bounds | None:
        """The bounds of the kept variable, or None if there is no solution."""
        try:
            while True:
                while self.equations:
                    self.use_equation(self.equations.pop())
                self.keep_strongest()
                if not self.equations and not self.eliminate_variable():
                    break
        except ContradictionError:
            return None
        offsets = {row[self.kept]: row.get((), 0) for row in self.rows}
        return (-offsets[1] if 1 in offsets else None, offsets.get(-1))

    def use_equation(self, equation: Poly) -> None:
        variables = [monomial for monomial in equation if monomial]
        divisor = gcd(*[equation[variable] for variable in variables])
        offset = equation.get((), 0)
        if offset % divisor if divisor else offset:
            raise ContradictionError
        if not variables:
            return
        if not is_moderate(equation):
            self.exact = False
            return
        pivot = min(variables, key=lambda variable: abs(equation[variable]))
        lead = equation[pivot]
        # Replace the pivot x by x - step.
        step = {monomial: q for monomial, c in equation.items() if (q := c // lead)}
        if abs(lead) != divisor:
            # It cannot be solved for, but this change of variable shrinks the others.
            del step[pivot]
            self.equations.append(equation)
        self.budget.spend(len(step) * (len(self.rows) + len(self.equations)))
        self.equations, self.rows = (
            [add(p, step, -p[pivot]) if pivot in p else p for p in polys]
            for polys in (self.equations, self.rows)
        )

    def keep_strongest(self) -> None:
        """Keep one row for each direction, and turn rows that meet into equations."""
        strongest: dict[frozenset, Poly] = {}
        for row in self.rows:
            row = tighten(row)
            slope = row.copy()
            offset = slope.pop((), 0)
            if not slope:
                if offset < 0:
                    raise ContradictionError
                continue
            direction = frozenset(slope.items())
            rival = strongest.get(direction)
            if rival is not None and rival.get((), 0) <= offset:
                continue
            strongest[direction] = row
            opposite = strongest.get(frozenset([(m, -c) for m, c in slope.items()]))
            if opposite is not None:
                gap = offset + opposite.get((), 0)
                if gap < 0:
                    raise ContradictionError
                if gap == 0 and self.kept not in slope:
                    self.equations.append(row)
        self.rows = list(strongest.values())
        self.budget.spend(sum(map(len, self.rows)))

    def eliminate_variable(self) -> bool:
        """Remove at least one variable, if any is left."""
        lower: dict[Monomial, list[Poly]] = {}
        upper: dict[Monomial, list[Poly]] = {}
        for row in self.rows:
            for monomial, c in row.items():
                (lower if c > 0 else upper).setdefault(monomial, []).append(row)
        for side in (lower, upper):
            side.pop((), None)
            side.pop(self.kept, None)
        if free := lower.keys() ^ upper.keys():
            # A variable that is bounded on one side alone can meet all of its rows.
            self.rows = [row for row in self.rows if free.isdisjoint(row)]
            return True
        if not lower:
            return False

        def is_exact(x: Monomial) -> bool:
            return all(p[x] == 1 for p in lower[x]) or all(p[x] == -1 for p in upper[x])

        def growth(x: Monomial) -> int:
            return (len(lower[x]) - 1) * (len(upper[x]) - 1)

        by_growth = sorted(lower, key=growth)
        x = next(filter(is_exact, by_growth), None)
        if x is None or growth(x) > MAX_ROWS:
            x, self.exact = by_growth[0], False
        self.rows = [row for row in self.rows if x not in row]
        if growth(x) <= MAX_ROWS:
            sums = [add(scale(p, -q[x]), q, p[x]) for p in lower[x] for q in upper[x]]
            self.budget.spend(sum(map(len, sums)))
            moderate = list(filter(is_moderate, sums))
            self.exact &= len(moderate) == len(sums)
            self.rows += moderate
        return True
