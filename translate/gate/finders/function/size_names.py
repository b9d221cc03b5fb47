"""The names by which `--assume` knows a call's sizes: its arguments, and what either file's host code unpacks."""

import ast
import contextlib
from collections.abc import Sequence
from typing import Any

from translate.core.assumptions import KEEP_SHAPE, NoValue, Sizes, value_of
from translate.source.python_files import syntax_tree


def entry_in(lines: Sequence[str], name: str) -> ast.FunctionDef | None:
    """A file's function of that name, or its class's `forward`."""
    found = next((each for each in syntax_tree("\n".join(lines)).body if getattr(each, "name", "") == name), None)
    if isinstance(found, ast.ClassDef):
        found = next((each for each in found.body if getattr(each, "name", "") == "forward"), None)
    return found if isinstance(found, ast.FunctionDef) else None


def with_unpacked(sizes: Sizes, parameters: Sequence[str], entries: Sequence[ast.FunctionDef]) -> Sizes:
    """`sizes` go by the source's `parameters`, which another file's entry may name differently."""
    found = dict(sizes)
    for entry in entries:
        own = [each.arg for each in (*entry.args.posonlyargs, *entry.args.args) if each.arg != "self"]
        renamed = dict(zip(parameters, own, strict=False))
        scope: dict[str, Any] = {}
        for name, value in sizes.items():
            root, dot, rest = name.partition(".")
            scope[renamed.get(root, root) + dot + rest] = value
        found = scope | found
        assignments = (node for node in ast.walk(entry) if isinstance(node, ast.Assign))
        for node in sorted(assignments, key=lambda node: node.lineno):
            _assign(node.targets[0], node.value, scope)
            found = scope | found
    return found


def _assign(target: ast.expr, value: ast.expr, scope: dict[str, Any]) -> None:
    match target, value:
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            for pair in zip(targets, values, strict=True):
                _assign(*pair, scope)
        case ast.Name(name), ast.Call(ast.Attribute(ast.Name(tensor), method)) if method in KEEP_SHAPE:
            if f"{tensor}.shape" in scope:
                scope[f"{name}.shape"] = scope[f"{tensor}.shape"]
        case _:
            known = dict(scope)
            if isinstance(target, ast.Name):
                scope.pop(target.id, None)
                scope.pop(f"{target.id}.shape", None)
            with contextlib.suppress(NoValue):
                _bind(target, value_of(value, known), scope)


def _bind(target: ast.expr, value: Any, scope: dict[str, Any]) -> None:
    if isinstance(target, ast.Name):
        scope[target.id] = value
    elif isinstance(target, ast.Tuple | ast.List) and isinstance(value, tuple):
        star = next((at for at, each in enumerate(target.elts) if isinstance(each, ast.Starred)), len(target.elts))
        for at, each in enumerate(target.elts):
            position = at if at < star else at - len(target.elts)
            if -len(value) <= position < len(value):
                _bind(each, value[position], scope)
