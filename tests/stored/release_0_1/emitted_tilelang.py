# Translated from scale_cutile.py (cuTile) by tile-translate.
# Checked: 21 cases in simulators, and compiled for sm_90.
# Not timed. Host code run by --example.
import contextlib
import copy
import functools
import itertools
import math
import os
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import tilelang
import tilelang.language as T
import torch


# ---- Support code for the kernels below. ----
def dtype_of(value):
    """TileLang turns a scalar that it can work out into a plain number."""
    return {float: T.float32, bool: T.bool, int: T.int32}.get(type(value)) or value.dtype


def kind_of(dtype):
    return 2 if "float" in str(dtype) else 1 if "int" in str(dtype) else 0


def promote(a, b):
    """The dtype that two operands share: the higher kind wins, then the wider. b may be a plain number."""
    if isinstance(b, int | float):
        return a if kind_of(a) >= kind_of(dtype_of(b)) else dtype_of(b)
    return max(a, b, key=lambda dtype: (kind_of(dtype), dtype.bits))


def launcher(**spec):
    return lambda build: Launcher(build, spec)


class Launcher:
    """Runs a kernel as `kernel(stream, grid, *arguments)`, and builds it once for each kind of call."""

    def __init__(self, build, spec):
        self.build, self.spec, self.__name__, self._pyfunc = build, spec, build.__name__, self
        self.names, self.arrays = spec["names"].split(), set(spec["arrays"].split())
        self.scalars = {*spec.get("scalars", "").split(), *spec.get("numbers", "").split()}
        self.plans, self.tuned, self.compiled, self.sizes = {}, {}, {}, {}

    def replace_hints(self, **hints):
        other = copy.copy(self)  # it shares the caches
        other.spec = self.spec | hints
        return other

    def __call__(self, stream, grid, *args):
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.__call__)(stream, grid, *args)
        (values, key, device), stream = self.expand(args), as_stream(stream)

        def run(kernel, settings):
            kernel(*values, *resize(grid, **settings))

        if 0 in grid:
            return None
        if key in self.plans and device in (-1, torch.cuda.current_device()) and stream == torch.cuda.current_stream():
            return run(*self.plans[key])
        with torch.cuda.device(device), torch.cuda.stream(stream):
            return run(*self.plans[key]) if key in self.plans else self.plan(grid, args, key, run)

    def expand(self, args):
        """The compiled kernel's arguments, all that it depends on, and its device."""
        values, key, device = [], [], -1
        for name, arg in zip(self.names, args, strict=True):
            if name in self.arrays and isinstance(arg, torch.Tensor):
                values.append(arg := arg.detach() if arg.dim() else arg.detach().view(1))
                key.append((arg.dtype, arg.data_ptr() % 16 == 0, arg.shape, arg.stride(), device := arg.get_device()))
            else:
                values += [arg] * (name in self.scalars or name in self.arrays)
                key.append((type(arg), None if name in self.scalars else arg))
        return values, tuple(key), device

    def facts(self, args, key):
        """What the kernel is built from. A size that has changed between calls is left open from then on."""
        facts, family = [], tuple((each[0], len(each[2])) if len(each) == 5 else each for each in key)
        for name, arg, each in zip(self.names, args, key):
            if isinstance(arg, torch.Tensor):
                dtype, _, shape, strides, _ = each
                known = zip(self.sizes.get((family, name), shape), shape)
                self.sizes[family, name] = fixed = [n if n == first else None for first, n in known]
                facts += [*open_sizes(name, shape, strides, fixed), T.dtype(dtype)]
            elif name in self.arrays:
                facts += [(), (), T.uint8]  # it is None
            elif name not in self.scalars:
                facts.append(arg)
        return facts

    def choices(self, args, key):
        """The values worth timing for each setting, the likeliest first."""
        p = SimpleNamespace(**dict(zip(self.names, args)))
        tile, is_aligned = self.spec["tile"](p), all(each[1] for each in key if len(each) == 5)
        threads = min(max(tile // 16, warp := warp_size()), 512)
        found = {"threads": [n for n in (threads, threads // 2, 2 * threads) if warp <= n <= max(tile, warp)]}
        found |= {"vectorize": [is_aligned], **self.spec.get("tuned", {})}
        return found

    def compile(self, facts, trials):
        """For each of these settings, the compiled kernel, or the error that TileLang raised."""
        keys, jobs, device = [], {}, torch.cuda.current_device()
        for settings in trials:
            own = {name: n for name, n in settings.items() if name not in ("vectorize", "tma", "reuse", "prove", "waves")}
            keys.append(key := str([facts, own, options := options_for(settings), device]))
            if key not in self.compiled and key not in jobs:
                try:
                    jobs[key] = self.build(*facts, **own), options, device
                except AssertionError as error:
                    raise RuntimeError(f"{self.__name__}: an assertion fails: {error}") from error
        with ThreadPoolExecutor() as pool:
            self.compiled.update(zip(jobs, (pool.map if len(jobs) > 1 else map)(try_compile, jobs.values())))
        return [self.compiled[key] for key in keys]

    def first_that_works(self, facts, settings, action):
        """Calls `action` with a kernel. Where TileLang rejects the settings, it moves to simpler ones."""
        errors = []
        while settings:
            (kernel,) = self.compile(facts, [settings])
            if not isinstance(result := try_action(action, kernel, settings), Exception):
                return kernel, settings, result
            errors.append(result)
            settings = simpler(settings, str(result))
        raise RuntimeError(f"{self.__name__}: TileLang cannot build it for these arguments: {errors[0]}") from errors[0]

    def plan(self, grid, args, key, action):
        """Tunes once for each kind of call, and then calls `action`. DISABLE_AUTOTUNE=1 takes the first choices."""
        facts, choices = self.facts(args, key), self.choices(args, key)
        kind = str([choices, *((each[0], math.prod(each[2]).bit_length()) if len(each) == 5 else each for each in key)])
        first = {name: values[0] for name, values in choices.items()}
        may_time = not torch.cuda.is_current_stream_capturing()
        if may_time and kind not in self.tuned and os.environ.get("DISABLE_AUTOTUNE", "0") in ("", "0"):
            with contextlib.suppress(torch.OutOfMemoryError):
                self.tuned[kind] = self.tune(facts, choices, first, functools.partial(self.measure, grid, args))
        kernel, settings, result = self.first_that_works(facts, self.tuned.get(kind, first), action)
        self.plans = self.plans if len(self.plans) < 4096 else {}
        self.plans.update({key: (kernel, settings)} if may_time else {})
        return result

    def tune(self, facts, choices, first, measure):
        """Times the first settings that work, and those that differ from them in one thing."""
        _, best, fastest = self.first_that_works(facts, first, measure)
        if fastest < 12:  # microseconds, most of them the launch's own
            return best
        trials = [best | {name: n} for name in choices for n in choices[name][1:] if best[name] == first[name]]
        for trial, kernel in zip(trials, self.compile(facts, trials)):
            time = try_action(measure, kernel, trial)
            if not isinstance(time, Exception) and time < 0.99 * fastest:
                fastest, best = time, trial
        return best

    def time(self, stream, grid, args):
        """Microseconds for one launch."""
        _, key, device = self.expand(args)
        with torch.cuda.device(device), torch.cuda.stream(as_stream(stream)):
            return self.plan(grid, args, key, functools.partial(self.measure, grid, args))

    def measure(self, grid, args, kernel, settings):
        """Each run gets its own copies of what the kernel writes."""
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(7)]
        for start, end in events:
            copies = [scratch(a) if name in self.spec["writes"].split() else a for name, a in zip(self.names, args)]
            values = self.expand(copies)[0]
            torch.zeros(2**28, dtype=torch.int8, device="cuda")  # empties L2, while the launch is queued
            start.record()
            try:
                kernel(*values, *resize(grid, **settings))
            finally:
                end.record()
        torch.cuda.current_stream().synchronize()
        return 1000 * sorted(start.elapsed_time(end) for start, end in events)[2]


def warp_size():
    return torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size


def open_sizes(name, shape, strides, fixed):
    """A shape whose sizes are symbols unless `fixed`, and its strides. A symbol keeps the factors that vectors need."""
    if sum(map(math.prod, zip(shape, strides))) >= 2**31:  # TileLang would fold its offsets in 32 bits
        return tuple(shape), tuple(map(T.int64, strides))
    if None not in fixed:
        return tuple(shape), strides
    sizes, steps = list(shape), list(strides)
    for axis in (axis for axis, n in enumerate(shape) if n > 1 and fixed[axis] is None):
        sizes[axis] = math.gcd(shape[axis], 16) * T.dynamic(f"{name}_size{axis}")
    for inner, outer in itertools.pairwise(sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis]))):
        steps[outer] = steps[inner] * sizes[inner] if strides[outer] == strides[inner] * shape[inner] else steps[outer]
    return tuple(sizes), tuple(steps)


def options_for(settings):
    return {
        "tirx.disable_vectorize": not settings["vectorize"],
        "tl.disable_warp_specialized": not settings.get("tma"),
        "tl.enable_aggressive_shared_memory_merge": settings.get("reuse", False),
        "arith.z3_rlimit": 10**5 if settings.get("prove") else 1000,  # proofs about run-time divisions take minutes
    }


def try_compile(job):
    function, options, device = job
    try:
        with torch.cuda.device(device):
            return tilelang.compile(function, pass_configs=options)
    except Exception as error:  # its passes raise every kind
        return error


def try_action(action, kernel, settings):
    """Only a launch shows whether a kernel's shared memory fits the GPU."""
    try:
        return kernel if isinstance(kernel, Exception) else action(kernel, settings)
    except Exception as error:
        if "shared memory" not in str(error):
            raise
        return error


def simpler(settings, error):
    """The settings to try after an error, if there are any left."""
    if "shared memory" in error and "ayout" not in error:
        if not settings.get("stages"):  # a loop's tiles can take turns in one place
            return None if settings.get("reuse") else settings | {"tma": False, "reuse": True}
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        needed = max(map(int, re.findall(r"\b\d{5,7}\b", error)), default=1)
        room = settings["stages"] * getattr(card, "shared_memory_per_block_optin", 2**16) // needed
        return settings | {"stages": min(settings["stages"] - 1, room)}
    steps = {"vectorize": False} if "to CUDA type" in error else {}
    steps |= {"scope": "shared.dyn", "tma": False, "stages": 0, "vectorize": False, "threads": warp_size()}
    if "ReduceOp" in error and not settings.get("prove"):  # a reduction across warps needs a longer proof
        return settings | {"prove": True}
    return next((settings | {name: n} for name, n in steps.items() if settings.get(name, n) != n), None)


def resize(grid, waves=1, PARTS=None, **others):
    x, y, z = (*grid, 1, 1)[:3]
    return min(x * waves, max(x, 2**20)), y, z if PARTS is None else z and PARTS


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


@launcher(names="x out TILE", arrays="x out", writes="out", tile=lambda p: p.TILE)
def scale_kernel(x_shape, x_strides, x_dtype, out_shape, out_strides, out_dtype, TILE, threads=128):
    out_tile_dtype = promote(x_dtype, 0.0)

    @T.prim_func
    def scale_kernel(
        x: T.StridedTensor(x_shape, x_strides, x_dtype),
        out: T.StridedTensor(out_shape, out_strides, out_dtype),
        grid_x: T.int32, grid_y: T.int32, grid_z: T.int32,
    ):
        with T.Kernel(grid_x, grid_y, grid_z, threads=threads) as (bx, by, bz):
            values = T.alloc_fragment((TILE,), x_dtype)
            out_tile = T.alloc_fragment((TILE,), out_tile_dtype)

            T.copy(x[bx * TILE : bx * TILE + TILE], values)
            for i in T.Parallel(TILE):
                out_tile[i] = values[i] * T.cast(1.25, out_tile_dtype)
            T.copy(out_tile, out[bx * TILE : bx * TILE + TILE])

    return scale_kernel


def scale(x):
    out = torch.empty_like(x)
    launch(torch.cuda.current_stream(), (tilelang.cdiv(len(x), 256),), scale_kernel, (x, out, 256))
    return out
