# Translated from vector_add.py (cuTile) by tile-translate.
# Checked: 26 cases in simulators, and compiled for sm_90.
# Not timed. Host code not run.
"""Adds two vectors, one tile to a block."""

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
import operator
import os
import re
import statistics
import sys
import tempfile
import textwrap
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import torch
import triton
import triton.language as tl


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


Choices = dict[str, list[Any]]  # the values of each setting, the likeliest first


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


def configs(**choices: list[Any]) -> list[triton.Config]:
    """Every combination of these values."""
    options = {"sanitize_overflow": False}  # integers wrap
    if not torch.version.hip:
        options["enable_reflect_ftz"] = False  # or the math functions would take subnormals for zero
    result = []
    for values in itertools.product(*choices.values()):
        settings = dict(zip(choices, values, strict=True))
        warps = settings.pop("num_warps")
        stages = settings.pop("num_stages", 1)
        result.append(triton.Config(settings | options, num_warps=warps, num_stages=stages))
    return result


def search(
    kernel: Callable[[], Any],
    prefer: Callable[[Any], Choices],
    writes: Sequence[str] = (),
    updates: Sequence[str] | None = (),
) -> dict[str, Any]:
    """Hooks with which `triton.autotune` keeps its winners on disk, and repeats no update of the caller's arrays."""
    # `prefer` orders and narrows the configurations for a call. `updates` names the arrays that the kernel both reads
    # and writes, and is None for a kernel that must not run twice.

    def prune(configs: list[triton.Config], named: dict[str, Any], **keywords: Any) -> list[triton.Config]:
        if keywords.pop("warmup", True):
            return configs
        grid = keywords.pop("grid")
        return [ConfigSearch(kernel(), grid, named | keywords, writes, updates).winner(configs, prefer)]

    def skip_timing(launch: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        return [0.0] * len(quantiles)  # only the winner is left

    def skip_run(named: dict[str, Any], reset_only: bool = False) -> None:
        if not reset_only:  # another timer has taken that one's place, and would run on the caller's arrays
            raise triton.OutOfResources(0, 0, "timing")

    return {"prune_configs_by": {"early_config_prune": prune}, "do_bench": skip_timing, "pre_hook": skip_run}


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


# ---- End of support code. ----


@triton.autotune(
    configs(num_warps=[1, 2, 4, 8, 16, 32]),
    key=["size_class", "TILE"],
    **search(lambda: _add_kernel, prefer=lambda p: for_tiles(p.TILE), writes=["out"]),
)
@triton.jit(do_not_specialize=["size_class"])
def _add_kernel(
    a,
    a_shape,
    a_stride,
    b,
    b_shape,
    b_stride,
    out,
    out_shape,
    out_stride,
    TILE: tl.constexpr,
    HINTS: tl.constexpr = None,
    size_class=0,
):
    if HINTS is not None:  # for offsets past 2**31, and sizes that only 4 or 8 divides
        a_shape, a_stride = hinted(a_shape, a_stride, HINTS[0])
        b_shape, b_stride = hinted(b_shape, b_stride, HINTS[1])
        out_shape, out_stride = hinted(out_shape, out_stride, HINTS[2])
    block = tl.program_id(0)
    # The last tile may hang over the end: its load is padded and its store clipped.
    offs = block * TILE + tl.arange(0, TILE)
    x = tl.load(a + offs * a_stride[0], mask=offs < a_shape[0], other=0.0)
    y = tl.load(b + offs * b_stride[0], mask=offs < b_shape[0], other=0.0)
    tl.store(out + offs * out_stride[0], x + y, mask=offs < out_shape[0])


@launcher(writes=["out"])
def add_kernel(stream, grid, a, b, out, TILE):
    _add_kernel[grid](*strided(a, b, out), *constants(TILE), **traits(a, b, out))


def add(a, b):
    out = torch.empty_like(a)
    launch(torch.cuda.current_stream(), (triton.cdiv(a.numel(), 1024),), add_kernel, (a, b, out, 1024))
    return out


# ---- Support code that only a launch needs. ----
@triton.jit
def hinted(shape, strides, hints: tl.constexpr):
    """`hints` starts with 32 or 64, the bits that offsets need. Its other digits divide the sizes and the strides."""
    sizes = ()
    steps = ()
    for axis in tl.static_range(len(shape)):
        step = tl.cast(strides[axis], tl.int64) if digit(hints, 0) == 6 else strides[axis]
        sizes += (as_multiple(shape[axis], digit(hints, 2 + axis)),)
        steps += (as_multiple(step, digit(hints, 2 + len(shape) + axis)),)
    return sizes, steps


@triton.constexpr_function
def digit(number, position):
    return int(str(number)[position])


@triton.jit
def as_multiple(number, divisor: tl.constexpr):
    return number if divisor == 1 else number // divisor * divisor


LOCKS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def stream_handle(stream: Any) -> int:
    """0 is the default stream."""
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream
    if type(stream) is torch.Stream:
        stream = torch.cuda.Stream(stream_id=stream.stream_id, device_index=stream.device_index, device_type=1)
        return stream.cuda_stream
    return 0 if stream in (None, 1) else int(stream)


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


def likeness(grid: Sequence[int], arguments: Sequence[Any]) -> tuple[Any, ...] | None:
    """All that a launch depends on, but for the addresses. None if it has more than arrays and numbers."""
    key: list[Any] = [tuple(grid)]
    for each in arguments:
        if type(each) is int:
            key.append(each)
        elif isinstance(each, torch.Tensor):
            key += each.shape, each.stride(), each.dtype, each.data_ptr() % 16, each.get_device()
        elif type(each) in (float, bool, type(None)):
            key.append(repr(each))  # 1 is not 1.0, and 0.0 is not -0.0
        else:
            return None
    return tuple(key)


def lock_of(function: Callable[..., None]) -> Any:
    """A kernel's tuner keeps the arguments of its call, so threads have to take turns at its launch function."""
    return LOCKS.get(function) or LOCKS.setdefault(function, threading.RLock())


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


def strided(*arrays: Any) -> list[Any]:
    """A kernel takes each array with its shape and its strides. A number or None may stand for one that goes unused."""
    result: list[Any] = []
    for array in arrays:
        result += (array, tuple(array.shape), array.stride()) if isinstance(array, torch.Tensor) else (array, (), ())
    return result


def listed(arrays: Sequence[torch.Tensor] | None) -> tuple[Any, Any, Any]:
    """A kernel takes a list as its first array, a table of its length and its arrays, and that table's layout."""
    if arrays is None:
        return None, None, None
    rows = list_rows(arrays)
    first = arrays[0].detach()
    first.members = list(arrays)  # tuning may have to copy them
    numbers = (len(rows), *(number for row in rows for number in row))
    return first, table_of(numbers, first.device), list_layout(rows)


class WholeFloat(float):
    """Triton's cache would take 1.0 for 1 and -0.0 for 0.0, and run the other one's kernel."""

    def __hash__(self) -> int:
        return hash(repr(self))


def as_constant(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        name = str(value).removeprefix("torch.")
        return getattr(tl, {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}.get(name, name))
    return WholeFloat(value) if type(value) is float and value.is_integer() else value


def constants(*values: Any) -> list[Any]:
    return [value if type(value) is int else converted(value, as_constant) for value in values]


def divisor(number: int) -> int:
    """Where it is one that allows vectors, and that Triton does not find itself."""
    return math.gcd(number, 16) if math.gcd(number, 16) in (4, 8) else 1


@functools.lru_cache(4096)
def traits_of(layouts: tuple[Any, ...], others: tuple[Any, ...]) -> dict[str, Any]:
    is_wide = any(sum(map(operator.mul, shape, strides)) >= 2**31 for shape, strides, _, _ in layouts)
    is_hinted = is_wide
    hints = []
    marks = list(others)
    for shape, strides, misalignment, device in layouts:
        has_vectors = 1 in strides and not misalignment
        row_lengths = [size if stride == 1 else 1 for size, stride in zip(shape, strides, strict=True)]
        divisors = [divisor(number) if has_vectors else 1 for number in (*row_lengths, *strides)]
        hints.append(int("".join(map(str, [64 if is_wide else 32, *divisors]))))
        is_hinted |= max(divisors, default=1) > 1
        marks += [math.prod(shape).bit_length(), misalignment, device]
        marks += [0 if number == 1 else math.gcd(number, 16) for number in (*shape, *strides)]
    return {"size_class": hash(tuple(marks)) % 2**31, "HINTS": tuple(hints) if is_hinted else None}


def traits(*arrays: Any, others: Sequence[Any] = ()) -> dict[str, Any]:
    """The kernel's `HINTS` for these arrays, and a `size_class` that is equal where one configuration will do."""
    # `others` are its lists of arrays, and its integers.
    layouts = [
        (each.shape, each.stride(), each.data_ptr() % 16, each.get_device())
        if isinstance(each, torch.Tensor)
        else ((), (), 0, 0)
        for each in arrays
    ]
    marks = [
        each[0].numel().bit_length() if isinstance(each, list | tuple) else (each or 0) % 16 == 0 for each in others
    ]
    if getattr(THIS_THREAD, "is_paused", False):  # Triton's tuner would keep the first choices for good
        marks.append(-1)
    return traits_of(tuple(layouts), tuple(marks))


def warp_size() -> int:
    """64 on AMD's Instinct cards."""
    if torch.version.hip and torch.cuda.is_available():
        return torch.cuda.get_device_properties(torch.cuda.current_device()).warp_size
    return 32


def for_tiles(elements: int, threads: int = 0, stages: int | None = None) -> Choices:
    """What is worth timing for tiles of so many elements. The source's own threads and stages come first."""
    warp = warp_size()
    warps = min(next_power_of_two(elements // (32 * warp)), 16)
    others = [count for count in (2 * warps, 4 * warps, warps // 2) if 1 <= count <= min(elements, 1024) // warp]
    hinted = [warps_for(max(threads, min(elements // 64, 512)))] if threads and others else []
    choices = {"num_warps": [*hinted, warps, *others]}
    return choices if stages is None else choices | {"num_stages": [stages or 1, 1, 3]}


def warps_for(threads: int) -> int:
    return min(next_power_of_two(threads // 64 + 1), 16)


def has_tma() -> bool:
    return not (triton.knobs.runtime.interpret or torch.version.hip) and torch.cuda.get_device_capability()[0] >= 9


class ConfigSearch(Search):
    toolkit = "triton"
    rounds = 2
    errors = (RuntimeError, triton.TritonError)

    def __init__(self, kernel: Any, grid: Any, named: dict[str, Any], writes: Sequence[str], updates: Any) -> None:
        named = {name: getattr(value, "members", value) for name, value in named.items()}
        may_repeat = updates is not None and not triton.knobs.runtime.interpret  # the interpreter is not worth timing
        updated = [named[name] for name in updates] if may_repeat else None
        super().__init__(kernel.base_fn, list(named.values()), [named[name] for name in writes], updated)
        self.kernel = kernel
        self.grid = grid
        self.named = named
        self.options: list[tuple[Settings, triton.Config]] = []

    def winner(self, configs: list[triton.Config], prefer: Callable[[Any], Choices]) -> triton.Config:
        """Where the list holds every combination of its values, one setting is varied at a time. Else all are timed."""
        rows = [config.all_kwargs() for config in configs]
        choices = {name: list(dict.fromkeys(row.get(name) for row in rows)) for name in rows[0]}
        is_uniform = all(row.keys() == choices.keys() for row in rows)
        if is_uniform and math.prod(map(len, choices.values())) == len(set(map(str, rows))):
            self.options = list(zip(rows, configs, strict=True))
            preferred = prefer(SimpleNamespace(**rows[0] | self.named)) | ({} if has_tma() else {"USE_TMA": [False]})
            for name in preferred.keys() & choices.keys():
                values = [each for each in dict.fromkeys(preferred[name]) if each in choices[name]]
                choices[name] = values or choices[name]
        else:
            self.options = [({"config": str(config)}, config) for config in configs]
            choices = {"config": list(map(str, configs))}
        arrays = [each for each in self.arguments if isinstance(each, torch.Tensor | list)]
        keys = [self.named.get(name) for name in self.kernel.keys if name != "size_class"]
        return self.config_of(self.best(choices, arrays + keys))

    def config_of(self, settings: Settings) -> triton.Config:
        return next(config for row, config in self.options if row == settings)

    def simpler(self, settings: Settings) -> Iterator[Settings]:
        """Fewer stages first. Bulk copies each hold shared memory of their own."""
        rows = [row for row, _ in self.options]
        if "config" in settings:
            yield from [settings, *rows]
            return
        for form in [settings, settings | {"USE_TMA": False}]:
            trials = [form | {"num_stages": stages} for stages in range(settings["num_stages"], 0, -1)]
            yield from (each for each in trials if each in rows)

    def fit(self, settings: Settings) -> Settings:
        if triton.knobs.runtime.interpret:
            return settings
        for trial in self.simpler(settings):
            with contextlib.suppress(triton.OutOfResources):
                self.kernel.fn[(0,)](**self.keywords(trial, self.arguments))  # an empty grid only loads the kernel
                return trial
        raise RuntimeError(f"{self.function.__name__}: these tiles need more shared memory than the GPU has")

    def compile(self, trials: list[Settings]) -> None:
        device = triton.runtime.driver.active.get_current_device()  # the driver has to load before the threads start

        def warm_up(keywords: dict[str, Any]) -> None:
            with torch.cuda.device(device), contextlib.suppress(*self.errors):
                self.kernel.fn.warmup(grid=(1,), **keywords)

        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, [self.keywords(each, self.arguments) for each in trials]))

    def launch(self, settings: Settings, arguments: Sequence[Any]) -> None:
        self.kernel.fn[self.grid](**self.keywords(settings, arguments))

    def keywords(self, settings: Settings, arguments: Sequence[Any]) -> dict[str, Any]:
        values = list(arguments)
        for position, value in enumerate(arguments):
            if isinstance(value, list):
                values[position : position + 3] = listed(value)
        config = self.config_of(settings)
        keywords = dict(zip(self.named, values, strict=True)) | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(keywords)
        return keywords


def current_handle(device: int) -> int:
    if triton.knobs.runtime.interpret:  # that needs no driver
        return torch.cuda.current_stream(device).cuda_stream
    return triton.runtime.driver.active.get_current_stream(device)


# For each launch function, by what its arguments are like: a function that repeats that launch, if there is one yet.
PLANS: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def took_shortcut(function: Callable[..., None], stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> bool:
    """A call that has come twice, with the same numbers and layouts, goes straight to its compiled kernel."""
    key = likeness(grid, arguments)
    plans = PLANS.get(function) or PLANS.setdefault(function, {})
    plan = plans.get(key, False)
    if plan:
        return plan(stream_handle(stream), arguments)
    if key and plan is None:
        with lock_of(function):
            plans[key] = on_stream(stream, device_of(arguments), recorded_launch, function, tuple(grid), arguments)
        return True
    if len(plans) > 1000:  # as lengths that keep growing leave behind
        plans.clear()
    plans.setdefault(key)
    return False


def launched_by(function: Callable[..., None]) -> Any:
    """The kernel that it launches, unless it does anything else. An edit of yours then runs on every call."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):
        return None
    used = inspect.getclosurevars(function)
    converters = "strided", "shaped", "constants", "scalars", "traits"
    names = {**used.globals, **used.nonlocals, **used.builtins, **dict.fromkeys(used.unbound)}
    others = [each for name, each in names.items() if name.strip("_") not in converters]
    is_one_call = [type(each) for each in getattr(definition, "body", ())] == [ast.Expr]
    kernel = others[0] if is_one_call and len(others) == 1 else None
    is_tuned = isinstance(kernel, triton.runtime.Autotuner) and not any(each.pre_hook for each in kernel.configs)
    return kernel if is_tuned and not triton.knobs.runtime.interpret else None


def recorded_launch(stream: Any, function: Callable[..., None], grid: tuple[int, ...], arguments: Sequence[Any]) -> Any:
    """Launches, and returns a function that does so again for other arguments like these, or else False."""
    jitted = launched_by(function)
    while jitted is not None and not isinstance(jitted, triton.JITFunction):
        jitted = jitted.fn
    if jitted is None or jitted.pre_run_hooks:
        function(stream, grid, *arguments)
        return False
    calls: dict[int, Any] = {}  # the latest of each thread, with what the decorators have added

    def watch(*values: Any, **keywords: Any) -> None:
        calls[threading.get_ident()] = values, keywords

    jitted.add_pre_run_hook(watch)
    try:
        function(stream, grid, *arguments)
    finally:
        jitted.pre_run_hooks.remove(watch)
    values, keywords = calls[threading.get_ident()]
    compiled = jitted.warmup(*values, grid=grid, **keywords)
    rest = [keywords.get(each.name, each.default) for each in jitted.params[len(values) :]]
    return repeating(compiled[(*grid, 1, 1)[:3]], [*values, *rest], arguments)


def repeating(run: Callable[..., None], values: list[Any], arguments: Sequence[Any]) -> Any:
    """It keeps no tensor, so each has to be just one of the arguments."""
    sources = []
    for at, value in enumerate(values):
        tensor = getattr(value, "base", value)  # a TMA descriptor has one
        if isinstance(tensor, torch.Tensor):
            places = [place for place, each in enumerate(arguments) if each is tensor]
            if len(places) != 1:
                return False
            sources.append((at, places[0], type(value), value is not tensor and vars(value) | {"base": None}))
            values[at] = None

    device = torch.cuda.current_device()

    def repeat(stream: int, arguments: Sequence[Any]) -> bool:
        if torch.cuda.current_device() != device:  # a compiled kernel belongs to one
            return False
        given = list(values)
        for at, place, kind, fields in sources:
            given[at] = arguments[place]
            if fields:
                given[at] = object.__new__(kind)  # the descriptor's checks have passed for a tensor like this one
                vars(given[at]).update(fields, base=arguments[place])
        run(*given, stream=stream)
        return True

    return repeat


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


def launch(stream: Any, grid: Sequence[int], kernel: Any, args: Sequence[Any], **options: Any) -> None:
    kernel(stream, grid, *args)


# ---- End of that support code. ----
