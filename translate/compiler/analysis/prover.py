"""Proves inequalities between integer expressions, in terms of sizes whose values are not known.

A proof holds wherever the arithmetic that `algebra` takes to be exact does not overflow. The caller has to see to that,
or else to keep its check. A parameter may have either sign, unless it is among the counts.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from translate.compiler.analysis.algebra import Algebra, IndexPoly, Range, is_exact
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_PROOF_DEPTH = 6
_CONJUNCTIONS = ("and", "logical_and", "expand", "broadcast", "reshape")  # they hold only where all operands do


class Prover(Algebra):
    terms_tried = 2  # at each step of a proof

    def __init__(self, counts: Iterable[str] = ()) -> None:
        super().__init__()
        self.counts = set(counts)  # the parameters that are never negative
        self._positives: set[str] = set()  # those of them that are never zero either
        self._naturals: set[IndexPoly] = set()  # other values that are never negative
        self._proven: dict[tuple[IndexPoly, int], bool] = {}  # by goal and depth

    def forget(self, name: str) -> None:
        self.meanings.pop(name, None)
        self.ranges.pop(name, None)
        self._proven.clear()

    def add_count(self, name: str, is_positive: bool) -> None:
        if name not in (self._positives if is_positive else self.counts):
            self.counts.add(name)
            if is_positive:
                self._positives.add(name)
            self._proven.clear()

    def add_natural(self, value: ir.Expr) -> None:
        poly = self.poly(value)
        if poly not in self._naturals:
            self._naturals.add(poly)
            self._proven.clear()

    @contextmanager
    def local_counts(self) -> Iterator[None]:
        """The counts that are added meanwhile are forgotten at the end."""
        before = set(self.counts), set(self._positives), set(self._naturals)
        try:
            yield
        finally:
            self.counts, self._positives, self._naturals = before
            self._proven.clear()

    @contextmanager
    def with_ranges(self, ranges: Mapping[str, Range]) -> Iterator[None]:
        """Gives these counters other ranges for a while."""
        before = self.ranges, self._proven
        if ranges:
            self.ranges = self.ranges | dict(ranges)
            self._proven = {}
        try:
            yield
        finally:
            self.ranges, self._proven = before

    def at_most(self, a: ir.Expr, b: ir.Expr) -> bool:
        return self._proves(self.poly(b) - self.poly(a), _PROOF_DEPTH)

    def below(self, a: ir.Expr, b: ir.Expr) -> bool:
        return self._proves(self.poly(b) - self.poly(a) - 1, _PROOF_DEPTH)

    def non_negative(self, value: ir.Expr) -> bool:
        return self.at_most(static.ZERO, value)

    def negative(self, value: ir.Expr) -> bool:
        """Few values are, and a proof that fails is the slowest kind. So only the likely ones are tried."""
        poly = self.poly(value)
        is_likely = poly.constant < 0 or max(poly.terms.values(), default=0) < 0
        return is_likely and self.below(value, static.ZERO)

    def implies_non_negative(self, condition: ir.Expr, value: ir.Expr) -> bool:
        """Whether a condition shows that the value is not negative wherever it holds."""
        for natural in _naturals_where(condition):
            if self.at_most(natural, value):
                return True
            if ranges := self._narrowed_range(natural):
                with self.with_ranges(ranges):
                    if self.non_negative(value):
                        return True
        return False

    def _narrowed_range(self, natural: ir.Expr) -> dict[str, Range]:
        """The range of a counter, if this value's sign bounds it by a compile-time value."""
        poly = self.poly(natural)
        match [atom for atom in poly.atoms() if not static.is_static(atom)]:
            case [ir.Name(name) as counter] if name in self.ranges:
                start, stop = self.ranges[name]
                rest = poly.without(counter)
                sign = poly.coefficient_of(counter).literal
                if sign == 1:
                    return {name: (self.expr(-rest), stop)}
                if sign == -1:
                    return {name: (start, self.expr(rest + 1))}
        return {}

    def _proves(self, goal: IndexPoly, depth: int) -> bool:
        """Whether it is never negative."""
        key = goal, depth
        if key not in self._proven:
            self._proven[key] = goal in self._naturals or self._search(goal, depth)
        return self._proven[key]

    def _search(self, goal: IndexPoly, depth: int) -> bool:
        """Replaces atoms by their bounds, one at a time, beginning in the terms that may be negative."""
        variable = [(monomial, coefficient) for monomial, coefficient in goal.terms.items() if monomial]
        doubtful = [
            (monomial, coefficient)
            for monomial, coefficient in variable
            if coefficient < 0 or not self._are_natural(monomial.atoms())
        ]
        if not doubtful and goal.is_never_negative(self._is_positive):
            return True
        if depth <= 0:
            return False
        run_time_first = sorted(doubtful or variable, key=lambda term: all(map(static.is_static, term[0].atoms())))
        for monomial, coefficient in run_time_first[: self.terms_tried]:
            term = Poly({monomial: coefficient})
            for atom in self.in_order(monomial.atoms()):
                for subgoals in self._subgoals(goal - term, term.coefficient_of(atom), atom):
                    if all(self._proves(each, depth - 1) for each in subgoals):
                        return True
        return False

    def _subgoals(self, rest: IndexPoly, scale: IndexPoly, atom: ir.Expr) -> Iterator[list[IndexPoly]]:
        """For the goal `rest + scale * atom`, where the scale is one term. Any list that is proven proves the goal."""
        if not self._are_natural(scale.atoms()):
            return
        (coefficient,) = scale.terms.values()
        is_subtracted = coefficient < 0
        if is_subtracted and self._is_quotient(atom):
            assert isinstance(atom, ir.Op)
            dividend, divisor = map(self.poly, atom.args)
            if atom.name == "cdiv":
                dividend += divisor - 1
            if multiple := scale.over(divisor):  # divisor * quotient <= dividend
                yield [rest + multiple * dividend]
            elif scale.literal == -1:  # quotient <= rest, if dividend < (rest + 1) * divisor
                yield [(rest + 1) * divisor - 1 - dividend]
        for bounds in self._bounds(atom, is_upper=is_subtracted):
            yield [rest + scale * self.poly(bound) for bound in bounds]

    def _bounds(self, atom: ir.Expr, is_upper: bool) -> Iterator[tuple[ir.Expr, ...]]:
        """Each is a set of values, one of which bounds the atom."""
        if isinstance(atom, ir.Name) and atom.id in self.ranges:
            start, stop = self.ranges[atom.id]
            yield (_before(stop) if is_upper else start,)
        elif not isinstance(atom, ir.Op) or not is_exact(atom):
            return
        elif atom.name in ("select", "where", "max" if is_upper else "min"):
            yield atom.args[-2:]
        elif atom.name in ("min", "max"):
            yield from ((operand,) for operand in atom.args)
        elif atom.name == "full" and not build.shape_of(atom) and atom.args[1].type == ir.Number("int"):
            yield (atom.args[1],)
        elif atom.name == "mod" and self._is_positive_divisor(atom.args[1]):
            yield (_before(atom.args[1]) if is_upper else static.ZERO,)
        elif self._is_quotient(atom) and self.non_negative(atom.args[0]):
            yield (atom.args[0] if is_upper else static.ZERO,)

    def _is_quotient(self, atom: ir.Expr) -> bool:
        """Whether it divides an integer by a positive one."""
        if not (isinstance(atom, ir.Op) and atom.name in ("floordiv", "cdiv")):
            return False
        return is_exact(atom) and self._is_positive_divisor(atom.args[1])

    def _is_positive_divisor(self, divisor: ir.Expr) -> bool:
        """No valid program divides by zero."""
        return self.non_negative(divisor)

    def _is_positive(self, atom: ir.Expr) -> bool:
        return isinstance(atom, ir.Name) and atom.id in self._positives

    def _are_natural(self, atoms: Iterable[ir.Expr]) -> bool:
        return all(map(self._is_natural, self.in_order(atoms)))

    def _is_natural(self, atom: ir.Expr) -> bool:
        if isinstance(atom, ir.Name) and atom.id in self.counts:
            return True
        if isinstance(atom, ir.Op) and atom.name == "num_blocks":
            return True
        if isinstance(atom.type, ir.Tile) and dtypes.always(atom.type.dtype, "bool", *dtypes.UNSIGNED):
            return True
        return any(all(map(self.non_negative, bounds)) for bounds in self._bounds(atom, is_upper=False))


def _before(value: ir.Expr) -> ir.Expr:
    return build.elementwise("sub", value, static.ONE)


def _naturals_where(condition: ir.Expr) -> list[ir.Expr]:
    """The values that are not negative where a condition holds."""
    if not isinstance(condition, ir.Op):
        return []
    if condition.name in _CONJUNCTIONS:
        return [natural for operand in condition.args for natural in _naturals_where(operand)]
    if condition.name not in ("lt", "le", "gt", "ge", "eq"):
        return []
    if not dtypes.always(build.operand_dtype(*condition.args), "int32", "int64"):
        return []
    low, high = condition.args if condition.name in ("lt", "le") else reversed(condition.args)
    gap = build.elementwise("sub", high, low)
    if condition.name in ("lt", "gt"):
        return [_before(gap)]
    if condition.name == "eq":
        return [gap, build.elementwise("neg", gap)]
    return [gap]
