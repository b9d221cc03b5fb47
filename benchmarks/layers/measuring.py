"""What is measured of one step on the GPU, and the least time that it could take."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

Step = Callable[[], list[torch.Tensor]]
_RUNS, _LOOP_SECONDS = 6, 0.06


def device_times(step: Callable[[], Any]) -> Counter[str]:
    """Microseconds by kernel, with L2 emptied before each run."""
    cache = torch.empty(2**27, dtype=torch.int8, device="cuda")
    with profile(activities=[ProfilerActivity.CUDA]) as record:
        for _ in range(_RUNS):
            cache.bitwise_not_()
            step()
        torch.cuda.synchronize()
    events = (event for event in record.key_averages() if event.device_time_total and "bitwise_not" not in event.key)
    return Counter({event.key: event.device_time_total / _RUNS for event in events})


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


def measured(step: Step) -> dict[str, Any]:
    time.sleep(0.1)  # so that each side starts with the card as cool
    kernels = device_times(step)
    count = max(round(_LOOP_SECONDS * 1e6 / kernels.total() / 2), 2)
    return {
        "device_us": kernels.total(),
        "loop_us": min(_loop_us(step, count) for _ in range(2)),
        "peak_mb": _peak_mb(step),
        "kernels": {name[:70]: round(us, 1) for name, us in kernels.most_common(30)},
    }


def sample(results: list[torch.Tensor]) -> list[torch.Tensor]:
    return [each.detach().flatten()[:: each.numel() // 2**14 | 1].float().cpu() for each in results]


def distance(found: list[torch.Tensor], expected: list[torch.Tensor]) -> float:
    """The largest relative error of any result."""
    errors = [(a - b).norm() / b.norm().clamp(1e-30) for a, b in zip(found, expected, strict=True)]
    return torch.stack(errors).max().item()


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
