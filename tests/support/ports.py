"""Small kernels as a person would write them, for the tests of verify, tune and profile."""

TORCH = """
import torch


def scaled(x, w):
    return torch.relu(x) * w
"""
TRITON = """
import torch
import triton
import triton.language as tl


@triton.jit
def scaled_kernel(x, w, out, width, row_step, step, w_step, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    values = tl.load(x + row * row_step + columns * step, inside)
    result = tl.where(values < 0, 0, values) * tl.load(w + columns * w_step, inside)
    tl.store(out + row * width + columns, result, inside)


def scaled(a, b):
    out = torch.empty(a.shape, dtype=a.dtype, device=a.device)
    grid = (a.shape[0], triton.cdiv(a.shape[1], 256))
    scaled_kernel[grid](a, b, out, a.shape[1], a.stride(0), a.stride(1), b.stride(0), 256)
    return out
"""
CUTILE = """
import cuda.tile as ct
import torch


@ct.kernel
def scaled_kernel(x, w, out, ROWS: ct.Constant[int], COLUMNS: ct.Constant[int]):
    at = (ct.bid(0), ct.bid(1))
    values = ct.load(x, at, (ROWS, COLUMNS))
    ct.store(out, at, ct.where(values < 0, 0, values) * ct.load(w, (at[1],), (COLUMNS,)))


def scaled(x, w):
    out = torch.empty_like(x)
    grid = (ct.cdiv(x.shape[0], 64), (x.shape[1] + 63) // 64)
    ct.launch(torch.cuda.current_stream(), grid, scaled_kernel, (x, w, out, 64, 64))
    return out
"""
# Two launches, where the others have one.
TILELANG = """
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def relu(M, N, block=64):
    @T.prim_func
    def main(X: T.Tensor((M, N), "float32"), Y: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(M, block), T.ceildiv(N, block), threads=128) as (bx, by):
            for i, j in T.Parallel(block, block):
                x = X[bx * block + i, by * block + j]
                Y[bx * block + i, by * block + j] = T.if_then_else(x < 0, 0.0, x)

    return main


@tilelang.jit
def scale(X, W):
    M, N = T.const("M, N")
    X: T.Tensor((M, N), T.float32)
    W: T.Tensor((N,), T.float32)
    rows, columns = 64, 64
    with T.Kernel(T.ceildiv(M, rows), T.ceildiv(N, columns), threads=128) as (bx, by):
        for i, j in T.Parallel(rows, columns):
            X[bx * rows + i, by * columns + j] *= W[by * columns + j]


def scaled(x, w):
    out = relu(*x.shape)(x.contiguous())
    scale(out, w.clone())  # a contiguous vector may still be misaligned
    return out
"""
SCALED = "scaled(f32[3, 300], f32[300])"

IN_PLACE = """
import torch
import triton
import triton.language as tl


@triton.jit
def bump_kernel(x, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 2 * tl.load(x + at, at < count) + 1, at < count)


def bump(x):
    BLOCK = 512
    blocks = triton.cdiv(x.numel(), BLOCK)
    bump_kernel[(blocks,)](x, x.numel(), BLOCK=BLOCK)  # in place
"""
SELF_TUNED = (
    IN_PLACE.replace("@triton.jit", '@triton.autotune(CONFIGS, ["count"], restore_value=["x"])\n@triton.jit')
    .replace("as tl\n", 'as tl\n\nCONFIGS = [triton.Config({"BLOCK": n}) for n in (512, 1024, 2048)]\n')
    .replace("(blocks,)](x, x.numel(), BLOCK=BLOCK)", 'lambda m: (triton.cdiv(x.numel(), m["BLOCK"]),)](x, x.numel())')
)
BUMP = "bump(f32[3000])"

MATMUL = """
import torch
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(a + m * K + k[None, :], (m < M) & (k[None, :] < K), 0.0)
        y = tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(x, y, total)
    tl.store(c + m * N + n, total, (m < M) & (n < N))


def matmul(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty(M, N, dtype=a.dtype, device=a.device)
    grid = (triton.cdiv(M, 128), triton.cdiv(N, 128))
    matmul_kernel[grid](a.contiguous(), b.contiguous(), c, M, N, K, BLOCK_M=128, BLOCK_N=128, BLOCK_K=64, num_stages=2)
    return c
"""


def changed(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


def errors(result):
    return [(each["code"], each["message"]) for each in result["diagnostics"] if each["severity"] == "error"]
