"""`--assume` narrows the gate's cases to the user's calls, and is recorded wherever the verdict is."""

import runpy
from dataclasses import replace

import pytest
from ports import MATMUL, SCALED, TORCH, TRITON, changed, errors

from translate import translate_file, verify
from translate.checking import judging
from translate.compiler.convert import convert
from translate.core import assumptions
from translate.core.assumptions import Assumptions
from translate.core.options import Options, settings_for
from translate.gate.finders.function import size_names

PRODUCT = "def matmul(x, y):\n    return x @ y\n"
WHOLE_TILES = changed(MATMUL, "(m < M) & (k[None, :] < K)", "m < M", "(k[:, None] < K) & (n < N)", "n < N")
EXAMPLE = "matmul(f16[70, 128], f16[128, 50])"
KERNEL = """
import cuda.tile as ct


@ct.kernel
def scale(x, out):
    ct.store(out, (ct.bid(0),), 7 * ct.load(x, (ct.bid(0),), (16,), padding_mode=ct.PaddingMode.ZERO))
"""
FACTORY = """
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def double(N=256):
    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        with T.Kernel(T.ceildiv(N, 32), threads=32) as block:
            for i in T.Parallel(32):
                Y[block * 32 + i] = 2 * X[block * 32 + i]

    return main
"""


@pytest.fixture
def judged(write):
    def judged(source, candidate, example, **options):
        files = write(source, "source.py"), write(candidate, "candidate.py")
        return verify(*files, examples=[example], min_speed=0, **options)

    return judged


def test_a_nan_may_become_a_number_only_if_inputs_are_finite(judged, tmp_path):
    candidate, book = changed(TRITON, "tl.where(values < 0, 0, values)", "tl.maximum(values, 0)"), tmp_path / "l.jsonl"
    (refusal,) = judged(TORCH, candidate, SCALED)["diagnostics"]
    assert (refusal["code"], "--assume finite" in refusal["advice"]) == ("G202", True)
    result = judged(TORCH, candidate, SCALED, assume=["finite"], ledger=book)
    assert (result["diagnostics"], result["checked"]["assume"]) == ([], ["finite"])
    assert "finite" in book.read_text()


@pytest.mark.parametrize(
    ("assume", "codes"),
    [
        ([], ["G202"]),
        (["K % 64 == 0"], []),
        (["x.shape[1] % 32 == 0"], ["G202"]),
        (["K % 256 == 0"], ["T004"]),
        (["depth % 64 == 0"], ["T004"]),
    ],
)
def test_cases_meet_a_condition_and_no_more(judged, assume, codes):
    assert [code for code, _ in errors(judged(PRODUCT, WHOLE_TILES, EXAMPLE, assume=assume))] == codes


def test_a_mismatch_is_shrunk_within_the_conditions_and_saved_with_them(judged):
    wrong = changed(WHOLE_TILES, "N + n, total", "N + n, -total")
    result = judged(PRODUCT, wrong, EXAMPLE, assume=["K % 64 == 0"])
    assert "x=float16[2, 64]" in errors(result)[0][1]
    assert runpy.run_path(result["reproducer"])["CASE"]["options"]["assume"] == ("K % 64 == 0",)


def test_a_kernels_cases_meet_a_condition(write):
    file = write(KERNEL, "scale.py")
    assume = ["len(x) % 48 == 0"]
    draft = convert(file, "cutile", "triton", assume=assume)
    wrong = replace(draft, text=changed(draft.text, " 7 * ", " (7 + x_shape[0] % 48) * "))
    assert not errors(judging.judge(file, wrong, Options(min_speed=0, assume=assume)))


@pytest.mark.parametrize("assumption", ["contiguous", "aligned", "len(x) % 16 == 0"])
def test_a_translation_has_to_check_what_is_assumed(write, assumption):
    file = write(KERNEL, "scale.py")
    unchecked = convert(file, "cutile", "triton")
    ((code, message),) = errors(judging.judge(file, unchecked, Options(min_speed=0, assume=[assumption])))
    assert (code, f"does not check --assume {assumption!r}" in message) == ("G202", True)


@pytest.mark.parametrize(
    ("assume", "example", "codes"),
    [
        ([], EXAMPLE, ["G202"]),
        (["aligned"], "matmul(f16[70, 128], f16[128, 56])", []),
        (["aligned"], EXAMPLE, ["T004"]),
    ],
)
def test_a_candidates_cases_have_aligned_rows(judged, assume, example, codes):
    whole_vectors = changed(MATMUL, "(k[None, :] < K)", "(k[None, :] < K // 8 * 8)")
    assert [code for code, _ in errors(judged(PRODUCT, whole_vectors, example, assume=assume))] == codes


def test_a_factorys_cases_meet_a_condition_and_the_header_has_it(write, tmp_path):
    given = {"source": "tilelang", "output": tmp_path / "out.py", "min_speed": 0, "assume": ["N % 64 == 0", "finite"]}
    given["assume"] += ["contiguous", "aligned"]
    assert not errors(translate_file(write(FACTORY, "double.py"), **given))
    assert "N % 64 == 0; finite; contiguous; aligned." in (tmp_path / "out.py").read_text()


def test_assumptions_add_up_from_the_settings(write):
    write('[tool.translate]\nassume = ["finite"]\nfiles."a.py".assume = ["K > 1"]', "pyproject.toml")
    file = write("", "a.py")
    assert settings_for(file, assume="N > 1").for_file(file).assume == ("finite", "N > 1", "K > 1")


@pytest.mark.parametrize(
    "text", ["", "K", "nan", "K = 1", "open('f') == 1", "x.sum() == 0", "K == 'a'", "[n for n in x] == 1", "K >\n1"]
)
def test_only_arithmetic_is_read(text):
    assert not assumptions.is_readable(text)


def test_a_condition_is_evaluated_within_bounds():
    texts = ["x.size(-1) in (8, 16) and not K & 1", "0 < x.numel() <= 2**4", "9**9**9 > K", "K % 0 == 1"]
    assert Assumptions(texts).answers({"x.shape": (3, 8), "K": 4}) == {texts[0]: True, texts[1]: False}


def test_names_come_from_what_the_host_code_unpacks():
    lines = ["def f(a):", " a = a.contiguous()", " *_, K = a.shape", " a = a.view(-1)", " N = a.shape[0]"]
    sizes = size_names.with_unpacked({"x.shape": (2, 3, 5)}, ["x"], [size_names.entry_in(lines, "f")])
    assert sizes == {"x.shape": (2, 3, 5), "a.shape": (2, 3, 5), "K": 5}
