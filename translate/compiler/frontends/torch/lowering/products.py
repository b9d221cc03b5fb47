"""Matrix products."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.attention.backward import gradient
from translate.compiler.frontends.torch.lowering.attention.forward import attention
from translate.compiler.frontends.torch.lowering.attention.frames import unwrapped
from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import SPLIT, Builder
from translate.compiler.graph.graph import Node, View
from translate.compiler.graph.planning.products import THIN
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import ONE, Shape, product
from translate.compiler.ir import dtypes
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import AUTO

_WAVE = 132  # blocks, on a large GPU
_FEW_TILES, _LONG = 64, 2048  # with fewer tiles than this, an inner axis that long is split


def multiply(g: Builder, a: Node, b: Node, taps: int = 0, dtype: str = "") -> Node:
    """a @ b, where both have all the leading axes. The last `taps` of those are summed over too."""
    dtype = dtype or a.dtype
    batch = a.shape[: len(a.shape) - 2 - taps]
    rows, depth = a.shape[-2:]
    columns = b.shape[-1]
    shape = (*batch, rows, columns)
    if ONE in (rows, depth, columns) or (a.dtype not in dtypes.FLOATS and (a.dtype, dtype) != ("int8", "int32")):
        terms = g.map("mul", g.unsqueeze(a, -1), g.unsqueeze(b, -3), dtype=wide(dtype))
        summed = [*range(len(batch), len(batch) + taps), -2]
        return g.cast(g.reshape(g.reduce(terms, "sum", summed), shape), dtype)
    is_tf32 = g.is_tf32 and a.dtype == "float32"
    blocks = product(batch).hint * -(-rows.hint // 128) * -(-columns.hint // 128)
    split = g.choose(SPLIT)
    steps = product((*a.shape[len(batch) : -2], depth))
    # A thin product's tiles are narrower, and half the processors can draw all that the memory gives.
    few = _FEW_TILES // 8 if min(rows.hint, columns.hint) <= THIN and a.dtype in dtypes.HALVES else _FEW_TILES
    is_just_over_a_wave = _WAVE < blocks < 1.5 * _WAVE and steps.hint >= 4 * _LONG
    # With tiles of half the side, most processors have work, and a short product ends before a second launch would.
    fills_with_small_tiles = min(rows.hint, columns.hint) > 64 and 4 * blocks >= 0.7 * _WAVE
    is_long = steps.hint >= (2 * _LONG if fills_with_small_tiles else _LONG)
    would_pay = (blocks < few and is_long) or is_just_over_a_wave
    if not split or (split == AUTO and not would_pay):
        return g.make(graph.Product, shape, dtype, a, b, taps=taps, is_tf32=is_tf32)
    counts = [size.operand for size in batch if size != ONE] + [f"{use('cdiv')}({n}, 128)" for n in (rows, columns)]
    waves = 4 if is_just_over_a_wave else 2
    parts = g.parts(" * ".join([str(8 // waves), *counts]), f"{steps.operand} // 256", max(128 * waves // blocks, 2))
    shares = g.make(graph.Product, (parts, *shape), wide(dtype), a, b, taps=taps, parts=parts, is_tf32=is_tf32)
    return g.cast(g.combine(shares, "sum"), dtype)


def _batch_of(x: Node) -> Shape:
    """The leading axes that torch merged to get one."""
    if isinstance(x, View) and x.kind == "permute" and x.detail == [0, 2, 1]:
        return _batch_of(x.args[0])
    is_merged = isinstance(x, View) and x.kind == "reshape" and x.args[0].shape[-2:] == x.shape[-2:]
    return x.args[0].shape[:-2] if is_merged else x.shape[:-2]


def _unmerged(g: Builder, x: Node, batch: Shape) -> Node:
    if isinstance(x, View) and x.kind == "permute" and x.detail == [0, 2, 1]:
        return g.transpose(_unmerged(g, x.args[0], batch))
    return g.reshape(x, (*batch, *x.shape[-2:]))


@lowers("mm", "bmm")
def _matmul(g: Builder, out: Result, a: Node, b: Node) -> Node:
    batch = max(_batch_of(a), _batch_of(b), key=lambda axes: len(axes) > 1) if len(a.shape) == 3 else ()
    a, b = _unmerged(g, a, batch), _unmerged(g, b, batch)
    result = gradient(g, a, b) or attention(g, a, b)
    if result is None:
        result = multiply(g, a, b)
        g.products[unwrapped(result)] = a, b
    return g.reshape(result, out.shape)


@lowers("_int_mm")
def _integer_product(g: Builder, out: Result, a: Node, b: Node) -> Node:
    if a.dtype != b.dtype:
        a, b = g.cast(a, out.dtype), g.cast(b, out.dtype)
    return multiply(g, a, b, dtype=out.dtype)


@lowers("_scaled_mm")
def _scaled_product(
    g: Builder, out: Result, a: Node, b: Node, scale_a: Node, scale_b: Node, bias: Node | None = None, *_: Any
) -> Node:
    """float16 holds every float8, and its products are summed with all of float32's bits."""
    fits = (
        each.shape in ((), (ONE,), (ONE, ONE), along)
        for each, along in ((scale_a, (out.shape[0], ONE)), (scale_b, (ONE, out.shape[1])))
    )
    if out.dtype in dtypes.FP8 or not all(fits):
        raise Unsupported("`_scaled_mm` is supported with a scale for each tensor or row, and a wider result", "T102")
    total = multiply(g, g.cast(a, "float16"), g.cast(b, "float16"), dtype="float32")
    total = g.map("mul", g.map("mul", total, scale_a), scale_b)
    return total if bias is None else g.map("add", total, bias)


@lowers("mv", "dot")
def _vector_product(g: Builder, out: Result, a: Node, b: Node) -> Node:
    total = g.reduce(g.map("mul", a, b, dtype=wide(a.dtype)), "sum", [-1])
    return g.reshape(g.cast(total, out.dtype), out.shape)


@lowers("addmm", "baddbmm")
def _add_product(g: Builder, out: Result, start: Node, a: Node, b: Node, beta: Any = 1, alpha: Any = 1) -> Node:
    y = _matmul(g, out, a, b)
    if alpha != 1:
        y = g.map("mul", y, alpha)
    if beta == 0:
        return y
    return g.map("add", y, start if beta == 1 else g.map("mul", start, beta))
