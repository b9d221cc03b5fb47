"""TileLang's NVFP4 product, whose scales are bytes of 32-bit words."""

from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, reductions
from translate.compiler.frontends.tilelang.values import Region, Value, as_literal, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_RUN = 16  # values that share a scale
_LAYOUTS = ("rowmajor", "blockscaled_chunk_kmajor")


def _op(name: str, a: ir.Expr, b: ir.Expr | int) -> ir.Expr:
    return arithmetic.binary(name, a, static.const(b) if isinstance(b, int) else b)


def gemm_blockscaled(
    w: Writer,
    A: Value,
    B: Value,
    C: Value,
    SFA: Value,
    SFB: Value,
    transpose_A: Value = static.FALSE,
    transpose_B: Value = static.FALSE,
    policy: Value = None,
    clear_accum: Value = static.FALSE,
    *,
    k_start: Value,
    sf_a_granularity_k: Value,
    sf_b_granularity_k: Value,
    sf_layout: Value = static.NONE,
    **others: Value,
) -> None:
    if others:
        raise Unsupported(f"a block-scaled product with `{min(others)}=` is an instruction of one chip", "T109")
    layout = as_literal(sf_layout, "the layout of the scales") or _LAYOUTS[0]
    if layout not in _LAYOUTS:
        raise Unsupported(f"scales have no layout `{layout}`", "T104")
    for run in (sf_a_granularity_k, sf_b_granularity_k):
        w.parameters.require(_op("eq", as_number(run), _RUN))
    start = as_number(api.operand(w, k_start)) if layout == _LAYOUTS[0] else None

    def scaled(value: ir.Expr, inner: int, rows: ir.Expr, depth: ir.Expr) -> ir.Expr:
        if not dtypes.always(dtypes.of(value), dtypes.FP4):
            raise Unsupported("a block-scaled product is translated only for operands of `T.float4_e2m1fn`", "T102")
        scales = _scales(w, api.as_region(w, SFA if inner else SFB), rows, depth, start)
        return build.scaled(value, scales if inner else build.permute(scales, (1, 0)), inner - 2)

    api.gemm(w, A, B, C, transpose_A, transpose_B, policy, clear_accum, with_factor=scaled)


def _scales(w: Writer, words: Region, rows: ir.Expr, depth: ir.Expr, start: ir.Expr | None) -> ir.Expr:
    """A row of scales for each of an operand's. With no `start`, the words are this tile's alone, and swizzled."""
    if len(words.starts) < 2:
        raise Unsupported("the scales of a product need two axes", "T104")
    *outer, first_row, first_word = words.starts
    runs = w.sizes.extent(_op("floordiv", depth, _RUN))
    with w.parallel((rows, runs)) as counters:
        row, run = map(w.in_lanes, counters)
        word = _op("floordiv", run, 4)
        if start is not None:
            word = _op("add", word, _op("floordiv", start, 4 * _RUN))
        else:
            within = _op("add", _op("mul", _op("mod", row, 32), _op("floordiv", rows, 32)), _op("floordiv", row, 32))
            position = w.bind("scale_word", _op("add", _op("mul", word, rows), within))
            row, word = (_op(name, position, _op("floordiv", runs, 4)) for name in ("floordiv", "mod"))
        loaded = api.read(w, words.buffer, (*outer, _op("add", first_row, row), _op("add", first_word, word)))
        if not dtypes.always(dtypes.of(loaded), "int32", "uint32"):
            raise Unsupported("the scales of a product have to be packed in words of `T.uint32`", "T102")
        shift = build.cast(_op("mul", _op("mod", run, 4), 8), dtypes.of(loaded))
        bits = build.cast(_op("and", _op("rshift", loaded, shift), 127), dtypes.named("uint8"))  # a scale has no sign
        bits = w.bind("scale_bits", build.broadcast(w.gathered(bits, (0, 1)), w.shape((0, 1))))
    bits = w.bind("scales", reductions.masked(w, bits, 1, runs, static.ZERO))  # the loop's names are free again
    dtype = dtypes.named("float8_e4m3fn")
    return build.op("bitcast", (bits, dtype), ir.Tile(dtype, build.shape_of(bits)))


API: dict[str, Callable[..., Any]] = dict.fromkeys(
    ("gemm_blockscaled", "mma_gemm_blockscaled"), api.collective(gemm_blockscaled)
)
