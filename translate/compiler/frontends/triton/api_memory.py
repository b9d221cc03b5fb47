"""Triton's loads, stores and atomics, through pointers, block pointers and descriptors. Cache hints are dropped."""

from dataclasses import replace
from typing import Any

from translate.compiler.frontends.errors import NeverCompiles, Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_items, as_literal, as_operand, optional
from translate.compiler.frontends.python.evaluator.values import Value, describe
from translate.compiler.frontends.triton import arithmetic
from translate.compiler.frontends.triton.api_math import as_sizes, as_tensor
from translate.compiler.frontends.triton.arithmetic import untyped
from translate.compiler.frontends.triton.values import BlockPointer, Boxes, Descriptor, Pointer, as_pointer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_UPDATES = ("add", "max", "min", "and", "or", "xor")
_SCOPES = {"gpu": "device", "cta": "block", "sys": "sys"}
_PADDINGS = {"": None, "zero": static.ZERO, "nan": static.const(float("nan"))}


def _pointer(value: Value) -> Pointer:
    if pointer := as_pointer(value):
        return pointer
    if value == static.NONE:
        raise NeverCompiles("expected a pointer, and found None", "T104")
    raise Unsupported(f"expected a pointer that comes from an argument, and found {describe(value)}", "T102")


def _or_else(value: ir.Expr, default: ir.Expr) -> ir.Expr:
    """`x if flag else None`, with the value that None stands for."""
    if not (isinstance(value, ir.Op) and value.name == "select" and static.NONE in value.args):
        return value
    filled = build.full(build.shape_of(value), default, dtypes.of(value))
    return replace(value, args=tuple(filled if arg == static.NONE else arg for arg in value.args))


def _gather(pointer: Pointer, mask: Any) -> ir.Gather:
    offset = pointer.offset
    if optional(mask) is None or static.literal(as_operand(mask)) is True:
        return ir.Gather(pointer.memory, (offset,), None, static.FALSE, flat=True)
    condition = build.cast(_or_else(as_tensor(mask), static.TRUE), dtypes.BOOL)
    shape = build.broadcast_shape(build.shape_of(offset), build.shape_of(condition))
    if not static.same_shape(shape, build.shape_of(offset)):
        offset = build.broadcast(build.as_tile(offset), shape)
    return ir.Gather(pointer.memory, (offset,), condition, static.FALSE, flat=True)


def _gathers(value: Value, mask: Any) -> list[ir.Gather]:
    """One for each memory that the pointer may point into."""
    result = []
    for pointer, is_chosen in _pointer(value).choices():
        access = _gather(pointer, mask)
        if is_chosen:
            if walk.has_effects(access):
                raise Unsupported("assign this pointer and its mask to variables, in statements of their own")
            access = replace(access, mask=build.all_of(filter(None, (is_chosen, access.mask))))
        result.append(access)
    return result


def _into_one(value: Value) -> Pointer:
    (pointer, _), *others = _pointer(value).choices()
    if others:
        raise Unsupported("only a load or a store can take a pointer into one of several tensors", "T102")
    return pointer


def _tile_of(access: ir.Access) -> ir.Tile:
    shape = access.shape if isinstance(access, ir.View) else build.broadcast_shape(*map(build.shape_of, access.indices))
    return ir.Tile(dtypes.of(access.array), shape)


def _as_element(value: Value, access: ir.Access) -> ir.Expr:
    return build.cast(untyped(as_operand(value)), dtypes.of(access.array), implicit=True)


def _block(pointer: BlockPointer, boundary_check: Any) -> ir.View:
    """Along an axis that is not checked, the shape sets no bound. The array then starts and ends where the box does."""
    block = pointer.along_axes("block")
    given = as_literal(boundary_check)
    checked = frozenset(
        axis % len(block) for axis in (given if isinstance(given, tuple) else [given]) if axis is not None
    )
    base, strides = pointer.base, pointer.along_axes("stride")
    sizes, starts = list(pointer.along_axes("size")), list(pointer.along_axes("start"))
    for axis in sorted(set(range(len(block))) - checked):
        start = starts[axis] if static.is_static(starts[axis]) else build.cast(starts[axis], dtypes.INT64)
        base = arithmetic.moved(base, build.index("mul", start, strides[axis]))
        sizes[axis], starts[axis] = block[axis], static.ZERO
    array = build.strided(base.memory, base.offset, tuple(sizes), strides)
    view = ir.View(array, tuple(range(len(block))), tuple(starts), block, static.const(bool(checked)), aligned=False)
    return replace(view, may_miss=checked, whole=frozenset(range(len(block))) - checked)


