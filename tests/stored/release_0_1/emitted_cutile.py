# Translated from scale_torch.py (torch) by tile-translate.
# Checked: 4 cases in simulators, and compiled for sm_90.
# Not timed. Results compared with eager torch.
import contextlib
import copy
import functools
import inspect
import linecache
import math
import os
import re
import sys
from types import SimpleNamespace

import cuda.tile as ct
import torch


# ---- Support code for the kernels below. ----
def require(condition):
    if not condition:
        frame = sys._getframe(1)
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
        sizes = (f"{name} = {n}" for name, n in frame.f_locals.items() if type(n) is int and name in re.findall(r"\w+", line))
        raise Unsupported(f"the kernels {line}, and here {', '.join(sizes)}")


def launcher(**spec):
    return lambda kernel: Launcher(kernel, spec)


class Launcher:
    """Runs a kernel as `kernel(stream, grid, *arguments)`, with the hints that were fastest on that kind of call."""

    def __init__(self, kernel, spec):
        self.kernel, self.spec, self.__name__, self._pyfunc = kernel, spec, kernel._pyfunc.__name__, self
        self.parameters = inspect.signature(kernel._pyfunc).parameters
        self.names, self.plans, self.tuned, self.compiled = list(self.parameters), {}, {}, {}
        self.is_constant = ["Constant" in str(p.annotation) for p in self.parameters.values()]

    def replace_hints(self, **hints):
        other = copy.copy(self)  # it shares the caches
        other.spec = self.spec | hints
        return other

    def __call__(self, stream, grid, *args):
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.__call__)(stream, grid, *args)
        if 0 not in grid:
            kernel, rest, _ = self.plans.get(key := self.key(grid, args)) or self.plan(stream, grid, args, key)
            ct.launch(stream, tuple(grid), kernel, args + rest)

    def key(self, grid, args):
        """All that a plan depends on. cuTile itself keeps one binary for each alignment."""
        pairs = zip(args, self.is_constant)
        return *grid, *[(a.dtype, a.shape) if isinstance(a, torch.Tensor) else fixed and a for a, fixed in pairs]

    def bind(self, args):
        """Every parameter's value, by name."""
        return {name: p.default for name, p in self.parameters.items()} | dict(zip(self.names, args))

    def choices(self, args):
        """The values worth timing for each setting, the likeliest first. None leaves it to the compiler."""
        p = SimpleNamespace(**self.bind(args))
        tile, own = self.spec["tile"](p), self.spec.get("tuned", {})
        blocks = [n for n in (4, 8, 16, 2) if n * tile <= 2**16] or [1]
        return {"occupancy": blocks, "num_worker_warps": [None, 8] if tile > 2**12 else [None]} | own

    def configure(self, args, settings):
        """The kernel with these hints, the values of the parameters that no caller passes, and the settings."""
        hints = {name: settings[name] for name in ("occupancy", "num_worker_warps")}
        if (key := tuple(hints.values())) not in self.compiled:
            self.compiled[key] = self.kernel.replace_hints(**hints)  # each copy compiles anew, so there is one
        values = self.bind(args) | settings
        return self.compiled[key], tuple(values[name] for name in self.names[len(args) :]), settings

    def plan(self, stream, grid, args, key):
        """Tunes once for each kind of call, one setting at a time. DISABLE_AUTOTUNE=1 takes the first choice."""
        choices = self.choices(args)
        tensors = [(a.dtype, a.numel().bit_length()) for a in args if isinstance(a, torch.Tensor)]
        kind = str([choices, tensors, [a for a, fixed in zip(args, self.is_constant) if fixed]])
        best = self.configure(args, self.tuned.get(kind) or {name: values[0] for name, values in choices.items()})
        with torch.cuda.stream(as_stream(stream)), contextlib.suppress(torch.OutOfMemoryError):
            if torch.cuda.is_current_stream_capturing():
                return best
            if kind not in self.tuned and os.environ.get("DISABLE_AUTOTUNE", "0") in ("", "0"):
                fastest = self.time(stream, grid, args, best)
                for name, value in [(name, value) for name, values in choices.items() for value in values[1:]]:
                    with contextlib.suppress(ct.TileError):  # a setting may defeat the compiler
                        other = self.configure(args, best[2] | {name: value})
                        if (time := self.time(stream, grid, args, other)) < 0.99 * fastest:
                            fastest, best = time, other
                self.tuned[kind] = best[2]
        self.plans = self.plans if len(self.plans) < 4096 else {}
        return self.plans.setdefault(key, best)

    def time(self, stream, grid, args, plan=None):
        """Microseconds for one launch. Each run gets its own copies of what the kernel writes."""
        kernel, rest, _ = plan or self.plans.get(key := self.key(grid, args)) or self.plan(stream, grid, args, key)
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(7)]
        with torch.cuda.stream(stream := as_stream(stream)):
            for start, end in events:
                copies = [scratch(a) if name in self.spec["writes"].split() else a for name, a in zip(self.names, args)]
                torch.zeros(2**28, dtype=torch.int8, device="cuda")  # empties L2, while the launch is queued
                start.record()
                ct.launch(stream, tuple(grid), kernel, (*copies, *rest))
                end.record()
        stream.synchronize()
        return 1000 * sorted(start.elapsed_time(end) for start, end in events)[2]


