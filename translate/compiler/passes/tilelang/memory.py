"""Lowers loads, stores and atomics: to a copy where they cover a box, and otherwise to a loop with guards."""

from dataclasses import dataclass

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import is_strided, parts_of
from translate.compiler.passes.tilelang import elements, indices
from translate.compiler.passes.tilelang.elements import Elements, Index
from translate.compiler.passes.tilelang.emitter import Emitter, word_of
from translate.compiler.passes.tilelang.ops import is_integer_to_half
from translate.compiler.passes.tilelang.strided import is_bounded, is_zero_padded

Cut = tuple[int, ir.Expr, ir.Expr]  # a slice's axis, start and length
_FLAG = ir.Tile(dtypes.BOOL)
_NATIVE_ATOMICS = ("add", "max", "min", "load", "store")
_LONGEST_TARGET = 6  # in ops. The printer cannot break the line of an assignment's target.


@dataclass(frozen=True)
class _Points:
    """An access as one index for each axis of an array. A box has its axes in the array's order."""

    array: ir.Expr
    indices: tuple[ir.Expr, ...]
    shape: build.Shape
    mask: ir.Expr | None
    checked: bool
    inside: frozenset[int]  # the axes along which it starts inside the array
    aligned: bool = False
    whole: frozenset[int] = frozenset()  # the axes along which it ends inside too
    box: ir.Expr | None = None  # the region that it covers, if its array is a `strided` one
    may_start_before: bool = False  # that region


def _whole(array: ir.Expr) -> tuple[ir.Expr, list[Cut]]:
    """The array that a slice was cut from, and the cuts, outermost first."""
    if isinstance(array, ir.Op) and array.name == "slice":
        whole, cuts = _whole(array.args[0])
        start, stop = array.args[1:]
        length = stop if start == static.ZERO else build.elementwise("sub", stop, start)
        return whole, [*cuts, (array.option("axis"), start, length)]
    if isinstance(array, ir.Op) and array.name == "select":
        test, then, otherwise = array.args
        (a, a_cuts) = _whole(then)
        (b, b_cuts) = _whole(otherwise)
        cuts = []
        for holds, side_cuts, other in ((test, a_cuts, otherwise), (build.negate(test), b_cuts, then)):
            for axis, start, length in side_cuts:
                kept = extent(other, "shape", static.const(axis))
                cuts.append((axis, _either(holds, start, static.ZERO), _either(holds, length, kept)))
        return a if a == b else ir.Op("select", (test, a, b), array.type), cuts
    return array, []


