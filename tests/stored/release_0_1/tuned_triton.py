# Tuned from emitted_triton.py by tile-translate.
# Checked: 15 cases in simulators, and compiled for sm_90.
# Not timed. Results of whole calls compared.
# Translated from scale_cutile.py (cuTile) by tile-translate.
# Checked: 21 cases in simulators, and compiled for sm_90.
# Not timed. Host code run by --example.
import contextlib
import copy
import inspect
import math
import os
from types import SimpleNamespace

import torch
import triton
import triton.language as tl


class TileSearch:
    """Searches this card's tile sizes once for each kind of call. Others, and DISABLE_AUTOTUNE=1, get `fixed`."""

    def __init__(self, kernel, fixed, **by_arch):
        self.kernel, self.fixed, self.by_arch, self.chosen = kernel, SimpleNamespace(**fixed), by_arch, {}
        self.names, self.is_constant = kernel.names, [False] * len(kernel.names)

    def launch(self, stream, grid, args):
        """Takes the arguments without the tile sizes. `grid` may be a function of those."""
        key = tuple(
            (a.dtype, a.device, *(n.bit_length() for n in a.shape)) if torch.is_tensor(a) else is_constant and a
            for a, is_constant in zip(args, self.is_constant)
        )
        grid_of = grid if callable(grid) else lambda tile: grid
        kernel, tile = self.chosen.get(key) or self.choose(stream, grid_of, args, key)
        kernel(stream, grid_of(tile), *self.arguments(tile, args))

    def arguments(self, tile, args):
        given, sizes = iter(args), vars(tile)
        return tuple(sizes[name] if name in sizes else next(given) for name in self.names[: len(args) + len(sizes)])

    def choose(self, stream, grid_of, args, key):
        def time(tile):  # the launcher times on copies of what the kernel writes
            try:
                return self.kernel.time(stream, grid_of(tile), self.arguments(tile, args))
            except RuntimeError:  # it does not fit
                return float("inf")

        if torch.cuda.is_current_stream_capturing() or os.environ.get("DISABLE_AUTOTUNE", "0") not in ("", "0"):
            return self.kernel, self.fixed
        configs = self.by_arch.get("sm_{}{}".format(*torch.cuda.get_device_capability()), ())
        tiles = [self.fixed, *(SimpleNamespace(**each) for each in configs)]
        return self.chosen.setdefault(key, (self.kernel, min(tiles, key=time) if configs else self.fixed))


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
        return lambda args: rest.values()

    def choices(self, args):
        """The values worth timing for each setting, the likeliest first."""
        tile = self.spec["tile"](SimpleNamespace(**dict(zip(self.names, args))))
        warps = min(triton.next_power_of_2(max(tile // 1024, 1)), 16)
        others = [n for n in (2 * warps, 4 * warps, warps // 2) if 1 <= n <= min(tile // 32, 32)]
        return {"num_stages": [1], "num_warps": [warps, *others]}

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


def launch(stream, grid, kernel, args, **options):
    kernel(stream, grid, *args)


# ---- End of support code. ----


@launcher(arrays="x out", writes="out", tile=lambda p: p.TILE)
@triton.jit
def scale_kernel(x, x_shape, x_stride, out, out_shape, out_stride, TILE: tl.constexpr):
    offs = tl.program_id(0) * TILE + tl.arange(0, TILE)
    values = tl.load(x + offs * x_stride[0], mask=offs < x_shape[0], other=0.0)
    tl.store(out + offs * out_stride[0], values * 1.25, mask=offs < out_shape[0])


scale_kernel_search = TileSearch(
    scale_kernel,
    fixed=dict(TILE=256),
    sm_90=[
        dict(TILE=1024),
        dict(TILE=2048),
        dict(TILE=512),
        dict(TILE=4096),
        dict(TILE=128),
        dict(TILE=8192),
    ],
)


def scale(x):
    out = torch.empty_like(x)
    scale_kernel_search.launch(torch.cuda.current_stream(), lambda tile_: (triton.cdiv(len(x), tile_.TILE),), (x, out))
    return out
