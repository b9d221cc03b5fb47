"""Reads the device helpers in TileLang that we emitted by their meaning, so that an output can be a source again.

Their bodies work around TileLang's compiler, with calls that no kernel can be translated from.
"""

from collections.abc import Callable

import libcst as cst

from translate.compiler.frontends.tilelang import arithmetic
from translate.compiler.frontends.tilelang.values import Function, Value, as_number
from translate.compiler.ir import build, dtypes
from translate.compiler.ir import nodes as ir
from translate.source.emitted import support_in
from translate.source.python_files import lines_of


def meaning(function: Function) -> Callable[..., Value] | None:
    if not isinstance(function.node, cst.FunctionDef):
        return None
    # It gets an underscore where the file has that name already.
    known = _HELPERS.get(function.node.name.value.strip("_"))
    source = function.source
    return known if known and source.location(function.node).line in support_in(lines_of(source.text)) else None


def _flushing(name: str, **options: bool) -> Callable[..., ir.Expr]:
    def helper(*args: Value) -> ir.Expr:
        operands = (build.cast(as_number(each), dtypes.FLOAT32) for each in args)
        return build.elementwise(name, *operands, flush=True, **options)

    return helper


_HELPERS: dict[str, Callable[..., Value]] = {
    "wrap": as_number,
    "integer_abs": arithmetic.API["abs"],
    "bitcast": arithmetic.API["reinterpret"],
    "unproved": as_number,
    "convert": arithmetic.API["cast"],
    "unfolded": arithmetic.API["cast"],
    "is_nan": arithmetic.API["isnan"],
    "negated": lambda x: arithmetic.unary("neg", x),
    "subtract": lambda a, b: arithmetic.binary("sub", a, b),
    **{f"{name}_ftz": _flushing(name) for name in ("add", "sub", "mul", "exp2", "sqrt", "rsqrt")},
    "div_ftz": _flushing("truediv"),
    "fast_div_ftz": _flushing("truediv", approximate=True),
}
