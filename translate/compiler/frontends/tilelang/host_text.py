"""TileLang's names, and a kernel's expressions, as host code."""

import ast
import json
import math
from collections.abc import Mapping

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK
from translate.core.resources import rules

_WORDS = {"pow": "**", "logical_and": "and", "logical_or": "or", "not": "not "}
_CALLS = {"min": "min", "max": "max", "abs": "abs", "to_int": "int", "to_float": "float"}


def counterpart(name: str) -> str:
    """What host code has in place of one of the toolkit's names, if anything."""
    table, (owner, _, last) = rules("tilelang"), name.rpartition(".")
    enumeration = owner.rpartition(".")[2]
    if enumeration in table["enums"]["names"]:
        return use(f"{enumeration}.{last}") if enumeration in table["host"] else f'"{last}"'
    if owner == "T" and last in table["dtypes"]:
        return use(f"dtypes.{last}")
    if owner == "T" and last.startswith(tuple(table["refused_dtypes"])):
        return f'{use("DTypeName")}("{last}")'
    piece = table["host"].get(name if owner == "T" and last not in table["enums"]["names"] else last, "")
    return use(piece) if piece else "object" * (last in table["enums"]["names"])


def is_value(name: str) -> bool:
    """Whether one of the toolkit's names is a dtype or a member whose counterpart has the same attributes."""
    return (
        counterpart(name)
        .lstrip(MARK)
        .startswith(("dtypes.", f"DTypeName{MARK}(", "GemmWarpPolicy.", "TensorSupplyType."))
    )


def operand(text: str) -> str:
    """In parentheses, unless it needs none."""
    node = ast.parse(text.replace(MARK, "").strip(), mode="eval").body
    return text if isinstance(node, ast.Name | ast.Constant | ast.Call | ast.Attribute | ast.Subscript) else f"({text})"


def tidied(text: str) -> str:
    """Without needless parentheses."""
    return text if MARK in text else ast.unparse(ast.parse(text, mode="eval"))


def tuple_of(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def of(value: ir.Expr, arguments: Mapping[str, str]) -> str:
    """An expression over a kernel's parameters, given the argument of each."""
    if isinstance(value, ir.Const):
        if isinstance(value.value, float) and not math.isfinite(value.value):
            return f'float("{value.value}")'
        return json.dumps(value.value) if isinstance(value.value, str) else repr(value.value)
    if isinstance(value, ir.Name) and value.id in arguments:
        return arguments[value.id]
    if isinstance(value, ir.Op):
        args = [of(arg, arguments) for arg in value.args]
        if value.name in (*_CALLS, "cdiv"):
            return f"{_CALLS.get(value.name) or use('cdiv')}({', '.join(args)})"
        args = list(map(operand, args))
        if value.name in ("select", "is_none"):
            return f"{args[0]} is None" if value.name == "is_none" else f"{args[1]} if {args[0]} else {args[2]}"
        if symbol := _WORDS.get(value.name) or rules("ops")[value.name].get("operator"):
            return f" {symbol} ".join(args) if len(args) == 2 else symbol + args[0]
    raise Unsupported("a function of the host is given a value that only the kernel has")
