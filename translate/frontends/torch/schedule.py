"""Decides what is kept in memory, and so which kernels there are.

Anchors are taken in order. Each takes with it as much as it can of what follows. Whatever is elementwise and was not
stored is worked out again by each kernel that reads it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from translate.frontends.torch import graph
from translate.frontends.torch.builder import Builder, wide
from translate.frontends.torch.graph import Node, View
from translate.frontends.torch.index import ORIGIN, Axes, Axis, Index, Position, Split, flat
from translate.frontends.torch.plans import AttentionPlan, LoopPlan, Pass, Plan, ProductPlan, Store
from translate.frontends.torch.regions import Region
from translate.frontends.torch.sizes import ONE, Shape
from translate.frontends.torch.terms import Buffer, Term, Terms, direct_parts, reachable
from translate.ir.naming import Namer

T = TypeVar("T")
_WORTH_TURNING = 256  # rows of the other operand, for which one is worth copying to have its inner axis contiguous


class Scheduler:
    def __init__(self, builder: Builder, namer: Namer, inputs: dict[Node, Buffer], results: Sequence[Node]) -> None:
        """`results` are those of every phase."""
        self._g, self._namer, self.stored = builder, namer, dict(inputs)
        self._users: dict[Node, list[Node]] = {}
        for node in graph.ancestors(results):
            for arg in node.args:
                self._users.setdefault(arg, []).append(node)
        self._results: dict[Node, Buffer] = {}
        self._plans: list[Plan] = []

    def phase(self, results: dict[Buffer, Node]) -> list[Plan]:
        """The kernels that fill these buffers."""
        self._plans, self._results, copies = [], {}, dict[Buffer, Node]()
        for buffer, node in results.items():
            node = node.args[0] if isinstance(node, View) and node.kind == "reshape" else node
            if node in self._results or node in self.stored or node.dtype != buffer.dtype:
                copies[buffer] = node
            else:
                self._results[node] = buffer
        order = sorted(graph.ancestors(results.values(), self.stored.__contains__), key=lambda node: node.serial)
        done = set[Node]()
        for at, node in enumerate(order):
            if isinstance(node, graph.Anchor) and node not in self.stored and node not in done:
                done |= self._anchor(node, order[at + 1 :])
        copies |= {buffer: node for node, buffer in self._results.items() if self.stored.get(node) is not buffer}
        for shape in dict.fromkeys(node.shape for node in copies.values()):
            self._copy({buffer: node for buffer, node in copies.items() if node.shape == shape})
        return self._plans

    def _buffer(self, node: Node) -> Buffer:
        op = node.origin.op or "values"
        packs = (
            each.name
            for each in graph.ancestors([node], lambda each: not isinstance(each, View | graph.Keep))
            if isinstance(each, graph.Input)
        )
        word = (
            f"{next(packs, op)}_packed"
            if isinstance(node, graph.Keep)
            else f"{op}_{getattr(node, 'which', '').replace('value', '') or 'out'}"
        )
        is_named = node.origin.variable and not isinstance(node, graph.Keep | graph.Reduce)
        return self._results.get(node) or Buffer(
            self._namer.fresh(*[node.origin.variable] * bool(is_named), word, f"{word}_2"), node.shape, node.dtype
        )

    def _anchor(self, node: Node, later: Sequence[Node]) -> set[Node]:
        if isinstance(node, graph.Keep | graph.ScatterAdd):
            self._copy({(buffer := self._buffer(node)): node.args[0]})
            self._plans += [_splitting(partial(self._scatter, node, buffer))] if node.args[1:] else []
            self.stored[node] = buffer
            return set()
        if isinstance(node, graph.Product | graph.Attention):
            self._prepare(node)
        make = self._rows if isinstance(node, graph.Reduce | graph.Scan) else self._product
        region, terms, finish = _splitting(lambda axes: self._grown(make, node, axes, later))
        stores = []
        for each in region.to_store(self._users, self._results.__contains__):
            at = region.placed[each]
            inside = tuple(part for index in at for part in index.parts() if part.op == "checked")
            stores.append((each, Store(self._buffer(each), flat(at, each.shape), terms.at(each, at), inside)))
        self._plans.append(finish([store for _, store in stores]))
        self.stored |= {each: store.buffer for each, store in stores}
        return set(region.placed)

    def _grown(self, make: Any, node: Node, axes: Axes, later: Sequence[Node]) -> Any:
        """Everything is worked out here once, since that may ask for another split."""
        region, terms, finish = make(node, axes, later)
        for each in region.to_store(self._users, self._results.__contains__):
            terms.at(each, region.placed[each])
        return region, terms, finish

    def _copy(self, nodes: dict[Buffer, Node]) -> None:
        def plan(axes: Axes) -> Plan:
            shape, terms = next(iter(nodes.values())).shape, Terms(self.stored, {})
            at, own = _position(axes, shape)
            stores = [Store(buffer, flat(at, shape), terms.at(node, at)) for buffer, node in nodes.items()]
            return LoopPlan(stores, [axis for each in own for axis in each], list(terms.nodes))

        self._plans.append(_splitting(plan))

    def _scatter(self, node: Node, buffer: Buffer, axes: Axes) -> Plan:
        (at, own), terms = _position(axes, node.args[1].shape), Terms(self.stored, {})
        offset = flat(terms.lookup(node.args[2:], at, node.shape), node.shape)
        store = Store(buffer, offset, terms.at(node.args[1], at), adds=True)
        return LoopPlan([store], [axis for each in own for axis in each], [*terms.nodes, node])

    def _rows(self, node: graph.Reduce | graph.Scan, axes: Axes, later: Sequence[Node]) -> Any:
        (row, own), over = (
            _position(axes, node.args[0].shape),
            node.axes if isinstance(node, graph.Reduce) else (node.axis,),
        )
        reduced = [axis for n in over for axis in own[n]]
        parallel = [axis for each in own for axis in each if axis not in reduced]
        share, parts = axes.make("part", getattr(node, "parts", None) or ONE, may_split=False)
        kept = tuple(ORIGIN if n in over else index for n, index in enumerate(row))
        start = row if isinstance(node, graph.Scan) else (share, *kept) if node.parts else kept
        region = Region(node, {node: start}, row, reduced)
        region.grow(later, self.stored)
        terms, passes = Terms(self.stored, region.placed), dict[Any, Pass]()
        for each in (each for each in region.placed if isinstance(each, graph.Reduce | graph.Scan)):
            (arg,), kind = each.args, each.kind if isinstance(each, graph.Reduce) else f"cum{each.kind}"
            at, along = region.placed.get(arg, row), getattr(each, "axes", over)
            place = flat([at[n] for n in along], tuple(arg.shape[n] for n in along)) if "arg" in kind else ORIGIN
            found = passes.setdefault((kind, arg), Pass(kind, terms.at(arg, at), place))
            terms.results[each] = terms.term("result", wide(each.dtype), data=(found, getattr(each, "which", "value")))

        def finish(stores: list[Store]) -> Plan:
            is_serial = getattr(node, "is_serial", False)
            return LoopPlan(
                stores, parallel, list(terms.nodes), next(iter(parts), None), reduced, [*passes.values()], is_serial
            )

        return region, terms, finish

    def _product(self, node: graph.Product | graph.Attention, axes: Axes, later: Sequence[Node]) -> Any:
        (a, b), taps = node.args[:2], getattr(node, "taps", 0)
        at, own = _position(axes, a.shape[:-2])
        batch, count = at[: len(at) - taps], len(at) - taps
        m, k, n, e = (
            Axis(key, size, False)
            for key, size in zip("mkne", (*a.shape[-2:], b.shape[-1], node.shape[-1]), strict=True)
        )
        share, parts = axes.make("part", getattr(node, "parts", None) or ONE, may_split=False)
        last = Index.of(e if isinstance(node, graph.Attention) else n)
        region = Region(node, {node: (*[share] * bool(parts), *batch, Index.of(m), last)})
        region.grow(later, self.stored)
        terms = Terms(self.stored, region.placed)
        terms.results[node] = terms.term("result", wide(node.dtype), data="total")
        fields: dict[str, Any] = {
            "m": m,
            "n": n,
            "k": k,
            "total": terms.results[node],
            "dtype": a.dtype,
            "is_tf32": node.is_tf32,
        }
        fields |= {"a": terms.at(a, (*at, Index.of(m), Index.of(k))), "b": terms.at(b, (*at, Index.of(k), Index.of(n)))}
        if isinstance(node, graph.Attention):
            assert node.product and node.scores
            terms.results[node.product] = terms.term("result", "float32", data="product")
            fields |= {"e": e, "v": terms.at(node.args[2], (*at, Index.of(n), last)), "is_safe": node.is_safe}
            fields |= {
                "product": terms.results[node.product],
                "scores": terms.at(node.scores, (*at, Index.of(m), Index.of(n))),
            }

        def finish(stores: list[Store]) -> Plan:
            parallel, reduced = ([axis for each in some for axis in each] for some in (own[:count], own[count:]))
            kind = AttentionPlan if isinstance(node, graph.Attention) else ProductPlan
            return kind(stores, parallel, list(terms.nodes), next(iter(parts), None), reduced, **fields)

        return region, terms, finish

    def _prepare(self, node: graph.Product | graph.Attention) -> None:
        """Copies an operand that would be slow to read where it is."""
        args = list(node.args)
        for side, operand in enumerate(args[: 2 + isinstance(node, graph.Attention)]):
            if getattr(operand, "kind", "") in ("gathered", "patches"):
                continue
            loads, inner = _splitting(partial(self._loads, operand, side))
            is_scattered = any(any(load.data[1].parts()) for load in loads)
            is_turned = any(load.data[1].step(inner) != ONE for load in loads)
            is_reused = node.shape[-2 if side else -1].hint >= _WORTH_TURNING
            if is_scattered or (node.is_tf32 and is_turned and is_reused):
                self._g.origin = node.origin
                turns = side > 0 and (node.is_tf32 or not is_turned)
                kept = self._g.keep(self._g.transpose(operand) if turns else operand)
                if kept not in self.stored:
                    self._anchor(kept, ())
                args[side] = self._g.transpose(kept) if turns else kept
        node.args = tuple(args)

    def _loads(self, operand: Node, side: int, axes: Axes) -> tuple[list[Term], Axis]:
        """Those that vary along both of an operand's axes, and its inner axis."""
        rows, columns = (Axis(key, size, False) for key, size in zip("xy", operand.shape[-2:], strict=True))
        at = (*_position(axes, operand.shape[:-2])[0], Index.of(rows), Index.of(columns))
        loads = (each for each in reachable([Terms(self.stored, {}).at(operand, at)]) if each.op == "load")
        found = [
            each for each in loads if direct_parts(each.data[1]) or all(f"{key}*" in str(each.data[1]) for key in "xy")
        ]
        return found, rows if side else columns


def _position(axes: Axes, shape: Shape) -> tuple[Position, list[list[Axis]]]:
    made = [axes.make(f"{n:02}", size) for n, size in enumerate(shape)]
    return tuple(index for index, _ in made), [own for _, own in made]


def _splitting(attempt: Callable[[Axes], T]) -> T:
    axes = Axes()
    while True:
        try:
            return attempt(axes)
        except Split as split:
            axes.learn(split)