def _check_options(pointer: Value, of_pointers: tuple[Any, ...], of_blocks: tuple[Any, ...]) -> None:
    """Triton rejects those of the other kind of pointer, which would be ignored here."""
    if isinstance(pointer, BlockPointer) and any(optional(each) is not None for each in of_pointers):
        raise NeverCompiles("a block pointer takes no `mask` or `other`", "T104")
    if isinstance(pointer, Pointer) and any(map(as_literal, of_blocks)):
        raise NeverCompiles("only a block pointer takes `boundary_check` or `padding_option`", "T104")


def load(
    pointer: Value,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: Any = "",
    cache_modifier: Any = "",
    eviction_policy: Any = "",
    volatile: Any = False,
) -> Value:
    _check_options(pointer, (mask, other), (boundary_check, padding_option))
    if isinstance(pointer, BlockPointer):
        view = _block(pointer, boundary_check)
        return ir.Load(view, _PADDINGS[as_literal(padding_option) or ""], _tile_of(view))
    accesses = _gathers(pointer, mask)
    loads = [_ordered_load(each) if as_literal(volatile) else _padded(each, other) for each in accesses]
    return build.where(_pointer(pointer).parts["is_first"], *loads) if len(loads) > 1 else loads[0]


def _padded(access: ir.Gather, other: Any) -> ir.Expr:
    kind = _tile_of(access)
    if access.mask is None or optional(other) is None:
        return ir.Load(access, None, kind)
    padding = untyped(_or_else(as_operand(other), static.ZERO))
    if static.is_static(padding):
        return ir.Load(access, padding, kind)
    padding = build.cast(padding, kind.dtype)
    if not build.shape_of(padding):
        return ir.Load(access, padding, kind)
    if walk.has_effects(access.mask):
        raise Unsupported("assign this mask to a variable, in a statement of its own")
    return build.where(access.mask, ir.Load(access, None, kind), padding)


def _ordered_load(access: ir.Gather) -> ir.Expr:
    """It sees what other blocks have stored since the last one."""
    if access.mask or build.shape_of(access.indices[0]):
        raise Unsupported("a volatile load can read one element, with no mask", "T102")
    view = ir.View(access.array, (0,), access.indices, (static.ONE,), static.FALSE)
    return build.reshape(ir.Atomic("load", view, (), "relaxed", "sys", _tile_of(view)), ())


def store(
    pointer: Value,
    value: Value,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: Any = "",
    eviction_policy: Any = "",
) -> ir.Store | list[ir.Store]:
    _check_options(pointer, (mask,), (boundary_check,))
    if isinstance(pointer, BlockPointer):
        view = _block(pointer, boundary_check)
        return ir.Store(view, build.broadcast(_as_element(value, view), view.shape))
    accesses = _gathers(pointer, mask)
    if len(accesses) > 1 and (walk.has_effects(as_operand(value)) or walk.find(as_operand(value), ir.Load)):
        raise Unsupported("assign the value to a variable, in a statement of its own")
    stores = [ir.Store(access, _as_element(value, access)) for access in accesses]
    return stores if len(stores) > 1 else stores[0]


def _atomic(name: str, access: ir.Access, values: tuple[Value, ...], sem: Any, scope: Any) -> ir.Atomic:
    operands = tuple(_as_element(value, access) for value in values)
    order, among = as_literal(sem) or "acq_rel", _SCOPES[as_literal(scope) or "gpu"]
    return ir.Atomic(name, access, operands, order, among, _tile_of(access))


def _update(name: str) -> Handler:
    def handler(pointer: Value, val: Value, mask: Any = None, sem: Any = None, scope: Any = None) -> Value:
        return _atomic(name, _gather(_into_one(pointer), mask), (val,), sem, scope)

    return handler


def atomic_cas(pointer: Value, cmp: Value, val: Value, sem: Any = None, scope: Any = None) -> Value:
    return _atomic("cas", _gather(_into_one(pointer), None), (cmp, val), sem, scope)


def _numbers(values: Value, rank: int) -> build.Shape:
    numbers = tuple(untyped(as_operand(each)) for each in as_items(values))
    if len(numbers) != rank:
        raise NeverCompiles(f"a box of {rank} dimensions takes as many numbers here", "T104")
    return numbers


