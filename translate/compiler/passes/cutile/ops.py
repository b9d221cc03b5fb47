"""Rewrites the ops that cuTile spells its own way, or takes on fewer dtypes than the IR does."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.signs import rounded_up
from translate.compiler.passes.statements import comment_of
from translate.core.resources import rules

_ROUNDED = ("truediv", "exp", "sqrt", "tanh")  # these have an approximate form
_DIRECTIONS = {"rtz": "RZ", "up": "RP", "down": "RM", "away": "RA"}


def lower_cutile_ops(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _lower)


def _lower(function: ir.Function) -> ir.Block:
    lists = {each.name for each in function.parameters if isinstance(each.name.type, ir.ArrayList)}

    def lower(node: Any) -> Any:
        if isinstance(node, ir.For) and static.is_static(node.counter):
            return replace(node, start=_as_python(node.start), stop=_as_python(node.stop), step=_as_python(node.step))
        if not isinstance(node, ir.Op):
            return node
        if node.name == "dtype_of" and node.args[0] in lists:
            return replace(node, args=(build.item(node.args[0], 0, ir.Handle()),))
        if _compares_unlike(node):
            return build.op("static_eval", (node,), node.type)
        if is_elementwise(node.name) and not static.is_static(node):
            node = _with_options(_with_plain_numbers(node))
        return _LOWERINGS[node.name](node) if node.name in _LOWERINGS else node

    return walk.rewrite(walk.map_statements(function.body, _statement), lower)


def _compares_unlike(op: ir.Op) -> bool:
    """cuTile compares two constants only if they are of one kind, and the caller may pass None or a number."""
    is_open = any(isinstance(arg, ir.Name) and arg.type == ir.Number("any") for arg in op.args)
    is_word = any(isinstance(arg, ir.Const) and isinstance(arg.value, str | bool) for arg in op.args)
    return op.name in ("eq", "ne") and is_open and is_word


def _as_python(value: ir.Expr) -> ir.Expr:
    """For a place that cuTile runs as plain Python already."""
    return walk.rewrite(value, lambda node: node.args[0] if getattr(node, "name", "") == "static_eval" else node)


def named(name: str) -> ir.Expr:
    """A name of cuTile's or of the support code, which is printed as it is."""
    return build.op("support_function", (static.const(name),), ir.Static())


def _statement(statement: ir.Stmt) -> list[ir.Stmt]:
    match statement:
        case ir.Evaluate(value=ir.Op(name="barrier" | "assume")):
            return list(comment_of(statement))
        case ir.Assign():
            return [replace(statement, value=_typed(statement.value, statement.target.type))]
    return [statement]


def _typed(value: ir.Expr, kind: ir.Type) -> ir.Expr:
    """cuTile would keep a number without a dtype, even in a variable."""
    if isinstance(value, ir.Op) and value.name == "tuple" and isinstance(kind, ir.Tuple):
        return static.pack(map(_typed, value.args, kind.items))
    is_number = isinstance(value.type, ir.Number) and value.type.kind != "bool"
    if isinstance(kind, ir.Tile) and is_number:
        return build.full(kind.shape, value, kind.dtype)
    return value


def _with_plain_numbers(op: ir.Op) -> ir.Op:
    """A number needs no dtype beside a tile that has the same one."""
    if len(op.args) != 2:
        return op
    args = list(op.args)
    for at, (arg, other) in enumerate(zip(op.args, op.args[::-1], strict=True)):
        if isinstance(arg, ir.Op) and arg.name == "scalar" and not _is_number(other):
            is_same = dtypes.equal(dtypes.of(other), arg.args[0]) and _fits(arg.args[1], arg.args[0])
            args[at] = arg.args[1] if is_same else arg
    return replace(op, args=tuple(args))


def _is_number(value: ir.Expr) -> bool:
    return static.is_static(value) or (isinstance(value, ir.Op) and value.name == "scalar")


def _fits(number: ir.Expr, dtype: ir.Expr) -> bool:
    if dtypes.always(dtype, *dtypes.HALVES, "float32"):
        return True
    value = static.literal(number)
    return type(value) is int and 0 <= value < 128 and dtypes.always(dtype, *dtypes.INTEGERS)


