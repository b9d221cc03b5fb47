"""Chooses the size of the tile that holds an axis. TileLang allows any, and the IR only powers of two.

A size that comes from the shape of a tensor, or that the file or an example shows not to be a power of two, is rounded
up and masked. Any other is a tuning knob. It is left as it is, and the target's compiler rejects an odd value.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.tilelang.parameters import Parameters
from translate.compiler.frontends.tilelang.values import Host, Value, as_number
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.compiler.ir.host_code import use

ROUNDED = "rounded"  # stands for the value of a function that gives powers of two


class _Size(NamedTuple):
    extent: ir.Expr  # as it was first spelled
    tile: ir.Expr


class Sizes:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters, self._algebra = parameters, parameters.algebra
        self._known: list[tuple[ir.Expr, _Size]] = []  # each with its normal form first

    def extent(self, value: Value) -> ir.Expr:
        """A size in its one spelling, so that equal sizes compare equal."""
        return self._entry(as_number(value)).extent

    def tile(self, extent: ir.Expr) -> ir.Expr:
        return self._entry(extent).tile

    def is_padded(self, extent: ir.Expr) -> bool:
        return self.tile(extent) != self.extent(extent)

    def _entry(self, value: ir.Expr) -> _Size:
        if not static.is_static(value):
            raise Unsupported("the size of a buffer or of a parallel loop has to be known at compile time")
        size, normal = static.resolve(value), self._algebra.expr(self._algebra.poly(value))
        self._parameters.note_integer(size)
        if self.is_power(size):  # a padded one may be the extent of an empty loop
            self._parameters.note_count(size, is_tile_size=True)
        if static.is_one(normal):
            return _Size(static.ONE, static.ONE)
        for form, entry in self._known:
            if form == normal:
                return entry
        entry = _Size(size, size if self.is_power(size) else self._rounded(size))
        self._known.append((normal, entry))
        return entry

    def _rounded(self, size: ir.Expr) -> ir.Expr:
        if isinstance(size, ir.Const):
            return static.const(1 << max(size.value - 1, 0).bit_length())
        text = f"{use('next_power_of_2')}({self._parameters.text(size)})"
        words = dict.fromkeys(name.id for name in _names(size))
        wish = "_".join([*list(words)[:2], "padded"])
        padded = as_number(self._parameters.host(text, wish, kind="int", candidates=(ROUNDED,)))
        self._parameters.note_count(padded, is_tile_size=True)
        return padded

    def is_power(self, size: Value) -> bool:
        if isinstance(size, Host):
            return self._host_is_power(size, size.wish)
        if isinstance(size, ir.Const):
            return not isinstance(size.value, int) or is_power_of_two(size.value)
        if isinstance(size, ir.Name):
            host = self._parameters.hosts.get(size.id)
            return host is not None and self._host_is_power(host, size.id)
        if isinstance(size, ir.Op) and size.name in ("mul", "floordiv", "min", "max", "select", "lshift"):
            return all(map(self.is_power, size.args[:1] if size.name == "lshift" else size.args[-2:]))
        return size == ROUNDED

    def _host_is_power(self, host: Host, name: str) -> bool:
        lessons = self._parameters.lessons
        if host.meaning is not None:
            return self.is_power(host.meaning)
        if name in lessons.unpadded:
            return True
        is_knob = name not in lessons.dimensions and all(map(is_power_of_two, lessons.given.get(host.text, ())))
        return (is_knob if host.is_given else bool(host.candidates)) and all(map(self.is_power, host.candidates))


def _names(size: ir.Expr) -> Iterator[ir.Name]:
    if isinstance(size, ir.Name):
        yield size
    elif isinstance(size, ir.Op):
        for arg in size.args:
            yield from _names(arg)


def given_integers(source: SourceFile, calls: Sequence[str]) -> dict[str, set[int]]:
    """The whole numbers that the file or these calls anywhere give to each name."""
    roots = [source.module, *(cst.parse_expression(f"({call}\n)") for call in calls)]
    functions = {node.name.value: node for node in source.find(cst.FunctionDef) if isinstance(node, cst.FunctionDef)}

    def given() -> Iterator[tuple[str, cst.CSTNode | None]]:
        for node in (node for root in roots for node in descendants(root)):
            match node:
                case cst.Param(name=cst.Name(name), default=value) | cst.Arg(keyword=cst.Name(name), value=value):
                    yield name, value
                case cst.Assign(targets=[cst.AssignTarget(cst.Name(name))], value=value):
                    yield name, value
                case cst.Assign(targets=[cst.AssignTarget(cst.Tuple(names))], value=cst.Tuple(values)):
                    yield from ((source.code(n.value), v.value) for n, v in zip(names, values, strict=False))
                case cst.DictElement(key=cst.SimpleString() as key):
                    yield str(key.evaluated_value), node.value
                case cst.Call(func=cst.Name(name)) if name in functions:
                    pairs = zip(functions[name].params.params, node.args, strict=False)
                    yield from ((param.name.value, arg.value) for param, arg in pairs if not arg.keyword)

    found: dict[str, set[int]] = {}
    for name, value in given():
        found.setdefault(name, set()).update(_integers(value))
    return found


def _integers(node: cst.CSTNode | None) -> list[int]:
    if isinstance(node, cst.List | cst.Tuple):
        return [number for each in node.elements for number in _integers(each.value)]
    number = _integer(node)
    return [] if number is None else [number]


def _integer(node: cst.CSTNode | None) -> int | None:
    """The value of a literal, or of arithmetic on literals."""
    match node:
        case cst.Integer():
            return node.evaluated_value
        case cst.UnaryOperation():
            operands = [_integer(node.expression)]
        case cst.BinaryOperation():
            operands = [_integer(node.left), _integer(node.right)]
        case _:
            return None
    name = constants.OPERATORS.get(type(node.operator))
    if name is None or None in operands:
        return None
    number = static.literal(ir.Op(name, tuple(map(static.const, operands)), ir.Number("int")))
    return number if type(number) is int else None


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0
