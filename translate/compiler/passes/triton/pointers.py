"""Lowers loads, stores and atomics to pointers and masks.

Each index is scaled and added to the pointer on its own, so only `index * stride` has to fit the stride's type. The
launcher widens the strides of an array that is too large for that.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer, size_word
from translate.compiler.ir.schedule import Context
from translate.compiler.passes.statements import insert_above_comments, with_blocks
from translate.compiler.passes.triton import constants
from translate.core.resources import rules

_PLAIN_NUMBERS = ("0", "1", "0.0", "1.0", "False", "True")
_HARMLESS = ("add", "sub", "mul", "arange", "cast", "scalar_cast", "expand", "block_id", "shape", "item", "dtype_of")


@dataclass
class _Ahead:
    """The place just ahead of a loop, where an index that the loop does not change can be set."""

    statements: list[ir.Stmt]
    available: set[ir.Expr]
    changed: set[str]


def lower_to_pointers(program: ir.Program, context: Context) -> ir.Program:
    may_ravel = context.card.is_nvidia  # AMD's back end cannot reshape pointers
    return walk.map_bodies(program, lambda function: _Lowering(function, may_ravel).block(function.body, set()))


class _Lowering:
    def __init__(self, function: ir.Function, may_ravel: bool) -> None:
        self.may_ravel = may_ravel
        self.namer = Namer.of(function)
        self.names: dict[ir.Expr, ir.Name] = {}  # one name for each index, wherever it is computed
        self.available: set[ir.Expr] = set()  # the indices whose names hold their values here
        self.before: list[ir.Stmt] | None = None  # None where nothing may be computed ahead
        self.statement: ir.Stmt = ir.Return()
        self.loops: tuple[_Ahead, ...] = ()  # those around the statement with no branch between, outermost first

    def block(self, block: ir.Block, available: set[ir.Expr], loops: tuple[_Ahead, ...] = ()) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            self.available = available
            self.statement = statement
            self.loops = loops
            self.before = None if isinstance(statement, ir.While) else result
            head = self._lower(walk.header(statement))
            changed = walk.assigned((statement,))
            still_valid = {index for index in available if not walk.names(index) & changed}
            inside = available if isinstance(statement, ir.If) else still_valid
            is_loop = isinstance(statement, ir.For) and not static.is_static(statement.counter)
            around = (*loops, _Ahead(result, still_valid, changed)) if is_loop else ()
            bodies = [self.block(body, set(inside), around) for body in walk.blocks(statement)]
            result.append(with_blocks(head, bodies))
            available = still_valid
        return tuple(result)

    def _lower(self, node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(self._lower, node))
        if not isinstance(node, ir.Node):
            return node
        before = self.before
        if isinstance(node, ir.Op) and node.name in walk.LAZY_OPS:
            self.before = None
        node = walk.map_children(node, self._lower)
        self.before = before
        if isinstance(node, ir.Load):
            return self._load(node)
        if isinstance(node, ir.Store):
            pointer, mask = self._address(node.access, build.shape_of(node.value), padded=False)
            value = _as_stored(node.value)
            is_whole = mask and build.shape_of(mask) == build.shape_of(value) == build.shape_of(node.value)
            # Triton 3.6 would lay its threads along the first axis of a tile whose addresses show it no order.
            if isinstance(node.access, ir.Gather) and node.access.is_ragged and mask and is_whole and self.may_ravel:
                pointer, value, mask = map(_raveled, (pointer, value, mask))
            store = build.op("pointer_store", (pointer, value), ir.Static(), mask=mask)
            return ir.Evaluate(store, location=node.location, comment=node.comment)
        return self._atomic(node) if isinstance(node, ir.Atomic) else node

    def _load(self, load: ir.Load) -> ir.Expr:
        pointer, mask = self._address(load.access, build.shape_of(load), padded=load.padding is not None)
        other = static.const(0.0) if load.padding is None or load.padding == static.ZERO else load.padding
        other = constants.as_padding(other, dtypes.of(load))
        return build.op("pointer_load", (pointer,), load.type, mask=mask, other=other if mask else None)

    def _atomic(self, atomic: ir.Atomic) -> ir.Expr:
        pointer, mask = self._address(atomic.access, build.shape_of(atomic), padded=False, is_atomic=True)
        if atomic.name in ("load", "store"):
            order = (static.const(atomic.order), static.const(rules("to_triton")["scopes"][atomic.scope]))
            return build.op(f"atomic_{atomic.name}", (pointer, *atomic.values, *order), atomic.type, mask=mask)
        options = {
            "sem": atomic.order if atomic.order != "acq_rel" else None,
            "scope": rules("to_triton")["scopes"][atomic.scope] if atomic.scope in ("block", "sys") else None,
        }
        if atomic.name != "cas":
            return build.op(f"atomic_{atomic.name}", (pointer, _operand(atomic)), atomic.type, mask=mask, **options)
        values = [build.broadcast(_explicit(value), build.shape_of(atomic)) for value in atomic.values]
        if mask is None:
            return build.op("atomic_cas", (pointer, *values), atomic.type, **options)
        return build.op("masked_cas", (_base(atomic.access), pointer, *values, mask), atomic.type, **options)

    def _named(self, index: ir.Expr, *candidates: str) -> ir.Expr:
        """A variable for an index that both the pointer and the mask use, where one can be set ahead."""
        if self.before is None or _is_simple(index):
            return index
        if index not in self.names:
            self.names[index] = ir.Name(self.namer.fresh(*candidates), index.type)
        if index in self.available:
            return self.names[index]
        definition = ir.Assign(self.names[index], index, location=self.statement.location)
        is_pure = not walk.ops_with(index, "read") and not walk.has_effects(index)
        # A loop may not run at all, so nothing moves ahead of it that could be undefined, as a division is.
        may_move = is_pure and all(op.name in _HARMLESS for op in walk.find(index, ir.Op))
        left = [loop for loop in self.loops if may_move and not walk.names(index) & loop.changed]
        if left:
            insert_above_comments(left[0].statements, [definition])
        else:
            self.before.append(definition)
        if is_pure:
            for available in (self.available, *(loop.available for loop in left)):
                available.add(index)
        return self.names[index]

    def _address(
        self, access: ir.Access, shape: build.Shape, padded: bool, is_atomic: bool = False
    ) -> tuple[ir.Expr, ir.Expr | None]:
        terms, checks = self._box(access, shape, padded) if isinstance(access, ir.View) else self._points(access)
        pointer = _base(access)
        for term in sorted(terms, key=lambda term: bool(build.shape_of(term))):  # scalars first: they are added once
            if term != static.ZERO:
                pointer = ir.Op("add", (pointer, term), ir.Handle())
        if shape and not any(map(build.shape_of, terms)):  # a tile needs a tile of pointers
            zeros = build.op("zeros", (static.pack(shape),), ir.Handle(), dtype=dtypes.INT32)
            pointer = ir.Op("add", (pointer, zeros), ir.Handle())
        mask = build.all_of(checks) if static.literal(access.checked) is not False else None
        if mask and static.literal(access.checked) is None:
            if static.is_static(access.checked) and build.shape_of(mask) and not is_atomic:
                mask = build.op("select", (access.checked, mask, static.TRUE), mask.type)
            else:  # an atomic takes no plain True
                mask = build.elementwise("or", mask, build.negate(access.checked))
        extra = access.mask if isinstance(access, ir.Gather) else None
        return pointer, build.all_of(part for part in (extra, mask) if part)

    def _box(self, view: ir.View, shape: build.Shape, padded: bool) -> tuple[list[ir.Expr], list[ir.Expr]]:
        """The terms to add to the array's pointer, and the tests that keep them in bounds."""
        terms = []
        checks = []
        positions = iter(axis for axis, size in enumerate(shape) if not static.is_one(size))
        array = min(walk.roots(view.array)).lower()
        target = next((name.id for name in walk.targets(self.statement)), array)
        for box_axis, (axis, offset, size) in enumerate(zip(view.order, view.offsets, view.shape, strict=True)):
            is_proven = box_axis in view.non_negative
            may_miss = box_axis in view.may_miss
            if not static.is_one(size):
                word = f"offs_{size_word(size)}".rstrip("_")
                rough = "cols" if axis == len(view.order) - 1 else "rows"
                candidates = (word, f"{array}_{word}", f"{target}_{word}", f"{target}_{rough}", f"{array}_{rough}")
                vector = self._named(build.index("add", offset, build.arange(size)), *candidates)
                index = build.along(vector, next(positions), len(shape))
                if box_axis not in view.whole:
                    checks += _in_bounds(view.array, axis, index, non_negative=is_proven or not may_miss)
            else:
                index = offset
                if checks_unit_axis(view, box_axis, padded):
                    index = self._named(offset, f"{array}_index")
                    checks += _in_bounds(view.array, axis, index, is_proven)
            terms.append(_scaled(index, view, axis, len(view.order)))
        return terms, checks

    def _points(self, gather: ir.Gather) -> tuple[list[ir.Expr], list[ir.Expr]]:
        if gather.flat:
            return list(gather.indices), []
        terms = []
        checks = []
        array = min(walk.roots(gather.array)).lower()
        for axis, index in enumerate(gather.indices):
            if static.literal(gather.checked) is not False:
                word = _axis_word(axis, len(gather.indices))
                index = self._named(index, f"{array}_{word}", f"{array}_index")
            if axis not in gather.inside:
                checks += _in_bounds(gather.array, axis, index, axis in gather.non_negative)
            terms.append(_scaled(index, gather, axis, len(gather.indices)))
        return terms, checks


