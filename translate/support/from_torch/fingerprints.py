"""Tells whether a function still has the code that it was translated with."""

import ast
import functools
import linecache
import types
import zlib
from typing import Any


@functools.lru_cache(maxsize=8)
def definitions(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)]


def definition(code: types.CodeType) -> Any:
    """A function's syntax tree, or None if it has no source."""
    linecache.checkcache(code.co_filename)
    found = []
    for node in definitions("".join(linecache.getlines(code.co_filename))):
        first = (getattr(node, "decorator_list", None) or [node])[0]
        if first.lineno == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name:
            found.append(node)
    if len(found) > 1:  # lambdas on one line
        places = [(line, column) for line, _, column, end in code.co_positions() if end]
        found = [node for node in found if places and (node.lineno, node.col_offset) < min(places)]
    return max(found, key=lambda node: node.col_offset, default=None)


def outline(node: Any) -> Any:
    """Like `ast.dump`, but the same in every version of Python."""
    if isinstance(node, list):
        return list(map(outline, node))
    if not isinstance(node, ast.AST):
        return node
    fields = {name: outline(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return type(node).__name__, fields


@functools.lru_cache(maxsize=1024)
def fingerprint(code: types.CodeType) -> str:
    """A checksum of a function's parameters and statements. Layout, comments and the docstring do not count."""
    node = definition(code)
    if node is None:
        constants = [each for each in code.co_consts if not isinstance(each, types.CodeType)]
        content = [code.co_code, code.co_names, constants]
    else:
        has_docstring = isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None
        parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        content = [parameters, outline(node.body[1:] if has_docstring else node.body)]
    return format(zlib.crc32(ascii(content).encode()), "08x")
