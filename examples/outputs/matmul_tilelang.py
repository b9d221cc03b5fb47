# Translated from matmul.py (cuTile) by tile-translate.
# Checked: 27 cases in simulators, and compiled for sm_90.
# Not timed. Host code not run.
"""Multiplies two matrices on the tensor cores, with a bias and a ReLU."""

import ast
import contextlib
import copy
import enum
import functools
import hashlib
import inspect
import itertools
import json
import math
import os
import re
import statistics
import sys
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import tilelang
import tilelang.language as T
import torch
from tilelang import instrumentation, tvm


# ---- Support code for the kernels below. ----
class Launcher:
    """Wraps a function that launches a kernel. It is called as `kernel(stream, grid, *arguments)`."""

    def __init__(self, function: Callable[..., None], writes: Sequence[str]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.names = inspect.getfullargspec(function).args[2:]
        self.writes = writes
        self.name_in_graphs = register(self)
        self._pyfunc = self  # the kernel that a copy with other hints was made from

    def __call__(self, stream: Any, grid: Sequence[int], /, *arguments: Any, **keywords: Any) -> None:
        if keywords:
            arguments = inspect.signature(self.function).bind_partial(stream, grid, *arguments, **keywords).args[2:]
        if is_tracing():
            self.trace(grid, arguments)
        else:
            self.run(stream, grid, arguments)

    def run(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any], /, **captured: Any) -> None:
        if 0 not in grid and (captured or not took_shortcut(self.function, stream, grid, arguments)):
            with lock_of(self.function):
                on_stream(stream, device_of(arguments), self.function, tuple(grid), *arguments, **captured)

    def trace(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        """A graph runs its launches in order, on the stream that is current then."""
        add_to_graph(self.name_in_graphs, grid, arguments, self.written(arguments))

    def written(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[self.names.index(name)] for name in self.writes]

    def time(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> float:
        """The microseconds that one launch takes, on copies of what it writes."""
        copies = functools.partial(with_copies, arguments, self.written(arguments))

        def measure(current: Any) -> float:
            launch = functools.partial(self.run, current, grid)
            launch(copies())  # it may compile and tune
            return time_launch(launch, copies)

        return on_stream(stream, device_of(arguments), measure)

    def replace_hints(self, **hints: Any) -> "Launcher":
        """Hints have no effect, since the kernel tunes itself."""
        return copy.copy(self)


# A graph names the kernel that it launches.
LAUNCHERS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


KERNEL_NUMBERS: dict[str, int] = {}


def register(launcher: Any) -> str:
    """Returns its name in graphs. A function may make any number of kernels of one name."""
    name = f"{launcher.__module__}.{launcher.__qualname__}"
    KERNEL_NUMBERS[name] = KERNEL_NUMBERS.get(name, 0) + 1
    name += f"#{KERNEL_NUMBERS[name]}"
    LAUNCHERS[name] = launcher
    return name


class ForeignLauncher(Launcher):
    """Also takes other libraries' arrays and streams. `captured` reads values from the code around the kernel."""

    def __init__(self, function: Callable[..., None], writes: Sequence[str], captured: Any = None) -> None:
        super().__init__(function, writes)
        self.captured = captured

    def run(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any], /, **captured: Any) -> None:
        if not PLAIN_TYPES.issuperset(map(type, arguments)):
            arguments = as_argument(list(arguments))
        if self.captured:
            captured = self.captured.values(self.names, arguments)
        super().run(as_stream(stream), grid, arguments, **captured)

    def trace(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        super().trace(grid, [as_argument(each) for each in arguments])

    def time(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> float:
        return super().time(as_stream(stream), grid, as_argument(list(arguments)))

    def replace_hints(self, **hints: Any) -> "ForeignLauncher":
        other = copy.copy(self)
        other.captured = self.captured and self.captured.anew()
        return other


def launcher(writes: Sequence[str], captured: Any = None) -> Callable[[Callable[..., None]], Launcher]:
    """`writes` names the arrays that the kernel changes."""
    return functools.partial(ForeignLauncher, writes=writes, captured=captured)


class Captured:
    """Reads a kernel's globals and closure variables when cuTile does: once, at the first launch."""

    # `assumed` gives those that the kernel was translated for, each with the text of its value then. With `constants`,
    # the names of its constant parameters, attributes are read again for each kind of call that cuTile compiles anew.

    def __init__(
        self,
        values: Callable[[], dict[str, Any]] = dict,
        assumed: Callable[[], dict[str, tuple[Any, str]]] = dict,
        constants: Sequence[str] | None = None,
    ) -> None:
        self.functions = values, assumed
        self.constants = constants
        self.readers: list[Any] = []
        self.readings: dict[str, dict[str, Any]] = {}

    def values(self, names: Sequence[str], arguments: Sequence[Any]) -> dict[str, Any]:
        kind = ""
        if self.constants is not None:
            pairs = zip(names, arguments, strict=True)
            kind = str([specialisation(argument, name in self.constants) for name, argument in pairs])
        if kind not in self.readings:
            self.readings[kind] = self.read()
        return self.readings[kind]

    def read(self) -> dict[str, Any]:
        if not self.readers:
            self.readers += [each if each is dict else frozen(each) for each in self.functions]
        values, assumed = self.readers
        for name, (value, expected) in assumed().items():
            if value is not ... and (found := described(value)) != expected:
                message = f"`{name}` is {found}, and the kernel was translated for {expected}: translate it again"
                raise ValueError(message)
        return {name: as_argument(value) for name, value in values().items()}

    def anew(self) -> "Captured":
        """For a copy of the kernel with other hints, which cuTile compiles anew."""
        other = copy.copy(self)
        if self.constants is not None:
            other.readings = {}
        return other


class StandIn(enum.Enum):
    """Its members equal cuTile's own of the same name, and those of other translated files."""

    def __eq__(self, other: object) -> bool:
        return type(other).__name__ == type(self).__name__ and getattr(other, "name", None) == self.name

    def __hash__(self) -> int:
        return hash(self.name)


class PaddingMode(StandIn):
    UNDETERMINED = "undetermined"
    ZERO = "zero"
    NEG_ZERO = "neg_zero"
    NAN = "nan"
    POS_INF = "pos_inf"
    NEG_INF = "neg_inf"


# ---- End of support code. ----

ZERO = PaddingMode.ZERO


def _linear_relu_kernel(
    x_shape,
    x_strides,
    x_dtype,
    weight_shape,
    weight_strides,
    weight_dtype,
    bias_shape,
    bias_strides,
    bias_dtype,
    out_shape,
    out_strides,
    out_dtype,
    TILE_M,
    TILE_N,
    TILE_K,
    PARTS=1,
    threads=128,
    stages=2,
):
    PART_M = TILE_M // PARTS  # a large tile's rows are split among blocks

    @T.prim_func
    def _linear_relu_kernel(
        x: T.StridedTensor(x_shape, x_strides, x_dtype),
        weight: T.StridedTensor(weight_shape, weight_strides, weight_dtype),
        bias: T.StridedTensor(bias_shape, bias_strides, bias_dtype),
        out: T.StridedTensor(out_shape, out_strides, out_dtype),
        grid_x: T.int32,
        grid_y: T.int32,
        grid_z: T.int32,
    ):
        with T.Kernel(grid_x, grid_y, grid_z, threads=threads) as (bx, by, bz):
            total = T.alloc_fragment((PART_M, TILE_N), T.float32)
            a = T.alloc_shared((PART_M, TILE_K), x_dtype)
            b = T.alloc_shared((TILE_N, TILE_K), weight_dtype)
            bias_tile = T.alloc_fragment((TILE_N,), bias_dtype)
            out_tile = T.alloc_fragment((PART_M, TILE_N), T.float32)

            part_start = bz * PART_M
            row = bx
            column = by
            T.clear(total)
            for step in T.Pipelined(ceil_div(x.shape[1], TILE_K), num_stages=stages):
                T.copy(x[row * TILE_M + part_start, step * TILE_K], a)
                # The weight is stored as torch stores it, one row for each output.
                T.copy(weight[column * TILE_N, step * TILE_K], b)
                gemm(a, b, total, threads=threads, transpose_B=True)
            T.copy(bias[column * TILE_N : column * TILE_N + TILE_N], bias_tile)
            for i, j in T.Parallel(PART_M, TILE_N):
                total[i, j] += T.cast(bias_tile[j], T.float32)
                out_tile[i, j] = T.max(total[i, j], 0)
            T.copy(out_tile, out[row * TILE_M + part_start, column * TILE_N])

    return _linear_relu_kernel


@launcher(writes=["out"], captured=Captured(assumed=lambda: {"ZERO": (ZERO, "PaddingMode.ZERO")}))
def linear_relu_kernel(stream, grid, x, weight, bias, out, TILE_M, TILE_N, TILE_K):
    launch_tuned(
        _linear_relu_kernel,
        grid,
        {"x": x, "weight": weight, "bias": bias, "out": out},
        choices=lambda: for_product(TILE_M * TILE_N, rows=TILE_M, bulk=[x, weight], stages=[3, 2, 4]),
        constants=[*integers(TILE_M=TILE_M, TILE_N=TILE_N, TILE_K=TILE_K)],
        writes=[out],
    )


def linear_relu(x, weight, bias):
    out = x.new_empty((x.shape[0], weight.shape[0]))
    grid = (tilelang.cdiv(out.shape[0], 128), tilelang.cdiv(out.shape[1], 128))
    launch(torch.cuda.current_stream(), grid, linear_relu_kernel, (x, weight, bias, out, 128, 128, 64))
    return out


# ---- Support code that only a launch needs. ----
def dtype_of(value):
    """TileLang turns a scalar that it can work out into a plain number."""
    return {float: T.float32, bool: T.bool, int: T.int32}.get(type(value)) or value.dtype


def kind_of(dtype):
    return 2 if "float" in str(dtype) else 1 if "int" in str(dtype) else 0


def widened(dtype):
    """Sums and math functions work in 32 bits or more."""
    return dtype if dtype.bits >= 32 else T.float32 if kind_of(dtype) == 2 else T.int32


@functools.cache
def bitcast_numbers():
    return itertools.count()


def bitcast(x, dtype):
    """TileLang reuses the value of an earlier T.reinterpret with the same text, so a comment tells each apart."""
    number = next(bitcast_numbers())
    return T.reinterpret(T.call_pure_extern(dtype_of(x), f"/* {number} */", x), dtype)


def ceil_div(a, b):
    """Rounds up for either sign, which T.ceildiv does not."""
    return a // b + (a % b != 0)


def round_tf32(x):
    """Rounds float32 to the nearest tfloat32, ties to even."""
    bits = bitcast(x, T.uint32)
    return T.if_then_else(T.isnan(x), x, bitcast((bits + 0xFFF + ((bits >> 13) & 1)) >> 13 << 13, T.float32))


def tfloat32():
    """float32's bits, of which a product reads the first 19. AMD has no such dtype."""
    return T.float32 if torch.version.hip else T.tfloat32


def card_multiplies(dtype):
    """For AMD, T.gemm has no float64. Where wavefronts are 32 wide, it has only floats of 16 bits."""
    if not torch.version.hip or dtype in (T.float16, T.bfloat16):
        return True
    return dtype != T.float64 and torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size == 64


class Transposed:
    """An operand that `tile` holds with its axes swapped."""

    def __init__(self, tile):
        self.tile = tile


def gemm(a, b, c, threads, transpose_A=False, transpose_B=False, tf32=False, truncates=False):
    """c += a @ b. It is one T.gemm wherever that is exact, or may truncate, and can give each warp a part of c."""
    if isinstance(a, Transposed):
        a, transpose_A = a.tile, not transpose_A
    if isinstance(b, Transposed):
        b, transpose_B = b.tile, not transpose_B
    (rows, columns), depth = map(int, c.shape), int(a.shape[0 if transpose_A else 1])
    may_truncate = truncates and tf32 and a.dtype in (T.float32, tfloat32()) and card_multiplies(a.dtype)
    has_dtype = may_truncate or a.dtype in (T.float16, T.bfloat16)
    if has_dtype and min(rows, columns, depth) >= 16 and rows * columns >= 4 * threads:
        return T.gemm(a, b, c, transpose_A=transpose_A, transpose_B=transpose_B, policy=T.GemmWarpPolicy.FullRow)
    return any_gemm(a, b, c, threads, transpose_A, transpose_B, tf32)


def any_gemm(a, b, c, threads, transpose_A=False, transpose_B=False, tf32=False):
    """c += a @ b, for tiles of any size and dtype. float32 keeps all of its bits, unless `tf32`."""
    dtype = T.float16 if "float8" in str(a.dtype) else a.dtype  # the tensor cores round their sums of float8
    rounds = bool(tf32) and dtype == T.float32
    (rows, columns), depth = map(int, c.shape), int(a.shape[0 if transpose_A else 1])
    has_dtype = rounds or dtype in (T.float16, T.bfloat16, T.float64) or a.dtype == b.dtype == T.int8
    if has_dtype and card_multiplies(dtype):
        is_whole = min(rows, columns) >= 16 and rows * columns >= 4 * threads and kind_of(dtype) == kind_of(c.dtype)
        rows, depth = max(rows, 16), max(depth, 256 // dtype.bits, 8)
        multiply, columns = whole_gemm if is_whole else padded_gemm, max(columns, 16, 4 * threads // rows)
    else:
        multiply, dtype = scalar_gemm, widened(c.dtype)
    left = staged(a, (rows, depth), dtype, transpose_A, rounds)
    multiply(left, staged(b, (columns, depth), dtype, not transpose_B, rounds), c)


@T.macro
def staged(tile, shape, dtype, transposed, rounds):
    """A copy in shared memory, padded with zeros."""
    operand = T.alloc_shared(shape, dtype)
    if math.prod(shape) > math.prod(map(int, tile.shape)):
        T.clear(operand)
    for i, j in T.Parallel(*tile.shape):
        element = T.cast(T.cast(tile[i, j], widened(tile.dtype)), dtype)
        operand[(j, i) if transposed else (i, j)] = round_tf32(element) if rounds else element
    return operand


@T.macro
def whole_gemm(left, right, c):
    T.gemm(left, right, c, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)


@T.macro
def padded_gemm(left, right, c):
    sums = T.int32 if left.dtype == T.int8 else widened(c.dtype)  # c is rounded only once
    product = T.alloc_fragment((left.shape[0], right.shape[0]), sums)
    product_shared = T.alloc_shared(product.shape, product.dtype)
    T.gemm(left, right, product, transpose_B=True, clear_accum=True)
    T.copy(product, product_shared)
    for i, j in T.Parallel(*c.shape):
        c[i, j] = T.cast(c[i, j] + product_shared[i, j], c.dtype)


@T.macro
def scalar_gemm(left, right, c):
    product = T.alloc_fragment(c.shape, left.dtype)  # a large total would round every term
    T.clear(product)
    for k in T.serial(left.shape[1]):
        for i, j in T.Parallel(*c.shape):
            product[i, j] += left[i, k] * right[j, k]
    for i, j in T.Parallel(*c.shape):
        c[i, j] = T.cast(c[i, j] + product[i, j], c.dtype)


LOCKS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def stream_handle(stream: Any) -> int:
    """0 is the default stream."""
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream
    if type(stream) is torch.Stream:
        stream = torch.cuda.Stream(stream_id=stream.stream_id, device_index=stream.device_index, device_type=1)
        return stream.cuda_stream
    return 0 if stream in (None, 1) else int(stream)


def current_handle(device: int) -> int:
    return stream_handle(torch.cuda.current_stream(device))


def on_stream(stream: Any, device: int, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls `function(stream, ...)`, with that device and stream current. The device -1 is the CPU."""
    if device < 0 and not torch.cuda.is_available():  # under Triton's interpreter
        return function(stream, *arguments, **keywords)
    handle = stream_handle(stream)
    current_device = torch.cuda.current_device()
    if device in (-1, current_device) and handle == current_handle(current_device):  # a switch costs a launch's time
        current = stream if isinstance(stream, torch.cuda.Stream) else torch.cuda.current_stream(current_device)
        return function(current, *arguments, **keywords)
    with torch.cuda.device(device):
        stream = torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()
        with torch.cuda.stream(stream):
            return function(stream, *arguments, **keywords)


def device_of(arguments: Sequence[Any]) -> int:
    if arguments and isinstance(arguments[0], torch.Tensor):
        return arguments[0].get_device()
    return next((tensor.get_device() for tensor in tensors_in(arguments)), -1)


def lock_of(function: Callable[..., None]) -> Any:
    """A kernel's tuner keeps the arguments of its call, so threads have to take turns at its launch function."""
    return LOCKS.get(function) or LOCKS.setdefault(function, threading.RLock())


def took_shortcut(function: Callable[..., None], stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> bool:
    """This toolkit's launches are quick as they are."""
    return False


def tensors_in(values: Sequence[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def span(tensor: torch.Tensor) -> int:
    """How many elements lie between a tensor's first and its last, both included."""
    return 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def end_address(tensor: torch.Tensor) -> int:
    return tensor.data_ptr() + span(tensor) * tensor.itemsize


def overlapping(tensors: Sequence[torch.Tensor]) -> list[list[torch.Tensor]]:
    """Groups the tensors that share memory."""
    groups: list[list[torch.Tensor]] = []
    for tensor in sorted(tensors, key=torch.Tensor.data_ptr):
        if groups and tensor.data_ptr() < max(map(end_address, groups[-1])):
            groups[-1].append(tensor)
        else:
            groups.append([tensor])
    return groups


def stand_ins(tensors: Sequence[torch.Tensor], keeps_values: bool) -> dict[int, torch.Tensor]:
    """A new tensor for each, by its id. They lie in one buffer, as far apart and as aligned as they were."""
    start = tensors[0].data_ptr() // 64 * 64
    memory = torch.empty(max(map(end_address, tensors)) - start, dtype=torch.uint8, device=tensors[0].device)
    result = {}
    for tensor in tensors:
        flat = memory[tensor.data_ptr() - start : end_address(tensor) - start].view(tensor.dtype)
        if keeps_values:
            flat.copy_(tensor.detach().as_strided((span(tensor),), (1,)))
        result[id(tensor)] = flat.as_strided(tensor.shape, tensor.stride())
    return result


def with_copies(arguments: Sequence[Any], updates: Sequence[Any], writes: Sequence[Any] = ()) -> list[Any]:
    """The arguments, with copies of those in `updates`, and blank memory for the others in `writes`."""
    updated = set(map(id, tensors_in(updates)))
    written = updated | set(map(id, tensors_in(writes)))
    copies: dict[int, torch.Tensor] = {}
    for group in overlapping([each for each in tensors_in(arguments) if each.numel()]):
        if not written.isdisjoint(map(id, group)):
            copies |= stand_ins(group, keeps_values=len(group) > 1 or id(group[0]) in updated)
    return [replaced(each, copies) for each in arguments]


def replaced(value: Any, copies: dict[int, torch.Tensor]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(replaced(each, copies) for each in value)
    return copies.get(id(value), value)


def time_launch(launch: Callable[[list[Any]], object], fresh_arguments: Callable[[], list[Any]]) -> float:
    """The microseconds that one launch takes on the current stream."""
    intervals: list[Any] = []
    head_start = 1
    while len(intervals) < 7:
        arguments = fresh_arguments()
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        for _ in range(head_start):  # this empties the L2 cache, while the launch is queued
            torch.zeros(2**28, dtype=torch.int8, device="cuda")
        start.record()
        try:
            launch(arguments)
        finally:
            end.record()
        if start.query() and head_start < 16:  # the GPU may have waited for the host, whose time does not count
            head_start *= 2
        else:
            intervals.append((start, end))
    torch.cuda.current_stream().synchronize()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in intervals)


REMEMBERED: dict[str, Any] = {}


def file_for(key: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("TILE_TRANSLATE_TUNING_DIR") or Path(cache, "tile-translate", "tuning")
    return Path(folder, f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json")


def recall(key: str) -> dict[str, Any]:
    """What any process has kept under this key. It is empty if that is missing or damaged."""
    if key not in REMEMBERED:
        with contextlib.suppress(OSError, ValueError):
            found = json.loads(file_for(key).read_bytes())
            if isinstance(found, dict) and found.get("key") == key:
                REMEMBERED[key] = found
    return REMEMBERED.get(key, {})


def keep(key: str, **facts: Any) -> None:
    """Other processes see the whole file or none of it. A disk that cannot be written costs only time."""
    REMEMBERED[key] = {"key": key, **facts}
    file = file_for(key)
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            whole = Path(folder, file.name)
            whole.write_text(json.dumps(REMEMBERED[key], default=str))
            whole.replace(file)


Settings = dict[str, Any]


Choices = dict[str, list[Any]]  # the values of each setting, the likeliest first


# The settings that were fastest when this file was checked or tuned: by kernel, card and kind of call.
WINNERS: dict[str, dict[str, dict[str, Settings]]] = {}


IS_PINNED = False  # whether to search nothing, so that all processes agree


FAMILIES: dict[str, dict[Any, Settings]] = {}  # the winner of each kernel, among those that are alike


THIS_THREAD = threading.local()


def may_tune() -> bool:
    is_disabled = os.environ.get("DISABLE_AUTOTUNE", "0") not in ("", "0")
    if IS_PINNED or is_disabled or getattr(THIS_THREAD, "is_paused", False):
        return False
    return torch.cuda.is_available() and not torch.cuda.is_current_stream_capturing()


def call_kind(value: Any) -> str:
    """What tuning tells calls apart by. For a tensor that is its dtype, its rough size and its layout."""
    if isinstance(value, list | tuple):
        return f"({', '.join(dict.fromkeys(map(call_kind, value)))})"
    if not isinstance(value, torch.Tensor):
        return getattr(value, "__name__", None) or str(value)
    kind = f"{str(value.dtype).removeprefix('torch.')}[2^{value.numel().bit_length()}]"
    strides = [stride for stride, size in zip(value.stride(), value.shape, strict=True) if size > 1]
    if strides and strides[-1] != 1:
        kind += " strided"
    if value.data_ptr() % 16 or any(stride * value.itemsize % 16 for stride in strides if stride != 1):
        kind += " unaligned"
    return kind


@functools.cache
def checksum(code: Any) -> int:
    """Of a function's or a module's text."""
    return zlib.crc32(inspect.getsource(code).encode())


def card_name() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else "none"


def written_winner(function: Any, kind: str) -> tuple[Settings, bool]:
    """What `WINNERS` has for the most similar kind of call on this card, and whether that is this very kind."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    path = Path(code.co_filename).parts if code else ()
    # Where files share this code, the end of a kernel's path comes before its name.
    names = ("/".join([*path[start:], getattr(function, "__name__", "")]) for start in range(len(path) + 1))
    kinds = next((WINNERS[name] for name in names if name in WINNERS), {}).get(card_name(), {})
    if kind in kinds or not kinds:
        return kinds.get(kind, {}), kind in kinds
    parts = set(enumerate(kind.split(", ")))
    return kinds[max(kinds, key=lambda other: len(parts.intersection(enumerate(other.split(", ")))))], False


def is_at_memory_limit(size: int, time_us: float) -> bool:
    """Whether moving so many bytes explains the time. A launch that takes less does not move them all."""
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    bytes_per_us = getattr(card, "memory_clock_rate", 0) * getattr(card, "memory_bus_width", 0) / 4000
    least = size / bytes_per_us if bytes_per_us else math.inf
    return least <= time_us <= least / 0.87 + 3  # no kernel gets much nearer to the peak


class Search:
    """Chooses the settings for one call of a kernel. A toolkit's subclass says how to compile and launch."""

    toolkit = ""  # its module
    rounds = 1  # each times the settings that differ from the best in one thing
    errors: tuple[type[Exception], ...] = ()  # what settings raise if they defeat the compiler or do not fit

    def __init__(self, function: Any, arguments: Sequence[Any], writes: Sequence[Any], updates: Sequence[Any] | None):
        """`updates` are the arrays that it both reads and writes. None says that it must not run twice at all."""
        self.function = function
        self.arguments = arguments
        self.writes = writes
        self.updates = updates
        self.has_compared = False

    def fit(self, settings: Settings) -> Settings:
        """These settings, or simpler ones if these do not fit the GPU."""
        return settings

    def compile(self, trials: list[Settings]) -> None:
        """Compiles them side by side, if the toolkit can."""

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        raise NotImplementedError

    def best(self, choices: Choices, described: Sequence[Any]) -> Settings:
        """`described` are the call's arrays and constants."""
        name = self.function.__name__
        kind = ", ".join(map(call_kind, described))
        version = getattr(sys.modules.get(self.toolkit), "__version__", "")
        text = checksum(inspect.unwrap(self.function).__code__)
        key = f"{name} {text} | {card_name()} | {self.toolkit} {version} | {kind} | {choices}"
        winner, is_known = written_winner(self.function, kind)
        if not (is_known or IS_PINNED) and isinstance(recall(key).get("settings"), dict):
            winner, is_known = recall(key)["settings"], True
        first = first_of(choices, winner)
        if is_known or self.updates is None or not may_tune():
            return self.fit(first)
        varied = {setting: values for setting, values in choices.items() if len(values) > 1}
        try:
            if len(varied) > 1 and self.size() >= 2**24:
                found = self.long_search(first, choices, described)
            else:
                found = self.fastest(self.fit(first), choices)
        except torch.OutOfMemoryError:  # there is no room for copies
            return self.fit(first)
        keep(key, kernel=name, card=card_name(), kind=kind, settings={each: found[each] for each in varied})
        return found

    def long_search(self, first: Settings, choices: Choices, described: Sequence[Any]) -> Settings:
        """Kernels with the same choices, dtypes and tiles tend to have one winner, as a model's matrix products do."""
        arrays = {re.sub(r"\[.*]", "", call_kind(each)) for each in tensors_in(described)}  # without their sizes
        constants = [call_kind(each) for each in described if not isinstance(each, torch.Tensor)]
        family = FAMILIES.setdefault(f"{card_name()} | {sorted(arrays)} | {constants} | {choices}", {})
        others = [] if self.function in family else list(family.values())  # at another size, it searches again
        if len(others) > 1 and all(each == others[0] for each in others):
            return self.fit(first_of(choices, others[0]))
        first = first_of(choices, others[-1]) if others else first
        self.compile([first, *neighbours(first, choices)])  # side by side, and not the first alone
        found = self.fastest(self.fit(first), choices)
        if self.has_compared:
            family[self.function] = found
        return found

    def size(self) -> int:
        """The bytes that a launch moves, if it reads or writes each element once."""
        once = {(each.data_ptr(), each.shape, each.stride()): each for each in tensors_in(self.arguments)}
        arrays = [*once.values(), *tensors_in(self.updates or ())]
        return sum(min(each.numel(), span(each)) * each.itemsize for each in arrays if each.numel())

    def fastest(self, best: Settings, choices: Choices) -> Settings:
        trials = [best]
        times = [self.time(best)]

        def try_all(candidates: list[Settings]) -> Settings:
            new = [each for each in candidates if each not in trials]
            self.compile(new)
            trials.extend(new)
            times.extend(self.time(each) * 1.01 for each in new)  # noise alone is no reason to change
            return trials[times.index(min(times))]

        if times[0] < 10:  # most of that is the launch's own
            return best
        if self.size() and is_at_memory_limit(self.size(), times[0]):
            return best
        self.has_compared = True
        for _ in range(self.rounds):
            start = best
            changes = [(name, value) for name, values in choices.items() for value in values]
            try_all(neighbours(start, choices))
            time_with = {(name, value): times[trials.index(start | {name: value})] for name, value in changes}
            gains = [change for change in changes if time_with[change] < times[trials.index(start)]]
            best = try_all([start | dict(sorted(gains, key=time_with.__getitem__, reverse=True))])
            if min(times) > 0.97 * times[trials.index(start)]:  # another round would compile much, and gain less
                break
        return best

    def measure(self, settings: Settings) -> float:
        copies = functools.partial(with_copies, self.arguments, self.updates or (), self.writes)
        return time_launch(functools.partial(self.launch, settings), copies)

    def time(self, settings: Settings) -> float:
        """Settings that fail take for ever."""
        try:
            return self.measure(settings)
        except torch.OutOfMemoryError:
            raise
        except self.errors:
            return math.inf


def neighbours(settings: Settings, choices: Choices) -> list[Settings]:
    """Those that differ in one thing."""
    return [settings | {name: each} for name, values in choices.items() for each in values if each != settings[name]]


def first_of(choices: Choices, winner: Any) -> Settings:
    """A winner's value counts only where it is among the choices, so a wrong one can only cost time."""
    first = {name: values[0] for name, values in choices.items()}
    for name, values in choices.items():
        if name in winner and winner[name] in values:
            first[name] = values[values.index(winner[name])]
    return first


def next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def row_parts(elements: int, rows: int) -> int:
    """Among how many blocks to split an accumulator's rows, so that each part fits the registers."""
    return max(min(next_power_of_two(elements >> 15), rows // 64), 1)


def split(grid: Sequence[int], parts: int) -> tuple[int, int, int]:
    """The grid's last axis counts the parts of each block."""
    x, y, _ = (*grid, 1, 1)[:3]
    return x, y, parts


def in_waves(grid: Sequence[int], waves: int) -> tuple[int, ...]:
    """A larger grid, for a kernel that computes the same on any."""
    return min(grid[0] * waves, max(grid[0], 2**20)), *grid[1:]


def to_operands(value: Any, written: Sequence[torch.Tensor], operands: dict[str, list[Any]]) -> tuple[str, Any]:
    """Adds the value to the op's operands, and returns a literal that says where it went."""
    if value is None or isinstance(value, bool | str):
        return "literal", value
    if isinstance(value, torch.dtype):
        return "dtype", str(value).removeprefix("torch.")
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return kind, [to_operands(each, written, operands) for each in value]
    if isinstance(value, torch.Tensor):
        kind = "written" if any(value is each for each in written) else "read"
    elif isinstance(value, int | torch.SymInt):
        kind = "integers"
    elif isinstance(value, float | torch.SymFloat):
        kind = "floats"
    else:
        raise TypeError(f"a graph cannot pass a {type(value).__name__} to a kernel")
    operands[kind].append(value)
    return kind, None


def from_operands(place: tuple[str, Any], operands: dict[str, Iterator[Any]]) -> Any:
    kind, detail = place
    if kind == "literal":
        return detail
    if kind == "dtype":
        return getattr(torch, detail)
    if kind in operands:
        return next(operands[kind])
    items = [from_operands(each, operands) for each in detail]
    return items if kind == "list" else tuple(items)


def is_tracing() -> bool:
    """Whether a graph is being recorded. In torch 2.11, `is_compiling` leaves out what runs on fake tensors."""
    return torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None


def op_name(verb: str) -> str:
    """An op is named after this module. Another module of that name keeps its own."""
    module = re.sub(r"\W", "_", __name__, flags=re.ASCII)
    names = (f"{verb}_{module}_{number}" for number in itertools.count(1))
    return "kernels::" + next(each for each in names if not hasattr(torch.ops.kernels, each))


def as_launch_op(function: Callable[..., None]) -> Any:
    schema = "(str kernel, str places, Tensor(a!)[] written, Tensor[] read, SymInt[] integers, float[] floats) -> ()"
    return torch.library.custom_op(op_name("launch"), function, mutates_args=["written"], schema=schema)


@as_launch_op
def launch_op(kernel: str, places: str, written: Any, read: Any, integers: Any, floats: Any) -> None:
    operands = {"written": iter(written), "read": iter(read), "integers": iter(integers), "floats": iter(floats)}
    grid, arguments = from_operands(ast.literal_eval(places), operands)
    first = next(tensors_in(arguments))
    stream = torch.cuda.current_stream(first.device) if first.device.type == "cuda" else None
    LAUNCHERS[kernel].run(stream, grid, arguments)


def add_to_graph(kernel: str, grid: Sequence[int], arguments: Sequence[Any], writes: Sequence[Any]) -> None:
    operands: dict[str, list[Any]] = {"written": [], "read": [], "integers": [], "floats": []}
    places = to_operands((tuple(grid), tuple(arguments)), list(tensors_in(writes)), operands)
    launch_op(kernel, str(places), *operands.values())


TABLES_IN_GRAPHS: list[torch.Tensor] = []  # a CUDA graph reads them on every replay


@functools.lru_cache(1024)
def upload(numbers: tuple[object, ...], device: torch.device) -> torch.Tensor:
    return torch.tensor(numbers, device=device)


def table_of(numbers: tuple[object, ...], device: torch.device) -> torch.Tensor:
    table = upload(numbers, device)
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        TABLES_IN_GRAPHS.append(table)
    return table


def list_rows(arrays: Sequence[torch.Tensor]) -> tuple[tuple[int, ...], ...]:
    """The address, shape and strides of each array."""
    if any(each.dtype != arrays[0].dtype or each.dim() != arrays[0].dim() for each in arrays):
        raise TypeError("the arrays of a list or tuple must have one dtype and one rank")
    return tuple((each.data_ptr(), *each.shape, *each.stride()) for each in arrays)


def list_layout(rows: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """For each column: 1 if all its numbers are 1, 16 if all are multiples of 16, and otherwise 0."""
    columns = zip(*rows, strict=True)
    return tuple(1 if set(column) == {1} else 16 * (math.gcd(*column, 16) == 16) for column in columns)


def converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts a value, or each item of a tuple, or each field of a dataclass."""
    if type(value) in (list, tuple):
        return tuple(converted(each, convert) for each in value)
    if not hasattr(value, "__dataclass_fields__"):
        return convert(value)
    value = copy.copy(value)
    for field in value.__dataclass_fields__:
        object.__setattr__(value, field, converted(getattr(value, field), convert))
    return value


Rewrites = dict[str, Callable[[Any], Any]]  # of a kernel, each by the name of the pass that it goes before


def warp_size() -> int:
    return torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size


def shared_memory_room() -> int:
    """The most bytes that a block can have. A ROCm build of torch has another name for that."""
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    return getattr(card, "shared_memory_per_block_optin", 0) or getattr(card, "shared_memory_per_block", 2**16)


def open_sizes(name: str, array: torch.Tensor, fixed: Sequence[int | None]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """A shape whose sizes are symbols unless `fixed`, and its strides. A symbol keeps the factors that vectors need."""
    shape = tuple(array.shape)
    strides = array.stride()
    if sum(size * stride for size, stride in zip(shape, strides, strict=True)) >= 2**31:
        return shape, tuple(map(T.int64, strides))  # TileLang would fold its offsets in 32 bits
    if None not in fixed:
        return shape, strides
    sizes = list(shape)
    steps = list(strides)
    for axis, size in enumerate(shape):
        if size > 1 and fixed[axis] is None:
            sizes[axis] = math.gcd(size, 16) * T.dynamic(f"{name}_size{axis}")
    for inner, outer in itertools.pairwise(sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis]))):
        if strides[outer] == strides[inner] * shape[inner]:
            steps[outer] = steps[inner] * sizes[inner]
    return tuple(sizes), tuple(steps)


def pass_configs(settings: Settings) -> dict[str, Any]:
    return {
        "tirx.disable_vectorize": not settings["vectorize"],
        "tl.disable_vectorize_256": not settings["wide"],
        "tl.disable_warp_specialized": not settings.get("tma"),
        "tl.enable_aggressive_shared_memory_merge": settings.get("reuse", False),
        "arith.z3_rlimit": 10**5 if settings.get("prove") else 1024,  # proofs about run-time divisions take minutes
        # A CUDA build of torch installs older runtime headers beside pip's nvcc.
        # The second flag keeps out of TileLang's cache any kernel whose barriers were not checked.
        "tl.device_compile_flags": ["-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK", "-DBARRIERS_ARE_CHECKED"],
    }


def nodes_in(statement: Any, kind: str) -> list[Any]:
    found: list[Any] = []
    tvm.tirx.stmt_functor.ir_transform(statement, found.append, lambda node: None, [f"tirx.{kind}"])
    return found


def barriers_in(statement: Any) -> list[Any]:
    steps = [each for each in nodes_in(statement, "Evaluate") if isinstance(each.value, tvm.tirx.Call)]
    return [each for each in steps if getattr(each.value.op, "name", "") == "tirx.tvm_storage_sync"]


def threads_kept_out(condition: Any, thread: Any, count: int) -> tuple[set[int], set[int]]:
    """Those that cannot take the first branch of an `if`, and those that cannot take the second."""
    kept_out: tuple[set[int], set[int]] = set(), set()
    if any(each.same_as(thread) for each in tvm.tirx.analysis.undefined_vars(condition)):
        analyzer = tvm.arith.Analyzer()
        for number in range(count):
            known = {thread: tvm.tirx.IntImm(thread.dtype, number)}
            value = analyzer.rewrite_simplify(tvm.tirx.stmt_functor.substitute(condition, known))
            if isinstance(value, tvm.tirx.IntImm):
                kept_out[bool(value.value)].add(number)
            elif not tvm.tirx.analysis.undefined_vars(value):
                raise RuntimeError(f"the threads that reach a barrier cannot be counted: {condition}")
    return kept_out


def check_barrier_counts(kernel: Any) -> None:
    """Each barrier has to wait for just the threads that reach it. Here they are counted one by one, with no prover."""
    axes = [each for each in nodes_in(kernel.body, "AttrStmt") if getattr(each.node, "thread_tag", "") == "threadIdx.x"]
    absent: dict[Any, set[int]] = {each: set() for each in barriers_in(kernel.body)}
    if not (axes and absent):
        return
    thread, count = axes[0].node.var, int(axes[0].value)
    for test in nodes_in(kernel.body, "IfThenElse"):
        branches = [barriers_in(each) if each is not None else [] for each in (test.then_case, test.else_case)]
        if any(branches):
            for barriers, threads in zip(branches, threads_kept_out(test.condition, thread, count), strict=True):
                for barrier in barriers:
                    absent[barrier] |= threads
    for barrier, threads in absent.items():
        awaited = int(barrier.value.args[2]) if len(barrier.value.args) > 2 else count
        if count - len(threads) not in (0, awaited):
            raise RuntimeError(f"a barrier waits for {awaited} threads, and {count - len(threads)} reach it")


def count_barriers(statement: Any) -> int:
    """TileLang puts another before a loop each time that it is asked to. So a run of them there counts as one."""
    barriers = set(barriers_in(statement))
    count = len(barriers)
    for sequence in nodes_in(statement, "SeqStmt"):
        run = 0
        for step in sequence.seq:
            if run and step not in barriers and not isinstance(step, tvm.tirx.IfThenElse):
                count -= run - 1
            run = run + 1 if step in barriers else 0
    return count


def check_barriers(module: Any, scopes: list[str]) -> None:
    """Where a proof runs out, TileLang may miscount a barrier, or move it out of its branch, and then only warns."""
    again = tilelang.transform.ThreadSync(scopes)(module)  # a barrier that was moved is still wanted where it was
    for name, kernel in module.functions.items():
        check_barrier_counts(kernel)
        if count_barriers(again[name].body) > count_barriers(kernel.body):
            raise RuntimeError("a barrier was moved out of the branch that needs it")


def check_room(module: Any) -> None:
    """On AMD's cards, a launch that does not fit fails with no reason given, and spoils the next one."""
    for kernel in module.functions.values():
        needed = int(kernel.attrs.get("dyn_shared_memory_buf", 0))
        if needed > shared_memory_room():
            raise RuntimeError(f"it needs {needed} bytes of shared memory, which is more than the GPU has")


def is_unguarded(kernel: Any) -> bool:
    return "tl.disable_safe_memory_legalize" in kernel.attrs.get("tilelang_pass_configs", {})


def checked_passes(proof_limit: int = 10**6, rewrites: Rewrites | None = None) -> Any:
    """Inside it, proofs get a far higher cap while barriers are placed, and those are then checked."""
    uncapped = contextlib.ExitStack()
    scopes = ["shared", "shared.dyn"]
    last_placed: list[Any] = []  # for AMD, each scope has a pass of its own

    class AroundPass:
        def should_run(self, module: Any, info: Any) -> bool:
            """An offset from a pointer never counts from the end."""
            return info.name != "tl.LegalizeNegativeIndex" or not any(map(is_unguarded, module.functions.values()))

        def run_before_pass(self, module: Any, info: Any) -> None:
            if rewrites and info.name in rewrites:
                for name, kernel in module.functions.items():
                    module[name] = rewrites[info.name](kernel)
            config = {**tvm.transform.PassContext.current().config, "arith.z3_rlimit": proof_limit}
            if info.name == "tl.ThreadSync":
                uncapped.enter_context(tvm.transform.PassContext(config=config))
            elif last_placed:
                with tvm.transform.PassContext(config=config):
                    check_barriers(last_placed.pop(), scopes)

        def run_after_pass(self, module: Any, info: Any) -> None:
            uncapped.close()
            if info.name == "tl.ThreadSync":
                last_placed[:] = [module]
            elif info.name == "tl.LowerDeviceKernelLaunch" and torch.version.hip:
                check_room(module)

    class Tool(instrumentation.PassInstrumentationTool):
        def create_pass_instrument(self) -> Any:
            return tvm.ir.instrument.pass_instrument(AroundPass)()

        def pipeline_scope(self, base_phase: str) -> Any:
            return uncapped  # which then closes if the pass raises

    return instrumentation.compile_pass_instrumentation(tools=[Tool()])


def float8_flags(program: Any) -> list[str]:
    """For AMD, TileLang takes any float8 for the card's own kind: FNUZ on gfx942, and the usual one elsewhere."""
    kinds = set(re.findall(r"float8_e[45]m[23](fnuz)?", program.script()))
    if not kinds:
        return []
    is_gfx942 = torch.cuda.get_device_properties(torch.cuda.current_device()).gcnArchName.startswith("gfx942")
    if "fnuz" in kinds and (len(kinds) > 1 or not is_gfx942):
        raise TypeError("TileLang reads a float8 of the FNUZ kind only on gfx942, and only in a kernel with no other")
    as_gfx90a = ["-U__gfx942__", "-D__gfx90a__"]  # for which the headers convert the usual kind, in software
    return as_gfx90a if is_gfx942 and "fnuz" not in kinds else []


def hip_flags(program: Any) -> list[str]:
    # Left alone, clang unrolls long loops over shared memory and loads all of it at once, which spills.
    return ["-mllvm -amdgpu-unroll-threshold-local=150", *float8_flags(program)]


def try_compile(program: Any, settings: Settings, device: int, rewrites: Rewrites | None = None) -> Any:
    """The compiled kernel, or the error that TileLang raised."""
    try:
        with torch.cuda.device(device), checked_passes(rewrites=rewrites):
            configs = pass_configs(settings)
            configs["tl.device_compile_flags"] += hip_flags(program) if torch.version.hip else []
            return tilelang.compile(program, pass_configs=configs)
    except Exception as error:  # its passes raise every kind
        return error


def simpler(settings: Settings, error: str) -> Settings | None:
    """The settings to try after an error, if there are any left."""
    if "shared memory" in error and "ayout" not in error:
        if settings.get("staged") and settings.get("stages", 0) <= 2:
            return settings | {"staged": False}
        if not settings.get("stages"):  # a loop's tiles can take turns in one place
            return None if settings.get("reuse") else settings | {"tma": False, "reuse": True}
        needed = max(map(int, re.findall(r"\b\d{5,7}\b", error)), default=1)
        room = settings["stages"] * shared_memory_room() // needed
        return settings | {"stages": min(settings["stages"] - 1, room)}
    if "ReduceOp" in error and not settings.get("prove"):  # a reduction across warps needs a longer proof
        return settings | {"prove": True}
    steps: Settings = {"vectorize": False} if re.search("to CUDA type|(call to|function) .make_", error) else {}
    steps |= {"scope": "shared.dyn", "tma": False, "by_tma": False, "stages": 0, "staged": False}
    steps |= {"vectorize": False, "threads": warp_size()}
    return next((settings | {name: value} for name, value in steps.items() if settings.get(name, value) != value), None)


def integers(**values: Any) -> list[Any]:
    for name, value in values.items():
        if type(value) is float and not value.is_integer():
            raise TypeError(f"`{name}` was translated as the `int` that it is marked, and is {value}")
    return list(values.values())


def as_constant(value: Any) -> Any:
    return T.dtype(str(value).removeprefix("torch.")) if isinstance(value, torch.dtype) else value


def is_absent(array: Any) -> bool:
    """A number or None may stand for an array that goes unused."""
    return array is None or isinstance(array, int | float)


def allows_tma(array: Any) -> bool:
    """Bulk copies need contiguous rows, each a multiple of 16 bytes after the last."""
    if is_absent(array):
        return True
    if not 0 < array.dim() <= 5 or not array.numel() or array.stride(-1) != 1:
        return False
    return all(stride and stride * array.itemsize % 16 == 0 for stride in array.stride()[:-1])


def for_product(
    elements: int,
    rows: int = 0,
    bulk: Sequence[Any] = (),
    num_warps: int | None = None,
    num_stages: int | None = None,
    **others: list[Any],
) -> Choices:
    """What is worth timing for accumulators of so many elements and rows. `bulk` are the arrays that TMA may read."""
    choices = dict(others)
    if num_stages and "stages" in choices:
        choices["stages"] = list(dict.fromkeys([num_stages, *choices["stages"][:2]]))
    if torch.version.hip and "stages" in choices:  # AMD's cards have less shared memory
        choices["stages"] = list(dict.fromkeys([min(choices["stages"][0], 2), *choices["stages"]]))
    if rows:
        choices["PARTS"] = [row_parts(elements, rows)]
        elements //= choices["PARTS"][0]
    warp = warp_size()
    few = min(1 << max(elements // 8, warp).bit_length() - 1, 4 * warp)  # T.gemm cannot share a tile among 3 warps
    choices["threads"] = [8 * warp] if elements > 2**14 else [4 * warp, 8 * warp] if elements >= 2**12 else [few]
    if num_warps in (2, 4, 8) and 16 * num_warps * warp <= elements <= 224 * num_warps * warp:  # more would spill
        choices["threads"] = list(dict.fromkeys([num_warps * warp, *choices["threads"]]))
    if bulk and not torch.version.hip and all(map(allows_tma, bulk)):
        choices["tma"] = [True, False]
    if elements >= 2**16:  # that spills anyway
        return {name: values[:1] for name, values in choices.items()}
    return choices


def as_value(array: Any) -> Any:
    """An array, or a list of them, as a compiled kernel takes it."""
    if isinstance(array, list | tuple):
        return table_of(list_rows(array), array[0].device)
    if is_absent(array):
        return None
    return array.detach() if array.dim() else array.detach().view(1)


def layout_of(array: Any) -> Any:
    """Its dtype, its alignment in bytes, and all else that a compiled kernel depends on."""
    if isinstance(array, list | tuple):
        rows = list_rows(array)
        alignment, *columns = list_layout(rows)
        return array[0].dtype, alignment, (len(rows), len(rows[0])), tuple(columns), array[0].get_device()
    if is_absent(array):
        return None
    return array.dtype, math.gcd(array.data_ptr(), 32), array.shape, array.stride(), array.get_device()


def grid_for(grid: Sequence[int], settings: Settings) -> tuple[int, ...]:
    blocks = split(grid, settings["PARTS"]) if "PARTS" in settings else (*grid, 1, 1)[:3]
    return in_waves(blocks, settings.get("waves", 1))


class Unfit(RuntimeError):
    """TileLang rejects a kernel's settings, or its shared memory does not fit the GPU."""


# By factory: each array's sizes so far, the compiled kernels, and the kernel and settings for each call.
SIZES: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


COMPILED: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def build_arguments(factory: Any, arrays: dict[str, Any], constants: Sequence[Any]) -> list[Any]:
    """A size that has changed between calls is left open from then on."""
    sizes = SIZES.setdefault(factory, {})
    layouts = list(map(layout_of, arrays.values()))
    family = repr([constants, [layout and (layout[0], len(layout[2])) for layout in layouts]])
    result: list[Any] = []
    for (name, array), layout in zip(arrays.items(), layouts, strict=True):
        if is_absent(array):
            result += [(), (), T.uint8]
        elif isinstance(array, torch.Tensor):
            tensor = as_value(array)
            pairs = zip(sizes.get((family, name), tensor.shape), tensor.shape, strict=True)
            sizes[family, name] = [size if size == before else None for before, size in pairs]
            result += [*open_sizes(name, tensor, sizes[family, name]), as_constant(tensor.dtype)]
        else:
            dtype, _, table_shape, columns, _ = layout
            result += [table_shape, columns, as_constant(dtype)]
    return [*result, *(converted(each, as_constant) for each in constants)]


class BuildSearch(Search):
    toolkit = "tilelang"
    errors = (Unfit,)

    def __init__(self, factory: Any, built_from: list[Any], grid: Sequence[int], arrays: int, *call: Any) -> None:
        """The call's arguments start with so many arrays."""
        super().__init__(factory, *call)
        self.built_from = built_from
        self.built_text = str(built_from)  # now, since a build renames the symbols that its kernel assigns
        self.grid = grid
        self.arrays = arrays
        self.compiled = COMPILED.setdefault(factory, {})

    def own(self, settings: Settings) -> Settings:
        """Those that the factory takes. The rest are for the compiler, or for the grid."""
        others = ("vectorize", "wide", "tma", "reuse", "prove", "waves")
        return {name: value for name, value in settings.items() if name not in others}

    def key(self, settings: Settings) -> str:
        return str([self.built_text, self.own(settings), pass_configs(settings), torch.cuda.current_device()])

    def build(self, program: Any, settings: Settings, device: int) -> Any:
        return try_compile(program, settings, device)

    def compile(self, trials: list[Settings]) -> None:
        new = {self.key(each): each for each in trials if self.key(each) not in self.compiled}
        try:
            programs = [self.function(*self.built_from, **self.own(each)) for each in new.values()]
        except AssertionError as error:
            raise RuntimeError(f"{self.function.__name__}: an assertion fails: {error}") from error
        devices = [torch.cuda.current_device()] * len(new)
        with ThreadPoolExecutor() as pool:
            kernels = (pool.map if len(new) > 1 else map)(self.build, programs, new.values(), devices)
            self.compiled.update(zip(new, kernels, strict=True))

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        kernel = self.compiled[self.key(settings)]
        if isinstance(kernel, Exception):
            raise Unfit(str(kernel)) from kernel
        try:
            kernel(*map(as_value, arguments[: self.arrays]), *arguments[self.arrays :], *grid_for(self.grid, settings))
        except Exception as error:  # only a launch shows whether its shared memory fits
            if "shared memory" not in str(error):
                raise
            raise Unfit(str(error)) from error

    def first_that_runs(self, first: Settings, run: Callable[[Settings], object]) -> Settings:
        """Where TileLang rejects the settings, it moves to simpler ones."""
        errors = []
        settings: Settings | None = first
        while settings:
            self.compile([settings])
            try:
                run(settings)
            except Unfit as error:
                errors.append(error)
                settings = simpler(settings, str(error))
            else:
                return settings
        message = f"{self.function.__name__}: TileLang cannot build it for these arguments: {errors[0]}"
        raise RuntimeError(message) from errors[0].__cause__

    def launch_best(self, kind: Any, choices: Choices, constants: Sequence[Any]) -> None:
        """Launches the kernel, and keeps it for later calls of this kind."""
        best = self.best(choices, [*self.arguments[: self.arrays], *constants])
        settings = self.first_that_runs(best, lambda each: self.launch(each, self.arguments))
        plans = PLANS[self.function]
        if len(plans) >= 4096:
            plans.clear()
        plans[kind] = self.compiled[self.key(settings)], settings

    def fastest(self, best: Settings, choices: Choices) -> Settings:
        working = self.first_that_runs(best, self.measure)
        return super().fastest(working, {name: each for name, each in choices.items() if working[name] == best[name]})


def with_alignment(choices: Choices, layouts: Sequence[Any]) -> Choices:
    """Vectors, copies that run ahead and TMA need arrays that start on 16 bytes, and the widest vectors 32."""
    alignment = min((layout[1] for layout in layouts if layout), default=32)
    is_wide = alignment == 32 and not torch.version.hip and torch.cuda.get_device_capability()[0] >= 10
    result = choices | {"vectorize": [alignment >= 16], "wide": [is_wide]}
    if alignment < 16:
        result.pop("tma", None)
        if "stages" in result:
            result["stages"] = [0]
    return result


def launch_tuned(
    factory: Callable[..., Any],
    grid: Sequence[int],
    arrays: dict[str, Any],
    choices: Callable[[], Choices],
    scalars: Sequence[Any] = (),
    constants: Sequence[Any] = (),
    writes: Sequence[Any] = (),
    updates: Sequence[Any] | None = (),
) -> None:
    """Launches `factory(shape, strides, dtype, ..., *constants, **settings)`, with the fastest of the choices."""
    # `updates` are the arrays that the kernel both reads and writes, and is None for one that must not run twice.
    layouts = tuple(map(layout_of, arrays.values()))
    key = layouts, repr(constants)
    plans = PLANS.setdefault(factory, {})
    if key in plans:
        kernel, settings = plans[key]
        kernel(*map(as_value, arrays.values()), *scalars, *grid_for(grid, settings))
        return
    built_from = build_arguments(factory, arrays, constants)
    search = BuildSearch(factory, built_from, grid, len(arrays), [*arrays.values(), *scalars], writes, updates)
    search.launch_best(key, with_alignment(choices(), layouts), constants)


def dtype_name(value: Any) -> str | None:
    """The name of a dtype of torch, NumPy or cuTile. None for anything else."""
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if type(value).__name__ == "DType" and hasattr(value, "bitwidth"):
        return value.name.rstrip("_")
    kind = getattr(value, "type", value)
    if isinstance(kind, type) and kind.__module__ in ("numpy", "ml_dtypes"):
        return kind.__name__.rstrip("_")
    return None


def member_name(value: Any) -> str | None:
    """The full name of a member of one of cuTile's enumerations. None for anything else."""
    is_member = type(value).__name__ in ("PaddingMode", "RoundingMode", "MemoryOrder", "MemoryScope")
    return f"{type(value).__name__}.{value.name}" if is_member and isinstance(value, enum.Enum) else None


class Padding(float):
    """A padding mode as a kernel has it: the number to pad with, which compares by the mode's name."""

    name: str

    def __new__(cls, name: str) -> Self:
        numbers = {"NEG_ZERO": "-0.0", "NAN": "nan", "POS_INF": "inf", "NEG_INF": "-inf"}
        self = super().__new__(cls, numbers.get(name.removeprefix("PaddingMode."), "0.0"))
        self.name = name
        return self

    def __eq__(self, other: object) -> bool:
        return float(self) == other if type(other) in (int, float) else self.name == getattr(other, "name", other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


def from_interface(array: Any) -> torch.Tensor:
    """torch rejects read-only arrays and some dtypes, so it is shown writable integers of the same size."""
    given = array.__cuda_array_interface__
    if min(given.get("strides") or [0]) < 0:
        raise ValueError("an array's strides must not be negative")
    code = given["typestr"][1]
    size = int(given["typestr"][2:])
    kinds = {"i": "int", "u": "uint", "f": "float", "V": "bfloat"}
    dtype = torch.bool if code == "b" else getattr(torch, f"{kinds.get(code)}{8 * size}", None)
    if dtype is None or given["typestr"][0] == ">":
        raise TypeError(f"a kernel cannot take an array of type {given['typestr']}")
    shown = given | {"typestr": f"<i{size}" if size > 1 else "|i1", "data": (given["data"][0], False), "stream": None}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=shown, owner=array)).view(dtype)


def as_tensor(array: Any) -> Any:
    """A tensor on the memory of another library's array. Anything else stays as it is."""
    if isinstance(array, torch.Tensor):
        return array
    if not hasattr(array, "__dlpack__"):
        return from_interface(array) if hasattr(array, "__cuda_array_interface__") else array
    if min(getattr(array, "strides", None) or [0]) < 0:
        raise ValueError("an array's strides must not be negative")
    return torch.from_dlpack(array.__dlpack__(stream=-1))  # the launch's own stream orders the work


def as_argument(value: Any) -> Any:
    """Arrays become tensors on the same memory, dtypes torch's, and numbers Python's own."""
    if type(value) in (int, float, bool, type(None)) or isinstance(value, torch.Tensor | torch.SymInt | Padding):
        return value
    if name := dtype_name(value):
        return getattr(torch, name)
    if type(value) in (list, tuple):
        return type(value)(map(as_argument, value))
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if type(value).__module__ == "numpy" and not value.shape:
        return value.item()
    if name := member_name(value):
        return Padding(name) if name.startswith("PaddingMode") else name
    if hasattr(value, "__dataclass_fields__"):
        value = copy.copy(value)
        for field in value.__dataclass_fields__:
            object.__setattr__(value, field, as_argument(getattr(value, field)))
    return as_tensor(value)


def as_stream(stream: Any) -> Any:
    """torch's own stream, or the handle of another library's."""
    if hasattr(stream, "cuda_stream") or type(stream) is torch.Stream:
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    stream = getattr(stream, "ptr", stream)  # CuPy's
    stream = getattr(stream, "handle", stream)  # Numba's
    return int(getattr(stream, "value", stream) or 0)  # a ctypes pointer


PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter, int, float, bool, type(None)}


def frozen(function: Any) -> Any:
    """A copy of a function that sees its globals and closure variables as they are now."""
    cells = tuple(type(cell)(cell.cell_contents) for cell in function.__closure__ or ())
    return type(function)(function.__code__, dict(function.__globals__), None, function.__defaults__, cells)


def specialisation(argument: Any, is_constant: bool) -> Any:
    """What cuTile compiles a kernel for, of one argument."""
    if isinstance(argument, torch.Tensor):
        shape = [(size == 1, size % 16 == 0) for size in argument.shape]
        strides = [(stride == 1, stride * argument.itemsize % 16 == 0) for stride in argument.stride()]
        return argument.dtype, shape, strides, argument.data_ptr() % 16 == 0
    if isinstance(argument, list | tuple):
        items = argument[:1] if isinstance(argument, list) else argument
        return [specialisation(each, is_constant) for each in items]
    return argument if is_constant else type(argument)


def described(value: Any) -> str:
    """A value as text that is the same whichever library's dtype or enumeration it is."""
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(described, value)) + ")"
    if isinstance(value, bool | int | float | str | None):
        return repr(as_argument(value))
    function = getattr(value, "orig_func", value)
    return dtype_name(value) or member_name(value) or getattr(function, "__name__", repr(value))


def launch(stream: Any, grid: Sequence[int], kernel: Any, args: Sequence[Any], **options: Any) -> None:
    kernel(stream, grid, *args)


# ---- End of that support code. ----
