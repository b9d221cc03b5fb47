"""A kernel that mixes many arrays, each of which may have any dtype."""

import cuda.tile as ct
import numpy as np
from harness import normal, zeros
from numpy.testing import assert_allclose


@ct.kernel
def rotate(x, a, b, c, d, e, f, out):
    real, imaginary = ct.load(x, (0,), (8,)), ct.load(x, (1,), (8,))
    for factors in ct.static_iter((a, b, c, d, e, f)):
        cosine, sine = ct.load(factors, (0,), (8,)), ct.load(factors, (1,), (8,))
        real, imaginary = real * cosine - imaginary * sine, real * sine + imaginary * cosine
    ct.store(out, (0,), ct.cat((real, imaginary), 0).astype(out.dtype))


def test_complex_products_of_seven_arrays(run):
    arrays, out = [normal(16, seed=seed) for seed in range(7)], zeros(16)
    run(rotate, 1, *arrays, out)
    product = np.prod([each[:8] + 1j * each[8:] for each in arrays], axis=0)
    assert_allclose(out, np.concatenate([product.real, product.imag]), atol=1e-4)
