"""Puts the translations beside it into graphs: on a GPU, or under Triton's interpreter.

Each argument names a case. The outcomes go to `outcomes.json`.
"""

import functools
import importlib
import json
import os
import sys
import traceback
import warnings
from pathlib import Path
from unittest import mock

import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"


def randn(*shape):
    return torch.randn(shape, device=DEVICE)


def same(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def whole(function, **options):
    return torch.compile(function, fullgraph=True, **{"backend": BACKEND} | options)


def raises(words, function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        assert words in "".join(traceback.format_exception(error)), error
    else:
        raise AssertionError(f"nothing raised {words!r}")


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, first, second):
        return self.function(first, second)


def exported(module, arguments, dynamic_shapes=None):
    for strict in (False, True):
        program = torch.export.export(module, arguments, dynamic_shapes=dynamic_shapes, strict=strict)
        assert "kernels.launch_" in program.graph_module.code
        torch.export.save(program, "saved.pt2")
        yield torch.export.load("saved.pt2").module()


def replayed(function):
    """It is warmed up, captured with one set of inputs, and replayed with another."""

    def call(*tensors):
        static = [torch.zeros_like(each) for each in tensors]
        function(*static)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = function(*static)
        for target, source in zip(static, tensors, strict=True):
            target.copy_(source)
        graph.replay()
        for target, source in zip(tensors, static, strict=True):
            target.copy_(source)
        return result.clone()

    return call


def with_cuda_graphs(function, check):
    """`check` makes its own inputs. torch records a graph on the second call, and replays it from the third."""
    compiled = whole(function, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        check(compiled)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


# From TileLang


def layer_of(output):
    accumulate = output.accumulator()

    def layer(total, x):
        accumulate(total, output.row_sums(x))
        return output.scale(total, 3.0) + output.doubled(total.shape[0])(total)

    return layer


def check_layer(layer, rows=70):
    total, x = randn(rows), randn(rows, 32)
    expected = total + x.sum(1)
    same(layer(total, x), expected * 5 + 1)
    same(total, expected)


def tilelang_compile(output):
    compiled = whole(layer_of(output))
    for rows in (70, 33, 100):
        check_layer(compiled, rows)


def tilelang_dynamic_sizes(output):
    accumulate = output.accumulator()
    counter = CompileCounterWithBackend(BACKEND)
    compiled = whole(lambda total, x: accumulate(total, output.row_sums(x)), backend=counter, dynamic=True)
    for rows in (70, 33, 100):
        total, x = randn(rows), randn(rows, 32)
        expected = total + x.sum(1)
        compiled(total, x)
        same(total, expected)
    assert counter.frame_count == 1


def tilelang_guards(output):
    x = randn(50)
    scale = whole(output.scale)
    for factor in (2.0, 3.0, 4.0):
        same(scale(x, factor), x * factor + 1)
    call = whole(lambda program, x: program(x))
    built = output.scaled(50, 5.0)
    with mock.patch.object(output, "SHIFT", 7.0):  # a program keeps the value that it was built with
        same(call(built, x), x * 5 + 1)
        same(call(output.scaled(50, 6.0), x), x * 6 + 7)
    raises("expected torch.float32[50]", call, built, randn(60))


def tilelang_export(output):
    for module in exported(Calling(layer_of(output)), (randn(70), randn(70, 32))):
        check_layer(module)
    rows = {0: torch.export.Dim.DYNAMIC}
    sums = Calling(lambda total, x: total + output.row_sums(x))
    for module in exported(sums, (randn(70), randn(70, 32)), (rows, rows)):
        total, x = randn(45), randn(45, 32)
        same(module(total, x), total + x.sum(1))


def tilelang_capture(output):
    check_layer(replayed(layer_of(output)))


def tilelang_reduce_overhead(output):
    layer = layer_of(output)

    def check(compiled):
        total, x = randn(70), randn(70, 32)
        same(compiled(total, x), (total + x.sum(1)) * 5 + 1)

    with_cuda_graphs(lambda total, x: layer(total.clone(), x), check)


def tilelang_kept_winner(output):
    def timings():
        """Of a module that is loaded anew, as in another process."""
        del sys.modules["tilelang_output"]
        module = importlib.import_module("tilelang_output")
        with (
            mock.patch.object(module, "do_bench", side_effect=[2.0, 1.0]) as do_bench,
            mock.patch.object(module.Trials, "inputs_for", lambda self, program: [randn(300)]),
            mock.patch.object(module, "may_tune", lambda: sys._getframe(1).f_code.co_qualname == "Trials.best"),
        ):
            assert module.doubled(300).config == {"block": 128}
        return do_bench.call_count

    assert (timings(), timings()) == (2, 0)
    for file in Path("winners").iterdir():
        file.write_text("{")
    assert timings() == 2


# From torch


def check_update(update, rows=70, offset=0):
    total, x = randn(rows, 8), randn(rows + offset, 16)[offset:]
    gated = F.silu(x[:, 8:]) * x[:, :8]
    expected = total + gated
    same(update(total, x), gated.t())
    same(total, expected)


def function_compile(output):
    compiled = whole(output.update)
    for rows, offset in (70, 0), (70, 4), (33, 4), (100, 0):
        check_update(compiled, rows, offset)


def function_guards(output):
    compiled = whole(output.update)
    check_update(compiled)
    memory = randn(70 * 16)
    raises("overlaps another input", compiled, memory[: 70 * 8].view(70, 8), memory.view(70, 16))
    raises("has to be torch.float32", compiled, randn(70, 8), randn(70, 16).double())
    total, x = randn(70, 8), randn(70, 16).requires_grad_()
    compiled(total, x)
    raises("no backward kernels", total.sum().backward)


def function_export(output):
    for module in exported(Calling(output.update), (randn(70, 8), randn(70, 16))):
        check_update(module)
        check_update(module, offset=4)


def function_capture(output):
    check_update(replayed(output.update))


def eager_block(block, x):
    return F.gelu(block.linear(x)) * 0.5 * 2.0 + x


def check_block(function, block, rows=70):
    x = randn(rows, 16)
    same(function(x), eager_block(block, x))


def module_compile(output):
    block = output.Block().to(DEVICE)
    counter = CompileCounterWithBackend(BACKEND)
    compiled = whole(block, backend=counter)
    for rows in (70, 100, 120):
        check_block(compiled, block, rows)
    assert counter.frame_count == 2  # the second serves a range of sizes
    torch.compiler.reset()
    compiled = whole(block, dynamic=True)
    check_block(compiled, block)
    raises("no backward kernels", compiled(randn(70, 16)).sum().backward)


class Doubling(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return result * 2 if func is F.gelu else result


class Marked(torch.Tensor):
    pass


@torch.no_grad()
def module_guards(output):
    block = output.Block().to(DEVICE)
    compiled = whole(block)
    x = randn(70, 16)
    changes = {
        "has to be a finite float": lambda: mock.patch.object(block, "scale", 3),
        "has hooks": lambda: block.linear.register_forward_hook(lambda layer, inputs, result: result + 1),
        "were made for []": lambda: torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: None),
        "is of class": lambda: mock.patch.dict(block._modules, linear=torch.nn.Sequential(block.linear)),
        "forward has been replaced": lambda: mock.patch.object(block.linear, "forward", lambda x: x),
        "gelu has been replaced": lambda: mock.patch.object(F, "gelu", lambda x: x),
        "is not the function": lambda: mock.patch.object(output, "halved", lambda x: x),
        "autocast would": lambda: torch.autocast(DEVICE, torch.bfloat16),
        "Doubling may change": Doubling,
    }
    problems = []
    for words, change in changes.items():
        check_block(compiled, block)
        with change():
            try:
                raises(words, compiled, x)
            except AssertionError as problem:
                problems.append(f"{words}: {problem}")
    assert not problems, "\n".join(problems)
    raises("plain, dense tensor", compiled, x.as_subclass(Marked))


@torch.no_grad()
def module_fallback(output):
    block = output.Block().to(DEVICE).double()
    x = randn(70, 16).double()
    with mock.patch.dict(os.environ, TILE_TRANSLATE_STRICT="0"), warnings.catch_warnings(record=True) as caught:
        same(whole(block)(x), eager_block(block, x))
    assert any("has to be torch.float32" in str(each.message) for each in caught)


def module_export(output):
    block = output.Block().to(DEVICE)
    for module in exported(block, (randn(70, 16),), ({0: torch.export.Dim.DYNAMIC},)):
        for rows in (70, 100):
            check_block(module, block, rows)


@torch.no_grad()
def module_capture(output):
    block = output.Block().to(DEVICE)
    check_block(replayed(block), block)


@torch.no_grad()
def module_reduce_overhead(output):
    block = output.Block().to(DEVICE)
    with_cuda_graphs(block, lambda compiled: check_block(compiled, block))


def check_gradients(function, block, rows=70):
    x, weights = randn(rows, 16).requires_grad_(), randn(rows, 16)
    inputs = [x, *block.parameters()]
    found, expected = function(x), eager_block(block, x)
    same(found, expected)
    same(torch.autograd.grad(found, inputs, weights), torch.autograd.grad(expected, inputs, weights))


def backward_compile(output):
    block = output.Block().to(DEVICE)
    compiled = whole(block)
    for rows in (70, 100):
        check_gradients(compiled, block, rows)


def backward_export(output):
    block = output.Block().to(DEVICE)
    for module in exported(block, (randn(70, 16),)):
        check_block(module, block)


def backward_reduce_overhead(output):
    block = output.Block().to(DEVICE)
    with_cuda_graphs(block, lambda compiled: check_gradients(compiled, block))


def check_passes(function, reference, tensors, tolerance=1e-3):
    """A retained graph gives its gradients again, and so does a checkpoint."""
    leaves = [each.requires_grad_() for each in tensors]
    expected = reference(*leaves)
    incoming = torch.randn_like(expected)
    wanted = torch.autograd.grad(expected, leaves, incoming)
    for call in (function, functools.partial(checkpoint, function, use_reentrant=False)):
        result = call(*leaves)
        for is_retained in (True, True, False):
            found = torch.autograd.grad(result, leaves, incoming, retain_graph=is_retained)
            torch.testing.assert_close(found, wanted, atol=tolerance, rtol=tolerance)
    found = torch.autograd.grad(whole(function)(*leaves), leaves, incoming)
    torch.testing.assert_close(found, wanted, atol=tolerance, rtol=tolerance)


def reusing_passes(output):
    assert "gpu.unsaved(" in Path(output.__file__).read_text()
    tensors = randn(20, 32) / 4, randn(50, 32), randn(40, 50)
    check_passes(output.spread, lambda x, first, second: (x @ first.T).softmax(-1) @ second.T, tensors)


def library_passes(output):
    def reference(q, k, v):
        return F.scaled_dot_product_attention(q * 2, k, v, is_causal=True) * 3

    check_passes(output.attended, reference, [randn(2, 3, 20, 16).half() for _ in range(3)], 3e-2)


def outcome(case):
    torch.manual_seed(0)
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    try:
        globals()[case](importlib.import_module(case.partition("_")[0] + "_output"))
    except Exception:
        return traceback.format_exc()
    return "passed"


if __name__ == "__main__":
    outcomes = {}
    for case in sys.argv[1:]:
        outcomes[case] = outcome(case)
        Path("outcomes.json").write_text(json.dumps(outcomes))
