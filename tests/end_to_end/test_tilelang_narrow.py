"""4-bit elements, scales and block-scaled products in TileLang sources. The translations are compared with torch."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from translate import translate_file
from translate.core.failure import Failure

FORMS = Path(__file__).with_name("tilelang_narrow.py")


@pytest.mark.parametrize("form", re.findall(r"def (try_\w+)", FORMS.read_text()))
def test_a_form_computes_what_torch_does(pair, form):
    assert_array_equal(*pair.evaluate(f"{form}()", "target"))


def test_a_block_scaled_product(pair):
    assert_allclose(*pair.evaluate("product_with_reference()", "target"), rtol=1e-4, atol=1e-3)


def test_a_narrow_dtype_that_the_source_does_not_name_raises(pair):
    with pytest.raises(Failure, match="this kernel takes no int4"):
        pair.evaluate("dequantize(8, 8, 8, 'int4')(random_bytes(8, 4).cuda(), _scales(8)[0])", "target")


@pytest.mark.parametrize("column", ["2 * j", "j + 1"])
def test_a_store_of_half_bytes_is_refused(write, column):
    old = "Y[row * block + i, column * block + j] = X"
    path = write(FORMS.read_text().replace(old, f"Y[row * block + i, {column}] = X"))
    result = translate_file(path, source="tilelang", target="triton", draft=True)
    assert any("stored in whole bytes" in each["message"] for each in result["diagnostics"])
