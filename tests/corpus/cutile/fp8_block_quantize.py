"""Quantize bfloat16 activations to float8 with one power-of-two scale per group of columns."""

import cuda.tile
import torch

FP8_MAX_EXPONENT = 7  # scaled values stay below 256


@cuda.tile.kernel
def quantize(x, q, scales, TM: cuda.tile.Constant[int], GROUP: cuda.tile.Constant[int]):
    i, j = cuda.tile.bid(0), cuda.tile.bid(1)
    v = cuda.tile.load(x, (i, j), (TM, GROUP), padding_mode=cuda.tile.PaddingMode.ZERO)
    v = v.astype(cuda.tile.float32)
    peak = cuda.tile.maximum(cuda.tile.max(cuda.tile.abs(v), 1, keepdims=True), 1e-4)
    # Build the scale and its inverse from the exponent bits, so both are exact.
    exponent = (cuda.tile.bitcast(peak, cuda.tile.int32) >> 23) - FP8_MAX_EXPONENT
    scale = cuda.tile.bitcast(exponent << 23, cuda.tile.float32)
    inverse = cuda.tile.bitcast((254 - exponent) << 23, cuda.tile.float32)
    cuda.tile.store(q, (i, j), (v * inverse).astype(cuda.tile.float8_e4m3fn))
    cuda.tile.store(scales, (i, j), scale)


def run(x):
    rows, cols = x.shape
    q = torch.empty((rows, cols), dtype=torch.float8_e4m3fn, device=x.device)
    scales = torch.empty((rows, cuda.tile.cdiv(cols, 64)), dtype=torch.float32, device=x.device)
    grid = (cuda.tile.cdiv(rows, 8), scales.shape[1])
    cuda.tile.launch(torch.cuda.current_stream(), grid, quantize, (x, q, scales, 8, 64))
    return q.float(), scales


def reference(x):
    cols = x.shape[1]
    groups = torch.nn.functional.pad(x.float(), (0, -cols % 64)).unflatten(1, (-1, 64))
    peak = groups.abs().amax(-1, keepdim=True).clamp(min=1e-4)
    scales = peak / torch.frexp(peak).mantissa / 2 ** (FP8_MAX_EXPONENT + 1)
    q = (groups / scales).flatten(1)[:, :cols].to(torch.float8_e4m3fn)
    return q.float(), scales.squeeze(-1)


def cases(device):
    g = torch.Generator().manual_seed(27)
    x = (torch.randn(19, 208, generator=g) * 3).bfloat16().to(device)
    return [(x,), (x[::2, 3:100],)]
