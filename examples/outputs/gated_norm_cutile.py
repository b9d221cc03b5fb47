# Translated from gated_norm.py (torch) by tile-translate.
# Checked: 13 cases in simulators, and compiled for sm_90.
# Not timed. Results compared with eager torch. Only at shrunken sizes.
"""Plain torch, for the `torch-to-` directions to fuse."""

import ast
import contextlib
import copy
import functools
import hashlib
import inspect
import itertools
import json
import linecache
import math
import os
import re
import statistics
import sys
import tempfile
import threading
import traceback
import types
import uuid
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cuda.tile as ct
import torch
from torch import nn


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


def launcher(writes: Sequence[str]) -> Callable[[Callable[..., None]], Launcher]:
    """`writes` names the arrays that the kernel changes."""
    return functools.partial(Launcher, writes=writes)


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


def is_tracing() -> bool:
    """Whether a graph is being recorded. In torch 2.11, `is_compiling` leaves out what runs on fake tensors."""
    return torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None


def op_name(verb: str) -> str:
    """An op is named after this module. Another module of that name keeps its own."""
    module = re.sub(r"\W", "_", __name__, flags=re.ASCII)
    names = (f"{verb}_{module}_{number}" for number in itertools.count(1))
    return "kernels::" + next(each for each in names if not hasattr(torch.ops.kernels, each))


GRAPH_CALLS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def at_trace_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo calls it as it is, guards its arguments, and takes its result for a constant."""
    # This is torch.compiler.assume_constant_result, less the seconds that it takes to import Dynamo.
    function.__dict__["_dynamo_marked_constant"] = True
    return function


def graph_key(function: Callable[..., Any]) -> str:
    """A graph can hold a string, where it cannot hold a function."""
    key = uuid.uuid4().hex
    GRAPH_CALLS[key] = function
    return key


def call_by_key(key: str, /, *args: Any, **kwargs: Any) -> Any:
    return GRAPH_CALLS[key](*args, **kwargs)


@at_trace_time
def allow_calls_by_key() -> bool:
    torch.compiler.allow_in_graph(call_by_key)
    return True


def add_call_to_graph(key: str, /, *args: Any, **kwargs: Any) -> Any:
    """The function runs on fake tensors, out of Dynamo's sight. Only its arguments are guarded."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor) and type(value) not in (torch.Tensor, torch.nn.Parameter):
            raise ValueError("in a graph, the kernels take no subclass of Tensor but Parameter")
    allow_calls_by_key()
    return call_by_key(key, *args, **kwargs)


