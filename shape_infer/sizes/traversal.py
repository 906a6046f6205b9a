"""Finding the atoms inside polynomials and claims, each once, without recursion."""

from typing import Any, Protocol

from shape_infer.sizes.polynomial import Atom, Poly, atom_order


class Statement(Protocol):
    """The parts of a `Claim`, for the modules that it is built on."""

    kind: str
    poly: Poly
    parts: tuple[Any, ...]
    mirrored: bool


def atoms_in(root: Poly | Statement) -> list[Atom]:
    """All atoms at any depth, in a fixed order in which each follows its own."""
    atoms: set[Atom] = set()
    junctions: set[int] = set()
    pending = [root]
    while pending:
        item = pending.pop()
        if not isinstance(item, dict):
            if item.parts and id(item) not in junctions:
                junctions.add(id(item))
                pending += item.parts
            item = item.poly
        for monomial in item:
            for atom in monomial:
                if atom not in atoms:
                    atoms.add(atom)
                    pending += atom.args
                    if atom.condition is not None:
                        pending.append(atom.condition)
    return sorted(atoms, key=atom_order)


def symbols_in(root: Poly | Statement) -> list[Atom]:
    return [atom for atom in atoms_in(root) if not atom.depth]