def checks_unit_axis(view: ir.View, box_axis: int, padded: bool) -> bool:
    """Outside the array is undefined, yet padding on an axis of size 1 shows that the author counts on it."""
    is_proven = box_axis in view.non_negative
    return box_axis in view.may_miss or (padded and (not is_proven or not static.squeezed(view.shape)))


def _axis_word(axis: int, rank: int) -> str:
    if rank == 1:
        return "index"
    return "cols" if axis == rank - 1 else "rows"


def _raveled(tile: ir.Expr) -> ir.Expr:
    kind = tile.type
    return build.op(
        "ravel", (tile,), replace(kind, shape=(static.product(kind.shape),)) if isinstance(kind, ir.Tile) else kind
    )


def _base(access: ir.Access) -> ir.Expr:
    return build.op("pointer", (access.array,), ir.Handle())


def _extent(array: ir.Expr, which: str, axis: int) -> ir.Expr:
    """As the launcher passes it, which for a stride may be wider than the user's code sees."""
    return build.op(which, (array, static.const(axis)), ir.Tile(dtypes.INT32), raw=True)


def _scaled(index: ir.Expr, access: ir.Access, axis: int, rank: int) -> ir.Expr:
    if access.has_dense_rows and axis == rank - 1:
        return index
    return build.index("mul", index, _extent(access.array, "stride", axis))


