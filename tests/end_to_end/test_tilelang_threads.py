"""Thread-level TileLang. The source and its translations each run, and are compared with torch."""

import contextlib
import re
from pathlib import Path

import pytest
from harness import Pair
from numpy.testing import assert_allclose

from translate import translate_file
from translate.core.diagnostics import Refusal

FORMS = Path(__file__).with_name("tilelang_threads.py")
NAMES = re.findall(r"def (try_\w+)", FORMS.read_text())


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("form", NAMES)
def test_a_form_computes_what_torch_does(pair, form, side):
    got, want = pair.evaluate(f"{form}()", side)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_what_is_kept_across_a_grid_barrier_survives_a_write_to_its_tensor(pair):
    assert_allclose(*pair.evaluate("shares_with_the_sums_over_the_input()", "target"), rtol=1e-4)


def test_a_threads_independent_loop_leaves_no_loop(pair):
    kernel = pair.text[pair.text.index("def _row_products_kernel") : pair.text.index("def row_products_kernel")]
    assert len(re.findall(r"^\s+for ", kernel, re.MULTILINE)) == 1


def test_a_buffer_that_moves_to_global_memory_gets_a_warning_at_its_line():
    result = translate_file(FORMS, source="tilelang", target="triton", draft=True)
    lines = [
        FORMS.read_text().splitlines()[each["line"] - 1] for each in result["diagnostics"] if each["code"] == "W422"
    ]
    assert lines
    assert all("T.alloc_shared" in line for line in lines)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("full[slot], k // stages & 1)", "full[slot], (k // stages + 1) & 1)", "order written"),
        ("free[slot], (k // stages + 1) % 2)", "free[slot], k // stages % 2)", "order written"),
        ("T.mbarrier_arrive(free[slot])", "T.mbarrier_arrive(free[(k + 1) % stages])", "order written"),
        ("free = T.alloc_barrier([128] * stages)", "free = T.alloc_barrier(256)", "all its arrivals"),
        (
            "with T.ws(0):\n                T.copy(total",
            "with T.ws(1):\n                T.copy(total",
            "one role writes",
        ),
        ("T.wait_wgmma(0)", "T.sync_threads()", "only some of the threads meet"),
        ("T.copy(X[block, :], row)", "T.copy(Y[block, :], row)", "kept across this barrier"),
        ("used[step % stages], (step // stages & 1) ^ 1)", "used[step % stages], step // stages & 1)", "order written"),
        ("T.get_thread_binding() < 32:", "T.get_thread_binding() % 2 == 0:", "differs by thread"),
        ("T.shfl_xor(x, 5)", "T.shfl_xor(x, 5, 32, 0xFFFF)", "some of a warp's lanes"),
        ("T.shfl_down(x, 3, 8)", "T.shfl_down(x, 3, 64)", "only 32 lanes"),
        ("four[k] = X[block", "four[k] += X[block", "from one parallel iteration to the next"),
        ("count += 1", "break", "only some of the threads take this jump"),
        ("lambda a, b: a + b", "lambda a, b: a * b", "a sum, a maximum or a minimum"),
    ],
)
def test_what_cannot_be_lifted_is_refused_in_its_kernel(write, old, new, why):
    text = FORMS.read_text()
    assert text.count(old) == 1
    factory = next(each for each in text.split("@tilelang.jit") if old in each).partition("\ndef try_")[0]
    path = write(text[: text.index("@tilelang.jit")] + "@tilelang.jit" + factory.replace(old, new))
    result = translate_file(path, source="tilelang", target="triton")
    errors = [each for each in result["diagnostics"] if each["severity"] == "error"]
    assert result["output"] is None
    assert any(each["code"] == "T109" and why in each["message"] and each["line"] for each in errors), errors


@pytest.mark.parametrize(
    ("kernel", "old", "new"),
    [
        ("exchanges", "^ 5", "^ 4"),
        ("histogram", "tl.debug_barrier()", "pass"),
        ("block_maxima", "64 >> level", "32 >> level"),
    ],
)
def test_the_gate_catches_a_fault_in_a_lifted_kernel(tmp_path, kernel, old, new):
    def plant(text):
        start, end = text.index(f"def _{kernel}_kernel"), text.index(f"def {kernel}_kernel")
        assert old in text[start:end]
        return text[:start] + text[start:end].replace(old, new) + text[end:]

    with contextlib.closing(Pair(FORMS, tmp_path, plant, "triton", source="tilelang", examples=("",))) as pair:
        place = next(n for n, facts in enumerate(pair.job.kernels) if facts.route[0] == kernel)
        with pytest.raises(Refusal, match=r"differ|barrier"):
            pair.validate("main", place)
