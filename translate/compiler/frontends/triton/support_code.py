"""What the device helpers of our own Triton output mean. Those that are not here are read as any helper is."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_dtype, as_items, as_literal, as_operand, optional
from translate.compiler.frontends.python.evaluator.support_code import dtype_or_number, op, widen
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton import api_arrangements, api_math, api_memory, arithmetic
from translate.compiler.frontends.triton.api_math import as_sizes, as_tensor
from translate.compiler.frontends.triton.arithmetic import untyped
from translate.compiler.frontends.triton.values import Items
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def promote(a: Value, b: Value, widens: Any = False) -> Value:
    join = dtypes.widen if as_literal(widens) else dtypes.mix
    return join(as_dtype(a), untyped(dtype_or_number(b)))


def constant(number: Value, dtype: Value) -> Value:
    return build.full((), untyped(as_operand(number)), as_dtype(dtype))


def operand_for(number: Value, x: Value) -> Value:
    return constant(number, promote(dtypes.of(as_tensor(x)), number))


def as_float32(number: Value) -> Value:
    value = untyped(as_operand(number))
    return static.fold(build.op("to_float32", (value,), value.type))


def _in_common(name: str) -> Handler:
    return lambda a, b: build.elementwise(name, *arithmetic.in_common(as_operand(a), as_operand(b)))


def _flushing(name: str) -> Handler:
    def handler(*args: Value) -> Value:
        has_form = name in ("truediv", "sqrt")  # which is its last argument
        operands = (build.cast(as_operand(arg), dtypes.FLOAT32) for arg in (args[:-1] if has_form else args))
        return build.elementwise(name, *operands, flush=True, approximate=has_form and as_literal(args[-1]) == "approx")

    return handler


def _items(value: Value) -> Items:
    if not isinstance(value, Items):
        raise Unsupported("this helper takes the shape and the strides that the kernel is given")
    return value


def hinted(shape: Value, strides: Value, hints: Value) -> Value:
    """The hints may ask for offsets of 64 bits, and otherwise change no value."""
    steps = _items(strides)
    return shape, steps.with_parts({word: build.cast(step, dtypes.INT64) for word, step in steps.items})


def load_tile(
    array: Value,
    shape: Value,
    strides: Value,
    descriptor: Value,
    start: Value,
    size: Value,
    axes: Any = None,
    guarded: Any = None,
    masked: Any = True,
    whole: Any = None,
) -> Value:
    """Its descriptor gives the same elements as its pointers do."""
    starts, sizes = [as_operand(each) for each in as_items(start)], as_sizes(size)
    spanned, tested, inside = (list(as_literal(each) or ()) for each in (axes, guarded, whole))
    spanned = spanned or [-2, -1]
    pointer, tests = array, []
    for axis in range(-len(starts), 0):
        index = starts[axis]
        if axis in spanned:
            position = spanned.index(axis)
            index = build.along(build.elementwise("add", index, build.arange(sizes[position])), position, len(sizes))
        pointer = arithmetic.operator("add", pointer, build.elementwise("mul", index, _items(strides).item(axis)))
        if axis in tested:
            tests.append(build.elementwise("ge", index, static.ZERO))
        if axis not in inside and (axis in spanned or axis in tested):
            tests.append(build.elementwise("lt", index, _items(shape).item(axis)))
    mask = None if masked is not True and static.literal(masked) is False else build.all_of(tests)
    return api_memory.load(pointer, mask, static.ZERO)


def dot(a: Value, b: Value, acc: Value, tf32: Any = False, fast: Any = False, truncates: Any = False) -> Value:
    total = as_tensor(acc)
    operands = [as_tensor(a), as_tensor(b)]
    if as_literal(tf32) and dtypes.always(dtypes.of(operands[0]), "float32"):
        rounding = "rtz" if as_literal(truncates) else None
        operands = [build.cast(each, dtypes.named("tfloat32"), rounding=rounding) for each in operands]
    return build.op("dot", (*operands, total), total.type, fast=as_literal(fast))


def concatenate(a: Value, b: Value, axis: Value) -> Value:
    return api_arrangements.cat(a, b, dim=axis)


def device_assert(condition: Value, message: Any = None) -> Value:
    texts = [] if optional(message) is None else [message]
    return build.op("assert", (as_tensor(condition), *texts), ir.Static())


_DIVISIONS = {"floor_div": "floordiv", "floor_mod": "mod", "python_div": "floordiv", "python_mod": "mod"}
_DIVISIONS |= {"ceil_div": "cdiv", "trunc_div": "trunc_div", "trunc_mod": "trunc_mod"}
_FLUSHING = {"div": "truediv"} | {name: name for name in ("add", "sub", "mul", "exp2", "sqrt", "rsqrt")}
HELPERS: dict[str, Handler] = {
    **{each.__name__: each for each in (promote, constant, operand_for, as_float32, widen, hinted, load_tile)},
    **{each.__name__: each for each in (dot, concatenate, device_assert)},
    **{helper: _in_common(name) for helper, name in _DIVISIONS.items()},
    **{f"{helper}_ftz": _flushing(name) for helper, name in _FLUSHING.items()},
    **dict.fromkeys(("opaque", "unchained", "plain_layout", "as_scalars"), lambda value: value),
    **dict.fromkeys(("convert", "to_float8"), lambda x, dtype: api_math.cast(x, dtype)),
    "float_of": lambda dtype: dtypes.to_float(as_dtype(dtype)),
    "at_least_int": lambda dtype: dtypes.promote(as_dtype(dtype), static.ZERO),
    "round_bfloat16": lambda x: build.cast(build.cast(as_tensor(x), dtypes.named("bfloat16")), dtypes.FLOAT32),
    "negated": op("neg"),
    "integer_abs": op("abs"),
    "is_nan": op("isnan"),
    "div_exact": op("truediv", exact=True),
    "sqrt_exact": op("sqrt", exact=True),
    "fast_tanh": op("tanh", approximate=True),
}
