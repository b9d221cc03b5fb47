"""Keeps sizes and integer arguments typed where Triton would take them for constants.

Triton compiles a kernel for each integer argument that equals 1, and that argument is then a Python number: it has no
dtype, never wraps, and takes the dtype of whatever it meets. Beside a wide tensor that makes no difference.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import effect, is_elementwise

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = ("add", "sub", "mul", "min", "max", "positive_div", "positive_mod", "positive_cdiv")
_ASSIGNING_HELPERS = ("cdiv", "floordiv", "mod")  # they assign their first operand, which makes a tensor of it
_LONGEST_TARGET = 49  # characters, so that an assignment of several names fits a line
_QUOTIENTS = ("positive_div", "positive_cdiv")  # of 1, by a constant, they are 1 or 0


def settle_ones(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _settle)


def _settle(function: ir.Function) -> ir.Block:
    numbers = [each.name for each in function.parameters if function.launch and _may_be_integer(each.name.type)]
    typed = {each.id for each in numbers if isinstance(each.type, ir.Tuple)} | walk.assigned(function.body)

    def note(value: ir.Expr) -> ir.Expr:
        typed.update(walk.names(value))
        return value

    candidates = {each.id for each in numbers} - typed
    _Uses(lambda node: _is_size(node) or _is_named(node, candidates), note).visit(function.body)
    plain = candidates - typed
    body = _Uses(lambda node: _is_size(node) or _is_named(node, plain), _as_tensor).visit(function.body)
    used = walk.names(body)
    return (*_as_scalars([each for each in numbers if each.id in used - plain]), *body)


def _as_scalars(variables: list[ir.Name]) -> Iterator[ir.Stmt]:
    rows: list[list[ir.Name]] = []
    for name in variables:
        if not rows or sum(len(each.id) + 2 for each in (*rows[-1], name)) > _LONGEST_TARGET:
            rows.append([])
        rows[-1].append(name)
    for row in rows:
        names = static.pack(row) if len(row) > 1 else row[0]
        yield ir.Assign(names, build.op("as_scalars", (names,), names.type))


def _may_be_integer(kind: ir.Type) -> bool:
    if isinstance(kind, ir.Tuple):
        return any(map(_may_be_integer, kind.items))
    # An annotation fixes the dtype of an int64.
    return isinstance(kind, ir.Tile) and dtypes.may_be(kind.dtype, "int32")


def _is_size(node: Any) -> bool:
    return isinstance(node, ir.Op) and node.name == "shape" and dtypes.of(node) != dtypes.INT64


def _is_named(node: Any, names: set[str]) -> bool:
    return isinstance(node, ir.Name) and node.id in names


def _as_tensor(value: ir.Expr) -> ir.Expr:
    if isinstance(value, ir.Op) and value.option("raw"):  # it is only compared, for a mask
        return value
    return build.op("scalar_cast", (value, dtypes.of(value)), value.type)


class _Uses:
    """Passes each value that may be a constant 1 through `change`, where its use needs a tensor."""

    def __init__(self, is_argument: Callable[[Any], bool], change: Callable[[ir.Expr], ir.Expr]) -> None:
        self._is_argument = is_argument
        self._change = change

    def visit(self, node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(self.visit, node))
        if not isinstance(node, ir.Node):
            return node
        if self._may_be_constant(node):
            return self._change(node)  # type: ignore[arg-type]
        if isinstance(node, ir.Assign) and isinstance(node.target, ir.Name) and self._may_be_constant(node.value):
            return node
        if isinstance(node, ir.Assign) and getattr(node.value, "name", "") == "tuple":
            return replace(node, value=self._with_free_operands(node.value))
        if isinstance(node, ir.For):
            start, stop = self._free(node.start), self._free(node.stop)
            return replace(node, start=start, stop=stop, step=self.visit(node.step), body=self.visit(node.body))
        if isinstance(node, ir.Op) and node.name == "cast" and self._may_be_constant(node.args[0]):
            return replace(node, name="scalar_cast")
        if isinstance(node, ir.Op) and effect(node.name) == "atomic":
            return _with_typed_mask(walk.map_children(node, self.visit))
        if isinstance(node, ir.Op) and self._takes_constants(node):
            return self._with_free_operands(node)
        return walk.map_children(node, self.visit)

    def _free(self, value: ir.Expr) -> ir.Expr:
        return value if self._may_be_constant(value) else self.visit(value)

    def _with_free_operands(self, op: Any) -> ir.Expr:
        return replace(op, args=tuple(map(self._free, op.args)))

    def _may_be_constant(self, node: Any) -> bool:
        if isinstance(node, ir.Op) and node.name in _QUOTIENTS and static.is_static(node.args[1]):
            return self._may_be_constant(node.args[0])
        return self._is_argument(node)

    def _takes_constants(self, op: ir.Op) -> bool:
        if op.name == "scalar_cast":
            return True
        if op.name in _COMPARISONS:
            return any(map(self._is_tensor, op.args))
        if op.name in _ASSIGNING_HELPERS:
            return all(static.is_static(each) or dtypes.always(dtypes.of(each), "int32") for each in op.args)
        return op.name in _ARITHMETIC and any(
            self._is_tensor(each) and _is_wide(each) and not self._may_be_constant(each) for each in op.args
        )

    def _is_tensor(self, value: ir.Expr) -> bool:
        """Once its own operands are settled."""
        if self._may_be_constant(value) or not isinstance(value.type, ir.Tile):
            return False
        if isinstance(value, ir.Op) and is_elementwise(value.name):
            return not all(map(static.is_static, value.args))
        return not (isinstance(value, ir.Op) and value.name in ("stride", "select", "item"))


def _with_typed_mask(atomic: ir.Op) -> ir.Op:
    """A test of sizes alone may be a Python bool, which loads and stores take, and atomics do not."""
    mask = dict(atomic.options).get("mask")
    if not mask or build.shape_of(mask) or not walk.ops(mask, "shape"):
        return atomic
    if any(isinstance(each.type, ir.Tile) for each in walk.find(mask, ir.Name)):
        return atomic
    typed = build.op("scalar_cast", (mask, dtypes.BOOL), mask.type)
    return replace(atomic, options=tuple((dict(atomic.options) | {"mask": typed}).items()))


def _is_wide(value: ir.Expr) -> bool:
    return dtypes.always(dtypes.of(value), "int32", "int64", "float32", "float64")
