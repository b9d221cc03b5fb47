"""Constructors for run-time expressions. They work out types, and skip steps that change nothing."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.core.resources import rules

Shape = tuple[ir.Expr, ...]


def op(name: str, args: Iterable[ir.Expr], kind: ir.Type, /, **options: Any) -> ir.Op:
    """Options that are None or False are left out."""
    given = []
    for key, value in options.items():
        if value is not None and value is not False:
            given.append((key, value if isinstance(value, ir.Expr) else static.const(value)))
    return ir.Op(name, tuple(args), kind, tuple(given))


def shape_of(value: ir.Expr) -> Shape:
    return value.type.shape if isinstance(value.type, ir.Tile) else ()


def broadcast_shape(*shapes: Shape) -> Shape:
    sizes = []
    for column in itertools.zip_longest(*(reversed(shape) for shape in shapes), fillvalue=static.ONE):
        size, *others = static.squeezed(column) or (static.ONE,)
        for other in others:
            # Sizes that are spelled differently are equal, or one of them is 1.
            if not _covers(size, other):
                size = other if _covers(other, size) else static.integer("max", size, other)
        sizes.append(size)
    return tuple(reversed(sizes))


def _covers(size: ir.Expr, other: ir.Expr) -> bool:
    """Whether `other` is always either `size` or 1."""
    other = static.resolve(other)
    if isinstance(other, ir.Op) and other.name == "select" and all(_covers(size, side) for side in other.args[1:]):
        return True
    return static.is_one(other) or static.same(size, other)


def elementwise(name: str, *args: ir.Expr, **options: Any) -> ir.Expr:
    """A row of rules/ops.toml that has a `result`. The operands are broadcast and promoted."""
    result = rules("ops")[name]["result"]
    if all(static.is_static(arg) for arg in args):
        return ir.Op(name, args, ir.Number(_number_kind(name, result, args)))
    dtype = operand_dtype(*args)
    if result == "float":
        dtype = dtypes.to_float(dtype)
    elif result == "signed":
        dtype = dtypes.INT32 if dtypes.always(dtype, "bool") else dtype
    elif result == "bool":
        dtype = dtypes.BOOL
    return op(name, args, ir.Tile(dtype, broadcast_shape(*map(shape_of, args))), **options)


def operand_dtype(*args: ir.Expr) -> ir.Expr:
    if len(args) == 1:
        return dtypes.of(args[0])
    return dtypes.promote(dtypes.operand(args[0]), dtypes.operand(args[1]))


def dtype_of_numbers(op: ir.Op) -> ir.Expr | None:
    """The dtype that the plain numbers among a run-time op's operands take. None if it has no such operands."""
    if not isinstance(op.type, ir.Tile):
        return None
    if op.name in ("full", "where"):
        return op.type.dtype
    has_number = any(map(static.is_static, op.args))
    return operand_dtype(*op.args) if is_elementwise(op.name) and has_number else None


def _number_kind(name: str, result: str, args: Sequence[ir.Expr]) -> str:
    if result in ("bool", "float"):
        return result
    kinds = {arg.type.kind if isinstance(arg.type, ir.Number) else "any" for arg in args}
    if kinds == {"bool"} and name in ("and", "or", "xor"):
        return "bool"
    if "float" in kinds:
        return "float"
    return "any" if "any" in kinds else "int"