def _with_options(op: ir.Op) -> ir.Op:
    is_fast = op.option("approximate") and dtypes.always(dtypes.of(op), "float32")
    return build.op(
        op.name,
        op.args,
        op.type,
        rounding_mode=named("ct.RoundingMode.APPROX") if is_fast and op.name in _ROUNDED else None,
        flush_to_zero=bool(op.option("flush") or (is_fast and op.name == "exp2")),
        propagate_nan=op.option("propagate_nan"),
    )


def _of_one_dtype(op: ir.Op) -> ir.Expr:
    if static.is_static(op):
        return op
    dtype = dtypes.of(op)
    args = tuple(arg if static.is_static(arg) else build.cast(arg, dtype) for arg in op.args)
    return replace(op, args=args)


def _converted(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    """A cast, in its lowered form."""
    result = build.cast(value, dtype)
    return _full(result) if isinstance(result, ir.Op) and static.is_static(value) else result


def _logical(op: ir.Op) -> ir.Expr:
    """On run-time values, Python's words would branch, and take no tiles."""
    if static.is_static(op.args[0]) or walk.ops(op.args[-1], "all_inside"):  # which has to stay a constant if it can
        return op
    if op.name == "not" and not build.shape_of(op):
        return op
    flags = (_converted(arg, dtypes.BOOL) if arg.type != ir.Number("bool") else arg for arg in op.args)
    name = "invert" if op.name == "not" else op.name.removeprefix("logical_")
    return ir.Op(name, tuple(flags), op.type)


def _of_floats(op: ir.Op) -> ir.Expr:
    value = op.args[0]
    if static.is_static(value):
        return op if value.type == ir.Number("float") else replace(op, args=(_as_float(value),))
    is_integer = dtypes.always(dtypes.of(value), "bool", *dtypes.INTEGERS)
    return replace(op, args=(build.cast(value, dtypes.FLOAT32),)) if is_integer else op


def _of_two_floats(op: ir.Op) -> ir.Expr:
    return replace(op, args=tuple(_converted(arg, dtypes.of(op)) for arg in op.args))


def _fma(op: ir.Op) -> ir.Expr:
    if dtypes.may_be(dtypes.of(op), *dtypes.HALVES):
        return replace(op, name="wide_fma")
    return build.elementwise("add", build.elementwise("mul", *op.args[:2]), op.args[2])


def _as_float(number: ir.Expr) -> ir.Expr:
    return build.op("to_float", (number,), ir.Number("float"))


def _abs(op: ir.Op) -> ir.Expr:
    if static.is_static(op) or not dtypes.may_be(dtypes.of(op), *dtypes.UNSIGNED):
        return op
    return op.args[0] if dtypes.always(dtypes.of(op), *dtypes.UNSIGNED) else replace(op, name="absolute")


def _trunc_mod(op: ir.Op) -> ir.Expr:
    return replace(op, name="remainder") if dtypes.may_be(dtypes.of(op), *dtypes.FLOATS) else op


def _trunc_div(op: ir.Op) -> ir.Expr:
    size = rounded_up(op)
    return replace(op, name="trunc_cdiv", args=(size, op.args[1])) if size else op


def _pow(op: ir.Op) -> ir.Expr:
    is_integer = not static.is_static(op) and dtypes.always(dtypes.of(op), *dtypes.INTEGERS)
    return replace(op, name="integer_pow") if is_integer else op


def _full(op: ir.Op) -> ir.Expr:
    shape, value, dtype = op.args
    if not build.shape_of(op) and isinstance(value.type, ir.Tile) and not build.shape_of(value):
        return build.cast(value, dtype)
    if not build.shape_of(op) and static.is_static(value) and isinstance(dtype, ir.Const):
        return build.op("scalar", (dtype, value), op.type)
    if isinstance(value, ir.Op) and value.name == "scalar" and value.args[0] == dtype:
        value = value.args[1]
    if isinstance(value, ir.Const) and repr(value.value) in ("0", "0.0"):
        return build.op("zeros", (shape,), op.type, dtype=dtype)
    return build.op("full", (shape, value), op.type, dtype=dtype)


def _arange(op: ir.Op) -> ir.Expr:
    start = None if op.args[0] == static.ZERO else op.args[0]
    return build.op("arange", build.shape_of(op), op.type, dtype=dtypes.of(op), start=start)


def _cast(op: ir.Op) -> ir.Expr:
    value, dtype = op.args
    if isinstance(value, ir.Op) and value.name == "arange" and not value.option("start"):
        return build.op("arange", value.args, op.type, dtype=dtype) if dtypes.always(dtype, "int64") else op
    if (allowed := _allows_tfloat32(dtype, dtypes.of(value))) is not None:
        return build.op("as_tf32", (value,) if allowed == static.TRUE else (value, allowed), op.type)
    if isinstance(dtype, ir.Op) and dtype.option("widens") and dtype.args[1] == dtypes.of(value):
        return build.op("promoted", (value, dtype.args[0]), op.type)
    return build.op("cast", op.args, op.type, rounding=_rounding_mode(op.option("rounding")))


def _allows_tfloat32(dtype: ir.Expr, own: ir.Expr) -> ir.Expr | None:
    """The condition in `tfloat32 if own == float32 and CONDITION else own`."""
    own = static.resolve(own)
    is_single = ir.Op("eq", (own, dtypes.FLOAT32), ir.Number("bool"))
    match static.resolve(dtype):
        case ir.Op("select", (test, ir.Const("tfloat32"), other)) if other == own:
            if isinstance(test, ir.Op) and test.name == "logical_and" and test.args[0] == is_single:
                return test.args[1]
            return static.TRUE if test == is_single else None
    return None


def _rounding_mode(rounding: str | None) -> ir.Expr | None:
    return named(f"ct.RoundingMode.{_DIRECTIONS[rounding]}") if rounding else None


def _directed(op: ir.Op) -> ir.Expr:
    name, rounding = map(static.literal, op.args[:2])
    options = {"rounding_mode": _rounding_mode(rounding), "flush_to_zero": op.option("flush")}
    return build.op("truediv" if name == "div" else name, op.args[2:], op.type, **options)


def _reshape(op: ir.Op) -> ir.Expr:
    return op if build.shape_of(op) else build.op("only_element", op.args[:1], op.type)


def _permute(op: ir.Op) -> ir.Expr:
    return build.op("transpose", op.args[:1], op.type) if len(build.shape_of(op)) == 2 else op


def _extreme(op: ir.Op) -> ir.Expr:
    if not op.option("nan_if_all"):
        return op
    name = op.name.replace("reduce_", "nan")
    if op.option("axis") is not None:
        return build.op(name, op.args, op.type, axis=op.option("axis"), keepdims=op.option("keepdims"))
    return build.reshape(build.op(name, op.args, ir.Tile(dtypes.of(op))), build.shape_of(op))


def _slice(op: ir.Op) -> ir.Expr:
    return build.op("slice", op.args[:1], op.type, axis=op.option("axis"), start=op.args[1], stop=op.args[2])


def _static_assert(op: ir.Op) -> ir.Expr:
    """Its condition is run as plain Python, which can call no device function."""
    calls = (each for each in walk.find(op.args[0], ir.Op) if each.name != "truediv")
    needs_device = any(
        each.name in ("promote", "attribute") or rules("ops")[each.name].get("result") == "float" for each in calls
    )
    return replace(op, name="require") if needs_device else _as_python(op)


_LOWERINGS: dict[str, Callable[[ir.Op], ir.Expr]] = {
    **dict.fromkeys(("and", "or", "xor"), _of_one_dtype),
    **dict.fromkeys(("not", "logical_and", "logical_or"), _logical),
    **dict.fromkeys(("floor", "ceil", "isnan", "round", "round_away", "erf", "log1p"), _of_floats),
    **dict.fromkeys(("asin", "acos", "atan", "asinh", "acosh", "atanh", "log10", "expm1", "cbrt", "trunc"), _of_floats),
    **dict.fromkeys(("copysign", "hypot", "fmod"), _of_two_floats),
    "trunc_mod": _trunc_mod,
    **dict.fromkeys(("reduce_max", "reduce_min"), _extreme),
    "abs": _abs,
    "trunc_div": _trunc_div,
    "fma": _fma,
    "pow": _pow,
    "to_float32": lambda op: op.args[0],
    "full": _full,
    "arange": _arange,
    "cast": _cast,
    "directed": _directed,
    "reshape": _reshape,
    "permute": _permute,
    "slice": _slice,
    "static_assert": _static_assert,
    "cat": lambda op: replace(op, args=(static.pack(op.args),)),
    "dot": lambda op: op if len(op.args) == 3 else build.op("matmul", op.args, op.type),
}
