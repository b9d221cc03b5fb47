"""A schedule changes the code and not the results. The gate compares each draft with its source."""

import pytest

from translate.checking import judging
from translate.compiler.convert import choices, convert
from translate.compiler.ir.schedule import Schedule
from translate.core.diagnostics import Refusal
from translate.core.options import Options
from translate.source.emitted import without_support

TORCH = """
    import torch

    def block(x, w):
        h = x @ w.tanh()
        attended = (h @ h.t() * 0.125).softmax(-1) @ h
        centred = attended - attended.mean(-1, keepdim=True)
        return centred, (x * 2).t().contiguous()
"""
EXAMPLE = "block(f32[40, 24], f32[24, 24])"
CUTILE = """
    import cuda.tile as ct

    @ct.kernel
    def matmul(a, b, c, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
        total = ct.zeros((TM, TN), ct.float32)
        for k in range(ct.cdiv(a.shape[1], TK)):
            left = ct.load(a, (ct.bid(0), k), (TM, TK), padding_mode=ct.PaddingMode.ZERO)
            right = ct.load(b, (k, ct.bid(1)), (TK, TN), padding_mode=ct.PaddingMode.ZERO)
            total = ct.mma(left, right, total)
        ct.store(c, (ct.bid(0), ct.bid(1)), total.astype(c.dtype))

    @ct.kernel
    def double(x, y, TILE: ct.Constant[int]):
        for i in range(ct.bid(0), ct.cdiv(x.shape[0], TILE), ct.num_blocks(0)):
            ct.store(y, (i,), ct.load(x, (i,), (TILE,)) * 2)
"""


def checked(path, source, target, values, examples=()):
    """The draft's text, once the gate has passed it."""
    draft = convert(path, source, target, examples=examples, schedule=Schedule(values))
    assert values.keys() <= {key for offer in draft.offers for key in (offer.key, offer.choice.name)}
    verdict = judging.judge(path, draft, Options(source=source, target=target, examples=examples, min_speed=0))
    assert not verdict["diagnostics"], verdict["diagnostics"][0]["message"]
    assert verdict["kernels"]
    return draft.text


def test_other_tiles_give_torchs_results(write):
    values = {"product_tiles": "16x16x16", "group_rows": 2, "attention_tiles": "16x32", "pack": True}
    values |= {"elements": 256, "row_elements": 256, "transpose_tile": 16}
    text = checked(write(TORCH), "torch", "triton", values, (EXAMPLE,))
    assert "Tiles.product(" not in text
    assert "Tiles.fit(256, " in text
    assert "h_packed" in text


def test_less_fusion_gives_torchs_results(write):
    path = write(TORCH)
    default = convert(path, "torch", "triton", examples=[EXAMPLE])
    splits = [offer.key for offer in default.offers if offer.choice.name == "split"]
    values = {"fuse": False, "flash_attention": False, splits[0]: True, splits[-1]: True}
    text = checked(path, "torch", "triton", values, (EXAMPLE,))
    usual = default.text
    assert "Tiles.attention(" in usual and "Tiles.attention(" not in text
    assert "Tiles.parts(" in text and "Tiles.parts(" not in usual
    assert text.count("gpu.stream") > usual.count("gpu.stream")


def test_a_choice_at_one_site_leaves_the_others(write):
    path = write("def twice(x, w):\n    return x @ w @ w\n")
    examples = ["twice(f32[40, 24], f32[24, 24])"]
    offers = choices(path, "torch", "triton", examples=examples)
    first, _ = (offer.key for offer in offers if offer.choice.name == "product_tiles")
    text = convert(path, "torch", "triton", examples=examples, schedule=Schedule({first: "32x32x32"})).text
    assert text.count("Tiles.product(") == 1
    with pytest.raises(Refusal, match="product_tiles"):
        convert(path, "torch", "triton", examples=examples, schedule=Schedule({first: "7x7x7"}))


def test_fixed_launch_settings_give_the_sources_results(write):
    values = {"panel": 2, "tma": False, "parts": False, "waves": 16, "stages": 2}
    text = checked(write(CUTILE), "cutile", "triton", values)
    assert "GRID_ROWS=[2]" in text
    assert "num_stages=[2], waves=[16]" in text
    assert "a_desc" not in text and "PART_M" not in text


def test_tilelang_gives_the_sources_results_without_its_pipeline(write):
    text = checked(write(CUTILE), "cutile", "tilelang", {"pipeline": False, "parts": False, "waves": 16})
    assert "T.Pipelined(" not in without_support(text)
    assert '"waves": [16]' in text


def test_cutile_gives_torchs_results_with_tma_fixed(write):
    path = write("def gram(x):\n    return (x @ x.t()).relu(), x * 2\n")
    text = checked(path, "torch", "cutile", {"tma": True, "product_tiles": "32x32x32"}, ("gram(f32[40, 24])",))
    assert '"ALLOW_TMA": [True]' in text
