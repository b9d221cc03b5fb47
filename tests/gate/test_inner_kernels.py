"""A kernel that a function makes is checked though nothing calls that function."""

import contextlib

import pytest
from harness import Pair

from translate import translate_file
from translate.core.diagnostics import Refusal

FACTORY = """
from dataclasses import dataclass

import cuda.tile as ct


@dataclass(frozen=True)
class Config:
    tile: int
    relu: bool = False


def make(config, width, dtype=ct.float32, mode="sum"):
    assert width % 48 == 0
    half = config.tile // 2
    steps = ct.cdiv(width, config.tile)
    OFFSET = 4

    def activate(v):
        return ct.maximum(v, 0) if config.relu else v

    @ct.kernel
    def kernel(x, out):
        total = ct.zeros((config.tile,), dtype)
        for k in range(steps):
            total += ct.load(x, (k,), (config.tile,), padding_mode=ct.PaddingMode.ZERO).astype(dtype)
        if mode == "shifted":
            total = total - OFFSET
        ct.store(out, (0, 0), activate(total).reshape((2, half)).astype(out.dtype))

    return kernel
"""
NAMESAKES = """
import cuda.tile as ct


def make_first(tile, negates):
    @ct.kernel
    def kernel(x):
        v = ct.load(x, (ct.bid(0),), (tile,))
        if negates:
            v = v * -3
        ct.store(x, (ct.bid(0),), v + 1)

    return kernel


def make_second(tile):
    @ct.kernel
    def kernel(x):
        ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (tile,)) + 2)

    return kernel


first = make_first(8, False)
"""


@pytest.mark.parametrize("source", [FACTORY, NAMESAKES], ids=["uncalled", "namesakes"])
def test_it_passes(write, source):
    result = translate_file(write(source), min_speed=0)
    assert (result["diagnostics"], result["exit_code"]) == ([], 0)


@pytest.mark.parametrize(
    ("source", "place", "old", "new"),
    [
        (FACTORY, 0, "total - OFFSET", "total + OFFSET"),
        (FACTORY, 0, "tl.maximum(v, 0)", "tl.minimum(v, 0)"),
        (FACTORY, 0, '"steps": steps', '"steps": 1'),
        (NAMESAKES, 0, "-3", "3"),
        (NAMESAKES, 1, "+ 2", "+ 1"),
    ],
    ids=[
        "behind a word",
        "behind a field",
        "a baked-in variable",
        "behind a flag that is off",
        "in the uncalled namesake",
    ],
)
def test_a_fault_is_caught(write, tmp_path, source, place, old, new):
    def plant(text):
        support, start, rest = text.partition("\ndef make")
        assert rest.count(old) == 1, rest
        return support + start + rest.replace(old, new)

    (tmp_path / "draft").mkdir()
    pair = Pair(write(source), tmp_path / "draft", plant)
    with contextlib.closing(pair), pytest.raises(Refusal, match=r"differ in .*around the kernel"):
        pair.validate("kernel", place)
