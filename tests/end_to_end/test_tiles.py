"""Matrix products, reductions and changes of shape."""

import operator

import cuda.tile as ct
import numpy as np
import pytest
from harness import bfloat16, float8, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def product(a, b, c, M: Size, N: Size, K: Size, TF32: ct.Constant[bool]):
    acc = ct.zeros((M, N), c.dtype)
    for k in range(ct.cdiv(a.shape[1], K)):
        x = ct.load(a, (0, k), (M, K), padding_mode=ZERO)
        y = ct.load(b, (k, 0), (K, N), padding_mode=ZERO)
        if TF32:
            x, y = x.astype(ct.tfloat32), y.astype(ct.tfloat32)
        acc = ct.mma(x, y, acc)
    ct.store(c, (0, 0), acc)


@pytest.mark.parametrize(("tf32", "expected"), [(False, 1024.5), (True, 1024)])
def test_float32_is_exact_unless_it_is_cast_to_tfloat32(run, tf32, expected):
    out = zeros(16, 16)
    run(product, 1, np.eye(16, dtype=np.float32), np.full((16, 16), 1024.5, np.float32), out, 16, 16, 16, tf32)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("dtype", "total", "k"),
    [
        (np.float32, np.float32, 4),
        (np.float16, np.float32, 8),
        (np.float16, np.float16, 16),
        (np.float64, np.float64, 16),
        (float8, np.float32, 32),
        (np.int8, np.int32, 32),
        (np.int8, np.int32, 16),
        (np.uint8, np.int32, 32),
    ],
)
def test_products_of_any_depth_and_dtype(run, dtype, total, k):
    values = np.random.default_rng(0).integers(0, 250 if dtype is np.uint8 else 4, (2, 32, 32))
    a, b, out = values[0].astype(dtype), values[1].astype(dtype), zeros(32, 32, dtype=total)
    run(product, 1, a, b, out, 32, 32, k, False)
    assert_array_equal(out, values[0] @ values[1])


@pytest.mark.parametrize("offset", [0, 1])
def test_a_view_that_no_descriptor_can_read(run, offset):
    a, b = normal(32, 512, dtype=bfloat16)[:, offset : offset + 511], normal(511, 32, dtype=bfloat16, seed=1)
    out = zeros(32, 32)
    run(product, 1, a, b, out, 32, 32, 64, False)
    assert_allclose(out, a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)


@ct.kernel
def matmuls(a, b, square, vector, batched):
    x, y = ct.load(a, (0, 0), (16, 16)), ct.load(b, (0, 0), (16, 16))
    row = ct.extract(y, (0, 0), (1, 16)).reshape((16,))
    ct.store(square, (0, 0), x @ y)
    ct.store(vector, (0,), ct.matmul(x, row))
    ct.store(vector, (1,), row @ x)
    ct.store(batched, (0, 0, 0), ct.cat((x[None], -x[None]), 0) @ y)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_matmul_keeps_the_dtype_and_broadcasts(run, dtype):
    x, y = np.random.default_rng(0).integers(-7, 8, (2, 16, 16)).astype(dtype)
    square, vector, batched = zeros(16, 16), zeros(32), zeros(2, 16, 16)
    run(matmuls, 1, x, y, square, vector, batched)
    assert_array_equal(square, x @ y)
    assert_array_equal(vector, [*x @ y[0], *y[0] @ x])
    assert_array_equal(batched, [x @ y, -x @ y])


@ct.kernel
def outer_sum(a, b, out):
    x, y = ct.load(a, (0, 0), (16, 16)), ct.load(b, (0, 0), (16, 16))
    ct.store(out, (0, 0), ct.sum(x[:, :, None] * y[None, :, :], axis=1))


def test_a_product_written_out_stays_float32(run):
    out = zeros(16, 16)
    run(outer_sum, 1, np.eye(16, dtype=np.float32), np.full((16, 16), 1024.5, np.float32), out)
    assert_array_equal(out, 1024.5)


@ct.kernel
def reshaping(x, out, A: Size, B: Size):
    t = ct.load(x, (0, 0, 0), (2, A, B))
    total = ct.sum(t)
    ct.store(out, (0,), t.reshape((-1,)))
    ct.store(out, (1,), ct.permute(t, (2, 0, 1)).reshape((-1, B)).reshape((-1,)))
    ct.store(out, (2,), t.transpose(0, -1).reshape((2 * A * B,)))
    ct.store(out, (3,), ct.broadcast_to(ct.sum(t, axis=(0, 1)), (2, A, B)).reshape((-1,)))
    ct.store(out, (4,), (t + ct.max(t, -1)[..., None] + ct.min(t, keepdims=True)).reshape((-1,)))
    ct.store(out, (5,), ct.broadcast_to(ct.sum(total).reshape((1, 1)).item(), (2 * A * B,)))
    ct.store(out, (6,), (t * ct.expand_dims(ct.sum(t, 1), 1) + t.shape[-1] + t.ndim).reshape((-1,)))


