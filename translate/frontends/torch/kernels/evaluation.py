"""Turns terms into statements. Each goes in the outermost loop that has the axes that it needs."""

from collections import Counter
from collections.abc import Iterable, Sequence

from translate.frontends.torch.graph import HostNumber
from translate.frontends.torch.index import Atom, Axis, Index, Part
from translate.frontends.torch.kernels.arrays import Merger, window_for
from translate.frontends.torch.kernels.values import Value
from translate.frontends.torch.kernels.writer import Writer
from translate.frontends.torch.plans import Plan, Store
from translate.frontends.torch.sizes import ONE, ZERO, Size
from translate.frontends.torch.terms import Buffer, Term, reachable, values_in
from translate.ir import build, dtypes, static, walk
from translate.ir import nodes as ir

_LONGEST = 8  # ops in one statement


def terms_of(plan: Plan, others: Iterable[Term]) -> list[Term]:
    found = [*others, *(store.value for store in plan.stores)]
    return reachable([*found, *(each for store in plan.stores for each in values_in(store.offset))])


def indices_of(plan: Plan, terms: Iterable[Term]) -> list[Index]:
    of_stores = (index for store in plan.stores for index in (store.offset, *map(Index.of, store.inside)))
    return [*of_stores, *(index for term in terms for index in term.indices)]


