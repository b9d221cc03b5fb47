"""MXFP8, MXFP4 and NVFP4 products in cuTile, each with its reference in torch."""

import cuda.tile as ct
import torch

ConstInt = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def fp8_product(a, a_scales, b, b_scales, c, TM: ConstInt, TN: ConstInt, TK: ConstInt):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        x = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        y = ct.load(b, (j, k), (TN, TK), padding_mode=ZERO)
        x_scales = ct.load(a_scales, (i, k), (TM, TK // 32), padding_mode=ZERO)
        y_scales = ct.load(b_scales, (j, k), (TN, TK // 32), padding_mode=ZERO)
        total = ct.mma_scaled(x, x_scales, y.transpose(), y_scales.transpose(), total)
    ct.store(c, (i, j), total)


def load_fp4(packed, row, column, rows, columns):
    pairs = ct.load(packed, (row, column), (rows, columns // 2), padding_mode=ZERO)
    return ct.unpack_from_bytes(pairs.reshape((-1,)), ct.float4_e2m1fn).reshape((rows, columns))


@ct.kernel
def fp4_product(a, a_scales, b, b_scales, c, TM: ConstInt, TN: ConstInt, TK: ConstInt, RUN: ConstInt):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK // 2))):
        x = load_fp4(a, i, k, TM, TK)
        y = load_fp4(b, j, k, TN, TK)
        x_scales = ct.load(a_scales, (i, k), (TM, TK // RUN), padding_mode=ZERO)
        y_scales = ct.load(b_scales, (j, k), (TN, TK // RUN), padding_mode=ZERO)
        total = ct.mma_scaled(x, x_scales, y.transpose(), y_scales.transpose(), total)
    ct.store(c, (i, j), total)


def product(a, a_scales, b, b_scales):
    """a @ b.T. Bytes are pairs of 4-bit floats."""
    c = torch.empty(len(a), len(b), device=a.device)
    grid = (ct.cdiv(len(a), 128), ct.cdiv(len(b), 64))
    arguments = (a, a_scales, b, b_scales, c, 128, 64, 64)
    if a.dtype == torch.uint8:
        ct.launch(torch.cuda.current_stream(), grid, fp4_product, (*arguments, 2 * a.shape[1] // a_scales.shape[1]))
    else:
        ct.launch(torch.cuda.current_stream(), grid, fp8_product, arguments)
    return c


def operand(form, rows, depth):
    """Values as they are stored, their scales, and what the two stand for in float64."""
    if form == "mxfp8":
        stored = (30 * torch.randn(rows, depth)).to(torch.float8_e4m3fn)
        values = stored.double()
    else:
        stored = torch.randint(256, (rows, depth // 2), dtype=torch.uint8)
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
        values = torch.cat([sizes, -sizes])[torch.stack([stored & 15, stored >> 4], -1).flatten(1).long()]
    if form == "nvfp4":
        scales = (8 * torch.rand(rows, depth // 16)).to(torch.float8_e4m3fn)
    else:  # each row has a size of its own, far beyond what float16 holds
        exponents = torch.randint(87, 167, (rows, 1)) + torch.randint(4, (rows, depth // 32))
        scales = exponents.to(torch.uint8).view(torch.float8_e8m0fnu)
    meant = values * scales.double().repeat_interleave(depth // scales.shape[1], 1)
    return stored.cuda(), scales.cuda(), meant


def with_reference(form, rows, columns, depth):
    """The product, the exact one, and the sum of its terms' sizes."""
    torch.manual_seed(0)
    a, a_scales, left = operand(form, rows, depth)
    b, b_scales, right = operand(form, columns, depth)
    return product(a, a_scales, b, b_scales), left @ right.T, left.abs() @ right.abs().T
