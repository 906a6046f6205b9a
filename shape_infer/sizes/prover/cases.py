"""Refutation: split claims into cases, and find a contradiction in each."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from shape_infer.sizes import intervals
from shape_infer.sizes.claims import Claim
from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.limits import MAX_BOUNDS_SPLITS, MAX_SIGN_SPLITS, MAX_SPLITS
from shape_infer.sizes.polynomial import (
    Atom,
    Monomial,
    Poly,
    as_constant,
    atom_order,
    compose,
    degree,
    is_moderate,
    lone_atoms,
    scale,
    solve,
    subtract,
)
from shape_infer.sizes.prover.budget import Budget, OutOfBudgetError
from shape_infer.sizes.prover.linear import Elimination
from shape_infer.sizes.prover.meanings import Choice, alternatives, meaning
from shape_infer.sizes.prover.products import Products
from shape_infer.sizes.prover.ranges import Box, as_rows, range_of


class Outcome(Enum):
    IMPOSSIBLE = auto()
    POSSIBLE = auto()  # so no stronger tier need try
    UNDECIDED = auto()


def refute(claims: Sequence[Claim], ranges: Box) -> Outcome:
    """Whether the claims can all hold. Those that matter most should come first."""
    try:
        case = next(_open_cases(Case(ranges, Budget()), claims, MAX_SPLITS), None)
    except OutOfBudgetError:
        return Outcome.UNDECIDED
    if case is None:
        return Outcome.IMPOSSIBLE
    return Outcome.POSSIBLE if case.is_exact() else Outcome.UNDECIDED


def extent(p: Poly, facts: Sequence[Claim], ranges: Box) -> Bounds:
    """An interval that holds p wherever the facts do."""
    target = (Atom(),)
    parts = []
    try:
        root = Case(ranges, Budget())
        root.introduce(p)
        for case in _open_cases(root, facts, MAX_BOUNDS_SPLITS):
            link = as_rows(subtract(case.resolve(p), {target: 1}), (0, 0))
            if interval := case.eliminate([], link, target).run():
                parts.append(interval)
    except OutOfBudgetError:
        return (None, None)
    return intervals.hull(parts) if parts else (None, None)


def _open_cases(root: "Case", claims: Sequence[Claim], splits: int) -> Iterator["Case"]:
    """Cases that cover every solution, without those shown to be impossible."""
    for claim in claims:
        root.add(claim)
    pending: list[tuple[Case, list[Claim]]] = [(root, [])]
    while pending:
        parent, alternative = pending.pop()
        case = parent.extended(alternative) if alternative else parent
        if not case.is_open() or (not case.choices and case.refuted_by_products()):
            continue
        if case.choices and splits:
            splits -= 1
            choice = case.choices.pop(0)
            pending += [(case, alternative) for alternative in reversed(choice)]
        else:
            yield case


class Case:
    """Constraints in which each atom is a variable, and the choices yet to be made."""

    def __init__(self, ranges: Box, budget: Budget) -> None:
        self.ranges = ranges
        self.budget = budget
        self.rows: list[Poly] = []  # each is >= 0
        self.equations: list[Poly] = []  # each is 0
        self.nonzero: list[Poly] = []
        self.solved: dict[Atom, Poly] = {}
        self.choices: list[Choice] = []
        self.introduced: set[Atom] = set()
        self.signs_split: tuple[Poly, ...] = ()
        self.exact = True

    def extended(self, claims: Sequence[Claim]) -> "Case":
        case = Case(self.ranges, self.budget)
        case.rows, case.equations = self.rows.copy(), self.equations.copy()
        case.nonzero, case.solved = self.nonzero.copy(), self.solved.copy()
        case.introduced, case.signs_split = self.introduced.copy(), self.signs_split
        # The choices of the latest alternative come before those put off earlier.
        for claim in claims:
            case.add(claim)
        case.choices += self.choices
        return case

    def add(self, claim: Claim) -> None:
        if claim.kind == "and":
            for part in claim.parts:
                self.add(part)
            return
        self.introduce(claim.poly)
        if claim.kind == "ge":
            self.rows.append(claim.poly)
        elif claim.kind == "eq":
            self.add_equation(self.resolve(claim.poly))
        else:
            self.choices.append(alternatives(claim))
            if claim.kind == "ne":
                self.nonzero.append(claim.poly)

    def introduce(self, p: Poly) -> None:
        """Add the range and the meaning of each atom that is new."""
        self.budget.spend(len(p))
        for monomial in p:
            for atom in monomial:
                if atom in self.introduced:
                    continue
                self.introduced.add(atom)
                self.rows += as_rows({(atom,): 1}, range_of(atom, self.ranges))
                if not atom.depth:
                    continue
                for choice in meaning(atom, self.ranges, self.budget):
                    if len(choice) != 1:
                        self.choices.append(choice)
                        continue
                    for claim in choice[0]:
                        self.add(claim)

    def add_equation(self, p: Poly) -> None:
        """Solve it if that is possible, since substitution reaches into products."""
        if not (candidates := lone_atoms(p)) or not is_moderate(p):
            self.equations.append(p)
            return
        atom = max(candidates, key=atom_order)
        solution = {atom: solve(p, atom)}
        self.budget.spend(len(self.solved))
        for other, value in self.solved.items():
            self.solved[other] = compose(value, solution.get, self.budget.multiply)
        self.solved |= solution

    def resolve(self, p: Poly) -> Poly:
        return compose(p, self.solved.get, self.budget.multiply) if self.solved else p

    def is_open(self) -> bool:
        """Whether linear reasoning finds no contradiction."""
        if not all(map(self.resolve, self.nonzero)):
            return False
        self.equations = list(map(self.resolve, self.equations))
        rows = []
        for row in map(self.resolve, self.rows):
            value = as_constant(row)
            if value is None:
                rows.append(row)
            elif value < 0:
                return False
        self.rows = rows
        elimination = self.eliminate([], [])
        is_open = elimination.run() is not None
        self.exact = elimination.exact
        return is_open

    def eliminate(
        self, equations: list[Poly], rows: list[Poly], kept: Monomial = ()
    ) -> Elimination:
        return Elimination(
            self.equations + equations, self.rows + rows, self.budget, kept
        )

    def is_linear(self) -> bool:
        return all(degree(p) <= 1 for p in self.rows + self.equations)

    def is_exact(self) -> bool:
        """Whether being open means that the case has a solution."""
        return self.exact and not self.choices and self.is_linear()

    def refuted_by_products(self) -> bool:
        """Whether lemmas on products refute the case. If not, it may gain a choice."""
        if self.is_linear():
            return False
        products = Products(self.equations, self.rows, self.budget)
        for equations, rows in products.lemmas():
            if self.eliminate(equations, rows).run() is None:
                return True
        if len(self.signs_split) < MAX_SIGN_SPLITS:
            for p in products.splits():
                if p not in self.signs_split and scale(p, -1) not in self.signs_split:
                    self.signs_split += (p,)
                    self.choices.append(
                        [*alternatives(Claim("ne", p)), [Claim("eq", p)]]
                    )
                    break
        return False
