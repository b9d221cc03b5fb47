"""What a worker does for one side of the comparison, in the simulator or on the GPU. It judges nothing."""

import contextlib
import gc
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from translate.core.facts import KernelFacts
from translate.core.failure import Failure, describe, line_in
from translate.core.resources import rules
from translate.gate import examples, simulation, tensors, timing
from translate.gate.case import Array, Case, Outcome, Trial, named_arrays
from translate.gate.finders.kernel import settings
from translate.gate.finders.kernel.explorer import Explorer
from translate.gate.finders.kernel.scaling import Scaler
from translate.gate.importing import Importer  # noqa: F401 (a worker serves it)
from translate.gate.toolkits import Mode, runner_for, stages
from translate.workers import fake_cuda, loading

PRELOAD = ("triton.language", "translate.gate.toolkits.triton.target")
_EXAMPLE_MODE = Mode(blocks=simulation.SAMPLED_BLOCKS)
_LAUNCHES_KEPT = 8  # of each kernel, from the examples


class _Side:
    def __init__(self, subject: loading.Subject, arch: str, whole: bool, on_gpu: bool) -> None:
        self.subject, self.arch = subject, arch
        self._has_launched = False
        self._changed = contextlib.ExitStack()
        stages.folder = subject.dump
        try:
            self.runner = runner_for(subject.language, str(subject.path), arch, on_gpu, bool(subject.beside))
            # The file's host code may call into files that are still in the source language.
            self.other = runner_for(subject.beside, "", arch, on_gpu) if whole and subject.beside else None
        except ImportError as error:
            raise Failure("environment", f"{subject.language} cannot be imported: {error}") from None
        try:
            self.module = loading.load(subject, whole, self.runner.own_decorators)
            self.runner.adopt(self.module, subject.kernels)
        except (Exception, SystemExit) as error:
            raise Failure("load", describe(error), line_in(error, self.subject.path)) from None

    def instances(self, name: str) -> int:
        return len(self.runner.instances(name))

    def instantiate(self, name: str, closure: dict[str, Any]) -> int:
        """Makes a kernel that a function of the file would make. Returns its instance."""
        values = {key: self.runner.native(value) for key, value in closure.items()}
        gc.disable()  # nothing refers to it until it is adopted
        try:
            loading.make_inner(self.subject, self.module, name, values, self.runner.own_decorators)
        except Exception as error:
            raise Failure("load", describe(error), line_in(error, self.subject.path)) from None
        finally:
            self.runner.adopt(self.module, self.subject.kernels)
            gc.enable()
        return self.instances(name) - 1

    def configure(self, changes: list[settings.Change]) -> None:
        """Gives module-level values these in place of their own, and has every kernel read them again."""
        self._changed.close()
        for change in changes:
            self._changed.enter_context(change.applied(self.module))
        self.runner.forget_values()

    def kernel(self, name: str, instance: int) -> Any:
        found = self.runner.instances(name)
        if instance >= len(found):
            raise Failure(
                "load", f"loading the file made {len(found)} kernels named `{name}`, and the source made more"
            )
        return found[instance]

    def example(self, expression: str) -> dict[str, Array]:
        self.runner.intercept(self._launched)
        if self.other:
            self.other.intercept(self.on_other_launch)
        try:
            return examples.evaluate(self.module, expression)
        finally:
            self.runner.intercept(None)
            self.runner.adopt(self.module, self.subject.kernels)

    def has_launched(self) -> bool:
        return self._has_launched

    def _launched(self, *launch: Any) -> None:
        self._has_launched = True
        self.on_launch(*launch)

    def on_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        raise NotImplementedError

    def on_other_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        assert self.other
        if not self.other.owns(kernel):  # a helper of the user's launches one of ours
            self._launched(kernel, stream, grid, arguments)
        elif isinstance(self, GpuSide):
            self.other.launch(kernel, stream, grid, arguments)
        else:
            named = dict(zip(self.other.parameters(kernel), map(tensors.from_any_library, arguments), strict=False))
            arrays = tensors.as_arrays(named)
            self.other.simulate(kernel, tensors.as_grid(grid), arrays, replace(_EXAMPLE_MODE, lenient=True))


