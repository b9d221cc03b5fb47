"""Picks comments and docstrings out of the syntax tree, so that the translation keeps them."""

import re
from collections.abc import Collection, Iterable, Sequence

import libcst as cst

from translate.compiler.frontends.python.source import descendants
from translate.compiler.ir import nodes as ir


def own_lines(lines: Iterable[cst.EmptyLine]) -> list[ir.Comment]:
    return [ir.Comment(line.comment.value if line.comment else "") for line in lines]


def within(*nodes: cst.CSTNode | None) -> list[str]:
    found = (inner for node in nodes if node for inner in descendants(node))
    return [inner.value for inner in found if isinstance(inner, cst.Comment)]


def hints_in(statement: cst.CSTNode, hints: Collection[str]) -> list[str]:
    """Those of these keywords that a simple statement passes."""
    nodes = descendants(statement) if isinstance(statement, cst.SimpleStatementLine) else ()
    keywords = (node.keyword.value for node in nodes if isinstance(node, cst.Arg) and node.keyword)
    return [keyword for keyword in keywords if keyword in hints]


def _without_hints(text: str, hints: Collection[str]) -> str | None:
    """The comment, less any parenthesis about these hints. None if the rest is about them too."""
    if not hints:
        return text
    mention = rf"\b(?:{'|'.join(['hints?', *hints])})\b"
    text = re.sub(rf"(?i) \([^()]*{mention}[^()]*\)", "", text)
    return None if re.search(mention, text, re.IGNORECASE) else text


def beside_dropped(texts: Iterable[str], hints: Collection[str]) -> list[str]:
    """The comments in or after a statement that stay true without its hints."""
    return [rest for text in texts if (rest := _without_hints(text, hints)) is not None]


def above_dropped(lines: Sequence[ir.Comment], hints: Collection[str]) -> list[ir.Comment]:
    """The same for the lines above it. A line stays if it is part of a longer sentence."""
    continues = [line.text.lstrip("# ")[:1].islower() for line in lines]
    result = []
    for position, line in enumerate(lines):
        rest = _without_hints(line.text, hints)
        is_part = any(continues[max(position, 1) : position + 2])
        if rest is not None or is_part:
            result.append(ir.Comment(rest or line.text))
    return result


def after_colon(body: cst.BaseSuite) -> str:
    return "  ".join(within(body.header if isinstance(body, cst.IndentedBlock) else None))


def docstring(function: cst.FunctionDef | cst.Lambda) -> str:
    """As it is written, quotes included."""
    if isinstance(function, cst.Lambda) or not function.body.body:
        return ""
    first = function.body.body[0]
    first = first.body[0] if isinstance(first, cst.SimpleStatementLine) else first
    return first.value.value if isinstance(first, cst.Expr) and isinstance(first.value, cst.SimpleString) else ""
