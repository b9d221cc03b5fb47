"""A cuTile kernel that a function makes, which takes a list of arrays and a dtype."""

import cuda.tile as ct
import torch


def make_kernel(shift):
    @ct.kernel
    def add_rows(rows, extra, out, scale: float, negate: bool, DTYPE: ct.Constant, TILE: ct.Constant[int]):
        row = ct.load(rows[ct.bid(0)], (0,), (TILE,)).astype(DTYPE)
        total = row * scale + ct.load(extra, (0,), (TILE,)).astype(DTYPE) * 1.25 + shift
        total = ct.where(negate, -total, total)
        ct.store(out, (ct.bid(0), 0), total.reshape((1, TILE)))

    return add_rows


def run(rows, extra):
    out = torch.empty(len(rows), len(extra), device=extra.device)
    arguments = (rows, extra, out, 0.5, True, ct.float32, 8)
    ct.launch(torch.cuda.current_stream(), (len(rows),), make_kernel(3), arguments)
    return out


if __name__ == "__main__":
    memory = torch.arange(100, 132, device="cuda").to(torch.bfloat16)
    run([memory[:8], memory[8:16]], memory[17::2])
