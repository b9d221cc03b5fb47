"""Finds the arguments that the user's own code gives its factories. Kernels do nothing meanwhile."""

import types
from pathlib import Path
from typing import Any

import torch

from translate.core.facts import KernelFacts
from translate.gate import tensors
from translate.gate.finders.factory.outline import Seed, Setting
from translate.gate.finders.own_code import OwnCode
from translate.gate.toolkits.tilelang import factories
from translate.workers import loading, tolerant_loading

_SEEDS_KEPT, _MADE_PER_KERNEL = 4, 5


class Harvester:
    def __init__(self, subject: loading.Subject, arch: str) -> None:
        self._subject = subject
        self._kernels: list[KernelFacts] = []
        self._seeds: dict[int, list[Seed]] = {}  # by the line of each program
        self._made = 0
        self._code = OwnCode(subject, arch, ("tilelang", "tvm", "tvm_ffi"))
        factories.watch(self._on_call, False, self._on_made)
        factories.watch_attempts(self._on_attempt)

    def seeds(self, kernels: list[KernelFacts]) -> dict[int, list[Seed]]:
        """For each program's line, the calls that were seen, those that reached the kernel first."""
        self._kernels = kernels
        self._seeds = {each.location.line: [] for each in kernels}
        for entry in self._code.entries():
            self._made = 0
            self._code.run(entry)
            if all(self._seeds.values()):
                break
        # Factories of one file tend to call the same thing by the same name.
        shared = {
            name: value for found in self._seeds.values() for seed in found[:1] for name, value in seed.setting.items()
        }
        by_use = {line: sorted(found, key=lambda seed: not seed.is_called) for line, found in self._seeds.items()}
        return {line: found or [Seed(shared)] for line, found in by_use.items()}

    def _is_ours(self, code: types.CodeType | None) -> bool:
        return bool(code and Path(code.co_filename).resolve() == self._subject.path)

    def _keep(self, facts: KernelFacts, seed: Seed) -> None:
        """A seed that says less than another is dropped."""
        found = self._seeds[facts.location.line]
        if not any(seed.setting.items() <= each.setting.items() and each.is_called >= seed.is_called for each in found):
            found[:] = [each for each in found if not each.setting.items() <= seed.setting.items()]
            if len(found) < _SEEDS_KEPT:
                found.append(seed)

    def _note(self, kernel: factories.Kernel, seed: Seed) -> None:
        if not (kernel.code and self._is_ours(kernel.code)):
            return
        around = kernel.code.co_qualname.split(".<locals>.")[:-1]
        for facts in self._kernels:
            if kernel.is_defined_at(facts.route[-1], facts.location.line):
                self._keep(facts, seed)
            elif around and around == list(facts.route[:-1]):
                self._keep(facts, Seed(seed.setting, choices=seed.choices))  # its factory made another program

    def _on_attempt(self, code: types.CodeType, setting: Setting) -> None:
        for facts in self._kernels if self._is_ours(code) else ():
            if code.co_name in facts.route[: max(len(facts.route) - 1, 1)]:
                self._keep(facts, Seed(setting))

    def _on_made(self, kernel: factories.Kernel) -> None:
        self._note(kernel, kernel.seed({}))
        self._made += 1
        if self._made > _MADE_PER_KERNEL * len(self._kernels) * (1 if all(self._seeds.values()) else 3):
            raise tolerant_loading.OutOfSteps

    def _on_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        named = kernel.named(arguments)
        seed = kernel.seed(named)
        for name, value in named.items():
            if isinstance(value, torch.Tensor) and not (value.is_meta or value.is_floating_point()):
                seed.integers[name] = tensors.copy_of(value)
        self._note(kernel, seed)
        return factories.returned({name: each.zero_() for name, each in kernel.outputs(named).items()})
