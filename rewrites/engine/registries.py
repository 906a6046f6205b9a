"""Undoing and replacing entries of PyTensor's rewrite databases, which only add."""

from typing import Any

from pytensor.graph.rewriting.basic import Rewriter
from pytensor.graph.rewriting.db import RewriteDatabase

from shape_infer.upstream import entry_names


def register(
    database: RewriteDatabase, name: str, rewriter: Any, *tags: str, **options: Any
) -> None:
    """Add an entry, also if a query has named it: that leaves an empty tag in its way."""
    if not database.__db__[name]:
        del database.__db__[name]
    database.register(name, rewriter, *tags, **options)


def unregister(database: RewriteDatabase, name: str) -> None:
    """Remove an entry, and the tags that only it had."""
    rewriter = database[name]
    for tag, members in list(database.__db__.items()):
        if rewriter in members:
            members.discard(rewriter)
            if not members:
                del database.__db__[tag]
    entry_names(database).remove(name)
    for table in ("__position__", "__final__", "__cleanup__"):
        getattr(database, table, {}).pop(name, None)


def exchange(database: RewriteDatabase, old: Rewriter, new: Rewriter) -> None:
    """Put one rewriter in another's place: same name, same tags, same order."""
    for members in database.__db__.values():
        if old in members:
            ordered = [new if member is old else member for member in members]
            members.values.clear()
            members.update(ordered)