class SimulatedSide(_Side):
    def __init__(self, subject: loading.Subject, arch: str, whole: bool, is_source: bool) -> None:
        fake_cuda.install(arch)
        super().__init__(subject, arch, whole, on_gpu=False)
        self._is_source = is_source
        self._translation = ""
        self._recorded: dict[str, dict[str, Case]] = {}
        self._is_whole_so_far = True  # no earlier launch was sampled, so this one's inputs are the real ones
        self._explorers: dict[tuple[str, int], Explorer] = {}
        self._scalers: dict[tuple[str, int], Scaler] = {}
        self._usual_explorers = self._explorers

    def configure(self, changes: list[settings.Change]) -> None:
        super().configure(changes)
        self._explorers = {} if changes else self._usual_explorers

    def on_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        named = dict(zip(self.runner.parameters(kernel), map(tensors.from_any_library, arguments), strict=False))
        if self._is_source and (identity := self.runner.identify(kernel)):
            kept = self._recorded.setdefault(identity[0], {})
            if len(kept) < _LAUNCHES_KEPT:
                portable = {name: self.runner.portable(value) for name, value in named.items()}
                case = replace(
                    tensors.snapshot(*identity, tensors.as_grid(grid), portable), is_real=self._is_whole_so_far
                )
                kept.setdefault(f"{identity} {case}", case)
        self._is_whole_so_far &= math.prod(grid) <= _EXAMPLE_MODE.blocks
        arrays = tensors.as_arrays(named)
        # Hardware forgives a source some of what is undefined. The target gets no such benefit.
        self.runner.simulate(kernel, tensors.as_grid(grid), arrays, replace(_EXAMPLE_MODE, lenient=self._is_source))

    def aim_at(self, translation: str) -> None:
        """Has generated inputs try this text's branches too. It takes no part in judging them."""
        self._translation = translation

    def _explorer(self, facts: KernelFacts, instance: int) -> Explorer:
        if (facts.name, instance) not in self._explorers:
            self._explorers[facts.name, instance] = Explorer(
                self.runner, self.kernel(facts.name, instance), facts, instance, self._translation
            )
        return self._explorers[facts.name, instance]

    def recorded(self, name: str) -> list[Case]:
        return list(self._recorded.get(name, {}).values())

    def replay(self, facts: KernelFacts, case: Case) -> Trial:
        explorer, mode = self._explorer(facts, case.instance), Mode(blocks=case.blocks)
        return explorer.with_influence(simulation.trial(self.runner, explorer.kernel, case, mode), mode)

    def attempt(self, facts: KernelFacts, instance: int, number: int) -> Trial | None:
        return self._explorer(facts, instance).attempt(number)

    def objection(self, facts: KernelFacts, instance: int) -> tuple[str, int]:
        return self._explorer(facts, instance).objection

    def realistic(self, facts: KernelFacts, instance: int, budget: int) -> Case | None:
        if (facts.name, instance) not in self._scalers:
            processors = rules("architectures")[self.arch]["processors"]
            self._scalers[facts.name, instance] = Scaler(self._explorer(facts, instance), processors)
        return self._scalers[facts.name, instance].case(budget)

    def run(self, case: Case, tunes: bool, falls_back: bool = False) -> Outcome:
        mode = Mode(blocks=case.blocks, checks_barriers=True, tunes=tunes, falls_back=falls_back)
        return simulation.simulate(self.runner, self.kernel(case.kernel, case.instance), case, mode)[0]

    def build(self, case: Case) -> bytes:
        return self.runner.build(self.kernel(case.kernel, case.instance), case.place())


