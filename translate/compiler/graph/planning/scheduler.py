"""Decides what is kept in memory, and so which kernels there are.

Anchors are taken in order. Each takes with it as much as it can of what follows. Whatever is elementwise and was not
stored is worked out again by each kernel that reads it, unless it has become a long chain.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from translate.compiler.graph import graph, rounding
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node, View
from translate.compiler.graph.host_plans import HostLoopPlan, LibraryPlan, Operand
from translate.compiler.graph.in_place import in_place
from translate.compiler.graph.index import ORIGIN, Axes, Axis, Index, Position, Split, flat
from translate.compiler.graph.plans import AttentionPlan, LoopPlan, Plan, ProductPlan, Reduction, Store
from translate.compiler.graph.regions import Region
from translate.compiler.graph.scalars import wide
from translate.compiler.graph.sizes import ONE, Shape, Size, product
from translate.compiler.graph.terms import Buffer, Term, Terms, direct_parts, reachable
from translate.compiler.ir import dtypes
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import AUTO, Choice

T = TypeVar("T")
Results = dict[Buffer, Node]
_WORTH_TURNING = 256  # rows of the other operand, for which one is worth copying to have its inner axis contiguous
_MOST_SUMMED = 2
_MOST_JOINED = 3

FUSE = Choice("fuse", (True, False), default=True)  # whether an anchor's kernel takes in what follows it
PACK = Choice("pack", (AUTO, False, True), default=AUTO)  # whether a product's operand is copied first
# How many elementwise ops in a row several kernels may each work out.
LONGEST_REPEATED = Choice("longest_repeated", (8, 32, 128), default=32)


@dataclass
class _Kernel:
    """A kernel whose stores are not yet chosen. `finish` takes them, and gives its plan."""

    region: Region
    terms: Terms
    finish: Callable[[list[Store]], Plan]


def schedule(g: Builder, namer: Namer, inputs: dict[Node, Buffer], phases: Sequence[Results]) -> list[list[Plan]]:
    """For each phase, the kernels that fill its buffers."""
    # A norm's statistics stay wide, even where torch returns them in a half type.
    phases = [{buffer: g.cast(node, buffer.dtype) for buffer, node in phase.items()} for phase in phases]
    results = [node for phase in phases for node in phase.values()]
    nodes = graph.ancestors(results)
    in_loops = [each for node in nodes if isinstance(node, graph.HostLoop) for each in node.results]
    nodes = graph.ancestors([*results, *in_loops])
    precision = rounding.Precision(rounding.before_steps(nodes, g.tensors), rounding.fast_before_steps(nodes))
    if any(node.dtype in dtypes.HALVES for node in nodes):
        # Early kernels have to round what later ones store, so a first run only finds out what that is.
        trial = _Scheduler(g, Namer(namer.taken), inputs, results, precision)
        for phase in phases:
            trial.phase(phase)
        operands = [each for matrices in trial.matrices.values() for each in matrices]
        precision.rounded.update(
            rounding.beneath([*results, *in_loops, *trial.stored, *trial.stored_in_loops, *operands])
        )
    scheduler = _Scheduler(g, namer, inputs, results, precision)
    return [scheduler.phase(phase) for phase in phases]


class _Scheduler:
    def __init__(
        self,
        builder: Builder,
        namer: Namer,
        inputs: dict[Node, Buffer],
        results: Sequence[Node],
        precision: rounding.Precision,
    ) -> None:
        """`results` are those of every phase."""
        self._g = builder
        self._namer = namer
        self._precision = precision
        self.stored = dict(inputs)
        self.stored_in_loops: list[Node] = []
        self.matrices: dict[Node, list[Node]] = {}  # the operands of each product, as its kernel reads them
        self._users: dict[Node, list[Node]] = {}
        for node in graph.ancestors(results):
            for arg in node.args:
                self._users.setdefault(arg, []).append(node)
        self._results: dict[Node, Buffer] = {}
        self._plans: list[Plan] = []

    def phase(self, results: Results) -> list[Plan]:
        """The kernels that fill these buffers."""
        self._plans = []
        self._results = {}
        copies: dict[Buffer, Node] = {}
        for buffer, node in results.items():
            node = node.args[0] if isinstance(node, View) and node.kind == "reshape" else node
            if node in self._results or node in self.stored:
                copies[buffer] = node
            else:
                self._results[node] = buffer
        order = sorted(graph.ancestors(results.values(), self.stored.__contains__), key=lambda node: node.serial)
        done = set[Node]()
        for at, node in enumerate(order):
            if isinstance(node, graph.Anchor) and node not in self.stored and node not in done:
                self._cut_long_chain(node)
                self._cut_long_sum(node, order[at + 1 :])
                self._cut_wide_join(node)
                done |= self._anchor(node, order[at + 1 :])
        copies |= {buffer: node for node, buffer in self._results.items() if self.stored.get(node) is not buffer}
        for shape in dict.fromkeys(node.shape for node in copies.values()):
            self._copy({buffer: node for buffer, node in copies.items() if node.shape == shape})
        return self._plans

    def _choose(self, choice: Choice, node: Node) -> Any:
        return self._g.context.choose(choice, node.origin.site)

    def _grow(self, region: Region, later: Sequence[Node]) -> None:
        if self._choose(FUSE, region.anchor):
            region.grow(later, self.stored)

    def _terms(self, placed: dict[Node, Position]) -> Terms:
        return Terms(self.stored, placed, self._precision)

    def _buffer(self, node: Node) -> Buffer:
        """The result's buffer that the node fills, or a new one that is named after it."""
        if node in self._results:
            return self._results[node]
        word = _word_for(node)
        candidates = [word, f"{word}_2"]
        variable = _under_views(node).origin.variable
        if variable and not isinstance(node, graph.Keep | graph.Reduce):
            candidates.insert(0, variable)
        return Buffer(self._namer.fresh(*candidates), node.shape, node.dtype)

    def _cut_long_chain(self, anchor: Node) -> None:
        """Stores the end of a long chain that later nodes read too. Else each round of a loop repeats all before it."""
        lengths: dict[Node, int] = {}
        for node in graph.ancestors(anchor.args[:2], self.stored.__contains__):
            before = 0 if node in self.stored else max((lengths[arg] for arg in node.args), default=0)
            lengths[node] = before + 1 if isinstance(node, graph.Map) else before
        for node, length in reversed(lengths.items()):
            may_be_long = isinstance(node, graph.Map) and length > min(map(int, LONGEST_REPEATED.values))
            is_repeated = may_be_long and any(user.serial > anchor.serial for user in self._users.get(node, ()))
            if is_repeated and length > self._choose(LONGEST_REPEATED, anchor):
                self._store(node)
                return

    def _cut_long_sum(self, anchor: Node, later: Sequence[Node]) -> None:
        """Stores a residual stream once it adds up several layers' results. Else each layer would read them all."""
        following = next((node for node in later if isinstance(node, graph.Product)), None)
        nodes = graph.ancestors(anchor.args[:2], self.stored.__contains__) if following else []
        read: dict[Node, set[Node]] = {}
        for node in nodes:
            read[node] = {node} if node in self.stored else set().union(*(read[arg] for arg in node.args))
        for node in reversed(nodes):
            if not isinstance(node, graph.Map) or node in self.stored:
                continue
            size = product(node.shape).hint
            layers = [
                each for each in read[node] if product(each.shape).hint >= size and not isinstance(each, graph.Input)
            ]
            is_carried_on = following and any(user.serial > following.serial for user in self._users.get(node, ()))
            if is_carried_on and len(layers) > _MOST_SUMMED:
                self._store(node)
                return

    def _cut_wide_join(self, anchor: Node) -> None:
        """Stores a `cat` of many parts before a reduction, whose loop would hold the addresses of all of them."""
        nodes = graph.ancestors(anchor.args, self.stored.__contains__) if isinstance(anchor, graph.Reduce) else ()
        for node in nodes:
            if isinstance(node, graph.Concat) and len(node.args) > _MOST_JOINED and node not in self.stored:
                self._store(node)

    def _store(self, node: Node) -> None:
        buffer = self._buffer(node)
        self._copy({buffer: node})
        self.stored[node] = buffer

    def _anchor(self, node: Node, later: Sequence[Node]) -> set[Node]:
        """Plans the anchor's kernel, and returns the nodes that it took in."""
        if isinstance(node, graph.LibraryCall | graph.HostLoop):
            self._plans.append(self._library_call(node) if isinstance(node, graph.LibraryCall) else self._loop(node))
            return set()
        if isinstance(node, graph.Keep | graph.Scatter):
            buffer = self._buffer(node)
            self._copy({buffer: node.args[0]})
            if isinstance(node, graph.Scatter):
                self._plans.append(_splitting(partial(self._scatter, node, buffer)))
            self.stored[node] = buffer
            return set()
        if isinstance(node, graph.Product | graph.Attention):
            self._prepare(node)
        kernel = _splitting(partial(self._grown, node, later))
        stores: dict[Node, Store] = {}
        for each in kernel.region.to_store(self._users, self._results.__contains__):
            at = kernel.region.placed[each]
            inside = tuple(part for index in at for part in index.parts() if part.op == "checked")
            stores[each] = Store(self._buffer(each), flat(at, each.shape), kernel.terms.to_convert(each, at), inside)
        self._plans.append(kernel.finish(list(stores.values())))
        self.stored |= {each: store.buffer for each, store in stores.items()}
        return set(kernel.region.placed)

    def _library_call(self, node: graph.LibraryCall) -> Plan:
        inputs = []
        for arg in node.args:
            whole = arg.args[0] if isinstance(arg, View) and arg.kind == "reshape" else arg
            if whole not in self.stored:
                self._store(whole)
            inputs.append(Operand(self.stored[whole], arg.shape))
        results = [self._own_buffer(each) if each else None for each in node.outcomes]
        fields: dict[str, Any] = {"op": node.op, "line": node.origin.line, "arguments": node.arguments(inputs)}
        return LibraryPlan([], [], [node], site=node.origin.site, inputs=inputs, results=results, **fields)

    def _own_buffer(self, node: Node) -> Buffer:
        """For a node that is written with its own shape, which a result's buffer may not have."""
        buffer = self._buffer(node)
        if buffer.shape != node.shape:
            buffer = Buffer(self._namer.fresh(_word_for(node)), node.shape, node.dtype)
        self.stored[node] = buffer
        return buffer

    def _loop(self, node: graph.HostLoop) -> Plan:
        def new(word: str, like: Node) -> Buffer:
            return Buffer(self._namer.fresh(word), like.shape, like.dtype)

        outcomes = iter(each for each in node.outcomes if each)
        rows = {new("row", value): value for value in node.stacked}
        # A state that is stacked too is just the latest row, and so cannot be a result's own buffer.
        row_of = {value: row for row, value in rows.items()}
        states = {}
        for (state, value), outcome in zip(node.carried, outcomes, strict=False):
            is_own = outcome in self._results and value not in row_of
            states[state] = self._own_buffer(outcome) if is_own else new(value.origin.variable or "state", state)
            self.stored[outcome] = states[state]
        kept = {self._own_buffer(outcome): value for value, outcome in zip(node.kept, outcomes, strict=False)}
        stacks = {row: self._own_buffer(outcome) for row, outcome in zip(rows, outcomes, strict=True)}
        for buffer, first in zip(states.values(), node.args, strict=False):
            self._copy({buffer: first})
        following = {states[s]: row_of.get(value) or new(f"next_{states[s].name}", value) for s, value in node.carried}
        results = rows | {following[states[state]]: value for state, value in node.carried} | kept
        inner = _Scheduler(self._g, self._namer, self.stored | states, [*results.values()], self._precision)
        changes = {buffer: state for state, buffer in following.items() if buffer not in rows}
        body = in_place(inner.phase(results), changes, [*rows, *kept])
        self.stored_in_loops += inner.stored
        self.matrices |= inner.matrices
        written = {buffer for plan in body for buffer in plan.written()}
        for plan, (row, stack) in itertools.product(body, stacks.items()):
            if isinstance(plan, LibraryPlan) and row in (*plan.read(), *plan.written()):
                raise NotImplementedError("a library call cannot work on a row of a stack")
            plan.rename(row, stack, product(row.shape) * Size.of(node.counter))
        moved = {state: stacks.get(buffer, buffer) for state, buffer in following.items() if buffer in written}
        fields: dict[str, Any] = {"counter": node.counter, "count": node.count, "states": [*states.values()]}
        fields |= {"following": moved, "kept": [*kept], "stacks": [*stacks.values()]}
        return HostLoopPlan([], [], [node], site=node.origin.site, body=body, **fields)

    def _grown(self, node: Node, later: Sequence[Node], axes: Axes) -> _Kernel:
        """Everything is worked out here once, since that may ask for another split."""
        if isinstance(node, graph.Reduce | graph.Scan):
            kernel = self._rows(node, axes, later)
        else:
            assert isinstance(node, graph.Product | graph.Attention)
            kernel = self._product(node, axes, later)
        for each in kernel.region.to_store(self._users, self._results.__contains__):
            kernel.terms.at(each, kernel.region.placed[each])
        return kernel

    def _copy(self, nodes: dict[Buffer, Node]) -> None:
        def plan(axes: Axes) -> Plan:
            first = next(iter(nodes.values()))
            shape = first.shape
            terms = self._terms({})
            at, groups = _position(axes, shape)
            stores = [Store(buffer, flat(at, shape), terms.to_convert(node, at)) for buffer, node in nodes.items()]
            return LoopPlan(stores, _joined(groups), list(terms.nodes), site=first.origin.site)

        self._plans.append(_splitting(plan))

    def _scatter(self, node: graph.Scatter, buffer: Buffer, axes: Axes) -> Plan:
        at, groups = _position(axes, node.args[1].shape)
        terms = self._terms({})
        place = terms.lookup(node.args[2:], at, (*node.views, node)[0].shape) if node.args[2:] else at
        for view in node.views:
            place = view.source(place)
        offset = flat(place, node.shape)
        store = Store(buffer, offset, terms.to_convert(node.args[1], at), adds=node.adds, is_partial=True)
        return LoopPlan([store], _joined(groups), [*terms.nodes, node], site=node.origin.site)

    def _rows(self, node: graph.Reduce | graph.Scan, axes: Axes, later: Sequence[Node]) -> _Kernel:
        row, groups = _position(axes, node.args[0].shape)
        over = node.axes if isinstance(node, graph.Reduce) else (node.axis,)
        reduced = _joined([groups[n] for n in over])
        parallel = [axis for axis in _joined(groups) if axis not in reduced]
        share, part = _share(axes, node)
        if isinstance(node, graph.Scan):
            start = row
        else:
            kept = tuple(ORIGIN if n in over else index for n, index in enumerate(row))
            start = (share, *kept) if node.parts else kept
        region = Region(node, {node: start}, row, reduced)
        self._grow(region, later)
        terms = self._terms(region.placed)
        reductions = _reductions(region, terms, over)
        is_serial = isinstance(node, graph.Reduce) and node.is_serial

        def finish(stores: list[Store]) -> Plan:
            return LoopPlan(
                stores, parallel, list(terms.nodes), part, reduced, reductions, is_serial, site=node.origin.site
            )

        return _Kernel(region, terms, finish)

    def _product(self, node: graph.Product | graph.Attention, axes: Axes, later: Sequence[Node]) -> _Kernel:
        a, b = self.matrices[node][:2]
        at, groups = _position(axes, a.shape[:-2])
        batch_rank = len(at) - (node.taps if isinstance(node, graph.Product) else 0)
        sizes = (*a.shape[-2:], b.shape[-1], node.shape[-1])
        m, k, n, e = (Axis(key, size, may_split=False) for key, size in zip("mkne", sizes, strict=True))
        share, part = _share(axes, node)
        start = (*at[:batch_rank], Index.of(m), Index.of(e if isinstance(node, graph.Attention) else n))
        region = Region(node, {node: (share, *start) if part else start})
        self._grow(region, later)
        terms = self._terms(region.placed)

        def matrix(operand: Node, rows: Axis, columns: Axis) -> Term:
            return terms.to_convert(operand, (*at, Index.of(rows), Index.of(columns)))

        total = terms.results[node] = terms.term("result", wide(node.dtype), data="total")
        fields: dict[str, Any] = {"m": m, "n": n, "k": k, "total": total, "dtype": a.dtype, "is_tf32": node.is_tf32}
        fields |= {"a": matrix(a, m, k), "b": matrix(b, k, n)}
        if isinstance(node, graph.Attention):
            assert node.product and node.scores
            product = terms.results[node.product] = terms.term("result", "float32", data="product")
            fields |= {"e": e, "v": matrix(self.matrices[node][2], n, e), "is_safe": node.is_safe}
            fields |= {"product": product, "scores": terms.at(node.scores, (*at, Index.of(m), Index.of(n)))}

        def finish(stores: list[Store]) -> Plan:
            kind = AttentionPlan if isinstance(node, graph.Attention) else ProductPlan
            batch = _joined(groups[:batch_rank])
            taps = _joined(groups[batch_rank:])
            return kind(stores, batch, list(terms.nodes), part, taps, site=node.origin.site, **fields)

        return _Kernel(region, terms, finish)

    def _prepare(self, node: graph.Product | graph.Attention) -> None:
        """Copies an operand that would be slow to read where it is."""
        matrices = self.matrices[node] = list(node.args[: 3 if isinstance(node, graph.Attention) else 2])
        for side, operand in enumerate(matrices):
            if getattr(operand, "kind", "") in ("gathered", "patches"):
                continue
            offsets, inner = _splitting(partial(self._offsets, operand, side))
            is_scattered = any(any(offset.parts()) for offset in offsets)
            is_turned = any(offset.step(inner) != ONE for offset in offsets)
            is_reused = node.shape[-2 if side else -1].hint >= _WORTH_TURNING
            would_pay = is_scattered or (node.is_tf32 and is_turned and is_reused)
            pack = self._g.context.choose(PACK, f"{node.origin.site}/{side}")
            if pack is True or (pack == AUTO and would_pay):
                self._g.origin = node.origin
                turns = side > 0 and (node.is_tf32 or not is_turned)
                kept = self._g.keep(self._g.transpose(operand) if turns else operand)
                if kept not in self.stored:
                    self._anchor(kept, ())
                matrices[side] = self._g.transpose(kept) if turns else kept

    def _offsets(self, operand: Node, side: int, axes: Axes) -> tuple[list[Index], Axis]:
        """The offsets of the loads that vary along both of an operand's axes, and its inner axis."""
        rows, columns = (Axis(key, size, False) for key, size in zip("xy", operand.shape[-2:], strict=True))
        at = (*_position(axes, operand.shape[:-2])[0], Index.of(rows), Index.of(columns))
        element = self._terms({}).at(operand, at)
        offsets = [term.data[1] for term in reachable([element]) if term.op == "load"]
        varying = [each for each in offsets if direct_parts(each) or all(f"{key}*" in str(each) for key in "xy")]
        return varying, rows if side else columns


