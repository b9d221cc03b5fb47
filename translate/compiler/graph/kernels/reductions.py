"""The steps of each kind of reduction and scan. Each is a generator: it starts, takes one step, and concludes."""

import math
from collections.abc import Callable, Iterator, Sequence

from translate.compiler.graph.index import Axis
from translate.compiler.graph.kernels.evaluation import Evaluator
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.plans import Reduction
from translate.compiler.graph.sizes import index_dtype, product
from translate.compiler.ir import build, dtypes, static

Steps = Iterator[dict[str, Value] | None]  # the last gives its results
_FOLDS = {  # the elementwise op, the reduction, and what to call the result
    "sum": ("add", "sum", "total"),
    "prod": ("mul", "prod", "product"),
    "max": ("max", "reduce_max", "largest"),
    "min": ("min", "reduce_min", "smallest"),
}


def neutral(kind: str, dtype: str) -> float:
    """The value that leaves a fold of this kind unchanged."""
    if kind in ("sum", "prod"):
        return float(kind == "prod") if dtype in dtypes.FLOATS else int(kind == "prod")
    if dtype in dtypes.FLOATS:
        return -math.inf if kind == "max" else math.inf
    bits = dtypes.bits(dtype)
    if dtype in dtypes.SIGNED:
        return 2 ** (bits - 1) - 1 if kind == "min" else -(2 ** (bits - 1))
    return 2**bits - 1 if kind == "min" else 0


def _wrapping(op: str, dtype: str) -> dict[str, bool]:
    return {"wrapping": True} if op in ("add", "mul") and dtype in dtypes.INTEGERS else {}


def _tile(e: Evaluator, reduction: Reduction, rows: Sequence[Axis], reduced: Sequence[Axis], fill: float) -> Value:
    """This step's elements, along every tile axis."""
    value = e.masked(reduction.value, reduced, fill)
    axes = e.w.tiles.ordered([*rows, *reduced])
    if value.axes == axes:
        return value
    return e.w.bind("values", Value(e.w.tiles.spread(value, axes, reduction.value.dtype), axes))


def _folded(e: Evaluator, reduction: Reduction, rows: Sequence[Axis], reduced: Sequence[Axis]) -> Steps:
    """Each lane folds its own elements, and the lanes meet once, at the end."""
    w, dtype = e.w, reduction.value.dtype
    op, across_lanes, word = _FOLDS[reduction.kind]
    options = {"propagate_nan": True} if op in ("min", "max") and dtype in dtypes.FLOATS else {}
    has_lanes = any(axis in w.tiles for axis in reduced)
    start = neutral(reduction.kind, dtype)
    axes = w.tiles.ordered([*rows, *reduced])
    total = w.bind(f"{word}_lanes" if has_lanes else word, w.tiles.full(axes, start, dtype))
    yield None
    is_read_once = op in ("add", "mul")  # a target may spell out a minimum or a maximum, to keep NaN
    x = e.masked(reduction.value, reduced, start, is_read_once=is_read_once) if has_lanes else e.value(reduction.value)
    w.update(total, w.op(op, total, x, **options, **_wrapping(op, dtype)))
    yield None
    yield {"value": w.bind(word, w.tiles.reduce(across_lanes, total, reduced, **options)) if has_lanes else total}


def _softmax(e: Evaluator, reduction: Reduction, rows: Sequence[Axis], reduced: Sequence[Axis]) -> Steps:
    w, dtype = e.w, reduction.value.dtype
    top = w.bind("top", w.tiles.full(rows, -math.inf, dtype))
    shift = w.bind("shift", w.tiles.full(rows, 0.0, dtype))
    total = w.bind("total", w.tiles.full(rows, 0.0, dtype))
    yield None
    x = _tile(e, reduction, rows, reduced, -math.inf)
    new_top = w.bind("new_top", w.op("max", top, w.tiles.reduce("reduce_max", x, reduced)))
    w.update(shift, w.op("where", w.op("eq", w.op("abs", new_top), math.inf), 0.0, new_top))
    shares = w.bind("shares", w.op("exp", w.op("sub", x, shift)))
    decay = w.op("exp", w.op("sub", top, shift))
    w.update(total, w.op("add", w.op("mul", total, decay), w.tiles.reduce("sum", shares, reduced)))
    w.update(top, new_top)
    yield None
    yield {"top": top, "shift": shift, "total": total}


