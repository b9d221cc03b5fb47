"""What the functions around a kernel give it, as far as their text shows."""

import ast
from collections import Counter
from dataclasses import dataclass

from translate.workers.statements import DEFINITIONS, names_bound, names_read, only_defines


@dataclass(frozen=True)
class InnerKernel:
    definition: ast.FunctionDef
    fixed: list[ast.stmt]  # the statements around it that define the same, whatever the functions' arguments
    open: set[str]  # the other variables of those functions


def find(tree: ast.Module, name: str) -> list[InnerKernel]:
    """Each decorated definition of that name below the file's top level, in the order of the text."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    functions.sort(key=lambda each: each.lineno)
    kernels = (each for each in functions if each.name == name and each.decorator_list and each not in tree.body)
    return [_inner(kernel, [each for each in functions if _holds(each, kernel)], tree) for kernel in kernels]


def _holds(statement: ast.stmt, kernel: ast.FunctionDef) -> bool:
    return statement.lineno < kernel.lineno <= (statement.end_lineno or 0)


def _inner(kernel: ast.FunctionDef, around: list[ast.FunctionDef], tree: ast.Module) -> InnerKernel:
    body = [each for function in around for each in function.body if each is not kernel and each not in around]
    if not around:  # it stands in a branch of the module that did not run, as for another vendor's cards
        branches = (block for each in ast.walk(tree) if isinstance(each, ast.If) for block in (each.body, each.orelse))
        body = [each for block in branches if kernel in block for each in block if each is not kernel]
    bindings = Counter(name for statement in body for name in names_bound(statement))
    arguments = {each.arg for function in around for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    variables = arguments | {name for name, count in bindings.items() if count > 1}
    fixed = []
    for statement in body:
        is_constant = isinstance(statement, ast.Assign | ast.AnnAssign) and only_defines(statement)
        is_fixed = isinstance(statement, DEFINITIONS) or (is_constant and not names_read(statement) & variables)
        if is_fixed and not names_bound(statement) & variables:
            fixed.append(statement)
        else:
            variables |= names_bound(statement)
    return InnerKernel(kernel, fixed, variables)
