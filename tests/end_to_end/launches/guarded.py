"""Launches that Triton itself would reject, or that reach memory in unusual ways. Each `case_` function makes some."""

import pytest
import torch
import triton
import triton.language as tl


def values(count):
    return torch.arange(count, device="cuda", dtype=torch.float32)


@triton.jit
def look_back(x, out, x_storage, out_storage, shift):
    at = tl.arange(0, 8)
    tl.store(out - 8 + at, tl.load(x - 8 + at))
    tl.store(out + at, tl.load(x + at - 1) + tl.load(x - 3))
    tl.store(out + 8 + at, tl.load(x + shift + at))
    tl.store(out + 16 + at, tl.load(x - 1 - at))
    tl.store(out + 24 + at, tl.load(x - 9 + at % 3))
    tl.atomic_add(out - 9, 1.0)
    # The simulator lets a kernel reach only the tensors that it takes.
    tl.store(out_storage, tl.load(x_storage))


def case_a_pointer_reaches_back_from_its_tensor():
    x, out, at = values(32), torch.zeros(48, device="cuda"), values(8)
    look_back[(1,)](x[16:], out[16:], x, out, -12)
    assert out[:8].tolist() == [0] * 7 + [1]
    assert torch.equal(out[8:], torch.cat([at + 8, at + 15 + 13, at + 4, 15 - at, 7 + at % 3]))


@triton.jit
def described(x, out, step):
    tile = tl.make_tensor_descriptor(x, [4, 8], [16, step], [4, 8]).load([0, 0])
    tl.store(out + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :], tile)


def case_the_last_stride_of_a_descriptor():
    x, out = values(64).view(4, 16), torch.zeros(4, 8, device="cuda")
    described[(1,)](x, out, 1)
    assert torch.equal(out, x[:, :8])
    described[(1,)](x, out, 2)
    assert torch.equal(out, x[:, ::2])


@triton.jit
def add_rows(x, out, A: tl.constexpr, B: tl.constexpr):
    tl.store(out + tl.arange(0, A), tl.load(x + tl.arange(0, A)) + tl.load(x + tl.arange(0, B)))


@triton.jit
def fold(x, out, A: tl.constexpr, B: tl.constexpr):
    tl.store(out + tl.arange(0, 2), tl.sum(tl.load(x + tl.arange(0, A)).reshape(2, B), 1))


@triton.jit
def masked_by_other(x, out, A: tl.constexpr, B: tl.constexpr):
    tl.store(out + tl.arange(0, A), tl.load(x + tl.arange(0, A)), tl.arange(0, B) < 5)


@triton.jit
def ordered(x, out, A: tl.constexpr, B: tl.constexpr):
    tl.store(out + tl.arange(0, A), tl.sort(tl.load(x + tl.arange(0, A)), descending=True))


def case_sizes_that_triton_rejects():
    for kernel, sizes in (add_rows, (16, 8)), (fold, (16, 4)), (masked_by_other, (16, 8)), (ordered, (12, 0)):
        with pytest.raises(Exception, match=r"broadcastable|Cannot reshape|do not agree|power of"):
            kernel[(1,)](values(16), torch.zeros(16, device="cuda"), *sizes)
    out = torch.zeros(16, device="cuda")
    add_rows[(1,)](values(17)[1:], out, 16, 1)
    assert torch.equal(out, values(16) + 2)


@triton.jit
def below(x, out, LIMIT: tl.constexpr):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at, at < LIMIT, 0.0))


def case_a_fraction_for_a_constant_that_bounds_a_box():
    with pytest.raises(TypeError, match="`LIMIT` was translated as"):
        below[(1,)](values(8), torch.zeros(8, device="cuda"), 2.5)
