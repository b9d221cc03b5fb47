"""Exchanges between threads. The axis of `threadIdx.x` is cut into warps of 32, as on NVIDIA's cards."""

from collections.abc import Callable

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, reductions, selections, threads
from translate.compiler.frontends.tilelang.values import Region, Shape, Value, as_literal, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_EVERY_LANE = static.const(0xFFFF_FFFF)
op = arithmetic.binary


def _operand(w: Writer, value: Value) -> ir.Expr:
    threads.require_lanes(w, "an exchange between threads")
    if w.mask:
        w.barriers += 1  # it is one for the threads of a warp
    return build.as_tile(as_number(api.operand(w, value)))


def _require_every_lane(mask: Value) -> None:
    number = as_number(mask)
    number = number.args[1] if isinstance(number, ir.Op) and number.name == "full" else number
    if as_literal(number, "the mask of a warp's lanes") not in (_EVERY_LANE.value, -1):
        raise Unsupported("an exchange between some of a warp's lanes has no translation", "T109")


def _require_whole_warps(w: Writer) -> None:
    is_whole = op("eq", op("mod", threads.counts(w)[0], threads.WARP), static.ZERO)
    threads.require(w, is_whole, "this needs whole warps along `threadIdx.x`")


def _warp_shape(w: Writer) -> Shape:
    """How many warps lie along the first axis, and how many lanes each has."""
    if w.lane_of(w.thread_indices[0]) != 0:
        raise Unsupported("this needs more than one thread along `threadIdx.x`", "T109")
    size = w.lanes[0].size
    count = static.integer("min", size, threads.WARP)
    lanes = w.parameters.literal(count) or w.bind("lanes", count)
    return static.integer("floordiv", size, lanes), lanes


def _by_warp(w: Writer, value: ir.Expr, warps: Shape, *others: ir.Expr) -> ir.Expr:
    """With those two axes in place of the first, and broadcast against the others."""
    shape = build.broadcast_shape(*map(build.shape_of, (value, threads.index(w), *others)))
    return build.reshape(build.broadcast(value, shape), (*warps, *shape[1:]))


def _by_thread(w: Writer, value: ir.Expr, warps: Shape) -> ir.Expr:
    """The reverse of `_by_warp`. One value for a warp goes to each of its lanes."""
    others = build.shape_of(value)[2:]
    return build.reshape(build.broadcast(value, (*warps, *others)), (w.lanes[0].size, *others))


def _shuffle(kind: str) -> Callable[..., ir.Expr]:
    def shuffle(w: Writer, value: Value, delta: Value, width: Value = threads.WARP, mask: Value = _EVERY_LANE) -> Value:
        _require_every_lane(mask)
        own, step, group = _operand(w, value), w.index(as_number(api.operand(w, delta))), as_number(width)
        if not static.is_one(static.product(threads.counts(w)[1:])):
            _require_whole_warps(w)
        if not static.is_static(group):
            raise Unsupported("the width of a shuffle has to be known at compile time", "T109")
        threads.require(w, op("le", w.index(group), threads.WARP), "a warp has only 32 lanes")
        if not build.shape_of(own):
            return own
        lane = op("mod", threads.index(w), threads.WARP)
        source = w.named("source_lane", _source_lane(kind, lane, step, group))
        warps = _warp_shape(w)
        taken = selections.take(_by_warp(w, own, warps, source), _by_warp(w, source, warps, own), axis=1)
        return _by_thread(w, taken, warps)

    return shuffle


def _source_lane(kind: str, lane: ir.Expr, step: ir.Expr, width: ir.Expr) -> ir.Expr:
    """A warp is cut into groups of `width`. A lane that would read past its group keeps its own value."""
    first: ir.Expr
    if static.literal(width) == static.literal(threads.WARP):
        first, place = static.ZERO, lane
    else:
        place = op("mod", lane, width)
        first = op("sub", lane, place)
    if kind == "sync":
        return op("add", first, op("and", step, op("sub", width, static.ONE)))
    step = op("and", step, static.const(31))
    if kind == "up":
        return arithmetic.choose(op("ge", place, step), op("sub", lane, step), lane)
    source = op("xor" if kind == "xor" else "add", lane, step)
    if kind == "xor" and first == static.ZERO:
        return source
    return arithmetic.choose(op("lt", source, op("add", first, width)), source, lane)


