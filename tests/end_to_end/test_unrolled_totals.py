"""Variables whose type changes in the first iteration of a `static_iter` over a constant parameter."""

import cuda.tile as ct
import numpy as np
import pytest
from harness import normal, zeros
from numpy.testing import assert_allclose, assert_array_equal


@ct.kernel
def float_total(x, out, K: ct.Constant[int]):
    total = ct.zeros((8,), ct.float32)
    for k in ct.static_iter(range(K)):
        total += ct.load(x, (k,), (8,))
    ct.store(out, (0,), total.astype(out.dtype))


@ct.kernel
def integer_total(x, out, K: ct.Constant[int]):
    total = ct.full((8,), 100, ct.int8)
    for k in ct.static_iter(range(K)):
        total = total * 2 + ct.load(x, (k,), (8,))
    ct.store(out, (0,), total.astype(out.dtype))


@ct.kernel
def total_from_a_number(x, out, K: ct.Constant[int]):
    total = 0.0
    for k in ct.static_iter(range(K)):
        total = total + ct.load(x, (k,), (8,))
    ct.store(out, (0,), total.astype(out.dtype))


@pytest.mark.parametrize(("dtype", "count"), [(np.float16, 3), (np.float64, 3), (np.float32, 0)])
def test_a_float32_total_takes_tiles_of_any_dtype(run, dtype, count):
    x, out = normal(3, 8, dtype=dtype), zeros(8, dtype=np.float64)
    run(float_total, 1, x.ravel(), out, count)
    assert_allclose(out, x[:count].astype(np.float64).sum(0), atol=1e-12 if dtype == np.float64 else 1e-6)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_first_iteration_wraps_in_the_first_dtype(run, count):
    x, out = np.arange(24, dtype=np.int32), zeros(8, dtype=np.int32)
    run(integer_total, 1, x, out, count)
    total = np.full(8, 100, np.int8)
    for row in x.reshape(3, 8)[:count]:
        total = total * 2 + row
    assert_array_equal(out, total)


def test_a_number_becomes_a_tile(run):
    x, out = normal(3, 8), zeros(8)
    run(total_from_a_number, 1, x.ravel(), out, 3)
    assert_allclose(out, x.sum(0), atol=1e-6)