def _layout(base: Value, shape: Value, strides: Value, block_shape: Value) -> tuple[tuple[str, ir.Expr], ...]:
    block = as_sizes(block_shape)
    sizes, steps = _numbers(shape, len(block)), _numbers(strides, len(block))
    return *_into_one(base).items, *Boxes.numbered(size=sizes, stride=steps, block=block)


def make_block_ptr(base: Value, shape: Value, strides: Value, offsets: Value, block_shape: Value, order: Any) -> Value:
    starts = Boxes.numbered(start=_numbers(offsets, len(as_items(block_shape))))
    return BlockPointer((*_layout(base, shape, strides, block_shape), *starts))


def advance(base: Value, offsets: Value) -> Value:
    if not isinstance(base, BlockPointer):
        raise Unsupported(f"expected a block pointer, and found {describe(base)}", "T104")
    starts = base.along_axes("start")
    moved = [build.index("add", *pair) for pair in zip(starts, _numbers(offsets, len(starts)), strict=True)]
    return base.with_parts(dict(Boxes.numbered(start=moved)))


def make_tensor_descriptor(
    base: Value, shape: Value, strides: Value, block_shape: Value, padding_option: Any = "zero"
) -> Value:
    """Triton requires that the last stride is 1. One that the file does not show to be that is taken as it comes."""
    padding = _PADDINGS[as_literal(padding_option)] or static.ZERO
    *leading, last = as_items(strides)
    is_dense = static.literal(untyped(as_operand(last))) == 1
    layout = _layout(base, shape, (*leading, static.ONE if is_dense else last), block_shape)
    flags = ("is_descriptor", static.TRUE), ("is_dense", static.const(is_dense))
    return Descriptor((*layout, ("padding", padding), *flags))


def _described(descriptor: Value, offsets: Value) -> ir.View:
    if not isinstance(descriptor, Descriptor):
        raise Unsupported(f"expected a descriptor, and found {describe(descriptor)}", "T104")
    base, block = descriptor.base, descriptor.along_axes("block")
    array = build.strided(base.memory, base.offset, descriptor.along_axes("size"), descriptor.along_axes("stride"))
    axes = tuple(range(len(block)))
    starts = _numbers(offsets, len(block))
    is_dense = descriptor.parts["is_dense"] == static.TRUE
    return ir.View(array, axes, starts, block, static.TRUE, False, may_miss=frozenset(axes), has_dense_rows=is_dense)


def load_tensor_descriptor(desc: Value, offsets: Value) -> Value:
    view = _described(desc, offsets)
    assert isinstance(desc, Descriptor)
    return ir.Load(view, desc.parts["padding"], _tile_of(view))


def store_tensor_descriptor(desc: Value, offsets: Value, value: Value) -> ir.Store:
    view = _described(desc, offsets)
    return ir.Store(view, _as_element(value, view))


def _rows(descriptor: Value, rows: Value, column: Value) -> ir.Gather:
    """Any rows of a matrix, each as wide as the descriptor's block."""
    view = _described(descriptor, (static.ZERO, column))
    columns = build.index("add", view.offsets[1], build.arange(view.shape[1]))
    indices = build.along(as_tensor(rows), 0, 2), build.along(columns, 1, 2)
    return ir.Gather(view.array, indices, None, static.TRUE, has_dense_rows=view.has_dense_rows)


def _gather_rows(desc: Descriptor, x_offsets: Value, y_offset: Value) -> Value:
    access = _rows(desc, x_offsets, y_offset)
    return ir.Load(access, desc.parts["padding"], _tile_of(access))


def _scatter_rows(desc: Descriptor, value: Value, x_offsets: Value, y_offset: Value) -> ir.Store:
    access = _rows(desc, x_offsets, y_offset)
    return ir.Store(access, _as_element(value, access))


def _described_update(name: str) -> Handler:
    return lambda desc, offsets, value: _atomic(name, _described(desc, offsets), (value,), "relaxed", "gpu")


_FUNCTIONS: tuple[Handler, ...] = (
    load,
    store,
    atomic_cas,
    make_block_ptr,
    advance,
    make_tensor_descriptor,
    load_tensor_descriptor,
    store_tensor_descriptor,
)
API: dict[str, Handler] = {
    **{each.__name__: each for each in _FUNCTIONS},
    **{f"atomic_{name}": _update(name) for name in (*_UPDATES, "xchg")},
}
DESCRIPTOR_METHODS: dict[str, Handler] = {
    "load": load_tensor_descriptor,
    "store": store_tensor_descriptor,
    "gather": _gather_rows,
    "scatter": _scatter_rows,
    **{f"atomic_{name}": _described_update(name) for name in _UPDATES},
}
