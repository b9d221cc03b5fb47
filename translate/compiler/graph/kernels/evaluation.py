"""Turns terms into statements. Each goes in the outermost loop that has the axes that it needs."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from translate.compiler.graph.graph import HostNumber
from translate.compiler.graph.index import Atom, Axis, Index, Part
from translate.compiler.graph.kernels.arrays import Merger, window_for
from translate.compiler.graph.kernels.values import Value
from translate.compiler.graph.kernels.writer import Scope, Writer
from translate.compiler.graph.plans import AttentionPlan, Plan, ProductPlan, Store
from translate.compiler.graph.scalars import shortest
from translate.compiler.graph.sizes import LONGEST, ONE, ZERO, Size
from translate.compiler.graph.terms import EXACT, Buffer, Term, reachable, values_in
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import Choice

_LONGEST = 8  # ops in one statement
_LEAST_TILE = 32  # of a product of bytes, however short the axis
_FUNCTIONS = ("exp", "log", "tanh", "erf", "sin", "cos")  # whose names say what their values are
_ROOTS = {"sqrt": "root", "rsqrt": "inverse_root", "fast_exp2": "power"}
# What to call the result of one of torch's operators. It gets no variable just for being one.
_OPERATORS = {
    "add": "summed",
    "sub": "difference",
    "rsub": "difference",
    "mul": "product",
    "div": "quotient",
    "neg": "negated",
    "pow": "power",
}
# Whether a convolution's padding is a constant. TileLang fetches ahead only where no index can be proved negative.
FIXED_PADDING = Choice("fixed_padding", (True, False), default=True)
_Reached = tuple[ir.Access, tuple[Axis, ...]]  # an access, and the axes of the tile that it reads or writes


def _word_for(term: Term, value: Value) -> str:
    if term.op == "load":
        return f"{term.data[0].name}_{'tile' if value.axes else 'value'}"
    if term.word:
        return (_ROOTS | _OPERATORS).get(term.word, term.word)
    if term.dtype == "bool":
        return "mask"
    return term.op if term.op in _FUNCTIONS else _ROOTS.get(term.op, "value")


def _is_wordy(value: Value) -> bool:
    return len(walk.find(value.expr, ir.Op)) > _LONGEST + 2 * len(value.axes)


def _in_reading_order(plan: Plan, terms: Sequence[Term]) -> list[Term]:
    """The loads among the terms: what is multiplied or reduced, and then the rest as the source reads it."""
    first = _loads_in(plan.operands())
    rest = _loads_in([*(store.value for store in plan.stores), *terms])
    # A bias goes with its weight, and elsewhere data comes before what scales it.
    rest.sort(key=lambda load: len(load.data[0].shape), reverse=not isinstance(plan, ProductPlan))
    needed = set(terms)
    return [load for load in (*first, *rest) if load in needed]


def _loads_in(terms: Sequence[Term]) -> list[Term]:
    """From left to right."""
    found: dict[Term, None] = {}
    pending = list(reversed(terms))
    while pending:
        if (term := pending.pop()) not in found:
            found[term] = None
            pending += reversed([*term.args, *(each for index in term.indices for each in values_in(index))])
    return [term for term in found if term.op == "load"]


def terms_of(plan: Plan, others: Iterable[Term]) -> list[Term]:
    """Every term that the plan's stores, or the other terms, need."""
    stored = [store.value for store in plan.stores]
    in_offsets = [term for store in plan.stores for term in values_in(store.offset)]
    return reachable([*others, *stored, *in_offsets])


def indices_of(plan: Plan, terms: Iterable[Term]) -> list[Index]:
    of_stores = (index for store in plan.stores for index in (store.offset, *map(Index.of, store.inside)))
    return [*of_stores, *(index for term in terms for index in term.indices)]


def is_ragged(offset: Index, axis: Axis) -> bool:
    """Whether the axis runs through rows of memory whose length allows no vectors."""
    in_rows = [Index.of(atom) for atom, step in offset.terms if step == ONE and isinstance(atom, Part)]
    ends = (part for index in in_rows for part in index.parts() if part.op == "mod" and axis in part.inner.axes())
    is_checked = any(part.op == "checked" for index in in_rows for part in index.parts())
    return any(is_checked or part.by.hint % 16 for part in ends)


