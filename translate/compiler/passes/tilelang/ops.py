"""Rewrites the tile ops that TileLang lacks in terms of sums, extremes and elementwise steps."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import with_blocks
from translate.compiler.passes.tilelang.helpers import REDUCTIONS, SCANS

Combine = Callable[[Sequence[ir.Expr], Sequence[ir.Expr]], Sequence[ir.Expr]]
_BYTE = dtypes.named("uint8")


def lower_tile_ops(program: ir.Program, has_cumsum: bool = True) -> ir.Program:
    def lower(function: ir.Function) -> ir.Block:
        return walk.map_statements(function.body, _Lowering(has_cumsum).statement)

    return walk.map_bodies(program, lower)


def widened(dtype: ir.Expr) -> ir.Expr:
    """The dtype to work in, which has at least 32 bits."""
    narrow = {name for name in dtypes.choices(dtype) if dtypes.bits(name) < 32}
    if not narrow:
        return dtype
    wide = set(dtypes.choices(dtype)) - narrow
    wide |= {"float32" if name in dtypes.FLOATS else "int32" for name in narrow}
    if len(wide) == 1:
        return dtypes.named(wide.pop())
    return build.op("widened", (dtype,), ir.DType(tuple(sorted(wide))))


def is_integer_to_half(source: ir.Expr, dtype: ir.Expr) -> bool:
    """TileLang's own conversion would round towards zero, or not compile."""
    return dtypes.always(source, *dtypes.INTEGERS) and dtypes.may_be(dtype, *dtypes.HALVES)


def _reduced(name: str, value: ir.Expr, axis: int, keepdims: bool = True) -> ir.Op:
    shape = build.reduced_shape(build.shape_of(value), axis, keepdims)
    return build.op(name, (value,), ir.Tile(dtypes.of(value), shape), axis=axis, keepdims=keepdims)


def _positions(value: ir.Expr, axis: int) -> ir.Expr:
    shape = build.shape_of(value)
    return build.along(build.arange(shape[axis]), axis, len(shape))


def _any_nan(value: ir.Expr, axis: int) -> ir.Expr:
    count = _reduced("reduce_max", build.cast(build.elementwise("isnan", value), dtypes.INT32), axis)
    return build.elementwise("gt", count, static.ZERO)


def _unsigned(dtype: ir.Expr) -> ir.Expr:
    if isinstance(name := static.literal(dtype), str):
        return dtypes.named(f"uint{max(dtypes.bits(name), 8)}")
    return build.op("unsigned", (dtype,), ir.DType(dtypes.UNSIGNED))


