"""SwiGLU tuned once per shape with exhaustive_search, then launched through replace_hints."""

from types import SimpleNamespace

import cuda.tile as ct
import torch
from cuda.tile.tune import exhaustive_search

SEARCH_SPACE = [SimpleNamespace(tile=t, occupancy=o) for t in (64, 256) for o in (1, 4)]
_tuned = {}


@ct.kernel
def swiglu(gate, up, out, TILE: ct.Constant[int]):
    index = (ct.bid(0), ct.bid(1))
    g = ct.load(gate, index, (1, TILE)).astype(ct.float32)
    u = ct.load(up, index, (1, TILE)).astype(ct.float32)
    ct.store(out, index, (g / (1 + ct.exp(-g)) * u).astype(out.dtype))


def run(gate, up):
    rows, cols = gate.shape
    out = gate.new_empty((rows, cols))
    stream = torch.cuda.current_stream()
    key = (rows, cols, gate.dtype, str(gate.device))
    if key not in _tuned:
        result = exhaustive_search(
            SEARCH_SPACE,
            stream,
            lambda cfg: (rows, ct.cdiv(cols, cfg.tile)),
            swiglu,
            lambda cfg: (gate, up, out, cfg.tile),
            lambda cfg: {"occupancy": cfg.occupancy},
            quiet=True,
        )
        best = result.best.config
        # Keep the re-hinted kernel: it has its own compile cache.
        _tuned[key] = (best, swiglu.replace_hints(occupancy=best.occupancy))
    cfg, tuned_kernel = _tuned[key]
    ct.launch(stream, (rows, ct.cdiv(cols, cfg.tile)), tuned_kernel, (gate, up, out, cfg.tile))
    return out


def reference(gate, up):
    return (torch.nn.functional.silu(gate.float()) * up.float()).to(gate.dtype)


def cases(device):
    g = torch.Generator().manual_seed(26)
    a, b = (torch.randn(6, 300, generator=g).to(device) for _ in range(2))
    # The last case reuses the cached winner with different strides.
    return [(a.half(), b.half()), (a[:, :150].contiguous(), b[:, :150].contiguous()), (a[:, ::2], b[:, 150:])]
