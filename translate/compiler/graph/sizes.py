"""Sizes as polynomials in named variables of the host code.

The size of an axis is always a plain product. One that is not, such as `height - 2`, gets a variable of its own, so
that divisibility can be read off the text.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from translate.compiler.ir.naming import Namer


@dataclass(frozen=True, order=True)
class Variable:
    """A size that the host code has a name for. It is never less than 1."""

    serial: int
    name: str = field(compare=False)
    hint: int = field(compare=False)  # its value in the example


Factors = tuple[Variable, ...]


@dataclass(frozen=True)
class Size:
    """A sum of terms, each a product of variables times a whole number."""

    terms: tuple[tuple[Factors, int], ...] = ()

    @staticmethod
    def of(value: Size | Variable | int) -> Size:
        if isinstance(value, Size):
            return value
        if isinstance(value, Variable):
            return Size.term((value,), 1)
        return Size.term((), value) if value else Size()

    @staticmethod
    def term(factors: Iterable[Variable], count: int) -> Size:
        return Size(((tuple(sorted(factors)), count),))

    @staticmethod
    def _sum(terms: Iterable[tuple[Factors, int]]) -> Size:
        total: dict[Factors, int] = {}
        for factors, count in terms:
            total[factors] = total.get(factors, 0) + count
        kept = [(factors, count) for factors, count in total.items() if count]
        return Size(tuple(sorted(kept, key=lambda term: (not term[0], term[0]))))  # the constant goes last

    def __add__(self, other: Size | int) -> Size:
        return Size._sum((*self.terms, *Size.of(other).terms))

    def __sub__(self, other: Size | int) -> Size:
        return self + Size.of(other) * -1

    def __mul__(self, other: Size | int) -> Size:
        pairs = itertools.product(self.terms, Size.of(other).terms)
        return Size._sum((tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs)

    def over(self, other: Size) -> Size | None:
        """The quotient by a plain product, if the text shows it to be whole."""
        if len(other.terms) != 1:
            return None
        ((divisor, n),) = other.terms
        if any(m % n or not Counter(divisor) <= Counter(factors) for factors, m in self.terms):
            return None
        return Size._sum((tuple(sorted((Counter(f) - Counter(divisor)).elements())), m // n) for f, m in self.terms)

    @property
    def hint(self) -> int:
        return sum(count * math.prod(each.hint for each in factors) for factors, count in self.terms)

    @property
    def literal(self) -> int | None:
        return None if any(factors for factors, _ in self.terms) else self.hint

    @property
    def is_natural(self) -> bool:
        """Whether it is never negative. With each variable written as 1 + t, no term may be."""
        shifted = Size._sum(
            (part, count)
            for factors, count in self.terms
            for length in range(len(factors) + 1)
            for part in itertools.combinations(factors, length)
        )
        return all(count > 0 for _, count in shifted.terms)

    def __str__(self) -> str:
        def product(factors: Factors, count: int) -> str:
            names = [variable.name for variable in factors]
            return " * ".join(names if names and abs(count) == 1 else [str(abs(count)), *names])

        ordered = sorted(self.terms, key=lambda term: term[1] < 0)
        text = "".join(f" {'-' if count < 0 else '+'} {product(factors, count)}" for factors, count in ordered)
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
    """The dtype that kernels count it in. `Sizes.limit` keeps other calls within that."""
    return "int32" if abs(size.hint) < LONGEST else "int64"


class Relearned(Exception):
    """A variable turned out to be a number or a product, so what was built with it has to be built again."""


class Sizes:
    """The host code's variables, with what defines each and what has to hold of them."""

    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self._variables: dict[str, Variable] = {}  # by their names if inputs give them, or else by their definitions
        self._meanings: dict[Variable, Size] = {}  # the numbers or products that some turned out to be
        self._narrow: dict[Size, None] = {}  # the sizes that have to fit 32 bits
        self._parted: list[Variable] = []  # those that `exact` took apart
        self.definitions: dict[str, str] = {}
        self.requirements: dict[str, None] = {}
        self._lasting: dict[str, None] = {}  # the requirements that the meanings rest on

    def given(self, wishes: Iterable[str], hint: int) -> Variable:
        """A variable that an input's shape gives."""
        name = self._namer.fresh(*wishes)
        self._variables[name] = Variable(len(self._variables), name, hint)
        return self._variables[name]

    def value(self, variable: Variable) -> Size:
        meaning = self._meanings.get(variable)
        if meaning is None:
            return Size.of(variable)
        ((factors, count),) = meaning.terms
        return product(map(self.value, factors)) * count

    def derived(self, text: str, hint: int, wish: str) -> Size:
        """A variable that this host code defines."""
        if text not in self._variables:
            self._variables[text] = Variable(len(self._variables), self._namer.fresh(wish), hint)
            self.definitions[self._variables[text].name] = text
        return self.value(self._variables[text])

    def named(self, size: Size, wish: str = "") -> Size:
        """The size as a plain product: a sum gets a variable of its own."""
        if size.literal is not None or (len(size.terms) == 1 and size.terms[0][1] > 0):
            return size
        return self.derived(str(size), size.hint, wish or f"out_{self.word(size)}")

    def word(self, size: Size) -> str:
        """The name of its last variable, without what an earlier step added."""
        names = [factors[-1].name for factors, _ in size.terms if factors]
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
        ((factors, count),) = size.terms
        ((others, n),) = divisor.terms
        left = list((Counter(factors) - Counter(others)).elements())
        rest = Size.term((Counter(others) - Counter(factors)).elements(), n // math.gcd(count, n))
        if len(left) != 1 or left[0].hint % rest.hint:
            return self.floordiv(size, divisor, wish)
        (variable,) = left
        quotient = self.derived(f"{variable.name} // {rest.operand}", variable.hint // rest.hint, wish)
        self._meanings[variable] = rest * quotient
        self._parted.append(variable)
        raise self._relearned(condition)

    def fixed(self, size: Size | int) -> int:
        """The size's value in the example, which every call is then required to have."""
        size = Size.of(size)
        if size.literal is not None:
            return size.hint
        for variable in {each for factors, _ in size.terms for each in factors}:
            self._meanings[variable] = Size.of(variable.hint)
        raise self._relearned(*sorted(f"{each.name} == {each.hint}" for factors, _ in size.terms for each in factors))

    def equate(self, a: Size, b: Size) -> None:
        """Requires two sizes to be equal. A variable that this makes a product of others is replaced by them."""
        terms = (a - b).terms
        if len(terms) == 2:
            (first, m), (second, n) = terms
            common = Size.term((Counter(first) & Counter(second)).elements(), math.gcd(m, n))
            a, b = (Size.term(factors, abs(count)).over(common) or ONE for factors, count in terms)
            for one, other in sorted(((a, b), (b, a)), reverse=True, key=lambda pair: pair[0].terms):
                if [(len(factors), count) for factors, count in one.terms] == [(1, 1)]:
                    self._meanings[one.terms[0][0][0]] = other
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
        if not spare.is_natural:
            more, less = (Size(tuple((f, n * sign) for f, n in spare.terms if n * sign > 0)) for sign in (1, -1))
            self.require(f"{less} <= {more}" if more.literal is not None else f"{more} >= {less}")
        return holds

    def counted_in_int32(self, *sizes: Size) -> None:
        """Notes those that kernels index with 32 bits, as the example allows."""
        self._narrow |= dict.fromkeys(each for each in sizes if each.literal is None and each.hint < LONGEST)

    def limit(self) -> list[str]:
        """The condition that keeps those in range."""
        largest = [self.text(a) for a in self._narrow if not any(a != b and (b - a).is_natural for b in self._narrow)]
        if not largest:
            return []
        listed = f"max({', '.join(largest)})" if len(largest) > 1 else largest[0]
        return [f"{listed} < 2**31 - 2**16"]

    def require(self, *conditions: str) -> None:
        self.requirements |= dict.fromkeys(conditions)

    def text(self, size: Size) -> str:
        """Host code for the size. It uses the variables that were taken apart, where that is shorter."""
        for variable in self._parted:
            meaning = self.value(variable)
            if meaning.literal is None and (rest := size.over(meaning)) is not None:
                size = rest * Size.of(variable)
        return str(size)