def _in_bounds(array: ir.Expr, axis: int, index: ir.Expr, non_negative: bool) -> list[ir.Expr]:
    flags = ir.Tile(dtypes.BOOL, build.shape_of(index))
    upper = ir.Op("lt", (index, _extent(array, "shape", axis)), flags)
    return [upper] if non_negative else [ir.Op("ge", (index, static.ZERO), flags), upper]


def _is_simple(index: ir.Expr) -> bool:
    if isinstance(index, ir.Op) and index.name in ("expand", "item"):
        return _is_simple(index.args[0])
    return isinstance(index, ir.Name) or static.is_static(index)


def _operand(atomic: ir.Atomic) -> ir.Expr:
    value = _as_stored(atomic.values[0])
    if atomic.name not in ("max", "min") or static.is_static(value):
        return value
    if not (dtypes.may_be(dtypes.of(atomic), *dtypes.FLOATS) and dtypes.may_be(dtypes.of(value), *dtypes.FLOATS)):
        return value
    neutral = static.const(-math.inf if atomic.name == "max" else math.inf)
    return build.op("without_nan", (value, neutral), value.type)


def _explicit(value: ir.Expr) -> ir.Expr:
    return replace(value, options=()) if isinstance(value, ir.Op) and value.option("implicit") else value


def _as_stored(value: ir.Expr) -> ir.Expr:
    """Triton converts what it stores to the array's dtype. For booleans it takes int8, which makes false of 0.5."""
    if isinstance(value, ir.Op) and value.option("implicit") and not dtypes.always(dtypes.of(value), "bool"):
        return value.args[0]
    is_number = isinstance(value, ir.Op) and value.name == "full" and not build.shape_of(value)
    if isinstance(value, ir.Op) and is_number and repr(static.literal(value.args[1])) in _PLAIN_NUMBERS:
        number, dtype = value.args[1:]
        if number.type == ir.Number("float") or not dtypes.may_be(dtype, *dtypes.FP8):
            return number
    return value
