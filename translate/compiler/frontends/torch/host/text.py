"""Small pieces of Python text."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any

from translate.compiler.frontends.torch.tracing.checks import Code, quoted
from translate.compiler.ir.host_code import call, use
from translate.compiler.ir.module import MARK
from translate.core.failure import Failure


def statement(
    before: str, arguments: Sequence[str], unit: str, depth: int, ends: tuple[str, str] = ("(", ")")
) -> list[str]:
    """The lines of a call that is to stand so many levels deep, without that indent."""
    margin = unit * depth
    return [line.removeprefix(margin) for line in call(before, list(arguments), margin, unit, ends).split("\n")]


def words(lines: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+", " ".join(lines)))


def targets(names: Sequence[str]) -> str:
    """The left side of an assignment that unpacks a sequence."""
    return ", ".join(names) if len(names) > 1 else f"({names[0]},)"


def variables_in(lines: Iterable[str]) -> set[str]:
    tree = ast.parse("\n".join(lines).replace(MARK, ""))
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def literal(value: Any) -> str:
    """Code that makes the value."""
    if isinstance(value, Code):
        return value.text
    if type(value) in (tuple, list):
        items = ", ".join(literal(each) for each in value)
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if type(value).__module__ == "torch.return_types":
        return f"{use('torch')}.return_types.{type(value).__name__}({literal(tuple(value))})"
    if type(value) is dict:
        return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if type(value) not in (type(None), bool, int, float, str):
        raise Failure(
            "T103",
            f"a result of type {type(value).__name__} is not supported; return tensors, in tuples, lists or dicts",
        )
    return quoted(value)
