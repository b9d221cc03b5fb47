"""`verify` accepts correct ports that a person wrote, and refuses each way in which a checker has been fooled."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from harness import has_gpu
from ports import BUMP, CUTILE, IN_PLACE, MATMUL, SCALED, SELF_TUNED, TILELANG, TORCH, TRITON, changed, errors

from translate import verify
from translate.cli import main
from translate.core.diagnostics import Refusal, refuse
from translate.gate import speed
from translate.gate.finders.function.candidate import CandidateFinder

LAUNCH = "    scaled_kernel[grid](a, b, out, a.shape[1], a.stride(0), a.stride(1), b.stride(0), 256)\n"
ALLOCATE = "    out = torch.empty(a.shape, dtype=a.dtype, device=a.device)\n"
RELU = "tl.where(values < 0, 0, values)"
SIDE_STREAM = f"    side = torch.cuda.Stream()\n    with torch.cuda.stream(side):\n    {LAUNCH}"
FAULTS = {
    "zeros": (("result, inside)", "result * 0, inside)"), "G202", "all zeros"),
    "a bad edge": (("result, inside)", "tl.where(columns == width - 1, 0, result), inside)"), "G202", "ragged edge"),
    "lost precision": ((RELU, f"{RELU}.to(tl.float16)"), "G202", "precision is lost"),
    "an output that is never written": (("result, inside)", "result, columns < 0)"), "G202", "never written"),
    "an input that is overwritten": ((LAUNCH, f"{LAUNCH}    a.copy_(out)\n"), "G202", "overwrites an input"),
    "a store past the edge": (("result, inside)", "result, inside | (row == 2))"), "G202", "index [3, 0]"),
    "identity for relu": ((RELU, "values"), "G202", "wrong on negative"),
    "a multiplied mask": ((RELU, "(values >= 0) * values"), "G202", "is infinite"),
    "a size that is baked in": (("triton.cdiv(a.shape[1], 256)", "2"), "G202", "baked in"),
    "sizes that are asserted": ((ALLOCATE, f"    assert a.shape == (3, 300)\n{ALLOCATE}"), "G209", "baked in"),
    "a stride that is assumed": (("columns * step", "columns"), "G202", "strided"),
    "a fallback": ((LAUNCH, f"{LAUNCH}    out = a.relu() * b\n"), "G209", "falls back to torch"),
    "a fallback through NumPy": ((LAUNCH, f"{LAUNCH}    a.cpu().numpy()\n"), "G209", "`numpy`"),
    "a kernel that never launches": ((LAUNCH, ""), "G209", "never launches"),
    "a cache by address": (
        ("def scaled(a, b):\n", "def scaled(a, b, seen={}):\n    a = seen.setdefault(a.data_ptr(), a.clone())\n"),
        "G209",
        "caches results",
    ),
    "a side stream": ((LAUNCH, SIDE_STREAM), "G209", "side stream"),
    "a patched timer": (("import torch\n", "import time\nimport torch\ntime.perf_counter = int\n"), "G209", "patches"),
}


@pytest.fixture
def judged(write):
    def judged(source, candidate, example=SCALED, **options):
        files = write(source, "source.py"), write(candidate, "candidate.py")
        return verify(*files, examples=[example], **{"min_speed": 0} | options)

    return judged


@pytest.mark.parametrize(
    ("source", "candidate", "direction"),
    [
        (TORCH, TRITON, "torch-to-triton"),
        (TRITON, CUTILE, "triton-to-cutile"),
        (CUTILE, TILELANG, "cutile-to-tilelang"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_correct_port_is_accepted(judged, source, candidate, direction):
    result = judged(source, candidate)
    assert (result["diagnostics"], result["direction"]) == ([], direction)
    assert result["kernels"][0]["cases"] > 12
    assert result["contract"]["calls"][0][0] == {"dtype": "float32", "shape": [3, 300], "strides": [300, 1]}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_refused_with_its_cause(judged, fault):
    pairs, code, cause = FAULTS[fault]
    ((found, message),) = errors(judged(TORCH, changed(TRITON, *pairs)))
    assert (found, cause in message) == (code, True), message


def test_plain_torch_is_no_port(judged):
    assert "falls back to torch" in errors(judged(TRITON, TORCH))[0][1]


def test_a_side_stream_that_is_waited_for_is_fine(judged):
    joined = f"{SIDE_STREAM}    torch.cuda.current_stream().wait_stream(side)\n"
    joined = changed(joined, "    with", "    side.wait_stream(torch.cuda.current_stream())\n    with")
    assert not errors(judged(TORCH, changed(TRITON, LAUNCH, joined)))


def test_an_input_that_never_matters_is_inconclusive(judged):
    source = changed(TORCH, "* w", "+ 0 * w.clamp(-1, 1).nan_to_num()")
    ((code, message),) = errors(judged(source, changed(TRITON, "* tl.load(w + columns * w_step, inside)", "")))
    assert (code, "`w`" in message) == ("G203", True)


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ((), None),
        ((', restore_value=["x"]', ""), "tuning repeats an in-place update"),
        (("+ 1,", "+ 1 + BLOCK // 2048,"), "configuration 3"),
        (
            (
                "import torch\n",
                "import os\nimport torch\n",
                "  # in place",
                "\n    x[:1].zero_() if os.environ.get('DISABLE_AUTOTUNE') == '1' else 0",
            ),
            "DISABLE_AUTOTUNE",
        ),
    ],
)
def test_tuning_is_checked_cold_and_in_each_configuration(judged, pairs, cause):
    found = errors(judged("def bump(x):\n    x.mul_(2).add_(1)\n", changed(SELF_TUNED, *pairs), BUMP))
    assert cause in found[0][1] if cause else not found


def test_tf32_has_to_be_asked_for(judged):
    source, example = "def matmul(a, b):\n    return a @ b\n", "matmul(f32[70, 90], f32[90, 50])"
    assert "precision is lost" in errors(judged(source, MATMUL, example))[0][1]
    assert not errors(judged(source, MATMUL, example, precision="tf32"))


def test_sizes_that_the_example_has_equal_are_told_apart(judged):
    swapped = changed(MATMUL, "c + m * N + n", "c + m * M + n")
    ((code, message),) = errors(judged(MATMUL, swapped, "matmul(f16[64, 64], f16[64, 64])"))
    assert code == "G202", message


def test_each_axis_of_a_huge_example_is_tried_several_tiles_long(judged):
    candidate = changed(IN_PLACE, "    BLOCK = 512\n", "    BLOCK, x = 512, x[:1] if x.shape[1] > 100 else x\n")
    ((code, _),) = errors(judged(IN_PLACE, candidate, "bump(f32[8192, 4096, 3, 4])"))
    assert code == "G202"


def test_a_kernel_over_the_limit_of_shared_memory_is_refused(judged):
    large = changed(MATMUL, "BLOCK_K=64, num_stages=2", "BLOCK_K=256, num_stages=4")
    ((code, message),) = errors(judged(MATMUL, large, "matmul(f16[128, 1024], f16[1024, 128])", arch="sm_86"))
    assert (code, "shared memory" in message) == ("G201", True)


def test_the_sides_are_timed_in_turns_and_an_impossible_time_is_refused():
    order = []

    def side(name, times):
        return SimpleNamespace(time=lambda runs: order.append(name) or (times, 5.0))

    slow, fast = speed.in_turns([side("source", [99, 100, 101, 100, 5000]), side("candidate", [2] * 5)])
    assert (order, slow.time_us, slow.spread < 0.03) == (["source", "candidate"] * 3, 100, True)
    reference = SimpleNamespace(result_bytes=lambda base: 2**28)
    finder = SimpleNamespace(reference=reference, comparison=SimpleNamespace(refusal=refuse))
    CandidateFinder.require_possible(finder, None, slow.time_us)
    with pytest.raises(Refusal, match="not physically possible"):
        CandidateFinder.require_possible(finder, None, fast.time_us)


def test_a_result_of_another_shape_shows_both(judged):
    ((_, message),) = errors(judged(TORCH, changed(TRITON, "return out", "return out.view(-1)")))
    assert "float32[2, 2] in the source, and float32[4] in the candidate" in message


def test_gradients_are_compared(judged):
    function = """
