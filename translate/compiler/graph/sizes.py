"""Sizes as polynomials in named variables of the host code.

The size of an axis is always a plain product. One that is not, such as `height - 2`, gets a variable of its own, so
that divisibility can be read off the text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir.naming import Namer


@dataclass(frozen=True, order=True)
class Variable:
    """A size that the host code has a name for. It is never less than 1, unless it is a position."""

    serial: int
    name: str = field(compare=False)
    hint: int = field(compare=False)  # its value in the example
    may_be_zero: bool = field(default=False, compare=False)


class Size(Poly[Variable]):
    """A polynomial that prints as host code."""

    @property
    def hint(self) -> int:
        return self.value(lambda variable: variable.hint)

    @property
    def is_natural(self) -> bool:
        """Whether it is never negative."""
        return self.is_never_negative(is_positive=lambda variable: not variable.may_be_zero)

    def ordered_terms(self) -> list[tuple[list[Variable], int]]:
        """Each term's factors and coefficient, in the order in which the variables were made. The number is last."""
        terms = [(sorted(monomial.factors()), coefficient) for monomial, coefficient in self.terms.items()]
        return sorted(terms, key=lambda term: (not term[0], term[0]))

    def __str__(self) -> str:
        text = ""
        for factors, coefficient in sorted(self.ordered_terms(), key=lambda term: term[1] < 0):
            words = [variable.name for variable in factors]
            if abs(coefficient) != 1 or not words:
                words.insert(0, str(abs(coefficient)))
            text += (" - " if coefficient < 0 else " + ") + " * ".join(words)
        if text.startswith(" - "):
            return "-" + text.removeprefix(" - ")
        return text.removeprefix(" + ") or "0"

    @property
    def operand(self) -> str:
        """Its text, in parentheses unless it is one word."""
        return f"({self})" if " " in str(self) else str(self)


ZERO, ONE = Size.of(0), Size.of(1)
LONGEST = 2**31 - 2**16  # an axis, so that an index stays in 32 bits to the end of its last tile
Shape = tuple[Size, ...]


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes, start=ONE)


def index_dtype(size: Size) -> str:
    """The dtype that kernels count it in. The host's checks keep other calls within that."""
    return "int32" if abs(size.hint) < LONGEST else "int64"


def _cancelled(a: Size, b: Size) -> tuple[Size, Size]:
    """Two plain products, without the factors that they share."""
    ((first, m),) = a.terms.items()
    ((second, n),) = b.terms.items()
    common = Size({first.gcd(second): math.gcd(m, n)})
    return a.over(common) or ONE, b.over(common) or ONE


class Relearned(Exception):
    """A variable turned out to be a number or a product, so what was built with it has to be built again."""


