"""Cuts from a file what one of its kernels may depend on."""

import ast
from collections.abc import Collection

from translate.source.scanning import names_in


def slice_for(tree: ast.Module, kernel: str, others: Collection[str], also_used: Collection[str] = ()) -> str:
    """A text that is the same for two versions of a file, unless they differ in something that the kernel may use.

    It has every top-level statement but the functions that nothing in it names. `others` are the file's other
    kernels, which host code names only to launch them. `also_used` are further names to follow.
    """
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    rest = [node for node in tree.body if not isinstance(node, ast.FunctionDef)]
    holders = {node.name for node in functions if _defines(node, kernel)}
    by_the_kernel = _reached(functions, holders | {kernel}, ())
    by_the_rest = _reached(functions, {*also_used, *(name for node in rest for name in names_in(node))}, others)
    kept = (
        node for node in tree.body if not isinstance(node, ast.FunctionDef) or node.name in by_the_kernel | by_the_rest
    )
    return "\n".join(map(ast.dump, kept))


def _defines(function: ast.FunctionDef, name: str) -> bool:
    return any(isinstance(node, ast.FunctionDef) and node.name == name for node in ast.walk(function))


def _reached(functions: list[ast.FunctionDef], names: set[str], skipped: Collection[str]) -> set[str]:
    reached: set[str] = set()
    while fresh := names - reached - set(skipped):
        reached |= fresh
        names = {name for node in functions if node.name in fresh for name in names_in(node)}
    return reached
