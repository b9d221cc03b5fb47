"""Index arithmetic as polynomials, and what can be proven of it.

Whatever is not a sum or a product is an atom. The arithmetic is exact, as in TileLang's own prover, and `wide_indices`
gives an index 64 bits where it needs them to stay so. A parameter may have either sign, unless it is among the counts.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

Term = frozenset[tuple[ir.Expr, int]]  # each atom with its power
Range = tuple[ir.Expr, ir.Expr]  # from, and up to but without
_ONE: Term = frozenset()
_PROOF_DEPTH = 6
_TERMS_TRIED = 2  # at each step of a proof
_MAX_TERMS = 64
_ARITHMETIC: dict[str, Callable[["Poly", "Poly"], "Poly"]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
# Which names to replace by their meanings, from fewest to most: none, those of run-time values, and all.
_OPENINGS: tuple[Callable[[ir.Name], bool], ...] = (
    lambda name: False,
    lambda name: not static.is_static(name),
    lambda name: True,
)
_WITH_OPERANDS = ("floordiv", "cdiv", "mod", "min", "max")


def _term(atoms: Counter[ir.Expr]) -> Term:
    return frozenset((+atoms).items())


def _atoms(term: Term) -> Counter[ir.Expr]:
    return Counter(dict(term))


@dataclass(frozen=True)
class Poly:
    terms: dict[Term, int] = field(default_factory=dict)

    @classmethod
    def of(cls, value: int | ir.Expr) -> "Poly":
        if isinstance(value, int):
            return cls({_ONE: value} if value else {})
        return cls({frozenset({(value, 1)}): 1})

    def __add__(self, other: "Poly") -> "Poly":
        sums = {term: self.terms.get(term, 0) + other.terms.get(term, 0) for term in self.terms | other.terms}
        return Poly({term: factor for term, factor in sums.items() if factor})

    def __sub__(self, other: "Poly") -> "Poly":
        return self + other * Poly.of(-1)

    def __mul__(self, other: "Poly") -> "Poly":
        pairs = ((a, m, b, n) for a, m in self.terms.items() for b, n in other.terms.items())
        return sum((Poly({_term(_atoms(a) + _atoms(b)): m * n}) for a, m, b, n in pairs), Poly())

    def over(self, other: "Poly") -> "Poly | None":
        """The exact quotient, where it is plain to see."""
        if self == other or not self.terms:
            return Poly.of(int(self == other))
        if len(other.terms) != 1:
            return None
        ((divisor, n),) = other.terms.items()
        if any(m % n or not _atoms(divisor) <= _atoms(term) for term, m in self.terms.items()):
            return None
        return Poly({_term(_atoms(term) - _atoms(divisor)): m // n for term, m in self.terms.items()})

    def atoms(self) -> set[ir.Expr]:
        return {atom for term in self.terms for atom, _ in term}

    def factor_of(self, atom: ir.Expr) -> "Poly":
        """What the atom is multiplied by, in the terms that have it."""
        terms = ((_atoms(term), factor) for term, factor in self.terms.items())
        return Poly({_term(atoms - Counter([atom])): factor for atoms, factor in terms if atom in atoms})

    def without(self, atom: ir.Expr) -> "Poly":
        return Poly({term: factor for term, factor in self.terms.items() if atom not in _atoms(term)})


class Algebra:
    def __init__(self, counts: Iterable[str]) -> None:
        self.counts = set(counts)  # the parameters that are never negative
        self.positives: set[str] = set()  # those of them that are never zero either
        self.naturals: list[Poly] = []  # other values that are known not to be negative
        self.meanings: dict[str, ir.Expr] = {}
        self.ranges: dict[str, Range] = {}  # of the counters
        self._order: dict[ir.Expr, int] = {}  # of first appearance, so that sums keep the user's order
        self._proven: dict[tuple[frozenset[tuple[Term, int]], int], bool] = {}

    def forget(self, name: str) -> None:
        self.meanings.pop(name, None)
        self.ranges.pop(name, None)
        self._proven.clear()

    def add_count(self, name: str, is_positive: bool) -> None:
        if name not in (self.positives if is_positive else self.counts):
            self.counts.add(name)
            if is_positive:
                self.positives.add(name)
            self._proven.clear()

    def add_natural(self, value: ir.Expr) -> None:
        if (poly := self.poly(value)) not in self.naturals:
            self.naturals.append(poly)
            self._proven.clear()

    @contextmanager
    def local_counts(self) -> Iterator[None]:
        """The counts that are added meanwhile are forgotten at the end."""
        before = set(self.counts), set(self.positives), list(self.naturals)
        try:
            yield
        finally:
            self.counts, self.positives, self.naturals = before
            self._proven.clear()

    @contextmanager
    def with_ranges(self, ranges: Mapping[str, Range]) -> Iterator[None]:
        """Gives these counters other ranges for a while."""
        before = self.ranges, self._proven
        if ranges:
            self.ranges, self._proven = self.ranges | dict(ranges), {}
        try:
            yield
        finally:
            self.ranges, self._proven = before

    def poly(self, value: ir.Expr, opens: Callable[[ir.Name], bool] | None = None) -> Poly:
        """`opens` says which names to replace by their meanings. With None all are, inside atoms too."""
        if isinstance(value, ir.Const) and type(value.value) is int:
            return Poly.of(value.value)
        if isinstance(value, ir.Name) and value.id in self.meanings and (opens is None or opens(value)):
            return self.poly(self.meanings[value.id], opens)
        if isinstance(value, ir.Op) and value.name == "expand" and self._is_variable(value.args[0]):
            return self.poly(value.args[0], opens)
        if isinstance(value, ir.Op) and value.name in _ARITHMETIC and _is_whole(value):
            a, b = (self.poly(arg, opens) for arg in value.args)
            if len(a.terms) * len(b.terms) <= _MAX_TERMS:
                return _ARITHMETIC[value.name](a, b)
        elif isinstance(value, ir.Op) and value.name == "neg":
            return Poly() - self.poly(value.args[0], opens)
        elif isinstance(value, ir.Op) and value.name in _WITH_OPERANDS and opens is None and _is_whole(value):
            a, b = map(self.poly, value.args)
            if value.name in ("floordiv", "cdiv") and (exact := a.over(b)):
                return exact
            value = static.fold(replace(value, args=(self.expr(a), self.expr(b))))
            if isinstance(value, ir.Const):
                return Poly.of(value.value)
        self._order.setdefault(value, len(self._order))
        return Poly.of(value)

    def in_order(self, atoms: Iterable[ir.Expr]) -> list[ir.Expr]:
        return sorted(atoms, key=self._order.__getitem__)

    def _is_variable(self, value: ir.Expr) -> bool:
        """A variable keeps its axes when more are added, so it stands for the same."""
        return isinstance(value, ir.Name) and (value.id in self.ranges or value.id in self.meanings)

    def expr(self, poly: Poly) -> ir.Expr:
        def product(term: Term, factor: int) -> ir.Expr:
            atoms = sorted(_atoms(term).elements(), key=lambda atom: (static.is_static(atom), self._order[atom]))
            return reduce(lambda a, b: build.index("mul", a, b), [*atoms, static.const(factor)])

        def rank(entry: tuple[Term, int]) -> tuple[bool, bool, list[int]]:
            is_static = all(static.is_static(atom) for atom, _ in entry[0])
            return entry[1] < 0, is_static, sorted(self._order[atom] for atom, _ in entry[0]) or [len(self._order)]

        total: ir.Expr = static.ZERO
        for term, factor in sorted(poly.terms.items(), key=rank):
            if factor < 0 and total != static.ZERO:
                total = build.elementwise("sub", total, product(term, -factor))
            else:
                total = build.index("add", total, product(term, factor))
        return total

    def difference(self, a: ir.Expr, b: ir.Expr) -> ir.Expr:
        """`a - b`, in as many of the user's names as leave it a compile-time number."""
        spellings = [self.expr(self.poly(a, opens) - self.poly(b, opens)) for opens in _OPENINGS]
        return next(filter(static.is_static, spellings), spellings[0])

    def equal(self, a: ir.Expr, b: ir.Expr) -> bool:
        return a == b or self.poly(a) == self.poly(b)

    def quotient(self, a: ir.Expr, b: ir.Expr) -> ir.Expr | None:
        """`a / b`, if that is sure to be whole."""
        for opens in (*_OPENINGS, None):
            if exact := self.poly(a, opens).over(self.poly(b, opens)):
                return self.expr(exact)
        return None

    def at_most(self, a: ir.Expr, b: ir.Expr) -> bool:
        return self._proves(self.poly(b) - self.poly(a), _PROOF_DEPTH)

    def below(self, a: ir.Expr, b: ir.Expr) -> bool:
        return self._proves(self.poly(b) - self.poly(a) - Poly.of(1), _PROOF_DEPTH)

    def non_negative(self, value: ir.Expr) -> bool:
        return self.at_most(static.ZERO, value)

    def negative(self, value: ir.Expr) -> bool:
        """Few are, and a proof that fails is the dearest kind. So only the likely ones are tried."""
        terms = self.poly(value).terms
        return (terms.get(_ONE, 0) < 0 or max(terms.values(), default=0) < 0) and self.below(value, static.ZERO)

    def _is_count(self, atom: ir.Expr) -> bool:
        return isinstance(atom, ir.Name) and atom.id in self.counts

    def _is_positive(self, term: Term) -> bool:
        return all(isinstance(atom, ir.Name) and atom.id in self.positives for atom, _ in term)

    def _is_natural(self, atom: ir.Expr) -> bool:
        if self._is_count(atom) or (isinstance(atom, ir.Op) and atom.name == "num_blocks"):
            return True
        if isinstance(atom.type, ir.Tile) and dtypes.always(atom.type.dtype, "bool", *dtypes.UNSIGNED):
            return True
        return any(all(map(self.non_negative, bounds)) for bounds in self._bounds(atom, upper=False))

    def _is_divisor(self, value: ir.Expr) -> bool:
        """Whether it is positive, given that no valid program divides by zero."""
        return self.non_negative(value)

    def _bounds(self, atom: ir.Expr, upper: bool) -> Iterator[tuple[ir.Expr, ...]]:
        """Each is a set of values, one of which bounds the atom."""
        if isinstance(atom, ir.Name) and atom.id in self.ranges:
            start, stop = self.ranges[atom.id]
            yield (build.elementwise("sub", stop, static.ONE) if upper else start,)
        elif not isinstance(atom, ir.Op) or not _is_whole(atom):
            return
        elif atom.name in ("select", "where", "max" if upper else "min"):
            yield atom.args[-2:]
        elif atom.name in ("min", "max"):
            yield from ((arg,) for arg in atom.args)
        elif atom.name == "full" and not build.shape_of(atom) and atom.args[1].type == ir.Number("int"):
            yield (atom.args[1],)
        elif atom.name == "mod" and self._is_divisor(atom.args[1]):
            yield (build.elementwise("sub", atom.args[1], static.ONE) if upper else static.ZERO,)
        elif atom.name in ("floordiv", "cdiv") and self._is_divisor(atom.args[1]) and self.non_negative(atom.args[0]):
            yield (atom.args[0] if upper else static.ZERO,)

    def _proves(self, poly: Poly, depth: int) -> bool:
        """Whether it is never negative."""
        if (key := (frozenset(poly.terms.items()), depth)) not in self._proven:
            self._proven[key] = poly in self.naturals or self._search(poly, depth)
        return self._proven[key]

    def _search(self, poly: Poly, depth: int) -> bool:
        """Atoms in doubt are replaced by their bounds, one at a time."""
        doubtful = [
            (term, factor)
            for term, factor in poly.terms.items()
            if term and (factor < 0 or not all(self._is_natural(atom) for atom, _ in term))
        ]
        if not doubtful and sum(n for term, n in poly.terms.items() if self._is_positive(term)) >= 0:
            return True
        if depth <= 0:
            return False
        terms = doubtful or [(term, factor) for term, factor in poly.terms.items() if term]
        terms.sort(key=lambda entry: all(static.is_static(atom) for atom, _ in entry[0]))
        return any(
            all(self._proves(each, depth - 1) for each in goals)
            for term, factor in terms[:_TERMS_TRIED]
            for atom in self.in_order(_atoms(term))
            for goals in self._simpler(poly, term, factor, atom)
        )

    def _simpler(self, poly: Poly, term: Term, factor: int, atom: ir.Expr) -> Iterator[list[Poly]]:
        """Lists of polynomials with this atom replaced. If none in one list is ever negative, neither is `poly`."""
        others = Poly({_term(_atoms(term) - Counter([atom])): factor})
        rest = poly - Poly({term: factor})
        if not all(map(self._is_natural, others.atoms())):
            return
        if factor < 0 and isinstance(atom, ir.Op) and atom.name in ("floordiv", "cdiv"):
            a, b = map(self.poly, atom.args)
            if atom.name == "cdiv":
                a += b - Poly.of(1)
            if self._is_divisor(atom.args[1]) and (scale := others.over(b)):
                yield [rest + scale * a]
            elif self._is_divisor(atom.args[1]) and others == Poly.of(-1):
                yield [(rest + Poly.of(1)) * b - Poly.of(1) - a]
        for bounds in self._bounds(atom, upper=factor < 0):
            yield [rest + others * self.poly(bound) for bound in bounds]


def _is_whole(value: ir.Expr) -> bool:
    """Whether it is an integer that does not wrap round."""
    if isinstance(value.type, ir.Tile):
        return dtypes.always(value.type.dtype, "int32", "int64")
    return value.type in (ir.Number("int"), ir.Number("any"))