class HostSizes:
    """The host code's variables, with what defines each and what has to hold of them."""

    def __init__(self, namer: Namer, roles: Mapping[int, tuple[str, ...]] | None = None) -> None:
        """`roles` has better names for some variables, by their serials."""
        self._namer = namer
        self.roles = roles or {}
        self._variables: dict[str, Variable] = {}  # by their names if inputs give them, or else by their definitions
        self._meanings: dict[Variable, Size] = {}  # the numbers or products that some turned out to be
        self._narrow: dict[Size, None] = {}  # the sizes that have to fit 32 bits
        self._parted: list[Variable] = []  # those that `exact` took apart
        self.rounds: dict[Variable, Size] = {}  # of each loop, by its counter
        self.definitions: dict[str, str] = {}
        self.requirements: dict[str, None] = {}
        self._lasting: dict[str, None] = {}  # the requirements that the meanings rest on

    def given(self, wishes: Iterable[str], hint: int) -> Variable:
        """A variable that an input's shape gives."""
        name = self._namer.fresh(*self.roles.get(len(self._variables), ()), *wishes)
        self._variables[name] = Variable(len(self._variables), name, hint)
        return self._variables[name]

    def position(self, name: str, hint: int) -> Variable:
        """A variable that one of the call's integers gives."""
        self._variables[name] = Variable(len(self._variables), name, hint, may_be_zero=True)
        return self._variables[name]

    def variables(self) -> list[Variable]:
        return list(self._variables.values())

    def value(self, variable: Variable) -> Size:
        meaning = self._meanings.get(variable)
        if meaning is None:
            return Size.of(variable)
        ((factors, coefficient),) = meaning.ordered_terms()
        return product(map(self.value, factors)) * coefficient

    def derived(self, text: str, hint: int, wish: str) -> Size:
        """A variable that this host code defines."""
        if text not in self._variables:
            serial = len(self._variables)
            self._variables[text] = Variable(serial, self._namer.fresh(*self.roles.get(serial, [wish])), hint)
            self.definitions[self._variables[text].name] = text
        return self.value(self._variables[text])

    def named(self, size: Size, wish: str = "") -> Size:
        """The size as a plain product: a sum gets a variable of its own."""
        if size.literal is not None or (len(size.terms) == 1 and (size - 1).is_natural):
            return size
        return self.derived(str(size), size.hint, wish or f"out_{self.word(size)}")

    def word(self, size: Size) -> str:
        """The name of its last variable, without what an earlier step added."""
        names = [factors[-1].name for factors, _ in size.ordered_terms() if factors]
        return re.sub(r"^(out|padded|pooled)_|_size(_\d+)?$|_\d+$", "", names[0]) if names else "size"

    def floordiv(self, size: Size, divisor: Size | int, wish: str = "") -> Size:
        divisor = Size.of(divisor)
        if (whole := size.over(divisor)) is not None:
            return self.named(whole, wish)
        if size.literal is not None and divisor.literal:
            return Size.of(size.hint // divisor.hint)
        text = f"{size.operand if len(size.terms) > 1 else size} // {divisor.operand}"
        return self.derived(text, size.hint // divisor.hint, wish or f"out_{self.word(size)}")

    def cdiv(self, size: Size, divisor: int, wish: str = "") -> Size:
        whole = size.over(Size.of(divisor))
        return self.floordiv(size + (divisor - 1), divisor, wish) if whole is None else self.named(whole, wish)

    def exact(self, size: Size, divisor: Size, wish: str) -> Size:
        """A quotient that is whole. The one variable that the divisor leaves is taken apart, so that this shows."""
        if (whole := size.over(divisor)) is not None:
            return whole
        condition = f"{size.operand} % {divisor.operand} == 0"
        self.require(condition)
        dividend, rest = _cancelled(size, divisor)
        ((left, _),) = dividend.ordered_terms()
        if len(left) != 1 or left[0].hint % rest.hint:
            return self.floordiv(size, divisor, wish)
        (variable,) = left
        quotient = self.derived(f"{variable.name} // {rest.operand}", variable.hint // rest.hint, wish)
        self._meanings[variable] = rest * quotient
        self._parted.append(variable)
        raise self._relearned(condition)

    def take_apart(self, variable: Variable, divisor: Size) -> Variable:
        """Before anything is built with it. Returns the quotient."""
        text = f"{variable.name} // {divisor.operand}"
        quotient = self.derived(text, variable.hint // divisor.hint, f"{self.word(Size.of(variable))}_part")
        self._meanings[variable] = divisor * quotient
        self._parted.append(variable)
        self._relearned(f"{variable.name} % {divisor.operand} == 0")
        return self._variables[text]

    def fixed(self, size: Size | int) -> int:
        """The size's value in the example, which every call is then required to have."""
        size = Size.of(size)
        if size.literal is not None:
            return size.hint
        for variable in size.atoms():
            self._meanings[variable] = Size.of(variable.hint)
        raise self._relearned(*sorted(f"{variable.name} == {variable.hint}" for variable in size.atoms()))

    def equate(self, a: Size, b: Size) -> None:
        """Requires two sizes to be equal. A variable that this makes a product of others is replaced by them."""
        terms = (a - b).ordered_terms()
        if len(terms) == 2:
            a, b = _cancelled(*(Size.term(factors, abs(coefficient)) for factors, coefficient in terms))
            newest_first = sorted(((a, b), (b, a)), reverse=True, key=lambda pair: pair[0].ordered_terms())
            for one, other in newest_first:
                match one.ordered_terms():
                    case [([variable], 1)]:
                        self._meanings[variable] = other
                        raise self._relearned(f"{one} == {other}")
        if terms:
            self.require(f"{a} == {b}")

    def _relearned(self, *conditions: str) -> Relearned:
        self._lasting |= dict.fromkeys(conditions)
        self.requirements = dict(self._lasting)
        return Relearned()

    def at_most(self, a: Size, b: Size) -> bool:
        """Whether a <= b in the example. Every call is then required to agree."""
        holds = a.hint <= b.hint
        spare = b - a if holds else a - b
        for least in self._at_both_ends(spare):
            if not least.is_natural:
                more = Size.sum(term for term in least.terms.items() if term[1] > 0)
                less = more - least
                self.require(f"{less} <= {more}" if more.literal is not None else f"{more} >= {less}")
        return holds

    def _at_both_ends(self, size: Size) -> list[Size]:
        """In the first round of a loop and in the last. It is linear in the counter, so the rest lie between."""
        counter = next((each for each in self.rounds if each in size.atoms()), None)
        if counter is None:
            return [size]
        first = Size.sum(term for term in size.terms.items() if counter not in term[0].factors())
        slope = (size - first).over(Size.of(counter))
        assert slope is not None and counter not in slope.atoms()
        return [first, first + slope * (self.rounds[counter] - 1)]

    def counted_in_int32(self, *sizes: Size) -> None:
        """Notes those that kernels index with 32 bits, as the example allows."""
        ends = (end for each in sizes for end in self._at_both_ends(each))
        self._narrow |= dict.fromkeys(each for each in ends if each.literal is None and each.hint < LONGEST)

    def limited(self) -> list[str]:
        """The largest of those, each of which has to stay below `LONGEST`."""
        largest = []
        known = [(size, size.hint, size.atoms()) for size in self._narrow]
        for size, hint, atoms in known:
            # What is never smaller has all the same variables, and is no smaller in the example.
            others = (other for other, its_hint, its_atoms in known if its_hint >= hint and atoms <= its_atoms)
            if not any(other is not size and (other - size).is_natural for other in others):
                largest.append(self.text(size))
        return largest

    def require(self, *conditions: str) -> None:
        self.requirements |= dict.fromkeys(conditions)

    def text(self, size: Size) -> str:
        """Host code for the size. It uses the variables that were taken apart, where that is shorter."""
        for variable in self._parted:
            meaning = self.value(variable)
            if meaning.literal is None and (rest := size.over(meaning)) is not None:
                size = rest * Size.of(variable)
        return str(size)
