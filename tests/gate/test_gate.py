"""The gate catches planted faults with its own inputs, and does not pass what it has not tested."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from harness import Pair

from translate import translate_file
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate import in_worker, speed, toolkits
from translate.gate.compare import SIMULATED, allowance
from translate.gate.machine_code import Binary
from translate.workers import remote
from translate.workers.loading import Subject
from translate.workers.worker import Worker

EXAMPLES = Path(__file__).parents[2] / "examples"
SOFTMAX = """
import math

import cuda.tile as ct


@ct.kernel
def softmax(x, out, counts, TILE: ct.Constant[int]):
    row = ct.bid(0)
    v = ct.load(x, (row, 0), (1, TILE), padding_mode=ct.PaddingMode.NEG_INF).astype(ct.float32)
    e = ct.exp(v - ct.max(v))
    ct.store(out, (row, 0), (e / ct.sum(e)).astype(out.dtype))
    ct.atomic_add(counts, row, ct.sum(v > -math.inf) // -3)
"""
MIRROR = """
import cuda.tile as ct


@ct.kernel
def mirror(x, out, TILE: ct.Constant[int]):
    lanes = ct.arange(TILE, dtype=ct.int32)
    ct.scatter(x, (ct.bid(0), lanes), 2 * ct.gather(x, (ct.bid(0), lanes)))
    ct.scatter(out, (ct.bid(0), lanes), ct.gather(x, (ct.bid(0), TILE - 1 - lanes)))
"""
LAUNCH = "_softmax[grid]("
FAULTS = {
    "zeros in place of small values": (SOFTMAX, "(e / tl.sum(e))", "(e * 0)", "differ"),
    "a bad edge": (SOFTMAX, "offs[None, :] < out_shape[1]", "offs[None, :] < out_shape[1] - 1", "differ"),
    "a store past a view": (SOFTMAX, "offs[None, :] < out_shape[1]", "offs[None, :] <= out_shape[1]", "outside"),
    "wrong padding": (SOFTMAX, 'other=float("-inf")', "other=0.0", "differ"),
    "lost precision": (
        SOFTMAX,
        "tl.exp(v - tl.max(v))",
        "tl.exp(v - tl.max(v)).to(tl.float16).to(tl.float32)",
        "differ",
    ),
    "truncating division": (SOFTMAX, "a // b - ((rest != 0) & ((rest < 0) != (b < 0)))", "a // b", "differ"),
    "a baked-in stride": (SOFTMAX, "offs[None, :] * x_stride[1]", "offs[None, :]", "differ|outside"),
    "an overwritten input": (
        SOFTMAX,
        "    e = ",
        "    tl.debug_barrier()\n    tl.store(x + row * x_stride[0], 0.0)\n    e = ",
        "does not write",
    ),
    "tuning on the real arrays": (SOFTMAX, ', writes=["out", "counts"], updates=["counts"]', "", "tuning wrote"),
    "a kernel that never launches": (SOFTMAX, LAUNCH, "grid or _softmax[grid](", "0 times"),
    "32-bit offsets": (SOFTMAX, ">= 2**31", ">= 2**41", "outside"),
    "a missing barrier": (MIRROR, "tl.debug_barrier()", "pass", "no barrier"),
    "identity for ReLU": ("matmul.py", "tl.maximum(total, 0)", "total", "differ"),
    "TF32 for float32": ("matmul.py", "dot(a, b, total)", "dot(a, b, total, True)", "differ"),
    "a fault on the TMA path alone": ("matmul.py", "descriptor.load(offsets)", "descriptor.load((0, 0))", "differ"),
    "a fault on the pointer path, for aligned arrays alone": (
        "matmul.py",
        "index * strides[spanned[position]]",
        "index * strides[spanned[position]] * (strides[spanned[position]] % 16 != 0)",
        "fallback path",
    ),
    "a misaligned descriptor": ("matmul.py", "each and each % 16 == 0", "each", "align"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(write, tmp_path, fault):
    source, old, new, cause = FAULTS[fault]

    def plant(text):
        assert old in text
        return text.replace(old, new)

    (tmp_path / "draft").mkdir()
    path = EXAMPLES / source if source.endswith(".py") else write(source)
    with contextlib.closing(Pair(path, tmp_path / "draft", plant)) as pair, pytest.raises(Refusal, match=cause):
        pair.validate(pair.job.kernels[0].name)


def test_a_stray_load_in_the_helper_is_reported_at_the_kernels_line(tmp_path):
    pair = Pair(EXAMPLES / "matmul.py", tmp_path, lambda text: text.replace("mask &= index <", "mask &= index <="))
    with contextlib.closing(pair), pytest.raises(Refusal, match=r"[ab] = load_tile\("):
        pair.validate(pair.job.kernels[0].name)


def test_both_forms_of_a_load_have_to_run(tmp_path):
    pair = Pair(
        EXAMPLES / "matmul.py", tmp_path, lambda text: text.replace('descriptor(args, "weight", ', "None and (")
    )
    with contextlib.closing(pair), pytest.raises(Refusal, match="TMA form"):
        pair.validate(pair.job.kernels[0].name)


def test_a_mismatch_says_where_and_on_what(write, tmp_path):
    (tmp_path / "draft").mkdir()
    pair = Pair(write(SOFTMAX), tmp_path / "draft", lambda text: text.replace("e / tl.sum(e)", "e / tl.max(e)"))
    with contextlib.closing(pair), pytest.raises(Refusal) as caught:
        pair.validate("softmax")
    (problem,) = caught.value.diagnostics
    assert (problem.code, problem.location.line) == ("G202", 11)
    for part in (
        "`softmax`",
        "`out`[0, 0]",
        "in the source",
        "in the translation",
        "translation: draft:",
        "x=float32[",
    ):
        assert part in problem.message


@pytest.mark.parametrize("source", [SOFTMAX, MIRROR], ids=["softmax", "mirror"])
def test_the_same_kernels_pass_without_a_fault(write, source):
    assert translate_file(write(source), min_speed=0)["status"] in ("passed", "passed_untimed")


def test_a_branch_that_no_input_reaches_needs_an_example(write):
    path = write("""
        import cuda.tile as ct
        import torch


        @ct.kernel
        def kernel(x, out, key: int):
            v = ct.load(x, (0,), (4,), padding_mode=ct.PaddingMode.ZERO)
            if key * key == 61009:
                v = ct.exp(v)
                ct.store(out, (1,), v)
            ct.store(out, (0,), v)


        def apply(x, key):
            out = torch.zeros(7, device="cuda")
            ct.launch(torch.cuda.current_stream(), (1,), kernel, (x, out, key))
            return out
    """)
    result = translate_file(path, min_speed=0)
    (problem,) = result["diagnostics"]
    assert (result["status"], problem["code"], problem["line"]) == ("refused", "G203", 8)
    assert "--example 'apply(<x>, <key>)'" in problem["advice"]
    assert not path.with_name("kernels_triton.py").exists()
    result = translate_file(path, examples=["apply(f32[3], 247)"], min_speed=0)
    assert result["exit_code"] == 0
    assert result["checked"]["host_code_run"]


def test_an_input_that_never_matters_is_inconclusive_and_a_constant_output_is_not(write):
    path = write("""
        import cuda.tile as ct


        @ct.kernel
        def ignores(x, out):
            v = ct.load(x, (ct.bid(0),), (4,)).astype(ct.float32)
            ct.store(out, (ct.bid(0),), ct.where(abs(v) < -1, v, 1.0).astype(out.dtype))


        @ct.kernel
        def clears(out):
            ct.store(out, (ct.bid(0),), ct.zeros((4,), out.dtype))
    """)
    result = translate_file(path, min_speed=0)
    assert [kernel["passed"] for kernel in result["kernels"]] == [False, True]
    assert "`x` never affected" in result["diagnostics"][0]["message"]


def test_the_allowance_scales_with_the_output():
    tiny = np.full(100, 4e-6, np.float32)
    assert allowance(tiny, [tiny], np.ones(100, bool), SIMULATED).max() < 4e-11


def test_lost_tensor_cores_and_heavy_spills_are_seen_in_the_cubin(tmp_path):
    def binaries(edit, folder):
        folder.mkdir()
        with contextlib.closing(Pair(EXAMPLES / "matmul.py", folder, edit)) as pair:
            facts = pair.job.kernels[0]
            pair.sides.source.attempt(facts, 0, 1)
            case = pair.sides.source.realistic(facts, 0, 0)
            return [Binary.of(side.build(case)) for side in (pair.sides.source, pair.sides.target)]

    assert speed.losses(*binaries(lambda text: text, tmp_path / "good")) == ""
    widened = binaries(
        lambda text: text.replace("dot(a, b, total)", "dot(a.to(tl.float32), b.to(tl.float32), total)"),
        tmp_path / "bad",
    )
    assert "tensor cores" in speed.losses(*widened)
    assert "spills" in speed.losses(Binary(True, 0), Binary(True, 2272))


def test_a_worker_that_hangs_is_killed(write):
    path = write("while True:\n    pass\n")
    with contextlib.closing(Worker(seconds=6)) as worker, pytest.raises(Failure, match="no answer in 6 seconds"):
        remote.create(worker, in_worker.KernelSource, Subject("cutile", path, path, ()), "sm_90", True).result()


def test_a_worker_that_grows_is_killed_while_another_is_waited_for(monkeypatch):
    monkeypatch.setattr("translate.workers.worker.MAX_BYTES", 2**30)
    with contextlib.closing(Worker(20, "builtins")) as big, contextlib.closing(Worker(20, "builtins")) as slow:
        growing = big.submit("exec", "import time; held = b'x' * 2**30; time.sleep(60)")
        pid = big._pid
        slow.call("exec", f"import time\nwhile ') Z ' not in open('/proc/{pid}/stat').read(): time.sleep(0.05)")
        with pytest.raises(Failure, match="of memory"):
            growing.result()


BY_ROLE = """
import cuda.tile as ct


@ct.kernel
def by_role(q, k, TILE: ct.Constant[int]):
    row, role = ct.bid(0), ct.bid(1)
    if role % 4 == 1:
        ct.store(q, (row, role), ct.load(q, (row, role), (1, TILE)) * 2)
    else:
        ct.store(k, (row, role), ct.load(k, (row, role), (1, TILE)) * 3)
"""


def test_a_sample_can_climb_each_axis():
    assert {*toolkits._along_axes((8, 4, 1))} == {(0, 0, 0), (1, 0, 0), (3, 0, 0), (7, 0, 0), (0, 1, 0), (0, 3, 0)}


def test_inputs_to_be_timed_fit_the_blocks_of_every_branch(write, tmp_path):
    (tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(write(BY_ROLE), tmp_path / "draft")) as pair:
        facts = pair.job.kernels[0]
        pair.sides.source.attempt(facts, 0, 1)
        case = pair.sides.source.realistic(facts, 0, 2**25)
    rows, roles, _ = case.grid
    assert roles > 1 and all(array.shape[0] == rows for array in case.arrays().values())
