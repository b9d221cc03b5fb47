"""The gate refuses wrong translations of torch, and the output refuses calls that it was not made for."""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.failure import Failure
from translate.core.options import Options
from translate.gate import in_worker
from translate.gate.finders.function import draws
from translate.gate.finders.function.records import CallOptions, Place
from translate.gate.finders.function.small_sizes import SmallSizes
from translate.source.emitted import LATE_SUPPORT_BEGINS
from translate.workers import remote
from translate.workers.loading import Subject
from translate.workers.worker import Worker

CORPUS_CALLS = ["[run(*case) for case in cases(device)]"]

# Its inputs are all positive, and too large to simulate.
MODEL = """
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width, scale):
        super().__init__()
        self.weight, self.scale = nn.Parameter(torch.ones(width)), scale

    def forward(self, x):
        if x.shape[0] == 1:
            return x
        return (x.relu() * self.weight).sum(1) * self.scale


def get_inputs():
    return [torch.rand(32768, 32768)]


def get_init_inputs():
    return [32768, 0.5]
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("torch") / "model.py"
    file.write_text(MODEL)
    return file, convert(file, "torch", "triton", backward=True)


def judged(model, old="", new=""):
    file, draft = model
    assert old in draft.text
    return judging.judge(file, replace(draft, text=draft.text.replace(old, new, 1)), Options("torch", backward=True))


def test_a_huge_problem_is_shrunk_and_says_so(model):
    verdict = judged(model)
    assert not verdict["diagnostics"]
    assert verdict["checked"]["gpu"] or "shrunken" in verdict["summary"][1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tl.maximum(x_tile, 0.0,", "tl.maximum(x_tile, -9.0,", "the result"),  # positive inputs would hide it
        ("relu * weight_tile", "relu + 0 * weight_tile", "the result"),  # and so would the constructor's ones
        ("return (grad_x,", "return (x,", "the gradient of x"),
        ("        return out\n", "        return out * 1\n", "falls back to torch"),
        ("index_1 * source_stride[1]", "index_1", "strided"),
    ],
)
def test_a_planted_fault_is_refused(model, old, new, cause):
    (found,) = judged(model, old, new)["diagnostics"]
    assert found["code"] == ("G209" if "torch" in cause else "G202")
    assert cause in found["message"]


@functools.cache
def corpus_draft(name):
    file = Path(__file__).parents[1] / "corpus" / "torch" / f"{name}.py"
    return file, convert(file, "torch", "triton", examples=CORPUS_CALLS, entry="run")


def flushed(value):
    return value, f"tl.where(tl.abs({value}) < 2**-126, 0, {value})"


@pytest.mark.parametrize(
    ("name", "old", "new", "inputs"),
    [
        ("linear_gelu_residual", "0.7071067811865476", "0.70703125", "small-weight values"),
        ("linear_gelu_residual", "m_tile = first + block", "m_tile = block", "misaligned"),
        ("linear_gelu_residual", "source_stride[0]", "tl.cast(source_stride[0], tl.int32)", "past 2**31"),
        (
            "linear_gelu_residual",
            "first + block % band % height",
            "first + block % band % height + (rows == 1)",
            "sliced",
        ),
        ("linear_gelu_residual", *flushed("convert(values, target.dtype.element_ty)"), "interleaved"),
        ("conv_group_norm_pool", "0.0, propagate_nan=tl.PropagateNan.ALL", "0.0", "nan values"),
        ("conv_group_norm_pool", *flushed("        x_tile"), "subnormal-data values"),
        ("conv_group_norm_pool", *flushed("        w_tile"), "subnormal-weight values"),
    ],
)
def test_a_fault_that_takes_a_special_case_is_refused(name, old, new, inputs):
    file, draft = corpus_draft(name)
    at = draft.text.rindex(old, 0, draft.text.index(LATE_SUPPORT_BEGINS))
    before, after = draft.text[:at], draft.text[at + len(old) :]
    assert before
    options = Options("torch", entry="run", examples=CORPUS_CALLS)
    (found,) = judging.judge(file, replace(draft, text=before + new + after), options)["diagnostics"]
    assert inputs in found["message"]


def test_strided_inputs_are_covered_where_signed_values_give_nan(tmp_path):
    (file := tmp_path / "logs.py").write_text("def run(x):\n    return x.log().sum(1)\n")
    examples = ["run(f32[900, 900])"]
    draft = convert(file, "torch", "triton", examples=examples, entry="run")
    assert not judging.judge(file, draft, Options("torch", entry="run", examples=examples))["diagnostics"]


def test_an_odd_size_is_not_shrunk_to_almost_nothing():
    sizes = SmallSizes(0, [(777, Place(0, 0, 2))], lambda sizing: {"x": (5, *sizing.numbers)}, lambda sizing: True)
    assert 100 < sizes.shrunk(is_aligned=False).numbers[0] < 200


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        ("Model(8, 2)(f32[4, 8])", "self.scale has to be a finite float"),
        ("Model(8, 0.5)(f16[4, 8])", "x has to be torch.float32"),
        ("Model(8, 0.5)(f32[4, 9])", "self.weight has to be"),
        ("Model(8, 0.5)(f32[1, 8])", "rows != 1"),
        ("Model(8, 0.5)(f32[2**31, 8])", r"< 2 \*\* 31"),
    ],
)
def test_the_output_checks_what_it_assumes(model, example, cause):
    with pytest.raises(Failure, match=cause):
        run_output(*model, example)


def test_without_backward_kernels_a_gradient_is_an_error(model):
    with pytest.raises(Failure, match="--backward"):
        run_output(model[0], convert(model[0], "torch", "triton"), "Model(8, 0.5)(f32[4, 8]).sum().backward()")


def run_output(file, draft, example):
    (copy := Path(file.with_name("draft.py"))).write_text(draft.text)
    subject = Subject("triton", copy, file, ("Model",), (), "torch")
    options = CallOptions((example,), backward=False, is_tf32=False, shares_host_code=True)
    with contextlib.closing(Worker(module="translate.gate.finders.function.source", device="")) as worker:
        remote.create(worker, in_worker.TranslationSide, subject, "sm_90", options, False).result()


@pytest.mark.parametrize("probability", [0.1, 0.5, 0.8])
def test_dropout_keeps_its_share_and_differs_between_draws(probability):
    a, b = (draws.kept(draws.seed_for(draw), 200_000, probability) for draw in range(2))
    assert abs(a.mean() - probability) < 0.005
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.01
    assert abs(np.corrcoef(a[1:], a[:-1])[0, 1]) < 0.01
