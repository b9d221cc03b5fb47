"""How kernels from torch spell their sizes, masks and numbers."""

import re

import numpy as np
import pytest

from translate.compiler.convert import convert
from translate.compiler.frontends.torch.host.kernel_names import _shared_sizes
from translate.compiler.graph.scalars import shortest
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.triton.equal_indices import join_indices
from translate.core.diagnostics import Location

SOURCE = """
import torch


def norm(x, y):
    return torch.nn.functional.rms_norm(x * y, x.shape[-1:], eps=1e-6)
"""


def kernel(*sizes, body=()):
    parameters = tuple(ir.Parameter(ir.Name(f"a{n}", ir.Handle()), sizes=each) for n, each in enumerate(sizes))
    return ir.Function("f", parameters, body, Location(""), "f", launch=ir.Launch())


def test_each_loop_has_one_mask_and_one_vector_of_columns(tmp_path):
    path = tmp_path / "norm.py"
    path.write_text(SOURCE)
    text = convert(path, "torch", "triton", examples=["norm(torch.randn(30, 200), torch.randn(30, 200))"]).text
    body = re.search(r"^def _rms_norm_kernel.*?^@launcher", text, re.MULTILINE | re.DOTALL).group()
    assert body.count("mask = (offs_i[:, None] < rows) & (offs_r[None, :] < columns)") == 2
    assert body.count("mask=mask") == body.count("tl.load(") + body.count("tl.store(") == 5
    assert body.count("tl.arange(0, TILE_R)") == 2
    assert "+ 1e-6)" in body


def test_a_shared_kernel_keeps_only_what_holds_in_every_launch():
    first = kernel(("n", "n"), ("n", "3", "3", "k"))
    second = kernel(("m", "n"), ("n", "3", "5", ""))
    (rows, columns), (length, same, differing, unknown) = _shared_sizes([first, second])
    assert columns == length != rows
    assert (same, differing, unknown) == ("3", "", "")


@pytest.mark.parametrize("moves", [False, True])
def test_two_vectors_are_one_unless_their_start_moves_between_them(moves):
    start = ir.Name("start", ir.Tile(dtypes.INT32))
    vector = build.index("add", start, build.arange(static.const(8)))
    first, second = ir.Name("r", vector.type), ir.Name("offs_r", vector.type)
    step = [ir.Assign(start, build.index("add", start, static.ONE))] if moves else []
    body = (ir.Assign(first, vector), *step, ir.Assign(second, vector), ir.Return(static.pack([first, second])))
    (after,) = join_indices(ir.Program((kernel(("n",), body=body),))).kernels
    assert after.body == (body if moves else (ir.Assign(second, vector), ir.Return(static.pack([second, second]))))


def test_a_short_number_is_the_same_float32():
    assert shortest(float(np.float32(1e-6))) == 1e-6
    numbers = np.random.default_rng(0).integers(0, 2**32, 2000, dtype=np.uint32).view(np.float32)
    assert all(np.float32(shortest(float(each))) == each for each in numbers[np.isfinite(numbers)])


@pytest.mark.parametrize("number", [0.7071067811865476, 2.0**31, 2.0**-140, float(np.finfo(np.float32).max), -0.0])
def test_other_numbers_stay_as_they_are(number):
    assert repr(shortest(number)) == repr(number)
