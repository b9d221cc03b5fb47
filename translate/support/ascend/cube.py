"""Multiplies matrices on Ascend's cube, which reads whole blocks of 16 by 16 from L1, and sums float32 in L0C."""

import tilelang.ascend.language as T

from translate.support.ascend.transfers import Box, threads_for
from translate.support.tilelang.device import convert, round_tf32, widened


def in_blocks(shape, transpose=False):
    rows, columns = (-(-int(size) // 16) * 16 for size in shape)
    return (columns, rows) if transpose else (rows, columns)


def is_in_blocks(shape):
    return all(int(size) % 16 == 0 for size in shape)


def alloc_operand(shape, dtype, transpose=False):
    """With the summed axis last. float16 holds every value of 8 bits, and the vector unit can send it to L1."""
    dtype = T.float16 if dtype.bits <= 8 else dtype
    allocate = T.alloc_l1 if dtype in (T.float16, T.bfloat16, T.float32) else T.alloc_shared
    return allocate(in_blocks(shape, transpose), dtype)


def alloc_sums(shape, dtype):
    return (T.alloc_l0c if dtype == T.float32 else T.alloc_shared)(in_blocks(shape), dtype)


def is_for_cube(buffer):
    return buffer.scope() in ("shared.l1", "shared.l0c")


def is_rounded(operand, tf32):
    """The cube takes all of float32's bits, so the vector unit rounds where the source asks for tfloat32."""
    return bool(tf32) and operand.dtype == T.float32


def goes_as_it_is(shape, dtype, buffer):
    """Whether a transfer can move such a tile to or from the buffer."""
    return is_for_cube(buffer) and is_in_blocks(shape) and dtype == buffer.dtype


@T.macro
def load_operand(array, corner, shape, operand, axes=(), transpose=False, tf32=False, may_miss=False):
    """From an array to L1. DMA pads a box with zeros, if it starts inside. One that `may_miss` may not."""
    box = Box(array, corner, shape, axes)
    if box.suits_dma() and not is_rounded(operand, tf32) and goes_as_it_is(shape, array.dtype, operand):
        if not may_miss or box.has((0, 0)):
            T.copy(box.region(), operand, transpose=transpose)
        else:
            T.clear(operand)
    else:
        send_operand(lambda i, j: array[box.index((i, j))], shape, operand, transpose, tf32)


@T.macro
def move_operand(tile, operand, transpose=False, tf32=False):
    """From the Unified Buffer to L1."""
    if not (transpose or is_rounded(operand, tf32)) and goes_as_it_is(tile.shape, tile.dtype, operand):
        T.copy(tile, operand)
    else:
        send_operand(lambda i, j: tile[i, j], tile.shape, operand, transpose, tf32)


@T.macro
def send_operand(element, shape, operand, transpose, tf32):
    staged = T.alloc_shared(operand.shape, operand.dtype) if is_for_cube(operand) else operand
    with T.SimtVF(threads=threads_for(shape)):
        if not is_in_blocks(shape):
            T.clear(staged)
        for i, j in T.Parallel(*shape):
            value = convert(element(i, j), operand.dtype)
            staged[(j, i) if transpose else (i, j)] = round_tf32(value) if is_rounded(operand, tf32) else value
    if is_for_cube(operand):
        T.copy(staged, operand)


@T.macro
def move_product(sums, tile, turns=1):
    """From L0C to the Unified Buffer. `turns` are those of the loop that made the sums, and may be none."""
    if turns <= 0:
        with T.SimtVF(threads=threads_for(tile.shape)):
            T.clear(tile)
    elif goes_as_it_is(tile.shape, tile.dtype, sums):
        T.copy(sums, tile)
    else:
        staged = T.alloc_shared(sums.shape, sums.dtype) if is_for_cube(sums) else sums
        if is_for_cube(sums):
            T.copy(sums, staged)
        with T.SimtVF(threads=threads_for(tile.shape)):
            for i, j in T.Parallel(*tile.shape):
                tile[i, j] = T.cast(staged[i, j], tile.dtype)


@T.macro
def multiply(left, right, sums, clear_accum=False):
    """sums += left @ right.T, in any dtype. The vector unit has all sums but float32, and wide integers' products."""
    if is_for_cube(sums):
        T.gemm(left, right, sums, transpose_B=True, clear_accum=clear_accum)
    else:
        if clear_accum:
            with T.SimtVF(threads=threads_for(sums.shape)):
                T.clear(sums)
        if is_for_cube(left):
            add_product(left, right, sums)
        else:
            with T.SimtVF(threads=threads_for(sums.shape)):
                for i, j in T.Parallel(*sums.shape):
                    for k in T.serial(left.shape[1]):
                        sums[i, j] += T.cast(left[i, k], sums.dtype) * T.cast(right[j, k], sums.dtype)


@T.macro
def add_product(left, right, sums):
    is_exact = "float" in str(sums.dtype) or int(left.shape[1]) <= 256
    assert is_exact, "float32 sums up to 256 products of bytes exactly, and this tile has more"
    product = T.alloc_l0c(sums.shape, T.float32)
    staged = T.alloc_shared(sums.shape, T.float32)
    T.gemm(left, right, product, transpose_B=True, clear_accum=True)
    T.copy(product, staged)
    with T.SimtVF(threads=threads_for(sums.shape)):
        for i, j in T.Parallel(*sums.shape):
            total = T.cast(sums[i, j], widened(sums.dtype)) + T.cast(staged[i, j], widened(sums.dtype))
            sums[i, j] = T.cast(total, sums.dtype)
