"""Reads the device helpers in TileLang that we emitted by their meaning, so that an output can be a source again.

Their bodies work around TileLang's compiler, with calls that no kernel can be translated from.
"""

from collections.abc import Callable
from functools import partial

import libcst as cst

from translate.compiler.frontends.tilelang import api, arithmetic
from translate.compiler.frontends.tilelang.values import Function, Value, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.source.emitted import support_in
from translate.source.python_files import lines_of


def meaning(w: Writer, function: Function) -> Callable[..., Value] | None:
    if not isinstance(function.node, cst.FunctionDef):
        return None
    # It gets an underscore where the file has that name already.
    name, source = function.node.name.value.strip("_"), function.source
    if name not in (*_HELPERS, *_PRODUCTS) or source.location(function.node).line not in support_in(
        lines_of(source.text)
    ):
        return None
    if name in _PRODUCTS:
        return partial(_gemm, w)
    return lambda *args: _HELPERS[name](*(api.operand(w, arg) for arg in args))


def _gemm(
    w: Writer,
    a: Value,
    b: Value,
    c: Value,
    threads: Value,
    transpose_A: Value = static.FALSE,
    transpose_B: Value = static.FALSE,
    tf32: Value = static.FALSE,
    truncates: Value = static.FALSE,
) -> None:
    in_tf32 = static.choose(as_number(truncates), static.TRUE, as_number(tf32))
    api.gemm(w, a, b, c, transpose_A, transpose_B, in_tf32=in_tf32)


def _flushing(name: str, **options: bool) -> Callable[..., ir.Expr]:
    def helper(*args: Value) -> ir.Expr:
        operands = (build.cast(as_number(each), dtypes.FLOAT32) for each in args)
        return build.elementwise(name, *operands, flush=True, **options)

    return helper


_PRODUCTS = ("gemm", "any_gemm")
_HELPERS: dict[str, Callable[..., Value]] = {
    "wrap": as_number,
    "integer_abs": arithmetic.API["abs"],
    "bitcast": arithmetic.API["reinterpret"],
    "unproved": as_number,
    "nonzero": as_number,
    "python_div": lambda a, b: build.elementwise("floordiv", as_number(a), as_number(b)),
    "python_mod": lambda a, b: build.elementwise("mod", as_number(a), as_number(b)),
    "convert": arithmetic.API["cast"],
    "unfolded": arithmetic.API["cast"],
    "is_nan": arithmetic.API["isnan"],
    "negated": lambda x: arithmetic.unary("neg", x),
    "subtract": lambda a, b: arithmetic.binary("sub", a, b),
    **{f"{name}_ftz": _flushing(name) for name in ("add", "sub", "mul", "exp2", "sqrt", "rsqrt")},
    "div_ftz": _flushing("truediv"),
    "fast_div_ftz": _flushing("truediv", approximate=True),
}
