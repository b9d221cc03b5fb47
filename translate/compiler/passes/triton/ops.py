"""Rewrites the ops that Triton lacks, or spells its own way, in terms of those that it has."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.triton import constants


def lower_triton_ops(program: ir.Program) -> ir.Program:
    def lower(node: Any) -> Any:
        return _LOWERINGS[node.name](node) if isinstance(node, ir.Op) and node.name in _LOWERINGS else node

    program = walk.map_bodies(walk.rewrite_program(program, lower), _keep_sums_exact)
    return walk.map_bodies(program, _cast_counters_by_call)


def _cast_counters_by_call(function: ir.Function) -> ir.Block:
    """Under Triton's interpreter a loop's counter is a plain int, which has no methods."""
    counters = {loop.counter.id for loop in walk.find(function.body, ir.For)}

    def respell(node: Any) -> Any:
        is_scalar_cast = isinstance(node, ir.Op) and node.name == "cast" and not build.shape_of(node)
        may_be_plain = is_scalar_cast and walk.names(node.args[0]) & counters and not walk.accesses(node)
        return replace(node, name="scalar_cast") if may_be_plain else node

    return walk.rewrite(function.body, respell)


def _keep_sums_exact(function: ir.Function) -> ir.Block:
    """Triton turns `sum(a[:, :, None] * b[None, :, :], 1)` into a TF32 product. Along the last axis it does not."""
    new_axes = {op.option("axes") for op in walk.ops(function.body, "expand") if len(build.shape_of(op)) == 3}

    def move(node: Any) -> Any:
        if not (isinstance(node, ir.Op) and node.name == "sum" and len(build.shape_of(node.args[0])) == 3):
            return node
        if node.option("axis") != 1 or not dtypes.may_be(dtypes.of(node), "float32"):
            return node
        options = dict(node.options) | {"axis": static.const(2), "keepdims": None}
        kind = ir.Tile(dtypes.of(node), build.reduced_shape(build.shape_of(node.args[0]), 1, keepdims=False))
        total = build.op("sum", (build.permute(node.args[0], (0, 2, 1)),), kind, **options)
        return build.expand(total, [1] if node.option("keepdims") else [])

    return walk.rewrite(function.body, move) if {(0,), (2,)} <= new_axes else function.body


def _support(name: str) -> ir.Expr:
    return build.op("support_function", (static.const(name),), ir.Static())


def _axis(op: ir.Op) -> ir.Expr:
    return static.const(op.option("axis"))


def _reduce_with(function: str, op: ir.Op) -> ir.Expr:
    return build.op("reduce", (op.args[0], _axis(op), _support(function)), op.type, keepdims=op.option("keepdims"))


def _extreme(op: ir.Op) -> ir.Expr:
    return _reduce_with(f"{op.name.removeprefix('reduce_')}_with_nan", op) if op.option("propagate_nan") else op


def _arg_extreme(op: ir.Op) -> ir.Expr:
    if not dtypes.may_be(dtypes.of(op.args[0]), *dtypes.FLOATS):
        return build.op(op.name, op.args, op.type, axis=_axis(op), keepdims=op.option("keepdims"))
    options = {
        "smallest": op.name == "argmin",
        "nan_wins": op.option("propagate_nan"),
        "keep_dims": op.option("keepdims"),
    }
    return build.op("arg_extreme", (op.args[0], _axis(op)), op.type, **options)


def _reshape(op: ir.Op) -> ir.Expr:
    value = op.args[0]
    old = build.shape_of(op.args[0])
    new = build.shape_of(op)
    if not new:
        return build.op("only_element", (value,), op.type)
    if isinstance(value, ir.Op) and value.name == "join" and len(old) > 1:
        is_interleaved = len(new) == len(old) - 1 and static.same_shape(old[:-2], new[:-1])
        return build.op("interleave", value.args, op.type) if is_interleaved else op
    if not old:
        return build.full(new, value, dtypes.of(op))
    # A vector keeps its length, however that is spelt. Triton gives a reshape a layout that can spill a whole softmax.
    if len(old) == len(static.squeezed(new)) == 1 or static.same_shape(old, static.squeezed(new)):
        return build.expand(value, [axis for axis, size in enumerate(new) if static.is_one(size)])
    return op


def _expand(op: ir.Op) -> ir.Expr:
    return op if build.shape_of(op.args[0]) else build.full(build.shape_of(op), op.args[0], dtypes.of(op))


def _permute(op: ir.Op) -> ir.Expr:
    return build.op("transpose", op.args[:1], op.type) if len(build.shape_of(op)) == 2 else op


def _cat(op: ir.Op) -> ir.Expr:
    """Along a new last axis it is a join."""
    last = len(build.shape_of(op)) - 1
    halves = [arg.args[0] for arg in op.args if isinstance(arg, ir.Op) and arg.name == "expand"]
    is_new = [len(build.shape_of(half)) == last for half in halves] == [True, True]
    if is_new and all(
        isinstance(arg, ir.Op) and arg.option("axes") == (last,) == (op.option("axis"),) for arg in op.args
    ):
        return build.op("join", halves, op.type)
    return build.op("concatenate", (*op.args, _axis(op)), op.type)


def _extract(op: ir.Op) -> ir.Expr:
    value = op.args[0]
    position = op.args[1]
    shape = list(build.shape_of(value))
    for axis, size in enumerate(build.shape_of(op)):
        if not static.same(shape[axis], size):
            shape[axis] = size
            args = (value, static.const(axis), build.item(position, axis, ir.Static()), size)
            value = build.op("sub_tile", args, ir.Tile(dtypes.of(op), tuple(shape)))
    return value


def _insert(op: ir.Op) -> ir.Expr:
    return replace(op, name="with_sub_tile")


def _dot(op: ir.Op) -> ir.Expr:
    match op.args:
        case (ir.Op(name="scaled") as a, ir.Op(name="scaled") as b, total):
            return build.op("dot_scaled", (*a.args, *b.args, total), op.type)
    return op if len(op.args) == 3 else replace(op, name="matmul")


def _bitcast(op: ir.Op) -> ir.Expr:
    return _cast(build.op("cast", op.args, op.type, bitcast=True))


def _cast(op: ir.Op) -> ir.Expr:
    value, dtype = op.args
    source = dtypes.of(value)
    is_narrowing = dtypes.always(source, "float32") and dtypes.always(dtype, *dtypes.HALVES)
    if op.option("rounding") and not is_narrowing:
        return build.op("cast_to_zero", op.args, op.type)
    if not op.option("bitcast") and dtypes.always(dtype, *dtypes.FP8):
        return build.op("to_float8", op.args, op.type)
    if not op.option("bitcast") and _strains_float8(op):
        return build.op("convert", op.args, op.type)
    # Such a scalar may be a plain number, which has no methods.
    may_be_plain = not build.shape_of(value) and (
        walk.ops(value, "select", "logical_and", "logical_or", "not") or dtypes.always(source, *dtypes.OF_SCALARS)
    )
    is_index = dtypes.always(source, "int32") and not walk.ops(value, "select")
    return replace(op, name="scalar_cast") if may_be_plain and not is_index else op


def _strains_float8(cast: ir.Op) -> bool:
    """Triton casts float8 rightly only to and from float16 and float32."""
    value, dtype = cast.args
    source = dtypes.of(value)
    sides = ((source, dtype), (dtype, source))
    if any(dtypes.always(a, *dtypes.FP8) and not dtypes.always(b, "float16", "float32") for a, b in sides):
        return True
    # Where the caller picks the dtypes, its compiler rejects the other pairs. To bfloat16 it loses infinity and NaN.
    is_computed = isinstance(value, ir.Op) and is_elementwise(value.name)
    if is_computed or cast.option("implicit") == "widening":
        return False
    return ("float8_e5m2", "bfloat16") in dtypes.outcomes(source, dtype) and not _is_promotion(source, dtype)


def _is_promotion(source: ir.Expr, dtype: ir.Expr) -> bool:
    """float8 has no arithmetic, so it is no operand of a promotion and no result of one."""
    return any(isinstance(each, ir.Op) and each.name == "promote" for each in map(static.resolve, (source, dtype)))


def _cdiv(op: ir.Op) -> ir.Expr:
    if not static.is_static(op):
        return op
    return build.cdiv_by_floor(*op.args)


def _abs(op: ir.Op) -> ir.Expr:
    if static.is_static(op):
        return build.elementwise("max", op.args[0], build.elementwise("neg", op.args[0]))
    return replace(op, name="integer_abs") if dtypes.always(dtypes.of(op), *dtypes.INTEGERS) else op


_LOWERINGS: dict[str, Callable[[ir.Op], ir.Expr]] = {
    "prod": lambda op: _reduce_with("multiply", op),
    "reduce_max": _extreme,
    "reduce_min": _extreme,
    "argmax": _arg_extreme,
    "argmin": _arg_extreme,
    "reshape": _reshape,
    "expand": _expand,
    "full": constants.lower_full,
    "permute": _permute,
    "cat": _cat,
    "extract": _extract,
    "insert": _insert,
    "to_bytes": lambda op: replace(op, name="pack_bytes"),
    "from_bytes": lambda op: replace(op, name="unpack_bytes"),
    "dot": _dot,
    "bitcast": _bitcast,
    "cast": _cast,
    "cdiv": _cdiv,
    "abs": _abs,
}
