"""Device helpers for whole tiles: reductions, products, and taking tiles apart."""

import triton
import triton.language as tl

from translate.support.triton.conversions import round_tf32
from translate.support.triton.device import is_nan


@triton.jit
def add_mask(scores, mask, is_needed):
    """Most tiles lie wholly on the kept side of a mask, which is then never computed."""
    if is_needed:
        scores += mask
    return scores


@triton.jit
def unchained(product):
    """A branch that is never taken hides the next product, so Triton lets two warpgroups split this one's columns."""
    if product.shape[0] == 64:  # noqa: SIM102
        if tl.num_programs(0) < 0:
            product += 1
    return product


@triton.jit
def plain_layout(x):
    """The same tile, laid out afresh by a scan of single elements. Triton reduces wrongly along merged axes."""
    return tl.associative_scan(tl.expand_dims(x, -1), len(x.shape), keep_last).reshape(x.shape)


@triton.jit
def keep_last(a, b):
    return b


@triton.jit
def multiply(a, b):
    return a * b


@triton.jit
def max_with_nan(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL).to(a.dtype)


@triton.jit
def min_with_nan(a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL).to(a.dtype)


@triton.jit
def arg_extreme(
    x,
    axis: tl.constexpr,
    smallest: tl.constexpr = False,
    nan_wins: tl.constexpr = False,
    keep_dims: tl.constexpr = False,
):
    """The first index of the largest or smallest value. tl.argmax has no rule for NaN."""
    best = tl.min(x, axis, keep_dims=True) if smallest else tl.max(x, axis, keep_dims=True)
    score = (x == best).to(tl.int32)
    if nan_wins:
        score += 2 * is_nan(x).to(tl.int32)
    return tl.argmax(score, axis, keep_dims=keep_dims)


@triton.jit
def dot(a, b, acc, tf32: tl.constexpr = False, fast: tl.constexpr = False, truncates: tl.constexpr = False):
    """tl.dot, which alone rejects a short inner axis and uint8, and would round float32 and float8 sums."""
    if tf32 and not truncates and a.dtype == tl.float32:  # the tensor cores would only truncate
        a, b = round_tf32(a), round_tf32(b)
    if a.shape[-1] < (32 if a.dtype.primitive_bitwidth == 8 else 16) or a.dtype == tl.uint8 or b.dtype == tl.uint8:
        exact: tl.constexpr = tl.float32 if acc.dtype == tl.float16 else acc.dtype  # tensor cores round no product
        products = tl.expand_dims(a.to(exact), -2) * tl.expand_dims(tl.trans(b).to(exact), -3)
        acc = (acc.to(exact) + tl.sum(products, -1)).to(acc.dtype)
    else:
        precision: tl.constexpr = None if tf32 and a.dtype == tl.float32 else "ieee"  # None: TF32, if the card has it
        acc = tl.dot(a, b, acc, precision, max_num_imprecise_acc=None if fast else 32, out_dtype=acc.dtype)
    return acc


@triton.jit
def matmul(a, b, tf32: tl.constexpr = False):
    total: tl.constexpr = tl.int32 if a.dtype.is_int() else tl.float64 if a.dtype == tl.float64 else tl.float32
    return dot(a, b, tl.full(a.shape[:-1] + b.shape[-1:], 0, total), tf32).to(a.dtype)


@triton.jit
def concatenate(a, b, axis: tl.constexpr):
    pairs = tl.join(a, b).reshape(size_of(a.shape[:axis]), size_of(a.shape[axis:]), 2)
    return pairs.permute(0, 2, 1).reshape(a.shape[:axis] + (2 * a.shape[axis],) + a.shape[axis + 1 :])


@triton.constexpr_function
def size_of(shape):
    count = 1
    for size in shape:
        count *= int(getattr(size, "value", size))
    return count


@triton.jit
def sub_tile(x, axis: tl.constexpr, index, size: tl.constexpr):
    """The index-th run of `size` elements along an axis."""
    if size == 1 and x.shape[axis] > 2 and size_of(x.shape) <= 64:  # a sum of so few can stall Triton 3.6
        run = tl.gather(x, tl.full(x.shape[:axis] + (1,) + x.shape[axis + 1 :], index, tl.int32), axis)
    elif size == 1 and x.shape[axis] > 2:
        run = one_along(x, axis, index)  # after a reshape, each thread could be left with all that it is broadcast to
    else:
        runs = x.reshape(size_of(x.shape[:axis]), x.shape[axis] // size, size * size_of(x.shape[axis + 1 :]))
        if runs.shape[1] == 2:
            first, second = tl.split(runs.permute(0, 2, 1))
            run = tl.where(index == 0, first, second)
        else:
            run = one_along(runs, 1, index)
        run = run.reshape(x.shape[:axis] + (size,) + x.shape[axis + 1 :])
    return run


@triton.jit
def one_along(x, axis: tl.constexpr, index):
    """The slice at `index`, with its axis kept. Adding up bits, where all but one term is zero, is exact."""
    positions = tl.arange(0, x.shape[axis])
    for _ in tl.static_range(axis + 1, len(x.shape)):
        positions = tl.expand_dims(positions, -1)
    bits = x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)
    chosen = tl.sum(tl.where(positions == index, bits, 0), axis, keep_dims=True)
    return chosen.to(bits.dtype).to(x.dtype, bitcast=True)


@triton.jit
def with_sub_tile(x, index, part):
    """x, with the sub-tile at `index` replaced."""
    inside = True
    for axis in tl.static_range(len(x.shape)):
        if part.shape[axis] != x.shape[axis]:
            lanes = tl.arange(0, x.numel).reshape(x.shape) // size_of(x.shape[axis + 1 :]) % x.shape[axis]
            inside &= lanes // part.shape[axis] == index[axis]
            runs = part.reshape(size_of(part.shape[:axis]), 1, size_of(part.shape[axis:]))
            runs = runs.broadcast_to(runs.shape[0], x.shape[axis] // part.shape[axis], runs.shape[2])
            part = runs.reshape(x.shape[: axis + 1] + part.shape[axis + 1 :])
    return tl.where(inside, part, x)
