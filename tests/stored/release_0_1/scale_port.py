"""A port of scale_torch.py, written by hand, which tunes itself."""

import os

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"BLOCK": 1024}), triton.Config({"BLOCK": 2048})]


@triton.autotune(CONFIGS, ["width"])
@triton.jit
def scale_kernel(x, out, width, row_step, step, factor, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + row * row_step + columns * step, columns < width)
    result = tl.where(tl.abs(values) == float("inf"), 0.0, values * factor)
    tl.store(out + row * width + columns, result, columns < width)


def scale(x):
    rows, width = x.shape
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    scale_kernel[lambda meta: (rows, triton.cdiv(width, meta["BLOCK"]))](x, out, width, x.stride(0), x.stride(1), 1.25)
    return out
