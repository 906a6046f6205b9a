"""Patterns: expressions whose named inputs match anything, however they are spelled."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import permutations, product
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.rewriting.unify import (
    OpPattern,
    PatternNode,
    PatternVar,
    match_pattern,
)
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, DimShuffle

from shape_infer.facts.data import data_of, number_of

type Bindings = dict[str, Variable]
#: An op and its operands, each a variable, a number or another of these.
type _Form = tuple[Any, ...]
#: What each matched node must meet.
type _Tests = tuple[Callable[[Apply], bool], ...]

MAX_SPELLINGS = 4096
_MIRRORED = {pt.lt: pt.gt, pt.gt: pt.lt, pt.le: pt.ge, pt.ge: pt.le}
#: These spell one another only where none of them casts an operand.
_ARITHMETIC = {pt.neg, pt.sqr, pt.mul, pt.pow, pt.add, pt.sub}


class Pattern:
    """Matches any of some expressions, in any rank and dtype."""

    def __init__(self, *expressions: Variable) -> None:
        self._wildcards: dict[str, PatternVar] = {}
        self._spellings: dict[Op | type[Op], list[tuple[PatternNode, _Tests]]]
        self._spellings = defaultdict(list)
        for expression in expressions:
            form = _form_of(expression) if isinstance(expression, Variable) else None
            if not isinstance(form, tuple):
                raise TypeError(
                    "a pattern is an expression of named inputs, such as "
                    f'pt.exp(pt.vector("x")), not {expression!r}'
                )
            for each, tests in self._spell(form):
                head = getattr(each.op_match, "op_type", each.op_match)
                self._spellings[head].append((each, tests))

    @property
    def names(self) -> list[str]:
        return list(self._wildcards)

    @property
    def heads(self) -> list[Op | type[Op]]:
        return list(self._spellings)

    def matches(self, node: Apply) -> Iterator[Bindings]:
        """Yield each way in which a node matches."""
        seen = []
        spellings = self._spellings.get(node.op) or self._spellings.get(type(node.op))
        for spelling, tests in spellings or ():
            if (found := match_pattern(spelling, node)) is None:
                continue
            bound = {key.token: value for key, value in found.items() if key.token}
            nodes = toposort(node.outputs, blockers=bound.values()) if tests else ()
            if bound not in seen and all(test(n) for n in nodes for test in tests):
                seen.append(bound)
                yield bound

    def match(self, x: Variable) -> Bindings:
        """Return the first way in which a variable matches, or no bindings."""
        return next(self.matches(x.owner), {}) if x.owner else {}

    def _spell(self, form: Any) -> list[tuple[Any, _Tests]]:
        """Return unify's patterns for a form, each with what it needs to mean the same."""
        if isinstance(form, float):
            return [(PatternVar("", lambda x: _literal(x) == form), ())]
        if isinstance(form, Variable):
            wildcard = data_of(form) is None and PatternVar(form.name)
            return [
                (
                    self._wildcards.setdefault(form.name, wildcard)
                    if wildcard
                    else form,
                    (),
                )
            ]
        spellings = []
        for (head, *operands), own in _equivalents(form):
            commutes = getattr(getattr(head, "scalar_op", None), "commutative", False)
            for parts in product(*map(self._spell, operands)):
                inputs, tests = zip(*parts, strict=True)
                # unify stops at the first order that fits, but the rule may decline it.
                for order in permutations(inputs) if commutes else [inputs]:
                    spellings.append((PatternNode(head, order), sum(tests, own)))
                    if len(spellings) > MAX_SPELLINGS:
                        raise ValueError(
                            f"a pattern has over {MAX_SPELLINGS} spellings"
                        )
        return spellings


def _form_of(x: Variable) -> Any:
    """Leave out the broadcasts that building the expression has put in."""
    while isinstance(x.owner_op, DimShuffle) and not x.owner.inputs[0].type.ndim:
        [x] = x.owner.inputs
    if (number := _literal(x)) is not None:
        return number
    if x.owner is None:
        if not x.name and data_of(x) is None:
            raise TypeError('the inputs of a pattern need names, as in pt.vector("x")')
        return x
    match x.owner.op, *map(_form_of, x.owner.inputs):
        case (pt.mul, -1, y) | (pt.mul, y, -1):
            return pt.neg, y
        case pt.pow, y, 2:
            return pt.sqr, y
        case (pt.mul, y, z) if y == z:
            return pt.sqr, y
        case (pt.add, y, (pt.neg, z)) | (pt.add, (pt.neg, z), y):
            return pt.sub, y, z
        case CAReduce() as op, y:
            return OpPattern(type(op), axis=op.axis if x.type.ndim else None), y
        case form:
            return form


def _equivalents(form: _Form) -> list[tuple[_Form, _Tests]]:
    others: list[_Form] = []
    match form:
        case pt.neg, x:
            others = [(pt.mul, -1.0, x)]
        case pt.sqr, x:
            others = [(pt.pow, x, 2.0), (pt.mul, x, x)]
        case pt.sub, x, y:
            others = [(pt.add, x, (pt.neg, y))]
        case op, x, y if op in _MIRRORED:
            return [(form, ()), ((_MIRRORED[op], y, x), ())]
        case OpPattern(op_type=kind, parameters=[("axis", None)]), x:
            return [((OpPattern(kind), x), (_leaves_no_axis,))]
    return [(form, ()), *((other, (_casts_nothing,)) for other in others)]


def _literal(x: Variable) -> float | None:
    """Return the number that `x` is, unless it could stretch what it meets."""
    return number_of(x) if all(getattr(x.type, "broadcastable", ())) else None


def _casts_nothing(node: Apply) -> bool:
    return node.op not in _ARITHMETIC or all(
        x.dtype == node.out.dtype or _literal(x) is not None for x in node.inputs
    )


def _leaves_no_axis(node: Apply) -> bool:
    return not (isinstance(node.op, CAReduce) and node.out.ndim)