def as_stream(stream):
    given = getattr(stream, "ptr", stream) or torch.cuda.default_stream()  # it may be CuPy's, or a plain number
    if type(given) is torch.Stream:  # as torch.compile hands it over
        return torch.cuda.Stream(stream_id=given.stream_id, device_index=given.device_index, device_type=1)
    return torch.cuda.ExternalStream(given) if type(given) is int else given


def scratch(t):
    span = t is not None and t.numel() and 1 + sum((n - 1) * step for n, step in zip(t.shape, t.stride()))
    return t.detach().as_strided((span,), (1,)).clone().as_strided(t.shape, t.stride()) if span else t


class Unsupported(ValueError):
    """The kernels were not made for this call."""

    def __init__(self, reason):
        super().__init__(f"{reason}. To support this call, translate the source again with it as an --example.")


def cdiv(size, tile):
    return -(-size // tile)


class Gpu:
    """Allocates, and moves tensors to and from the packed form that the kernels take."""

    def __init__(self, device, copy_kernel, rank):
        self.device, self.copy_kernel, self.rank = device, copy_kernel, rank

    @functools.cached_property
    def stream(self):
        return torch.cuda.current_stream(self.device)

    def empty(self, shape, dtype):
        return torch.empty(shape, dtype=dtype, device=self.device)

    def seed(self):
        return self.empty(2, torch.int32).random_()

    def take(self, tensor, name, dtype, shape):
        """In `shape`, None stands for any size."""
        if not isinstance(tensor, torch.Tensor) or not tensor.is_cuda or tensor.device != self.device:
            raise Unsupported(f"{name} has to be a tensor on the same GPU as the others")
        is_cast = tensor.dtype != dtype and tensor.is_floating_point() and dtype.is_floating_point
        fits = tensor.dim() == len(shape) and all(n and wanted in (None, n) for n, wanted in zip(tensor.shape, shape))
        if not fits or (tensor.dtype != dtype and not (is_cast and torch.is_autocast_enabled("cuda"))):
            raise Unsupported(f"{name} has to be {dtype} {shape} and not empty, and is {tensor.dtype} {list(tensor.shape)}")
        return self.copy(tensor, self.empty(tensor.shape, dtype)) if is_cast or not tensor.is_contiguous() else tensor

    def write_back(self, tensor, values):
        torch.autograd.graph.increment_version(self.copy(values, tensor))

    def copy(self, source, target):
        require(source.numel() < 2**31 - 1024)
        leading = (None,) * (self.rank - source.dim())
        self.copy_kernel(self.stream, (cdiv(source.numel(), 1024),), source[leading], target[leading], 1024)
        return target


class Tiles:
    """Picks tile sizes for a call's sizes. Warps and stages are tuned on the first launch."""

    is_checked = False  # a check sets it, so that even short axes span several tiles

    @classmethod
    def covering(cls, size, most, least=1):
        return max(min(1 << (size - 1).bit_length() >> cls.is_checked, most), least)

    @classmethod
    def fit(cls, elements, *sizes):
        """Earlier axes get as much as they can use."""
        tiles = []
        for size in sizes:
            tiles.append(cls.covering(size, elements // math.prod(tiles)))
        return tiles

    @classmethod
    def product(cls, m, n, k, batch, itemsize, exact=False, scatters=False):
        rows = cls.covering(m, 64 if exact else 128, 16)
        widest = 512 // itemsize if exact else 256
        if scatters:  # the addresses need registers too
            widest = min(widest, (2**12 if exact else 2**13) // rows)
        columns = cls.covering(n, widest, 16)
        while batch * cdiv(m, rows) * cdiv(n, columns) < 128 and max(rows, columns) > 64:
            rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
        return rows, columns, cls.covering(k, 16 if exact else 128 // itemsize, 16)

    @classmethod
    def attention(cls, queries, keys, width, value_width, itemsize, exact=False):
        widths = [max(1 << (each - 1).bit_length(), 16) for each in (width, value_width)]
        row_bytes = max(widths) * itemsize * (4 if exact else 1)
        rows = cls.covering(queries, 128 if row_bytes <= 256 else 64 if row_bytes <= 1024 else 32, 16)
        return rows, cls.covering(keys, 64 if row_bytes <= 256 else 32 if row_bytes <= 1024 else 16, 16), *widths

    @classmethod
    def parts(cls, blocks, steps):
        """Into how many shares to split a long reduction that would leave the GPU idle."""
        return 3 if cls.is_checked else max(min(1024 // max(blocks, 1), steps), 1)


def untraced(function):
    """torch.compile calls it as it is."""

    def call(*tensors):
        return (torch.compiler.disable(function) if torch.compiler.is_compiling() else function)(*tensors)

    return call


def forward_only(function):
    class NoBackward(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *tensors):
            return function(*tensors)

        @staticmethod
        def backward(ctx, *gradients):
            raise RuntimeError(f"{function.__name__} has no backward kernels; translate its source with --backward")

    return untraced(NoBackward.apply)


# ---- End of support code. ----


@launcher(writes="out", tile=lambda p: p.TILE_I, tuned={"ALLOW_TMA": [False, True]})
@ct.kernel
def isinf_mul_where_kernel(x, out, TILE_I: ct.Constant[int], ALLOW_TMA: ct.Constant[bool] = False):
    # 5: return torch.where(x.isinf(), 0.0, x * 1.25)
    i_tile = ct.bid(0)
    x_tile = ct.load(x, index=(i_tile,), shape=(TILE_I,), padding_mode=ct.PaddingMode.ZERO, allow_tma=ALLOW_TMA)
    isinf = ct.abs(x_tile) == float("inf")
    mul = x_tile * 1.25
    ct.store(out, index=(i_tile,), tile=ct.where(isinf, 0.0, mul), allow_tma=ALLOW_TMA)


@launcher(writes="target", tile=lambda p: p.TILE)
@ct.kernel
def copy_kernel(source, target, TILE: ct.Constant[int]):
    # Packs an input that is strided, or that autocast has narrowed; and writes back what changes in place.
    rest = ct.bid(0) * TILE + ct.arange(TILE, dtype=ct.int32)
    values = ct.gather(source, rest)
    ct.scatter(target, rest, values.astype(target.dtype))


@forward_only
def fused_scale(x):
    gpu = Gpu(x.device, copy_kernel, rank=1)
    x = gpu.take(x, "x", torch.float32, [None])
    (size,) = x.shape
    require(size < 2**31 - 2**16)

    out = gpu.empty([size], torch.float32)
    (TILE_I,) = Tiles.fit(2048, size)
    isinf_mul_where_kernel(gpu.stream, (cdiv(size, TILE_I),), x, out, TILE_I)
    return out


def scale(x):
    return fused_scale(x)
