"""Reductions along an axis that a reshape has merged from several. Only a GPU can get their numbers wrong."""

from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate.compiler.convert import convert


def regrouped(tile):
    return ct.permute(tile.reshape((4, 2, 8, 2, 4, 2)), (0, 2, 4, 1, 3, 5)).reshape((128, 8))


@ct.kernel
def group_totals(x, totals, places):
    groups = regrouped(ct.load(x, (0, 0), (64, 16))) * 2
    ct.store(totals, (0,), ct.sum(groups, axis=1))
    ct.store(places, (0,), ct.argmax(groups, axis=1))


@ct.kernel
def pair_totals(x, totals):
    pairs = ct.load(x, (0, 0), (16, 4)).reshape((8, 8))
    ct.store(totals, (0,), ct.sum(pairs, axis=1))


@ct.kernel
def split_totals(x, totals, flat):
    tile = ct.load(x, (0, 0), (16, 8))
    ct.store(totals, (0, 0), ct.sum(tile.reshape((16, 2, 4)), axis=2))
    ct.store(flat, (0,), tile.reshape((128,)))


@pytest.mark.parametrize("width", [16, 17])
def test_groups_that_a_helper_permutes_and_merges(run, width):
    x, totals, places = normal(64, width)[:, :16], zeros(128), zeros(128, dtype=np.int32)
    run(group_totals, 1, x, totals, places)
    groups = 2 * x.reshape(4, 2, 8, 2, 4, 2).transpose(0, 2, 4, 1, 3, 5).reshape(128, 8)
    assert_allclose(totals, groups.sum(1), atol=1e-5)
    assert_array_equal(places, groups.argmax(1))


def test_rows_of_a_transposed_array_that_are_merged(run):
    x, totals = normal(4, 16).T, zeros(8)
    run(pair_totals, 1, x, totals)
    assert_allclose(totals, x.reshape(8, 8).sum(1), atol=1e-5)


def test_only_a_merge_that_is_reduced_is_laid_out_afresh(run):
    x, totals, flat = normal(16, 8), zeros(16, 2), zeros(128)
    run(split_totals, 1, x, totals, flat)
    assert_allclose(totals, x.reshape(16, 2, 4).sum(2), atol=1e-5)
    before, _, kernel = convert(Path(__file__), "cutile", "triton").text.partition("def _split_totals(")
    assert "return plain_layout(" in before and "pairs = plain_layout(" in before
    assert "plain_layout" not in kernel.partition("@launcher")[0]
