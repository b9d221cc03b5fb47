"""Splits, reverses, sorts and counts a tile's elements, and reduces their bits."""

from collections.abc import Callable
from functools import partial

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.library.writing import Helper, Helpers, apply, cast

_VALUES_AT_ONCE = 256  # of a histogram
_LEAST_ROWS = 64  # of its product: with fewer, cuTile does not use Hopper's tensor cores


def _part(value: ir.Expr, index: int, size: ir.Expr) -> ir.Expr:
    """One run of `size` elements along the last axis."""
    box = (*build.shape_of(value)[:-1], size)
    place = static.pack([*[static.ZERO] * (len(box) - 1), static.const(index)])
    return build.op("extract", (value, place, static.pack(box)), ir.Tile(dtypes.of(value), box))


def _split(helpers: Helpers, op: ir.Op) -> ir.Expr:
    helper = helpers.begin("split", "The two halves of a last axis of 2.")
    pairs = helper.parameter("pairs", op.args[0])
    halves = (build.reshape(_part(pairs, index, static.ONE), build.shape_of(pairs)[:-1]) for index in range(2))
    return helper.call(static.pack(halves), op.type)


def _exchanged(value: ir.Expr, bits: ir.Expr, axis: int) -> ir.Expr:
    return build.op("exchanged", (value, bits), value.type, axis=axis)


def _flip(helpers: Helpers, op: ir.Op) -> ir.Expr:
    value, axis = op.args[0], op.option("axis")
    size = build.shape_of(value)[axis]
    return value if static.is_one(size) else _exchanged(value, apply("sub", size, 1), axis)


def _log2(size: ir.Expr) -> ir.Expr:
    return build.op("log2_of", (size,), ir.Number("int"))


def _sort(helpers: Helpers, op: ir.Op) -> ir.Expr:
    if static.is_one(build.shape_of(op)[-1]):
        return op.args[0]
    helper = helpers.begin("sort", "Along the last axis, by a bitonic network.")
    x = helper.parameter("x", op.args[0])
    descending = dict(op.options).get("descending", static.FALSE)
    if not isinstance(descending, ir.Const):
        descending = helper.parameter("descending", descending)
    return helper.call(_network(helper, x, None, descending, helpers.unrolls), op.type)


def _topk(helpers: Helpers, op: ir.Op) -> ir.Expr:
    if static.is_one(build.shape_of(op.args[0])[-1]):
        return op.args[0]
    helper = helpers.begin("topk", "The k largest along the last axis, in descending order, by a bitonic network.")
    x, k = map(helper.parameter, ("x", "k"), op.args)
    ordered = _network(helper, x, k, static.TRUE, helpers.unrolls)
    return helper.call(_part(ordered, 0, static.ONE if static.is_one(build.shape_of(op)[-1]) else k), op.type)


def _network(helper: Helper, x: ir.Expr, k: ir.Expr | None, descending: ir.Expr, unrolls: bool) -> ir.Expr:
    """Each stage merges neighbouring runs, which go in opposite directions. Past `k` it keeps their larger half."""
    shape = build.shape_of(x)
    axis = len(shape) - 1
    ordered = helper.let("ordered", x)
    above = static.fold(ir.Op("select", (descending, shape[axis], static.ZERO), ir.Number("int")))
    position = build.along(build.index("add", build.arange(shape[axis]), above), axis, len(shape))
    position = helper.let("position", position)  # its bit above the axis is the last stage's direction
    stages = helper.constant("stages", _log2(shape[axis]))
    with helper.loop("stage", static.ONE, apply("add", stages, 1), unrolls) as stage:
        steps: ir.Expr = stage
        if k is not None:
            steps = helper.let("steps", apply("min", stage, _log2(k)))
            other = _exchanged(ordered, apply("lshift", 1, apply("sub", stage, 1)), axis)
            helper.emit(ir.If(apply("gt", stage, steps), (ir.Assign(ordered, apply("max", ordered, other)),)))
        with helper.loop("step", static.ZERO, steps, unrolls) as step:
            bit = helper.let("bit", apply("sub", apply("sub", steps, 1), step))
            other = helper.let("other", _exchanged(ordered, apply("lshift", 1, bit), axis))
            parity = apply("xor", apply("rshift", position, stage), apply("rshift", position, bit))
            wants_larger = helper.let("wants_larger", apply("eq", apply("and", parity, 1), 1))
            helper.let(ordered.id, build.where(apply("xor", apply("gt", ordered, other), wants_larger), other, ordered))
    return ordered


def _histogram(helpers: Helpers, op: ir.Op) -> ir.Expr:
    """The bins are a matrix, so that each value is compared only with every row and every column."""
    values = cast(op.args[0], "int32")
    if len(op.args) > 2:
        values = build.where(op.args[2], values, static.const(-1))
    helper = helpers.begin("histogram", "A product of two tiles of ones and zeros counts each pair of row and column.")
    values, bins = helper.parameter("values", values), helper.parameter("bins", op.args[1])
    (size,) = build.shape_of(values)
    bits = helper.constant("bits", apply("max", apply("floordiv", _log2(bins), 2), 4))
    columns = helper.constant("columns", apply("lshift", 1, bits))
    rows = helper.constant("rows", apply("max", apply("floordiv", bins, columns), _LEAST_ROWS))
    step = size if static.is_one(size) else helper.constant("step", apply("min", size, _VALUES_AT_ONCE))
    counts = helper.let("counts", build.full((rows, columns), static.ZERO, dtypes.FLOAT32))
    with helper.loop("turn", static.ZERO, apply("floordiv", size, step)) as turn:
        place = (values, static.pack([turn]), static.pack([step]))
        part = helper.let("part", build.op("extract", place, ir.Tile(dtypes.INT32, (step,))))
        in_row = apply("eq", build.expand(build.arange(rows), [1]), build.expand(apply("rshift", part, bits), [0]))
        column = build.expand(apply("and", part, apply("sub", columns, 1)), [1])
        in_column = apply("eq", column, build.expand(build.arange(columns), [0]))
        sides = helper.let("in_row", cast(in_row, "float16")), helper.let("in_column", cast(in_column, "float16"))
        helper.let(counts.id, build.op("dot", (*sides, counts), counts.type))
    every = build.reshape(cast(counts, "int32"), (static.product((rows, columns)),))
    return helper.call(_part(every, 0, static.ONE if static.is_one(op.args[1]) else bins), op.type)


def _bitwise(name: str, helpers: Helpers, op: ir.Op) -> ir.Expr:
    helper = helpers.begin(f"combine_{name}")
    a, b = (helper.parameter(side, ir.Name(side, ir.Tile(dtypes.of(op)))) for side in "ab")
    args = (op.args[0], static.const(op.option("axis")), helper.finish(apply(name, a, b)))
    return build.op("reduce", args, op.type, keepdims=op.option("keepdims"))


SPELLINGS: dict[str, Callable[[Helpers, ir.Op], ir.Expr]] = {
    "split": _split,
    "flip": _flip,
    "sort": _sort,
    "topk": _topk,
    "histogram": _histogram,
    **{f"reduce_{name}": partial(_bitwise, name) for name in ("xor", "or")},
}
