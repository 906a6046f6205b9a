"""Undoing and replacing entries of PyTensor's rewrite databases, which only add."""

from pytensor.graph.rewriting.basic import Rewriter
from pytensor.graph.rewriting.db import RewriteDatabase


def unregister(database: RewriteDatabase, name: str) -> None:
    """Remove an entry, and the tags that only it had."""
    rewriter = database[name]
    for tag, members in list(database.__db__.items()):
        if rewriter in members:
            members.discard(rewriter)
            if not members:
                del database.__db__[tag]
    database._names.remove(name)
    for table in ("__position__", "__final__", "__cleanup__"):
        getattr(database, table, {}).pop(name, None)


def exchange(database: RewriteDatabase, old: Rewriter, new: Rewriter) -> None:
    """Put one rewriter in another's place: same name, same tags, same order."""
    for members in database.__db__.values():
        if old in members:
            ordered = [new if member is old else member for member in members]
            members.difference_update(list(members))
            members.update(ordered)