def test_shapes_are_resolved_without_knowing_the_sizes(run):
    t, out = np.arange(64, dtype=np.float32).reshape(2, 4, 8), zeros(7 * 64)
    run(reshaping, 1, t, out, 4, 8)
    spread = [t.sum((0, 1)) + 0 * t, t + t.max(-1)[..., None], t.sum() + 0 * t, t * t.sum(1)[:, None] + 11]
    assert_array_equal(out, np.concatenate([each.ravel() for each in (t, t.transpose(2, 0, 1), t.T, *spread)]))


@ct.kernel
def sub_tiles(x, joined, changed, one, i: int, j: int):
    t = ct.load(x, (0, 0), (4, 8))
    ct.store(joined, (0, 0), ct.cat((ct.cat((t, t + 1), 1), ct.cat((t, t), -1) * 2), 0))
    part = ct.extract(t, (i, j), (2, 2))
    ct.store(changed, (0, 0), t.insert((1 - i, j), -part).insert((0, 0), ct.astype(9, t.dtype)))
    ct.store(one, (0,), t.extract((i, j), ()))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bfloat16])
def test_cat_extract_and_insert(run, dtype):
    t = np.arange(32).reshape(4, 8).astype(dtype)
    joined, changed, one = zeros(8, 16, dtype=dtype), np.zeros_like(t), zeros(1, dtype=dtype)
    run(sub_tiles, 1, t, joined, changed, one, 1, 2)
    assert_array_equal(joined, np.block([[t, t + dtype(1)], [t * dtype(2), t * dtype(2)]]))
    assert one[0] == 10
    t[:2, 4:6], t[0, 0] = -t[2:, 4:6], 9
    assert_array_equal(changed, t)


@ct.kernel
def combiners(x, out, where):
    t = ct.load(x, (0, 0), (2, 8))
    ct.store(out, (0, 0), ct.scan(t, 1, lambda a, b: max(a, b), -1000))
    ct.store(out, (1, 0), ct.cumprod(t, 1, reverse=True))
    ct.store(out, (2, 0), ct.cumsum(t, 0) + ct.reduce(t, 1, operator.add, 0, keepdims=True))
    _, last = ct.reduce((t, ct.arange(8, dtype=ct.int32)), -1, lambda a, i, b, j: (max(a, b), max(i, j)), (-1000, 0))
    ct.store(where, (0,), last)
    decay, total = ct.scan((t * 0 + 0.5, t), 1, lambda a, x, b, y: (a * b, x * b + y), (1, 0), reverse=True)
    ct.store(out, (3, 0), total + 0 * decay)


def test_custom_reductions_and_scans(run):
    t = np.array([[1, 3, 2, 4, 1, 2, 1, 2], [2, 1, 1, 3, 2, 1, 4, 1]], np.float32)
    out, where = zeros(8, 8), zeros(2, dtype=np.int32)
    run(combiners, 1, t, out, where)
    assert_array_equal(out[:2], np.maximum.accumulate(t, 1))
    assert_array_equal(out[2:4], t[:, ::-1].cumprod(1)[:, ::-1])
    assert_array_equal(out[4:6], t.cumsum(0) + t.sum(1, keepdims=True))
    assert_array_equal(out[6:], [[(row[i:] * 0.5 ** np.arange(8 - i)).sum() for i in range(8)] for row in t])
    assert_array_equal(where, 7)


@ct.kernel
def row_statistics(x, out, WIDTH: Size):
    row, n = ct.bid(0), x.shape[1]
    inside = ct.arange(WIDTH, dtype=ct.int32) < n
    v = ct.load(x, (row, 0), (1, WIDTH), padding_mode=ZERO).reshape((WIDTH,))
    low = ct.load(x, (row, 0), (1, WIDTH), padding_mode=ct.PaddingMode.NEG_INF)
    mean = ct.sum(v) / n
    variance = ct.sum(ct.where(inside, v - mean, 0.0) ** 2) / n
    results = (mean, variance, ct.max(low), ct.sum(ct.exp(low - ct.max(low))))
    for at, value in ct.static_iter(enumerate(results)):
        ct.store(out, (row, at), value)


@pytest.mark.parametrize("centre", [-50, 1e4])
def test_padding_is_neutral_and_a_large_mean_does_no_harm(run, centre):
    x, out = normal(3, 100) + np.float32(centre), zeros(3, 4)
    run(row_statistics, 3, x, out, 128)
    v = x.astype(np.float64)
    assert_allclose(out.T, [v.mean(1), v.var(1), v.max(1), np.exp(v - v.max(1, keepdims=True)).sum(1)], rtol=1e-4)


@ct.kernel
def masked_attention(q, k, out, length: int):
    keys = ct.load(k, (0, 0), (16, 16), order="F")
    scores = ct.mma(ct.load(q, (0, 0), (16, 16)), keys, ct.zeros((16, 16), ct.float32))
    ct.store(out, (0,), ct.sum(ct.where(ct.arange(16, dtype=ct.int32)[None, :] < length, scores, 0.0), 1))


def test_masks_select_and_never_multiply(run):
    q, k, out = normal(16, 16, dtype=np.float16), normal(16, 16, dtype=np.float16, seed=1), zeros(16)
    k[11:] = np.nan
    run(masked_attention, 1, q, k, out, 11)
    assert_allclose(out, (q.astype(np.float64) @ k[:11].T.astype(np.float64)).sum(1), atol=1e-4)
