"""LayerNorm forward and backward under autograd.Function, with atomic weight gradients."""

import cuda.tile as ct
import torch

TOLERANCE = 1e-4  # the order of the atomic additions moves the last bits
EPS = 1e-5


def load_row(array, row, cols):
    return ct.gather(array, (row, cols)).astype(ct.float32)


@ct.kernel
def ln_forward(x, w, b, y, mean, rstd, eps: float, TILE: ct.Constant[int]):
    row, n = ct.bid(0), x.shape[1]
    cols = ct.arange(TILE, dtype=ct.int32)
    v = load_row(x, row, cols)
    mu = ct.sum(v, axis=0) / n
    centred = ct.where(cols < n, v - mu, 0)
    r = 1 / ct.sqrt(ct.sum(centred**2, axis=0) / n + eps)
    ct.store(mean, (row,), mu)
    ct.store(rstd, (row,), r)
    ct.scatter(y, (row, cols), (centred * r * ct.gather(w, cols) + ct.gather(b, cols)).astype(y.dtype))


@ct.kernel
def ln_backward(dy, x, w, mean, rstd, dx, dw, db, TILE: ct.Constant[int]):
    row, n = ct.bid(0), x.shape[1]
    cols = ct.arange(TILE, dtype=ct.int32)
    r = ct.load(rstd, (row,), ())
    xhat = ct.where(cols < n, (load_row(x, row, cols) - ct.load(mean, (row,), ())) * r, 0.0)
    g = load_row(dy, row, cols)
    wg = g * ct.gather(w, cols)
    ct.scatter(dx, (row, cols), (wg - (xhat * ct.sum(xhat * wg) + ct.sum(wg)) / n) * r)
    ct.atomic_add(dw, cols, g * xhat)
    ct.atomic_add(db, cols, g, memory_order=ct.MemoryOrder.RELAXED)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, b):
        rows, n = x.shape
        y, mean, rstd = x.new_empty((rows, n)), x.new_empty(rows), x.new_empty(rows)
        ctx.tile = 1 << (n - 1).bit_length()
        ct.launch(torch.cuda.current_stream(), (rows,), ln_forward, (x, w, b, y, mean, rstd, EPS, ctx.tile))
        ctx.save_for_backward(x, w, mean, rstd)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, w, mean, rstd = ctx.saved_tensors
        dx, dw, db = x.new_empty(x.shape), w.new_zeros(w.shape), w.new_zeros(w.shape)
        args = (dy, x, w, mean, rstd, dx, dw, db, ctx.tile)
        ct.launch(torch.cuda.current_stream(), (x.shape[0],), ln_backward, args)
        return dx, dw, db


def run(x, w, b, dy):
    leaves = [t.detach().requires_grad_() for t in (x, w, b)]
    with torch.enable_grad():
        y = LayerNorm.apply(*leaves)
    return (y.detach(), *torch.autograd.grad(y, leaves, dy))


def reference(x, w, b, dy):
    leaves = [t.detach().requires_grad_() for t in (x, w, b)]
    with torch.enable_grad():
        y = torch.nn.functional.layer_norm(leaves[0], w.shape, leaves[1], leaves[2], EPS)
    return (y.detach(), *torch.autograd.grad(y, leaves, dy))


def cases(device):
    g = torch.Generator().manual_seed(20)
    x, w, b, dy = (torch.randn(s, generator=g).to(device) for s in [(19, 150), (150,), (150,), (19, 150)])
    return [(x, w, b, dy), (x[:7, ::2], w[:75], b[:75], dy[3:10, 10:85])]
