"""Sizes and claims as text, in Python's notation."""

from shape_infer.sizes.limits import MAX_TEXT
from shape_infer.sizes.polynomial import (
    Atom,
    Poly,
    as_atom,
    in_fixed_order,
    scale,
    sides,
)
from shape_infer.sizes.traversal import Statement, atoms_in

INFIX = {"mul": "*", "floordiv": " // ", "mod": " % "}


def poly_text(p: Poly) -> str:
    return _shorten(_Printer(p).poly(p))


def claim_text(claim: Statement) -> str:
    return _Printer(claim).claim(claim, as_written=True)


def _shorten(text: str) -> str:
    """Shared parts can make the full text exponentially long."""
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


class _Printer:
    def __init__(self, root: Poly | Statement) -> None:
        self.junctions: dict[tuple[int, bool], str] = {}
        self.atoms: dict[Atom, str] = {}
        for atom in atoms_in(root):
            self.atoms[atom] = _shorten(self.atom(atom))

    def atom(self, atom: Atom) -> str:
        if atom.kind == "symbol":
            return atom.symbol.name
        if atom.kind in INFIX:
            return INFIX[atom.kind].join(map(self.operand, atom.args))
        args = [self.poly(arg) for arg in atom.args]
        if atom.condition is not None:
            args.insert(0, self.claim(atom.condition, as_written=False))
        return f"{atom.kind}({', '.join(args)})"

    def operand(self, p: Poly) -> str:
        atom = as_atom(p)
        bare = atom.kind not in INFIX if atom else not any(p)
        return self.poly(p) if bare else f"({self.poly(p)})"

    def poly(self, p: Poly) -> str:
        text = ""
        for monomial, c in sorted(in_fixed_order(p).items(), key=lambda t: t[1] < 0):
            if len(monomial) == 1 and (c == 1 or (c == -1 and text)):
                factors = [self.atoms[monomial[0]]]
            else:
                factors = [self.operand({(atom,): 1}) for atom in monomial]
            if abs(c) != 1 or not monomial:
                factors.insert(0, str(abs(c)))
            if text:
                text += " - " if c < 0 else " + "
            elif c < 0:
                text = "-"
            text += "*".join(factors)
        return text or "0"

    def claim(self, claim: Statement, as_written: bool) -> str:
        if claim.kind in ("and", "or"):
            return self.junction(claim, as_written)
        more, less = sides(claim.poly)
        if claim.kind != "ge":
            if not any(less):
                less = scale({(): claim.poly.get((), 0)}, -1)
                more.pop((), None)
            elif claim.mirrored and as_written:
                more, less = less, more
            sign = "==" if claim.kind == "eq" else "!="
            return f"{self.poly(more)} {sign} {self.poly(less)}"
        offset = claim.poly.get((), 0)
        if not any(less):
            more.pop((), None)
            return f"{self.poly(more)} >= {-offset}"
        if offset == -1:
            del less[()]
            return f"{self.poly(less)} < {self.poly(more)}"
        return f"{self.poly(less)} <= {self.poly(more)}"

    def junction(self, claim: Statement, as_written: bool) -> str:
        if not claim.parts:
            return str(claim.kind == "and")
        key = (id(claim), as_written)
        if key not in self.junctions:
            parts = [f"({self.claim(part, as_written)})" for part in claim.parts]
            sign = " & " if claim.kind == "and" else " | "
            self.junctions[key] = _shorten(sign.join(parts))
        return self.junctions[key]
