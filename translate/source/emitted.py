"""Finds the parts of a file that we emitted: its support code, its launch functions and their kernels."""

import ast
import re
from collections.abc import Iterator

from translate.source.python_files import lines_of

SUPPORT_BEGINS = "# ---- Support code for the kernels below. ----"
SUPPORT_ENDS = "# ---- End of support code. ----"
LATE_SUPPORT_BEGINS = "# ---- Support code that only a launch needs. ----"
LATE_SUPPORT_ENDS = "# ---- End of that support code. ----"


def support_blocks(lines: list[str]) -> list[range]:
    """The line numbers of each block of support code, with its markers."""
    markers = [(SUPPORT_BEGINS, SUPPORT_ENDS), (LATE_SUPPORT_BEGINS, LATE_SUPPORT_ENDS)]
    return [
        range(lines.index(first) + 1, lines.index(last) + 2) for first, last in markers if {first, last} <= {*lines}
    ]


def support_in(lines: list[str]) -> frozenset[int]:
    """The numbers of the lines of support code, if a file has any."""
    return frozenset().union(*support_blocks(lines))


def without_support(text: str) -> str:
    """The file's own code, from where its support code first stands."""
    lines = lines_of(text)
    support = support_in(lines)
    numbers = range(min(support, default=1), len(lines) + 1)
    return "\n".join(lines[number - 1] for number in numbers if number not in support).strip("\n") + "\n"


def usual_name(name: str) -> str:
    """A piece of support code gets another name where the file has its own already."""
    return re.sub(r"^_|_\d*$", "", name)


def support_names(text: str) -> dict[str, str]:
    """The name that each piece of support code has in this file, by its usual one."""
    lines = lines_of(text)
    block = "\n".join(lines[number - 1] for number in support_in(lines))
    found = re.findall(r"^(?:def |class )?(\w+)(?=[(:]| =)", block, re.MULTILINE)
    return {usual_name(name): name for name in found}


def launcher_of(node: ast.AST) -> ast.Call | None:
    """The decorator that makes a function a launch function."""
    last = node.decorator_list[-1] if isinstance(node, ast.FunctionDef) and node.decorator_list else None
    if not (isinstance(last, ast.Call) and isinstance(last.func, ast.Name)):
        return None
    return last if usual_name(last.func.id) == "launcher" and any(k.arg == "writes" for k in last.keywords) else None


def kernels_in(tree: ast.AST) -> Iterator[tuple[ast.FunctionDef, ast.FunctionDef]]:
    """Each launch function, with its kernel, which stands just before it."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if isinstance(block, list):
                pairs = zip(block[1:], block, strict=False)
                yield from (pair for pair in pairs if launcher_of(pair[0]) and isinstance(pair[1], ast.FunctionDef))
