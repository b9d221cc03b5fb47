"""A torch module with a parameter."""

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

import torch
import triton
import triton.language as tl


# ---- Support code for the kernels below. ----
def launcher(**spec):
    return lambda fn: Launcher(fn, spec)


class Launcher:
    """Runs a kernel as `kernel(stream, grid, *arguments)`, passing each tensor as pointer, shape and strides."""

    def __init__(self, fn, spec):
        self.fn, self.spec, self.__name__, self._pyfunc = fn, spec, fn.fn.__name__, self
        self.parameters, self.arrays = inspect.signature(fn.fn).parameters, set(spec["arrays"].split())
        self.constants = {name for name, p in self.parameters.items() if "constexpr" in str(p.annotation)}
        self.all, self.plans, self.tuned, self.compiled = list(self.parameters), {}, {}, {}
        self.names = [name for i, name in enumerate(self.all) if self.arrays.isdisjoint(self.all[max(i - 2, 0) : i])]

    def replace_hints(self, **hints):
        other = copy.copy(self)  # it shares the caches
        other.spec = self.spec | hints
        return other

    def __call__(self, stream, grid, *args):
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.__call__)(stream, grid, *args)
        values, key, device = self.expand(args, is_compiled := isinstance(self.fn, triton.JITFunction))
        if 0 <= device != torch.cuda.current_device():
            with torch.cuda.device(device):
                return self(stream, grid, *args)
        if not is_compiled:  # under TRITON_INTERPRET
            return self.fn[tuple(grid)](*values, *self.extras(args, {})(args))
        (k, extras, _), grid = self.plans.get(key) or self.plan(stream, grid, args, key), (*grid, 1, 1)[:3]
        if type(stream) is not torch.cuda.Stream or getattr(triton.knobs.runtime.launch_enter_hook, "calls", True):
            return k[grid](*values, *extras(args), stream=as_stream(stream).cuda_stream)
        k.run(*grid, stream.cuda_stream, k.function, k.packed_metadata, None, None, None, *values, *extras(args))

    def expand(self, args, addresses=False):
        """The kernel's arguments, all that its compiled code depends on, and its device."""
        values, key, device = [], [], -1
        for name, arg in zip(self.names, args):
            if type(arg) is not int and isinstance(arg, torch.Tensor):
                address, shape, stride, device = arg.data_ptr(), tuple(arg.shape), arg.stride(), arg.get_device()
                values += (address if addresses and device >= 0 else arg, shape, stride)
                key.append((arg.dtype, address % 16, shape, stride, device))
            else:
                values += (arg, None, None) if name in self.arrays else (arg,)
                is_number = name not in self.constants and isinstance(arg, int | float)
                key.append((type(arg), type(arg) is int and math.gcd(arg, 16) if is_number else arg))
        return values, tuple(key), device

    def extras(self, args, settings):
        """A function from the caller's arguments to the values of the kernel's remaining parameters."""
        remaining = map(self.parameters.get, self.names[len(args) :])
        rest = {p.name: None if p.default is p.empty else p.default for p in remaining}
        rest |= {name: settings[name] for name in rest if name in settings and name in self.spec.get("tuned", ())}
        return lambda args: rest.values()

    def choices(self, args):
        """The values worth timing for each setting, the likeliest first."""
        tile = self.spec["tile"](SimpleNamespace(**dict(zip(self.names, args))))
        warps = min(triton.next_power_of_2(max(tile // 1024, 1)), 16)
        others = [n for n in (2 * warps, 4 * warps, warps // 2) if 1 <= n <= min(tile // 32, 32)]
        return {"num_stages": [1], "num_warps": [warps, *others]} | self.spec.get("tuned", {})

    def compile(self, args, settings):
        """The compiled kernel with its `extras` and settings, or None if it does not fit the GPU."""
        extras, types, constants, hints = self.extras(args, settings), {}, {}, {}
        values = [*self.expand(args)[0], *extras(args)]
        for i, (name, value) in enumerate(zip(self.all, values)):
            is_stride = i > 1 and self.all[i - 2] in self.arrays and isinstance(values[i - 1], tuple)
            width = is_stride and ("i64" if sum(map(math.prod, zip(values[i - 1], value))) >= 2**31 else "i32")
            types[name] = declare(value, (i,), name in self.constants, width, constants, hints)
        options = {name: n for name, n in settings.items() if name.startswith("num_")} | {"enable_fp_fusion": True}
        if (key := str([types, constants, hints, options, torch.cuda.current_device()])) not in self.compiled:
            source = triton.compiler.ASTSource(self.fn, types, constants, hints)
            self.compiled[key] = triton.compile(source, options=options)
        with contextlib.suppress(triton.OutOfResources):
            return self.compiled[key][1, 1, 1] and (self.compiled[key], extras, settings)  # indexing loads it

    def plan(self, stream, grid, args, key):
        """Tunes once for each kind of call, one setting at a time. DISABLE_AUTOTUNE=1 takes the first that fits."""
        choices = self.choices(args)
        kind = str([choices, *((k[0], math.prod(k[2]).bit_length()) if len(k) == 5 else k for k in key)])
        first = self.tuned.get(kind) or {name: values[0] for name, values in choices.items()}
        trials = (first | {"num_stages": stages} for stages in range(first["num_stages"], 0, -1))
        if not (best := next(filter(None, (self.compile(args, trial) for trial in trials)), None)):
            raise RuntimeError(f"{self.__name__}: these tiles need more shared memory than the GPU has")
        with torch.cuda.stream(as_stream(stream)), contextlib.suppress(torch.OutOfMemoryError):
            if torch.cuda.is_current_stream_capturing():
                return best
            if kind not in self.tuned and os.environ.get("DISABLE_AUTOTUNE", "0") in ("", "0"):
                fastest, tried = self.time(stream, grid, args, best), [best[2]]
                for name, value in 2 * [(name, value) for name, values in choices.items() for value in values]:
                    with contextlib.suppress(RuntimeError, triton.TritonError):  # a setting may defeat the compiler
                        tried.append(trial := best[2] | {name: value})
                        other = tried.count(trial) == 1 and self.compile(args, trial)
                        fits = other and other[0].n_spills <= max(best[0].n_spills, 16)
                        if fits and (time := self.time(stream, grid, args, other)) < 0.99 * fastest:
                            fastest, best = time, other
                self.tuned[kind] = best[2]
        self.plans = self.plans if len(self.plans) < 4096 else {}
        return self.plans.setdefault(key, best)

    def time(self, stream, grid, args, plan=None):
        """Microseconds for one launch. Each run gets its own copies of what the kernel writes."""
        k, extras, _ = plan or self.plans.get(key := self.expand(args)[1]) or self.plan(stream, grid, args, key)
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(7)]
        with torch.cuda.stream(stream := as_stream(stream)):
            for start, end in events:
                copies = [scratch(a) if name in self.spec["writes"].split() else a for name, a in zip(self.names, args)]
                values = (*self.expand(copies)[0], *extras(copies))
                torch.zeros(2**28, dtype=torch.int8, device="cuda")  # empties L2, while the launch is queued
                start.record()
                k[(*grid, 1, 1)[:3]](*values, stream=stream.cuda_stream)
                end.record()
        stream.synchronize()
        return 1000 * sorted(start.elapsed_time(end) for start, end in events)[2]


def declare(value, path, is_constant, stride_type, constants, hints):
    """An argument's type. Notes constants, which a unit stride is and no other 1 is, and alignments."""
    if is_constant or value is None or (stride_type and value == 1):
        constants[path] = value
        return "constexpr"
    if isinstance(value, tuple):
        return tuple(declare(item, (*path, i), False, stride_type, constants, hints) for i, item in enumerate(value))
    factor = math.gcd(value.data_ptr() if isinstance(value, torch.Tensor) else value if type(value) is int else 1, 16)
    hints |= {path: [["tt.divisibility", factor]]} if factor >= 4 else {}
    return stride_type or triton.runtime.jit.mangle_type(value)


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


def require(condition):
    if not condition:
        frame = sys._getframe(1)
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
        sizes = (f"{name} = {n}" for name, n in frame.f_locals.items() if type(n) is int and name in re.findall(r"\w+", line))
        raise Unsupported(f"the kernels {line}, and here {', '.join(sizes)}")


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


# ---- End of support code. ----


@launcher(arrays="weight x out", writes="out", tile=lambda p: p.TILE_I * p.TILE_J)
@triton.jit
def mul_kernel(
    weight, weight_shape, weight_stride,
    x, x_shape, x_stride,
    out, out_shape, out_stride,
    TILE_J: tl.constexpr, TILE_I: tl.constexpr,
):
    # 12: return x * self.weight * 1.75
    block = tl.program_id(0)
    columns = weight_shape[0]
    j_tiles = tl.cdiv(columns, TILE_J)
    j_tile = block % j_tiles
    i_tile = block // j_tiles
    offs_i = i_tile * TILE_I + tl.arange(0, TILE_I)
    offs_j = j_tile * TILE_J + tl.arange(0, TILE_J)
    x_tile = tl.load(
        x + offs_i[:, None] * x_stride[0] + offs_j[None, :] * x_stride[1],
        mask=(offs_i[:, None] < x_shape[0]) & (offs_j[None, :] < x_shape[1]),
        other=0.0,
    )
    weight_tile = tl.load(weight + offs_j * weight_stride[0], mask=offs_j < weight_shape[0], other=0.0)
    mul = x_tile * weight_tile[None, :]
    tl.store(
        out + offs_i[:, None] * out_stride[0] + offs_j[None, :] * out_stride[1],
        mul * 1.75,
        mask=(offs_i[:, None] < out_shape[0]) & (offs_j[None, :] < out_shape[1]),
    )


@launcher(
    arrays="grad_out x grad_weight",
    writes="grad_weight",
    tile=lambda p: p.TILE_R * p.TILE_I,
    tuned={"num_stages": [1, 3]},
)
@triton.jit
def mul_backward_kernel(
    grad_out, grad_out_shape, grad_out_stride,
    x, x_shape, x_stride,
    grad_weight, grad_weight_shape, grad_weight_stride,
    TILE_I: tl.constexpr, TILE_R: tl.constexpr, num_stages: tl.constexpr = 1,
):
    # The gradient of this line:
    # 12: return x * self.weight * 1.75
    i_tile = tl.program_id(0)
    total_lanes = tl.zeros((TILE_R, TILE_I), dtype=tl.float32)
    rows = grad_out_shape[0]
    for r_tile in tl.range(tl.cdiv(rows, TILE_R), num_stages=num_stages):
        offs_r = r_tile * TILE_R + tl.arange(0, TILE_R)
        offs_i = i_tile * TILE_I + tl.arange(0, TILE_I)
        grad_out_tile = tl.load(
            grad_out + offs_r[:, None] * grad_out_stride[0] + offs_i[None, :] * grad_out_stride[1],
            mask=(offs_r[:, None] < grad_out_shape[0]) & (offs_i[None, :] < grad_out_shape[1]),
            other=0.0,
        )
        mul = grad_out_tile * 1.75
        x_tile = tl.load(
            x + offs_r[:, None] * x_stride[0] + offs_i[None, :] * x_stride[1],
            mask=(offs_r[:, None] < x_shape[0]) & (offs_i[None, :] < x_shape[1]),
            other=0.0,
        )
        r = r_tile * TILE_R + tl.arange(0, TILE_R)
        masked = tl.where((r < rows)[:, None], mul * x_tile, 0.0)
        total_lanes += masked
    total = tl.sum(total_lanes, axis=0)
    offs_i = i_tile * TILE_I + tl.arange(0, TILE_I)
    tl.store(grad_weight + offs_i * grad_weight_stride[0], total, mask=offs_i < grad_weight_shape[0])


@launcher(arrays="grad_out weight grad_x", writes="grad_x", tile=lambda p: p.TILE_I * p.TILE_J)
@triton.jit
def mul_backward_kernel_2(
    grad_out, grad_out_shape, grad_out_stride,
    weight, weight_shape, weight_stride,
    grad_x, grad_x_shape, grad_x_stride,
    TILE_J: tl.constexpr, TILE_I: tl.constexpr,
):
    # The gradient of this line:
    # 12: return x * self.weight * 1.75
    block = tl.program_id(0)
    columns = grad_out_shape[1]
    j_tiles = tl.cdiv(columns, TILE_J)
    j_tile = block % j_tiles
    i_tile = block // j_tiles
    offs_i = i_tile * TILE_I + tl.arange(0, TILE_I)
    offs_j = j_tile * TILE_J + tl.arange(0, TILE_J)
    grad_out_tile = tl.load(
        grad_out + offs_i[:, None] * grad_out_stride[0] + offs_j[None, :] * grad_out_stride[1],
        mask=(offs_i[:, None] < grad_out_shape[0]) & (offs_j[None, :] < grad_out_shape[1]),
        other=0.0,
    )
    mul = grad_out_tile * 1.75
    weight_tile = tl.load(weight + offs_j * weight_stride[0], mask=offs_j < weight_shape[0], other=0.0)
    tl.store(
        grad_x + offs_i[:, None] * grad_x_stride[0] + offs_j[None, :] * grad_x_stride[1],
        mul * weight_tile[None, :],
        mask=(offs_i[:, None] < grad_x_shape[0]) & (offs_j[None, :] < grad_x_shape[1]),
    )


@launcher(arrays="source target", writes="target", tile=lambda p: p.TILE)
@triton.jit
def copy_kernel(source, source_shape, source_stride, target, target_shape, target_stride, TILE: tl.constexpr):
    # Packs an input that is strided, or that autocast has narrowed; and writes back what changes in place.
    rest = tl.program_id(0) * TILE + tl.arange(0, TILE)
    index_1 = rest % target_shape[1]
    rest = rest // target_shape[1]
    values = tl.load(
        source + rest * source_stride[0] + index_1 * source_stride[1],
        mask=(rest < source_shape[0]) & (index_1 < source_shape[1]),
        other=0.0,
    )
    tl.store(
        target + rest * target_stride[0] + index_1 * target_stride[1],
        values,
        mask=(rest < target_shape[0]) & (index_1 < target_shape[1]),
    )


class FusedScale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        gpu = Gpu(x.device, copy_kernel, rank=2)
        x = gpu.take(x, "x", torch.float32, [None, None])
        rows, columns = x.shape
        weight = gpu.take(weight, "self.weight", torch.float32, [columns])
        require(rows * columns < 2**31 - 2**16)

        out = gpu.empty([rows, columns], torch.float32)
        TILE_J, TILE_I = Tiles.fit(2048, columns, rows)
        mul_kernel(gpu.stream, (cdiv(rows, TILE_I) * cdiv(columns, TILE_J),), weight, x, out, TILE_J, TILE_I)
        ctx.save_for_backward(x, weight)
        ctx.sizes = [rows, columns]
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad_out):
        gpu = Gpu(grad_out.device, copy_kernel, rank=2)
        [x, weight] = ctx.saved_tensors
        rows, columns = ctx.sizes
        grad_out = gpu.take(grad_out, "grad_out", torch.float32, [rows, columns])

        grad_weight = gpu.empty([columns], torch.float32)
        TILE_I, TILE_R = Tiles.fit(4096, min(columns, 512), rows)
        mul_backward_kernel(gpu.stream, (cdiv(columns, TILE_I),), grad_out, x, grad_weight, TILE_I, TILE_R)

        grad_x = gpu.empty([rows, columns], torch.float32)
        TILE_J, TILE_I = Tiles.fit(2048, columns, rows)
        mul_backward_kernel_2(
            gpu.stream, (cdiv(rows, TILE_I) * cdiv(columns, TILE_J),), grad_out, weight, grad_x, TILE_J, TILE_I,
        )
        return (grad_x, grad_weight)


fused_scale = untraced(FusedScale.apply)


class Scale(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return fused_scale(x, self.weight)
