"""Moves the support code that only a launch needs below the file's own definitions, so that the kernels come first."""

import ast
import re
from collections.abc import Iterator

from translate.compiler.backends.pieces import defined_name
from translate.source.emitted import (
    LATE_SUPPORT_BEGINS,
    LATE_SUPPORT_ENDS,
    kernels_in,
    support_blocks,
    usual_name,
)
from translate.source.python_files import lines_of
from translate.source.scanning import names_in

# A kernel's decorators call these. They run none of their inner functions then, and no method but `__init__`.
_ONLY_SET_UP = {"launcher", "Launcher", "ForeignLauncher", "Captured", "configs", "search"}
# Decorators and constants from these run none of the file's functions.
_LIBRARIES = {"triton", "tl", "ct", "T", "torch", "math", "functools", "contextlib", "dataclasses", "dataclass"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_BUILT_IN = {"staticmethod", "classmethod", "property", "dict", "float", "int", "len", "max", "min", "set"}


def move_support_down(text: str, tree: ast.Module, newline: str) -> str:
    """It goes before the first statement that could launch a kernel. If a kernel comes after that, nothing moves."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
    block = next(iter(support_blocks(lines_of(text))), None)
    if not block or not any(kernels_in(tree)):  # with no launcher, all of it is device code
        return text
    pieces = {defined_name(each): each for each in tree.body if each.lineno in block}
    own = [each for each in tree.body if each.lineno >= block.stop]
    inert = _inert_start(own, set(pieces))
    if not inert or any(function.lineno > (inert[-1].end_lineno or 0) for function, _ in kernels_in(tree)):
        return text
    early = _needed_on_import(inert, pieces)
    chunks = _chunks(lines, block, pieces)
    gap = 2 * newline
    kept = "".join(chunk + gap for name, chunk in chunks.items() if name in early)
    moved = "".join(chunk + gap for name, chunk in chunks.items() if name not in early)
    if not moved:
        return text
    end = inert[-1].end_lineno or 0
    before = "".join([*lines[: block.start], kept, *lines[block.stop - 2 : end]])
    late = f"{gap}{LATE_SUPPORT_BEGINS}{newline}{moved}{LATE_SUPPORT_ENDS}"
    return before + late + newline + "".join(lines[end:]) if before[-1] in "\r\n" else before + newline + late


def _chunks(lines: list[str], block: range, pieces: dict[str, ast.stmt]) -> dict[str, str]:
    """The text of each piece, with the comments above it."""
    chunks = {}
    start = block.start
    for name, piece in pieces.items():
        end = piece.end_lineno or 0
        chunks[name] = "".join(lines[start:end]).lstrip("\r\n")
        start = end
    return chunks


def _inert_start(statements: list[ast.stmt], support: set[str]) -> list[ast.stmt]:
    """The statements up to the first that may call a function which uses the support code."""
    has_users = False
    for position, statement in enumerate(statements):
        defined = (each for each in ast.walk(statement) if isinstance(each, _FUNCTIONS))
        has_users = has_users or any(names_in(each) & support for each in defined)
        if has_users and not _is_inert(statement, support):
            return statements[:position]
    return statements


def _is_inert(statement: ast.stmt, support: set[str]) -> bool:
    nodes = list(_run_at_once(statement))
    decorators = [each for node in nodes for each in getattr(node, "decorator_list", ())]
    in_decorators = {node for each in decorators for node in ast.walk(each)}
    called = [*decorators, *(node for node in nodes if isinstance(node, ast.Call))]
    if any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):  # the module may import this one
        return False
    if any(isinstance(node, ast.ClassDef) and node.keywords for node in nodes):  # a metaclass
        return False
    known = _LIBRARIES | _BUILT_IN
    return all(
        usual_name(_root(each)) in known or (each in in_decorators and _root(each) in support) for each in called
    )


def _root(node: ast.AST) -> str:
    """The name that a call or a decorator starts with. It is empty for a call of another call's result."""
    node = node.func if isinstance(node, ast.Call) else node
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", "")


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """What is evaluated where the node stands, which the bodies of functions are not."""
    yield node
    is_function = isinstance(node, _FUNCTIONS)
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not (is_function and field == "body"):
                yield from _run_at_once(child)


def _names_at_once(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in _run_at_once(node) if isinstance(each, ast.Name)}


def _needed_on_import(statements: list[ast.stmt], pieces: dict[str, ast.stmt]) -> set[str]:
    needed: set[str] = set()
    pending = _names_at_once(*statements)
    while pending := (pending & pieces.keys()) - needed:
        needed |= pending
        pending = {used for name in pending for used in _uses_on_import(pieces[name])}
    return needed


def _uses_on_import(piece: ast.stmt) -> set[str]:
    if usual_name(defined_name(piece)) not in _ONLY_SET_UP:
        return names_in(piece)
    body: list[ast.stmt] = getattr(piece, "body", [])
    if isinstance(piece, ast.ClassDef):
        methods = [each for each in body if isinstance(each, ast.FunctionDef)]
        body = [statement for each in methods if each.name == "__init__" for statement in each.body]
    return _names_at_once(piece, *body)
