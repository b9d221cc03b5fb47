"""Polynomials agree with the numbers that they stand for."""

import itertools
import random

from translate.compiler.analysis.polynomials import Poly
from translate.compiler.graph.sizes import Size, Variable

a, b = Poly.of("a"), Poly.of("b")


def random_poly(rng):
    terms = (Poly.term(rng.choices("abc", k=rng.randrange(3)), rng.randint(-3, 3)) for _ in range(rng.randint(1, 3)))
    return sum(terms, Poly())


def test_equal_polynomials_are_one_key():
    assert {(a + b) * (a - b): "found"}[-(b * b) + a * a] == "found"
    assert (a - a + 3).literal == 3
    assert (a + 3).literal is None


def test_a_quotient_is_exact_or_absent():
    assert (a * b * 4 + a * 2).over(a * 2) == b * 2 + 1
    assert (a * 3).over(a * 2) is None
    assert a.over(a * a) is None
    assert a.over(Poly()) is None


def test_a_positive_atom_outweighs_a_smaller_term():
    assert (a * b - a).is_never_negative(lambda atom: atom == "b")
    assert not (a * b - a).is_never_negative(lambda atom: atom == "a")


def test_arithmetic_and_signs_agree_with_evaluation():
    rng = random.Random(0)
    proven = 0
    for _ in range(300):
        p, q = random_poly(rng), random_poly(rng)
        is_natural = p.is_never_negative(lambda atom: atom != "c")
        proven += is_natural
        for numbers in itertools.product((1, 3), (1, 2), (0, 5)):
            value_of = dict(zip("abc", numbers, strict=True)).get
            x, y = p.value(value_of), q.value(value_of)
            assert (p * q - q + 1).value(value_of) == x * y - y + 1
            assert (p.coefficient_of("a") * a + p.without("a")).value(value_of) == x
            assert x >= 0 or not is_natural
        if len(q.terms) == 1:
            assert (p * q).over(q) == p
    assert proven > 50


def test_a_size_prints_in_the_order_of_its_variables():
    height, width = Size.of(Variable(0, "height", 5)), Size.of(Variable(1, "width", 7))
    size = (width - 2) * height + 1
    assert str(size) == "height * width + 1 - 2 * height"
    assert size.hint == 26
    assert not size.is_natural
