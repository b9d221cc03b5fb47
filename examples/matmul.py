"""Multiplies two matrices on the tensor cores, with a bias and a ReLU."""

import cuda.tile as ct
import torch

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def linear_relu_kernel(x, weight, bias, out, TILE_M: Size, TILE_N: Size, TILE_K: Size):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TILE_M, TILE_N), ct.float32)
    for step in range(ct.cdiv(x.shape[1], TILE_K)):
        a = ct.load(x, (row, step), (TILE_M, TILE_K), padding_mode=ZERO)
        # The weight is stored as torch stores it, one row for each output.
        b = ct.load(weight, (step, column), (TILE_K, TILE_N), order="F", padding_mode=ZERO)
        total = ct.mma(a, b, total)
    total += ct.load(bias, (column,), (TILE_N,)).astype(ct.float32)
    ct.store(out, (row, column), ct.maximum(total, 0).astype(out.dtype))


def linear_relu(x, weight, bias):
    out = x.new_empty((x.shape[0], weight.shape[0]))
    grid = (ct.cdiv(out.shape[0], 128), ct.cdiv(out.shape[1], 128))
    ct.launch(torch.cuda.current_stream(), grid, linear_relu_kernel, (x, weight, bias, out, 128, 128, 64))
    return out
