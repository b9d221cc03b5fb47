"""GEMM and causal attention in Triton, with the settings that one writes first."""

import torch
import triton
import triton.language as tl


@triton.jit
def gemm_kernel(a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, PANEL: tl.constexpr):
    row, column = tl.swizzle2d(tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), PANEL)
    m, n = row * ROWS + tl.arange(0, ROWS)[:, None], column * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, K, DEPTH):
        k = start + tl.arange(0, DEPTH)
        left = tl.load(a + m * K + k[None, :], (m < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total, (m < M) & (n < N))


def gemm(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty((M, N))
    gemm_kernel[triton.cdiv(N, 64), triton.cdiv(M, 64)](a, b, c, M, N, K, ROWS=64, COLUMNS=64, DEPTH=32, PANEL=1)
    return c


@triton.jit
def attention_kernel(q, k, v, out, length, scale, WIDTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    head = tl.program_id(1).to(tl.int64) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + head + rows * WIDTH, rows < length, 0.0)
    top, weight = tl.full((ROWS, 1), float("-inf"), tl.float32), tl.zeros((ROWS, 1), tl.float32)
    total = tl.zeros((ROWS, WIDTH), tl.float32)
    for start in range(0, tl.minimum((tl.program_id(0) + 1) * ROWS, length), STEP):
        columns = start + tl.arange(0, STEP)[:, None]
        scores = tl.dot(queries, tl.load(k + head + columns * WIDTH, columns < length, 0.0).T) * scale
        scores = tl.where(rows >= columns.T, scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
        shares, fade = tl.exp2(scores - higher), tl.exp2(top - higher)
        values = tl.load(v + head + columns * WIDTH, columns < length, 0.0)
        total = tl.dot(shares.to(values.dtype), values, total * fade)
        top, weight = higher, weight * fade + tl.sum(shares, 1, keep_dims=True)
    tl.store(out + head + rows * WIDTH, total / weight, rows < length)


def attention(q, k, v):
    heads, length, width = q.shape
    out, grid = torch.empty_like(q), (triton.cdiv(length, 32), heads)
    attention_kernel[grid](q, k, v, out, length, 1.442695 / width**0.5, width, ROWS=32, STEP=32)
    return out