def _under_views(node: Node) -> Node:
    """What made the values. A view is often the work of the op that reads them."""
    while isinstance(node, View | graph.Keep):
        node = node.args[0]
    return node


def _word_for(node: Node) -> str:
    """What to call the node's buffer, if no variable of the source names it."""
    made = _under_views(node)
    op = made.origin.op or node.origin.op or "values"
    if isinstance(node, graph.Keep):
        return f"{made.name if isinstance(made, graph.Input) else made.origin.variable or op}_packed"
    if isinstance(node, graph.Reduce) and node.which != "value":
        return f"{op}_{node.which}"
    return f"{op}_out"


def _reductions(region: Region, terms: Terms, over: tuple[int, ...]) -> list[Reduction]:
    """The loops that the region's reductions and scans need. Their results are entered in `terms`."""
    reductions: dict[tuple[str, Node], Reduction] = {}
    for node in region.placed:
        if isinstance(node, graph.Reduce):
            kind, along, which = node.kind, node.axes, node.which
        elif isinstance(node, graph.Scan):
            kind = f"cum{node.kind}"
            along = over
            which = "value"
        else:
            continue
        (arg,) = node.args
        at = region.placed.get(arg, region.row)
        place = ORIGIN
        if kind in ("argmax", "argmin"):
            place = flat([at[axis] for axis in along], tuple(arg.shape[axis] for axis in along))
        shared = reductions.setdefault((kind, arg), Reduction(kind, terms.at(arg, at), place))
        terms.results[node] = terms.term("result", wide(node.dtype), data=(shared, which))
    return list(reductions.values())


def _share(axes: Axes, node: Node) -> tuple[Index, Axis | None]:
    """Which share of a split anchor a block takes, and the axis that counts the shares, if it is split."""
    index, part_axes = axes.make("part", getattr(node, "parts", None) or ONE, may_split=False)
    return index, next(iter(part_axes), None)


def _position(axes: Axes, shape: Shape) -> tuple[Position, list[list[Axis]]]:
    """A position that runs over a shape; and for each of its indices, the group of kernel axes that make it up."""
    pairs = [axes.make(f"{n:02}", size) for n, size in enumerate(shape)]
    return tuple(index for index, _ in pairs), [group for _, group in pairs]


def _joined(groups: Sequence[list[Axis]]) -> list[Axis]:
    return [axis for group in groups for axis in group]


def _splitting(attempt: Callable[[Axes], T]) -> T:
    """Repeats the attempt until it asks for no more axes to be split."""
    axes = Axes()
    while True:
        try:
            return attempt(axes)
        except Split as split:
            axes.learn(split)
