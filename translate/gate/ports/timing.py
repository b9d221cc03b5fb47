"""What a worker does on a GPU at the example's own sizes, for a file that anyone may have written."""

import math
import statistics
import zlib
from collections import defaultdict
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from translate.core.failure import Failure
from translate.gate.case import Array
from translate.gate.finders.function.host import Host, laid_out
from translate.gate.models import timing
from translate.gate.models.samples import Sizing, Theme
from translate.workers import loading

_PROFILED_CALLS = 5


class TimedSide(timing.TimedSide):
    def __init__(self, file: loading.Subject, arch: str, calls: bytes, backward: bool, is_tf32: bool) -> None:
        self._host = Host(file, arch, backward, on_gpu=True)
        self._host.adopt(calls)
        self._start(self._host.subject, backward, is_tf32)

    def load(self, file: loading.Subject) -> None:
        self._host.load(file)
        self._subject = self._host.subject

    def prepare(self, sizing: Sizing, fill: str) -> dict[str, Array]:
        self._instance, self._gradients = None, {}
        return super().prepare(sizing, fill)

    def _make(self, name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
        values = super()._make(name, shape, like) if like.is_floating_point() else like.to("cuda")
        return laid_out(values, like, Theme(self._fill))

    def _keep(self, name: str, made: torch.Tensor) -> torch.Tensor:
        """Two constructors need not draw their weights in the same order."""
        if not made.is_floating_point():
            return made.to("cuda")
        torch.manual_seed(zlib.crc32(name.encode()))
        values = torch.rand(made.shape, device="cuda")
        return ((2 * values - 1) / math.sqrt(made[0].numel()) if made.dim() > 1 else values + 0.5).to(made.dtype)

    def time(self, runs: int) -> tuple[list[float], float]:
        with self._host.blaming():
            found = super().time(runs)
        if name := self._host.patched():
            raise Failure("fault", f"it patches `{name}`, a timer or a part of the checker")
        return found

    def launcher_settings(self, kernel: str) -> dict[str, Any]:
        """What an emitted launcher chose last."""
        chosen = list(getattr(getattr(self._subject.module, kernel, None), "tuned", {}).values())
        return dict(chosen[-1]) if chosen else {}

    def kernels(self) -> list[dict[str, Any]]:
        """For each kernel of the call that was prepared: its launches, and their median time together."""
        cache, calls = torch.empty(2**28, dtype=torch.int8, device="cuda"), []
        for _ in range(_PROFILED_CALLS):
            cache.zero_()
            torch.cuda.synchronize()
            with profile(activities=[ProfilerActivity.CUDA]) as seen:
                self._call()
                torch.cuda.synchronize()
            times = defaultdict(list)
            for event in (each for each in seen.events() if each.device_type == torch.autograd.DeviceType.CUDA):
                times[event.name].append(event.time_range.elapsed_us())
            calls.append(times)
        return [
            {"name": name, "launches": len(last), "time_us": statistics.median(sum(each[name]) for each in calls)}
            for name, last in list(calls[-1].items())
        ]
