"""Times a launch on the GPU."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

KernelTime = dict[str, Any]
_PROFILED_CALLS = 5
_MOST_FILLS = 48  # a few milliseconds; a launch that waits for the GPU is never queued in time


def measure(launch: Callable[[], Any], arguments: Iterable[Any], runs: int) -> tuple[list[float], float]:
    """Microseconds on the device for each run, with L2 emptied; and on the host, for one launch."""
    # An integer tensor may be a counter or a lock, which every run has to find as the first did.
    counters = [
        (a, a.clone())
        for a in arguments
        if isinstance(a, torch.Tensor) and not a.is_floating_point() and a.is_contiguous()
    ]
    cache = torch.empty(2**28, dtype=torch.int8, device="cuda")
    device: list[float] = []
    host: list[float] = []
    fills = 3
    while len(device) < runs:
        for tensor, saved in counters:
            tensor.copy_(saved)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(fills):  # long enough for the launch to be queued behind it
            cache.zero_()
        start.record()
        began = time.perf_counter()
        launch()
        queued = time.perf_counter()
        end.record()
        if start.query() and fills < _MOST_FILLS:  # the GPU waited for the host, which is no time of the kernels'
            fills *= 2
            continue
        host.append(1e6 * (queued - began))
        end.synchronize()
        finished = time.perf_counter()
        torch.cuda.synchronize()
        # Work on another stream escapes the events, and shows here.
        escaped = 1e6 * (time.perf_counter() - finished)
        device.append(1000 * start.elapsed_time(end) + (escaped if escaped > 100 else 0))
    return device, statistics.median(host)


def by_kernel(call: Callable[[], Any]) -> list[KernelTime]:
    """For each kernel of a call: its `name`, its launches, and their median time together."""
    cache, calls = torch.empty(2**28, dtype=torch.int8, device="cuda"), []
    for _ in range(_PROFILED_CALLS):
        cache.zero_()
        torch.cuda.synchronize()
        with profile(activities=[ProfilerActivity.CUDA]) as seen:
            call()
            torch.cuda.synchronize()
        times = defaultdict(list)
        for event in (each for each in seen.events() if each.device_type == torch.autograd.DeviceType.CUDA):
            times[event.name].append(event.time_range.elapsed_us())
        calls.append(times)
    return [
        {"name": name, "launches": len(last), "time_us": statistics.median(sum(each[name]) for each in calls)}
        for name, last in list(calls[-1].items())
    ]
