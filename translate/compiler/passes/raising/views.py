"""Rewrites one access as a box, and proves what it can of a box that the source spelled out itself."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import parts_of
from translate.compiler.passes.narrow.saturation import unsaturated
from translate.compiler.passes.raising.forms import ALWAYS, Form, Mask, Scope, combined_cases
from translate.compiler.passes.raising.integers import Switch
from translate.compiler.passes.raising.layouts import Axis, Layout, Opener, find_layout
from translate.compiler.passes.raising.spelling import Copies, Speller

_PLAIN_PADDINGS = ("0", "0.0", "False", repr(math.inf), repr(-math.inf))  # those that a target's own loads may have


@dataclass(frozen=True)
class Case:
    """An access as it is under some compile-time conditions."""

    switches: frozenset[Switch]
    scope: Scope
    layout: Layout
    scalars: tuple[ir.Expr, ...]  # the terms of the mask that are the same for every lane


def shape_of_access(node: ir.Load | ir.Store) -> build.Shape:
    assert isinstance(node.access, ir.Gather)
    parts = (*node.access.indices, node.access.mask or static.TRUE, node.value if isinstance(node, ir.Store) else node)
    return build.broadcast_shape(*map(build.shape_of, parts))


def forms_of(gather: ir.Gather, scope: Scope) -> dict[frozenset[Switch], Sequence[Form]]:
    """The offset and the mask, in each case."""
    return combined_cases(scope.of(gather.indices[0]), scope.of(gather.mask) if gather.mask else {ALWAYS: Mask()})


def cases_of(node: ir.Load | ir.Store, scope: Scope, may_assert: bool) -> list[Case]:
    """None at all, unless it is a box in every case."""
    assert isinstance(node.access, ir.Gather)
    cases = []
    for switches, (offset, mask) in forms_of(node.access, scope).items():
        inner = replace(scope, context=replace(scope.context, switches=scope.context.switches | switches))
        if not (isinstance(offset, Poly) and isinstance(mask, Mask)):
            return []
        layout = find_layout(offset, mask, shape_of_access(node), inner, may_assert and not switches)
        if layout is None:
            return []
        cases.append(Case(switches, inner, layout, mask.scalars))
    return cases


def raised_load(load: ir.Load, cases: Sequence[Case], copies: Copies) -> ir.Expr:
    assert isinstance(load.access, ir.Gather)
    dtype = dtypes.of(load)
    shape = build.shape_of(load)
    is_plain = load.padding is None or repr(static.literal(_number_in(load.padding))) in _PLAIN_PADDINGS
    padding = load.padding if is_plain and load.padding is not None else static.ZERO

    def in_case(case: Case) -> ir.Expr:
        speller = Speller(case.scope, copies)
        view = _view(load.access.array, case, speller)
        kind = ir.Tile(dtype, view.shape) if case.switches and len(view.shape) == len(shape) else load.type
        box = ir.Load(view, load.padding and padding, kind)
        if not case.scalars:
            return box
        return ir.Op(
            "select", (_all_hold(case, speller), box, build.full(shape, build.number_in(padding), dtype)), load.type
        )

    loaded = _by_switches(cases, in_case, lambda test, a, b: ir.Op("select", (test, a, b), load.type), copies)
    if is_plain or load.access.mask is None or load.padding is None:
        return loaded
    return build.where(load.access.mask, loaded, build.cast(load.padding, dtype))


def _number_in(padding: ir.Expr) -> ir.Expr:
    return unsaturated(build.number_in(padding))


def raised_store(store: ir.Store, cases: Sequence[Case], copies: Copies) -> ir.Stmt:
    def in_case(case: Case) -> ir.Stmt:
        speller = Speller(case.scope, copies)
        value = build.broadcast(store.value, shape_of_access(store)) if build.shape_of(store.value) else store.value
        box = replace(store, access=_view(store.access.array, case, speller), value=value)
        return ir.If(_all_hold(case, speller), (box,), location=store.location) if case.scalars else box

    return _by_switches(cases, in_case, lambda test, a, b: ir.If(test, (a,), (b,), location=store.location), copies)


def _all_hold(case: Case, speller: Speller) -> ir.Expr:
    condition = build.all_of(map(speller.expression, case.scalars))
    assert condition
    return condition


T = TypeVar("T")


def _by_switches(
    cases: Sequence[Case], in_case: Callable[[Case], T], choose: Callable[[ir.Expr, T, T], T], copies: Copies
) -> T:
    """A choice between the cases, by one condition at a time."""
    switches = [each for case in cases for each in case.switches]
    tests = sorted({test for test, holds in switches if (test, not holds) in switches}, key=repr)
    if not tests:
        return in_case(cases[0])
    test = max(tests, key=lambda test: sum(test in dict(case.switches) for case in cases))
    sides = ([case for case in cases if (test, not holds) not in case.switches] for holds in (True, False))
    then, otherwise = (_by_switches(side, in_case, choose, copies) for side in sides)
    return choose(Speller(cases[0].scope, copies).expression(test), then, otherwise)


def _view(memory: ir.Expr, case: Case, speller: Speller) -> ir.View:
    axes = case.layout.axes
    sizes = tuple(speller.expression(axis.lane.size) for axis in axes)
    starts = tuple(_start(axis, speller) for axis in axes)
    shape = tuple(map(_bound, axes, starts, sizes, [speller] * len(axes)))
    strides = tuple(speller.wide(axis.stride) for axis in axes)
    natural = frozenset(at for at, axis in enumerate(axes) if axis.first is None)
    whole = frozenset(at for at in natural if not axes[at].bounds)
    missing = frozenset(at for at, axis in enumerate(axes) if at not in natural or not _starts_inside(axis, case.scope))
    array = build.strided(memory, speller.wide(speller.by_counters(case.layout.offset)), shape, strides)
    order = tuple(range(len(axes)))
    return ir.View(array, order, starts, sizes, static.TRUE, False, non_negative=natural, may_miss=missing, whole=whole)


def _start(axis: Axis, speller: Speller) -> ir.Expr:
    """An axis with no bound may be as long as its memory."""
    if axis.first is not None:
        return speller.index(speller.by_counters(axis.start))
    return speller.index(axis.start) if axis.bounds else speller.wide(axis.start)


def _bound(axis: Axis, start: ir.Expr, size: ir.Expr, speller: Speller) -> ir.Expr:
    """An axis with none ends where the box does."""
    bounds = [speller.wide(bound) for bound in axis.bounds] or [build.index("add", start, size)]
    return reduce(lambda a, b: build.elementwise("min", a, b), bounds)


def _starts_inside(axis: Axis, scope: Scope) -> bool:
    return all(scope.integers.proves(limit - 1, scope.context) for limit in axis.limits)


def refined(view: ir.View, scope: Scope, copies: Copies, counts_tiles: bool) -> ir.View:
    """With what can be proved of its starts. If the target `counts_tiles`, they show how many of those they are."""
    sizes = [scope.size(size) for size in view.shape]
    _, _, shape, _ = parts_of(view.array)
    for at, (axis, size) in enumerate(zip(view.order, sizes, strict=True)):
        start = scope.scalar(view.offsets[at])
        bound = scope.scalar(shape[axis])
        if not (start and size):
            continue
        opener = Opener(scope, [size])
        opened = opener.of(start)
        is_plain = counts_tiles or not any(getattr(atom, "id", "") in scope.integers.trips for atom in opened.atoms())
        if is_plain and opened.over(opener.of(size)) is not None and isinstance(view.offsets[at], ir.Name):
            offset = Speller(scope, copies).index(opened)
            view = replace(view, offsets=(*view.offsets[:at], offset, *view.offsets[at + 1 :]))
        if not scope.integers.proves(opened, scope.context):
            continue
        view = replace(view, non_negative=view.non_negative | {at})
        if bound and at in view.may_miss and scope.integers.proves(opener.of(bound) - opened - 1, scope.context):
            view = replace(view, may_miss=view.may_miss - {at})
    return view
