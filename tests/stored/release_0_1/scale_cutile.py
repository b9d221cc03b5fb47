import cuda.tile as ct
import torch


@ct.kernel
def scale_kernel(x, out, TILE: ct.Constant[int]):
    values = ct.load(x, (ct.bid(0),), (TILE,))
    ct.store(out, (ct.bid(0),), values * 1.25)


def scale(x):
    out = torch.empty_like(x)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 256),), scale_kernel, (x, out, 256))
    return out
