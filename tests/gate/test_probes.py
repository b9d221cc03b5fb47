"""Faults that no ordinary case shows: flushed subnormals, and a launcher's shortcuts."""

import contextlib

import numpy as np
import pytest
from harness import Pair

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.gate.case import Case, RunSettings, has_room_for_huge_strides
from translate.gate.finders.factory import layouts
from translate.gate.finders.kernel.arrays import make_array

KERNEL = """
import cuda.tile as ct


@ct.kernel
def kernel(x, y, out, TILE: ct.Constant[int]):
    a = ct.load(x, (ct.bid(0),), (TILE,), padding_mode=ct.PaddingMode.ZERO)
    b = ct.load(y, (ct.bid(0),), (TILE,), padding_mode=ct.PaddingMode.ZERO)
    result = {}
    ct.store(out, (ct.bid(0),), result.astype(out.dtype))
"""
PROGRAM = """
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def doubled(M):
    @T.prim_func
    def main(X: T.Tensor((M, 8), "float32"), Y: T.Tensor((M, 8), "float32")):
        with T.Kernel(T.ceildiv(M, 16), threads=32) as bx:
            for i, j in T.Parallel(16, 8):
                Y[bx * 16 + i, j] = 2 * X[bx * 16 + i, j]

    return main
"""


def refusal(path, old, new, **options):
    def planted(text):
        assert text.count(old) == 1
        return text.replace(old, new)

    (folder := path.parent / "planted").mkdir()
    with contextlib.closing(Pair(path, folder, planted, **options)) as pair, pytest.raises(Refusal) as raised:
        pair.validate(pair.job.kernels[0].name)
    return raised.value.diagnostics[0].message


@pytest.mark.parametrize(
    "formula", ["a * a + b * b", "a * ct.exp(b) * b", "ct.where(ct.abs(a - 30) < 20, 2e-39, ct.cos(b))"]
)
def test_a_flush_is_caught_where_only_some_inputs_give_subnormals(write, formula):
    flushed = "tl.where(tl.abs(result) < 2**-126, 0, result).to("
    assert "flushed to zero" in refusal(write(KERNEL.format(formula)), "result.to(", flushed, target="triton")


def test_tuning_may_not_write_to_the_callers_arrays(write):
    message = refusal(write(KERNEL.format("a + b")), "copies |= stand_ins(", "stand_ins(", target="triton")
    assert "tuning wrote to the caller's `out`" in message


def test_the_same_arrays_are_tried_with_another_tile(write):
    path = write(KERNEL.format("a + b"))
    (folder := path.parent / "right").mkdir()
    with contextlib.closing(Pair(path, folder, target="triton")) as pair:
        finder = pair.finder("kernel")
        tiles = {}
        for trial in finder.trials():
            finder.note(*finder.comparison.compare(trial))
            tiles.setdefault(str(list(map(str, trial.case.arrays().values()))), set()).add(trial.case.arguments["TILE"])
        *_, last = finder.probes()
    assert last.case.arguments["TILE"] < max(tiles[str(list(map(str, last.case.arrays().values())))])


def test_a_program_is_tried_on_strided_arrays(write):
    assert "layouts: strided" in refusal(write(PROGRAM), "X_stride[1]", "1", source="tilelang", target="triton")


def test_moved_arrays_are_copied_back_and_shared_ones_stay():
    x, shared = np.ones((5, 4), np.float32), np.zeros(6, np.float32)
    with layouts.moved({"x": x, "a": shared[:4], "b": shared[2:], "n": 3}, RunSettings()) as given:
        assert not given["x"].flags.c_contiguous
        assert np.shares_memory(given["a"], given["b"])
        given["x"] += 1
    assert (x == 2).all()


@pytest.mark.skipif(not has_room_for_huge_strides(), reason="the address space is limited")
def test_offsets_pass_32_bits_before_the_last_row_and_on_a_later_axis():
    array = make_array("x", 0, "int8", (2, 7), "wide", "huge")
    assert array.strides[1] < 2**31 <= 5 * array.strides[1]
    assert (Case("", 0, (1, 1, 1), {"x": array}).place()["x"] == array.values).all()


def test_a_sum_of_halves_may_keep_more_bits(write):
    """cuTile leaves its order open, so that is no lost cast."""
    path = write(KERNEL.format("b.astype(ct.float32) - ct.sum(a.astype(ct.float16))"))
    wider = path.read_text().replace("ct.sum(a.astype(ct.float16))", "ct.sum(a.astype(ct.float16).astype(ct.float32))")
    translation = convert(write(wider, "other/kernels.py"), "cutile", "triton").text
    with contextlib.closing(Pair(path, path.parent / "other", lambda _: translation, target="triton")) as pair:
        pair.validate("kernel")
