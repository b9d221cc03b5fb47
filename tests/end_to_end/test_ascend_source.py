"""Kernels in TileLang's Ascend dialect as a source: how they are simulated, and how they are read."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from harness import normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate import translate_file
from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.gate.toolkits import Mode
from translate.gate.toolkits.tilelang.simulator import simulate
from translate.simulators.memory import Fault

HEAD = "import tilelang\nimport tilelang.ascend.language as T\n"
PRODUCT = """
@tilelang.jit(target="ascend")
def product(M=32, N=32, K=32):
    @T.prim_func
    def main(A: T.Tensor((M, K), "float32"), B: T.Tensor((K, N), "float32"), C: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(M, 32)) as bx:
            a = T.alloc_l1((32, 16), "float32")
            b = T.alloc_l1((N, 16), "float32")
            sums = T.alloc_l0c((32, N), "float32")
            half = T.alloc_shared((16, N), "float32")
            for k in T.Pipelined(T.ceildiv(K, 16), num_stages=2):
                T.copy(A[bx * 32, k * 16], a, l2_cache_ctrl="NOTALLOC_KEEP")
                T.copy(B[k * 16 : k * 16 + 16, 0:N], b, transpose=True)
                T.gemm(a, b, sums, transpose_B=True, clear_accum=k == 0)
            T.dual_copy(sums, half)
            with T.SimtVF(threads=64):
                for i, j in T.Parallel(16, N):
                    half[i, j] = half[i, j] * 2
            T.dual_copy(half, C[bx * 32 : bx * 32 + 32, 0:N])

    return main
"""
ROUNDED = """
@tilelang.jit(target="ascend")
def rounded(N=40):
    @T.prim_func
    def main(X: T.Tensor((N * 8,), "float32"), Y: T.Tensor((512,), "float32")):
        with T.Kernel(4) as bx:
            x = T.alloc_shared((128,), "float32")
            with T.SimtVF(threads=32):
                T.fill(x, 2.5)
            T.copy(X[bx * 128 : bx * 128 + 128], x)
            with T.SimtVF(threads=32):
                for i in T.Parallel(128):
                    x[i] = T.round(x[i])
            T.copy(x, Y[bx * 128 : bx * 128 + 128])

    return main
"""


def simulated(write, text, name, arguments, **sizes):
    path = write(HEAD + text)
    function = runpy.run_path(str(path))[name].get_tir(**sizes)
    return simulate(function, arguments, Mode(), str(path))


def test_each_vector_core_takes_half_of_a_product_that_keeps_float32_whole(write):
    a, b, c = normal(40, 24), normal(24, 32, seed=1), zeros(40, 32)
    simulated(write, PRODUCT, "product", {"A": a, "B": b, "C": c}, M=40, K=24)
    assert_allclose(c, 2 * a.astype(float) @ b, atol=1e-5)


def test_the_second_vector_core_gets_nothing_from_a_plain_copy(write):
    text = PRODUCT.replace("dual_copy", "copy").replace("(16, N)", "(32, N)")
    c = zeros(32, 32)
    simulated(write, text, "product", {"A": normal(32, 32), "B": normal(32, 32), "C": c})
    assert np.isnan(c).all()


def test_a_transfer_leaves_what_lies_past_the_end_and_round_takes_ties_away(write):
    y = zeros(512)
    run = simulated(write, ROUNDED, "rounded", {"X": np.full(320, -0.5, np.float32), "Y": y})
    assert_array_equal(y, [-1] * 320 + [3] * 192)
    assert not run.trace.met_unspecified


def test_a_transfer_cannot_start_before_its_array(write):
    text = ROUNDED.replace("X[bx * 128 : bx * 128 + 128]", "X[bx * 128 - 8 : bx * 128 + 120]")
    with pytest.raises(Fault, match="starts before `X`"):
        simulated(write, text, "rounded", {"X": zeros(320), "Y": zeros(512)})


@pytest.mark.parametrize("text", [PRODUCT, ROUNDED], ids=["product", "rounded"])
def test_it_translates_for_a_gpu(write, text):
    result = translate_file(write(HEAD + text), source="tilelang", target="triton", min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]


def test_only_a_file_that_imports_the_dialect_has_its_device_renamed(write):
    host = 'DEVICE = "npu"\n'
    moved = convert(write("import torch_npu\n" + HEAD + host + PRODUCT), "tilelang", "triton").text
    assert 'DEVICE = "cuda"' in moved
    assert "torch_npu" not in moved
    on_gpu = (Path(__file__).parents[1] / "corpus" / "tilelang" / "rms_norm.py").read_text()
    assert host in convert(write(f"{on_gpu}{host}# See tilelang.ascend.language.\n"), "tilelang", "triton").text


@pytest.mark.parametrize(
    "statement",
    ["T.simd.vsts(x[0], T.simd.vld(x[0]))", "T.set_atomic('add', 'float32')", "x[T.get_thread_binding()] = 0"],
)
def test_what_is_not_tile_level_is_refused_at_its_line(write, statement):
    text = HEAD + ROUNDED.replace("T.fill(x, 2.5)", statement)
    with pytest.raises(Refusal) as refusal:
        convert(write(text), "tilelang", "triton")
    (found,) = refusal.value.diagnostics
    assert found.code == "T109" and statement in text.splitlines()[found.location.line - 1]
