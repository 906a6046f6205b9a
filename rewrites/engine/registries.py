"""Undoing and replacing entries of PyTensor's rewrite databases, which only add."""

from typing import Any

from pytensor.graph.rewriting.basic import Rewriter
from pytensor.graph.rewriting.db import RewriteDatabase

from shape_infer.upstream import entries_by_tag, entry_names, entry_options


def register(
    database: RewriteDatabase, name: str, rewriter: Any, *tags: str, **options: Any
) -> None:
    """Add an entry, also if a query has named it: that leaves an empty tag in its way."""
    if not entries_by_tag(database)[name]:
        del entries_by_tag(database)[name]
    database.register(name, rewriter, *tags, **options)


def unregister(database: RewriteDatabase, name: str) -> None:
    """Remove an entry, and the tags that only it had."""
    rewriter = database[name]
    for tag, members in list(entries_by_tag(database).items()):
        if rewriter in members:
            members.discard(rewriter)
            if not members:
                del entries_by_tag(database)[tag]
    entry_names(database).remove(name)
    for table in entry_options(database):
        table.pop(name, None)


def exchange(database: RewriteDatabase, old: Rewriter, new: Rewriter) -> None:
    """Put one rewriter in another's place: same name, same tags, same order."""
    for members in entries_by_tag(database).values():
        if old in members:
            ordered = [new if member is old else member for member in members]
            members.values.clear()
            members.update(ordered)
