"""A file whose host function is being judged or timed, in a worker. It is never sent the right answers."""

import math
import sys
import zlib
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from translate.core.failure import Failure
from translate.gate import tensors, timing
from translate.gate.case import FULL_SIZE, Array, Case, HostCall, RunSettings, Sizing, same_bits
from translate.gate.finders.function import acts, full_size
from translate.gate.finders.function.eager import WorkCounter
from translate.gate.finders.function.host import Host
from translate.gate.finders.function.host_watch import storage_of
from translate.gate.finders.function.records import CallOptions
from translate.gate.finders.function.subject import Instance, Tensors, arrays_of
from translate.gate.finders.function.values import laid_out, random_on_gpu, varied
from translate.gate.observation import CallLog, Observation, Prepared
from translate.gate.side import allow_tuning
from translate.gate.toolkits import Mode
from translate.gate.toolkits.variants import SupportCode
from translate.workers import loading

_COMPARED = 2**18  # elements of each result, at the example's own sizes


class _StrideWatch(TorchFunctionMode):
    only_observes = True  # or else a translation of torch would refuse to run under it

    def __init__(self) -> None:
        super().__init__()
        self.asked: list[torch.Tensor] = []  # for their strides

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.stride:
            self.asked.append(args[0])
        return func(*args, **kwargs or {})


class FunctionSide(Host):
    def __init__(self, file: loading.Subject, arch: str, options: CallOptions, on_gpu: bool) -> None:
        super().__init__(file, arch, options, on_gpu)
        self._last: Instance | None = None
        self._last_results: Tensors = {}
        self._last_values: dict[str, Array] = {}  # what those held when they were returned

    def _mode(self, settings: RunSettings) -> Mode:
        open_values, steps = settings.open_values, settings.max_steps or acts.MAX_STEPS
        return Mode(checks_barriers=True, checks_races=True, poisons=True, unspecified=open_values, max_steps=steps)

    def run(self, case: Case) -> Observation:
        call, settings, inputs = case.call, case.settings, case.inputs()
        assert call
        allow_tuning(settings.tunes)
        if self.toolkits:
            self.toolkits.pick = settings.pick
        if settings.reloads:
            self.load(self.file)

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if name not in inputs:
                return like
            is_spared = call.layout == "far apart" and name != next(iter(inputs))  # each takes gigabytes of addresses
            return laid_out(tensors.as_tensor(inputs[name]).to("cuda"), like, "packed" if is_spared else call.layout)

        def keep(name: str, made: torch.Tensor) -> torch.Tensor:
            if self.options.shares_host_code:  # our kernels take weights in any layout too
                return make(name, tuple(made.shape), made)
            return (tensors.as_tensor(inputs[name]).clone() if name in inputs else made).to("cuda")

        if settings.reuses and (instance := self._last):
            for name in instance.tensors.keys() & inputs.keys():
                instance.tensors[name].data.copy_(tensors.as_tensor(inputs[name]))  # torch counts no change
        else:
            with self.blaming("example"):
                instance = self._last = self.subject.instance(call.sizing, make, keep, call.scalars)
        found, log = self.call(instance, make, acts.simulating(self._mode(settings)) if settings.launches else None)
        with self.blaming("example"):
            values = arrays_of(found)
        log.overwrote_result = self._has_changed_earlier_results()
        given = set(map(storage_of, instance.tensors.values()))
        self._last_results = {name: tensor for name, tensor in found.items() if storage_of(tensor) not in given}
        self._last_values = values
        return Observation.of_call(values, inputs, log)

    def sample(self, sizing: Sizing) -> CallLog:
        """Runs a few blocks of each launch, at any size."""
        allow_tuning(False)
        return self.blank_call(sizing, full_size.sampling)[1]

    def asks_for_strides(self, sizing: Sizing, names: list[str]) -> bool:
        """Whether its host code reads the stride of each of these arguments."""
        allow_tuning(False)
        with _StrideWatch() as watch:
            found = self.blank_call(sizing)[0]
        return {storage_of(found[name]) for name in names} <= set(map(storage_of, watch.asked))

    def picked_tiles(self, sizing: Sizing) -> dict[int, list[int]]:
        """In output from torch, the tiles that each line of host code picks for a product or for attention."""
        tiles, found = SupportCode(self.subject.module)["Tiles"], dict[int, list[int]]()

        def noting(name: str) -> Any:
            pick = getattr(tiles, name)

            def noted(*args: Any, **options: Any) -> Any:
                found[sys._getframe(1).f_lineno] = sizes = list(pick(*args, **options))
                return sizes

            return mock.patch.object(tiles, name, noted)

        allow_tuning(False)
        with noting("product"), noting("attention"):
            self.blank_call(sizing)
        return found

    def _has_changed_earlier_results(self) -> bool:
        now = arrays_of(self._last_results)
        return not all(same_bits(values, self._last_values[name]).all() for name, values in now.items())

    def prepare(self, name: str, case: Case | None) -> Prepared:
        """Makes the first call, which tunes."""
        assert case and case.call
        call, options = case.call, self.options
        allow_tuning(True)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.is_tf32
        self._timed = None  # frees the last one's memory
        gradients: Tensors = {}

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            return _full_size_tensor(name, shape, like, call)

        def incoming(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if name not in gradients:  # it is made once, so that no timed call pays for it
                gradients[name] = make(name, shape, like)
            return gradients[name]

        with self.blaming("example"):
            torch.manual_seed(0)
            with torch.device("cuda"):
                instance = self.subject.instance(call.sizing, make, self._weight)
            self._timed = lambda: instance.results(incoming if options.backward else None), ()
            found = {name: each.detach().reshape(-1) for name, each in self._timed[0]().items()}
            samples = {name: tensors.copy_of(each[:: each.numel() // _COMPARED | 1]) for name, each in found.items()}
        return Prepared(FULL_SIZE, samples)

    def _weight(self, name: str, made: torch.Tensor) -> torch.Tensor:
        if self.options.shares_host_code and all(call.is_as_built for call in self.subject.calls):
            return varied(made.to("cuda"))
        if not made.is_floating_point():
            return made.to("cuda")
        # Two constructors need not draw their weights in the same order.
        torch.manual_seed(zlib.crc32(name.encode()))
        values = torch.rand(made.shape, device="cuda")
        return ((2 * values - 1) / math.sqrt(made[0].numel()) if made.dim() > 1 else values + 0.5).to(made.dtype)

    def time(self, runs: int) -> tuple[list[float], float]:
        found = super().time(runs)
        if name := self.patched():
            raise Failure("fault", f"it patches `{name}`, a timer or a part of the checker")
        return found

    def kernel_times(self) -> list[timing.KernelTime]:
        """Of the call that was prepared."""
        assert self._timed
        with self.blaming("example"):
            return timing.by_kernel(self._timed[0])

    def eager_work(self, sizing: Sizing) -> list[dict[str, Any]]:
        with self.blaming("example"), WorkCounter() as counter:
            self.subject.meta_tensors(sizing, self.options.backward)
        return list(counter.ops.values())


def _full_size_tensor(name: str, shape: tuple[int, ...], like: torch.Tensor, call: HostCall) -> torch.Tensor:
    """The same on both sides. Integers are the example's own, where it has values."""
    torch.manual_seed(zlib.crc32(name.encode()))
    has_values = type(like) is torch.Tensor and not like.is_meta
    if has_values and not like.is_floating_point():
        return laid_out(like.to("cuda"), like, call.layout)
    values = random_on_gpu(shape, like.dtype, call.fill)
    return values if call.layout == "packed" else laid_out(values, like, call.layout)
