"""GEMM and causal attention in cuTile, with the settings that one writes first."""

import math

import cuda.tile as ct
import torch

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def gemm_kernel(a, b, c, ROWS: Size, COLUMNS: Size, DEPTH: Size):
    total = ct.zeros((ROWS, COLUMNS), ct.float32)
    for step in range(ct.cdiv(a.shape[1], DEPTH)):
        left = ct.load(a, (ct.bid(0), step), (ROWS, DEPTH), padding_mode=ZERO)
        right = ct.load(b, (step, ct.bid(1)), (DEPTH, COLUMNS), padding_mode=ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (ct.bid(0), ct.bid(1)), total.astype(c.dtype))


def gemm(a, b):
    c = a.new_empty((a.shape[0], b.shape[1]))
    grid = (ct.cdiv(c.shape[0], 64), ct.cdiv(c.shape[1], 64))
    ct.launch(torch.cuda.current_stream(), grid, gemm_kernel, (a, b, c, 64, 64, 32))
    return c


@ct.kernel
def attention_kernel(q, k, v, out, scale: float, WIDTH: Size, ROWS: Size, STEP: Size):
    block, head = ct.bid(0), ct.bid(1)
    rows = block * ROWS + ct.arange(ROWS, dtype=ct.int32)[:, None]
    queries = ct.load(q, (head, block, 0), (1, ROWS, WIDTH), padding_mode=ZERO).reshape((ROWS, WIDTH))
    top, weight = ct.full((ROWS, 1), -math.inf, ct.float32), ct.zeros((ROWS, 1), ct.float32)
    total = ct.zeros((ROWS, WIDTH), ct.float32)
    for step in range(ct.cdiv(min((block + 1) * ROWS, k.shape[1]), STEP)):
        keys = ct.load(k, (head, 0, step), (1, WIDTH, STEP), order=(0, 2, 1), padding_mode=ZERO)
        scores = ct.mma(queries, keys.reshape((WIDTH, STEP)), ct.zeros((ROWS, STEP), ct.float32)) * scale
        scores = ct.where(step * STEP + ct.arange(STEP, dtype=ct.int32)[None, :] <= rows, scores, -math.inf)
        higher = ct.maximum(top, ct.max(scores, 1, keepdims=True))
        shares, fade = ct.exp2(scores - higher), ct.exp2(top - higher)
        values = ct.load(v, (head, step, 0), (1, STEP, WIDTH), padding_mode=ZERO).reshape((STEP, WIDTH))
        total = ct.mma(shares.astype(v.dtype), values, total * fade)
        top, weight = higher, weight * fade + ct.sum(shares, 1, keepdims=True)
    ct.store(out, (head, block, 0), (total / weight).astype(out.dtype).reshape((1, ROWS, WIDTH)))


def attention(q, k, v):
    heads, length, width = q.shape
    out, grid = torch.empty_like(q), (ct.cdiv(length, 32), heads)
    ct.launch(torch.cuda.current_stream(), grid, attention_kernel, (q, k, v, out, 1.442695 / width**0.5, width, 32, 32))
    return out