def _with_short_numbers(operands: list[Value]) -> list[Value]:
    """Beside float32 tiles a number is rounded to float32, so it needs no more digits than that has."""
    tiles = [each.expr for each in operands if not static.is_static(each.expr)]
    if not tiles or not all(dtypes.always(dtypes.of(each), "float32") for each in tiles):
        return operands
    numbers = (static.literal(each.expr) for each in operands)
    return [
        Value(static.const(shortest(number))) if isinstance(number, float) else operand
        for operand, number in zip(operands, numbers, strict=True)
    ]


def _with_infinities(narrow: ir.Expr, value: ir.Expr) -> ir.Expr:
    """A conversion to float8_e5m2 stops at the largest number, so an infinity is written as its bits."""
    byte = dtypes.named("uint8")
    shape = build.shape_of(value)
    bits: ir.Expr = build.op("bitcast", (narrow, byte), ir.Tile(byte, shape))
    for infinity, pattern in ((math.inf, 0x7C), (-math.inf, 0xFC)):
        is_infinite = build.elementwise("eq", value, static.const(infinity))
        bits = build.where(is_infinite, build.full((), static.const(pattern), byte), bits)
    return build.op("bitcast", (bits, dtypes.of(narrow)), narrow.type)


class _Run(NamedTuple):
    """An index that is one side of a box: its start, and the tile axis along which it counts up, if any."""

    start: ir.Expr
    axis: Axis | None


