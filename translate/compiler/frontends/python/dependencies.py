"""Which of a module's own statements use the names that others bind."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import libcst as cst
from libcst.metadata import Assignment, ImportAssignment

from translate.compiler.frontends.python.source import SourceFile

Edges = dict[cst.CSTNode, set[cst.CSTNode]]


class Dependencies:
    def __init__(self, source: SourceFile) -> None:
        self._uses: Edges = defaultdict(set)
        self._users: Edges = defaultdict(set)
        for binding in source.scope(source.module).assignments:
            if isinstance(binding, Assignment) and not isinstance(binding, ImportAssignment):
                used = source.top_statement(binding.node)
                for user in (source.top_statement(each.node) for each in binding.references):
                    self._uses[user].add(used)
                    self._users[used].add(user)

    def with_needs(self, statements: Iterable[cst.CSTNode], ends: Collection[cst.CSTNode] = ()) -> set[cst.CSTNode]:
        """The statements and all that they use. The search goes up to `ends`, and no further."""
        return _closure(statements, self._uses, ends)

    def with_users(self, statements: Iterable[cst.CSTNode], ends: Collection[cst.CSTNode] = ()) -> set[cst.CSTNode]:
        return _closure(statements, self._users, ends)


def _closure(start: Iterable[cst.CSTNode], edges: Edges, ends: Collection[cst.CSTNode]) -> set[cst.CSTNode]:
    found: set[cst.CSTNode] = set()
    pending = list(start)
    while pending:
        statement = pending.pop()
        if statement not in found:
            found.add(statement)
            pending += [] if statement in ends else edges[statement]
    return found
