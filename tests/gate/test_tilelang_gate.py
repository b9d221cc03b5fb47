"""The gate refuses a wrong translation of a TileLang source, with inputs of its own making.

A fault is planted by translating a changed copy of the source, and judging that against the original.
"""

import sys
from dataclasses import replace

import pytest

from translate import translate_file
from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.options import Options

IMPORTS = "import tilelang\nimport tilelang.language as T\nimport torch\n"
ROWS = """
@tilelang.jit(out_idx=[-1])
def shifted(M, N, block_M=32, block_N=32, relu=False, scale=0.5, dtype="float16"):
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Rows: T.Tensor((M,), "int32"), Y: T.Tensor((M, N), dtype)):
        with T.Kernel(T.ceildiv(M, block_M), T.ceildiv(N, block_N), threads=128) as (bx, by):
            x = T.alloc_fragment((block_M, block_N), "float32")
            top = T.alloc_fragment((block_M,), "float32")
            for i, j in T.Parallel(block_M, block_N):
                x[i, j] = T.if_then_else(by * block_N + j < N, X[Rows[bx * block_M + i], by * block_N + j], -9.0)
            T.reduce_max(x, top, dim=1)
            for i, j in T.Parallel(block_M, block_N):
                x[i, j] = (x[i, j] - top[i] + 1) * scale
            if relu:
                for i, j in T.Parallel(block_M, block_N):
                    x[i, j] = T.max(x[i, j], 0.0)
            T.copy(x, Y[bx * block_M, by * block_N])

    return main


def run(x):
    return shifted(*x.shape)(x, torch.arange(len(x), dtype=torch.int32, device=x.device).flip(0))
"""
TWO_LAUNCHES = """
@tilelang.jit
def doubled(X, Y, Total, block=32):
    M, pitch = T.dynamic("M"), T.dynamic("pitch")
    X: T.StridedTensor((M, 8), (pitch, 1), T.float32)
    Y: T.Tensor((M, 8), T.float32)
    Total: T.Tensor((8,), T.float32)
    with T.Kernel(T.ceildiv(M, block), threads=32) as bx:
        for i, j in T.Parallel(block, 8):
            Y[bx * block + i, j] = 2 * X[bx * block + i, j]
    with T.Kernel(T.ceildiv(M, block), threads=32) as bx:
        y = T.alloc_fragment((block, 8), T.float32)
        part = T.alloc_fragment((8,), T.float32)
        T.copy(Y[bx * block, 0], y)
        T.reduce_sum(y, part, dim=0)
        for j in T.Parallel(8):
            T.atomic_add(Total[j], part[j])
"""
PICKY = """
@tilelang.jit(out_idx=[-1])
def negated(N, key):
    assert key * key % 1000 == 361

    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        with T.Kernel(T.ceildiv(N, 32), threads=32) as bx:
            for i in T.Parallel(32):
                Y[bx * 32 + i] = key - X[bx * 32 + i]

    return main
"""
SOFTMAX = """
@tilelang.jit(out_idx=[-1])
def softmax(M):
    @T.prim_func
    def main(X: T.Tensor((M, 32), "float32"), Y: T.Tensor((M, 32), "float32")):
        with T.Kernel(T.ceildiv(M, 16), threads=32) as bx:
            x, top, total = (
                T.alloc_fragment((16, 32), "float32"),
                T.alloc_fragment((16,), "float32"),
                T.alloc_fragment((16,), "float32"),
            )
            T.copy(X[bx * 16, 0], x)
            T.fill(top, -T.infinity("float32"))
            T.reduce_max(x, top, dim=1, clear=False)
            for i, j in T.Parallel(16, 32):
                x[i, j] = T.exp(x[i, j] - top[i])
            T.reduce_sum(x, total, dim=1)
            for i, j in T.Parallel(16, 32):
                Y[bx * 16 + i, j] = x[i, j] / total[i]

    return main
"""
FACTORS = """
@T.macro
def scaled(value, factor):
    return value * factor


@tilelang.jit
def blended(N=64, low=0.5, high=0.5):
    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32"), a: T.float32, b: T.float32):
        with T.Kernel(1, threads=64):
            for i in T.Parallel(N):
                Y[i] = scaled(X[i] + low, a) + scaled(X[i] * high, b)

    return main
"""
FAULTS = {
    "a maximum that starts at zero": (SOFTMAX, '-T.infinity("float32")', "0", "differ"),
    "a lost mask": (ROWS, "by * block_N + j < N", "by * block_N + j < N + block_N", "differ"),
    "a grid that leaves out the last tile": (ROWS, "T.ceildiv(M, block_M)", "max(M // block_M, 1)", "differ"),
    "one tile size for another that equals it": (ROWS, "Rows[bx * block_M", "Rows[bx * block_N", "differ"),
    "indices that are ignored": (ROWS, "Rows[bx * block_M + i]", "bx * block_M + i", "differ"),
    "a fault behind a switch that is off": (ROWS, "T.max(x[i, j], 0.0)", "T.min(x[i, j], 0.0)", "differ"),
    "another default": (ROWS, "scale=0.5", "scale=0.25", "differ"),
    "one float of a call for another": (FACTORS, "high, b)", "high, a)", "differ"),
    "one float for another that equals it": (FACTORS, "X[i] * high", "X[i] * low", "differ"),
    "a baked-in dtype": (ROWS, "Y: T.Tensor((M, N), dtype)", 'Y: T.Tensor((M, N), "float16")', "returns"),
    "a store for an atomic": (TWO_LAUNCHES, "T.atomic_add(Total[j], part[j])", "Total[j] = part[j]", "differ"),
}


