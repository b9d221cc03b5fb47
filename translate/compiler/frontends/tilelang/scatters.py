"""Writes to on-chip buffers that are not lane for lane.

A tile has no scatter. Along a short axis each position is compared with the index. Any other buffer that is written at
computed indices is moved to a scratch tensor, of which each block has its own part.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import NoReturn

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import arithmetic, buffers, reductions, selections
from translate.compiler.frontends.tilelang.values import Buffer, Origin, Shape, Tensor
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Diagnostic

_MOST_COMPARED = 32  # positions
REDUCIBLE = ("add", "max", "min")


def write(w: Writer, buffer: Buffer, indices: Shape, value: ir.Expr, origin: Origin | None = None) -> None:
    if len(indices) != len(buffer.shape):
        return buffers.write(w, buffer, indices, value)  # which says so
    indexed = {lane for index in indices for lane in w.lanes_in(index)}
    in_turn = [at for at, lane in enumerate(w.lanes) if lane.kind == "vector" and at not in indexed]
    is_reducer = bool(buffer.reduction and w.lanes)
    if (is_reducer or in_turn) and (update := _as_update(w, buffer, indices, value)):
        return accumulate(w, buffer, indices, *update, lanes=None if is_reducer else in_turn)
    computed = _computed_axes(w, buffer, indices)
    if computed and buffer.scope == "block" and not buffer.is_shared and buffer in w.read_in_lanes:
        raise _several_writers()
    value = w.named("value", value) if computed else value
    with _compared(w, buffer, indices, computed) as boxed:
        value = w.in_lanes(value) if computed else value
        own = {lane for axis in buffer.axes for lane in w.lanes_in(boxed[axis])}
        others = sorted({*w.lanes_in(value), *w.lanes_in(w.mask)} - own)
        if not others:
            return buffers.write(w, buffer, boxed, value, None if computed else origin)
        for lane in others:
            is_chosen = lane in w.lanes_in(w.mask) and (bool(computed) or buffer not in w.read_in_lanes)
            if w.lanes[lane].kind != "thread" and not is_chosen:
                raise _several_writers()
        return _write_one_of(w, buffer, boxed, value, others)


def _several_writers() -> Unsupported:
    return Unsupported("several iterations of this parallel loop write one element; use T.reduce_* or a reducer")


def _computed_axes(w: Writer, buffer: Buffer, indices: Shape) -> list[int]:
    """Those whose index is not a scalar plus a lane of its own."""
    taken: set[int] = set()
    computed = []
    for axis in buffer.axes:
        offset, lane = w.split(indices[axis]) or (None, None)
        if offset is None or lane in taken or not selections.fits(w, offset, lane, buffer.shape[axis]):
            computed.append(axis)
        elif lane is not None:
            taken.add(lane)
    return computed


@contextmanager
def _compared(w: Writer, buffer: Buffer, indices: Shape, axes: list[int]) -> Iterator[Shape]:
    """Opens a lane along each of these axes, masked to where it equals the index. Gives the new indices."""
    if not axes:
        yield indices
        return
    extents = tuple(buffer.shape[axis] for axis in axes)
    count = w.parameters.literal(static.product(extents))
    if buffer.scope == "block" and not buffer.reduction and not (count and count.value <= _MOST_COMPARED):
        move_to_scratch(w, buffer)
    with w.parallel(extents, ["position"] * len(axes), kind="position") as counters:
        boxed = [w.in_lanes(index) for index in indices]
        hits = []
        for axis, counter in zip(axes, counters, strict=True):
            hits.append(arithmetic.binary("eq", boxed[axis], w.in_lanes(counter)))
            boxed[axis] = w.in_lanes(counter)
        with w.only_where(w.bind("is_hit", build.all_of(hits) or static.TRUE)):
            yield tuple(boxed)


def _active(w: Writer, lanes: list[int]) -> ir.Expr | None:
    return build.all_of(filter(None, [w.mask, *map(w.inside, lanes)]))


def _is_first_of(w: Writer, lanes: list[int]) -> bool:
    """Whether the mask is `counter == 0`, for one of these lanes."""
    match w.algebra.meanings.get(w.mask.id) if isinstance(w.mask, ir.Name) else None:
        case ir.Op("eq", (counter, static.ZERO)):
            return w.split(counter) in [(static.ZERO, lane) for lane in lanes]
    return False


def _write_one_of(w: Writer, buffer: Buffer, indices: Shape, value: ir.Expr, lanes: list[int]) -> None:
    """Of the lanes that write one element any may be the last, so a sound kernel gives them one value."""
    value = arithmetic.as_tile(value, buffer.dtype)
    is_alike = not set(w.lanes_in(value)) & set(lanes)
    active = None if is_alike and _is_first_of(w, lanes) else _active(w, lanes)
    if not is_alike:
        value = selections.one_of(w, value, active, lanes)
    if active and (masked := [lane for lane in lanes if lane in w.lanes_in(active)]):
        active = build.cast(selections.one_of(w, active, None, masked), dtypes.BOOL)
    with w.unmasked(), w.only_where(active) if active else nullcontext():
        buffers.write(w, buffer, indices, value)


def _as_update(w: Writer, buffer: Buffer, indices: Shape, value: ir.Expr) -> tuple[str, ir.Expr] | None:
    """The op and the other operand, in a value that is `old + term`, or their maximum or minimum."""

    def bare(operand: ir.Expr) -> ir.Expr:
        return operand.args[0] if isinstance(operand, ir.Op) and operand.name == "cast" else operand

    update = bare(value)
    if not (isinstance(update, ir.Op) and update.name in ((buffer.reduction,) if buffer.reduction else REDUCIBLE)):
        return None
    are_floats = all(dtypes.always(each, *dtypes.FLOATS) for each in (dtypes.of(update), buffer.dtype))
    is_kept = update is value and (are_floats or dtypes.equal(dtypes.of(update), buffer.dtype))
    # A sum may start from an epsilon. The loop's first term swallows that, and a total that is added to it does not.
    is_kept &= not (buffer.is_seeded and are_floats and update.name == "add")
    if not (buffer.reduction or is_kept):
        return None
    old = buffers.read(w, buffer, indices)
    for operand, term in (update.args, update.args[::-1]):
        if operand == old or (bare(operand) == old and buffer.reduction):
            return update.name, term
    return None


def accumulate(w: Writer, buffer: Buffer, indices: Shape, name: str, term: ir.Expr, lanes: list[int] | None) -> None:
    """Combines an element with the terms along these lanes, or else with those of all that reach it."""
    for loop in w.vector_loops:
        loop.combiners.setdefault(buffer.key, []).append(name)
    term = arithmetic.as_tile(term, buffer.dtype)
    computed = _computed_axes(w, buffer, indices)
    term = w.named("term", term) if computed else term
    with _compared(w, buffer, indices, computed) as boxed:
        own = {lane for axis in buffer.axes for lane in w.lanes_in(boxed[axis])}
        summed = [lane for lane in range(len(w.lanes)) if lane not in own] if lanes is None else lanes
        term = w.in_lanes(term) if computed else term
        if w.mask:
            filler = build.cast(reductions.neutral(w, name, buffer.dtype), buffer.dtype)
            term = buffers.blend(w.mask, term, filler)
        if set(w.lanes_in(term)) - own - set(summed):
            raise _several_writers()
        shape = tuple(lane.size if at in (*own, *summed) else static.ONE for at, lane in enumerate(w.lanes))
        term = build.broadcast(term, shape)
        for lane in reversed(summed):
            term = reductions.reduce(w, name, term, lane, w.lanes[lane].extent)
        buffers.combine(w, buffer, boxed, name, build.reshape(term, w.shape(sorted(own))))


def move_to_scratch(w: Writer, buffer: Buffer) -> NoReturn:
    """From the next reading on."""
    if not (buffer.base or buffer.twins or buffer.reduction):
        w.learn(w.lessons.scratch, buffer.key)
    raise Unsupported("a view or a reducer is written at computed indices", "T109")


def as_scratch(w: Writer, buffer: Buffer, wish: str) -> Tensor:
    w.warnings.append(Diagnostic("W422", f"`{wish}` is kept in global memory, which may be slow", w.location))
    blocks, extents = zip(*w.blocks, strict=True) if w.blocks else ((), ())
    whole = w.parameters.scratch(wish, buffer.dtype, (*extents, *buffer.shape))
    return Tensor(whole.array, wish, buffer.shape, (whole, lambda indices: (*blocks, *indices)), buffer)
