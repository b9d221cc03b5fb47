"""TileLang's functions on whole buffers. Each is a parallel loop that reads and writes elements."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import wraps
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import (
    arithmetic,
    buffers,
    generated_code,
    private,
    reductions,
    scatters,
    tensors,
    threads,
    vector_loops,
)
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Region,
    Shape,
    Tensor,
    Value,
    as_dtype,
    as_literal,
    as_number,
    describe,
    is_number,
)
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_ORDERS = {"relaxed": "relaxed", "consume": "acquire", "acquire": "acquire", "release": "release"}


def read(w: Writer, buffer: Tensor | Buffer, indices: Shape) -> ir.Expr:
    vector_loops.note(w, buffer, indices, "read")
    if isinstance(buffer, Tensor):
        if buffer.on_chip and w.lanes:
            w.read_in_lanes.add(buffer.on_chip)
        return tensors.load(w, buffer, indices)
    if buffer.scope != "block":
        return private.read(w, buffer, indices)
    threads.note_role(w, buffer, writes=False)
    if not buffer.is_shared and any(lane < w.thread_lanes for index in indices for lane in w.lanes_in(index)):
        raise Unsupported("a thread picks an element of a fragment, whose layout is TileLang's choice", "T109")
    return buffers.read(w, buffer, indices)


def write(w: Writer, target: Region, value: Value) -> None:
    """`value` may be an element that is not read yet, which shows where a buffer's content comes from."""
    dtype = dtypes.of(target.buffer.array) if isinstance(target.buffer, Tensor) else target.buffer.dtype
    number = as_number(generated_code.converted(w, operand(w, value), dtype))
    buffer, indices = target.buffer, target.starts
    vector_loops.note(w, buffer, indices, "write")
    origin = None
    if isinstance(value, Region) and isinstance(buffer, Buffer) and not getattr(value.buffer, "storage", None):
        lanes = [lane for index in indices for lane in w.lanes_in(index)]
        origin = buffers.origin_of(w, value.buffer, value.starts, lanes)
    if isinstance(buffer, Buffer) and buffer.scope != "block":
        return private.write(w, buffer, indices, number, origin)
    on_chip = buffer if isinstance(buffer, Buffer) else buffer.on_chip
    is_fragment = on_chip is not None and not on_chip.is_shared
    is_alike = (
        not any(map(threads.varies, (target, number))) and threads.current_role(w) and len(w.lanes) == w.thread_lanes
    )
    with threads.together(w, target, number) if is_fragment or is_alike else nullcontext():
        if isinstance(buffer, Buffer):
            threads.note_role(w, buffer, writes=True)
            return scatters.write(w, buffer, indices, number, origin)
        if is_fragment and on_chip in w.read_in_lanes and tensors.box_of(w, indices) is None:
            raise Unsupported("several iterations of this parallel loop may update one element of a fragment")
        return tensors.store(w, buffer, indices, number)


def operand(w: Writer, value: Value) -> Value:
    """Reads an element or a variable. Anything else stays as it is."""
    if isinstance(value, Buffer) and value.scope == "variable":
        return read(w, value, (static.ZERO,))
    return read(w, value.buffer, value.starts) if isinstance(value, Region) and value.is_element else value


def beside_large_numbers(w: Writer, values: list[Value]) -> list[Value]:
    """The operands of one op. A parameter that is too large for int32 makes it an op of int64."""
    if not all(map(is_number, values)):
        return values
    numbers = [as_number(value) for value in values]
    large = [each for each in numbers if static.is_static(each) and w.parameters.may_be_large(each)]
    if not large or all(map(static.is_static, numbers)):
        return values
    return [each if static.is_static(each) else arithmetic.wide_enough(each, large[0]) for each in numbers]


def cast(w: Writer, value: Value, dtype: Value, **options: Any) -> ir.Expr:
    return arithmetic.API["cast"](generated_code.converted(w, operand(w, value), as_dtype(dtype)), dtype, **options)