def as_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that depends on its arguments alone."""
    key = graph_key(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return add_call_to_graph(key, *args)
        return function(*args)

    return call


def as_check_op(check: Callable[[list[torch.Tensor], int], None]) -> Any:
    """The op raises, or returns True as a tensor. A graph keeps it only if that is used."""

    def run(tensors: list[torch.Tensor], count: int) -> torch.Tensor:
        check(tensors, count)
        return torch.ones((), dtype=torch.bool, device=tensors[0].device)

    schema = "(Tensor[] tensors, int count) -> Tensor"
    op = torch.library.custom_op(op_name(check.__name__.strip("_")), run, mutates_args=(), schema=schema)
    op.register_fake(lambda tensors, count: tensors[0].new_empty((), dtype=torch.bool))
    return op


@as_check_op
def refuse_gradient(gradients: list[torch.Tensor], unused: int) -> None:
    raise RuntimeError(
        "this graph has no backward kernels for a translated call: "
        "it changed an input in place, or its source was translated without --backward"
    )


def note_inputs(ctx: Any, inputs: Sequence[Any]) -> None:
    ctx.inputs = None
    if is_tracing():
        ctx.inputs = [(each.shape, each.dtype) if isinstance(each, torch.Tensor) else (None, None) for each in inputs]


def failing_gradients(ctx: Any, gradients: Sequence[torch.Tensor], message: str) -> tuple[Any, ...]:
    """A compiler traces the backward pass even if it is never run, so there the error has to wait."""
    if ctx.inputs is None or not is_tracing():
        raise RuntimeError(message)
    refusal = refuse_gradient([each for each in gradients if each is not None], 0)
    inputs = zip(ctx.inputs, ctx.needs_input_grad, strict=True)
    return tuple(refusal.to(dtype).expand(shape) if is_needed else None for (shape, dtype), is_needed in inputs)


def forward_only(function: Callable[..., Any]) -> Callable[..., Any]:
    class NoBackward(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            results = function(*inputs)
            note_inputs(ctx, inputs)
            return results

        @staticmethod
        def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[Any, ...]:
            message = f"{function.__name__} has no backward kernels; translate its source with --backward"
            return failing_gradients(ctx, gradients, message)

    def call(*inputs: Any) -> Any:
        needs_autograd = torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0 or is_tracing()
        return NoBackward.apply(*inputs) if needs_autograd else function(*inputs)

    return as_one_call(call)


# ---- End of support code. ----


def swiglu(gate, x):
    return nn.functional.silu(gate) * x


@ct.kernel
def _rms_norm_kernel(
    gate,
    x,
    norm_weight,
    out,
    eps: float,
    TILE_R: ct.Constant[int],
    TILE_I: ct.Constant[int],
    IS_ONE_TILE: ct.Constant[bool],
    ALLOW_TMA: ct.Constant[bool] = False,
):
    # 8: return nn.functional.silu(gate) * x
    # 17: return self.norm(swiglu(gate, x))
    i_tile = ct.bid(0)
    columns = gate.shape[1]
    steps = 1 if IS_ONE_TILE else ct.cdiv(columns, TILE_R)
    total_lanes = ct.zeros((TILE_I, TILE_R), dtype=ct.float32)
    for r_tile in range(steps):
        gate_tile = ct.load(
            gate, index=(i_tile, r_tile), shape=(TILE_I, TILE_R), padding_mode=ct.PaddingMode.ZERO, allow_tma=ALLOW_TMA
        )
        silu = gate_tile * (1.0 / (1.0 + ct.exp(-gate_tile)))
        x_tile = ct.load(
            x, index=(i_tile, r_tile), shape=(TILE_I, TILE_R), padding_mode=ct.PaddingMode.ZERO, allow_tma=ALLOW_TMA
        )
        product = silu * x_tile
        r = r_tile * TILE_R + ct.arange(TILE_R, dtype=ct.int32)
        total_lanes += ct.where((r < columns)[None, :], product * product, 0.0)
    total = ct.sum(total_lanes, axis=1)
    inverse_root = ct.rsqrt(total / columns.astype(ct.float32) + eps)
    for r_tile in range(steps):
        gate_tile = ct.load(
            gate, index=(i_tile, r_tile), shape=(TILE_I, TILE_R), padding_mode=ct.PaddingMode.ZERO, allow_tma=ALLOW_TMA
        )
        silu = gate_tile * (1.0 / (1.0 + ct.exp(-gate_tile)))
        x_tile = ct.load(
            x, index=(i_tile, r_tile), shape=(TILE_I, TILE_R), padding_mode=ct.PaddingMode.ZERO, allow_tma=ALLOW_TMA
        )
        product = silu * x_tile
        norm_weight_tile = ct.load(
            norm_weight, index=(r_tile,), shape=(TILE_R,), padding_mode=ct.PaddingMode.ZERO, allow_tma=ALLOW_TMA
        )
        ct.store(
            out,
            index=(i_tile, r_tile),
            tile=product * inverse_root[:, None] * norm_weight_tile[None, :],
            allow_tma=ALLOW_TMA,
        )


@launcher(writes=["out"])
def rms_norm_kernel(stream, grid, gate, x, norm_weight, out, eps, TILE_R, TILE_I, IS_ONE_TILE):
    launch_tuned(
        stream,
        grid,
        _rms_norm_kernel,
        [gate, x, norm_weight, out, eps, TILE_R, TILE_I, IS_ONE_TILE],
        choices=lambda: for_tiles(TILE_I * TILE_R) | {"ALLOW_TMA": [False, True]},
        constants=[TILE_R, TILE_I, IS_ONE_TILE],
        writes=[out],
    )


@ct.kernel
def _copy_kernel(source, target, TILE: ct.Constant[int]):
    # Packs an input that is strided, and writes back what changes in place.
    rest = ct.bid(0) * TILE + ct.arange(TILE, dtype=ct.int32)
    index_1 = rest % target.shape[1]
    rest = rest // target.shape[1]
    values = ct.gather(source, (rest, index_1))
    ct.scatter(target, (rest, index_1), values.astype(target.dtype))


@launcher(writes=["target"])
def copy_kernel(stream, grid, source, target, TILE):
    launch_tuned(
        stream,
        grid,
        _copy_kernel,
        [source, target, TILE],
        choices=lambda: for_tiles(TILE),
        constants=[TILE],
        writes=[target],
    )


def check_model(self, gate, x):
    expect_layer(self.norm, "torch.nn.RMSNorm")
    expect_code(swiglu, "88565d3c")
    expect(global_hooks(), [])
    expect_unpatched(torch.nn.functional, "silu", "rms_norm")
    expect_no_modes()
    eps = expect_number(self.norm.eps, float)
    device = gpu_of(gate)
    rows, columns = expect_rows(gate, device, torch.float32, [None, None])
    expect_rows(x, device, torch.float32, [rows, columns])
    expect_tensor(self.norm.weight, device, torch.float32, [columns])
    require(x.shape[:-1] == gate.shape[:-1])
    require(eps > 0.0)
    require(rows * columns < 2**31 - 2**16)


@forward_only
def fused_model(gate, x, norm_weight, eps):
    gpu = Gpu(gate.device, copy_kernel, rank=2)
    leading = gate.shape[:-1]
    gate = gpu.folded(gate, 2)
    rows, columns = gate.shape
    x = gpu.folded(x, 2)
    norm_weight = gpu.packed(norm_weight)

    out = gpu.empty([rows, columns], torch.float32)
    TILE_R, TILE_I = Tiles.fit(4096, columns, rows)
    rms_norm_kernel(
        gpu.stream,
        (cdiv(rows, TILE_I),),
        gate,
        x,
        norm_weight,
        out,
        eps,
        TILE_R,
        TILE_I,
        bool(columns <= TILE_R),
    )
    out = gpu.unfolded(out, leading)
    return out


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-6)

    def forward(self, gate, x):
        if choose_variant([check_model], self, gate, x):
            return fused_model(gate, x, self.norm.weight, self.norm.eps)
        return self.norm(swiglu(gate, x))


def get_init_inputs():
    return [512]


def get_inputs():
    return [torch.randn(4096, 512), torch.randn(4096, 512)]


# ---- Support code that only a launch needs. ----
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


def for_tiles(elements: int) -> Choices:
    """The hints worth timing for tiles of so many elements. None leaves a hint to the compiler."""
    blocks = [count for count in (4, 8, 16, 2) if count * elements <= 2**16] or [1]
    return {"occupancy": blocks, "num_worker_warps": [None, 8] if elements > 2**12 else [None]}


@functools.cache  # each copy compiles anew
def with_hints_for(kernel: Any, large_arrays: tuple[int, ...], **hints: Any) -> Any:
    """A copy of the kernel with these hints, and with 64-bit sizes and strides for the arrays at those positions."""
    if not large_arrays:
        return kernel.replace_hints(**hints)
    function = kernel._pyfunc
    other = type(function)(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    names = [function.__code__.co_varnames[position] for position in large_arrays]
    other.__annotations__ = function.__annotations__ | dict.fromkeys(names, ct.IndexedWithInt64)
    return ct.kernel(other, **hints)


class HintSearch(Search):
    toolkit = "cuda.tile"
    errors = (ct.TileError,)

    def __init__(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Any], writes: Any, updates: Any) -> None:
        super().__init__(kernel._pyfunc, arguments, writes, updates)
        self.kernel = kernel
        self.grid = grid

    def is_large(self, value: Any) -> bool:
        """Whether it is an array with a size or a stride that int32 cannot hold, or nearly so."""
        return isinstance(value, torch.Tensor) and max((0, *value.shape, *value.stride())) > 2**31 - 16

    def plan(self, settings: Settings) -> tuple[Any, tuple[int, ...], tuple[Any, ...]]:
        """The kernel with these hints, its grid, and the values of the parameters that no caller passes."""
        large = tuple(position for position, value in enumerate(self.arguments) if self.is_large(value))
        warps = settings["num_worker_warps"]
        hints = {"occupancy": settings.get("occupancy", 1 if warps else 2), "num_worker_warps": warps}
        rest = tuple(value for name, value in settings.items() if name not in hints and name != "waves")
        return with_hints_for(self.kernel, large, **hints), in_waves(self.grid, settings.get("waves", 1)), rest

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        kernel, grid, rest = self.plan(settings)
        ct.launch(torch.cuda.current_stream(), grid, kernel, (*arguments, *rest))


PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()  # by kernel, and then by call


def launch_tuned(
    stream: torch.cuda.Stream,
    grid: Sequence[int],
    kernel: Any,
    arguments: Sequence[Any],
    choices: Callable[[], Choices],
    constants: Sequence[Any] = (),
    sizes: Sequence[int] = (),
    writes: Sequence[Any] = (),
    updates: Sequence[Any] | None = (),
) -> None:
    """`ct.launch`, with the fastest of the choices. Those may depend on the grid, shapes, `constants` and `sizes`."""
    # A choice that is no hint is a further argument.
    # `updates` are the arrays that the kernel both reads and writes, and is None for one that must not run twice.
    arrays = [each for each in arguments if isinstance(each, torch.Tensor)]
    key = *grid, repr(constants), *sizes, *[(each.dtype, each.shape, each.stride()) for each in arrays]
    plans = PLANS.setdefault(kernel, {})
    if key not in plans:
        if len(plans) >= 4096:
            plans.clear()
        search = HintSearch(kernel, grid, arguments, writes, updates)
        plans[key] = search.plan(search.best(choices(), [*arrays, *constants]))
    hinted, blocks, rest = plans[key]
    ct.launch(stream, blocks, hinted, (*arguments, *rest))


@functools.lru_cache(maxsize=8)
def definitions(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)]


def definition(code: types.CodeType) -> Any:
    """A function's syntax tree, or None if it has no source."""
    linecache.checkcache(code.co_filename)
    found = []
    for node in definitions("".join(linecache.getlines(code.co_filename))):
        first = (getattr(node, "decorator_list", None) or [node])[0]
        if first.lineno == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name:
            found.append(node)
    if len(found) > 1:  # lambdas on one line
        places = [(line, column) for line, _, column, end in code.co_positions() if end]
        found = [node for node in found if places and (node.lineno, node.col_offset) < min(places)]
    return max(found, key=lambda node: node.col_offset, default=None)


