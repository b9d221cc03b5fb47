"""A call from torch that has come three times repeats its launches, and still gives eager's result."""

import os
import subprocess
import sys
import textwrap

import pytest
from harness import has_gpu

from translate.compiler.convert import convert
from translate.compiler.ir.schedule import Schedule

SOURCE = """
import torch


def step(total, x, weight, rate):
    h = x @ weight
    first, second = (h - h.mean(0)).chunk(2, -1)
    total += rate * first.sum()
    return first * second, h.amax(0)


def spread(x, weight, residual):
    total = x + residual
    logits = total @ weight
    return logits.softmax(-1).square().sum(-1), total, logits.argmax(-1)


def scan(x, weight):
    state, states = x[0] * 0, []
    for step in range(x.shape[0]):
        state = torch.tanh(x[step] + state @ weight)
        states.append(state)
    return torch.stack(states)
"""
STEP = {"examples": ["step(f32[5], f32[20, 16], f32[16, 32], 0.5)"]}
SPREAD = {
    "examples": ["spread(f32[4, 5, 16], f32[16, 32], f32[4, 5, 16])"],
    "backward": True,
    "schedule": Schedule({"reuse": True}),
}
PRELUDE = """
import gc, weakref
import torch, output, source
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
if device == "cpu":  # the interpreter has no compiled kernels to go to
    from translate.gate.toolkits import Mode
    from translate.gate.toolkits.launches import Toolkits
    from translate.workers import fake_cuda

    fake_cuda.install("sm_90")
    toolkits = Toolkits("sm_90", emitted=output.__file__)
    toolkits.install_only("triton")
    toolkits.begin(lambda launch: launch.simulate(Mode()))
bodies = []
make = output.Gpu.__init__
output.Gpu.__init__ = lambda *given, **named: bodies.append(1) or make(*given, **named)

def randn(*shape):
    return torch.randn(shape, device=device)

def check(x, weight, rate=0.5):
    total = randn(5)
    expected = total.clone()
    wanted = source.step(expected, x, weight, rate)
    found = output.step(total, x, weight, rate)
    torch.testing.assert_close((found, total), (wanted, expected), atol=1e-3, rtol=1e-3)
    assert total._version and [each.stride() for each in found] == [each.stride() for each in wanted]
    return found

def leaves():
    return [randn(*shape).requires_grad_() for shape in ([4, 5, 16], [16, 32], [4, 5, 16])]

def train(call=lambda function, *inputs: function(*inputs), used=2, passes=1):
    inputs, gradients = leaves(), [randn(4, 5), randn(4, 5, 16)][:used]
    wanted, found = source.spread(*inputs), call(output.spread, *inputs)
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-3)
    assert [each.requires_grad for each in found] == [True, True, False]
    expected = torch.autograd.grad(wanted[:used], inputs, gradients)
    for left in reversed(range(passes)):
        given = torch.autograd.grad(found[:used], inputs, gradients, retain_graph=left > 0)
        torch.testing.assert_close(given, expected, atol=1e-4, rtol=1e-3)
"""


@pytest.fixture
def use(tmp_path):
    def use(script, edit=lambda text: text, options=STEP):
        (tmp_path / "source.py").write_text(SOURCE)
        draft = convert(tmp_path / "source.py", "torch", "triton", **options)
        (tmp_path / "output.py").write_text(edit(draft.text))
        variables = {"TILE_TRANSLATE_STRICT": "1", "DISABLE_AUTOTUNE": "0" if has_gpu() else "1"}
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    return use


def test_it_takes_the_new_tensors_and_keeps_none(use):
    use("""
        results = [check(randn(20, 16), randn(16, 32)) for _ in range(6)]
        assert len(bodies) == 3
        assert len({each.data_ptr() for pair in results for each in pair}) == 12
        for start in (0, 4, 8, 1):
            check(randn(400)[start:][:320].view(20, 16), randn(16, 32))
        assert len(bodies) == 4  # only the last lies differently
        check(randn(20, 16), randn(16, 32), 2.0)
        check(randn(21, 16), randn(16, 32))
        check(torch._neg_view(randn(20, 16)), randn(16, 32))
        if device == "cuda":  # the simulator keeps its latest arrays
            x = randn(20, 16)
            kept = [weakref.ref(each) for each in (x, *check(x, randn(16, 32)))]
            del x
            assert not any(each() is not None for each in kept)
    """)


def test_inputs_may_share_memory_while_they_are_recorded(use):
    use("""
        for _ in range(4):
            both = randn(832)
            check(both[:320].view(20, 16), both[320:].view(16, 32))
        check(randn(20, 16), randn(16, 32))
        check(both[512:].view(20, 16), both[:512].view(16, 32))
        assert len(bodies) == 3
    """)


def test_a_loop_repeats_each_of_its_rounds(use):
    script = """
        for _ in range(5):
            x, weight = randn(6, 4, 16), randn(16, 16) / 4
            torch.testing.assert_close(output.scan(x, weight), source.scan(x, weight), atol=1e-4, rtol=1e-3)
        assert len(bodies) == 3
    """
    use(script, options={"examples": ["scan(f32[6, 4, 16], f32[16, 16])"]})


def test_an_input_that_needs_packing_is_not_recorded(use):
    use("""
        for _ in range(5):
            check(randn(16, 20).t(), randn(16, 32))
        assert len(bodies) == 5
    """)


def test_a_tensor_that_is_given_twice_is_not_recorded(use):
    script = """
        x, weight, residual = leaves()
        for other in (x, x, x, x, residual):
            torch.testing.assert_close(output.spread(x, weight, other), source.spread(x, weight, other))
        assert len(bodies) == 5
    """
    use(script, options=SPREAD)


def test_both_passes_of_a_training_step_repeat(use):
    script = """
        from torch.utils.checkpoint import checkpoint

        for _ in range(5):
            train()
        assert len(bodies) == 6
        train(lambda *given: checkpoint(*given, use_reentrant=False))
        assert len(bodies) == 6
        train(passes=2)  # the first may not write over what is saved
        assert len(bodies) == 7
        for _ in range(4):
            train(used=1)  # torch makes the zeros that stand for the other gradient
        assert len(bodies) == 11

        inputs = leaves()
        loss = output.spread(*inputs)[0].sum()
        with torch.no_grad():
            inputs[1] += 1
        try:
            loss.backward()
        except RuntimeError as error:
            assert "modified by an inplace operation" in str(error)
        else:
            raise AssertionError("a saved input changed unnoticed")
    """
    use(script, options=SPREAD)


@pytest.mark.parametrize(
    "line", ["x[0] = x[0]", "print(end='')", "x *= 1", "x = x + 0", "bool(x[0, 0])", "[0 for _ in 'a']"]
)
def test_what_its_owner_adds_runs_every_time(use, line):
    script = """
        for _ in range(5):
            check(randn(20, 16), randn(16, 32))
        assert len(bodies) == 5
    """
    use(script, lambda text: text.replace("    gpu = Gpu(", f"    {line}\n    gpu = Gpu(", 1))
