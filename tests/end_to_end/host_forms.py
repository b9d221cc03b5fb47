"""Host code in every form that the translation has to keep working. Each `check_` function raises if it does not."""

import importlib.util
import threading
from types import SimpleNamespace

import cuda.tile as ct
import torch
from cuda.tile import ByTarget
from cuda.tile.tune import exhaustive_search

try:
    import cuda.tile as probe
except ImportError:
    probe = None

AVAILABLE = probe is not None and importlib.util.find_spec("cuda.tile") is not None
ConstInt = ct.Constant[int]
PAD = ct.PaddingMode.ZERO
TEXT = "ct.load(x) and ct.launch stay text"


def labelled(kernel):
    kernel.label = kernel._pyfunc.__name__
    return kernel


def ceil_to(n, step):
    """Both host and device code call this."""
    return (n + step - 1) // step * step


@labelled
@ct.kernel(occupancy=ByTarget(sm_80=2, default=4))
def scale(x, factor: float, TILE: ConstInt):
    offsets = ct.bid(0) * TILE + ct.arange(TILE, dtype=ct.int32)
    ct.scatter(x, offsets, ct.gather(x, offsets) * factor, mask=offsets < ceil_to(x.shape[0], 1))


def plain(x, out, DTYPE: ct.Constant):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (8,), padding_mode=PAD).astype(DTYPE).astype(out.dtype))


def make_map(function, tile):
    @ct.kernel
    def mapped(x, out):
        ct.store(out, (ct.bid(0),), function(ct.load(x, (ct.bid(0),), (tile,))))

    return SimpleNamespace(kernel=mapped, tile=tile)


def square(v):
    return v * v


def negate(v):
    return v * -1


MAPS = {"square": make_map(square, 4), "negate": make_map(negate, 16)}


def scale_(x, factor, kernel: ct.kernel = scale, stream=None):
    args = [x, factor]
    args.append(32)
    ct.launch(stream or torch.cuda.current_stream(), (ceil_to(x.numel(), 32) // 32,), kernel, tuple(args))
    return x


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return scale_(x.clone(), 3.0)

    @staticmethod
    def backward(ctx, grad):
        return scale_(torch.zeros(grad.shape, device="cuda") + grad, 3.0)


def values():
    return torch.arange(70, dtype=torch.float32, device="cuda")


def check_kernels_as_values():
    assert AVAILABLE
    assert scale.label == "scale"
    assert TEXT.startswith("ct.load")
    copies = [
        scale.replace_hints(occupancy=1),
        ct.kernel(scale._pyfunc, occupancy=2),
        ct.kernel(num_ctas=1)(scale._pyfunc),
    ]
    x = values()
    for kernel in copies:
        assert isinstance(kernel, ct.kernel)
        scale_(x, 2.0, kernel); scale_(x, 1.0, kernel)  # noqa: E702  # fmt: skip
    assert torch.equal(x, 8 * values())


def check_a_plain_function_and_a_dtype():
    out = torch.zeros(70, device="cuda")
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(70, 8),), ct.kernel(plain), (values() / 2, out, ct.int32))
    assert torch.equal(out, values() // 2)


def check_factories():
    for name, expected in (("square", values() ** 2), ("negate", -values())):
        out = torch.empty(70, device="cuda")
        ct.launch(torch.cuda.current_stream(), (ct.cdiv(70, MAPS[name].tile),), MAPS[name].kernel, (values(), out))
        assert torch.equal(out, expected)


def check_a_search():
    x, stream = values(), torch.cuda.current_stream()
    with ct.compiler_timeout(60):
        result = exhaustive_search(
            [SimpleNamespace(tile=tile, occupancy=2) for tile in (16, 64, 48)],  # 48 is no power of two
            stream,
            lambda config: (ct.cdiv(70, config.tile),),
            scale,
            lambda config: (x.clone(), 2.0, config.tile),
            lambda config: {"occupancy": config.occupancy},
            quiet=True,
        )
    best = result.best.config
    assert best.tile != 48
    ct.launch(stream, (ct.cdiv(70, best.tile),), scale.replace_hints(occupancy=best.occupancy), (x, 2.0, best.tile))
    assert torch.equal(x, 2 * values())


def check_autograd():
    x = values().requires_grad_()
    Triple.apply(x).sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 3))


def check_a_replaced_launch():
    seen, original = [], ct.launch

    def counting(stream, grid, kernel, args):
        seen.append(kernel.label)
        original(stream, grid, kernel, args)

    ct.launch = counting
    try:
        assert torch.equal(scale_(values(), 2.0), 2 * values())
    finally:
        ct.launch = original
    assert seen == ["scale"]


def gpu_check_a_side_stream():
    stream, x = torch.cuda.Stream(), values()
    scale_(x, 1.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        x += 1
    scale_(x, 2.0, stream=stream)
    stream.synchronize()
    assert torch.equal(x, 2 * (values() + 1))


def gpu_check_a_graph():
    x, graph = torch.ones(5000, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # the first call of its kind
        scale_(x, 2.0)
    graph.replay()
    graph.replay()
    assert torch.equal(x, torch.full_like(x, 4))


def gpu_check_threads():
    tensors = [torch.ones(100 * 2**n, device="cuda") for n in range(4)]
    threads = [threading.Thread(target=lambda x=x: [scale_(x, 2.0) for _ in range(5)]) for x in tensors]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(torch.equal(x, torch.full_like(x, 32)) for x in tensors)


def gpu_check_a_compiled_caller():
    compiled = torch.compile(lambda x: scale_(x + 1, 2.0) + 1, backend="aot_eager")
    assert torch.equal(compiled(values()), 2 * values() + 3)


def gpu_check_a_grid_over_65535():
    x = torch.ones(32 * 70_000, device="cuda")
    assert torch.equal(scale_(x, 2.0), torch.full_like(x, 2))
