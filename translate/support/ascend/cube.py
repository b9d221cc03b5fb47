"""Multiplies matrices on Ascend's cube, which reads whole blocks of 16 by 16 from L1, and sums float32 in L0C."""

import tilelang.ascend.language as T

from translate.support.ascend.transfers import Box, threads_for
from translate.support.tilelang.device import widened


def in_blocks(shape, transpose=False):
    rows, columns = (-(-int(size) // 16) * 16 for size in shape)
    return (columns, rows) if transpose else (rows, columns)


def is_in_blocks(shape):
    return all(int(size) % 16 == 0 for size in shape)


def alloc_operand(shape, dtype, transpose=False):
    """With the summed axis last. float16 holds every value of 8 bits, and the vector unit can send it to L1."""
    is_native = dtype in (T.float16, T.bfloat16)
    return T.alloc_l1(in_blocks(shape, transpose), dtype if is_native else T.float16 if dtype.bits <= 8 else T.float32)


def alloc_sums(shape, dtype):
    return T.alloc_l0c(in_blocks(shape), dtype)


@T.macro
def load_operand(array, corner, shape, operand, axes=(), transpose=False):
    """From an array to L1. DMA pads a box with zeros, if it starts inside."""
    box = Box(array, corner, shape, axes)
    if box.suits_dma() and is_in_blocks(shape) and array.dtype == operand.dtype:
        if box.has((0, 0)):
            T.copy(box.region(), operand, transpose=transpose)
        else:
            T.clear(operand)
    else:
        send_operand(lambda i, j: array[box.index((i, j))], shape, operand, transpose)


@T.macro
def move_operand(tile, operand, transpose=False):
    """From the Unified Buffer to L1."""
    if not transpose and is_in_blocks(tile.shape) and tile.dtype == operand.dtype:
        T.copy(tile, operand)
    else:
        send_operand(lambda i, j: tile[i, j], tile.shape, operand, transpose)


@T.macro
def send_operand(element, shape, operand, transpose):
    staged = T.alloc_shared(operand.shape, operand.dtype)
    with T.SimtVF(threads=threads_for(shape)):
        if not is_in_blocks(shape):
            T.clear(staged)
        for i, j in T.Parallel(*shape):
            value = element(i, j)
            staged[(j, i) if transpose else (i, j)] = T.cast(T.cast(value, T.float32), operand.dtype)
    T.copy(staged, operand)


@T.macro
def move_product(sums, tile, turns=1):
    """From L0C to the Unified Buffer. `turns` are those of the loop that made the sums, and may be none."""
    if turns <= 0:
        with T.SimtVF(threads=threads_for(tile.shape)):
            T.clear(tile)
    elif is_in_blocks(tile.shape):
        T.copy(sums, tile)
    else:
        staged = T.alloc_shared(sums.shape, sums.dtype)
        T.copy(sums, staged)
        with T.SimtVF(threads=threads_for(tile.shape)):
            for i, j in T.Parallel(*tile.shape):
                tile[i, j] = staged[i, j]


@T.macro
def any_gemm(a, b, c, transpose_A=False, transpose_B=False):
    """c += a @ b, in the Unified Buffer. The cube's sums are exact for up to 256 products of bytes."""
    depth = int(a.shape[0 if transpose_A else 1])
    on_cube = c.dtype in (T.float16, T.bfloat16, T.float32) or (a.dtype.bits == b.dtype.bits == 8 and depth <= 256)
    product = T.alloc_shared(c.shape, T.float32 if on_cube else widened(c.dtype))
    if on_cube:
        left = alloc_operand(a.shape, a.dtype, transpose_A)
        right = alloc_operand(b.shape, b.dtype, not transpose_B)
        sums = alloc_sums(c.shape, T.float32)
        move_operand(a, left, transpose_A)
        move_operand(b, right, not transpose_B)
        T.gemm(left, right, sums, transpose_B=True, clear_accum=True)
        move_product(sums, product)
    with T.SimtVF(threads=threads_for(c.shape)):
        if not on_cube:
            T.clear(product)
            for k in T.serial(depth):
                for i, j in T.Parallel(*c.shape):
                    term = T.cast(a[(k, i) if transpose_A else (i, k)], product.dtype)
                    product[i, j] += term * T.cast(b[(j, k) if transpose_B else (k, j)], product.dtype)
        for i, j in T.Parallel(*c.shape):
            c[i, j] = T.cast(T.cast(c[i, j], widened(c.dtype)) + T.cast(product[i, j], widened(c.dtype)), c.dtype)