def outline(node: Any) -> Any:
    """Like `ast.dump`, but the same in every version of Python."""
    if isinstance(node, list):
        return list(map(outline, node))
    if not isinstance(node, ast.AST):
        return node
    fields = {name: outline(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return type(node).__name__, fields


@functools.lru_cache(maxsize=1024)
def fingerprint(code: types.CodeType) -> str:
    """A checksum of a function's parameters and statements. Layout, comments and the docstring do not count."""
    node = definition(code)
    if node is None:
        constants = [each for each in code.co_consts if not isinstance(each, types.CodeType)]
        content = [code.co_code, code.co_names, constants]
    else:
        has_docstring = isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None
        parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        content = [parameters, outline(node.body[1:] if has_docstring else node.body)]
    return format(zlib.crc32(ascii(content).encode()), "08x")


def summary(value: Any) -> Any:
    """What a check compares: plain values as they are, and any other by its name or its class's."""
    kind = type(value)
    if kind in (int, float) and torch.compiler.is_dynamo_compiling():  # it may be symbolic
        return torch.fx.experimental.symbolic_shapes.guard_scalar(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, tuple):
        return tuple(summary(each) for each in value)
    if isinstance(value, list):
        return [summary(each) for each in value]
    if isinstance(value, dict):
        return {summary(key): summary(each) for key, each in value.items()}
    if isinstance(value, torch.Tensor):
        return "Tensor"
    if kind is torch.dtype:
        return str(value)
    if isinstance(value, type):
        return "class " + class_name(value)
    if isinstance(value, types.ModuleType):
        return f"module {value.__name__}"
    if isinstance(value, (types.FunctionType, types.MethodType, types.BuiltinFunctionType)):
        return function_name(unbound(value))
    return class_name(kind)


def unbound(function: Any) -> Any:
    return function.__func__ if isinstance(function, types.MethodType) else function


@at_trace_time
def class_name(kind: type) -> str:
    if kind.__module__.startswith("torch.nn.modules."):
        return f"torch.nn.{kind.__name__}"
    if kind.__module__.startswith("torch."):
        return f"{kind.__module__}.{kind.__name__}"
    return kind.__name__


@at_trace_time
def function_name(function: Any) -> str:
    """With the package that its code is from, which a wrapper cannot copy as it does `__module__`."""
    if hasattr(function, "__globals__"):
        module = function.__globals__.get("__name__", "")
    else:
        module = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    return f"{module.partition('.')[0]}.{getattr(function, '__name__', '')}"


def hooks(layer: torch.nn.Module) -> list[Any]:
    # Dynamo has no guard on an empty table of hooks that is read in the usual way.
    read = super(torch.nn.Module, layer).__getattribute__
    return [
        *read("_forward_pre_hooks").values(),
        *read("_forward_hooks").values(),
        *read("_backward_pre_hooks").values(),
        *read("_backward_hooks").values(),
    ]


def global_hooks() -> list[Any]:
    home = torch.nn.modules.module
    return [
        *home._global_forward_pre_hooks.values(),
        *home._global_forward_hooks.values(),
        *home._global_backward_pre_hooks.values(),
        *home._global_backward_hooks.values(),
    ]


class Unsupported(ValueError):
    """The kernels were not made for this call. In a message, `{}` stands for what the check was given first."""


def require(condition: bool) -> None:
    if not condition:
        raise Unsupported("the kernels need {}")


def mismatch(problem: str) -> Unsupported:
    return Unsupported("{}" + problem)


def is_plainly_equal(value: Any, expected: Any) -> bool:
    kind = type(expected)
    if type(value) is not kind:
        return False
    if kind is tuple or kind is list:
        return len(value) == len(expected) and all(map(is_plainly_equal, value, expected))
    return (expected is None or kind in (int, bool, str) or (kind is float and expected != 0)) and value == expected


def difference(value: Any, expected: Any) -> str:
    """Values are compared by their text, since 1 is not 1.0, 0.0 is not -0.0, and a NaN is a NaN."""
    if is_plainly_equal(value, expected):
        return ""
    found = summary(value)
    return "" if repr(found) == repr(expected) else f" is {found!r}, and the kernels were made for {expected!r}"


def expect(value: Any, expected: Any) -> None:
    if problem := difference(value, expected):
        raise mismatch(problem)


def expect_number(value: Any, kind: type) -> Any:
    """For one that the kernels take at run time."""
    if kind is float and not (type(value) is float and abs(value) < math.inf):
        raise mismatch(" has to be a finite float")
    if kind is int and not (type(value) is int and 0 <= value < 2**30):
        raise mismatch(" has to be an integer from 0 to 2**30")
    return value


@at_trace_time
def has_code(function: Any, expected: str) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and fingerprint(code) == expected


def expect_code(function: Any, expected: str) -> None:
    if not has_code(unbound(function), expected):
        raise mismatch(" is not the function that the kernels were made for")


def expect_unpatched(owner: Any, *names: str) -> None:
    """Checks that these functions are still torch's own."""
    for name in names:
        if function_name(unbound(getattr(owner, name))) != "torch." + name:
            raise mismatch(f".{name} has been replaced, and the kernels were made for torch's own")


def expect_layer(layer: Any, kind: str, /, **settings: Any) -> None:
    """Checks that a call of the layer would run its class's `forward` and nothing else, with these settings."""
    found = class_name(type(layer))
    if found != kind:
        raise mismatch(f" is of class {found}, and the kernels were made for {kind}")
    if hooks(layer):
        raise mismatch(" has hooks, which the kernels would not run")
    if type(layer).__call__ is not torch.nn.Module.__call__:
        raise mismatch(" has a `__call__` of its own, which the kernels would not run")
    forward = layer.forward
    is_own = "forward" not in layer.__dict__ or getattr(forward, "__self__", None) is layer
    if not is_own or (kind.startswith("torch.") and not function_name(unbound(forward)).startswith("torch.")):
        raise mismatch(".forward has been replaced, and the kernels were made for its class's own")
    for name, expected in settings.items():
        if problem := difference(getattr(layer, name), expected):
            raise mismatch(f".{name}{problem}")


@at_trace_time
def is_in_interpreter() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def gpu_of(tensor: Any) -> torch.device:
    if not (isinstance(tensor, torch.Tensor) and (tensor.is_cuda or is_in_interpreter())):
        raise mismatch(" has to be a tensor on a GPU")
    return tensor.device


@at_trace_time
def is_plain_tensor(kind: type) -> bool:
    """Any other subclass may give the source's ops a meaning of its own."""
    traced = torch._subclasses.FakeTensor, torch._subclasses.functional_tensor.FunctionalTensor
    return kind is torch.Tensor or kind is torch.nn.Parameter or kind in traced


def expect_tensor(tensor: Any, device: torch.device, dtype: torch.dtype, shape: Sequence[int | None]) -> Any:
    """Returns its shape. None stands for any size but zero."""
    expect_plain(tensor, device, dtype)
    return expect_shape(tensor.shape, shape)


def expect_rows(tensor: Any, device: torch.device, dtype: torch.dtype, shape: Sequence[int | None]) -> Any:
    """The same, for a tensor that may have any number of leading axes."""
    expect_plain(tensor, device, dtype)
    return expect_shape(folded_shape(tensor.shape, len(shape)), shape)


def folded_shape(shape: Sequence[int], rank: int) -> Sequence[int]:
    if len(shape) in (0, rank):
        return shape
    return [*[1] * (rank - 2), math.prod(shape[:-1]), shape[-1]]


def expect_plain(tensor: Any, device: torch.device, dtype: torch.dtype) -> None:
    if not isinstance(tensor, torch.Tensor) or tensor.device != device:
        raise mismatch(" has to be a tensor on the same GPU as the others")
    if not is_plain_tensor(type(tensor)) or tensor.layout != torch.strided or tensor.is_nested:
        raise mismatch(" has to be a plain, dense tensor")
    if tensor.dtype != dtype:
        raise mismatch(f" has to be {dtype}, and is {tensor.dtype}")


def expect_shape(shape: Sequence[int], wanted: Sequence[int | None]) -> Sequence[int]:
    if not has_shape(shape, wanted):
        if torch.compiler.is_dynamo_compiling():  # it cannot print a size that is symbolic
            raise mismatch(" has another shape than the kernels take")
        raise mismatch(f" has to be {wanted} and not empty, and is {list(shape)}")
    return shape


def has_shape(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    if len(shape) != len(wanted):
        return False
    for size, each in zip(shape, wanted, strict=True):  # noqa: SIM110 (a generator takes twice as long)
        if size == 0 or not (each is None or size == each):
            return False
    return True


def expect_no_modes() -> None:
    """The kernels run none of the source's ops, so a mode cannot change them."""
    if torch._C._len_torch_function_stack():
        for mode in torch.overrides._get_current_function_mode_stack():
            expect_observer(mode, "__torch_function__")
    # Dynamo compiles nothing under a dispatch mode that is not torch's own.
    if not torch.compiler.is_dynamo_compiling() and torch._C._len_torch_dispatch_stack():
        for mode in torch.utils._python_dispatch._get_current_dispatch_mode_stack():
            expect_observer(mode, "__torch_dispatch__")


def expect_observer(mode: Any, handler: str) -> None:
    if not (getattr(mode, "only_observes", False) or is_observer(type(mode), handler)):
        raise Unsupported(
            f"{type(mode).__name__} may change torch's ops, which the kernels do not run "
            "(if it changes none, set its `only_observes` to True)"
        )


@at_trace_time
def is_observer(kind: type, handler: str) -> bool:
    return kind.__module__.startswith("torch.") or passes_ops_on(inspect.unwrap(getattr(kind, handler)).__code__)


@functools.lru_cache(maxsize=64)
def passes_ops_on(code: types.CodeType) -> bool:
    """Whether a mode's handler just returns the op's own result for the arguments that it was given."""
    handler = definition(code)
    if handler is None:
        return False
    op, _, args, kwargs = code.co_varnames[1:5]
    or_empty = kwargs + " or {}"
    results = {f"{op}(*{args}, **{kwargs})", f"{op}(*{args}, **{or_empty})"}
    assignments = [node for node in ast.walk(handler) if isinstance(node, ast.Assign)]
    harmless = {each.targets[0] for each in assignments if ast.unparse(each) == f"{kwargs} = {or_empty}"}
    for each in assignments:
        if ast.unparse(each.value) in results and isinstance(each.targets[0], ast.Name):
            harmless.add(each.targets[0])
            results.add(each.targets[0].id)
    for node in ast.walk(handler):
        if isinstance(node, ast.Return) and ast.unparse(node).removeprefix("return ") not in results:
            return False
        is_target = isinstance(getattr(node, "ctx", None), ast.Store) and node not in harmless
        is_in_place = isinstance(node, ast.Attribute) and re.search("[a-z]_$", node.attr)
        if (is_target or is_in_place) and re.split(r"\W", ast.unparse(node))[0] in (op, args, kwargs, *results):
            return False
    return True


def cdiv(size: int, tile: int) -> int:
    return -(-size // tile)


def padded(size: int, tile: int) -> int:
    return cdiv(size, tile) * tile


def power_above(size: int, most: float = math.inf) -> int:
    """The least power of two that holds `size`. One that is over `most` may be cut short."""
    if not isinstance(size, torch.SymInt):
        return 1 << (size - 1).bit_length()
    power = 1
    while power < most and power < size:  # comparisons leave a graph valid for a range of sizes
        power *= 2
    return power


def remembered(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Working tiles out takes as long as a launch."""

    @functools.lru_cache(1024)
    def known(is_checked: bool, /, *arguments: Any, **options: Any) -> Any:
        return rule(*arguments, **options)

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return known(Tiles.is_checked, *arguments, **options)
        except TypeError:  # a symbolic size has no hash
            return rule(*arguments, **options)

    return call


class Tiles:
    """Picks tile sizes for a call's sizes. Warps and stages are tuned on the first launch."""

    is_checked = False  # a check sets it, so that even short axes span several tiles

    @classmethod
    def covering(cls, size: int, most: int, least: int = 1) -> int:
        return max(min(power_above(size, most) >> cls.is_checked, most), least)

    @classmethod
    @remembered
    def fit(cls, elements: int, *sizes: int) -> tuple[int, ...]:
        """Earlier axes get as much as they can use."""
        tiles: list[int] = []
        for size in sizes:
            tiles.append(cls.covering(size, elements // math.prod(tiles)))
        return tuple(tiles)

    @classmethod
    @remembered
    def product(
        cls,
        m: int,
        n: int,
        k: int,
        batch: int,
        itemsize: int,
        exact: bool = False,
        scatters: bool = False,
        totals: int = 1,
        shares_processor: bool = False,
    ) -> tuple[int, int, int]:
        """`totals` counts its products. With `shares_processor`, one block multiplies while another does the rest."""
        if exact:
            elements = 2**12 if scatters else 2**15 // itemsize
        else:
            elements = 2**14 if scatters or shares_processor else 2**15
        elements //= power_above(totals)
        rows = cls.covering(m, 64 if exact else 128, 16)
        columns = cls.covering(n, min(elements // rows, 512 // itemsize if exact else 256), 16)
        if columns == 256 and padded(n, 256) > padded(n, 128) + n // 16:  # too much of the last tile would be empty
            rows, columns = cls.covering(m, 2 * rows, 16), 128
        while max(rows, columns) > 64 and batch * cdiv(m, rows) * cdiv(n, columns) < 128:
            if rows > columns:
                rows //= 2
            else:
                columns //= 2
        while (
            columns > 16 and m <= 32 and batch * cdiv(n, columns) < 32
        ):  # a few blocks would wait long for their loads
            columns //= 2
        depth = 16 if exact else 128 // itemsize
        if min(rows, columns) <= 32 and not exact:  # it only streams one operand, so it needs many bytes on their way
            rows = min(rows, 64)
            depth *= max(512 // power_above(totals * max(rows, columns) + min(rows, columns)), 1)
        return rows, columns, cls.covering(k, depth, 32 if itemsize == 1 and not exact else 16)

    @classmethod
    @remembered
    def attention(
        cls,
        m: int,
        n: int,
        *widths: int,
        itemsize: int,
        exact: bool = False,
        backward: bool = False,
        banded: bool = False,
    ) -> tuple[int, ...]:
        """A block keeps a tile of `m`, and steps along `n`. One tile covers each of the heads' `widths`."""
        tiles = [max(power_above(each), 16) for each in widths]
        row_bytes = max(tiles) * itemsize * (4 if exact else 1)
        is_tall = row_bytes <= 128 and not (backward or banded) and padded(m, 128) <= padded(m, 64) + m // 16
        rows = 128 if is_tall else 64 if row_bytes <= 1024 else 32
        steps = 64 if row_bytes <= 256 else 32 if row_bytes <= (512 if backward else 1024) else 16
        return cls.covering(m, rows, 16), cls.covering(n, steps, 16), *tiles

    @classmethod
    def whole_rows(cls, rows: int, length: int) -> tuple[int, int]:
        return cls.covering(rows, max(4096 // power_above(length), 1)), power_above(length)

    @classmethod
    def parts(cls, blocks: int, steps: int) -> int:
        """Into how many shares to split a long reduction that would leave the GPU idle."""
        return 3 if cls.is_checked else max(min(1024 // max(blocks, 1), steps), 1)


@functools.cache
def processor_count(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count


class Gpu:
    """Allocates, and moves tensors to and from the packed form that the kernels take."""

    def __init__(self, device: torch.device, copy_kernel: Callable[..., None] | None = None, rank: int = 1) -> None:
        self.device = device
        self.copy_kernel = copy_kernel
        self.rank = rank
        self.is_interpreted = getattr(device, "type", "") == "cpu" and is_in_interpreter()
        self.is_traced = is_tracing()
        self._stream = None

    @property
    def stream(self) -> Any:
        if self._stream is None and not (self.is_interpreted or self.is_traced):
            self._stream = torch.cuda.current_stream(self.device.index)
        return self._stream

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def resident(self, blocks: int, per_processor: int) -> int:
        """The grid of a kernel whose blocks take one tile after another."""
        processors = 3 if self.is_interpreted or Tiles.is_checked else processor_count(self.device)
        return torch.sym_min(blocks, per_processor * processors)

    def seed(self) -> torch.Tensor:
        if self.is_traced:  # a compiler knows that this op has to run each time
            return torch.randint(2**31 - 1, [2], dtype=torch.int32, device=self.device)
        return self.empty([2], torch.int32).random_()

    def gradient(self, gradient: torch.Tensor | None, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        """It is None if its result was not used. Autograd has checked its shape, dtype and device."""
        if gradient is None:
            return torch.zeros(shape, dtype=dtype, device=self.device)
        if not is_plain_tensor(type(gradient)) or gradient.layout != torch.strided:
            raise ValueError(f"the backward kernels take plain, dense gradients, and got a {type(gradient).__name__}")
        return self.folded(gradient, len(shape))

    def folded(self, tensor: torch.Tensor, rank: int) -> torch.Tensor:
        """Packed, and with its leading axes made one if it has another rank."""
        tensor = self.packed(tensor)
        return tensor if tensor.dim() == rank else tensor.view(folded_shape(tensor.shape, rank))

    def unfolded(self, tensor: torch.Tensor, leading: Sequence[int]) -> torch.Tensor:
        if tensor.dim() == len(leading) + 1:
            return tensor
        return tensor.view(*leading, tensor.shape[-1]).detach()  # autograd allows no write into a function's view

    def packed(self, tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.resolve_neg() if tensor.is_neg() else tensor
        if tensor.is_contiguous():
            return tensor
        return self.copy(tensor, self.empty(tensor.shape, tensor.dtype))

    def call(self, op: Callable[..., Any], /, *arguments: Any, **options: Any) -> list[Any]:
        """Runs one of torch's own ops. What autocast does to its inputs has been done."""
        with torch.autocast("cuda", enabled=False) if torch.is_autocast_enabled() else contextlib.nullcontext():
            results = op(*arguments, **options)
        return list(results) if isinstance(results, tuple | list) else [results]

    def writable(self, tensor: torch.Tensor) -> torch.Tensor:
        """For kernels to change. A graph could not follow their writes through windows on an input."""
        return tensor.clone(memory_format=torch.contiguous_format) if self.is_traced else self.packed(tensor)

    def unsaved(self, tensor: torch.Tensor) -> torch.Tensor:
        """For a backward pass to write over: the saved tensor itself, unless another pass may need it."""
        if self.is_traced:
            return tensor.clone()
        if torch._C._autograd._get_current_graph_task_keep_graph():
            return self.copy(tensor, self.empty(tensor.shape, tensor.dtype))
        return tensor

    def reshape(self, tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        if self.is_traced:  # a tracer would record the view that fails
            return tensor.reshape(shape)
        try:
            return tensor.view(shape)
        except (RuntimeError, ValueError):  # its strides allow no such view
            return self.packed(tensor).view(shape)

    def write_back(self, tensor: torch.Tensor, values: torch.Tensor) -> None:
        if self.is_traced:  # a compiler ends with such a copy anyway
            tensor.copy_(values)
        else:
            torch.autograd.graph.increment_version(tensor if values is tensor else self.copy(values, tensor))

    def copy(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        # The kernel has 32 bits and so many axes, and does not know of a view that negates its memory.
        if source.numel() >= 2**31 - 1024 or source.dim() > self.rank or target.is_neg():
            return target.copy_(source)
        leading = (None,) * (self.rank - source.dim())
        assert self.copy_kernel  # a file that has none takes only contiguous tensors
        self.copy_kernel(self.stream, (cdiv(source.numel(), 1024),), source[leading], target[leading], 1024)
        return target


HAVE_WARNED: set[str] = set()


class FallbackWarning(UserWarning):
    """A call ran in torch, since the kernels were not made for it."""


def choose_variant(checks: Sequence[Callable[..., None]], *arguments: Any) -> Any:
    """The first of the checks that the call passes, or None."""
    for check in checks:
        try:
            check(*arguments)
        except Exception:  # a check changes nothing, so whatever stops it only rules its variant out
            continue
        return check
    tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
    is_empty_batch = len(tensors) > 0 and not tensors[0].is_nested and tensors[0].numel() == 0
    if not is_empty_batch and has_to_report(checks[0].__name__):
        report_fallback(checks[0].__name__, "; ".join([objection(check, arguments) for check in checks]))
    return None


def objection(check: Callable[..., None], arguments: Sequence[Any]) -> str:
    """Why the call does not pass the check, or nothing if it does."""
    try:
        check(*arguments)
    except Exception as error:
        if torch.compiler.is_dynamo_compiling():
            return error.args[0] if isinstance(error, Unsupported) else "a check failed"
        return cause_of(error)
    return ""


def cause_of(error: Exception) -> str:
    """With the text of what was checked, and the values of the numbers in that."""
    problem = str(error) if isinstance(error, Unsupported) else f"`{{}}` fails with {error!r}"
    frame, line = list(traceback.walk_tb(error.__traceback__))[1]  # the check's own
    function = definition(frame.f_code)
    statement = next((each for each in function.body if each.lineno == line), None) if function else None
    given = getattr(getattr(statement, "value", None), "args", None)
    if not given or "{}" not in problem:
        return problem.replace("{}", "a setting", 1)
    names = dict.fromkeys(node.id for node in ast.walk(given[0]) if isinstance(node, ast.Name))
    numbers = [f"{name} = {frame.f_locals[name]}" for name in names if type(frame.f_locals.get(name)) in (int, float)]
    is_condition = numbers and not isinstance(given[0], ast.Name)
    values = f", and here {', '.join(numbers)}" if is_condition else ""
    return problem.replace("{}", full_path(given[0], function), 1) + values


def full_path(checked: ast.expr, check: Any) -> str:
    """With the paths of the layers that the check has named."""
    named = [node for node in ast.walk(check) if isinstance(node, ast.NamedExpr)]
    text = ast.unparse(checked.value if isinstance(checked, ast.NamedExpr) else checked)
    for node in reversed(named):
        text = re.sub(rf"(?<![\w.]){node.target.id}\b", ast.unparse(node.value), text)
    return text


def is_strict() -> bool:
    return os.environ.get("TILE_TRANSLATE_STRICT", "0") not in ("", "0")


@at_trace_time
def has_to_report(name: str) -> bool:
    return name not in HAVE_WARNED or is_strict()


@at_trace_time
def report_fallback(name: str, causes: str) -> bool:
    causes = causes.replace("{}", "an input or a setting")
    advice = "To support this call, translate the source again with it as one more --example."
    if is_strict():
        raise Unsupported(f"{causes}. {advice}")
    HAVE_WARNED.add(name)
    warnings.warn(f"the kernels do not serve this call, so torch runs it: {causes}. {advice}", FallbackWarning, 3)
    return True


# ---- End of that support code. ----
