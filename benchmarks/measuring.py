"""What is measured of one step on the GPU, and the least time that it could take."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

Step = Callable[[], list[torch.Tensor]]
Job = tuple[str, str]  # a case, and the side that computes it
Sides = dict[str, dict[str, Any]]
_RUNS, _LOOP_SECONDS = 6, 0.03
_WARM_UPS = 3  # so that the values come from a replayed call, as the times do


def device_times(step: Callable[[], Any]) -> Counter[str]:
    """Microseconds by kernel, with L2 emptied before each run."""
    cache = torch.empty(2**27, dtype=torch.int8, device="cuda")
    with profile(activities=[ProfilerActivity.CUDA]) as record:
        for _ in range(_RUNS):
            cache.bitwise_not_()
            step()
        torch.cuda.synchronize()
    times = Counter[str]()
    for event in record.profiler.kineto_results.events():  # torch's own tables take seconds for a long call
        if event.device_type() == DeviceType.CUDA and "bitwise_not" not in event.name():
            times[event.name()[:70]] += event.duration_ns() / 1000 / _RUNS
    return times


def _loop_us(step: Step, count: int) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / count * 1e6


def _peak_mb(step: Step) -> float:
    """With the inputs and the weights."""
    torch.cuda.reset_peak_memory_stats()
    step()
    return torch.cuda.max_memory_allocated() / 2**20


def measurement(step: Step) -> Callable[[], dict[str, Any]]:
    """Warms the step up, and gives the function that measures it."""
    for _ in range(_WARM_UPS):
        step()
    values = _sample(step())
    device_times(torch.cuda.synchronize)  # the profiler's first use takes seconds
    torch.cuda.empty_cache()

    def measure() -> dict[str, Any]:
        step()
        torch.cuda.synchronize()
        time.sleep(0.05)  # so that each side starts with the card as cool
        kernels = device_times(step)
        count = max(round(_LOOP_SECONDS * 1e6 / max(kernels.total(), 300)), 1)
        return {
            "device_us": kernels.total(),
            "loop_us": min(_loop_us(step, count) for _ in range(3)),
            "peak_mb": _peak_mb(step),
            "kernels": {name: round(us, 1) for name, us in kernels.most_common(30)},
            "card": torch.cuda.get_device_name(),
            "values": values,
        }

    return measure


def _sample(results: list[torch.Tensor]) -> list[list[float]]:
    return [each.detach().flatten()[:: each.numel() // 2**11 | 1].float().tolist() for each in results]


def by_case(results: Iterable[tuple[Job, dict[str, Any]]], jobs: Iterable[Job], log: Path | None) -> dict[str, Sides]:
    """Each case is appended to the log as soon as all its sides are known."""
    counts = Counter(name for name, _ in jobs)
    cases: dict[str, Sides] = {name: {} for name in counts}
    with (log or Path(os.devnull)).open("a") as file:
        for (name, side), result in results:
            cases[name][side] = result
            print(name, side, result.get("failure") or f"{result.get('device_us', 0):.0f} µs", flush=True)
            if len(cases[name]) == counts[name]:
                print(json.dumps({"case": name, "sides": _with_errors(cases[name])}), file=file, flush=True)
    return cases


def _with_errors(sides: Sides) -> Sides:
    """In place of its sample of values, each side gets its largest relative distance from eager torch."""
    values = {
        side: list(map(torch.tensor, result.pop("values"))) for side, result in sides.items() if "values" in result
    }
    for side, found in values.items():
        pairs = zip(found, values.get("eager", found), strict=True)
        sides[side]["error"] = torch.stack([(a - b).norm() / b.norm().clamp(1e-30) for a, b in pairs]).max().item()
    return sides


def card_limits() -> tuple[float, float]:
    """The bytes that a copy moves in a microsecond, and the operations that a large product does."""
    a, b = torch.randn(2, 8192, 8192, dtype=torch.bfloat16, device="cuda")
    a @ b
    return 2 * a.nbytes / device_times(lambda: b.copy_(a)).total(), 2 * 8192**3 / device_times(lambda: a @ b).total()


class _Counting(TorchDispatchMode):
    def __init__(self, seen: float) -> None:
        super().__init__()
        self.seen = seen
        self.operations = 0.0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if count := flop_registry.get(op.overloadpacket):
            self.operations += count(*args, **kwargs or {}, out_val=result) * (self.seen if "bmm" in str(op) else 1)
        return result


def work_of(step: Step, given: list[torch.Tensor], seen: float) -> tuple[float, float]:
    """The bytes of what is given and of the results, and the operations of the products that no mask hides."""
    with _Counting(seen) as counter:
        results = step()
    return sum(each.nbytes for each in (*given, *results)), counter.operations
