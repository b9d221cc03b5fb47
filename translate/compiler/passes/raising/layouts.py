"""Finds the array of which an offset and a mask pick a box.

Any start would do, since the array's offset and bounds can make up for it. The best leaves them the same in every
block and iteration. It has to be a multiple of the box's size, and proved not to be negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.passes.raising.forms import Lane, Mask, Scope, lanes_of, long_axes, substituted

_LARGEST_STRIDE = 2**31  # a literal one past this has wrapped in the source


@dataclass(frozen=True)
class Axis:
    lane: Lane
    stride: IndexPoly
    limits: tuple[IndexPoly, ...] = ()  # the lanes from the least of these on are left out
    first: IndexPoly | None = None  # and so are those before this one
    start: IndexPoly = Poly()  # noqa: RUF009
    bounds: tuple[IndexPoly, ...] = ()  # the limits, counted from the array's start


@dataclass(frozen=True)
class Layout:
    offset: IndexPoly
    axes: tuple[Axis, ...]
    unproved: tuple[IndexPoly, ...] = ()  # what has to be asserted not to be negative
    unused: tuple[Lane, ...] = ()  # those whose elements past their limits are not the source's
    is_steady: bool = True  # the array is the same in each iteration of the loop around it

    @property
    def strides(self) -> list[IndexPoly]:
        return [axis.stride for axis in self.axes]


def find_layout(
    offset: IndexPoly, mask: Mask, shape: Sequence[ir.Expr], scope: Scope, may_assert: bool
) -> Layout | None:
    axes = _axes(offset, shape, scope)
    if not axes or not mask.is_complete:
        return None
    for positive in mask.positives:
        axes = axes and _bounded(axes, positive, scope)
    if not axes:
        return None
    base = Poly.sum(term for term in offset.terms.items() if not any(isinstance(a, Lane) for a in term[0].atoms()))
    unused = tuple(axis.lane for axis in axes if axis.lane.limit not in (None, *axis.limits))
    axes = [
        replace(axis, limits=(axis.lane.limit, *axis.limits)) if axis.lane.limit and axis.lane in unused else axis
        for axis in axes
    ]
    signed = [
        axis.lane.start
        for axis in axes
        if axis.lane.start and not scope.integers.proves(axis.lane.start, scope.context)
    ]
    layout = _Placer(scope, axes, may_assert=False).placed(base)
    if may_assert and not mask.scalars and (signed or (len(axes) > 1 and not _is_constant(layout.offset))):
        hopeful = _Placer(scope, axes, may_assert=True).placed(base)
        layout = hopeful if signed or _is_constant(hopeful.offset) else layout
    opener = Opener(scope, [axis.lane.size for axis in axes])
    starts = [axis.start for axis in layout.axes if axis.first is None]
    if any(opener.poly(start) not in starts for start in signed):
        return None
    return replace(layout, unused=unused, is_steady=_is_steady(layout, scope))


def _is_steady(layout: Layout, scope: Scope) -> bool:
    parts = [layout.offset, *layout.strides, *(bound for axis in layout.axes for bound in axis.bounds)]
    values = {name for part in parts for atom in part.atoms() for name in walk.names(atom)}
    origins = (scope.integers.origins.get(name) for name in values)
    return not scope.loops or not any(origin and scope.loops[-1] in origin.loops for origin in origins)


def _is_constant(offset: IndexPoly) -> bool:
    return all(map(static.is_static, offset.atoms()))


def _axes(offset: IndexPoly, shape: Sequence[ir.Expr], scope: Scope) -> list[Axis] | None:
    """Each of the tile's long axes has to have one lane, of its own size."""
    lanes = lanes_of(offset)
    if [lane.axis for lane in lanes] != long_axes(shape):
        return None
    axes = []
    for lane in lanes:
        stride = offset.coefficient_of(lane)
        size = scope.size(shape[lane.axis])
        if lanes_of(stride) or size is None or not scope.are_equal(size, lane.size):
            return None
        if any(abs(coefficient) >= _LARGEST_STRIDE for coefficient in stride.terms.values()):
            return None
        axes.append(Axis(lane, stride))
    return axes


def _bounded(axes: list[Axis], positive: IndexPoly, scope: Scope) -> list[Axis] | None:
    """With the bound that this term of a mask puts on one of them."""
    lanes = lanes_of(positive)
    if len(lanes) != 1 or lanes[0].limit is not None:
        return None
    lane = lanes[0]
    at = [axis.lane.axis for axis in axes].index(lane.axis) if lane.axis in [a.lane.axis for a in axes] else None
    if at is None or not scope.are_equal(axes[at].lane.size, lane.size):
        return None
    axis = axes[at]
    rest = positive.without(lane)
    sign = positive.coefficient_of(lane).literal
    if sign == -1:
        spare = scope.integers.difference_in(scope.integers.expr(rest), lane.size, scope.context)
        is_idle = spare is not None and spare >= 0
        axis = axis if is_idle else replace(axis, limits=(*axis.limits, rest))
    elif sign == 1 and scope.integers.proves(rest - 1, scope.context):
        pass
    elif sign == 1 and axis.first is None:
        axis = replace(axis, first=-rest + 1)
    else:
        return None
    return [*axes[:at], axis, *axes[at + 1 :]]


