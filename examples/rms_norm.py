"""RMSNorm in Triton, one row to a block, with an optional weight."""

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x, weight, out, row_stride, width, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    values = tl.load(x + row * row_stride + columns, mask=inside, other=0.0).to(tl.float32)
    values *= tl.rsqrt(tl.sum(values * values) / width + eps)
    if weight is not None:
        values *= tl.load(weight + columns, mask=inside, other=0.0)
    tl.store(out + row * width + columns, values, mask=inside)


def rms_norm(x, weight=None, eps=1e-6):
    rows, width = x.shape
    assert x.stride(1) == 1
    out = torch.empty((rows, width), dtype=x.dtype, device=x.device)
    rms_norm_kernel[(rows,)](x, weight, out, x.stride(0), width, eps, BLOCK=triton.next_power_of_2(width))
    return out