def errors(result):
    return [(each["code"], each["message"]) for each in result["diagnostics"] if each["severity"] == "error"]


def translated(path, target="triton", **options):
    return translate_file(path, source="tilelang", target=target, min_speed=0, **options)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(write, fault):
    text, old, new, causes = FAULTS[fault]
    assert text.count(old) == 1
    draft = convert(write(IMPORTS + text.replace(old, new)), "tilelang", "triton")
    verdict = judging.judge(write(IMPORTS + text), draft, Options(source="tilelang", target="triton"))
    ((code, message),) = errors(verdict)
    assert code in ("G201", "G202")
    assert any(cause in message.partition("\n")[0] for cause in causes.split("|"))


def test_a_stride_that_is_taken_as_packed_is_caught(write):
    """It is planted in the translation, which reads the real strides whatever the source declares."""
    draft = convert(path := write(IMPORTS + TWO_LAUNCHES), "tilelang", "triton")
    wrong = replace(draft, text=draft.text.replace("X_stride[0]", "8"))
    ((code, message),) = errors(judging.judge(path, wrong, Options(source="tilelang", target="triton")))
    assert code == "G202"
    assert "strides (11, 1)" in message


def test_the_same_sources_pass_when_nothing_is_planted(write):
    result = translated(write(IMPORTS + ROWS + TWO_LAUNCHES), examples=["run(f16[40, 50])"])
    assert not errors(result)
    assert [kernel["example_cases"] for kernel in result["kernels"]] == [1, 0]
    assert result["checked"]["host_code_run"]


def test_a_factory_that_takes_no_guess_is_inconclusive(write):
    result = translated(write(IMPORTS + PICKY))
    assert [code for code, _ in errors(result)] == ["G203"]
    assert result["output"] is None


def test_arguments_come_from_the_script_which_changes_nothing(write, tmp_path):
    trace = tmp_path / "trace"
    script = f"""
if __name__ == "__main__":
    import a_missing_library
    open({str(trace)!r}, "w").close()
    negated(2**28, 2731)(torch.randn(2**28, device="cuda"))
"""
    assert not errors(translated(write(IMPORTS + PICKY + script)))
    assert not trace.exists()


def test_arguments_come_from_a_command(write):
    user = write("import kernels, torch\nkernels.negated(50, 5731)(torch.randn(50, device='cuda'))", "tests/use.py")
    path = write(IMPORTS + PICKY)
    result = translated(path, run=f"cd {path.parent} && {sys.executable} -m tests.{user.stem}")
    assert not errors(result)
    assert result["kernels"][0]["example_cases"] == 1


def test_numbers_that_a_macro_gives_one_name_are_told_apart(write):
    assert errors(translated(write(IMPORTS + FACTORS))) == []


def test_a_float32_product_is_no_lost_cast(write):
    """TileLang cuts its operands to tfloat32, and the translation rounds them."""
    source = """
@tilelang.jit(out_idx=[-1])
def product(N=32):
    @T.prim_func
    def main(A: T.Tensor((N, N), "float32"), B: T.Tensor((N, N), "float32"), C: T.Tensor((N, N), "float32")):
        with T.Kernel(1, threads=32):
            a, b = T.alloc_shared((32, 32), "float32"), T.alloc_shared((32, 32), "float32")
            total = T.alloc_fragment((32, 32), "float32")
            T.copy(A[0, 0], a)
            T.copy(B[0, 0], b)
            T.clear(total)
            T.gemm(a, b, total)
            T.copy(total, C[0, 0])

    return main
"""
    assert translate_file(write(IMPORTS + source), source="tilelang", min_speed=0)["exit_code"] == 0