def index(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """Addition or multiplication of indices, without the zeros and ones."""
    neutral = static.ZERO if name == "add" else static.ONE
    if neutral in (a, b):
        return b if a == neutral else a
    if name == "mul" and static.ZERO in (a, b):
        return static.ZERO
    return static.fold(elementwise(name, a, b))


def cdiv_by_floor(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """`-(-a // b)`, which rounds up whatever the signs."""
    quotient = elementwise("floordiv", elementwise("neg", a), b)
    return elementwise("neg", quotient)


def all_of(conditions: Iterable[ir.Expr]) -> ir.Expr | None:
    result = None
    for condition in conditions:
        result = condition if result is None else elementwise("and", result, condition)
    return result


def negate(condition: ir.Expr) -> ir.Expr:
    if isinstance(condition, ir.Op):
        if condition.name == "not" and dtypes.always(dtypes.of(condition.args[0]), "bool"):
            return condition.args[0]
        opposite = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}.get(condition.name)
        # With a NaN about, only equality has an opposite.
        if opposite and (opposite in ("eq", "ne") or not dtypes.may_be(operand_dtype(*condition.args), *dtypes.FLOATS)):
            return ir.Op(opposite, condition.args, condition.type)
    return static.fold(elementwise("not", condition))


def cast(value: ir.Expr, dtype: ir.Expr, **options: Any) -> ir.Expr:
    if isinstance(value.type, ir.Number):
        return full((), value, dtype)
    if dtypes.equal(dtypes.of(value), dtype):
        return value
    return op("cast", (value, dtype), ir.Tile(dtype, shape_of(value)), **options)


def scaled(value: ir.Expr, scales: ir.Expr, axis: int) -> ir.Expr:
    """An operand of a block-scaled product. `axis` is its inner one, counted from the end."""
    return op("scaled", (value, scales), ir.Tile(dtypes.named("bfloat16"), shape_of(value)), axis=axis)


def full(shape: Shape, value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    return op("full", (static.pack(shape), value, dtype), ir.Tile(dtype, shape))


def number_in(value: ir.Expr) -> ir.Expr:
    """What a tile is filled with, or else the value itself."""
    return value.args[1] if isinstance(value, ir.Op) and value.name == "full" else value


def as_tile(value: ir.Expr) -> ir.Expr:
    return full((), value, dtypes.of(value)) if isinstance(value.type, ir.Number) else value


def arange(size: ir.Expr) -> ir.Expr:
    return op("arange", (static.ZERO, size), ir.Tile(dtypes.INT32, (size,)))


def where(condition: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    shape = broadcast_shape(shape_of(condition), shape_of(a), shape_of(b))
    return op("where", (condition, a, b), ir.Tile(operand_dtype(a, b), shape))


def reshape(value: ir.Expr, shape: Shape) -> ir.Expr:
    value = as_tile(value)
    if isinstance(value, ir.Op) and value.name in ("reshape", "expand"):
        value = value.args[0]
    if static.same_shape(shape_of(value), shape):
        return value
    return op("reshape", (value, static.pack(shape)), ir.Tile(dtypes.of(value), shape))


def expand(value: ir.Expr, new_axes: Sequence[int]) -> ir.Expr:
    """Adds axes of size 1, at these positions of the result."""
    if not new_axes:
        return value
    value = as_tile(value)
    sizes = iter(shape_of(value))
    rank = len(shape_of(value)) + len(new_axes)
    shape = tuple(static.ONE if axis in new_axes else next(sizes) for axis in range(rank))
    return op("expand", (value,), ir.Tile(dtypes.of(value), shape), axes=tuple(new_axes))


def along(vector: ir.Expr, axis: int, rank: int) -> ir.Expr:
    """Lays a vector along one axis of a tile of this rank."""
    return expand(vector, [other for other in range(rank) if other != axis])


def broadcast(value: ir.Expr, shape: Shape) -> ir.Expr:
    if static.same_shape(shape_of(value), shape):
        return value
    if not shape_of(value):
        scalar = value.args[1] if isinstance(value, ir.Op) and value.name == "full" else value
        return full(shape, scalar, dtypes.of(value))
    value = expand(value, range(len(shape) - len(shape_of(value))))
    return op("broadcast", (value, static.pack(shape)), ir.Tile(dtypes.of(value), shape))


def permute(value: ir.Expr, order: Sequence[int]) -> ir.Expr:
    if list(order) == sorted(order):
        return value
    shape = tuple(shape_of(value)[axis] for axis in order)
    return op("permute", (value, static.pack(map(static.const, order))), ir.Tile(dtypes.of(value), shape))


def item(values: ir.Expr, position: int | ir.Expr, kind: ir.Type) -> ir.Expr:
    if isinstance(position, int):
        if isinstance(values, ir.Op) and values.name == "tuple":
            return values.args[position]
        position = static.const(position)
    return op("item", (values, position), kind)


def extent(array: ir.Expr, which: str, axis: ir.Expr) -> ir.Expr:
    """An array's `shape` or `stride` along one axis."""
    assert isinstance(array.type, ir.Array)
    return op(which, (array, axis), ir.Tile(dtypes.named(array.type.index_dtype)))


def strided(memory: ir.Expr, offset: ir.Expr, shape: Shape, strides: Shape) -> ir.Expr:
    """An array within the memory of another, which has one axis."""
    return op("strided", (memory, offset, static.pack(shape), static.pack(strides)), memory.type)


def reduced_shape(shape: Shape, axis: int, keepdims: bool) -> Shape:
    return (*shape[:axis], *([static.ONE] if keepdims else []), *shape[axis + 1 :])
