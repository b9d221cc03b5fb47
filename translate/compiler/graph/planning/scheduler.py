"""Takes the anchors in order, and plans a kernel for each.

Each takes with it as much as it can of what follows. Whatever is elementwise and was not stored is worked out again by
each kernel that reads it, unless `cuts.py` or `operands.py` find that too costly.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from translate.compiler.graph import graph, rounding
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node, View
from translate.compiler.graph.host_plans import HostLoopPlan, LibraryPlan, Operand
from translate.compiler.graph.in_place import in_place
from translate.compiler.graph.index import Axes, flat, joined, splitting
from translate.compiler.graph.planning import attention, products, rows
from translate.compiler.graph.planning.cuts import cuts_before
from translate.compiler.graph.planning.drafts import Draft
from translate.compiler.graph.planning.memory import Memory, word_for
from translate.compiler.graph.planning.operands import Use, companions, prepared, view_of
from translate.compiler.graph.plans import LoopPlan, Plan, Store
from translate.compiler.graph.sizes import Size, product
from translate.compiler.graph.terms import Buffer, Stored
from translate.compiler.ir import dtypes
from translate.compiler.ir.naming import Namer

Results = dict[Buffer, Node]


def schedule(g: Builder, namer: Namer, inputs: dict[Node, Buffer], phases: Sequence[Results]) -> list[list[Plan]]:
    """For each phase, the kernels that fill its buffers."""
    # A norm's statistics stay wide, even where torch returns them in a half type.
    phases = [{buffer: g.cast(node, buffer.dtype) for buffer, node in phase.items()} for phase in phases]
    results = [node for phase in phases for node in phase.values()]
    nodes = graph.ancestors(results)
    in_loops = [each for node in nodes if isinstance(node, graph.HostLoop) for each in node.results]
    nodes = graph.ancestors([*results, *in_loops])
    precision = rounding.Precision(rounding.before_steps(nodes, g.tensors), rounding.fast_before_steps(nodes))
    stored = {node: Stored(buffer) for node, buffer in inputs.items()}
    if any(node.dtype in dtypes.HALVES for node in nodes):
        # Early kernels have to round what later ones store, so a first run only finds out what that is.
        trial = _Scheduler(Memory(g, Namer(namer.taken), stored, results, precision))
        for phase in phases:
            trial.phase(phase)
        precision.rounded.update(rounding.beneath([*results, *in_loops, *trial.memory.stored, *trial.to_round]))
    scheduler = _Scheduler(Memory(g, namer, stored, results, precision))
    return [scheduler.phase(phase) for phase in phases]


class _Scheduler:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.to_round: list[Node] = []  # besides what is stored: the operands of products, and what loops store
        self._plans: list[Plan] = []
        self._places: dict[Node, int] = {}  # of the present phase's nodes, in their order
        self._done: set[Node] = set()
        self._is_waiting = False  # while one anchor waits for others, none of those may wait in turn

    def phase(self, results: Results) -> list[Plan]:
        """The kernels that fill these buffers."""
        memory = self.memory
        self._plans = []
        self._done = set()
        memory.results = {}
        copies: dict[Stored, Node] = {}
        for buffer, node in results.items():
            node = node.args[0] if isinstance(node, View) and node.kind == "reshape" else node
            if node in memory.results or node in memory.stored:
                copies[Stored(buffer)] = node
            else:
                memory.results[node] = buffer
        order = sorted(memory.unstored([*results.values()]), key=lambda node: node.serial)
        self._places = {node: at for at, node in enumerate(order)}
        self._plan_all(order)
        wanted = {Stored(buffer): node for node, buffer in memory.results.items()}
        copies |= {place: node for place, node in wanted.items() if memory.stored.get(node) != place}
        for shape in dict.fromkeys(node.shape for node in copies.values()):
            self._copy({place: node for place, node in copies.items() if node.shape == shape})
        return self._plans

    def _is_pending(self, node: Node) -> bool:
        return isinstance(node, graph.Anchor) and node not in self.memory.stored and node not in self._done

    def _plan_all(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if self._is_pending(node):
                self._plan(node)

    def _plan_before(self, node: Node) -> None:
        """Brings forward the kernels that a later anchor needs."""
        was_waiting, self._is_waiting = self._is_waiting, True
        self._plan_all(sorted(self.memory.unstored(node.args), key=lambda each: each.serial))
        self._is_waiting = was_waiting

    def _plan(self, node: Node) -> None:
        following = list(self._places)[self._places[node] + 1 :]
        later = [each for each in following if self._is_pending(each) or not isinstance(each, graph.Anchor)]
        for cut in cuts_before(self.memory, node, later):
            self._store(cut)
        match node:
            case graph.LibraryCall():
                self._plans.append(self._library_call(node))
            case graph.HostLoop():
                self._plans.append(self._loop(node))
            case graph.Keep():
                self._store(node)
            case graph.Scatter():
                place = self.memory.place_for(node)
                self._copy({place: node.args[0]})
                self._plans.append(splitting(partial(self._scatter, node, place.buffer)))
                self.memory.stored[node] = place
            case graph.Reduce() | graph.Scan():
                self._rows(node, later)
            case graph.Product():
                self._product(node, later)
            case graph.TiledProduct():
                self._attention(node, later)
        self._done.add(node)

    def _rows(self, node: graph.Reduce | graph.Scan, later: Sequence[Node]) -> None:
        memory = self.memory
        others = [each for each in self._places if isinstance(each, graph.Reduce) and self._is_pending(each)]
        partner = next((each for each in others if rows.go_together(memory, each, node)), None)
        if partner and not self._is_waiting:
            self._plan_before(partner)
            self._plan_all([partner])
        if self._is_pending(node):
            sums = (each for each in others if self._is_pending(each) and rows.go_together(memory, node, each))
            columns = [each for each in sums if memory.is_available(each.args[0])]
            self._kernel(partial(rows.draft, memory, node, later, columns))

    def _product(self, node: graph.Product, later: Sequence[Node]) -> None:
        group = products.siblings(self.memory, node, later)
        operands = {}
        for each in group:
            for side, arg in enumerate(each.args):
                use = Use(each, side, -2 if side else -1, each.shape[-2 if side else -1].hint, each.is_tf32)
                operands[each, side] = prepared(self.memory, arg, use, self._store_operand)
        self.to_round += operands.values()
        self._kernel(partial(products.draft, self.memory, group, operands, later))

    def _attention(self, node: graph.TiledProduct, later: Sequence[Node]) -> None:
        group = attention.siblings(self.memory, node, later)
        self._plan_before(group[-1])
        operands: dict[Node, Node] = {}
        for each in group:
            for side, arg in enumerate(attention.stepped_through(each)):
                use = Use(each, side, -1 if side else -2, each.shape[-2].hint, each.is_tf32)
                operands[arg] = operands.get(arg) or prepared(self.memory, arg, use, self._store_operand)
            self.to_round += [matrix for product in each.products for pair in product.pairs for matrix in pair]
        self.to_round += operands.values()
        self._kernel(partial(attention.draft, self.memory, group, operands, later))

    def _kernel(self, make: Callable[[Axes], Draft]) -> None:
        memory = self.memory

        def attempt(axes: Axes) -> tuple[Draft, dict[Node, Any]]:
            """Everything is worked out here once, since that may ask for another split."""
            draft = make(axes)
            places = draft.region.placed
            nodes = draft.region.to_store(memory.users, memory.results.__contains__)
            return draft, {each: (places[each], draft.terms.to_convert(each, places[each])) for each in nodes}

        draft, values = splitting(attempt)
        stores = []
        for node, (at, value) in (values | draft.besides).items():
            place = memory.place_for(node)
            memory.note(node, place)
            inside = tuple(part for index in at for part in index.parts() if part.op == "checked")
            stores.append(Store(place.buffer, place.offset(at, node.shape), value, inside))
        self._plans.append(draft.finish(stores))
        self._done.update(draft.region.placed)

    def _store(self, node: Node) -> None:
        memory = self.memory
        if isinstance(node, graph.Keep) and node not in memory.results and (buffer := self._holder_of(node.args[0])):
            memory.stored[node] = Stored(buffer)
            return
        place = memory.place_for(node)
        self._copy({place: node.args[0] if isinstance(node, graph.Keep) else node})
        memory.note(node, place)

    def _store_operand(self, node: Node) -> None:
        """With those of later products that need the same large arrays."""
        memory = self.memory
        later = [each for each in self._places if isinstance(each, graph.Product) and self._is_pending(each)]
        if others := companions(memory, node, later):
            places = {memory.place_for(each): each for each in (node, *others)}
            self._copy(places)
            memory.stored |= {each: place for place, each in places.items()}
        else:
            self._store(node)

    def _holder_of(self, node: Node) -> Buffer | None:
        """The buffer that is the node already, if one is."""

        def find(axes: Axes) -> Buffer | None:
            at = axes.position(node.shape)[0]
            term = self.memory.terms().to_convert(node, at)
            if term.op != "load" or term.data[1] != flat(at, node.shape):
                return None
            buffer = term.data[0]
            return buffer if (buffer.dtype, product(buffer.shape)) == (node.dtype, product(node.shape)) else None

        return splitting(find)

    def _copy(self, nodes: dict[Stored, Node]) -> None:
        def plan(axes: Axes) -> Plan:
            first = next(iter(nodes.values()))
            terms = self.memory.terms()
            at, groups = axes.position(first.shape)
            stores = [
                Store(place.buffer, place.offset(at, first.shape), terms.to_convert(node, at))
                for place, node in nodes.items()
            ]
            order = next(iter(nodes)).order or range(len(groups))
            return LoopPlan(stores, joined([groups[axis] for axis in order]), [*terms.nodes], site=first.origin.site)

        self._plans.append(splitting(plan))

    def _scatter(self, node: graph.Scatter, buffer: Buffer, axes: Axes) -> Plan:
        at, groups = axes.position(node.args[1].shape)
        terms = self.memory.terms()
        place = terms.lookup(node.args[2:], at, (*node.views, node)[0].shape) if node.args[2:] else at
        for view in node.views:
            place = view.source(place)
        offset = flat(place, node.shape)
        store = Store(buffer, offset, terms.to_convert(node.args[1], at), adds=node.adds, is_partial=True)
        return LoopPlan([store], joined(groups), [*terms.nodes, node], site=node.origin.site)

    def _library_call(self, node: graph.LibraryCall) -> Plan:
        memory = self.memory
        inputs = [(node.takes_views and view_of(memory, arg)) or self._packed(arg) for arg in node.args]
        results = [self._own_buffer(each) if each else None for each in node.outcomes]
        fields: dict[str, Any] = {"op": node.op, "function": node.function, "orders": node.orders}
        fields |= {"line": node.origin.line, "arguments": node.arguments(inputs), "inputs": inputs, "results": results}
        return LibraryPlan([], [], [node], site=node.origin.site, **fields)

    def _packed(self, node: Node) -> Operand:
        memory = self.memory
        whole = node.args[0] if isinstance(node, View) and node.kind == "reshape" else node
        if whole not in memory.stored or memory.stored[whole].order:
            place = memory.place_for(whole, is_packed=True)
            self._copy({place: whole})
            memory.stored[whole] = place
        return Operand(memory.stored[whole].buffer, node.shape)

    def _own_buffer(self, node: Node) -> Buffer:
        """For a node that is written with its own shape, which a result's buffer may not have."""
        buffer = self.memory.place_for(node).buffer
        if buffer.shape != node.shape:
            buffer = Buffer(self.memory.namer.fresh(word_for(node)), node.shape, node.dtype)
        self.memory.stored[node] = Stored(buffer)
        return buffer

    def _loop(self, node: graph.HostLoop) -> Plan:
        memory = self.memory

        def new(word: str, like: Node) -> Buffer:
            return Buffer(memory.namer.fresh(word), like.shape, like.dtype)

        outcomes = iter(each for each in node.outcomes if each)
        rows = {new("row", value): value for value in node.stacked}
        # A state that is stacked too is just the latest row, and so cannot be a result's own buffer.
        row_of = {value: row for row, value in rows.items()}
        states = {}
        for (state, value), outcome in zip(node.carried, outcomes, strict=False):
            is_own = outcome in memory.results and value not in row_of
            states[state] = self._own_buffer(outcome) if is_own else new(value.origin.variable or "state", state)
            memory.stored[outcome] = Stored(states[state])
        kept = {self._own_buffer(outcome): value for value, outcome in zip(node.kept, outcomes, strict=False)}
        stacks = {row: self._own_buffer(outcome) for row, outcome in zip(rows, outcomes, strict=True)}
        for buffer, first in zip(states.values(), node.args, strict=False):
            self._copy({Stored(buffer): first})
        following = {states[s]: row_of.get(value) or new(f"next_{states[s].name}", value) for s, value in node.carried}
        results = rows | {following[states[state]]: value for state, value in node.carried} | kept
        stored = memory.stored | {state: Stored(buffer) for state, buffer in states.items()}
        inner = _Scheduler(Memory(memory.g, memory.namer, stored, [*results.values()], memory.precision))
        changes = {buffer: state for state, buffer in following.items() if buffer not in rows}
        body = in_place(inner.phase(results), changes, [*rows, *kept])
        self.to_round += [*inner.memory.stored, *inner.to_round]
        written = {buffer for plan in body for buffer in plan.written()}
        for plan, (row, stack) in itertools.product(body, stacks.items()):
            if isinstance(plan, LibraryPlan) and row in (*plan.read(), *plan.written()):
                raise NotImplementedError("a library call cannot work on a row of a stack")
            plan.rename(row, stack, product(row.shape) * Size.of(node.counter))
        moved = {state: stacks.get(buffer, buffer) for state, buffer in following.items() if buffer in written}
        fields: dict[str, Any] = {"counter": node.counter, "count": node.count, "states": [*states.values()]}
        fields |= {"following": moved, "kept": [*kept], "stacks": [*stacks.values()]}
        return HostLoopPlan([], [], [node], site=node.origin.site, body=body, **fields)
