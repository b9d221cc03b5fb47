"""Makes tensors, on-chip buffers and views of either."""

import re
from collections.abc import Callable
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, tensors
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Declared,
    Host,
    Layout,
    Memory,
    Shape,
    Tensor,
    Unusable,
    Value,
    as_dtype,
    as_literal,
    as_number,
    as_sequence,
    is_number,
    meaning_of,
    overlaid,
)
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_REDUCERS = {"sum": "add", "max": "max", "min": "min"}


def tensor(w: Writer, text: str, wish: str, declared: Declared) -> Tensor:
    """What the declaration leaves open, or says in names that the launch cannot use, is asked of the tensor."""
    is_open = declared.dtype is None or isinstance(declared.dtype, Unusable)
    dtype = as_dtype(w.parameters.host(f"{text}.dtype", f"{wish}_dtype") if is_open else declared.dtype)
    sizes = meaning_of(declared.shape)
    is_integer = isinstance(sizes, Host) and w.parameters.is_integer(sizes)
    sizes = (declared.shape,) if isinstance(sizes, ir.Expr) or is_integer else sizes
    if not isinstance(sizes, tuple):
        return w.parameters.tensor(text, wish, dtype, None)
    if dtypes.always(dtype, *dtypes.NIBBLES) and not is_number(sizes[-1]):
        raise Unsupported("the last size of a tensor of 4-bit elements has to be written out")
    shape = tuple(
        as_number(size) if is_number(size) else tensors.measured(w, text, wish, axis) for axis, size in enumerate(sizes)
    )
    return w.parameters.tensor(text, wish, dtype, shape)


def _sizes(shape: Value) -> tuple[Value, ...]:
    sizes = as_sequence(shape) if isinstance(meaning_of(shape), tuple) else (shape,)
    if reason := next((each.reason for each in sizes if isinstance(each, Unusable)), None):
        raise reason
    return sizes


def _allocator(scope: str, is_shared: bool = False) -> Callable[..., Buffer]:
    def allocate(w: Writer, shape: Value, dtype: Value, place: Value = None) -> Buffer:
        if isinstance(place, Host) and scope == "block" and not w.thread_lanes:  # the others differ only in speed
            w.parameters.requirements[f'{w.parameters.text(place)} != "local"'] = None
            place = None
        actual_scope = "thread" if place and as_literal(place, "a buffer's scope") == "local" else scope
        sizes = tuple(map(w.sizes.extent, _sizes(shape)))
        for size in sizes:
            w.parameters.note_count(size, is_tile_size=True)
        return Buffer(w.location, sizes, as_dtype(dtype), actual_scope, is_shared)

    return allocate


def alloc_var(w: Writer, dtype: Value, *rest: Value, init: Value = static.NONE) -> Buffer:
    starts = [each for each in (api.operand(w, value) for value in (*rest, init)) if is_number(each)]
    initial = as_number(starts[0]) if starts else None
    return Buffer(w.location, (static.ONE,), as_dtype(dtype), "variable", initial=initial)


def alloc_reducer(w: Writer, shape: Value, dtype: Value, op: Value = None) -> Buffer:
    buffer = _allocator("block")(w, shape, dtype)
    name = "sum" if op is None else as_literal(op, "a reducer's op")
    if name not in _REDUCERS:
        raise Unsupported(f"a reducer with the op `{name}` has no translation", "T102")
    buffer.reduction = _REDUCERS[name]
    return buffer


def declare(w: Writer, shape: Value, dtype: Value = dtypes.FLOAT32, data: Value = None) -> Value:
    if data is None:
        return Declared(shape, dtype)
    if not isinstance(data, Memory):
        raise Unsupported("a tensor can be laid only over another's `.data`")
    return view(w, data.buffer, shape, dtype)


def _empty(w: Writer, *shape: Value, dtype: Value = None) -> Declared:
    """It takes a shape and a dtype, or else the sizes one by one."""
    if len(shape) == 2 and dtype is None:
        is_known = isinstance(meaning_of(shape[0]), tuple)
        return Declared(shape[0], shape[1], True) if is_known else Declared(None, None, True)
    return Declared(shape[0] if len(shape) == 1 else shape, dtype, True)


