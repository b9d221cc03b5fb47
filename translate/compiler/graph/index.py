"""Indices as sums of a kernel's axes, and of whatever cannot be written so."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from translate.compiler.graph.sizes import ONE, ZERO, Shape, Size, product

T = TypeVar("T")


@dataclass(frozen=True)
class Atom:
    """A variable of an index. It takes the values from 0 up to `size`."""

    key: str
    size: Size = field(compare=False)


@dataclass(frozen=True)
class Axis(Atom):
    """One of the axes that a kernel runs over."""

    may_split: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class Part(Atom):
    """The `div` or `mod` of an index; a `checked` one, which may lie outside; or a `value` that was loaded."""

    op: str = field(compare=False)
    inner: Any = field(compare=False)
    by: Size = field(default=ONE, compare=False)


class Split(Exception):
    """An axis has to be two, for a reshape to stay a plain sum."""

    def __init__(self, axis: Axis, inner: Size) -> None:
        self.axis = axis
        self.inner = inner


@dataclass(frozen=True)
class Index:
    """`start`, plus each atom times its step."""

    terms: tuple[tuple[Atom, Size], ...] = ()
    start: Size = ZERO

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index(((atom, ONE),))

    @staticmethod
    def sum(terms: Iterable[tuple[Atom, Size]], start: Size = ZERO) -> Index:
        total: dict[Atom, Size] = {}
        for atom, step in terms:
            total[atom] = total[atom] + step if atom in total else step
        kept = [(atom, step) for atom, step in total.items() if step != ZERO]
        return Index(tuple(sorted(kept, key=lambda term: term[0].key)), start)

    def __add__(self, other: Index | Size) -> Index:
        if isinstance(other, Size):
            return Index(self.terms, self.start + other)
        return Index.sum((*self.terms, *other.terms), self.start + other.start)

    def __mul__(self, factor: Size | int) -> Index:
        return Index.sum(((atom, step * factor) for atom, step in self.terms), self.start * factor)

    def __sub__(self, other: Index | Size) -> Index:
        return self + other * -1

    def __str__(self) -> str:
        return "+".join([*(f"{atom.key}*({step})" for atom, step in self.terms), str(self.start)])

    def step(self, atom: Atom) -> Size:
        return next((step for each, step in self.terms if each == atom), ZERO)

    def is_below(self, size: Size) -> bool:
        """Whether it is sure to lie in an axis of this size."""
        if not all(each.is_natural for each in (self.start, *(step for _, step in self.terms))):
            return False
        return (size - sum((step * (atom.size - 1) for atom, step in self.terms), self.start) - 1).is_natural

    def axes(self) -> set[Axis]:
        """Those that it varies along, but for any behind a loaded value."""
        inner = (part.inner for part in self.parts() if isinstance(part.inner, Index))
        return {atom for index in (self, *inner) for atom, _ in index.terms if isinstance(atom, Axis)}

    def parts(self) -> Iterator[Part]:
        """The parts in it, and those inside them."""
        for atom, _ in self.terms:
            if isinstance(atom, Part):
                yield atom
                if isinstance(atom.inner, Index):
                    yield from atom.inner.parts()


ORIGIN = Index()
Position = tuple[Index, ...]


def checked(index: Index, size: Size, always: bool = False) -> Index:
    """The index, marked for a bounds check unless it is sure to lie in an axis of this size."""
    if not always and index.is_below(size):
        return index
    return Index.of(Part(f"checked({index},{size})", size, "checked", index))


def flat(position: Sequence[Index], shape: Shape) -> Index:
    """The offset in a packed array."""
    total = ORIGIN
    for index, size in zip(position, shape, strict=True):
        total = total * size + index
    while shorter := _with_digits_joined(total):
        total = shorter
    return total


def _with_digits_joined(index: Index) -> Index | None:
    """If it has a remainder and the digit above that, the index with one term for both."""
    for low, step in index.terms:
        if not (isinstance(low, Part) and low.op == "mod"):
            continue
        quotient = _quotient(low.inner, low.by, ONE)
        for high in (atom for atom, each in index.terms if isinstance(atom, Part) and each == step * low.by):
            rest = Index.sum((term for term in index.terms if term[0] not in (high, low)), index.start)
            if high == quotient:
                return rest + low.inner * step
            if high.op == "mod" and high.inner == Index.of(quotient):
                return rest + Index.of(_remainder(low.inner, low.by * high.by)) * step
    return None


def _quotient(index: Index, by: Size, count: Size) -> Part:
    """Two divisions in a row are one."""
    inner = next(index.parts(), None)
    if inner and inner.op == "div" and index == Index.of(inner):
        return _quotient(inner.inner, inner.by * by, count)
    return Part(f"div({index},{by})", count, "div", index, by)


def _remainder(index: Index, by: Size) -> Part:
    return Part(f"mod({index},{by})", by, "mod", index, by)


def unflat(index: Index, shape: Shape) -> Position:
    """The inverse of `flat`."""
    position: list[Index] = []
    for axis in reversed(range(len(shape))):
        outer = product(shape[:axis])
        if shape[axis] == ONE:
            position.append(ORIGIN)
        elif outer == ONE:
            position.append(index)
        else:
            index, remainder = divide(index, shape[axis], outer)
            position.append(remainder)
    return tuple(reversed(position))


def divide(index: Index, by: Size, count: Size) -> tuple[Index, Index]:
    """The quotient, which is less than `count`, and the remainder."""
    whole = [(atom, each) for atom, step in index.terms if (each := step.over(by)) is not None]
    start = index.start.over(by)
    left_over = [(atom, step) for atom, step in index.terms if step.over(by) is None]
    rest = Index.sum(left_over, index.start if start is None else ZERO)
    if rest.is_below(by):
        return Index.sum(whole, ZERO if start is None else start), rest
    for atom, step in rest.terms:
        inner = by.over(step) if step.is_natural else None
        if isinstance(atom, Axis) and atom.may_split and inner and atom.size.over(inner) not in (None, ONE):
            raise Split(atom, inner)
    for atom, _ in rest.terms:
        if whole and rest == Index.of(atom) and (own := atom.size.over(by)):  # the other digits need no division
            return Index.sum(whole, start or ZERO) + Index.of(_quotient(rest, by, own)), Index.of(_remainder(rest, by))
    return Index.of(_quotient(index, by, count)), Index.of(_remainder(index, by))


class Axes:
    """Hands out a kernel's axes, split as far as earlier attempts have asked."""

    def __init__(self) -> None:
        self._splits: dict[str, Size] = {}

    def learn(self, split: Split) -> None:
        self._splits[split.axis.key] = split.inner

    def make(self, key: str, size: Size, may_split: bool = True, least: int = 1) -> tuple[Index, list[Axis]]:
        """The index that runs over a size, and its axes from the outermost. No split leaves the last under `least`."""
        if size == ONE:
            return ORIGIN, []
        if key not in self._splits or self._splits[key].hint < least:
            axis = Axis(key, size, may_split and key not in self._splits)
            return Index.of(axis), [axis]
        inner = self._splits[key]
        high, outer_axes = self.make(f"{key}a", size.over(inner) or ONE)
        low, inner_axes = self.make(f"{key}b", inner, least=least)
        return high * inner + low, outer_axes + inner_axes

    def position(self, shape: Shape) -> tuple[Position, list[list[Axis]]]:
        """A position that runs over a shape; and for each of its indices, the group of axes that make it up."""
        pairs = [self.make(f"{n:02}", size) for n, size in enumerate(shape)]
        return tuple(index for index, _ in pairs), [group for _, group in pairs]

    def rows(self, key: str, size: Size) -> tuple[Index, list[Axis], Axis]:
        """As `make`, for an axis that only the planner splits: the index, any outer axis, and the inner one."""
        inner = self._splits.get(key, size)
        high, outer = self.make(f"{key}_outer", size.over(inner) or ONE, may_split=False)
        axis = Axis(key, inner, may_split=False)
        return high * inner + Index.of(axis), outer, axis

    def share(self, parts: Size | None) -> tuple[Index, Axis | None]:
        """Which share of split work a block takes, and the axis that counts the shares, if it is split."""
        index, axes = self.make("part", parts or ONE, may_split=False)
        return index, next(iter(axes), None)


def whole_axes(shape: Shape) -> Position:
    """A position that runs over a shape, with no axis split."""
    return tuple(Axes().make(f"{n:02}", size, may_split=False)[0] for n, size in enumerate(shape))


def joined(groups: Sequence[list[Axis]]) -> list[Axis]:
    return [axis for group in groups for axis in group]


def splitting(attempt: Callable[[Axes], T]) -> T:
    """Repeats the attempt until it asks for no more axes to be split."""
    axes = Axes()
    while True:
        try:
            return attempt(axes)
        except Split as split:
            axes.learn(split)
