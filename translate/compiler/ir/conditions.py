"""A condition of `--assume`, as the output checks it. Only what was parsed is printed, and never the user's text."""

import ast
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from translate.core import assumptions

_LARGEST_EXPONENT = 64


@dataclass(frozen=True)
class Condition:
    tree: ast.expr = field(compare=False)
    text: str
    arrays: tuple[str, ...]
    integers: tuple[str, ...]
    optional: tuple[str, ...] = ()  # if one of these is None, it says nothing of the call

    @property
    def names(self) -> tuple[str, ...]:
        return *self.arrays, *self.integers

    def axes(self) -> list[tuple[str, int]]:
        """Each array with an axis whose size it reads."""
        return [found for node in ast.walk(self.tree) if (found := axis_of(node))]

    def arguments(self, values: Mapping[str, str] | None = None) -> list[str]:
        """Those of `require_sizes`. `values` has host code for the names that are spelled otherwise there."""
        test = " or ".join([*(f"{name} is None" for name in self.optional), self.text])
        keywords = [f"{name}={(values or {}).get(name, name)}" for name in self.names]
        return [json.dumps(self.text), f"lambda {', '.join(self.names)}: {test}", *keywords]


def read_conditions(texts: Collection[str]) -> list[Condition]:
    """Without those that can be about no call, such as one that names nothing."""
    found = (_read(assumptions.parsed(text)) for text in assumptions.Assumptions(tuple(texts)).conditions)
    return list(dict.fromkeys(filter(None, found)))


def _read(tree: ast.expr) -> Condition | None:
    of_arrays: list[ast.Name] = []
    functions: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name() as array, "shape" | "size" | "numel"):
                of_arrays.append(array)
            case ast.Call(ast.Name("len") as function, [ast.Name() as array]):
                of_arrays.append(array)
                functions.append(function)
            case ast.Attribute() | ast.Call(ast.Name()):
                return None
            case ast.BinOp(_, ast.Pow(), exponent) if not _is_small(exponent):
                return None
    others = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in (*of_arrays, *functions))
    arrays = tuple(dict.fromkeys(each.id for each in of_arrays))
    integers = tuple(dict.fromkeys(each.id for each in others))
    if not (arrays or integers) or set(arrays) & set(integers):
        return None
    return Condition(tree, ast.unparse(tree), arrays, integers)


def _is_small(exponent: ast.expr) -> bool:
    match exponent:
        case ast.Constant(int(value)):
            return value <= _LARGEST_EXPONENT
    return isinstance(exponent, ast.Name)


def axis_of(node: ast.AST) -> tuple[str, int] | None:
    """The array and the axis, if it is the size of one."""
    match node:
        case ast.Call(ast.Name("len"), [ast.Name(array)]):
            return array, 0
        case ast.Subscript(ast.Attribute(ast.Name(array), "shape"), axis):
            number = _literal(axis)
        case ast.Call(ast.Attribute(ast.Name(array), "size"), [axis]):
            number = _literal(axis)
        case _:
            return None
    return None if number is None else (array, number)


def _literal(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None
