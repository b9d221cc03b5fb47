"""A translation may round otherwise at a step, and choose a NaN's bits. It may not lose a cast, or break a tie."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from harness import Pair, normal

from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.core.options import Options

KERNEL = """
import cuda.tile as ct


@ct.kernel
def kernel(x, out):
    v = ct.load(x, (ct.bid(0),), (1024,), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)
    ct.store(out, (ct.bid(0),), {})
"""
QUANTISED = "(v / (ct.max(ct.abs(v)) / 127 + 1e-30)).astype(ct.int32)"
HALVED = "ct.floor(v * 0.5 + 0.5).astype(ct.int32)"
BITS = "ct.bitcast(ct.sqrt(v), ct.int32)"
LOADED_BITS = "ct.bitcast(ct.where(v > 1, 1.0, v), ct.int32)"
FAKE_FP8 = "(v / 3).astype(ct.float8_e4m3fn).astype(ct.float32)"
FP8_ERROR = "v / 3 - (v / 3).astype(ct.float8_e4m3fn).astype(ct.float32)"
# A source, and another whose translation is judged against it.
RIGHT = {
    "a product for a quotient, before a cast to an integer": (
        QUANTISED,
        "(v * (1 / (ct.max(ct.abs(v)) / 127 + 1e-30))).astype(ct.int32)",
    ),
    "a NaN of the other sign": (BITS, "ct.bitcast(ct.sqrt(v), ct.int32) ^ ct.where(v < 0, -(2**31), 0)"),
    "a round trip through fp8": (FAKE_FP8, FAKE_FP8),
    "the error of that round trip": (FP8_ERROR, FP8_ERROR),
}
WRONG = {
    "rounding down for truncating": (QUANTISED, f"ct.floor{QUANTISED}"),
    "a tie that goes the other way": (HALVED, "ct.ceil(v * 0.5 - 0.5).astype(ct.int32)"),
    "a wrong bit of a number": (BITS, f"{BITS} | 256"),
    "a loaded NaN of the other sign": (LOADED_BITS, f"{LOADED_BITS} ^ ct.where(v == v, 0, -(2**31))"),
    "a result whose subnormals are flushed": ("v * 0.5", "ct.where(ct.abs(v * 0.5) < 2.0**-126, 0.0, v * 0.5)"),
    "a lost cast to fp8": (FAKE_FP8, "v / 3"),
    "the error of another format": (FP8_ERROR, FP8_ERROR.replace("float8_e4m3fn", "bfloat16")),
}
ROUND_TRIP = """
import torch


def run(x):
    return (x - x.half().float()) * 1024
"""


def validate(write, source, other):
    translation = convert(write(KERNEL.format(other), "other/kernels.py"), "cutile", "triton").text
    path = write(KERNEL.format(source))
    with contextlib.closing(Pair(path, path.parent / "other", lambda _: translation)) as pair:
        pair.validate("kernel")


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_translation_passes(write, name):
    validate(write, *RIGHT[name])


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_one_is_caught(write, name):
    with pytest.raises(Refusal, match="differ in"):
        validate(write, *WRONG[name])


@pytest.mark.parametrize(("cast", "codes"), [("half", []), ("bfloat16", ["G202"]), ("float", ["G202"])])
def test_a_torch_result_that_is_rounding_error(write, cast, codes):
    options = Options("torch", examples=["run(f32[9, 70])"], min_speed=0)
    path = write(ROUND_TRIP)
    draft = convert(path, "torch", "triton", examples=options.examples)
    assert "tl.float16" in draft.text
    wrong = {"half": "tl.float16", "bfloat16": "tl.bfloat16", "float": "tl.float32"}[cast]
    verdict = judging.judge(path, replace(draft, text=draft.text.replace("tl.float16", wrong)), options)
    assert [each["code"] for each in verdict["diagnostics"]] == codes


def test_a_short_product_with_a_float16_total_rounds_once(write, tmp_path):
    path = write("""
        import cuda.tile as ct


        @ct.kernel
        def kernel(a, b, total):
            tiles = ct.load(a, (0, 0), (16, 8)), ct.load(b, (0, 0), (8, 16)), ct.load(total, (0, 0), (16, 16))
            ct.store(total, (0, 0), ct.mma(*tiles))
    """)
    a, b, total = (normal(*shape, dtype=np.float16) for shape in ((16, 8), (8, 16), (16, 16)))
    expected = (a.astype(np.float64) @ b.astype(np.float64) + total).astype(np.float16)
    (tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(path, tmp_path / "draft")) as pair:
        pair.run("kernel", 1, a, b, total)
    assert (total == expected).mean() > 0.98


def test_a_lucky_run_of_the_source_does_not_refuse_a_right_sum(write):
    """The difference cancels, and on one element the source's error may happen to be next to nothing."""
    translation = convert(
        write(KERNEL.format("v * 1.1 + v * 0.63 - v * 1.7298"), "other/kernels.py"), "cutile", "triton"
    )
    path = write(KERNEL.format("v * 1.73 - v * 0.811 - v * 0.9188"))
    with contextlib.closing(Pair(path, path.parent / "other", lambda _: translation.text)) as pair:
        for seed in range(16):
            pair.run("kernel", 1, normal(2, seed=seed), np.zeros(2, np.float32), approximate=True)


def test_a_constant_argument_is_rounded_before_it_cancels_or_meets_a_step(write, tmp_path):
    path = write("""
        import cuda.tile as ct


        @ct.kernel
        def kernel(x, out, KEEP: ct.Constant[float], SHARE: ct.Constant[float]):
            ct.store(out, (0,), (1.0 - KEEP) * 1e6 * ct.load(x, (0,), (4,)) + int(SHARE * 100))
    """)
    (tmp_path / "draft").mkdir()
    out = np.zeros(4, np.float32)
    with contextlib.closing(Pair(path, tmp_path / "draft")) as pair:
        pair.run("kernel", 1, np.ones(4, np.float32), out, 0.999999, 0.29)
    assert out == pytest.approx((1 - np.float32(0.999999)) * 1e6 + 29)
