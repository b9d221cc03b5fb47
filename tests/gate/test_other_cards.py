"""A TileLang source that uses one card's instructions is checked for another by simulation, and the verdict says so."""

from pathlib import Path

import pytest
import tilelang.language as T

from translate import translate_file
from translate.core.failure import Failure
from translate.gate import example_runs
from translate.gate.toolkits.tilelang import instructions
from translate.workers.worker import Answer

SOURCE = """
    import tilelang
    import tilelang.language as T


    @tilelang.jit(out_idx=[2])
    def matmul(M=256, N=256, K=128):
        @T.prim_func
        def product(A: T.Tensor((M, K), T.float16), B: T.Tensor((N, K), T.float16), C: T.Tensor((M, N), T.float32)):
            with T.Kernel(T.ceildiv(M, 128), T.ceildiv(N, 128), threads=128) as (row, column):
                a = T.alloc_shared((128, 64), T.float16)
                b = T.alloc_shared((128, 64), T.float16)
                total = T.alloc_tmem((128, 128), T.float32)
                done = T.alloc_barrier(1)
                c = T.alloc_fragment((128, 128), T.float32)
                for k in T.serial(T.ceildiv(K, 64)):
                    T.copy(A[row * 128, k * 64], a)
                    T.copy(B[column * 128, k * 64], b)
                    T.tcgen05_gemm(a, b, total, transpose_B=True, mbar=done, clear_accum=k == 0)
                    T.mbarrier_wait_parity(done, k % 2)
                T.copy(total, c)
                T.copy(c, C[row * 128, column * 128])

        return product
"""
NOTE = "The source of product was only simulated: sm_86 has no tcgen05 or tensor memory."


def test_the_header_says_that_the_source_was_only_simulated(write):
    path = write(SOURCE)
    for is_cached in (False, True):
        result = translate_file(path, source="tilelang", target="triton", arch="sm_86", overwrite=True)
        assert result["status"] == "passed_untimed", result["diagnostics"]
        assert result["kernels"][0]["cached"] == is_cached
        assert NOTE in Path(result["output"]).read_text().splitlines()[2]


def program(multiply):
    @T.prim_func
    def kernel(x: T.Tensor((64, 64), "float16")):
        with T.Kernel(1, threads=128):
            a, c = T.alloc_shared((64, 64), "float16"), T.alloc_fragment((64, 64), "float32")
            multiply(a, a, c)

    return kernel


@pytest.mark.parametrize("arch", ["sm_80", "sm_100", "sm_120", "gfx942"])
def test_a_source_is_lowered_for_a_card_that_has_its_instructions(arch):
    assert instructions.card_for(program(T.gemm), arch) == arch
    assert instructions.card_for(program(T.wgmma_gemm), arch) == "sm_90"


def test_an_example_is_left_to_the_simulators_where_the_gpu_lacks_them():
    instructions.require(program(T.wgmma_gemm), "sm_90")
    with pytest.raises(Failure, match="it uses wgmma, which sm_100 lacks"):
        instructions.require(program(T.wgmma_gemm), "sm_100")
    on_gpu = Answer(lambda: instructions.require(program(T.wgmma_gemm), "sm_100"))
    assert example_runs._results(on_gpu, may_need_gpu=False) is None
