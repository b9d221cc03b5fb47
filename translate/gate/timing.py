"""Times a call on the GPU."""

import json
import math
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

KernelTime = dict[str, Any]
_PROFILED_CALLS = 5
_MOST_FILLS = 48  # a few milliseconds
_DEVICE_WORK = ("kernel", "gpu_memcpy", "gpu_memset")  # as the profiler's trace calls it


class _Start:
    """Puts the GPU into the same state before each run."""

    def __init__(self, arguments: Iterable[Any] = ()) -> None:
        # An integer tensor may be a counter or a lock, which every run has to find as the first did.
        tensors = (each for each in arguments if isinstance(each, torch.Tensor))
        self._counters = [
            (each, each.clone()) for each in tensors if not each.is_floating_point() and each.is_contiguous()
        ]
        self._cache = torch.empty(2**28, dtype=torch.int8, device="cuda")

    def __call__(self, fills: int = 1) -> None:
        """Each fill empties L2, and keeps the GPU busy for a while."""
        for tensor, saved in self._counters:
            tensor.copy_(saved)
        for _ in range(fills):
            self._cache.zero_()


def measure(call: Callable[[], Any], arguments: Iterable[Any], runs: int) -> tuple[list[float], float]:
    """Microseconds on the device for each run, with L2 emptied; and on the host, for one call.

    Time in which the GPU waits for the host is no time of the kernels', so the call is queued behind other work.
    """
    prepare = _Start(arguments)
    device: list[float] = []
    host: list[float] = []
    fills = 3
    while len(device) < runs:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        prepare(fills)
        start.record()
        began = time.perf_counter()
        call()
        host_us = 1e6 * (time.perf_counter() - began)
        end.record()
        if not start.query():
            host.append(host_us)
            device.append(_between(start, end))
        elif fills < _MOST_FILLS:
            fills *= 2
        else:  # it waits for the GPU, or takes long on the host, so only a trace can leave the gaps out
            return _traced_runs(call, prepare, runs)
    return device, statistics.median(host)


def _between(start: torch.cuda.Event, end: torch.cuda.Event) -> float:
    end.synchronize()
    finished = time.perf_counter()
    torch.cuda.synchronize()
    # Work on another stream escapes the events, and shows here.
    escaped = 1e6 * (time.perf_counter() - finished)
    return float(1000 * start.elapsed_time(end) + (escaped if escaped > 100 else 0))


def _traced_runs(call: Callable[[], Any], prepare: _Start, runs: int) -> tuple[list[float], float]:
    device = [busy_us(_trace(call, prepare)) for _ in range(runs)]
    began = time.perf_counter()
    call()
    return device, 1e6 * (time.perf_counter() - began)


def busy_us(events: list[dict[str, Any]]) -> float:
    """The time in which any of a trace's events ran."""
    total, end = 0.0, -math.inf
    for event in sorted(events, key=lambda event: event["ts"]):
        total += max(event["ts"] + event["dur"] - max(event["ts"], end), 0)
        end = max(end, event["ts"] + event["dur"])
    return total


def _trace(call: Callable[[], Any], prepare: _Start) -> list[dict[str, Any]]:
    """What one call runs on the GPU."""
    prepare()
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as seen:
        call()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        seen.export_chrome_trace(str(file))  # only there does it give a kernel's registers and grid
        return [event for event in json.loads(file.read_bytes())["traceEvents"] if event.get("cat") in _DEVICE_WORK]


def by_kernel(call: Callable[[], Any]) -> list[KernelTime]:
    """For each kernel of a call: its `launches`, their median `time_us` together, and what the first ran with."""
    prepare = _Start()
    calls = [_by_name(_trace(call, prepare)) for _ in range(_PROFILED_CALLS)]
    found = []
    for name, launches in list(calls[-1].items()):
        time_us = statistics.median(sum(event["dur"] for event in each[name]) for each in calls)
        first = launches[0]["args"]
        ran = {
            "registers": first.get("registers per thread"),
            "shared_bytes": first.get("shared memory"),
            "blocks": max(math.prod(event["args"].get("grid", ())) for event in launches),
        }
        found.append({"name": name, "launches": len(launches), "time_us": time_us, "ran": ran})
    return found


def _by_name(events: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    groups = defaultdict(list)
    for event in events:
        groups[event["name"]].append(event)
    return groups
