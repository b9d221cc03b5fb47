"""Triton kernels whose host code has plain counterparts throughout. Each `case_` function launches some."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

SHIFT = tl.constexpr(3)
WIDE = {torch.float16: tl.float32}


def values(count, dtype=torch.float32):
    return torch.arange(count, device="cuda").to(dtype)


@triton.jit
def scale(x, bias, out, n, spare, factor=2.0, MODE: tl.constexpr = "plain", BLOCK: tl.constexpr = 16):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at, mask=at < n) * factor
    if bias is not None:
        v += tl.load(bias + at, mask=at < n)
    if MODE == "shifted":
        v += SHIFT
    tl.store(out + at, v, mask=at < n)


def case_keywords_defaults_and_grid_functions():
    x, out = values(40), torch.zeros(40, device="cuda")
    scale[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, None, out, spare=x, n=40, num_warps=2)
    assert torch.equal(out, 2 * x)
    scale[[np.int64(2)]](x, x, out, np.int32(40), "anything", np.float32(3), "shifted", triton.next_power_of_2(20))
    assert torch.equal(out, 4 * x + 3)


def case_a_pointer_reaches_past_its_tensor():
    x, out = values(48).requires_grad_(), torch.zeros(48, device="cuda")
    scale[(2,)](x[16], None, out[8:9], 32, None)
    assert torch.equal(out[8:40], 2 * x[16:]) and not out[:8].any() and not out[40:].any()


def case_an_empty_grid():
    scale[(0,)](values(0), None, values(0), 0, None)


def case_wrong_calls_are_errors():
    x = values(16)
    for arguments, keywords in [((x, None, x), {}), ((x, None, x, 16, 0), {"n": 16}), ((x, None, x, 16, 0), {"Z": 1})]:
        with pytest.raises((TypeError, KeyError)):
            scale[(1,)](*arguments, **keywords)


def case_a_warmed_up_kernel():
    x, out = values(40), torch.zeros(40, device="cuda")
    kernel = scale.warmup(x, None, out, 40, None, grid=(1,))
    kernel._init_handles()
    assert kernel.n_regs > 0 and not out.any()
    kernel[(3, 1, 1)](x, None, out, 40, None, 2.0, "plain", 16)
    assert torch.equal(out, 2 * x)


def case_a_graph():
    def doubled(x):
        out = torch.empty_like(x)
        scale[(triton.cdiv(len(x), 16),)](x, None, out, len(x), 0)
        return out + 1

    assert torch.equal(torch.compile(doubled, backend="aot_eager", fullgraph=True)(values(40)), 2 * values(40) + 1)


@triton.jit
def swap_halves(x, y, out, T, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + (at * T) % BLOCK, at + 100)
    tl.debug_barrier()
    tl.store(out + at, tl.load(x + (at * 5) % BLOCK))


def case_one_tensor_passed_twice():
    x, out = values(64, torch.int32), values(64, torch.int32)
    swap_halves[(1,)](x, x, out, T=3, BLOCK=64)
    assert torch.equal(out, x[values(64, torch.int64) * 5 % 64]) and x.min() == 100


HOOKED = []


@triton.autotune(
    [
        triton.Config({"BLOCK": block}, num_warps=warps, pre_hook=lambda named: HOOKED.append(named["BLOCK"]))
        for block in (8, 16, 64)
        for warps in (1, 2)
    ],
    key=["n"],
    prune_configs_by={"early_config_prune": lambda configs, named, **_: configs[2:]},
    reset_to_zero=["total"],
    restore_value=["x"],
)
@triton.heuristics({"IS_EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
@triton.jit
def count_up(x, total, n, WIDE: tl.constexpr, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if IS_EVEN:  # noqa: SIM108
        v = tl.load(x + at)
    else:
        v = tl.load(x + at, mask=at < n, other=0)
    tl.store(x + at, v + 1, mask=at < n)
    tl.atomic_add(total, tl.sum(v.to(WIDE)))


def case_tuning_leaves_no_trace():
    x, total = values(80, torch.float16), torch.full((1,), 7.0, device="cuda")
    launch = count_up[lambda meta: (triton.cdiv(80, meta["BLOCK"]),)]
    launch(x, total, 80, WIDE[x.dtype])
    assert torch.equal(x, values(80, torch.float16) + 1) and total.item() == 3160
    assert set(HOOKED) == {16, 64} and HOOKED[-1] == count_up.best_config.kwargs["BLOCK"]
    HOOKED.clear()
    launch(x, total, 80, WIDE[x.dtype])
    assert total.item() == 3160 + 3240 and len(HOOKED) == 1


@triton.autotune([triton.Config({"BLOCK": 16}, num_warps=warps) for warps in (1, 2, 4)], key=[])
@triton.heuristics({"n": lambda named: named["x"].numel()})
@triton.jit
def negate(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, -tl.load(x + at, mask=at < n), mask=at < n)


def case_a_tuned_kernel_in_a_graph():
    def negated(x):
        out = x + 1
        negate[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](out)
        return out

    assert torch.equal(torch.compile(negated, backend="aot_eager", fullgraph=True)(values(40)), -1 - values(40))


def copy_tiles(source, target, ROWS: tl.constexpr):
    target.store([tl.program_id(0) * ROWS, 0], source.load([tl.program_id(0) * ROWS, 0]) + 1)


copy_kernel = triton.jit(copy_tiles)


def case_descriptors():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    x, out = values(20 * 16).view(20, 16), torch.zeros(24, 16, device="cuda")
    copy_kernel[(3,)](TensorDescriptor.from_tensor(x, [8, 16]), TensorDescriptor(out, [20, 16], [16, 1], [8, 16]), 8)
    assert torch.equal(out[:20], x + 1) and not out[20:].any()