class GpuSide(_Side):
    def __init__(self, subject: loading.Subject, arch: str, whole: bool) -> None:
        super().__init__(subject, arch, whole, on_gpu=True)
        self._largest: dict[str, tuple[int, Any, Sequence[int], Sequence[Any]]] = {}  # each kernel's, in the examples
        self._timed: tuple[Any, Sequence[int], Sequence[Any]] | None = None

    def on_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        if identity := self.runner.identify(kernel):
            named = dict(enumerate(arguments))
            size = sum(tensor.numel() for _, tensor in named_arrays(named, torch.Tensor))  # type: ignore[arg-type]
            if size > self._largest.get(identity[0], (0,))[0]:
                self._largest[identity[0]] = size, kernel, grid, arguments
        self.runner.launch(kernel, stream, grid, arguments)

    def _launch(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        try:
            self.runner.launch(kernel, torch.cuda.current_stream(), grid, arguments)
            torch.cuda.synchronize()
        except Failure:
            raise
        except Exception as error:
            raise Failure("fault" if "CUDA error" in str(error) else "rejected", describe(error)[:600]) from None

    def try_toolkit(self) -> None:
        """Fails where the toolkit cannot run any kernel on this GPU or driver."""
        self._launch(self.runner.trivial_kernel(), (1,), [torch.zeros(1, device="cuda")])

    def run(self, case: Case, tunes: bool) -> Outcome:
        os.environ["DISABLE_AUTOTUNE"] = "0" if tunes else "1"
        placed = tensors.OnDevice(case)
        with contextlib.nullcontext() if case.is_example else self.runner.limited_compiler():
            self._launch(self.kernel(case.kernel, case.instance), case.grid, list(placed.arguments.values()))
        return placed.outcome()

    def prepare(self, name: str, case: Case | None) -> str | None:
        """Gets ready to time a case, or else the examples' largest launch. Returns what it is, if there is one."""
        os.environ["DISABLE_AUTOTUNE"] = "0"
        if case:
            self._timed = self.kernel(name, case.instance), case.grid, list(tensors.OnDevice(case).arguments.values())
        elif name in self._largest:
            self._timed = self._largest[name][1:]
        else:
            return None
        self._launch(*self._timed)
        _, grid, arguments = self._timed
        return f"grid {tuple(grid)}, ({', '.join(map(_shown, arguments))})"

    def time(self, runs: int) -> tuple[list[float], float]:
        assert self._timed
        kernel, grid, arguments = self._timed
        stream = torch.cuda.current_stream()
        return timing.measure(lambda: self.runner.launch(kernel, stream, grid, arguments), arguments, runs)


def _shown(argument: Any) -> str:
    if isinstance(argument, torch.Tensor):
        return f"{tensors.dtype_name(argument)}{list(argument.shape)}"
    return "[...]" if isinstance(argument, list) else str(argument)


def gpus() -> list[dict[str, Any]]:
    """Each GPU's `name`, its `arch`, and its `limits` as the table of architectures has them."""
    count = torch.cuda.device_count() if torch.cuda.is_available() and not torch.version.hip else 0
    return [_described(torch.cuda.get_device_properties(number)) for number in range(count)]


def _described(card: Any) -> dict[str, Any]:
    limits = {
        "capability": [card.major, card.minor],
        "shared": card.shared_memory_per_block_optin,
        "processors": card.multi_processor_count,
    }
    return {"name": card.name, "arch": f"sm_{card.major}{card.minor}", "limits": limits}


def toolkit_runs(language: str, arch: str) -> bool:
    """Whether the language can run any kernel on this GPU and driver."""
    runner = runner_for(language, "", arch, True)
    try:
        runner.launch(runner.trivial_kernel(), torch.cuda.current_stream(), (1,), [torch.zeros(1, device="cuda")])
        torch.cuda.synchronize()
    except Exception:
        return False
    return True
