"""Helpers that call themselves: translated where something at compile time ends that, and refused at once otherwise."""

import contextlib

import cuda.tile as ct
import numpy as np
import pytest
from harness import Pair, zeros
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure


def power(x, n):
    if n == 0:
        return ct.ones(x.shape, x.dtype)
    return x * power(x, n - 1)


def fibonacci(x, n):
    return x if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2)


def doubled(x, n):
    if n > 0:
        x = incremented(2 * x, n)
    return x


def incremented(x, n):
    return doubled(x + 1, n - 1)


def halves_added(x, n):
    if n == 1:
        return x
    return halves_added(ct.extract(x, (0,), (n // 2,)) + ct.extract(x, (1,), (n // 2,)), n // 2)


@ct.kernel
def ended_by_literals(x, out):
    tile = ct.load(x, (0,), (4,))
    ct.store(out, (0,), power(tile, 3) + fibonacci(tile, 5) + doubled(tile, 2) + halves_added(tile, 4))


@ct.kernel
def ended_by_a_parameter(x, out, N: ct.Constant[int]):
    tile = ct.load(x, (0,), (4,))
    ct.store(out, (0,), power(tile, N) + doubled(tile, N))


def test_literal_arguments_end_a_recursion(run):
    x, out = np.arange(4, dtype=np.int32), zeros(4, dtype=np.int32)
    run(ended_by_literals, 1, x, out)
    assert_array_equal(out, x**3 + 8 * x + (4 * x + 3) + 6)


@pytest.mark.parametrize("n", [0, 3])
def test_a_constant_parameter_ends_a_recursion(run, n):
    x, out = np.arange(4, dtype=np.int32), zeros(4, dtype=np.int32)
    run(ended_by_a_parameter, 1, x, out, n)
    assert_array_equal(out, x**n + (x + 1) * 2**n - 1)


CUTILE = """
import cuda.tile as ct

HELPERS

@ct.kernel
def kernel(x):
    ct.store(x, (0,), f(ct.load(x, (0,), (4,)), 0))
"""
TILELANG = """
import tilelang
import tilelang.language as T

HELPERS

@tilelang.jit(out_idx=[-1])
def factory(depth):
    @T.prim_func
    def main(X: T.Tensor((4,), "int32"), Y: T.Tensor((4,), "int32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(4):
                Y[i] = f(X[i], START)

    return main
"""
ENDLESS = {
    "itself": "def f(x, n):\n    return f(x, n)",
    "mutual": "def f(x, n):\n    return g(x, n)\ndef g(x, n):\n    return f(x, n) + f(x, n)",
    "branching": "def f(x, n):\n    a = f(x, n + 1)\n    b = f(x, 2 * n + 2)\n    return a + b",
}


@pytest.mark.parametrize("helpers", ENDLESS.values(), ids=ENDLESS)
@pytest.mark.parametrize("source", ["cutile", "tilelang"])
def test_an_endless_recursion_is_refused_at_a_line(write, source, helpers):
    macros = helpers.replace("def ", "@T.macro\ndef ")
    text = CUTILE.replace("HELPERS", helpers) if source == "cutile" else TILELANG.replace("HELPERS", macros)
    with pytest.raises(Refusal) as refusal:
        convert(write(text.replace("START", "0")), source, "triton")
    (problem,) = refusal.value.diagnostics
    assert problem.code == "T103" and problem.location.line


def test_a_factory_argument_ends_a_macros_recursion(write, tmp_path):
    macro = "@T.macro\ndef f(x, n):\n    if n == 0:\n        return x\n    return 2 * f(x, n - 1) + 1"
    path = write(TILELANG.replace("HELPERS", macro).replace("START", "depth"))
    (tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(path, tmp_path / "draft", source="tilelang", examples=("",))) as pair:
        call = "factory({})(torch.arange(4, dtype=torch.int32, device='cuda'))"
        assert pair.evaluate(call.format(3))[0].tolist() == [7, 15, 23, 31]
        with pytest.raises(Failure, match="compile-time assertion"):
            pair.evaluate(call.format(20))
