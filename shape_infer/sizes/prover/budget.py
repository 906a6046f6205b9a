"""The allowance of work for one refutation."""

from shape_infer.sizes.limits import MAX_WORK
from shape_infer.sizes.polynomial import Poly, expands, is_moderate, multiply


class OutOfBudgetError(Exception):
    """The refutation is abandoned. Callers never see this."""


class Budget:
    def __init__(self) -> None:
        self.work = MAX_WORK

    def spend(self, work: int) -> None:
        self.work -= work
        if self.work < 0:
            raise OutOfBudgetError

    def multiply(self, p: Poly, q: Poly) -> Poly:
        if not (expands(p, q) and is_moderate(p)):
            raise OutOfBudgetError
        self.spend(len(p) * len(q))
        return multiply(p, q)
