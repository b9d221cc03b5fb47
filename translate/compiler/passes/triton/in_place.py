"""Inserts Triton's barriers, but none for a vector that is loaded, computed on lane by lane, and stored back.

The thread that stores an element has then waited for its load: it holds that lane itself, or it got the value through a
change of layout, which synchronises. That does not hold of a small matrix, which the compiler may load again in another
layout, nor of a value that is reduced or broadcast, since several warps may each load a copy of it.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from translate.compiler.analysis.liveness import live_before
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.barriers import Pairs, order_accesses, unmasked


def insert_triton_barriers(program: ir.Program) -> ir.Program:
    return order_accesses(program, _ordered_by_data)


def _ordered_by_data(body: ir.Block) -> Pairs:
    runs = list(_straight_runs(body))
    shared = {name for run in runs for name in live_before(run, set())}
    shared |= {name for statement in walk.statements(body) if walk.blocks(statement) for name in walk.reads(statement)}
    places = Counter(id(node) for _, node in walk.accesses(body))
    pairs = (pair for run in runs for pair in _Flow().pairs(run, shared))
    return {(load, store) for load, store in pairs if places[load] == places[store] == 1}


def _straight_runs(block: ir.Block) -> Iterator[ir.Block]:
    for has_blocks, statements in itertools.groupby(block, lambda statement: bool(walk.blocks(statement))):
        if not has_blocks:
            yield tuple(statements)
            continue
        for statement in statements:
            for inner in walk.blocks(statement):
                yield from _straight_runs(inner)


def _vector(value: ir.Expr) -> ir.Expr | None:
    """The length of a tile that has one axis to speak of."""
    sizes = static.squeezed(build.shape_of(value))
    return static.resolve(sizes[0]) if len(sizes) == 1 else None


class _Flow:
    """Follows loaded vectors through straight-line code. A load is known by its `id`."""

    def __init__(self) -> None:
        self.variables: dict[str, frozenset[int]] = {}  # the loads that each is computed from, lane by lane
        self.loads: dict[int, ir.Access] = {}  # those whose indices still mean the same
        self.escaped: set[int] = set()  # those that some other lane may see

    def pairs(self, run: ir.Block, shared: set[str]) -> Pairs:
        """`shared` are the variables that code outside the run may read."""
        found = set()
        stored: list[frozenset[int]] = []
        for statement in run:
            if isinstance(statement, ir.Store):
                self._escape(statement.access)
                sources = self._sources(statement.value)
                # A load has also arrived if an earlier store combined it with one of these.
                arrived = sources.union(*(earlier for earlier in stored if earlier & sources))
                place = unmasked(statement.access)
                found |= {(load, id(statement)) for load in arrived if self.loads.get(load) == place}
                stored.append(sources)
            elif isinstance(statement, ir.Assign) and isinstance(statement.target, ir.Name):
                self.variables[statement.target.id] = self._sources(statement.value)
            else:
                self._escape(statement)
                self.variables |= {name.id: frozenset() for name in walk.targets(statement)}
            changed = walk.assigned((statement,))
            self.loads = {load: access for load, access in self.loads.items() if not walk.names(access) & changed}
        self.escaped.update(*(self.variables.get(name, ()) for name in shared))
        return {(load, store) for load, store in found if load not in self.escaped}

    def _sources(self, value: ir.Expr) -> frozenset[int]:
        if isinstance(value, ir.Name):
            return self.variables.get(value.id, frozenset())
        if isinstance(value, ir.Load) and _vector(value):
            self._escape((value.access, value.padding))
            self.loads[id(value)] = unmasked(value.access)
            return frozenset({id(value)})
        if isinstance(value, ir.Op) and _is_lane_by_lane(value):
            return frozenset().union(*map(self._sources, value.args))
        self._escape(value)
        return frozenset()

    def _escape(self, tree: Any) -> None:
        self.escaped.update(*(self.variables.get(name, ()) for name in walk.names(tree)))


def _is_lane_by_lane(op: ir.Op) -> bool:
    if op.name == "where":
        keeps_lanes = bool(build.shape_of(op.args[0]))  # or the compiler may drop a side, and with it the wait
    else:
        keeps_lanes = op.name in ("cast", "bitcast") or (is_elementwise(op.name) and op.name not in walk.LAZY_OPS)
    return keeps_lanes and bool(_vector(op)) and all(_vector(arg) in (None, _vector(op)) for arg in op.args)