def view(w: Writer, src: Value, shape: Value = static.NONE, dtype: Value = static.NONE) -> Tensor | Buffer:
    if not isinstance(src, Tensor | Buffer):
        raise Unsupported("only a whole buffer can be viewed in another shape")
    old = dtypes.of(src.array) if isinstance(src, Tensor) else src.dtype
    new = old if dtype == static.NONE else as_dtype(dtype)
    sizes = api.shape_of(w, src) if shape == static.NONE else tuple(map(as_number, _sizes(shape)))
    if isinstance(src, Tensor):
        return _tensor_view(w, src, sizes, new)
    sizes = tuple(map(w.sizes.extent, sizes))
    widths = {dtypes.bits(a) == dtypes.bits(b) for a, b in dtypes.outcomes(old, new)}
    if widths != {True}:  # it only reuses the memory
        twin = Buffer(w.location, sizes, new, src.scope, src.is_shared, twins=[src], spoilt=overlaid(src))
        src.twins.append(twin)
        return twin
    if static.squeezed(sizes) != static.squeezed(src.shape):
        for size in (*sizes, *src.shape):
            w.parameters.note_unpadded(size)
        if any(map(w.sizes.is_padded, (*sizes, *src.shape))):
            raise Unsupported("a buffer can be reshaped only if all its sizes are powers of two")
    return Buffer(w.location, sizes, new, src.scope, src.is_shared, base=src)


def _tensor_view(w: Writer, base: Tensor, shape: Shape, dtype: ir.Expr) -> Tensor:
    if base.stored_as:
        raise Unsupported("a tensor that has a layout of its own cannot be viewed in another shape")
    if base.pairs or dtypes.may_be(dtype, *dtypes.NIBBLES):
        raise Unsupported("a tensor of 4-bit elements cannot be viewed in another shape or dtype")
    is_same = dtypes.equal(dtypes.of(base.array), dtype)
    text = base.text if is_same else f"{base.text}.view({use('torch_dtype')}({w.parameters.text(dtype)}))"
    text = f"{use('reshaped')}({', '.join([text, *map(w.parameters.text, shape)])})"
    return w.parameters.tensor(text, f"{base.array.id}_view", dtype, shape, of=base)


def lay_out(w: Writer, target: Tensor, shape: Shape, function: Callable[[Shape], Shape]) -> None:
    """A layout moves a tensor's elements about in its memory. The new shape just holds every mapped index."""
    counters = tuple(ir.Name(f"#{axis}", ir.Tile(dtypes.INT32)) for axis in range(len(shape)))
    sizes = tuple(_count(each, dict(zip(counters, shape, strict=True))) for each in function(counters))
    target.stored_as = _tensor_view(w, target, sizes, dtypes.of(target.array)), function


def _count(index: ir.Expr, counts: dict[Any, ir.Expr]) -> ir.Expr:
    """One more than the largest value of an index."""
    op = arithmetic.binary
    if index in counts or static.is_static(index):
        return counts.get(index) or op("add", index, static.ONE)
    if isinstance(index, ir.Op) and index.name in ("floordiv", "mod") and static.is_static(index.args[1]):
        inner = _count(index.args[0], counts)
        return op("cdiv" if index.name == "floordiv" else "min", inner, index.args[1])
    if isinstance(index, ir.Op) and index.name in ("add", "mul"):
        a, b = (op("sub", _count(arg, counts), static.ONE) for arg in index.args)
        return op("add", op(index.name, a, b), static.ONE)
    raise Unsupported("a tensor's layout can use only `+`, `*`, `//` and `%`")


def _sizes_named(is_dynamic: bool) -> Callable[..., Value]:
    def named(w: Writer, name: Value, dtype: Value = None) -> Value:
        words = re.split(r"[,\s]+", str(as_literal(name, "the name of a size")).strip())
        is_wide = dtype is not None and dtypes.may_be(as_dtype(dtype), "int64")
        known = {"kind": "int", "is_dynamic": is_dynamic, "is_wide": is_wide, "is_given": True}
        sizes = tuple(w.parameters.host("", word, **known) for word in words)
        return sizes if len(sizes) > 1 else sizes[0]

    return named


def _const(w: Writer, value: Value, dtype: Value = None) -> Value:
    """TileLang's `const` names sizes, and TVM's `const` makes a number."""
    is_name = isinstance(getattr(value, "value", None), str)
    return _sizes_named(False)(w, value) if is_name else arithmetic.constant(api.operand(w, value), dtype)


API: dict[str, Callable[..., Value]] = {
    "alloc_shared": _allocator("block", is_shared=True),
    "alloc_tmem": _allocator("block", is_shared=True),
    "alloc_fragment": _allocator("block"),
    "alloc_local": _allocator("thread"),
    "alloc_var": alloc_var,
    "alloc_reducer": alloc_reducer,
    "reshape": lambda w, src, shape: view(w, src, shape),
    "view": view,
    "const": _const,
    "Layout": lambda w, shape, forward_fn: Layout(shape, forward_fn),
    "StridedTensor": lambda w, shape, strides, dtype=dtypes.FLOAT32: Declared(shape, dtype),
    **dict.fromkeys(("Tensor", "Buffer"), declare),
    **dict.fromkeys(("dynamic", "symbolic"), _sizes_named(True)),
    **dict.fromkeys(("alloc_global", "alloc_buffer"), lambda w, shape, dtype=None: Declared(shape, dtype, True)),
    "empty": _empty,
}
