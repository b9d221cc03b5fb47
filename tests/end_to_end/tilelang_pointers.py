"""Triton kernels whose boxes take each of TileLang's ways to memory. Each host function returns (found, expected)."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def small(*shape, dtype=torch.float16):
    """Whole numbers, whose products and sums are exact."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-3, 4, shape, generator=generator).to(dtype).cuda()


@triton.jit
def product(a, b, c, M, N, K, stride_am, stride_ak, stride_bk, stride_bn, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    a += tl.program_id(2) * M * stride_am
    c += tl.program_id(2) * M * N
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for turn in range(tl.cdiv(K, BLOCK)):
        inner = turn * BLOCK + tl.arange(0, BLOCK)
        left = a + rows[:, None] * stride_am + inner[None, :] * stride_ak
        right = b + inner[:, None] * stride_bk + columns[None, :] * stride_bn
        x = tl.load(left, (rows[:, None] < M) & (inner[None, :] < K), 0.0)
        y = tl.load(right, (inner[:, None] < K) & (columns[None, :] < N), 0.0)
        total += tl.dot(x, y.to(x.dtype))
    tl.store(c + rows[:, None] * N + columns[None, :], total, (rows[:, None] < M) & (columns[None, :] < N))


def multiply(m, n, k, left=torch.float16, right=torch.float16, is_transposed=False):
    a = small(2, m, k, dtype=left)
    b = small(n, k, dtype=right).T if is_transposed else small(k, n, dtype=right)
    c = torch.empty(2, m, n, device="cuda")
    product[triton.cdiv(m, 64), triton.cdiv(n, 64), 2](a, b, c, m, n, k, *a[0].stride(), *b.stride(), BLOCK=64)
    return c, a.float() @ b.float()


@triton.jit
def states(k, v, gates, out, bounds, length, D: tl.constexpr, CHUNK: tl.constexpr, TRANSPOSED: tl.constexpr):
    sequence = tl.program_id(0).to(tl.int64)
    first = sequence * length
    if bounds is not None:
        first = tl.load(bounds + sequence)
        length = tl.load(bounds + sequence + 1) - first
        if length == 0:
            return
    wide = tl.arange(0, D)
    narrow = tl.arange(0, 32)
    state = tl.zeros((D, 32), tl.float32)
    if TRANSPOSED:  # noqa: SIM108
        places = out + narrow[:, None] * D + wide[None, :]
    else:
        places = out + wide[:, None] * 32 + narrow[None, :]
    for turn in range(tl.cdiv(length, CHUNK)):
        tokens = turn * CHUNK + tl.arange(0, CHUNK)
        keys = tl.load(k + (first + tokens)[None, :] * D + wide[:, None], tokens[None, :] < length, 0.0)
        values = tl.load(v + (first + tokens)[:, None] * 32 + narrow[None, :], tokens[:, None] < length, 0.0)
        gate = tl.load(gates + first + tokens, tokens < length, 0.0)
        state += tl.dot(keys, (values * gate[:, None]).to(keys.dtype))
        if TRANSPOSED:
            tl.store(places + sequence * D * 32, tl.trans(state))
        else:
            tl.store(places + sequence * D * 32, state)


def scan(bounds, is_ragged, is_transposed):
    k, v, gates = small(bounds[-1], 64), small(bounds[-1], 32), small(bounds[-1], dtype=torch.float32)
    count = len(bounds) - 1
    out = torch.full((count, 32, 64) if is_transposed else (count, 64, 32), 7.0, device="cuda")
    table = torch.tensor(bounds).cuda() if is_ragged else None
    states[(count,)](k, v, gates, out, table, bounds[1], D=64, CHUNK=32, TRANSPOSED=is_transposed)
    expected = torch.full((count, 64, 32), 7.0, device="cuda")
    for sequence in range(count):
        part = slice(bounds[sequence], bounds[sequence + 1])
        if part.stop > part.start:
            expected[sequence] = k[part].float().T @ (v[part] * gates[part, None])
    return out, expected.mT if is_transposed else expected


@triton.jit
def neighbours(x, y, size, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    shifted = offsets + SHIFT
    value = tl.load(x + shifted, (shifted >= 0) & (shifted < size), 0)
    tl.store(y + offsets, value, offsets < size)


def shift(size, by, block):
    """The arrays lie between other values, which must stay out of the result and as they are."""
    x = small(size + 64, dtype=torch.int32) + 10
    y = torch.ones_like(x)
    neighbours[(triton.cdiv(size, block) + 1,)](x[32:], y[32:], size, SHIFT=by, BLOCK=block)
    padded = torch.nn.functional.pad(x[32:-32], (abs(by), abs(by)))
    return y, torch.nn.functional.pad(padded[abs(by) + by :][:size], (32, 32), value=1)


@triton.jit
def gathered(x, pages, y, size, stride, filler, D: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    starts = tl.load(pages + lanes // D, lanes < size, 0) * stride
    tl.store(y + lanes, tl.load(x + starts + lanes % D, lanes < size, filler))


def gather(width):
    x = small(5, 32)
    pages = torch.tensor([3, 0, 4], device=x.device)
    y = torch.zeros(128, dtype=x.dtype, device=x.device)
    gathered[(2,)](x, pages, y, 3 * width, 32, 7.0, D=width, BLOCK=64)
    return y, torch.nn.functional.pad(x[pages, :width].flatten(), (0, 128 - 3 * width), value=7)


@triton.jit
def squares(x, y, size, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    wide = tl.load(x + lanes, lanes < size, 0.0).to(tl.float32)
    tl.store(y + lanes, wide * tl.sum(wide), lanes < size)


@triton.jit
def stepped(a, b, c, first, last, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    square = lanes[:, None] * BLOCK + lanes[None, :]
    left = tl.load(a + square)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    row = first
    for start in range(first, last, BLOCK):
        start = tl.multiple_of(start, BLOCK)
        total += tl.dot(left, tl.load(b + row * BLOCK + square))
        row += BLOCK
    tl.store(c + square, total)


def step(first, last):
    a, b = small(64, 64), small(320, 64)
    c = torch.empty_like(a, dtype=torch.float32)
    stepped[(1,)](a, b, c, first, last, BLOCK=64)
    return c, a.float() @ b[first:last].float().view(-1, 64, 64).sum(0)


@triton.jit
def twice(x, y, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(y + lanes, tl.load(x + lanes) + 1)
    tl.debug_barrier()
    tl.store(y + BLOCK + lanes, tl.load(x + BLOCK - 1 - lanes))


def in_place():
    x = small(512, dtype=torch.float32)
    expected = torch.cat([x[:256] + 1, (x[:256] + 1).flip(0)])
    twice[(1,)](x, x, BLOCK=256)
    return x, expected


@triton.jit
def row_sums(source, out, ROWS: tl.constexpr):
    first = tl.program_id(0) * ROWS
    rows = first + tl.arange(0, ROWS)
    tl.store(out + rows, tl.sum(source.load([first, 0]) + rows[:, None], 1))


def described(block_rows):
    x = small(32, 16, dtype=torch.float32)
    out = torch.empty(32, device="cuda")
    row_sums[(2,)](TensorDescriptor.from_tensor(x, [block_rows, 16]), out, ROWS=16)
    return out, x.sum(1) + 16 * torch.arange(32).cuda()


@triton.jit
def far_rows(x, out, pitch, BLOCK: tl.constexpr):
    rows = tl.arange(0, 4).to(tl.int64)
    lanes = tl.arange(0, BLOCK)
    tile = tl.load(x + rows[:, None] * pitch + lanes[None, :], rows[:, None] < 3, 0)
    tl.store(out + lanes, tl.sum(tile, 0))


def far_apart():
    x = torch.empty(3, 2**30 + 16, dtype=torch.int8, device="cuda")
    x[:, :64] = small(3, 64, dtype=torch.int8)
    out = torch.empty(64, dtype=torch.int32, device="cuda")
    far_rows[(1,)](x, out, x.stride(0), BLOCK=64)
    return out, x[:, :64].sum(0)


@triton.jit
def square(x, out, PRECISION: tl.constexpr):
    places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tile = tl.load(x + places)
    tl.store(out + places, tl.dot(tile, tile, input_precision=PRECISION))


def in_all_bits():
    x = torch.eye(32, device="cuda") * (1 + 2**-11)
    out = torch.empty_like(x)
    square[(1,)](x, out, PRECISION="ieee")
    return out, x * x


@triton.jit
def negated(x):
    return -x


@triton.jit
def weighted(x, weight, out, MODE: tl.constexpr):
    places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tile = tl.load(x + places)
    weights = tl.load(weight + places)
    doubled = 2 * weights
    first = negated(tl.load(weight + 5))
    if MODE == 1:
        tile = tl.dot(tile, weights) - first
    elif MODE == 2:
        tile += doubled
    tl.store(out + places, tile)


def with_placeholder(mode):
    """A load that nothing uses is never made, so its tensor may be of any size."""
    x, weight = small(32, 32, dtype=torch.float32), small(32, 32, dtype=torch.float32)
    out = torch.empty_like(x)
    weighted[(1,)](x, weight if mode else torch.zeros(1, device="cuda"), out, MODE=mode)
    return out, (x, x @ weight + weight[0, 5], x + 2 * weight)[mode]


@triton.jit
def row_extremes(x, out):
    rows = tl.arange(0, 4)
    tile = tl.load(x + rows[:, None] * 32 + tl.arange(0, 32)[None, :])
    tl.store(out + rows, tl.max(tile, 1))
    tl.store(out + 4 + rows, tl.min(tile, 1))
    for row in range(4):
        tl.store(out + 8 + row, tl.max(tl.load(x + row * 32 + tl.arange(0, 32))))


def with_nan_rows(dtype):
    x = torch.arange(4.0, device="cuda")[:, None].repeat(1, 32).to(dtype)
    if dtype.is_floating_point:
        x[0], x[1] = torch.nan, -torch.inf
        x[1:3, 1:] = torch.nan
    out = torch.empty(12, dtype=dtype, device="cuda")
    row_extremes[(1,)](x, out)
    return out, x[:, 0].repeat(3)


@triton.jit
def paged(weights, cache, table, out, length, PAGE: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, length, BLOCK):
        tokens = start + lanes
        pages = tl.load(table + tokens // PAGE, tokens < length, 0)
        rows = pages * PAGE + tokens % PAGE
        values = tl.load(cache + rows[:, None] * BLOCK + lanes[None, :], tokens[:, None] < length, 0.0)
        total += tl.dot(tl.load(weights + lanes[:, None] * 512 + tokens[None, :]), values)
    tl.store(out + lanes[:, None] * BLOCK + lanes[None, :], total)


def from_pages(length):
    """The rows past the last token hold NaN, which must stay out of the sums."""
    weights, values = small(64, 512), small(512, 64)
    values[length:] = float("nan")
    table = (torch.arange(32, dtype=torch.int32) * 7 % 32).cuda()
    cache = torch.empty_like(values).view(32, 16, 64)
    cache[table.long()] = values.view(32, 16, 64)
    out = torch.empty(64, 64, device="cuda")
    paged[(1,)](weights, cache, table, out, length, PAGE=16, BLOCK=64)
    return out, weights[:, :length].float() @ values[:length].float()


@triton.jit
def two_loops(a, b, scales, early, late, middle, last, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    square = lanes[:, None] * BLOCK + lanes[None, :]
    left = tl.load(a + square)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for turn in range(middle):
        total += tl.dot(left, tl.load(b + turn * BLOCK * BLOCK + square))
        tl.store(early + turn * BLOCK * BLOCK + square, total.to(tl.float16))
    for turn in range(middle, last):
        scale = tl.load(scales + turn * BLOCK + lanes)
        total += tl.dot(left, tl.load(b + turn * BLOCK * BLOCK + square)) * scale[None, :]
    tl.store(late + square, total.to(tl.float16))


def in_two_loops(middle, last):
    a, b, scales = small(64, 64), small(9, 64, 64), small(9, 64, dtype=torch.float32)
    out = torch.zeros(middle + 1, 64, 64, dtype=a.dtype, device="cuda")
    two_loops[(1,)](a, b, scales, out, out[middle], middle, last, BLOCK=64)
    products = a.float() @ b.float()
    products[middle:] *= scales[middle:, None]
    sums = products.cumsum(0).half()
    return out, torch.cat([sums[:middle], sums[None, last - 1]])


@triton.jit
def shares(x, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    values = tl.load(x + lanes)
    tl.store(out + lanes, tl.exp2(values) / tl.load(x + BLOCK))
    tl.store(out + BLOCK + lanes, tl.div_rn(values.to(tl.float32), 3.0))


def divided(dtype):
    x = torch.cat([small(128, dtype=dtype), torch.tensor([4], dtype=dtype).cuda()])
    out = torch.empty(256, dtype=dtype, device="cuda")
    shares[(1,)](x, out, BLOCK=128)
    return out, torch.cat([x[:128].exp2() / 4, (x[:128].double() / 3).float().to(dtype)])


@triton.jit
def zeroed(x, out, n, HAS_FACTOR: tl.constexpr):
    lanes = tl.arange(0, 32)
    values = tl.load(x + lanes)
    factor = values if HAS_FACTOR else tl.zeros((32,), tl.float32)
    tl.store(out + lanes, -factor * values)
    tl.store(out + 32 + lanes, values * tl.where(n > 0, 1.0, 0.0))


def times_zero():
    x = torch.tensor([torch.inf, 1.0] * 16, device="cuda")
    out = torch.empty(64, device="cuda")
    zeroed[(1,)](x, out, 0, HAS_FACTOR=False)
    return out, (0 * x).repeat(2)


@triton.jit
def count_rows(out, first, stop):
    count = 0
    for _ in range(first.to(tl.int64), stop):
        count += 1
    tl.store(out, count)


def far_past_the_end():
    out = torch.ones(1, dtype=torch.int32, device="cuda")
    count_rows[(1,)](out, 2**32, 3)
    return out, torch.zeros_like(out)


@triton.jit
def window(x, out, STEP: tl.constexpr):
    lanes = tl.arange(0, 8)
    places = tl.program_id(0) * STEP % 7 + lanes
    tl.store(out + tl.program_id(0) * 8 + lanes, tl.load(x + places, places >= 0, 0.0))


@triton.jit
def accumulated(a, c, BLOCK: tl.constexpr):
    square = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    tile = tl.load(a + square)
    product = tl.dot(tile, tile)
    tl.store(c + square, tl.load(c + square) + product)


def added_in_place():
    a, c = small(64, 64), small(64, 64, dtype=torch.float32)
    expected = c + a.float() @ a.float()
    accumulated[(1,)](a, c, BLOCK=64)
    return c, expected