def ceildiv(w: Writer, lhs: Value, rhs: Value) -> ir.Expr:
    """TileLang's is `(a + b - 1) // b`, which is no ceiling if `b` is negative or the sum wraps."""
    a, b = (as_number(operand(w, each)) for each in (lhs, rhs))
    may_wrap = not static.is_static(a) and dtypes.may_be(dtypes.of(a), "uint32", "uint64")
    if w.algebra.non_negative(b) and not may_wrap:
        return arithmetic.binary("cdiv", a, b)
    if static.is_static(b) and not may_wrap and not w.algebra.negative(b) and static.resolve(b) not in w.lessons.signed:
        w.parameters.divisors.add(static.resolve(b))  # the rest of the kernel may show that it is a count
        return arithmetic.binary("cdiv", a, b)
    return arithmetic.binary("floordiv", arithmetic.binary("sub", arithmetic.binary("add", a, b), static.ONE), b)


def _limit(which: str) -> Callable[..., ir.Expr]:
    """The host gives it for a dtype that is a parameter."""

    def limit(w: Writer, dtype: Value) -> ir.Expr:
        kind = as_dtype(dtype)
        if static.literal(kind):
            return arithmetic.API[which](kind)
        text = w.parameters.only_when_reached(f"{use(which)}({w.parameters.text(dtype)})", "0")
        return build.full((), as_number(w.parameters.host(text, which)), kind)

    return limit


def shape_of(w: Writer, buffer: Tensor | Buffer) -> Shape:
    if buffer.shape is None:
        raise Unsupported("the number of this tensor's axes cannot be told without running the file")
    return buffer.shape


def as_region(w: Writer, value: Value) -> Region:
    if isinstance(value, Tensor | Buffer):
        return Region(value, (static.ZERO,) * len(shape_of(w, value)), shape_of(w, value))
    if not isinstance(value, Region):
        raise Unsupported(f"a buffer is needed here, and this is {describe(value)}", "T104")
    return value


def _extents(w: Writer, region: Region) -> Shape:
    return tuple(static.ONE if size is None or w.algebra.equal(size, static.ONE) else size for size in region.extents)


def _at(w: Writer, region: Region, counters: list[ir.Expr]) -> Region:
    """The element that the counters reach. They run along the axes that are longer than 1."""
    rest = iter(counters)
    moves = (static.ZERO if static.is_one(size) else w.in_lanes(next(rest)) for size in _extents(w, region))
    corner = (w.in_lanes(start) for start in region.starts)
    starts = tuple(build.index("add", start, move) for start, move in zip(corner, moves, strict=True))
    return Region(region.buffer, starts, (None,) * len(starts))


@contextmanager
def _over(w: Writer, extents: Shape, *operands: Value) -> Iterator[list[ir.Expr]]:
    """Where one of the operands is a thread's own, each thread does all of the work."""
    if any(map(threads.is_own, operands)):
        with w.parallel(static.squeezed(extents), kind="vector") as counters:
            yield counters
        return
    with threads.together(w, *operands):
        if w.lanes:
            raise Unsupported("an operation on a whole buffer stands inside a parallel loop")
        with w.parallel(static.squeezed(extents)) as counters:
            yield counters


