"""Makes a source's program for a setting, and remembers what came of it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from translate.core.facts import KernelFacts
from translate.core.failure import Failure, describe, line_in
from translate.gate.case import Invocation
from translate.gate.finders.factory import guesses
from translate.gate.finders.factory.flow import Flow
from translate.gate.finders.factory.outline import PADDING, Accesses, Outline, Seed, Setting
from translate.gate.toolkits.tilelang import factories
from translate.gate.toolkits.tilelang import outline as tilelang_outline
from translate.simulators.tilelang import scope

Arm = tuple[int, bool]  # the line of a compile-time `if`, and how it goes
_OPEN_SIZE = 128
_BUILDS_TO_START = 40


@dataclass(frozen=True)
class Built:
    kernel: factories.Kernel
    program: Invocation
    outline: Outline
    branches: frozenset[Arm]

    @property
    def setting(self) -> Setting:
        return self.program.setting

    @cached_property
    def accesses(self) -> Accesses:
        return tilelang_outline.accesses(self.kernel.prim_func)


def _usual_value(dtype: str) -> Any:
    """For a scalar of that dtype, or with none, for a size."""
    if "float" in dtype:
        return 0.75
    return True if dtype == "bool" else _OPEN_SIZE


class Builder:
    def __init__(self, module: ModuleType, file: Path, facts: KernelFacts) -> None:
        self._module, self._file = module, str(file)
        self.flow = Flow(file.read_bytes(), facts.location.line)
        self.objection: tuple[str, int] = ("", 0)  # the source's last, with its line
        self._made: dict[str, tuple[factories.Kernel, Invocation, dict[str, str]] | Failure] = {}
        self._is_forced = False

    def require(self, setting: Setting) -> Built:
        """Sizes and scalars that the setting leaves open get a value."""
        fixed = {name: setting[name] for name in (*self.flow.parameters, *self.flow.measured) if name in setting}
        if (key := f"{self._is_forced} {fixed}") not in self._made:
            try:
                kernel, program = factories.make(self._module, self.flow, fixed, self._is_forced)
                self._made[key] = kernel, program, tilelang_outline.open_values(kernel.prim_func)
            except Failure as failure:
                self._made[key] = failure
            except Exception as error:
                self._made[key] = Failure("rejected", describe(error)[:300], line_in(error, self._file))
        if isinstance(made := self._made[key], Failure):
            raise made
        kernel, program, open_values = made
        kinds = {name: str(each.dtype) for name, each in scope.parameters(kernel.prim_func).items()}
        usual = {name: _usual_value(kinds.get(name, "")) for name, kind in open_values.items() if kind != "stride"}
        chosen = {name: value for name, value in setting.items() if name in fixed or name in usual or name == PADDING}
        program = replace(program, setting=usual | chosen)
        branches = frozenset((line, answer) for file, line, answer in kernel.notes.branches if file == self._file)
        return Built(kernel, program, kernel.outline(program.setting), branches)

    def build(self, setting: Setting) -> Built | None:
        try:
            return self.require(setting)
        except Failure as failure:
            self.objection = failure.message, failure.line
            return None

    def complete(self, seed: Seed) -> Setting:
        """A seed's setting, with the defaults of what it leaves out."""
        defaults: dict[str, Any] = {}
        for name, default in self.flow.defaults.items():
            defaults |= guesses.evaluated(name, default, vars(self._module))
        return factories.portable(defaults) | seed.setting

    def start(self, seeds: list[Seed]) -> tuple[Built, Seed] | None:
        """The first of the user's calls that makes the program, with guesses for what they leave open."""
        seeds = [*seeds, Seed({})]
        for is_forced in (False, True) if len(self.flow.functions) > 1 else (False,):
            self._is_forced = is_forced
            for setting, seed in itertools.islice(self._candidates(seeds), _BUILDS_TO_START):
                if built := self.build(setting):
                    return built, seed
                if self._is_forced or "something else" not in self.objection[0]:
                    continue
                for changes in guesses.switches(self.flow, setting, seed):
                    if built := self.build(setting | changes):
                        return built, seed
                break
        return None

    def _candidates(self, seeds: list[Seed]) -> Iterator[tuple[Setting, Seed]]:
        tensors = factories.tensor_parameters(getattr(self._module, self.flow.functions[0].name, None))
        for style in range(_BUILDS_TO_START):
            for seed in seeds:
                known = self.complete(seed)
                wanted = [name for name in (*self.flow.parameters, *self.flow.measured) if name not in tensors]
                # A default of None may only hold the place of a value that tuning gives.
                missing = [
                    name
                    for name in wanted
                    if name not in seed.setting and (name not in known or (style and known[name] is None))
                ]
                if missing or not style:
                    yield known | {name: guesses.guess(self.flow, name, style) for name in missing}, seed
