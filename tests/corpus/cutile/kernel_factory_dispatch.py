"""Bias plus activation, with kernels built by a closure factory and chosen at run time."""

from dataclasses import dataclass

import cuda.tile as ct
import torch


@dataclass(frozen=True)
class Tiling:
    rows: int
    cols: int


def gelu(x):
    return 0.5 * x * (1 + ct.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def leaky_relu(x, slope=0.1):
    return ct.where(x > 0, x, x * slope)


class Epilogue:
    def __init__(self, activation, tiling):
        @ct.kernel
        def epilogue(x, bias, out, HAS_BIAS: ct.Constant[bool]):
            i, j = ct.bid(0), ct.bid(1)
            t = ct.load(x, (i, j), (tiling.rows, tiling.cols))
            if HAS_BIAS:
                t += ct.load(bias, (j,), (tiling.cols,))
            ct.store(out, (i, j), activation(t))

        self.kernel, self.tiling = epilogue, tiling


EPILOGUES = {"gelu": Epilogue(gelu, Tiling(8, 32)), "leaky_relu": Epilogue(leaky_relu, Tiling(4, 64))}


def run(x, bias, name):
    op = EPILOGUES[name]
    out = x.new_empty(x.shape)
    # Without a bias, a dummy array fills its slot.
    args = [x, x.new_empty(1) if bias is None else bias, out]
    args.append(bias is not None)
    grid = (ct.cdiv(x.shape[0], op.tiling.rows), ct.cdiv(x.shape[1], op.tiling.cols))
    ct.launch(torch.cuda.current_stream(), grid, op.kernel, tuple(args))
    return out


def reference(x, bias, name):
    x = x if bias is None else x + bias
    if name == "gelu":
        return torch.nn.functional.gelu(x, approximate="tanh")
    return torch.nn.functional.leaky_relu(x, 0.1)


def cases(device):
    g = torch.Generator().manual_seed(28)
    x, bias = torch.randn(13, 75, generator=g).to(device), torch.randn(75, generator=g).to(device)
    return [(x, bias, "gelu"), (x.t(), None, "leaky_relu"), (x[:, ::2], bias[::2], "leaky_relu")]