def collective(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a tile op that only the threads together can do."""

    @wraps(function)
    def together(w: Writer, *args: Value, **keywords: Value) -> Any:
        with threads.together(w, *args, *keywords.values()):
            return function(w, *args, **keywords)

    return together


def _paired(w: Writer, source: Region, target: Region) -> tuple[Region, Region, Shape]:
    """A corner takes the other side's extents, and the side that is nearer to the registers decides how many."""
    sides = [source, target]
    for position, (side, other) in enumerate((sides[:], sides[::-1])):
        if side.is_element:
            padded = (*[static.ONE] * len(side.starts), *_extents(w, other))
            sides[position] = replace(side, extents=padded[len(padded) - len(side.starts) :])
    counts = [static.squeezed(_extents(w, side)) for side in sides]
    if len(counts[0]) != len(counts[1]):
        raise Unsupported("the two sides of this copy differ in their number of axes")
    is_target_nearer = _nearness(sides[1].buffer) > _nearness(sides[0].buffer)
    return sides[0], sides[1], counts[1] if is_target_nearer else counts[0]


def _nearness(buffer: Tensor | Buffer) -> int:
    """Global memory, shared memory and registers, in that order."""
    if isinstance(buffer, Tensor):
        return _nearness(buffer.on_chip) if buffer.on_chip else 0
    return 1 if buffer.is_shared else 2


def copy(w: Writer, src: Value, dst: Value) -> None:
    source, target = as_region(w, src), as_region(w, dst)
    if source.is_element and target.is_element:
        return write(w, target, source)
    source, target, extents = _paired(w, source, target)
    with _over(w, extents, source, target) as counters:
        return write(w, _at(w, target, counters), _at(w, source, counters))


def transpose(w: Writer, src: Value, dst: Value) -> None:
    source, target = as_region(w, src), as_region(w, dst)
    with _over(w, _extents(w, source)) as counters:
        write(w, _at(w, target, [*counters[:-2], *reversed(counters[-2:])]), _at(w, source, counters))


def fill(w: Writer, buffer: Value, value: Value) -> None:
    target, number = as_region(w, buffer), as_number(operand(w, value))
    with _over(w, _extents(w, target), target, number) as counters:
        write(w, _at(w, target, counters), w.in_lanes(number))


def _tile(w: Writer, region: Region) -> tuple[ir.Expr, set[int]]:
    """A region as one tile, and the axes whose padding is known to be zero."""
    with _over(w, _extents(w, region)) as counters:
        element, lanes = _at(w, region, counters), list(range(len(counters)))
        value = build.broadcast(w.gathered(operand(w, element), lanes), w.shape(lanes))
        origin = buffers.origin_of(w, element.buffer, element.starts, lanes)
        zeroed: set[int] = set()
        for lane, axis in enumerate(origin.axes if origin else ()):
            if origin and tensors.reaches_end(w, origin.tensor, axis, origin.offsets[axis], w.lanes[lane].extent):
                zeroed.add(lane)
        first = len(w.block)
        value = w.bind("tile", value) if set(counters) & set(walk.find(value, ir.Name)) else value
    w.mutable |= walk.assigned(tuple(w.block[first:]))  # which keeps its name from being reused
    return value, zeroed


def _set(w: Writer, region: Region, value: ir.Expr) -> None:
    with _over(w, _extents(w, region)) as counters:
        write(w, _at(w, region, counters), w.spread(value, range(len(counters))))


def _flag(w: Writer, value: Value) -> ir.Expr:
    test = arithmetic.condition(operand(w, value))
    return w.parameters.literal(test) or test


def gemm(
    w: Writer,
    A: Value,
    B: Value,
    C: Value,
    transpose_A: Value = static.FALSE,
    transpose_B: Value = static.FALSE,
    policy: Value = None,
    clear_accum: Value = static.FALSE,
    with_factor: Callable[[ir.Expr, int, ir.Expr, ir.Expr], ir.Expr] | None = None,
    in_tf32: ir.Expr = static.TRUE,
) -> None:
    """`with_factor` changes an operand, given its inner axis, and the extents of its outer and its inner one."""
    target = as_region(w, C)
    total = _tile(w, target)[0]
    if len(build.shape_of(total)) != 2:
        raise Unsupported("a matrix product needs an accumulator with two axes that are longer than 1")
    rows, columns = build.shape_of(total)
    a = _factor(w, as_region(w, A), _flag(w, transpose_A), 1, rows, in_tf32)
    b = _factor(w, as_region(w, B), _flag(w, transpose_B), 0, columns, in_tf32)
    if with_factor:
        outer = static.squeezed(_extents(w, target))
        depth = static.choose(_flag(w, transpose_A), *static.squeezed(_extents(w, as_region(w, A))))
        a, b = with_factor(a, 1, outer[0], depth), with_factor(b, 0, outer[1], depth)
    zeros = build.full((rows, columns), static.ZERO, dtypes.of(total))
    start = arithmetic.choose(_flag(w, clear_accum), zeros, total)
    _set(w, target, build.op("dot", (a, b, start), total.type))


def _factor(w: Writer, region: Region, turned: ir.Expr, inner: int, outer: ir.Expr, in_tf32: ir.Expr) -> ir.Expr:
    """An operand of a product, whose axis `inner` is summed over. On a GPU, TileLang multiplies float32 as tfloat32."""
    tile, zeroed = _tile(w, region)
    extents = static.squeezed(_extents(w, region))
    if len(extents) != 2:
        raise Unsupported("a matrix product needs operands with two axes that are longer than 1")

    def form(is_turned: bool) -> ir.Expr:
        axis = 1 - inner if is_turned else inner
        value = tile if axis in zeroed else reductions.masked(w, tile, axis, extents[axis], static.ZERO)
        return build.permute(value, (1, 0)) if is_turned else value

    if isinstance(turned, ir.Const):
        value = form(bool(turned.value))
    else:
        turned_form, plain = form(True), form(False)
        depth = static.choose(turned, build.shape_of(turned_form)[inner], build.shape_of(plain)[inner])
        kind = ir.Tile(dtypes.of(tile), (outer, depth) if inner else (depth, outer))
        value = ir.Op("select", (turned, turned_form, plain), kind)
    dtype, tf32 = dtypes.of(value), dtypes.named("tfloat32")
    if w.on_ascend or not dtypes.may_be(dtype, "float32"):
        return value
    is_float32 = static.fold(ir.Op("eq", (dtype, dtypes.FLOAT32), ir.Number("bool")))
    return build.cast(value, static.choose(is_float32, static.choose(in_tf32, tf32, dtype), dtype))


def _axis(w: Writer, region: Region, dim: Value) -> tuple[int | None, ir.Expr]:
    """An axis among those that are longer than 1, and its extent."""
    extents = _extents(w, region)
    axis = as_literal(dim, "the axis")
    if not isinstance(axis, int) or not -len(extents) <= axis < len(extents):
        raise Unsupported(f"axis {axis!r} is out of range for {len(extents)} dimensions", "T104")
    axis %= len(extents)
    return None if static.is_one(extents[axis]) else len(static.squeezed(extents[:axis])), extents[axis]


def _reduction(name: str, absolute: bool = False) -> Callable[..., None]:
    def reduction(
        w: Writer,
        buffer: Value,
        out: Value,
        dim: Value = static.const(-1),  # noqa: B008
        clear: Value = static.TRUE,
    ) -> None:
        source, target = as_region(w, buffer), as_region(w, out)
        dtype = target.buffer.dtype if isinstance(target.buffer, Buffer) else dtypes.of(target.buffer.array)
        value = arithmetic.cast(_tile(w, source)[0], dtype)
        axis, extent = _axis(w, source, dim)
        value = arithmetic.unary("abs", value) if absolute else value
        value = value if axis is None else reductions.reduce(w, name, value, axis, extent)
        if (clears := _flag(w, clear)) != static.TRUE:
            value = arithmetic.choose(clears, value, arithmetic.binary(name, _tile(w, target)[0], value))
        _set(w, target, value)

    return collective(reduction)


def cumsum(w: Writer, src: Value, dst: Value = None, dim: Value = static.ZERO, reverse: Value = static.FALSE) -> None:
    source = as_region(w, src)
    value, _ = _tile(w, source)
    axis, extent = _axis(w, source, dim)
    if axis is not None:
        backwards = _flag(w, reverse)
        value = value if backwards == static.FALSE else reductions.masked(w, value, axis, extent, static.ZERO)
        value = build.op("cumsum", (value,), value.type, axis=axis, reverse=backwards != static.FALSE and backwards)
    _set(w, source if dst in (None, static.NONE) else as_region(w, dst), value)


def _atomic(name: str) -> Callable[..., Value]:
    def update(
        w: Writer, dst: Value, value: Value, memory_order: Value = static.NONE, return_prev: Value = None
    ) -> Any:
        order = _ORDERS.get(as_literal(memory_order, "the memory order") or "relaxed", "acq_rel")
        target = as_region(w, dst)
        is_box = isinstance(value, Tensor | Region | Buffer) and getattr(value, "scope", "") != "variable"
        source = as_region(w, value) if is_box else None
        if target.is_element and (source is None or source.is_element):
            if not any(lane.kind == "parallel" for lane in w.lanes):
                threads.require_lanes(w, "an atomic")  # each thread does it
            is_wanted = bool(return_prev and as_literal(return_prev, "return_prev"))
            return _update(w, name, target, as_number(operand(w, value)), order, is_wanted)
        extents = _extents(w, target)
        if source and not source.is_element:
            source, target, extents = _paired(w, source, target)
        with _over(w, extents, target, value if source and not source.is_element else None) as counters:
            number = operand(w, value if source is None or source.is_element else _at(w, source, counters))
            return _update(w, name, _at(w, target, counters), as_number(number), order, is_wanted=False)

    return update


def _update(w: Writer, name: str, target: Region, value: ir.Expr, order: str, is_wanted: bool) -> ir.Expr | None:
    """An atomic in each lane. With `is_wanted`, it gives the old values."""
    buffer = target.buffer
    vector_loops.note(w, buffer, target.starts, "atomic")
    if is_wanted and w.vector_loops:
        raise Unsupported("the results of a thread's atomics follow one another")
    if isinstance(buffer, Tensor):
        result = tensors.atomic(w, name, buffer, target.starts, value, order)
        if is_wanted:
            return w.bind("old", result)
        _run(w, result)
    elif not buffer.is_shared:
        raise Unsupported("an atomic needs global or shared memory", "T104")
    elif is_wanted or name not in scatters.REDUCIBLE:
        scatters.move_to_scratch(w, buffer)
    else:
        scatters.accumulate(w, buffer, target.starts, name, value, lanes=None)
    return None


def _run(w: Writer, result: ir.Expr) -> None:
    """Emits an atomic whose result is not used, without the ops that lay that result along the lanes."""
    while isinstance(result, ir.Op):
        result = result.args[0]
    w.emit(ir.Evaluate(result))


def _vector_add(count: int) -> Callable[..., None]:
    """`atomic_addx4(A[i, 4 * j], b[i, 4 * j])` is an atomic for each of four times as many j."""

    def update(w: Writer, dst: Value, value: Value) -> None:
        target, source = as_region(w, dst), as_region(w, value)
        if not (w.lanes and w.lanes[-1].kind == "parallel" and isinstance(target.buffer, Tensor)):
            raise Unsupported("an atomic on a vector has to stand in T.Parallel, and update global memory", "T109")
        lane = w.lanes[-1]
        stride = build.index("mul", w.in_lanes(lane.counter), static.const(count))
        starts = [w.algebra.difference(each.starts[-1], stride) for each in (target, source)]
        others = (*target.starts[:-1], *source.starts[:-1], w.mask)
        if any(map(build.shape_of, starts)) or any(len(w.lanes) - 1 in w.lanes_in(each) for each in others):
            raise Unsupported(f"the last index of both operands has to be {count} times the last loop counter")
        w.lanes.pop()
        with w.parallel((static.integer("mul", lane.extent, static.const(count)),)) as (counter,):
            ends = [
                (*each.starts[:-1], build.index("add", start, w.in_lanes(counter)))
                for each, start in zip((target, source), starts, strict=True)
            ]
            _run(w, tensors.atomic(w, "add", target.buffer, ends[0], read(w, source.buffer, ends[1]), "relaxed"))
        w.lanes.append(lane)

    return update


def reducer_init(w: Writer, reducer: Value, init: Value = None) -> None:
    buffer = as_region(w, reducer).buffer
    assert isinstance(buffer, Buffer)
    fill(w, reducer, reductions.neutral(w, buffer.reduction, buffer.dtype) if init is None else init)


def reducer_update(w: Writer, target: Value, value: Value) -> None:
    buffer = as_region(w, target).buffer
    assert isinstance(buffer, Buffer)
    term = arithmetic.as_tile(as_number(operand(w, value)), buffer.dtype)
    write(w, target, build.elementwise(buffer.reduction, operand(w, target), term))


def im2col(w: Writer, img: Value, col: Value, nhw_step: Value, c_step: Value, *window: Value) -> None:
    """Rows count output pixels, and columns count a window's pixels and their channels."""
    image, target = as_region(w, img), as_region(w, col)
    (_, height, width, channels), (rows, columns) = _extents(w, image), _extents(w, target)
    kernel, stride, dilation, pad, row_step, column_step = (
        w.index(as_number(operand(w, each))) for each in (*window, nhw_step, c_step)
    )
    op = arithmetic.binary

    def outputs(size: ir.Expr, wish: str) -> ir.Expr:
        reach = op(
            "sub", op("add", size, op("mul", static.const(2), pad)), op("mul", op("sub", kernel, static.ONE), dilation)
        )
        count = op("add", op("floordiv", op("sub", reach, static.ONE), stride), static.ONE)
        if static.is_static(count):
            w.parameters.require(op("gt", count, static.ZERO))
            w.algebra.add_natural(count)
        return w.bind(wish, count)

    def pixel(output: ir.Expr, tap: ir.Expr) -> ir.Expr:
        return op("sub", op("add", op("mul", output, stride), op("mul", tap, dilation)), pad)

    out_height, out_width = outputs(height, "out_height"), outputs(width, "out_width")
    with _over(w, (rows, columns)) as counters:
        i, j = map(w.in_lanes, counters)
        m = w.bind("pixel", op("add", op("mul", row_step, rows), i))
        k = w.bind("tap", op("add", op("mul", column_step, columns), j))
        line, tap = op("floordiv", m, out_width), op("floordiv", k, channels)
        y = pixel(op("mod", line, out_height), op("floordiv", tap, kernel))
        x = pixel(op("mod", m, out_width), op("mod", tap, kernel))
        indices = op("floordiv", line, out_height), y, x, op("mod", k, channels)
        write(w, _at(w, target, counters), read(w, image.buffer, indices))


def use_swizzle(w: Writer, panel_size: Value, order: Value = None, enable: Value = static.TRUE) -> None:
    size = arithmetic.choose(_flag(w, enable), w.index(as_number(panel_size)), static.ZERO)
    if static.is_static(size):
        w.hints["swizzle"] = static.resolve(size)


# For a dialect's own copies.
extents_of, element_at, paired, over = _extents, _at, _paired, _over

API: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (copy, fill, reducer_init, reducer_update, use_swizzle)},
    **{f.__name__: collective(f) for f in (transpose, cumsum, im2col)},
    "device_assert": lambda w, condition, msg=None, no_stack_info=None: threads.device_assert(
        w, operand(w, condition), msg
    ),
    "evaluate": lambda w, value: None,
    **{f"reduce_{name}": _reduction(name) for name in ("max", "min")},
    **{f"atomic_{name}": _atomic(name) for name in ("add", "max", "min", "or")},
    **{f"atomic_addx{count}": _vector_add(count) for count in (2, 4)},
    "reduce_sum": _reduction("add"),
    "reduce_abssum": _reduction("add", absolute=True),
    "reduce_absmax": _reduction("max", absolute=True),
    **dict.fromkeys(("ceildiv", "cdiv"), ceildiv),
    **{name: _limit(name) for name in ("max_value", "min_value")},
    "cast": cast,
    "Cast": lambda w, dtype, value: cast(w, value, dtype),
    "c2d_im2col": collective(im2col),
    "clear": lambda w, buffer: fill(w, buffer, static.ZERO),
    "finalize_reducer": lambda w, reducer, dst=None: copy(w, reducer, dst) if dst else None,
}
