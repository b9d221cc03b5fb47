"""One Python file, read without running it: its text, positions and scopes."""

import itertools
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import libcst as cst
from libcst.metadata import ExpressionContextProvider, MetadataWrapper, PositionProvider, Scope, ScopeProvider

from translate.compiler.ir.module import Span
from translate.core.diagnostics import Location, refuse
from translate.source import python_files
from translate.source.packages import package_of

_LINE_END = re.compile(r"\r\n?|\n")


class SourceFile:
    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        self.encoding, self.text = python_files.read(path)
        self.text = self.text if text is None else text
        self._line_starts = [0, *(match.end() for match in _LINE_END.finditer(self.text))]
        self.module = self._parse()
        self._positions = MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)
        self._scopes = _scopes_in(self.module)
        self.parents = {child: node for node in descendants(self.module) for child in children(node)}

    def _parse(self) -> cst.Module:
        python_files.parse(self.path, self.text)  # Python's own messages are better than libcst's
        try:
            return cst.parse_module(self.text)
        except cst.ParserSyntaxError as error:
            raise refuse("T101", error.message, self._at(error.editor_line, error.editor_column)) from None

    def _at(self, line: int, column: int) -> Location:
        line = min(line, len(self._line_starts))
        text = _LINE_END.split(self.text[self._line_starts[line - 1] :][:2000], maxsplit=1)[0]
        return Location(str(self.path), line, column, text)

    def location(self, node: cst.CSTNode) -> Location:
        start = self._positions[node].start
        return self._at(start.line, start.column + 1)

    def span(self, node: cst.CSTNode) -> Span:
        where = self._positions[node]
        return Span(*(self._line_starts[point.line - 1] + point.column for point in (where.start, where.end)))

    def lines(self, node: cst.CSTNode) -> Span:
        """The whole lines that a node stands on, a function's decorators included."""
        first = self._positions[next(iter(getattr(node, "decorators", ())), node)].start.line
        last = self._positions[node].end.line
        end = self._line_starts[last] if last < len(self._line_starts) else len(self.text)
        return Span(self._line_starts[first - 1], end)

    def lines_with_comments(self, node: cst.CSTNode) -> Span:
        """The same, from the first of the comments that stand directly above the node."""
        span, above = self.lines(node), list(getattr(node, "leading_lines", ()))
        while above and (line := above.pop()).comment:
            span = Span(self._line_starts[self._positions[line].start.line - 1], span.end)
        return span

    def lines_with_spacing(self, node: cst.CSTNode) -> Span:
        """The same, with the blank lines above those."""
        span = self.lines_with_comments(node)
        while span.start:
            start = self._line_starts[bisect_left(self._line_starts, span.start) - 1]
            if self.text[start : span.start].strip():
                break
            span = Span(start, span.end)
        return span

    def indent(self, node: cst.CSTNode) -> str:
        line = self.location(node).text
        return line[: len(line) - len(line.lstrip())]

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def scope(self, node: cst.CSTNode) -> Scope:
        for holder in itertools.chain([node], self.ancestors(node)):
            scope: Scope | None = self._scopes.get(holder)
            if scope:
                return scope
        return self.scope(self.module)

    def scope_names(self) -> set[str]:
        """The names that the module binds."""
        return {binding.name.partition(".")[0] for binding in self.scope(self.module).assignments}

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def top_statement(self, node: cst.CSTNode) -> cst.CSTNode:
        """The statement of the module's own body that holds the node."""
        return [node, *self.ancestors(node)][-2]

    def find(self, *kinds: type) -> list[cst.CSTNode]:
        wanted = {kind for kind in set(map(type, self.parents)) if issubclass(kind, kinds)}
        return [node for node in self.parents if type(node) in wanted]

    @cached_property
    def package(self) -> list[str]:
        """The names of the packages that hold the file, outermost first."""
        return package_of(self.path)[1]

    @property
    def import_root(self) -> Path:
        return self.path.resolve().parents[len(self.package)]


def _scopes_in(module: cst.Module) -> Mapping[cst.CSTNode, Any]:
    """Calls the two providers directly. libcst's wrapper would walk the whole tree once more for each."""
    contexts, scopes = ExpressionContextProvider(), ScopeProvider()
    contexts.visit_Module(module)
    scopes.metadata = {ExpressionContextProvider: contexts._computed}
    scopes.visit_Module(module)
    return scopes._computed


@lru_cache(maxsize=16)
def imported_file(path: Path, content: bytes) -> SourceFile:
    """The files of a package import the same few helpers. `content` keeps an edited file from being reused."""
    return SourceFile(path)


@cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """libcst's own `children` rebuilds the node, which costs twenty times as much."""
    found: list[cst.CSTNode] = []
    for name in _fields(type(node)):
        value = getattr(node, name)
        if isinstance(value, tuple | list):
            found.extend(value)
        elif hasattr(value, "_codegen"):
            found.append(value)
    return found


def descendants(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The node and everything in it."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(children(node)))