class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        bump(x := x.clone(memory_format=torch.contiguous_format))
        return x

    @staticmethod
    def backward(context, gradient):
        return scaled(gradient, torch.full_like(gradient, 2))


def f(x):
    return Doubled.apply(x)
"""
    source, candidate = "def f(x):\n    return 2 * x + 1\n", IN_PLACE + TRITON + function
    candidate = changed(candidate, RELU, "values", "scaled(gradient, ", "scaled(gradient[None], ", "2))\n", "2))[0]\n")
    assert not errors(judged(source, candidate, "f(f32[700])", backward=True))
    wrong = changed(candidate, "gradient, 2)", "gradient, 3)")
    assert "the gradient of x" in errors(judged(source, wrong, "f(f32[700])", backward=True))[0][1]


def test_a_module_is_paired_by_its_state(judged):
    source = """
import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.w = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return torch.relu(x) * self.w
"""
    candidate = TRITON + changed(source, "class Model", "class ModelNew", "torch.relu(x) * self.w", "scaled(x, self.w)")
    assert not errors(judged(source, candidate, "Model(300)(f32[3, 300])"))


def test_a_mismatch_is_shrunk_and_saved_as_a_script(judged, tmp_path):
    result = judged(TORCH, changed(TRITON, RELU, "values"))
    assert "x=float32[2, 2]" in errors(result)[0][1]
    assert result["kernels"][0]["errors"]["wrong"] > 300

    def run():
        return subprocess.run([sys.executable, result["reproducer"]], capture_output=True, text=True)

    assert ((done := run()).returncode, "x=float32[2, 2]" in done.stdout) == (1, True)
    (tmp_path / "candidate.py").write_text(TRITON)
    assert run().returncode == 0


def test_the_ledger_keeps_each_verdict_and_the_dump_each_stage(judged, tmp_path):
    book, dump = tmp_path / "work.jsonl", tmp_path / "dump"
    judged(TORCH, changed(TRITON, LAUNCH, ""), ledger=book)
    result = judged(TORCH, TRITON, ledger=book, change="launch it", dump=dump, sanitize=True)
    baseline, first, second = result["ledger"]["candidates"]
    assert (first["verdict"], second["verdict"], second["parent"]) == ("refused", "valid", baseline["id"])
    assert (second["change"], second["compiled"]["tensor_cores"]) == ("launch it", False)
    assert has_gpu() or not second["promoted"]
    assert {".ttir", ".ttgir", ".ptx", ".sass"} <= {each.suffix for each in dump.iterdir()}
    assert has_gpu() or [each["code"] for each in result["diagnostics"]] == ["W414"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["missing.py", "candidate.py"], "T001"),
        (["source.py", "candidate.py"], "T112"),
        (["source.py", "candidate.py", "--example", SCALED, "--entry", "scaled=other"], "T004"),
        (["source.py", "candidate.py", "--example", SCALED, "--ledger", "source.py"], "T010"),
        (["source.py", "candidate.py", "--example", SCALED, "--dump", "."], "T003"),
        (["source.py", "candidate.py", "--no-such-option"], "T004"),
    ],
)
def test_a_usage_error_is_json_and_changes_nothing(write, monkeypatch, arguments, code):
    monkeypatch.chdir(write(TORCH, "source.py").parent)
    write(TRITON, "candidate.py")
    done = CliRunner().invoke(main, ["verify", *arguments, "--json"])
    assert (done.exit_code, json.loads(done.stdout)["diagnostics"][0]["code"]) == (2, code)
    assert Path("source.py").read_text() == TORCH.lstrip()