class Evaluator:
    """Writes the terms of one kernel through its `Writer`, `w`. The kernels' code calls it `e`."""

    def __init__(self, w: Writer, plan: Plan, terms: Sequence[Term], merger: Merger) -> None:
        self.w = w
        self._merger = merger
        self._is_product = type(plan) is ProductPlan
        self._number_word = "scale" if isinstance(plan, AttentionPlan) else ""
        self._uses = Counter(arg for term in terms for arg in term.args)
        self._roots = {*plan.operands(), *(store.value for store in plan.stores)}  # `_uses` does not count these uses
        self._axes: dict[object, frozenset[Axis]] = {}
        self._users: list[Scope] = []  # the scopes of the terms that are being worked out
        loads = [term.data for term in _in_reading_order(plan, terms)]
        self._loads = [term for term in terms if term.op == "load"]
        stores = [(store.buffer, store.offset) for store in plan.stores if not store.buffer.assertion]
        for buffer, offset in (*loads, *stores):  # this is the order of the kernel's parameters
            w.array(window_for(buffer, offset, merger)[0])

    def declare(self, result: Term, axes: Iterable[Axis]) -> None:
        """Says which axes a `result` term varies along, before it has a value."""
        self._axes[result] = frozenset(axes)

    def define(self, result: Term, value: Value) -> None:
        self.w.scope_of(self.axes(result)).known[result] = value

    def axes(self, what: Term | Index | Atom) -> frozenset[Axis]:
        """The axes that it varies along."""
        if isinstance(what, Axis):
            return frozenset([what])
        if what not in self._axes:
            if isinstance(what, Term):
                inner: list[Term | Index | Atom] = [*what.args, *what.indices]
            elif isinstance(what, Index):
                inner = [*self._atoms(what)]
            else:
                inner = [what.inner] if isinstance(what, Part) else []
            self._axes[what] = frozenset().union(*map(self.axes, inner))
        return self._axes[what]

    def _atoms(self, index: Index) -> list[Atom]:
        return [atom for atom, _ in self._merger.terms(index)]

    def _is_tiled(self, atom: Atom) -> bool:
        """Whether it varies within a tile."""
        return any(axis in self.w.tiles for axis in self.axes(atom))

    def value(self, term: Term) -> Value:
        """The term's value, in a variable if that saves work or reads better."""
        w = self.w
        scope = w.scope_of(self.axes(term))
        if term not in scope.known:
            is_hoisted = scope is not (self._users or w.scopes)[-1]
            self._users.append(scope)
            value = self._work_out(term)
            self._users.pop()
            has_word = term.op == "load" or (term.word and (term.word not in _OPERATORS or term in self._roots))
            is_wanted = has_word or self._uses[term] > 1 or _is_wordy(value) or is_hoisted
            is_plain = not isinstance(value.expr, ir.Op | ir.Load) or term.op == "number"
            scope.known[term] = w.bind(_word_for(term, value), value, scope) if is_wanted and not is_plain else value
        return scope.known[term]

    def _work_out(self, term: Term) -> Value:
        w, tiles = self.w, self.w.tiles
        match term.op:
            case "number" if isinstance(term.data, HostNumber):
                return self._host_number(term.data.text, term.dtype)
            case "number" if isinstance(term.data, Size):
                return tiles.cast(w.size(term.data, "count"), term.dtype)
            case "number":
                return Value(static.const(term.data))
            case "index":
                return tiles.cast(self.index(term.data), term.dtype)
            case "natural":
                return self._is_natural(term.data)
            case "load":
                return tiles.cast(self.load(term, self.value(term.args[0]).expr), term.dtype)
        args = [self.value(arg) for arg in term.args]
        if term.op == "cast":
            return tiles.cast(args[0], term.dtype)
        first = 1 if term.op == "where" else 0
        if all(static.is_static(arg.expr) for arg in args[first:]):  # plain numbers have no dtype to give the result
            args[first] = tiles.cast(args[first], term.args[first].dtype)
        args[first:] = _with_short_numbers(args[first:])
        if term.op == "fast_exp2":
            return w.op("exp2", *args, approximate=True)
        if term.op == "fast_div":
            return w.op("truediv", *args, approximate=True, flush=True)
        if term.data == EXACT:
            return w.op(term.op, *args, exact=True)
        if term.op in ("min", "max") and term.dtype in dtypes.FLOATS:
            return w.op(term.op, *args, propagate_nan=True)
        if term.op in ("min", "max") and term.dtype == "bool":
            return w.op("and" if term.op == "min" else "or", *args)
        if term.op in ("add", "sub", "mul", "neg") and term.dtype in dtypes.INTEGERS:
            return w.op(term.op, *args, wrapping=True)
        return w.op(term.op, *args)

    def _host_number(self, text: str, dtype: str) -> Value:
        w = self.w
        value = w.tiles.cast(w.scalar(text, "float32", self._number_word), dtype)
        if dtype != "float64":
            return value
        rest = w.scalar(f"{use('float32_rest')}({text})", "float32", "rest")
        return w.op("add", value, w.tiles.cast(rest, dtype))

    def _is_long(self, terms: Sequence[tuple[Atom, Size]], start: Size) -> bool:
        """Whether a sum needs 64 bits in the example. If it does not, every call is required to agree."""
        if len(terms) == 1 and terms[0][1] == ONE and start == ZERO:
            return False
        reaches = [start]
        for atom, step in terms:
            # A tile may end far past its axis. `LONGEST` leaves room for that only at a step of 1.
            overhangs = self._is_tiled(atom) and step not in (ONE, ONE * -1)
            reaches.append(step * (atom.size * 2 + _LEAST_TILE if overhangs else atom.size - 1))
        up = sum((each for each in reaches if each.hint >= 0), ZERO)
        down = sum((each * -1 for each in reaches if each.hint < 0), ZERO)
        self.w.sizes.counted_in_int32(up, down)
        return max(up.hint, down.hint) >= LONGEST

    def _sum(self, terms: Sequence[tuple[Atom, Size]], start: Size) -> Value:
        """Scalars are added before tiles, and what is subtracted comes last."""
        w = self.w
        total = Value(static.ZERO)
        is_long = self._is_long(terms, start)
        for atom, step in sorted(terms, key=lambda term: (term[1].hint < 0, self._is_tiled(term[0]))):
            index = w.tiles.cast(self.atom(atom), "int64") if is_long else self.atom(atom)
            is_subtracted = step.hint < 0
            if step not in (ONE, ONE * -1):
                index = w.op("mul", index, w.size(step * -1 if is_subtracted else step))
            total = w.op("sub" if is_subtracted else "add", total, index)
        if start.literal is not None and start.literal < 0:
            return w.op("sub", total, -start.literal)
        return total if start == ZERO else w.op("add", total, w.size(start, "offset"))

    def index(self, index: Index) -> Value:
        return self._sum(self._merger.terms(index), index.start)

    def _shifted(self, index: Index) -> Value:
        """The index of a patch, which may start before its image."""
        w, start = self.w, index.start.literal
        if not (self._is_product and start and start < 0) or w.choose(FIXED_PADDING):
            return self.index(index)
        return w.op("add", self.index(index - index.start), w.scalar(str(start), "int32", "shift"))

    def _is_natural(self, index: Index) -> Value:
        """`index >= 0`, with what is subtracted moved to the right."""
        terms = self._merger.terms(index)
        more = [(atom, step) for atom, step in terms if step.hint > 0]
        less = [(atom, step * -1) for atom, step in terms if step.hint < 0]
        if more:
            sides = self._sum(more, ZERO), self._sum(less, index.start * -1)
        else:
            sides = self._sum([], index.start), self._sum(less, ZERO)
        return self.w.tiles.cast(self.w.op("ge", *sides), "bool")

    def atom(self, atom: Atom) -> Value:
        w = self.w
        if isinstance(atom, Axis):
            return w.along(atom)
        assert isinstance(atom, Part)
        if atom.op == "value":
            return self.value(atom.inner)
        scope = w.scope_of(self.axes(atom))
        if atom not in scope.known:
            value = self._shifted(atom.inner) if atom.op == "checked" else self.index(atom.inner)
            if atom.op != "checked":
                value = w.op("floordiv" if atom.op == "div" else "mod", value, w.size(atom.by))
            if isinstance(value.expr, ir.Op):
                value = w.bind(f"{w.sizes.word(atom.size)}_index", value, scope)
            scope.known[atom] = value
        return scope.known[atom]

    def _run(self, atom: Atom | None, may_miss: bool) -> _Run | None:
        """None if the index is no side of a box. With `may_miss`, the box may lie outside the array."""
        w = self.w
        if atom is None:
            return _Run(static.ZERO, None)
        if isinstance(atom, Axis):
            return _Run(w.start(atom), atom if atom in w.tiles else None)
        if not self._is_tiled(atom):
            value = self.atom(atom).expr
            return _Run(value, None) if may_miss and not dtypes.always(dtypes.of(value), "int64") else None
        assert isinstance(atom, Part)
        terms = self._merger.terms(atom.inner) if atom.op == "checked" and may_miss else []
        moving = [term for term in terms if self._is_tiled(term[0])]
        if len(moving) != 1:
            return None
        ((axis, step),) = moving
        if step != ONE or not isinstance(axis, Axis):
            return None
        rest = self._sum([term for term in terms if term not in moving], atom.inner.start)
        return _Run(w.op("add", w.start(axis), rest).expr, axis)

    def _access(self, buffer: Buffer, offset: Index, mask: Value | None, is_load: bool) -> _Reached:
        """A box where that will do, and otherwise a gather."""
        window, atoms = window_for(buffer, offset, self._merger)
        array = self.w.array(window)
        runs = [run for atom in atoms if (run := self._run(atom, is_load))]
        tiled = [run.axis for run in runs if run.axis]
        if len(runs) == len(atoms) and len(set(tiled)) == len(tiled) and mask is None:
            return self._box(array, atoms, runs)
        return self._gather(array, atoms, mask, is_load)

    def _box(self, array: ir.Name, atoms: list[Atom | None], runs: list[_Run]) -> _Reached:
        """The array's tiled axes trade places, so that the box has them in the order of the kernel's tiles."""
        tiles = self.w.tiles
        slots = {run.axis: n for n, run in enumerate(runs) if run.axis}
        axes = tiles.ordered(list(slots))
        moved = {slot: slots[axis] for slot, axis in zip(slots.values(), axes, strict=True)}
        order = tuple(moved.get(n, n) for n in range(len(runs)))
        sides = [runs[n] for n in order]
        offsets = tuple(side.start for side in sides)
        shape = tuple(tiles.sizes[side.axis] if side.axis else static.ONE for side in sides)
        may_miss = frozenset(at for at, n in enumerate(order) if isinstance(atoms[n], Part))
        aligned = not any(sides[at].axis for at in may_miss)
        non_negative = frozenset(range(len(order))) - may_miss
        return ir.View(array, order, offsets, shape, static.TRUE, aligned, non_negative, may_miss), axes

    def _gather(self, array: ir.Name, atoms: list[Atom | None], mask: Value | None, is_load: bool) -> _Reached:
        tiles = self.w.tiles
        values = [self.atom(atom) if atom else Value(static.ZERO) for atom in atoms]
        indexed = [axis for value in values for axis in value.axes]
        axes = tiles.ordered([*indexed, *mask.axes] if mask else indexed)
        if is_load and self._is_product and len(axes) == 2 and values[-1].axes == axes[:1]:
            axes = axes[::-1]  # so that the tile's rows are those of the memory
        indices = [tiles.laid(value, axes) for value in values]
        if set(indexed) != set(axes):  # the mask has axes that no index has
            indices[-1] = build.broadcast(build.as_tile(indices[-1]), tiles.shape(axes))
        non_negative = frozenset(n for n, atom in enumerate(atoms) if not isinstance(atom, Part) or atom.op == "mod")
        condition = tiles.laid(mask, axes) if mask else None
        return ir.Gather(array, tuple(indices), condition, static.TRUE, non_negative=non_negative), axes

    def load(self, term: Term, padding: ir.Expr) -> Value:
        """The loaded tile, in the buffer's own dtype."""
        access, axes = self._access(term.data[0], term.data[1], None, True)
        # Compared by text, since -0.0 has to keep its sign.
        padding = static.ZERO if repr(static.literal(padding)) in ("0.0", "False") else padding
        is_inside = isinstance(access, ir.View) and not axes and not access.may_miss  # one element, at a counter
        kind = ir.Tile(dtypes.of(access.array), self.w.tiles.shape(axes))
        loaded = Value(ir.Load(access, None if is_inside else padding, kind), axes)
        ordered = self.w.tiles.ordered(axes)
        return Value(self.w.tiles.laid(loaded, ordered), ordered)

    def masked(
        self, term: Term, axes: Sequence[Axis], fill: float, dtype: str = "", word: str = "", is_read_once: bool = False
    ) -> Value:
        """The term's value, with `fill` past the ends of these axes."""
        w = self.w
        dtype = dtype or term.dtype
        tiled = [axis for axis in axes if axis in w.tiles]
        atoms = self._atoms(term.data[1]) if term.op == "load" else []
        is_plain = not any(isinstance(atom, Part) for atom in atoms) and dtype in dtypes.FLOATS
        if atoms and set(tiled) <= set(atoms) and (term.args[0].number == fill or is_plain):  # the load can pad
            loaded = self.load(term, static.const(fill))
            return w.bind(word or f"{term.data[0].name}_tile", w.tiles.cast(loaded, dtype), w.scope_of(self.axes(term)))
        value = w.tiles.cast(self.value(term), term.dtype)
        inside = w.inside(tiled)
        value = w.tiles.cast(w.op("where", inside, value, fill) if inside else value, dtype)
        is_plain = isinstance(value.expr, ir.Name) or (is_read_once and not _is_wordy(value))
        return value if is_plain else w.bind(word or "masked", value)

    def store(self, store: Store, axes: Sequence[Axis]) -> None:
        """`axes` are all that the value is stored along."""
        w = self.w
        # An access checks its own atoms, and the rest need a mask.
        atoms = [] if store.buffer.assertion else self._atoms(store.offset)
        tests = []
        for part in store.inside:
            if part not in atoms:
                end = w.size(part.size)
                tests += [w.op("ge", self.atom(part), 0), w.op("lt", self.atom(part), end)]
        value = self.value(store.value)
        for load in self._loads:  # a later store may need what this one replaces
            if load.data[0] is store.buffer and self._uses[load] + (load in self._roots):
                self.value(load)
        mask = w.inside([axis for axis in axes if axis not in atoms], *tests)
        if store.buffer.assertion:
            self._assert(value, mask, store.buffer.assertion)
            return
        access, along = self._access(store.buffer, store.offset, mask, is_load=False)
        if isinstance(access, ir.Gather) and along[1:] and is_ragged(store.offset, along[-1]):
            access = replace(access, is_ragged=True)
        laid = w.tiles.laid(w.tiles.cast(value, store.value.dtype), along)
        spread = build.broadcast(build.as_tile(laid), w.tiles.shape(along))
        stored = build.cast(spread, dtypes.named(store.buffer.dtype), implicit=True)
        if store.buffer.dtype == "float8_e5m2":
            stored = _with_infinities(stored, spread)
        if store.adds:
            w.emit(ir.Evaluate(ir.Atomic("add", access, (stored,), "relaxed", "device", stored.type)))
        else:
            w.emit(ir.Store(access, stored))

    def _assert(self, condition: Value, mask: Value | None, message: str) -> None:
        w = self.w
        holds = w.tiles.cast(condition, "bool")
        if mask:
            holds = w.op("or", holds, w.op("invert", mask))
        w.emit(ir.Evaluate(build.op("assert", (holds.expr, static.const(message)), ir.Static())))
