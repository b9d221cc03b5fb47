"""Picks comments and docstrings out of the syntax tree, so that the translation keeps them."""

from collections.abc import Iterable

import libcst as cst

from translate.compiler.frontends.python.source import descendants
from translate.compiler.ir import nodes as ir


def own_lines(lines: Iterable[cst.EmptyLine]) -> list[ir.Stmt]:
    return [ir.Comment(line.comment.value if line.comment else "") for line in lines]


def within(*nodes: cst.CSTNode | None) -> list[str]:
    found = (inner for node in nodes if node for inner in descendants(node))
    return [inner.value for inner in found if isinstance(inner, cst.Comment)]


def after_colon(body: cst.BaseSuite) -> str:
    return "  ".join(within(body.header if isinstance(body, cst.IndentedBlock) else None))


def docstring(function: cst.FunctionDef | cst.Lambda) -> str:
    """As it is written, quotes included."""
    if isinstance(function, cst.Lambda) or not function.body.body:
        return ""
    first = function.body.body[0]
    first = first.body[0] if isinstance(first, cst.SimpleStatementLine) else first
    return first.value.value if isinstance(first, cst.Expr) and isinstance(first.value, cst.SimpleString) else ""
