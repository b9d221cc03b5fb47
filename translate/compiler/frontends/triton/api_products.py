"""`tl.dot`."""

from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.operands import as_expression, optional
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton.api_math import as_element_type, as_tensor
from translate.compiler.frontends.triton.arithmetic import either, is_among
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

OWN_ACCUMULATORS = {"int8": "int32", "float64": "float64"}  # any other dtype is added up in `out_dtype`


# Triton takes the default precision from the environment, so the launcher does too.
DEFAULT_IS_TF32 = ir.Parameter(ir.Name("TF32", ir.Number("bool")), captured=f"{use('defaults_to_tf32')}()")


def dot(
    expected: tuple[str, ...],
    defaults_to_tf32: Callable[[], ir.Expr],
    input: Value,
    other: Value,
    acc: Any = None,
    input_precision: Any = None,
    allow_tf32: Any = None,
    max_num_imprecise_acc: Any = None,
    out_dtype: Value = dtypes.FLOAT32,
) -> Value:
    """An operand of open dtype may be those of `OWN_ACCUMULATORS` that are `expected`. Others fail to compile."""
    a, b = as_tensor(input), as_tensor(other)
    rank = len(build.shape_of(a))
    if rank not in (2, 3) or len(build.shape_of(b)) != rank:
        raise Unsupported("a matrix product takes tiles of two or three dimensions", "T104")
    if optional(acc) is None:
        shape = (*build.shape_of(a)[:-1], build.shape_of(b)[-1])
        total = build.full(shape, static.ZERO, _accumulator(dtypes.of(a), as_element_type(out_dtype), expected))
    else:
        total = as_tensor(acc)
    if dtypes.may_be(dtypes.of(a), "float32") and dtypes.may_be(dtypes.of(b), "float32"):
        is_coarse = _takes_tf32(input_precision, allow_tf32, defaults_to_tf32)
        a, b = _in_tf32(a, is_coarse), _in_tf32(b, is_coarse)
    return build.op("dot", (a, b, total), total.type)


def _accumulator(dtype: ir.Expr, wanted: ir.Expr, expected: tuple[str, ...]) -> ir.Expr:
    result = wanted
    if not dtypes.always(wanted, "float32"):
        result = either(is_among(dtype, ["float32", "bfloat16"]), dtypes.FLOAT32, wanted)
    for name, own in OWN_ACCUMULATORS.items():
        if name in expected or dtypes.always(dtype, name):
            result = either(is_among(dtype, [name]), dtypes.named(own), result)
    return result


def _takes_tf32(input_precision: Any, allow_tf32: Any, defaults_to_tf32: Callable[[], ir.Expr]) -> ir.Expr:
    """Three products in TF32 are taken for one in float32."""
    precision = static.NONE if input_precision is None else as_expression(input_precision)
    is_named = static.fold(build.elementwise("eq", precision, static.const("tf32")))
    if isinstance(precision, ir.Const) and precision != static.NONE:
        return is_named
    flag = static.TRUE if allow_tf32 is None else as_expression(allow_tf32)  # a None that is passed rules it out
    allowed = flag if flag.type == ir.Number("bool") else static.fold(build.elementwise("eq", flag, static.TRUE))
    if allowed != static.FALSE:
        allowed = _both(allowed, defaults_to_tf32())
    if precision == static.NONE:
        return allowed
    return build.elementwise(
        "logical_or", is_named, _both(build.op("is_none", (precision,), ir.Number("bool")), allowed)
    )


def _both(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if static.TRUE in (a, b):
        return b if a == static.TRUE else a
    return build.elementwise("logical_and", a, b)


def _in_tf32(value: ir.Expr, is_coarse: ir.Expr) -> ir.Expr:
    """The tensor cores cut off the low bits, where a conversion would round them."""
    dtype = dtypes.of(value)
    known = static.literal(is_coarse)
    if known is not None and not known:
        return value
    test = _both(is_among(dtype, ["float32"]), static.TRUE if known else is_coarse)
    return build.cast(value, either(test, dtypes.named("tfloat32"), dtype), approximate=True)
