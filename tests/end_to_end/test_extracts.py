"""Sub-tiles that are cut along several axes."""

import cuda.tile as ct
import numpy as np
import pytest
from harness import normal, zeros
from numpy.testing import assert_allclose, assert_array_equal


@ct.kernel
def cholesky(a, low, N: ct.Constant[int]):
    work = ct.load(a, (0, 0), (N, N))
    rows, columns = ct.arange(N, dtype=ct.int32)[:, None], ct.arange(N, dtype=ct.int32)[None, :]
    result = ct.zeros((N, N), ct.float32)
    for j in range(N):
        pivot = ct.extract(work, (j, j), (1, 1))
        column = ct.where(rows >= j, ct.extract(work, (0, j), (N, 1)) / ct.sqrt(pivot), 0.0)
        result = ct.where(columns == j, column, result)
        work = work - column * column.transpose()
    ct.store(low, (0, 0), result)


@ct.kernel
def parts(x, out, i: int, j: int):
    tile = ct.load(x, (0, 0, 0), (4, 8, 8))
    ct.store(out, (0, 0, 0), ct.extract(tile, (i, j, i), (1, 2, 1)) + ct.extract(tile, (1, i, j), (2, 1, 2)))


@pytest.mark.parametrize("size", [4, 32])
def test_a_column_can_be_broadcast_again(run, size):
    """Large and small matrices each have a form that stalls Triton's compiler."""
    x, low = normal(size, 64), zeros(size, size)
    a = x @ x.T / 64 + np.eye(size, dtype=np.float32)
    run(cholesky, 1, a, low, size)
    assert_allclose(low, np.linalg.cholesky(a), atol=1e-5)


def test_three_axes_are_cut(run):
    x, out = np.arange(256, dtype=np.int32).reshape(4, 8, 8), zeros(2, 2, 2, dtype=np.int32)
    run(parts, 1, x, out, 3, 2)
    assert_array_equal(out, x[3:4, 4:6, 3:4] + x[2:4, 3:4, 4:6])
