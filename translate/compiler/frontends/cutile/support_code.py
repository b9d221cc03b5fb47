"""What the device helpers of our own cuTile output mean. Those that are not here are read as any helper is."""

from translate.compiler.frontends.errors import NeverCompiles
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_dtype, as_literal
from translate.compiler.frontends.python.evaluator.support_code import dtype_or_number, op, widen
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_OPS = (
    *("trunc_div", "trunc_mod", "round_away", "erf", "log1p", "expm1", "log10", "cbrt", "trunc"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh", "copysign", "hypot", "fmod"),
)
_RENAMED = {"round_even": "round", "absolute": "abs", "integer_pow": "pow", "remainder": "trunc_mod"}


def with_aliases(arrays: Value, firsts: Value) -> Value:
    raise NeverCompiles("a translation of cuTile does not order the accesses to one tensor that is passed twice")


def bits_of(dtype: Value) -> Value:
    return build.op("attribute", (as_dtype(dtype),), ir.Number("int"), attribute="bits")


def double(text: Value) -> Value:
    return build.full((), static.const(float(as_literal(text))), dtypes.named("float64"))


HELPERS: dict[str, Handler] = {
    **{name: op(name) for name in _OPS},
    **{helper: op(name) for helper, name in _RENAMED.items()},
    **{each.__name__: each for each in (with_aliases, bits_of, double, widen)},
    "promote": lambda a, b: dtypes.promote(dtype_or_number(a), dtype_or_number(b)),
    "mix": lambda a, b: dtypes.mix(as_dtype(a), as_dtype(b)),
}