def _either(test: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op("select", (test, a, b), build.as_tile(a).type)


def extent(array: ir.Expr, which: str, axis: ir.Expr) -> ir.Expr:
    """The `shape` or the `stride` of an array or a slice, along one axis."""
    whole, cuts = _whole(array)
    result: ir.Expr = build.op(which, (whole, axis), buffers.INDEX)
    if which != "shape":
        return result
    number = static.literal(axis)
    for along, _, length in cuts:
        length = build.as_tile(length)
        if number is None or (number < 0) != (along < 0):
            rank = build.op("rank", (whole,), ir.Number("int"))
            apart = static.integer("mod", static.integer("sub", axis, static.const(along)), rank)
            result = _either(static.integer("eq", apart, static.ZERO), length, result)
        elif number == along:
            result = length
    return result


def whole_of(array: ir.Expr) -> ir.Expr:
    return _whole(array)[0]


class Memory:
    def __init__(self, emitter: Emitter, ranges: indices.Ranges, has_pointers: bool) -> None:
        self.emitter = emitter
        self.ranges = ranges
        self.has_pointers = has_pointers  # its arrays have one axis, which TileLang leaves unchecked
        self.loaded: set[str] = set()  # the buffers that are read through its pointers

    def load(self, load: ir.Load, word: str) -> ir.Expr:
        points = self._points(load.access, padded=load.padding is not None)
        dtype = dtypes.of(load)
        word = word or f"{self._word(points)}_tile"
        padding = static.ZERO if load.padding is None else load.padding
        is_zero = is_zero_padded(load)
        # In a loop that converts, TileLang reads a vector before it tests the mask.
        pads_later = self.has_pointers and bool(static.squeezed(points.shape)) and not _is_constant(padding)

        def value(reader: Elements, at: Index) -> ir.Expr:
            element, guard = self._element(points, reader, at, explicit=not is_zero)
            other = build.cast(reader.operand(static.ZERO if pads_later else padding, points.shape, at), dtype)
            return build.where(guard, element, other) if guard else element

        def padded(reader: Elements, at: Index) -> list[ir.Stmt]:
            guard = self._element(points, reader, at, explicit=True)[1] or static.TRUE
            other = build.cast(reader.operand(padding, points.shape, at), dtype)
            return [ir.Assign(reader.of(view, at), build.where(guard, reader.of(view, at), other))]

        if not static.squeezed(points.shape):
            result = self.emitter.let(word, value(Elements(), elements.every(points.shape)))
            return build.reshape(result, build.shape_of(load))
        result = self.emitter.buffer(word, dtype, points.shape)
        view = build.reshape(result, points.shape)
        if self.has_pointers:
            self.loaded.add(result.id)
        if is_zero and (region := self._region(points)):
            self.emitter.emit(buffers.step("copy", region, result, aligned=points.aligned, **self._start(points)))
        else:
            self.emitter.loop(points.shape, lambda reader, at: [ir.Assign(reader.of(view, at), value(reader, at))])
            if pads_later:
                self.emitter.loop(points.shape, padded)
        return _as_accessed(view, load.access, build.shape_of(load))

    def store(self, store: ir.Store) -> None:
        points = self._points(store.access, padded=False)
        value = _in_array_order(store.value, store.access, points.shape)
        if static.squeezed(points.shape) and (region := self._region(points)):
            value = value.args[0] if is_plain_cast(value) and isinstance(value, ir.Op) else value
            source = self.emitter.as_buffer(f"{self._word(points)}_tile", build.broadcast(value, points.shape))
            self.emitter.emit(buffers.step("copy", source, region, **self._start(points)))
            return
        if static.squeezed(build.shape_of(value)) and not elements.is_cheap(value):
            value = self.emitter.keep(f"{self._word(points)}_tile", value)

        def body(reader: Elements, at: Index) -> list[ir.Stmt]:
            element, guard = self._element(points, reader, at, explicit=False)
            lets = []
            if self.has_pointers and len(walk.find(element, ir.Op)) > _LONGEST_TARGET:
                offset = self.emitter.fresh("offset", element.args[1].type)
                lets.append(ir.Assign(offset, element.args[1]))
                element = buffers.at(element.args[0], [offset])
            write = ir.Assign(element, reader.operand(value, points.shape, at))
            return [*lets, ir.If(guard, (write,)) if guard else write]

        self.emitter.loop(points.shape, body)

    def atomic(self, atomic: ir.Atomic, word: str | None) -> ir.Expr:
        """`word` is None if the result is not wanted."""
        points = self._points(atomic.access, padded=False)
        dtype = dtypes.of(atomic)
        values = [_in_array_order(value, atomic.access, points.shape) for value in atomic.values]
        is_native = atomic.name in _NATIVE_ATOMICS and atomic.scope != "sys"
        is_wanted = word is not None and atomic.name != "store"
        is_system = atomic.scope == "sys"
        result = self.emitter.fresh(
            f"{word or 'old'}_tile", ir.Tile(dtype, static.squeezed(points.shape) or (static.ONE,))
        )
        view = build.reshape(result, points.shape)
        # Only TileLang's own atomics take a memory order. The others get fences.
        fence = () if is_native else (buffers.step("atomic_fence", system=is_system),)
        before = fence if atomic.order in ("release", "acq_rel") else ()
        after = fence if atomic.order in ("acquire", "acq_rel") else ()

        def body(reader: Elements, at: Index) -> list[ir.Stmt]:
            element, guard = self._element(points, reader, at, explicit=is_wanted or not is_native)
            operands = [reader.operand(value, points.shape, at) for value in values]
            options: dict[str, str | bool | None]
            if atomic.name in ("load", "store"):
                options = {"kind": atomic.name, "memory_order": atomic.order}
            else:
                order = atomic.order if is_native and atomic.order != "relaxed" else None
                options = {"kind": atomic.name, "memory_order": order, "return_prev": is_wanted and is_native}
            update = build.op("atomic_update", (element, *operands), ir.Tile(dtype), **options, system=is_system)
            done = (*before, ir.Assign(reader.of(view, at), update) if is_wanted else ir.Evaluate(update), *after)
            if not guard:
                return list(done)
            missed = operands[0] if atomic.name == "cas" else build.cast(static.ZERO, dtype)
            otherwise = (ir.Assign(reader.of(view, at), missed),) if is_wanted else ()
            return [ir.If(guard, done, otherwise)]

        self.emitter.loop(points.shape, body)
        if is_wanted and not static.squeezed(points.shape):
            view = build.reshape(self.emitter.let(word or "old", result), points.shape)
        return _as_accessed(view, atomic.access, build.shape_of(atomic))

    def _word(self, points: _Points) -> str:
        return (word_of(whole_of(points.array)) or min(walk.roots(points.array))).lower().removesuffix("_ptr")

    def _points(self, access: ir.Access, padded: bool) -> _Points:
        checked = static.literal(access.checked) is not False
        if isinstance(access, ir.Gather):
            shape = build.broadcast_shape(*map(build.shape_of, access.indices))
            if self.has_pointers:
                shape = build.broadcast_shape(shape, build.shape_of(access.mask or static.TRUE))
                return _Points(access.array, access.indices, shape, access.mask, False, frozenset({0}))
            array, given = self._raw(access) if access.flat else (access.array, access.indices)
            return _Points(array, given, shape, access.mask, checked, frozenset())
        axes = [access.order.index(axis) for axis in range(len(access.order))]
        shape = tuple(access.shape[axis] for axis in axes)
        if is_strided(access.array):
            is_early = checked and bool(access.may_miss - access.non_negative)
            memory, box = parts_of(access.array)[0], self._box(access, axes)
            return _Points(memory, (), shape, None, checked, frozenset(), box=box, may_start_before=is_early)
        given = tuple(
            access.offsets[axis]
            if static.is_one(size)
            else build.index("add", access.offsets[axis], build.along(build.arange(size), n, len(shape)))
            for n, (axis, size) in enumerate(zip(axes, shape, strict=True))
        )
        # Outside the array is undefined, yet padding on an axis of size 1 shows that the author counts on it.
        inside = (n for n, axis in enumerate(axes) if axis not in access.may_miss)
        inside = (n for n in inside if not (padded and static.is_one(shape[n])))
        whole = frozenset(access.order[axis] for axis in access.whole)
        return _Points(access.array, given, shape, None, checked, frozenset(inside), access.aligned, whole)

    def _box(self, view: ir.View, axes: list[int]) -> ir.Expr:
        """`axes` are the view's own, in the array's order. Those one element long become part of the offset."""
        memory, offset, shape, strides = parts_of(view.array)
        sizes, steps, spans = [], [], []
        for axis, size, stride in zip(axes, shape, strides, strict=True):
            start = self.emitter.scalar(view.offsets[axis])
            if static.is_one(view.shape[axis]):
                offset = build.index("add", offset, build.index("mul", build.cast(start, dtypes.INT64), stride))
            else:
                sizes.append(size if is_bounded(view, axis) else static.NONE)
                steps.append(stride)
                spans.append(build.op("span", (start, view.shape[axis]), ir.Handle()))
        layout = build.op("layout", (offset, static.pack(sizes), static.pack(steps)), ir.Handle())
        return build.op("region", (memory, layout, *spans), ir.Handle())

    def _raw(self, access: ir.Gather) -> tuple[ir.Expr, tuple[ir.Expr, ...]]:
        whole, cuts = _whole(access.array)
        index = access.indices[0]
        for axis, start, _ in cuts:
            index = build.index("add", index, build.index("mul", start, extent(whole, "stride", static.const(axis))))
        name = self.emitter.fresh(f"{word_of(whole)}_memory", whole.type)
        self.emitter.emit(ir.Assign(name, build.op("raw_memory", (whole,), whole.type)))
        return name, (index,)

    def _element(self, points: _Points, reader: Elements, at: Index, explicit: bool) -> tuple[ir.Op, ir.Expr | None]:
        """An element, and the guard that it needs. An `explicit` one leaves none of the bounds to TileLang."""
        whole, cuts = _whole(points.array)
        tests = [reader.operand(points.mask, points.shape, at)] if points.mask else []
        moved = []
        for axis, given in enumerate(points.indices):
            index = reader.operand(given, points.shape, at)
            plain = Elements().operand(given, points.shape, at)  # with no variables of the loop's
            starts = [start for along, start, _ in cuts if along % len(points.indices) == axis]
            is_ours = points.checked and axis not in points.whole and (explicit or bool(starts))
            may_be_outside = axis not in points.inside
            if may_be_outside and not self.ranges.is_natural(plain) and (is_ours or self.ranges.may_wrap(plain)):
                tests.append(_test("ge", index, static.ZERO))
            is_missed = points.checked and may_be_outside and self.ranges.is_constant(plain)
            if (is_ours or is_missed) and (index != static.ZERO or starts):
                lengths = [length for along, _, length in cuts if along % len(points.indices) == axis]
                tests.append(_test("lt", index, lengths[-1] if lengths else extent(whole, "shape", static.const(axis))))
            for start in starts:
                index = build.index("add", start, index)
            moved.append(index)
        return buffers.at(whole, moved), build.all_of(tests)

    def _region(self, points: _Points) -> ir.Expr | None:
        """The box that the access covers, if it is one that TileLang guards well enough."""
        if self.has_pointers:
            return points.box
        element, guard = self._element(points, Elements(), elements.every(points.shape), explicit=False)
        parts = [part for index in element.args[1:] if (part := indices.split(index))]
        sizes = static.squeezed(points.shape)
        if guard or len(parts) < len(element.args) - 1:
            return None
        if tuple(lane for _, lane in parts if lane) != buffers.lanes(len(sizes)):
            return None
        rest = iter(sizes)
        items = []
        for start, lane in parts:
            if lane:
                start = build.op("span", (self._short(start), next(rest)), ir.Handle())
            items.append(start)
        return build.op("region", (element.args[0], *items), ir.Handle())

    def _start(self, points: _Points) -> dict[str, bool]:
        """A copy's options that say whether its box may start before the array, or anywhere outside it."""
        if points.box:
            return {"may_start_before": points.may_start_before}
        at = elements.every(points.shape)
        unsure = (given for axis, given in enumerate(points.indices) if axis not in points.inside)
        is_natural = all(self.ranges.is_natural(Elements().operand(given, points.shape, at)) for given in unsure)
        return {"may_start_before": not is_natural, "may_miss": len(points.inside) < len(points.indices)}

    def _short(self, start: ir.Expr) -> ir.Expr:
        """Gives a long start a variable, since a span is printed with it twice."""
        return self.emitter.let("start", start) if len(walk.find(start, ir.Op)) > 2 else start


def _is_constant(value: ir.Expr) -> bool:
    while isinstance(value, ir.Op) and value.name in ("cast", "full", "named", *elements.VIEWS):
        value = value.args[value.name == "full"]
    return static.is_static(value)


def _test(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op(name, (a, b), _FLAG)


def is_plain_cast(value: ir.Expr) -> bool:
    """Whether it is a conversion that a copy can make."""
    if not (isinstance(value, ir.Op) and value.name == "cast") or value.option("rounding"):
        return False
    if is_integer_to_half(dtypes.of(value.args[0]), dtypes.of(value)):
        return False
    return not any(dtypes.always(dtypes.of(side), "bool", *dtypes.FP8) for side in (value, value.args[0]))


def _as_accessed(value: ir.Expr, access: ir.Access, shape: build.Shape) -> ir.Expr:
    return build.reshape(build.permute(value, access.order) if isinstance(access, ir.View) else value, shape)


def _in_array_order(value: ir.Expr, access: ir.Access, shape: build.Shape) -> ir.Expr:
    if not isinstance(access, ir.View) or not static.squeezed(build.shape_of(value)):
        return value
    if isinstance(value, ir.Op) and value.name == "cast":
        inner = _in_array_order(value.args[0], access, shape)
        return ir.Op("cast", (inner, value.args[1]), ir.Tile(value.args[1], build.shape_of(inner)), value.options)
    is_whole = len(static.squeezed(build.shape_of(value))) == len(static.squeezed(shape))
    value = build.reshape(value, access.shape) if is_whole else build.broadcast(value, access.shape)
    return build.permute(value, [access.order.index(axis) for axis in range(len(shape))])