def _moments(e: Evaluator, reduction: Reduction, rows: Sequence[Axis], reduced: Sequence[Axis]) -> Steps:
    """Each tile's squares are taken about its own mean, so a large mean costs no precision."""
    w, dtype = e.w, reduction.value.dtype
    count = w.bind("count", w.tiles.full((), 0.0, dtype))
    mean, squares = (w.bind(word, w.tiles.full(rows, 0.0, dtype)) for word in ("mean", "squares"))
    yield None
    x = _tile(e, reduction, rows, reduced, 0.0)
    held = Value(static.ONE)  # how many of each row's elements this tile has
    for axis in w.tiles.ordered(reduced):
        held = w.op("mul", held, w.op("min", w.op("sub", w.extent(axis), w.start(axis)), w.tiles.sizes[axis]))
    held = w.bind("held", w.tiles.cast(held, dtype))
    tile_mean = w.bind("tile_mean", w.op("truediv", w.tiles.reduce("sum", x, reduced), held))
    inside = w.inside(reduced)
    assert inside
    centred = w.bind("centred", w.op("where", inside, w.op("sub", x, tile_mean), 0.0))
    apart = w.bind("apart", w.op("sub", tile_mean, mean))
    share = w.bind("share", w.op("truediv", held, w.op("add", count, held)))
    between = w.op("mul", w.op("mul", apart, w.op("mul", count, share)), apart)
    within = w.tiles.reduce("sum", w.op("mul", centred, centred), reduced)
    w.update(squares, w.op("add", squares, w.op("add", within, between)))
    w.update(mean, w.op("add", mean, w.op("mul", apart, share)))
    w.update(count, w.op("add", count, held))
    yield None
    yield {"count": count, "mean": mean, "squares": squares}


def _located(e: Evaluator, reduction: Reduction, rows: Sequence[Axis], reduced: Sequence[Axis]) -> Steps:
    """The first of equal values wins, and NaN beats any number."""
    w = e.w
    dtype = reduction.value.dtype
    kind = reduction.kind.removeprefix("arg")
    is_float = dtype in dtypes.FLOATS
    axes = w.tiles.ordered([*rows, *reduced])
    best = w.bind("best", w.tiles.full(axes, neutral(kind, dtype), dtype))
    length = product(axis.size for axis in reduced)
    w.sizes.counted_in_int32(length)
    place = w.bind("place", w.tiles.full(axes, 0, index_dtype(length)))
    yield None
    x = _tile(e, reduction, rows, reduced, neutral(kind, dtype))
    wins = w.op("gt" if kind == "max" else "lt", x, best)
    if is_float:
        wins = w.op("or", wins, w.op("and", w.op("isnan", x), w.op("invert", w.op("isnan", best))))
    wins = w.bind("wins", wins)
    w.update(place, w.op("where", wins, e.index(reduction.place), place))
    w.update(best, w.op("where", wins, x, best))
    yield None
    top = w.bind("top", w.tiles.reduce(f"reduce_{kind}", best, reduced, propagate_nan=is_float))
    wins = w.op("or", w.op("eq", best, top), w.op("isnan", best)) if is_float else w.op("eq", best, top)
    places = w.bind("places", w.op("where", wins, place, neutral("min", index_dtype(length))))
    yield {"index": w.bind("index", w.tiles.cast(w.tiles.reduce("reduce_min", places, reduced), "int64"))}


def _scan(e: Evaluator, reduction: Reduction, rows: Sequence[Axis], reduced: Sequence[Axis]) -> Steps:
    """Its result is ready after each step."""
    w = e.w
    dtype = reduction.value.dtype
    kind = reduction.kind.removeprefix("cum")
    op = _FOLDS[kind][0]
    (axis,) = w.tiles.ordered(reduced)
    carried = w.bind("carried", w.tiles.full(rows, neutral(kind, dtype), dtype))
    yield None
    x = _tile(e, reduction, rows, reduced, neutral(kind, dtype))
    scanned = Value(build.op(reduction.kind, (x.expr,), x.expr.type, axis=x.axes.index(axis)), x.axes)
    running = w.bind("running", w.op(op, carried, scanned, **_wrapping(op, dtype)))
    is_last = w.op("eq", Value(build.arange(w.tiles.sizes[axis]), (axis,)), w.op("sub", w.tiles.sizes[axis], 1))
    w.update(carried, w.tiles.reduce("sum", w.op("where", is_last, running, neutral("sum", dtype)), reduced))
    yield {"value": running}


STEPS: dict[str, Callable[[Evaluator, Reduction, Sequence[Axis], Sequence[Axis]], Steps]] = {
    **dict.fromkeys(_FOLDS, _folded),
    **dict.fromkeys(("argmax", "argmin"), _located),
    **dict.fromkeys(("cumsum", "cumprod"), _scan),
    "softmax": _softmax,
    "moments": _moments,
}