class _Placer:
    def __init__(self, scope: Scope, axes: Sequence[Axis], may_assert: bool) -> None:
        self.may_assert = may_assert
        self.unproved: list[IndexPoly] = []
        self.scope = scope
        self.integers = scope.integers
        self.axes = axes
        has_first = any(axis.first is not None for axis in axes)
        self.opener = Opener(scope, [axis.lane.size for axis in axes], shows_trips=has_first)

    def placed(self, base: IndexPoly) -> Layout:
        rest = self.opener.poly(base)
        placed = {}
        # Bounds say which terms are a start. Among the other axes, a long stride has the first pick.
        for axis in sorted(self.axes, key=lambda axis: (not axis.limits, -self._length(axis.stride))):
            stride = self.opener.poly(axis.stride)
            size = self.opener.of(axis.lane.size)
            if axis.first is not None:
                start = -self.opener.poly(axis.first)
            elif axis.limits:
                start = self._start_of_bound(self.opener.poly(axis.limits[0]), rest, stride, size)
            else:
                start = self._moving_start(rest, stride, size)
            rest -= start * stride
            bounds = tuple(self.opener.closed(self.opener.poly(each) + start, each) for each in axis.limits)
            placed[axis.lane] = replace(axis, start=start, bounds=bounds)
        return Layout(
            self.opener.closed(rest, base), tuple(placed[axis.lane] for axis in self.axes), tuple(self.unproved)
        )

    def _length(self, stride: IndexPoly) -> int:
        return max(
            (len(monomial.factors()) + (scale > 1) for monomial, scale in self.opener.poly(stride).terms.items()),
            default=0,
        )

    def _start_of_bound(self, limit: IndexPoly, base: IndexPoly, stride: IndexPoly, size: IndexPoly) -> IndexPoly:
        terms = [term for term in _terms(-limit) if term.over(size) is not None and _is_part(term * stride, base)]
        natural = self._natural_sum(terms)
        # A lone count of tiles is hardly ever negative. One that is loaded may be, to say that there is nothing to do.
        count = terms[0].over(size) if len(terms) == 1 and not natural.terms and self.may_assert else None
        if count and min(count.terms.values()) > 0 and not any(map(self.integers.is_from_memory, count.atoms())):
            self.unproved.append(count)
            return terms[0]
        return natural

    def _moving_start(self, base: IndexPoly, stride: IndexPoly, size: IndexPoly) -> IndexPoly:
        """Without a bound to go by, the terms that count tiles by a loop's trips or by a block's index."""
        terms = []
        for term in _terms(base):
            tiles = term.over(stride * size)
            counts = [atom for atom in tiles.atoms() if not static.is_static(atom)] if tiles else []
            if tiles and len(counts) == 1 and self._is_count(counts[0]):
                terms.append(tiles * size)
        return self._natural_sum(terms)

    def _is_count(self, atom: ir.Expr) -> bool:
        while isinstance(atom, ir.Name) and atom.id not in self.integers.trips and atom.id in self.integers.meanings:
            atom = self.integers.meanings[atom.id]
        if isinstance(atom, ir.Op):
            return atom.name == "block_id"
        return isinstance(atom, ir.Name) and atom.id in self.integers.trips

    def _natural_sum(self, terms: Sequence[IndexPoly]) -> IndexPoly:
        """Of all of them, or else of those that are never negative."""
        total = sum(terms, start=Poly[ir.Expr]())
        if len(terms) > 1 and self.integers.proves(total, self.scope.context):
            return total
        return sum((term for term in terms if self.integers.proves(term, self.scope.context)), start=Poly[ir.Expr]())


class Opener:
    """Takes apart as much of the source's scalars as shows the multiples of some tile sizes."""

    def __init__(self, scope: Scope, sizes: Sequence[ir.Expr], shows_trips: bool = False) -> None:
        """It `shows_trips` of loops even where they are no multiple of a size."""
        self.shows_trips = shows_trips
        self.integers = scope.integers
        self.sizes = [self.integers.opened(size, self._may_open) for size in sizes]

    def _may_open(self, value: ir.Expr) -> bool:
        """A constant that names a number keeps its name."""
        meaning = self.integers.meanings.get(value.id) if isinstance(value, ir.Name) else None
        return not (static.is_static(value) and isinstance(meaning, ir.Const))

    def _opens(self, value: ir.Expr) -> bool:
        if not self._may_open(value):
            return False
        if static.is_static(value) or (isinstance(value, ir.Op) and value.name == "mul"):
            return True
        whole = self.integers.opened(value, self._may_open)
        is_alias = any(whole == Poly.of(atom) for atom in whole.atoms())
        if (self.shows_trips or is_alias) and walk.names(tuple(whole.atoms())) & self.integers.trips.keys():
            return True
        return whole.literal is not None or any(term.over(size) for term in _terms(whole) for size in self.sizes)

    def of(self, value: ir.Expr) -> IndexPoly:
        return self.integers.opened(value, self._opens)

    def poly(self, poly: IndexPoly) -> IndexPoly:
        return substituted(poly, self.of)

    def closed(self, poly: IndexPoly, original: IndexPoly) -> IndexPoly:
        """With each term of the original that is still all there in its first spelling."""
        kept: IndexPoly = Poly()
        for term in _terms(original):
            opened = self.poly(term)
            if _is_part(opened, poly):
                poly -= opened
                kept += term if opened.terms else 0
        return kept + poly


def _terms(poly: IndexPoly) -> list[IndexPoly]:
    return [Poly({monomial: coefficient}) for monomial, coefficient in poly.terms.items()]


def _is_part(part: IndexPoly, whole: IndexPoly) -> bool:
    return all(whole.terms.get(monomial) == coefficient for monomial, coefficient in part.terms.items())
