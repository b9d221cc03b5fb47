"""An unchecked index that runs past its row reads what it does in the source, in every target."""

import contextlib
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import Pair, zeros
from numpy.testing import assert_array_equal


@ct.kernel
def token_scores(scores, tokens, out):
    row = ct.bid(0)
    token = ct.load(tokens, (row,), (1,))
    ct.store(out, (row,), ct.gather(scores, (row, token), check_bounds=False))


@pytest.mark.parametrize("target", ["triton", "tilelang"])
def test_a_token_outside_its_row_reads_the_next_one(tmp_path, target):
    scores = np.arange(12, dtype=np.float32).reshape(3, 4)
    tokens, out = np.array([5, 2, -3], np.int32), zeros(3)
    with contextlib.closing(Pair(Path(__file__), tmp_path, target=target)) as pair:
        pair.run(token_scores, 3, scores, tokens, out)
    assert_array_equal(out, [5, 6, 5])
