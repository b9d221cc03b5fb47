"""A kernel's values, each of which knows the tile axes that it varies along."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from translate.compiler.graph.index import Axis
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


@dataclass(frozen=True)
class Value:
    expr: ir.Expr
    axes: tuple[Axis, ...] = ()  # in the order of the kernel's tiles


Operand = Value | ir.Expr | bool | int | float


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    return Value(operand if isinstance(operand, ir.Expr) else static.const(operand))


class Tiles:
    """The axes that a block covers many elements of, each with the name of its tile size."""

    def __init__(self, sizes: dict[Axis, ir.Name]) -> None:
        self.sizes = sizes

    def __contains__(self, axis: object) -> bool:
        return axis in self.sizes

    def shape(self, axes: Sequence[Axis]) -> build.Shape:
        return tuple(self.sizes[axis] for axis in axes)

    def ordered(self, axes: Sequence[object]) -> tuple[Axis, ...]:
        """Those of the axes that are tiled, in the order of the kernel's tiles."""
        return tuple(axis for axis in self.sizes if axis in axes)

    def laid(self, value: Value, axes: Sequence[Axis]) -> ir.Expr:
        """The value, with an axis of size 1 for each of these that it lacks. A scalar stays one."""
        if not value.axes:
            return value.expr
        order = [value.axes.index(axis) for axis in axes if axis in value.axes]
        turned = value.expr if order == sorted(order) else build.permute(value.expr, order)
        return build.expand(turned, [n for n, axis in enumerate(axes) if axis not in value.axes])

    def spread(self, value: Value, axes: Sequence[Axis], dtype: str) -> ir.Expr:
        """The value, cast and broadcast to a whole tile of these axes."""
        return build.broadcast(build.cast(self.laid(value, axes), dtypes.named(dtype)), self.shape(axes))

    def full(self, axes: Sequence[Axis], number: float, dtype: str) -> Value:
        return Value(build.full(self.shape(axes), static.const(number), dtypes.named(dtype)), tuple(axes))

    def op(self, name: str, *operands: Operand, **options: Any) -> Value:
        values = list(map(as_value, operands))
        axes = self.ordered([axis for value in values for axis in value.axes])
        args = [self.laid(value, axes) for value in values]
        if name == "where":
            return Value(build.where(*args), axes)
        is_index = name in ("add", "mul") and dtypes.always(build.operand_dtype(*args), "int32") and not options
        if is_index:
            return Value(build.index(name, *args), axes)
        return Value(static.fold(build.elementwise(name, *args, **options)), axes)

    def cast(self, operand: Operand, dtype: str, **options: Any) -> Value:
        value = as_value(operand)
        return Value(build.cast(value.expr, dtypes.named(dtype), **options), value.axes)

    def reduce(self, name: str, value: Value, axes: Sequence[Axis], **options: Any) -> Value:
        """Reduces along those of the axes that the value has."""
        for axis in reversed(self.ordered([axis for axis in axes if axis in value.axes])):
            rest = tuple(each for each in value.axes if each != axis)
            kind = ir.Tile(dtypes.of(value.expr), self.shape(rest))
            value = Value(build.op(name, (value.expr,), kind, axis=value.axes.index(axis), **options), rest)
        return value
