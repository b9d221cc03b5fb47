"""Advice never asks for what the user has given."""

import pytest

from translate import translate_file

SOURCE = """
import cuda.tile as ct
import torch


@ct.kernel
def kernel(x, key: int):
    if key * key == 61009:
        ct.store(x, (0,), ct.ones((4,), x.dtype))


def apply(x, key):
    if key:
        ct.launch(torch.cuda.current_stream(), (1,), kernel, (x, key))
    ct.launch(torch.cuda.current_stream(), (1,), clear, (x,))


@ct.kernel
def clear(x):
    ct.store(x, (0,), ct.zeros((4,), x.dtype))
"""


@pytest.mark.parametrize(
    ("example", "advice"),
    [("apply(f32[3], 5)", "leave the same gap"), ("apply(f32[3], 0)", "Nothing that you gave launches `kernel`")],
)
def test_it_says_why_the_example_did_not_do(write, example, advice):
    (problem,) = translate_file(write(SOURCE), examples=[example], min_speed=0)["diagnostics"]
    assert problem["code"] == "G203"
    assert advice in problem["advice"]
    assert "--example" not in problem["advice"]
