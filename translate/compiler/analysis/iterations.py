"""Proves that accesses in different iterations of a loop never meet.

That holds where both have the same index along one axis, and each iteration moves that index by its whole extent.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from translate.compiler.analysis.liveness import live_before
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

Definitions = Mapping[str, list[ir.Expr | None]]  # each variable's values in a function; None for an unknown one
_MAX_DEPTH = 8  # of the variables that an index is followed through


def apart_across_iterations(loop: ir.For, definitions: Definitions) -> dict[ir.Access, frozenset[ir.Access]]:
    """For each access in the loop, those that it meets in no other iteration."""
    indices = _Indices(loop, definitions)
    axes = {access: set(indices.advancing(access)) for access, _ in walk.accesses(loop.body)}
    return {access: frozenset(other for other in axes if axes[other] & own) for access, own in axes.items()}


class _Indices:
    def __init__(self, loop: ir.For, definitions: Definitions) -> None:
        self.loop = loop
        self.definitions = definitions
        counts = Counter(name.id for statement in walk.statements(loop.body) for name in walk.targets(statement))
        self.changing = {*counts, loop.counter.id}
        self.is_counted = loop.counter.id not in counts
        carried = live_before(loop.body, set())
        self.values: dict[str, ir.Expr] = {}  # of the variables that have one value in each iteration
        for statement in loop.body:
            match statement:
                case ir.Assign(target=ir.Name(id=name)) if counts[name] == 1 and name not in carried:
                    self.values[name] = statement.value

    def advancing(self, access: ir.Access) -> Iterator[Any]:
        """Describes each axis along which no two iterations of the access overlap."""
        if not (self.is_counted and isinstance(access.array, ir.Name)) or access.array.id in self.changing:
            return
        if isinstance(access, ir.View):
            for axis, offset, size in zip(access.order, access.offsets, access.shape, strict=True):
                if not build.shape_of(offset) and self._advances(offset, size):
                    yield access.array, axis, offset, size
        else:
            for axis, index in enumerate(access.indices):
                if self._advances(index, static.ONE):
                    yield access.array, axis, index, access.flat

    def _advances(self, index: ir.Expr, extent: ir.Expr) -> bool:
        """Whether it is `counter * stride`, plus a run and a fixed start, and the next iteration's lies past it."""
        terms = list(self._terms(index, 0, is_outside=False))
        runs = [term for term in terms if build.shape_of(term)]
        steps = [term for term in terms if not build.shape_of(term)]
        if len(steps) != 1 or len(runs) > 1:
            return False
        for run in runs:
            if not (isinstance(run, ir.Op) and run.name == "arange" and run.args[0] == static.ZERO and _is_wide(run)):
                return False
            extent = run.args[1]
        if self._is_counter(steps[0]):
            return static.is_one(extent) or (static.is_static(self.loop.step) and self._is_same(self.loop.step, extent))
        match steps[0]:
            case ir.Op(name="mul", args=(a, b)) if _is_wide(steps[0]):
                return any(self._is_counter(x) and self._is_same(y, extent) for x, y in ((a, b), (b, a)))
        return False

    def _is_same(self, distance: ir.Expr, extent: ir.Expr) -> bool:
        is_fixed = not walk.names(static.resolve(extent)) & self.changing
        return is_fixed and static.is_static(distance) and static.same(distance, extent)

    def _is_counter(self, value: ir.Expr) -> bool:
        if isinstance(value, ir.Op) and value.name == "cast" and _is_wide(value):
            return self._is_counter(value.args[0])
        return value == self.loop.counter and _is_wide(value)

    def _terms(self, value: ir.Expr, depth: int, is_outside: bool) -> Iterator[ir.Expr]:
        """The terms of a sum, less the scalars that stay the same throughout the loop."""
        if not build.shape_of(value) and (is_outside or self._is_fixed(value)):
            return
        match value:
            case ir.Op(name="item", args=(ir.Name(id=name), ir.Const(value=position))) if not is_outside:
                items = self.values.get(name)
                if isinstance(items, ir.Op) and items.name == "tuple":
                    yield from self._terms(items.args[position], depth, is_outside)
                    return
        parts: tuple[ir.Expr, ...] = ()
        if isinstance(value, ir.Name) and depth < _MAX_DEPTH:
            depth += 1
            is_outside |= value.id not in self.changing
            values = self.definitions.get(value.id, []) if is_outside else [self.values.get(value.id)]
            parts = (values[0],) if len(values) == 1 and values[0] else ()
        elif isinstance(value, ir.Op) and value.name in ("add", "full", "cast", "expand", "reshape"):
            parts = {"add": value.args, "full": value.args[1:2]}.get(value.name, value.args[:1])
        if not parts or not _is_wide(value):
            yield value
            return
        for part in parts:
            yield from self._terms(part, depth, is_outside)

    def _is_fixed(self, value: ir.Expr) -> bool:
        is_pure = not (walk.has_effects(value) or walk.accesses(value) or walk.ops_with(value, "read"))
        return is_pure and not walk.names(value) & self.changing


def _is_wide(value: ir.Expr) -> bool:
    """A narrow integer would soon wrap around, and come back to the same elements."""
    return dtypes.always(dtypes.of(value), "int32", "int64")
