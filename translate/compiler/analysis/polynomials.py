"""Polynomials with integer coefficients, over atoms of any hashable kind."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

Atom = TypeVar("Atom", bound=Hashable)


class Monomial(frozenset[tuple[Atom, int]]):
    """A product of atoms, held as each atom with its power. The empty one is 1."""

    @classmethod
    def of(cls, factors: Iterable[Atom]) -> Monomial[Atom]:
        return cls(Counter(factors).items())

    def atoms(self) -> set[Atom]:
        return {atom for atom, _ in self}

    def factors(self) -> list[Atom]:
        """Each atom as many times as its power says, in no order."""
        return [atom for atom, power in self for _ in range(power)]

    def times(self, other: Monomial[Atom]) -> Monomial[Atom]:
        if not self or not other:
            return self or other
        return Monomial.of([*self.factors(), *other.factors()])

    def over(self, divisor: Monomial[Atom]) -> Monomial[Atom] | None:
        """The quotient, if the divisor has no factor that this one lacks."""
        powers = dict(self)
        for atom, power in divisor:
            if powers.get(atom, 0) < power:
                return None
            powers[atom] -= power
        return Monomial((atom, power) for atom, power in powers.items() if power)

    def gcd(self, other: Monomial[Atom]) -> Monomial[Atom]:
        powers = dict(other)
        return Monomial((atom, min(power, powers[atom])) for atom, power in self if atom in powers)


@dataclass(frozen=True)
class Poly(Generic[Atom]):
    """Each monomial with its coefficient, which is never 0. Terms stay in the order in which they were added."""

    terms: Mapping[Monomial[Atom], int] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @classmethod
    def of(cls, value: Poly[Atom] | Atom | int) -> Self:
        if isinstance(value, Poly):
            return value if isinstance(value, cls) else cls(value.terms)
        if isinstance(value, int):
            return cls.term((), value)
        return cls.term((value,), 1)

    @classmethod
    def term(cls, factors: Iterable[Atom], coefficient: int) -> Self:
        return cls({Monomial.of(factors): coefficient} if coefficient else {})

    @classmethod
    def sum(cls, terms: Iterable[tuple[Monomial[Atom], int]]) -> Self:
        total: dict[Monomial[Atom], int] = {}
        for monomial, coefficient in terms:
            total[monomial] = total.get(monomial, 0) + coefficient
        return cls({monomial: coefficient for monomial, coefficient in total.items() if coefficient})

    def __add__(self, other: Poly[Atom] | int) -> Self:
        return self.sum([*self.terms.items(), *self.of(other).terms.items()])

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: Poly[Atom] | int) -> Self:
        return self + -other

    def __mul__(self, other: Poly[Atom] | int) -> Self:
        pairs = itertools.product(self.terms.items(), self.of(other).terms.items())
        return self.sum((a.times(b), m * n) for (a, m), (b, n) in pairs)

    def over(self, divisor: Poly[Atom]) -> Self | None:
        """The exact quotient, where the divisor is one term that divides every term."""
        if len(divisor.terms) != 1:
            return None
        ((common, scale),) = divisor.terms.items()
        quotients = []
        for monomial, coefficient in self.terms.items():
            quotient = monomial.over(common)
            if quotient is None or coefficient % scale:
                return None
            quotients.append((quotient, coefficient // scale))
        return self.sum(quotients)

    @property
    def constant(self) -> int:
        """The term that has no atom."""
        return self.terms.get(Monomial(), 0)

    @property
    def literal(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if any(self.terms) else self.constant

    def atoms(self) -> set[Atom]:
        return {atom for monomial in self.terms for atom, _ in monomial}

    def coefficient_of(self, atom: Atom) -> Self:
        """What the atom is multiplied by, in the terms that have it."""
        single = Monomial.of([atom])
        quotients = ((monomial.over(single), coefficient) for monomial, coefficient in self.terms.items())
        return self.sum((quotient, coefficient) for quotient, coefficient in quotients if quotient is not None)

    def without(self, atom: Atom) -> Self:
        """The terms that lack the atom."""
        return self.sum(term for term in self.terms.items() if atom not in term[0].atoms())

    def value(self, value_of: Callable[[Atom], int]) -> int:
        total = 0
        for monomial, product in self.terms.items():
            for atom, power in monomial:
                product *= value_of(atom) ** power
            total += product
        return total

    def is_never_negative(self, is_positive: Callable[[Atom], bool]) -> bool:
        """A sufficient test, for atoms that are never negative themselves.

        Each positive atom is written as 1 + t, where t is at least 0. No term may then be negative.
        """
        if all(coefficient > 0 for coefficient in self.terms.values()):
            return True
        shifted = []
        for monomial, coefficient in self.terms.items():
            factors = monomial.factors()
            positive = [atom for atom in factors if is_positive(atom)]
            others = [atom for atom in factors if not is_positive(atom)]
            for count in range(len(positive) + 1):
                for chosen in itertools.combinations(positive, count):
                    shifted.append((Monomial.of([*others, *chosen]), coefficient))
        return all(coefficient > 0 for coefficient in self.sum(shifted).terms.values())
