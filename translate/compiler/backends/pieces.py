"""Cuts a module of support code into its top-level definitions, and finds the global names that each one uses."""

import ast
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from translate.source.python_files import syntax_tree

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_Place = tuple[int, int, str]  # the line and column of a name, and the name


@dataclass(frozen=True)
class Piece:
    """A function, a class or a variable, with the comments above it."""

    lines: tuple[str, ...]
    first_line: int
    node: ast.stmt

    def renamed(self, use: Callable[[str], str]) -> str:
        """`use` gives the spelling of each global name in it, its own included."""
        lines = list(self.lines)
        spellings = [(line, column, name, use(name)) for line, column, name in sorted(self._places())]
        for line, column, name, spelling in reversed(spellings):
            text = lines[line - self.first_line]
            assert text[column:].startswith(name), f"support code must be ASCII: {text}"
            lines[line - self.first_line] = text[:column] + spelling + text[column + len(name) :]
        return "\n".join(lines)

    def _places(self) -> Iterator[_Place]:
        if isinstance(self.node, ast.FunctionDef | ast.ClassDef):
            keyword = "def " if isinstance(self.node, ast.FunctionDef) else "class "
            yield self.node.lineno, len(keyword), self.node.name
        yield from _global_names(self.node, frozenset())


@dataclass(frozen=True)
class SupportModule:
    pieces: dict[str, Piece]  # by the name that each defines
    imports: dict[str, str]  # the path of each name that it imports from outside the support code


@cache
def read_support(text: str) -> SupportModule:
    lines = text.splitlines()
    pieces = {}
    imports: dict[str, str] = {}
    for node in syntax_tree(text).body:
        if isinstance(node, ast.Import):
            imports |= {each.asname or each.name: each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            if not str(node.module).startswith("translate."):
                imports |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        elif name := defined_name(node):
            start = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            start -= len(list(itertools.takewhile(lambda line: line.startswith("#"), reversed(lines[: start - 1]))))
            pieces[name] = Piece(tuple(lines[start - 1 : node.end_lineno]), start, node)
    return SupportModule(pieces, imports)


def defined_name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _global_names(node: ast.AST, bound: frozenset[str]) -> Iterator[_Place]:
    if isinstance(node, ast.Name):
        if node.id not in bound:
            yield node.lineno, node.col_offset, node.id
        return
    inner = bound | _bound_in(node) if isinstance(node, _SCOPES) else bound
    for field, value in ast.iter_fields(node):
        is_outside = isinstance(node, _SCOPES) and field in ("args", "decorator_list", "returns")
        for child in value if isinstance(value, list) else [value]:
            if isinstance(node, ast.ClassDef) and field == "body" and not isinstance(child, ast.FunctionDef):
                yield from _global_names(child, bound | _bound_in(node))  # only these see the class's own names
            elif isinstance(child, ast.AST):
                yield from _global_names(child, bound if is_outside else inner)


def _bound_in(scope: ast.AST) -> set[str]:
    """The names that a scope binds itself."""
    names = set()
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            names.add(node.name)
        if not isinstance(node, (*_SCOPES, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)
    return names
