"""The TileLang front end. Its outputs run, and are compared with torch."""

import re
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from translate import analyze, translate_file, translate_folder
from translate.core.failure import Failure

FORMS = Path(__file__).with_name("tilelang_forms.py")
KERNEL = """
import tilelang
import tilelang.language as T

@tilelang.jit(out_idx=[-1])
def scale(N, block=32):
    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            x = T.alloc_fragment((block,), "float32")
            T.copy(X[bx * block], x)
            EXTRA
            T.copy(x, Y[bx * block])

    return main
"""


@pytest.mark.parametrize("form", re.findall(r"def (try_\w+)", FORMS.read_text()))
def test_a_form_computes_what_torch_does(pair, form):
    got, want = pair.evaluate(f"{form}()")
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_the_profiler_times_and_compares(pair):
    assert pair.evaluate("profile_against(2)")[0] > 0
    with pytest.raises(Failure, match="elements differ"):
        pair.evaluate("profile_against(3)")


def test_a_tensor_of_another_shape_is_rejected(pair):
    with pytest.raises(Failure, match=r"expected torch.float32\[8, 8\]"):
        pair.evaluate("unpack(8)(f32[4, 8])")


def test_the_output_needs_no_tilelang_and_keeps_the_words(pair):
    assert not re.search(r"(?<![\w.])T\.|import tilelang|from tilelang", pair.text)
    assert "def product(M, N, K, block_M=32, block_N=48, block_K=16, turned=False):" in pair.text
    assert "The columns come in tiles that are no power of two." in pair.text


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("x[T.get_thread_binding()] = 0", "differs by thread"),
        ("x[0] = T.match_any_sync(x[0])", "which lanes are running"),
        ("T.cluster_sync()", "barrier"),
        ('T.call_extern("float32", "f", x[0])', "inline PTX or C"),
    ],
)
def test_thread_level_code_is_refused_at_its_line(write, line, what):
    result = translate_file(write(KERNEL.replace("EXTRA", line)), source="tilelang", target="triton")
    (error,) = result["diagnostics"]
    assert (error["code"], error["text"].strip(), result["output"]) == ("T109", line, None)
    assert what in error["message"]


def test_analyze_finds_the_language_and_counts_thread_level_kernels_apart(write, tmp_path):
    write(KERNEL.replace("EXTRA", "pass"), "plain.py")
    write(KERNEL.replace("EXTRA", "T.cluster_sync()"), "threads.py")
    on_ascend = KERNEL.replace("tilelang.language", "tilelang.ascend.language")
    write(on_ascend.replace("EXTRA", "T.simd.pset(32)"), "ascend.py")
    write(KERNEL.replace("EXTRA", "T.no_such_op(x)"), "unknown.py")
    result = analyze(tmp_path, jobs=1)
    counts = [result["totals"][key] for key in ("kernels", "kernels_that_translate", "kernels_not_tile_level")]
    assert (result["direction"], counts) == ("tilelang-to-triton", [4, 1, 2])


def test_an_example_shows_that_a_tile_is_no_power_of_two(write):
    path = write(KERNEL.replace("EXTRA", "T.cumsum(x, reverse=True)"))
    result = translate_file(path, source="tilelang", examples=["scale(50, 24)(f32[50])"], min_speed=0)
    assert (result["exit_code"], result["kernels"][0]["example_cases"]) == (0, 1)


@pytest.mark.parametrize("target", ["triton", "cutile"])
def test_a_folder_shares_its_support_code_and_detaches_what_is_refused(write, tmp_path, target):
    write("", "src/pack/__init__.py")
    write(FORMS.with_name("tilelang_macros.py").read_text(), "src/pack/macros.py")
    write("from .macros import softplus" + KERNEL.replace("EXTRA", "x[1] = softplus(x[0])"), "src/pack/first.py")
    write(KERNEL.replace("EXTRA", "T.cluster_sync()"), "src/pack/second.py")
    options = {"source": "tilelang", "target": target, "detach": True, "jobs": 1, "min_speed": 0}
    result = translate_folder(tmp_path / "src", output=tmp_path / "out", **options)
    statuses = {Path(file["source"]).stem: file["status"].removesuffix("_untimed") for file in result["files"]}
    assert statuses == {"first": "passed", "macros": "rewritten", "second": "refused"}
    assert (result["import_check"], len(result["support"])) == ("passed", 1)
    assert "class Program" not in (tmp_path / "out/pack/first.py").read_text()
