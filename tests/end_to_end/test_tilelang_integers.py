"""Integers in TileLang sources: signs, widths and wrapping. The outputs run, and are compared with exact values."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from translate.core.failure import Failure

FORMS = Path(__file__).with_name("tilelang_integers.py")


@pytest.mark.parametrize("form", re.findall(r"def (try_\w+)", FORMS.read_text()))
def test_a_form_computes_what_tilelang_does(pair, form):
    assert_array_equal(*pair.evaluate(f"{form}()"))


def test_a_factor_that_is_taken_for_a_count_is_checked(pair):
    assert pair.evaluate("pages_of(4, 2)(counting(8))")[0].tolist() == [1, 3, 5, 7]
    with pytest.raises(Failure, match="needs page >= 0"):
        pair.evaluate("pages_of(-4, -2)(counting(8))")


@pytest.mark.gpu
def test_offsets_past_2g(pair):
    assert_array_equal(*pair.evaluate("read_past_2g()"))
