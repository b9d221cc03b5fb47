"""Tells a script or a test, which may call kernels by itself, from a module of a library."""

import ast
import re
from pathlib import Path

from translate.workers.statements import is_main_guard, names_read


def runs_something(tree: ast.Module) -> bool:
    functions = {each.name for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    calls = (each.value for each in tree.body if isinstance(each, ast.Expr | ast.Assign))
    makes_tensors = any(re.match(r"torch\.rand", ast.unparse(each)) for each in calls if isinstance(each, ast.Call))
    called = (each.value.func for each in tree.body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call))
    return (
        makes_tensors
        or any(names_read(each) & functions for each in called)
        or any(name.startswith(("test", "main")) for name in functions)
        or any(map(is_main_guard, tree.body))
    )


def may_have_calls(file: Path) -> bool:
    """Whether the file, or one beside it, is worth running."""
    tests = (each for each in file.parent.glob("*.py") if re.match(r"test_|bench|example|main|.*_test$", each.stem))
    return runs_something(ast.parse(file.read_bytes())) or any(each != file for each in tests)