def _over_warp(w: Writer, name: str, value: ir.Expr) -> ir.Expr:
    _require_whole_warps(w)
    warps = _warp_shape(w)
    return _by_thread(w, reductions.reduce(w, name, _by_warp(w, value, warps), 1, threads.WARP, keepdims=True), warps)


def _warp_reduction(name: str) -> Callable[..., ir.Expr]:
    return lambda w, value: _over_warp(w, name, _operand(w, value))


def _ones(w: Writer, predicate: Value) -> ir.Expr:
    return build.cast(arithmetic.condition(_operand(w, predicate)), dtypes.INT32)


def _vote(name: str) -> Callable[..., ir.Expr]:
    def vote(w: Writer, predicate: Value, mask: Value = _EVERY_LANE) -> ir.Expr:
        _require_every_lane(mask)
        return _over_warp(w, name, _ones(w, predicate))

    return vote


def _ballot(w: Writer, predicate: Value, mask: Value = _EVERY_LANE) -> ir.Expr:
    _require_every_lane(mask)
    ones, uint32 = _ones(w, predicate), dtypes.named("uint32")
    lane = build.cast(op("mod", threads.index(w), threads.WARP), uint32)
    bits = _over_warp(w, "add", op("lshift", build.cast(ones, uint32), lane))
    return build.cast(bits, dtypes.named("uint64"))


def _over_lanes(w: Writer, name: str, value: ir.Expr, lanes: list[int]) -> ir.Expr:
    counters = (build.shape_of(w.in_lanes(w.lanes[lane].counter)) for lane in lanes)
    value = build.broadcast(value, build.broadcast_shape(build.shape_of(value), *counters))
    for lane in lanes:
        value = reductions.reduce(w, name, value, lane, w.lanes[lane].extent, keepdims=True)
    return value if w.lanes_in(value) else build.reshape(value, ())


def _block_vote(name: str) -> Callable[..., ir.Expr]:
    def vote(w: Writer, predicate: Value) -> ir.Expr:
        ones = _ones(w, predicate)
        threads.API["sync_threads"](w)
        return _over_lanes(w, name, ones, list(range(w.thread_lanes)))

    return vote


def _allreduce(
    w: Writer, count: Value, value: Value, condition: Value, target: Value, *axes: Value, dtype: Value = None
) -> None:
    """Over the threads that differ only along these axes, with the op of the `T.attr` around it."""
    term = _operand(w, value)
    takes_part = arithmetic.condition(api.operand(w, condition))
    places = [w.split(as_number(axis)) for axis in axes]
    is_plain = all(place and place[0] == static.ZERO for place in places) and static.literal(takes_part) is True
    if not (is_plain and w.combiner and isinstance(target, Region)) or w.mask or w.role:
        raise Unsupported("an allreduce has to combine one value of every thread along whole axes", "T109")
    lanes = [place[1] for place in places if place and place[1] is not None]
    api.write(w, target, _over_lanes(w, w.combiner, term, lanes))


API: dict[str, Callable[..., Value]] = {
    **{f"shfl_{kind}": _shuffle(kind) for kind in ("xor", "up", "down")},
    "shfl_sync": lambda w, value, srcLane, *rest, **more: _shuffle("sync")(w, value, srcLane, *rest, **more),
    "warp_reduce_sum": _warp_reduction("add"),
    "warp_reduce_max": _warp_reduction("max"),
    "warp_reduce_min": _warp_reduction("min"),
    "any_sync": _vote("max"),
    "all_sync": _vote("min"),
    **dict.fromkeys(("ballot", "ballot_sync"), _ballot),
    "syncthreads_or": _block_vote("max"),
    "syncthreads_and": _block_vote("min"),
    "syncthreads_count": _block_vote("add"),
    "tvm_thread_allreduce": _allreduce,
}