def _bitcast(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    return build.op("bitcast", (value, dtype), ir.Tile(dtype, build.shape_of(value)))


def _part(value: ir.Expr, place: Sequence[ir.Expr], box: build.Shape) -> ir.Expr:
    return build.op("extract", (value, static.pack(place), static.pack(box)), ir.Tile(dtypes.of(value), box))


class _Lowering:
    def __init__(self, has_cumsum: bool) -> None:
        self.has_cumsum = has_cumsum
        self.numbers = itertools.count()
        self.before: list[ir.Stmt] = []

    def statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        self.before = []
        head = walk.rewrite(walk.header(statement), self._rule)
        located = [replace(each, location=statement.location) for each in self.before]
        return [*located, with_blocks(head, walk.blocks(statement))]

    def _hold(self, base_name: str, value: ir.Expr, copy: bool = False) -> ir.Name:
        """A variable that holds the value. With `copy` it is a new one, which may be changed."""
        if isinstance(value, ir.Name) and not copy:
            return value
        name = ir.Name(f"{base_name}#op{next(self.numbers)}", value.type)
        self.before.append(ir.Assign(name, value))
        return name

    def _rule(self, node: Any) -> Any:
        if buffers.is_op(node, "to_bytes", "from_bytes"):
            return self._to_bytes(node) if node.name == "to_bytes" else self._from_bytes(node)
        if buffers.is_op(node, "dot"):
            return self._product(node)
        if not buffers.is_op(node, *REDUCTIONS, *SCANS):
            return node
        if node.name in ("reduce", "scan"):
            return self._custom(node)
        value = node.args[0]
        axis = node.option("axis")
        if axis is None:  # over every axis
            for axis in reversed(range(len(build.shape_of(value)))):
                step = _reduced(node.name, value, axis, keepdims=False)
                value = self._rule(replace(step, options=(*step.options, *node.options)))
            return value
        if node.name in ("argmax", "argmin"):
            return build.reshape(self._arg_extreme(node, self._hold("values", value), axis), build.shape_of(node))
        if node.option("propagate_nan") and dtypes.may_be(dtypes.of(value), *dtypes.FLOATS):
            value = self._hold("values", value)
            nan = build.full((), static.const(float("nan")), dtypes.of(value))
            best = build.where(_any_nan(value, axis), nan, _reduced(node.name, value, axis))
            return build.reshape(best, build.shape_of(node))
        if node.option("nan_if_all"):
            return self._nan_if_all(node, self._hold("values", value), axis)
        is_native_scan = self.has_cumsum and _is_native_scan(node)
        if node.name in ("prod", "cumprod") or (node.name == "cumsum" and not is_native_scan):
            name = "add" if node.name == "cumsum" else "mul"
            return self._by_doubling(node, [value], axis, lambda a, b: [build.elementwise(name, a[0], b[0])])[0]
        return node

    def _nan_if_all(self, op: ir.Op, value: ir.Expr, axis: int) -> ir.Expr:
        """Where all are NaN, each extreme keeps its start, and so the least is above the greatest."""
        is_max = op.name == "reduce_max"
        keepdims = bool(op.option("keepdims"))
        best = self._hold("best", _reduced(op.name, value, axis, keepdims), copy=True)
        opposite = _reduced("reduce_min" if is_max else "reduce_max", value, axis, keepdims)
        nan = build.full((), static.const(float("nan")), dtypes.of(value))
        mended = build.where(build.elementwise("gt" if is_max else "lt", opposite, best), nan, best)
        if build.shape_of(best):
            return mended
        start = static.const(-math.inf if is_max else math.inf)
        self.before.append(ir.If(build.elementwise("eq", best, start), (ir.Assign(best, mended),)))
        return best

    def _product(self, op: ir.Op) -> ir.Expr:
        """Leaves products of two matrices, each with an accumulator."""
        shape = build.shape_of(op)
        dtype = dtypes.of(op)
        if len(op.args) == 2:
            total = build.full(shape, static.ZERO, widened(dtype))
            return build.cast(self._product(replace(op, args=(*op.args, total), type=total.type)), dtype)
        if len(shape) == 2:
            return op

        def multiply(*args: ir.Expr) -> ir.Expr:
            matrices = tuple(build.reshape(arg, build.shape_of(arg)[1:]) for arg in args)
            return build.reshape(replace(op, args=matrices, type=matrices[2].type), (static.ONE, *shape[1:]))

        if static.is_one(shape[0]):
            return multiply(*op.args)
        args = [
            self._hold("left", op.args[0]),
            self._hold("right", op.args[1]),
            self._hold("products", op.args[2], copy=True),
        ]
        batch = ir.Name(f"batch#op{next(self.numbers)}", buffers.INDEX)
        place = (batch, static.ZERO, static.ZERO)
        product = multiply(*(_part(arg, place, (static.ONE, *build.shape_of(arg)[1:])) for arg in args))
        update = ir.Assign(args[2], build.op("insert", (args[2], static.pack(place), product), op.type))
        self.before.append(ir.For(batch, static.ZERO, shape[0], static.ONE, (update,)))
        return args[2]

    def _arg_extreme(self, op: ir.Op, value: ir.Expr, axis: int) -> ir.Expr:
        size = build.shape_of(value)[axis]
        wins = build.elementwise("eq", value, _reduced(f"reduce_{op.name.removeprefix('arg')}", value, axis))
        is_float = dtypes.may_be(dtypes.of(value), *dtypes.FLOATS)
        if is_float and op.option("propagate_nan"):
            wins = build.where(_any_nan(value, axis), build.elementwise("isnan", value), wins)
        first = _reduced("reduce_min", build.where(wins, _positions(value, axis), size), axis)
        return build.elementwise("mod", first, size) if is_float else first  # if all are NaN, none wins

    def _custom(self, op: ir.Op) -> ir.Expr:
        given, axis, function = op.args
        values = list(given.args) if isinstance(given, ir.Op) and given.name == "tuple" else [given]

        def combine(a: Sequence[ir.Expr], b: Sequence[ir.Expr]) -> list[ir.Expr]:
            if not isinstance(op.type, ir.Tuple):
                return [ir.Call(function, (*a, *b), b[0].type)]
            call = ir.Call(function, (*a, *b), ir.Tuple(tuple(each.type for each in b)))
            return [build.item(call, position, each.type) for position, each in enumerate(b)]

        results = self._by_doubling(op, values, static.literal(axis), combine)
        return static.pack(results) if isinstance(op.type, ir.Tuple) else results[0]

    def _by_doubling(self, op: ir.Op, values: list[ir.Expr], axis: int, combine: Combine) -> list[ir.Expr]:
        """Each step combines every element with the one at twice the distance. A reduction is the last of a scan."""
        totals = [self._hold("running", value, copy=True) for value in values]
        shape = build.shape_of(totals[0])
        position = _positions(totals[0], axis)
        reverse = dict(op.options).get("reverse", static.FALSE)
        level, distance = (
            ir.Name(f"{base_name}#op{next(self.numbers)}", buffers.INDEX) for base_name in ("level", "distance")
        )
        before = self.before
        self.before = []
        self.before.append(ir.Assign(distance, build.elementwise("lshift", static.ONE, level)))
        back = build.elementwise("sub", shape[axis], distance)
        shift = _either(reverse, distance, back)
        has_partner = _either(
            reverse, build.elementwise("lt", position, back), build.elementwise("ge", position, distance)
        )
        earlier = [self._hold("earlier", build.op("rolled", (each, shift), each.type, axis=axis)) for each in totals]
        pairs = zip(combine(earlier, totals), totals, strict=True)
        updated = [self._hold("combined", build.where(has_partner, new, old)) for new, old in pairs]
        body = (*self.before, *map(ir.Assign, totals, updated))
        levels = build.op("log2_of", (shape[axis],), ir.Number("int"))
        self.before = [*before, ir.For(level, static.ZERO, levels, static.ONE, body)]
        if op.name in SCANS:
            return list(totals)
        box = build.reduced_shape(shape, axis, keepdims=True)
        last: list[ir.Expr] = [static.ZERO] * len(box)
        last[axis] = static.integer("sub", shape[axis], static.ONE)
        result = build.reduced_shape(shape, axis, bool(op.option("keepdims")))
        return [build.reshape(_part(total, last, box), result) for total in totals]

    def _to_bytes(self, op: ir.Op) -> ir.Expr:
        value = op.args[0]
        bits = build.expand(_bitcast(value, _unsigned(dtypes.of(value))), [1])
        width = static.integer("floordiv", build.shape_of(op)[0], build.shape_of(value)[0])
        parts = build.cast(build.elementwise("rshift", bits, _shifts(width, dtypes.of(bits))), _BYTE)
        return build.reshape(parts, build.shape_of(op))

    def _from_bytes(self, op: ir.Op) -> ir.Expr:
        value, dtype = op.args
        count = build.shape_of(op)[0]
        unsigned = _unsigned(dtype)
        width = static.integer("floordiv", build.shape_of(value)[0], count)
        parts = build.cast(build.reshape(value, (count, width)), unsigned)
        shifted = build.elementwise("lshift", parts, _shifts(width, unsigned))
        return _bitcast(_reduced("sum", shifted, axis=1, keepdims=False), dtype)


def _either(flag: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    known = static.literal(flag)
    if known is None:
        return ir.Op("select", (flag, a, b), a.type)
    return a if known else b


def _shifts(width: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    return build.cast(build.elementwise("mul", build.arange(width), static.const(8)), dtype)


def _is_native_scan(op: ir.Op) -> bool:
    return len(static.squeezed(build.shape_of(op))) <= 2
