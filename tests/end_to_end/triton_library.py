"""Kernels that use the less common half of Triton's library, each with a function that launches it."""

import torch
import triton
import triton.language as tl


def data(*shape, dtype=torch.float32):
    values = 20 * torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))
    return values.to(dtype).to("cuda")


@triton.jit
def random_kernel(floats, words, seed, start, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    offsets = start + lanes
    a, b, c, d = tl.rand4x(seed, offsets)
    tl.store(floats + lanes, tl.rand(seed, offsets))
    tl.store(floats + BLOCK + lanes, tl.where(lanes % 2 == 0, tl.maximum(a, b), tl.minimum(c, d)))
    tl.store(floats + 2 * BLOCK + lanes, tl.randn(seed, offsets))
    tl.store(words + lanes, tl.randint(seed, offsets.to(tl.int64) << 20, 7))
    first, _, _, last = tl.philox(seed, lanes, 1, 2, lanes * 3)
    tl.store(words + BLOCK + lanes, first ^ last)
    tl.store(floats + 3 * BLOCK + lanes, tl.uint_to_uniform_float(last))


def random(seed):
    floats, words = data(4, 64), data(2, 64, dtype=torch.int64)
    random_kernel[(1,)](floats, words, seed, -5, 64)
    return floats, words


@triton.jit
def pairs_kernel(x, rotated, doubled, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.arange(0, ROWS)[:, None]
    tile = tl.load(x + rows * COLUMNS + tl.arange(0, COLUMNS))
    even, odd = tl.split(tile.reshape(ROWS, COLUMNS // 2, 2))
    tl.store(rotated + rows * COLUMNS + tl.arange(0, COLUMNS), tl.interleave(-odd, even))
    both = tl.join(tl.flip(tile, 0), tl.flip(tile, 1)).reshape(ROWS * COLUMNS * 2)
    tl.store(doubled + tl.arange(0, ROWS * COLUMNS * 2), both)


def pairs(dtype):
    x, rotated, doubled = data(4, 16, dtype=dtype), data(4, 16, dtype=dtype), data(4, 16, 2, dtype=dtype)
    pairs_kernel[(1,)](x, rotated, doubled, 4, 16)
    return x, rotated, doubled


@triton.jit
def order_kernel(x, ordered, best, N: tl.constexpr, K: tl.constexpr, DESCENDING: tl.constexpr):
    rows = tl.arange(0, 2)[:, None]
    tile = tl.load(x + rows * N + tl.arange(0, N))
    tl.store(ordered + rows * N + tl.arange(0, N), tl.sort(tile, descending=DESCENDING))
    tl.store(best + rows * K + tl.arange(0, K), tl.topk(tile, K))


def order(dtype, n, k, descending, with_nan=False):
    x, ordered, best = data(2, n, dtype=dtype), data(2, n, dtype=dtype), data(2, k, dtype=dtype)
    if with_nan:
        x[:, 3::7] = float("nan")
    order_kernel[(1,)](x, ordered, best, n, k, descending)
    return x, ordered, best


@triton.jit
def count_kernel(x, counts, bits, n, BLOCK: tl.constexpr, BINS: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    values = tl.load(x + lanes)
    tl.store(counts + tl.arange(0, BINS), tl.histogram(values & (BINS - 1), BINS, mask=lanes < n))
    tl.store(bits, tl.xor_sum(values))
    tl.store(bits + 1, tl.reduce_or(values & 0x5A, 0))


def count(size, bins):
    x, counts, bits = data(size, dtype=torch.int32), data(bins, dtype=torch.int32), data(2, dtype=torch.int32)
    count_kernel[(1,)](x, counts, bits, size - 3, size, bins)
    return x, counts, bits


@triton.jit
def scaled_kernel(a, a_scales, b, b_scales, out, A_PER_BYTE: tl.constexpr, K: tl.constexpr):
    rows = tl.arange(0, 32)[:, None]
    left = tl.load(a + rows * (K // A_PER_BYTE) + tl.arange(0, K // A_PER_BYTE))
    right = tl.load(b + rows * (K // 2) + tl.arange(0, K // 2))
    at = rows * (K // 32) + tl.arange(0, K // 32)
    if A_PER_BYTE == 2:
        total = tl.dot_scaled(left, tl.load(a_scales + at), "e2m1", right.T, tl.load(b_scales + at), "e2m1")
    else:
        total = tl.dot_scaled(left, None, "bf16", right.T, tl.load(b_scales + at), "e2m1")
    tl.store(out + rows * 32 + tl.arange(0, 32), total)


def scaled(a_per_byte):
    packed = data(3, 32, 32, dtype=torch.int32).mul(7).to(torch.uint8)
    a = packed[0] if a_per_byte == 2 else data(32, 64).round().to(torch.bfloat16)
    scales, out = packed[2, :4].reshape(2, 32, 2) % 4 + 126, data(32, 32)
    scaled_kernel[(1,)](a, scales[0], packed[1], scales[1], out, a_per_byte, 64)
    return a.float(), packed[1], scales, out


@triton.jit
def extremes_kernel(x, largest, least, n, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + lanes)
    tl.atomic_max(largest + lanes % 4, values, mask=lanes < n)
    tl.atomic_min(least, tl.min(values).to(values.dtype))


def extremes(dtype):
    x, largest, least = data(64, dtype=dtype), data(4, dtype=dtype).fill_(-99), data(1, dtype=dtype).fill_(99)
    extremes_kernel[(4,)](x, largest, least, 40, 16)
    return x, largest, least


@triton.jit
def strided_kernel(x, out, sizes, strides, BLOCK: tl.constexpr):
    rows, columns = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)
    mask = (rows < sizes[0]) & (columns < sizes[-1])
    tl.store(out + rows * sizes[1] + columns, tl.load(x + rows * strides[0] + columns * strides[1], mask), mask)


def strided():
    x, out = data(6, 10).T[::2], data(5, 6)
    strided_kernel[(1,)](x, out, tuple(x.shape), x.stride(), 8)
    return x.contiguous(), out


def softplus_text(limit):
    lines = ["{{ .reg .pred large;", "setp.gt.f32 large, $1, {limit}.;", "@large mov.f32 $0, $1;"]
    for step in ("ex2.approx.ftz.f32 $0, $1;", "add.f32 $0, $0, 1.0;", "lg2.approx.ftz.f32 $0, $0;"):
        lines = lines + [f"@!large {step}"]  # noqa: RUF005
    return " ".join(lines).format(limit=limit) + "}"


SOFTPLUS = tl.constexpr(softplus_text(15))


@triton.jit
def assembly_kernel(x, softplus, codes, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    v = tl.load(x + lanes)
    tl.store(softplus + lanes, tl.inline_asm_elementwise(SOFTPLUS, "=r,r", [v], tl.float32, True, 1))
    whole, pair = tl.inline_asm_elementwise(
        "{ .reg .b16 t; cvt.rni.s32.f32 $0, $2; cvt.rn.satfinite.e4m3x2.f32 t, $2, $3; cvt.u32.u16 $1, t; }",
        "=r,=r,f,f",
        [v * 1e8, v],
        dtype=(tl.int32, tl.int32),
        is_pure=True,
        pack=1,
    )
    tl.store(codes + lanes, whole)
    tl.store(codes + BLOCK + lanes, pair)
    swap = "{ .reg .b32 a, b; shf.l.wrap.b32 a, $1, $1, 4; shr.u32 b, $1, 4; lop3.b32 $0, a, b, 0xF0F0F0F0, 0xE4; }"
    tl.store(codes + 2 * BLOCK + lanes, tl.inline_asm_elementwise(swap, "=r,r", [pair.to(tl.uint8)], tl.uint8, True, 4))


def assembly():
    x, softplus, codes = data(64), data(64), data(3, 64, dtype=torch.int32)
    assembly_kernel[(1,)](x, softplus, codes, 64)
    return x, softplus, codes
