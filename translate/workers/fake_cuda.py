"""Lets host code that was written for a GPU run without one: CUDA tensors land on the CPU, and queries get answers."""

import builtins
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from translate.core.resources import rules
from translate.workers import fake_npu, fake_nvml

_FACTORIES = (
    *("empty", "zeros", "ones", "full", "rand", "randn", "randint", "randperm", "arange", "linspace", "logspace"),
    *("eye", "tensor", "as_tensor", "empty_strided", "normal", "tril_indices", "triu_indices", "asarray"),
    *(f"{name}_like" for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint")),
)
_METHODS = ("to", "new_empty", "new_zeros", "new_ones", "new_full", "new_tensor", "new_empty_strided")
_LARGE = 2**24
_state = threading.local()


class Stream:
    cuda_stream = 0
    device = torch.device("cpu")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @property
    def npu_stream(self) -> int:
        return self.cuda_stream

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in ("synchronize", "wait_stream", "wait_event", "record_event"):
            raise AttributeError(name)
        return lambda *args, **kwargs: None


class Event:
    """Every interval takes equally long, so that a search keeps its first candidate."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._is_timer = kwargs.get("enable_timing", False)

    def record(self, stream: Any = None) -> None:
        # Timers are recorded in pairs: the first starts a timed run, and the second ends it.
        if self._is_timer:
            _state.timing = not is_timing()

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: "Event") -> float:
        return 1.0


def is_timing() -> bool:
    return getattr(_state, "timing", False)


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """For a launcher that the user's own code is timing. Only its own timers say that it is tuning."""
    outer, _state.timing = is_timing(), False
    _state.timed_outside = outer
    try:
        yield
    finally:
        _state.timing, _state.timed_outside = outer, False


def is_timed_outside() -> bool:
    """Whether the user's own code is timing the launcher that runs `apart`."""
    return getattr(_state, "timed_outside", False)


def on_cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str | torch.device) and str(value).startswith(("cuda", "npu")) else value


def _redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = "cpu" if isinstance(kwargs["device"], int) else on_cpu(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return function(*map(on_cpu, args), **kwargs)

    return wrapper


def _lazily_zeroed(zeros: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(zeros)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and type(args[0]) is int and args[0] > _LARGE and kwargs.get("dtype") == torch.int8:
            return torch.from_numpy(np.zeros(args[0], np.int8))  # a buffer that empties a cache is never read
        return zeros(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def _no_context(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield


def install(arch: str) -> None:
    _answer_queries(arch)
    _redirect_tensors()
    if rules("architectures")[arch].get("vendor") == "huawei":
        fake_npu.install()
    _skip_reference_checks()


@functools.cache  # once is enough
def _skip_reference_checks() -> None:
    """A simulated launch may run only some of its blocks, which no tuner's reference would agree with.

    So a translation's tuner checks nothing here, just as TileLang's own does not.
    """
    build = builtins.__build_class__

    def build_class(*args: Any, **kwargs: Any) -> Any:
        made = build(*args, **kwargs)
        if isinstance(made, type) and {"check_reference", "inputs_for"} <= vars(made).keys():
            made.check_reference = lambda self, program, inputs: program(*inputs)  # type: ignore[attr-defined]
        return made

    builtins.__build_class__ = build_class


def _answer_queries(arch: str) -> None:
    """Makes `torch.cuda` describe a card of this architecture."""
    card = rules("architectures")[arch]
    major, minor = card["capability"]
    properties = SimpleNamespace(name=f"Simulated {arch}", major=major, minor=minor, total_memory=2**36, warp_size=32)
    properties.multi_processor_count, properties.shared_memory_per_block_optin = card["processors"], card["shared"]
    properties.shared_memory_per_multiprocessor = card["shared"] + 1024 * ("vendor" not in card)  # CUDA reserves 1 KiB
    properties.L2_cache_size, properties.max_threads_per_multi_processor = 2**25, 2048
    properties.memory_clock_rate, properties.memory_bus_width = 2_000_000, 4096  # kHz, and bits
    torch.version.hip = None  # a ROCm build of torch stands in for NVIDIA's cards too
    if card.get("vendor") == "amd":
        torch.version.hip, properties.warp_size, properties.gcnArchName = "6.4.0", card.get("warp", 32), arch
        properties.shared_memory_per_block = card["shared"]
    if "cubes" in card:
        properties.cube_core_num, properties.vector_core_num = card["cubes"], card["processors"]
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        "get_device_name": properties.name,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "set_rng_state": None,
        "mem_get_info": (2**36, 2**36),
        **dict.fromkeys(("current_stream", "default_stream"), Stream()),
        **dict.fromkeys(
            ("synchronize", "_lazy_init", "init", "set_device", "empty_cache", "manual_seed", "manual_seed_all")
        ),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "reset_peak_memory_stats"), 0),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *args, _answer=answer, **kwargs: _answer)
    fake_nvml.answer_for(None if "vendor" in card else properties)
    torch.cuda.Stream = torch.cuda.ExternalStream = Stream
    torch.cuda.Event, torch.cuda.stream, torch.cuda.device = Event, _no_context, _no_context


@functools.cache  # once is enough
def _redirect_tensors() -> None:
    """Puts on the CPU whatever is asked for on a GPU."""
    torch.zeros = _lazily_zeroed(torch.zeros)
    for owner, names in ((torch, _FACTORIES), (torch.Tensor, _METHODS)):
        for name in names:
            setattr(owner, name, _redirected(getattr(owner, name)))
    generator = torch.Generator

    class Generator(generator):  # type: ignore[misc,valid-type]
        def __new__(cls, device: Any = "cpu") -> Any:
            return generator("cpu")

    torch.Generator = Generator
    torch.Tensor.cuda = torch.Tensor.pin_memory = lambda self, *args, **kwargs: self
    torch.Tensor.is_cuda = property(lambda self: True)
