"""Conversions between dtypes, and tensors that are made of plain numbers."""

from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.lowering.table import LOWERINGS, Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder, Value
from translate.compiler.graph.graph import HostNumber, Node
from translate.compiler.graph.scalars import rounded, wide
from translate.compiler.graph.sizes import Size
from translate.compiler.ir import dtypes
from translate.compiler.ir.host_code import use

_LARGEST_CONSTANT = 16


def converted(g: Builder, x: Value, dtype: str) -> Node:
    """As `Builder.cast`, but it keeps no more bits than the dtype has."""
    if wide(dtype) == dtype or (isinstance(x, Node) and x.dtype == dtype):
        return g.cast(x, dtype)
    if isinstance(x, int | float) and dtype != "float8_e4m3fn":
        return g.fill((), rounded(x, dtype), dtype)
    value = g.cast(x, "float32")
    if dtype == "float8_e4m3fn":  # the GPU's conversion stops at the largest number, and torch's may not
        overflow = g.fill((), HostNumber(f"{use('Float8')}.overflow"), "float32")
        value = g.map("where", g.map("gt", value, 464), overflow, value)
        value = g.map("where", g.map("lt", value, -464), g.map("neg", overflow), value)
    return g.make(graph.Map, value.shape, dtype, value, op="round_to")


@lowers("_to_copy", "convert_element_type")
def _convert(g: Builder, out: Result, x: Node, *_: Any, rounds: bool = False, **__: Any) -> Node:
    if out.dtype == "bool" and x.dtype != "bool":
        return g.map("ne", x, 0)
    if x.dtype in dtypes.FLOATS and out.dtype in ("uint8", "int8", "int16"):  # torch wraps what they cannot hold
        x = g.cast(x, "int32")
    return converted(g, x, out.dtype) if rounds else g.cast(x, out.dtype)


@lowers("copy")
def _copy(g: Builder, out: Result, old: Node, new: Value, non_blocking: bool = False) -> Node:
    value = _convert(g, out, new, rounds=True) if isinstance(new, Node) else converted(g, new, out.dtype)
    return g.expand(value, out.shape)


@lowers("clone", "lift_fresh_copy")
def _clone(g: Builder, out: Result, x: Node, *_: Any, **__: Any) -> Node:
    return x


@lowers("keep")
def _keep(g: Builder, out: Result, x: Node) -> Node:
    return x if isinstance(x, graph.Input) else g.keep(x)


def _filler(position: int | None, number: int = 0) -> Callable[..., Node]:
    """Fills with the op's argument at this position, or with `number` if it has none."""

    def lower(g: Builder, out: Result, *args: Any, **_: Any) -> Node:
        value = number if position is None else args[position]
        return g.expand(converted(g, value, out.dtype), out.shape)

    return lower


_BLANK = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
LOWERINGS |= dict.fromkeys((*_BLANK, "zeros", "zeros_like", "new_zeros", "zero"), _filler(None))
LOWERINGS |= dict.fromkeys(("ones", "ones_like", "new_ones"), _filler(None, 1))
LOWERINGS |= dict.fromkeys(("full", "full_like", "fill"), _filler(1))
LOWERINGS |= {"new_full": _filler(2), "scalar_tensor": _filler(0)}


@lowers("constant")
def _constant(g: Builder, out: Result, values: list[Any]) -> Node:
    if not values:
        return g.fill(out.shape, 0, out.dtype)  # `cat` passes over it
    if len(values) > _LARGEST_CONSTANT:
        raise Unsupported(
            f"a tensor that is written out has over {_LARGEST_CONSTANT} elements; make it a buffer", "T102"
        )
    at = g.iota((Size.of(len(values)),), 0)
    chosen = g.fill((), values[-1], out.dtype)
    for position, value in enumerate(values[:-1]):
        chosen = g.map("where", g.map("eq", at, position), value, chosen)
    return g.reshape(chosen, out.shape)


@lowers("arange")
def _arange(g: Builder, out: Result, *bounds: Any, **_: Any) -> Node:
    start = bounds[0] if len(bounds) > 1 else 0
    step = bounds[2] if len(bounds) > 2 else 1
    values = g.cast(g.iota(out.shape, 0), wide(out.dtype))
    if step != 1:
        values = g.map("mul", values, step)
    if start != 0:
        values = g.map("add", values, start)
    return converted(g, values, out.dtype)


@lowers("iota")
def _iota(g: Builder, out: Result, length: Any, start: Any, step: Any, **_: Any) -> Node:
    return _arange(g, out, start, None, step)
