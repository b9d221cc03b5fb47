"""Uses outputs as a model would, beside their source: on a GPU, or under Triton's interpreter.

It is run in a folder with the outputs, each named after its entry. The outcomes go to `outcomes.json`.
"""

import copy
import importlib
import json
import os
import sys
import traceback
import warnings
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKEND = "inductor" if DEVICE == "cuda" else "aot_eager"
source = importlib.import_module("torch_in_models")


def output(entry):
    return getattr(importlib.import_module(f"{entry}_triton"), entry)


def randn(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def same(found, expected, within=1e-4):
    torch.testing.assert_close(found, expected, atol=within, rtol=within)


def both(entry, *arguments, wrap=lambda function: function):
    """Results and changed arguments agree."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    found, expected = wrap(output(entry))(*ours), getattr(source, entry)(*theirs)
    is_half = any(getattr(each, "dtype", None) == torch.half for each in arguments)
    same(0 if found is None else found, 0 if expected is None else expected, 2e-2 if is_half else 1e-4)
    same(ours, theirs)
    return found


def pair(entry, *arguments):
    model = getattr(source, entry)(*arguments).to(DEVICE).eval()
    fused = output(entry)(*arguments).to(DEVICE).eval()
    fused.load_state_dict(model.state_dict())
    return fused, model


def compiled(function):
    return torch.compile(function, fullgraph=True, backend=BACKEND)


def numbers_change_between_calls():
    for step, lr, betas in (1, 0.1, (0.9, 0.999)), (70, 1e-3, (0.5, 0.8)):
        both("adamw", randn(4, 6), randn(4, 6), randn(4, 6), randn(4, 6).abs(), step, lr, betas, 1e-3)


def a_cache_is_written_at_any_position_with_no_copy():
    for position in (0, 7, 21):
        both("at_position", randn(2, 24, 8).half(), randn(2, 3, 8).half(), position, 1.5)
    module = sys.modules["at_position_triton"]
    with mock.patch.object(module.Gpu, "empty", autospec=True, side_effect=module.Gpu.empty) as empty:
        module.at_position(randn(2, 24, 8).half(), randn(2, 3, 8).half(), 4, 1.5)
    assert [call.args[1] for call in empty.call_args_list] == [[2, 8]]


def a_strided_cache_is_written_too():
    cache, k = randn(2, 8, 24).half().mT, randn(2, 3, 8).half()
    output("at_position")(cache, k, 4, 1.0)
    same(cache[:, 4:7], k * 2)


def a_negated_view_is_written_with_its_sign():
    cache, k = torch._neg_view(randn(2, 24, 8).half()), randn(2, 3, 8).half()
    expected = cache.resolve_neg()
    expected[:, 4:7] = k * 2
    output("at_position")(cache, k, 4, 1.0)
    same(cache.resolve_neg(), expected)


def writes_and_loops_work_in_a_graph():
    both("at_position", randn(2, 24, 8).half(), randn(2, 3, 8).half(), 6, 1.5, wrap=compiled)
    both("scanned", randn(2, 3, 10), randn(10, 10), wrap=compiled)


def a_loop_takes_any_length():
    for length in (1, 2, 14):
        both("scanned", randn(2, length, 10), randn(10, 10))


def every_layer_finds_its_own_part_of_a_cache():
    caches = source.Cache(3), importlib.import_module("Cached_triton").Cache(3)
    layers = [pair("Cached", index) for index in range(3)]
    for length in (5, 1, 1):
        for fused, model in layers:
            x = randn(2, length, 8)
            same(fused(x, caches[1]), model(x, caches[0]))
            same(fused.latest, model.latest)
    assert [(each.seen, each.keys.shape[1]) for each in caches[1].layers] == [(7, 7)] * 3
    assert [fused.calls for fused, _ in layers] == [3] * 3


def gradients(model, x):
    x = x.clone().requires_grad_()
    result = model(x)
    result.relu_().square().sum().backward()
    return result, x.grad


def leading_axes_may_be_any():
    fused, model = pair("Gated", 8)
    for leading in (), (1,), (3, 5), (2, 1, 3), (0, 4):
        x = randn(*leading, 8)
        same(gradients(fused, x), gradients(model, x))
    same([each.grad for each in fused.parameters()], [each.grad for each in model.parameters()], 1e-3)


def each_mode_and_dtype_has_its_variant():
    fused, model = pair("Gated", 8)
    x = randn(40, 8)
    assert 0.1 < (fused.train()(x) == x / 8).float().mean() < 0.4
    same(fused.eval().half()(x.half()), model.half()(x.half()), 2e-2)


def another_call_runs_the_source_with_one_warning():
    fused, model = pair("Gated", 8)
    x = randn(4, 8).double()
    with mock.patch.dict(os.environ, TILE_TRANSLATE_STRICT="0"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert torch.equal(fused.double()(x), model.double()(x))
    (warning,) = caught
    assert "x has to be torch.float16, and is torch.float64" in str(warning.message)
    try:
        fused(x)
    except ValueError as error:
        assert "is torch.float64" in str(error)
    else:
        raise AssertionError("the switch did not make it an error")


def channels_last_comes_in_and_goes_out():
    x, w = randn(2, 8, 5, 4), randn(6, 8, 3, 3)
    module = importlib.import_module("pooled_triton")
    repacking = mock.patch.object(module.Gpu, "copy", side_effect=AssertionError("it repacked"))
    with repacking, torch.backends.cudnn.flags(allow_tf32=False):
        found, _ = both("pooled", x.to(memory_format=torch.channels_last), w)
    assert found.is_contiguous(memory_format=torch.channels_last)


def slices_are_read_where_they_lie():
    gate, up = randn(3, 9, 40)[1:, 2:6, 8:].chunk(2, -1)
    arguments = gate, up, randn(6, 2, 16).transpose(0, 1), randn(24, 8)
    module = importlib.import_module("halves_triton")
    with mock.patch.object(module.Gpu, "copy", side_effect=AssertionError("it repacked")):
        same(module.halves(*arguments), source.halves(*arguments))
    same(compiled(module.halves)(*arguments), source.halves(*arguments))
    others = gate, randn(2, 1, 16).expand(2, 4, 16), randn(2, 16, 6).mT, randn(24, 16)[:, ::2]
    same(module.halves(*others), source.halves(*others))


def checkpointing_gives_the_same_gradients():
    fused, model = pair("Gated", 8)
    x = randn(5, 8)
    for is_reentrant in (False, True):
        found = gradients(lambda x, flag=is_reentrant: checkpoint(fused, x, use_reentrant=flag) * 1, x)
        same(found, gradients(model, x))


def in_a_world_of_one(wrap):
    fused, model = pair("Gated", 8)
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        wrapped, x = wrap(fused), randn(5, 8)
        same(gradients(lambda x: wrapped(x) * 1, x), gradients(model, x))
        found = [getattr(each.grad, "full_tensor", each.grad.clone)() for each in fused.parameters()]
        same(found, [each.grad for each in model.parameters()])
    finally:
        dist.destroy_process_group()


def distributed_data_parallel():
    in_a_world_of_one(torch.nn.parallel.DistributedDataParallel)


def fully_sharded():
    from torch.distributed.fsdp import fully_shard

    in_a_world_of_one(lambda model: fully_shard(model, mesh=dist.init_device_mesh(DEVICE, (1,))))


def its_launches_pass_opcheck():
    fused, _ = pair("Gated", 8)
    module = sys.modules["Gated_triton"]
    with mock.patch.object(module, "is_tracing", lambda: True), mock.patch.object(module, "launch_op") as op:
        fused(randn(5, 8))
    assert op.call_count > 1
    for call in op.call_args_list:
        kernel, places, *tensors, integers, floats = call.args
        tensors = [[torch.rand_like(each) for each in group] for group in tensors]
        torch.library.opcheck(module.launch_op, (kernel, places, *tensors, integers, floats))


def outcome(name):
    try:
        globals()[name]()
    except Exception:
        return traceback.format_exc()[-3000:]
    return "passed"


if __name__ == "__main__":
    Path("outcomes.json").write_text(json.dumps({name: outcome(name) for name in sys.argv[1:]}))
