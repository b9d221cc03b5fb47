"""Reads the device helpers in TileLang that we emitted by their meaning, so that an output can be a source again.

Their bodies work around TileLang's compiler, with calls that no kernel can be translated from.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import libcst as cst

from translate.compiler.frontends.tilelang import allocation, api, arithmetic, tensors
from translate.compiler.frontends.tilelang.values import Declared, Function, Region, Value, as_number, as_sequence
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
    if name not in (*_HELPERS, *_WITH_WRITER) or source.location(function.node).line not in support_in(
        lines_of(source.text)
    ):
        return None
    if name in _WITH_WRITER:
        return partial(_WITH_WRITER[name], w)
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
    api.gemm(w, a, b, c, transpose_A, transpose_B, in_tf32=as_number(tf32))


@contextmanager
def _box(w: Writer, tile: Value, offset: Value, *layout: Value) -> Iterator[tuple[Region, ir.Expr]]:
    """Each element of the tile, with its place in memory. That is -1, and so left out, outside the box's array."""
    whole = api.as_region(w, tile)
    with api.over(w, api.shape_of(w, whole.buffer), whole) as counters:
        element = api.element_at(w, whole, counters)
        place, tests = build.cast(_in_lanes(w, offset), dtypes.INT64), []
        for lane, (size, stride, start) in zip(
            element.starts, zip(*map(as_sequence, layout), strict=True), strict=True
        ):
            index = build.cast(build.index("add", _in_lanes(w, start), lane), dtypes.INT64)
            place = build.index("add", place, build.index("mul", index, _in_lanes(w, stride)))
            if size != static.NONE:
                tests += [
                    build.elementwise("ge", index, static.ZERO),
                    build.elementwise("lt", index, _in_lanes(w, size)),
                ]
        inside = build.all_of(tests)
        yield element, build.where(inside, place, static.const(-1)) if inside else place


def _in_lanes(w: Writer, value: Value) -> ir.Expr:
    return w.in_lanes(as_number(api.operand(w, value)))


def _load_box(
    w: Writer, tile: Value, array: Value, offset: Value, shape: Value, strides: Value, start: Value, **hints: Value
) -> None:
    with _box(w, tile, offset, shape, strides, start) as (element, place):
        api.write(w, element, tensors.load(w, array, (place,)))


def _store_box(
    w: Writer, tile: Value, array: Value, offset: Value, shape: Value, strides: Value, start: Value, **hints: Value
) -> None:
    with _box(w, tile, offset, shape, strides, start) as (element, place):
        api.write(w, Region(array, (place,), (None,)), element)


def _flushing(name: str, **options: bool) -> Callable[..., ir.Expr]:
    def helper(*args: Value) -> ir.Expr:
        operands = (build.cast(as_number(each), dtypes.FLOAT32) for each in args)
        return build.elementwise(name, *operands, flush=True, **options)

    return helper


_WITH_WRITER: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("gemm", "any_gemm"), _gemm),
    "alloc_operand": lambda w, shape, dtype, strides: allocation.API["alloc_shared"](w, shape, dtype),
    "load_box": _load_box,
    "store_box": _store_box,
    "Pointer": lambda w, dtype: Declared((None,), dtype),
    "use_as_pointers": lambda w, *arrays: static.NONE,
}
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
    "fast_divide": lambda a, b: arithmetic.binary("truediv", a, b),
    "approximate_exp": arithmetic.API["exp"],
    "approximate_exp2": arithmetic.API["exp2"],
    "div_ftz": _flushing("truediv"),
    "fast_div_ftz": _flushing("truediv", approximate=True),
}