class Evaluator:
    def __init__(self, w: Writer, plan: Plan, terms: Sequence[Term], merger: Merger) -> None:
        self.w, self._merger = w, merger
        self._uses = Counter(arg for term in terms for arg in term.args)
        self._axes: dict[object, frozenset[Axis]] = {}
        loads = [term.data for term in reversed(terms) if term.op == "load"]
        for buffer, offset in (
            *sorted(loads, key=lambda load: load[0].name),
            *((s.buffer, s.offset) for s in plan.stores),
        ):
            w.array(window_for(buffer, offset, merger)[0])

    def declare(self, result: Term, axes: Iterable[Axis]) -> None:
        self._axes[result] = frozenset(axes)

    def define(self, result: Term, value: Value) -> None:
        self.w.scope_of(self.axes(result)).known[result] = value

    def axes(self, what: Term | Index | Atom) -> frozenset[Axis]:
        if what not in self._axes:
            if isinstance(what, Term):
                inner: list[Term | Index | Atom] = [*what.args, *what.indices]
            elif isinstance(what, Index):
                inner = [atom for atom, _ in self._merger.terms(what)]
            else:
                inner = [what.inner] if isinstance(what, Part) else []
            self._axes[what] = (
                frozenset([what]) if isinstance(what, Axis) else frozenset().union(*map(self.axes, inner))
            )
        return self._axes[what]

    def value(self, term: Term) -> Value:
        w, scope = self.w, self.w.scope_of(self.axes(term))
        if term not in scope.known:
            value = self._work_out(term)
            is_long = len(walk.find(value.expr, ir.Op)) > _LONGEST + 2 * len(value.axes)
            is_wanted = term.op == "load" or term.word or self._uses[term] > 1 or is_long or scope is not w.scopes[-1]
            is_plain = not isinstance(value.expr, ir.Op | ir.Load) or term.op == "number"
            word = f"{term.data[0].name}_{'tile' if value.axes else 'value'}" if term.op == "load" else term.word
            word = word or ("mask" if term.dtype == "bool" else "value")
            scope.known[term] = w.bind(word, value, scope) if is_wanted and not is_plain else value
        return scope.known[term]

    def _work_out(self, term: Term) -> Value:
        w, tiles = self.w, self.w.tiles
        match term.op:
            case "number" if isinstance(term.data, HostNumber):
                return tiles.cast(w.scalar(term.data.text, "float32"), term.dtype)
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
        args, first = [self.value(arg) for arg in term.args], int(term.op == "where")
        if term.op == "cast":
            return tiles.cast(args[0], term.dtype)
        if all(static.is_static(arg.expr) for arg in args[first:]):
            args[first] = tiles.cast(args[first], term.args[first].dtype)
        if term.op in ("min", "max") and term.dtype in dtypes.FLOATS:
            return w.op(term.op, *args, propagate_nan=True)
        if term.op in ("min", "max") and term.dtype == "bool":
            return w.op("and" if term.op == "min" else "or", *args)
        return w.op(term.op, *args, **{"wrapping": True} if (term.op, term.dtype) == ("mul", "uint32") else {})

    def _sum(self, terms: Iterable[tuple[Atom, Size]], start: Size) -> Value:
        w, total = self.w, Value(static.ZERO)
        for atom, step in sorted(
            terms, key=lambda term: (term[1].hint < 0, bool(self.axes(term[0]) & {*w.tiles.sizes}))
        ):
            part = w.op("mul", self.atom(atom), w.size(step * -1 if step.hint < 0 else step))
            total = w.op("sub" if step.hint < 0 else "add", total, part)
        if start.literal is not None and start.literal < 0:
            return w.op("sub", total, -start.literal)
        return w.op("add", total, w.size(start, "offset"))

    def index(self, index: Index) -> Value:
        return self._sum(self._merger.terms(index), index.start)

    def _is_natural(self, index: Index) -> Value:
        terms = self._merger.terms(index)
        more = [(atom, step) for atom, step in terms if step.hint > 0]
        less = [(atom, step * -1) for atom, step in terms if step.hint < 0]
        sides = (
            (self._sum(more, ZERO), self._sum(less, index.start * -1))
            if more
            else (self._sum([], index.start), self._sum(less, ZERO))
        )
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
            value = self.index(atom.inner)
            value = (
                w.op({"div": "floordiv"}.get(atom.op, "mod"), value, w.size(atom.by)) if atom.op != "checked" else value
            )
            scope.known[atom] = (
                w.bind(f"{w.sizes.word(atom.size)}_index", value, scope) if isinstance(value.expr, ir.Op) else value
            )
        return scope.known[atom]

    def _run(self, atom: Atom | None, may_miss: bool) -> tuple[ir.Expr, Axis | None] | None:
        """An index as a start, and the tile axis along which it runs on from there, if it is that."""
        w = self.w
        if atom is None or isinstance(atom, Axis):
            return (w.start(atom) if atom else static.ZERO), atom if atom in w.tiles else None
        if not any(axis in w.tiles for axis in self.axes(atom)):
            value = self.atom(atom).expr
            return (value, None) if may_miss and not dtypes.always(dtypes.of(value), "int64") else None
        assert isinstance(atom, Part)
        terms = self._merger.terms(atom.inner) if atom.op == "checked" and may_miss else []
        moving = [term for term in terms if any(axis in w.tiles for axis in self.axes(term[0]))]
        if len(moving) != 1 or moving[0][1] != ONE or not isinstance(axis := moving[0][0], Axis):
            return None
        rest = self._sum([term for term in terms if term not in moving], atom.inner.start)
        return w.op("add", w.start(axis), rest).expr, axis

    def _access(
        self, buffer: Buffer, offset: Index, mask: Value | None, is_load: bool
    ) -> tuple[ir.Access, tuple[Axis, ...]]:
        w, (window, atoms) = self.w, window_for(buffer, offset, self._merger)
        array, runs = w.array(window), [run for atom in atoms if (run := self._run(atom, is_load))]
        own = [axis for _, axis in runs if axis]
        if len(runs) == len(atoms) and len(set(own)) == len(own) and mask is None:
            axes, slots = w.tiles.ordered(own), [n for n, (_, axis) in enumerate(runs) if axis]
            moved = dict(zip(slots, (slots[own.index(axis)] for axis in axes), strict=True))
            order = tuple(moved.get(n, n) for n in range(len(runs)))
            shape = tuple(w.tiles.sizes[axis] if (axis := runs[n][1]) else static.ONE for n in order)
            loose = frozenset(at for at, n in enumerate(order) if isinstance(atoms[n], Part))
            aligned = not any(runs[order[at]][1] for at in loose)
            offsets, natural = tuple(runs[n][0] for n in order), frozenset(range(len(order))) - loose
            return ir.View(array, order, offsets, shape, static.TRUE, aligned, natural, loose), axes
        values = [self.atom(atom) if atom else Value(static.ZERO) for atom in atoms]
        axes = w.tiles.ordered([axis for value in (*values, *filter(None, [mask])) for axis in value.axes])
        indices = [w.tiles.laid(value, axes) for value in values]
        if {axis for value in values for axis in value.axes} != set(axes):
            indices[-1] = build.broadcast(build.as_tile(indices[-1]), w.tiles.shape(axes))
        natural = frozenset(n for n, atom in enumerate(atoms) if not isinstance(atom, Part) or atom.op == "mod")
        return ir.Gather(
            array, tuple(indices), w.tiles.laid(mask, axes) if mask else None, static.TRUE, non_negative=natural
        ), axes

    def load(self, term: Term, padding: ir.Expr) -> Value:
        """In the buffer's own dtype."""
        access, axes = self._access(term.data[0], term.data[1], None, True)
        padding = static.ZERO if repr(static.literal(padding)) in ("0.0", "False") else padding
        return Value(ir.Load(access, padding, ir.Tile(dtypes.of(access.array), self.w.tiles.shape(axes))), axes)

    def masked(self, term: Term, axes: Sequence[Axis], fill: float, dtype: str = "", word: str = "") -> Value:
        """With `fill` past the ends of these axes."""
        w, dtype, tiled = self.w, dtype or term.dtype, [axis for axis in axes if axis in self.w.tiles]
        own = [atom for atom, _ in self._merger.terms(term.data[1])] if term.op == "load" else []
        is_plain = not any(isinstance(atom, Part) for atom in own) and dtype in dtypes.FLOATS
        if own and set(tiled) <= set(own) and (term.args[0].number == fill or is_plain):
            loaded = self.load(term, static.const(fill))
            return w.bind(word or f"{term.data[0].name}_tile", w.tiles.cast(loaded, dtype), w.scope_of(self.axes(term)))
        value, inside = w.tiles.cast(self.value(term), term.dtype), w.inside(tiled)
        value = w.tiles.cast(w.op("where", inside, value, fill) if inside else value, dtype)
        return value if isinstance(value.expr, ir.Name) else w.bind(word or "masked", value)

    def store(self, store: Store, axes: Sequence[Axis]) -> None:
        """`axes` are all that the value is stored along."""
        w, own = self.w, [atom for atom, _ in self._merger.terms(store.offset)]
        others = [part for part in store.inside if part not in own]
        tests = [
            w.op(op, self.atom(part), end) for part in others for op, end in (("ge", 0), ("lt", w.size(part.size)))
        ]
        value = self.value(store.value)
        access, along = self._access(
            store.buffer, store.offset, w.inside([axis for axis in axes if axis not in own], *tests), False
        )
        spread = build.broadcast(
            build.as_tile(w.tiles.laid(w.tiles.cast(value, store.value.dtype), along)), w.tiles.shape(along)
        )
        stored = build.cast(spread, dtypes.named(store.buffer.dtype), implicit=True)
        if store.adds:
            w.emit(ir.Evaluate(ir.Atomic("add", access, (stored,), "relaxed", "device", stored.type)))
        else:
            w.emit(ir.Store(access, stored))
