"""Makes a source's program for a setting, and remembers what came of it."""

import ast
import enum
import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from translate.core.assumptions import Assumptions
from translate.core.facts import KernelFacts
from translate.core.failure import Failure, describe, line_in
from translate.gate.assumed_layouts import aligned_length
from translate.gate.case import DTypeInput, Invocation
from translate.gate.finders.factory import asserts, guesses, objects
from translate.gate.finders.factory.flow import Flow
from translate.gate.finders.factory.outline import PADDING, Accesses, Outline, Seed, Setting
from translate.gate.toolkits.tilelang import factories
from translate.gate.toolkits.tilelang import outline as tilelang_outline
from translate.simulators.tilelang import scope

Branch = tuple[int, bool]  # the line of a compile-time `if`, and how it goes
_OPEN_SIZE = 128
_BUILDS_TO_START = 40
_GUESSES_TO_MEND = 3
_MOST_ON_CHIP = 2**16  # elements


@dataclass(frozen=True)
class Built:
    kernel: factories.Kernel
    program: Invocation
    outline: Outline
    branches: frozenset[Branch]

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
    def __init__(self, module: ModuleType, file: Path, facts: KernelFacts, assumptions: Assumptions) -> None:
        self._assumptions = assumptions
        self._module, self._file = module, str(file)
        self._text, self._line = file.read_bytes(), facts.location.line
        self.flow = Flow(self._text, self._line)
        self._objects: Setting = {}  # made up for arguments that no call gives
        self.objection: tuple[str, int] = ("", 0)  # the source's last, with its line
        self._made: dict[str, tuple[factories.Kernel, Invocation, dict[str, str]] | Failure] = {}
        self._is_forced = False

    def require(self, setting: Setting) -> Built:
        """Sizes and scalars that the setting leaves open get a value."""
        if not self._assumptions.allow(setting):
            raise Failure("rejected", "--assume rules these sizes out")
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
        program = replace(program, setting={**self._assumptions.grown_to_fit(usual), **chosen})
        branches = frozenset((line, answer) for file, line, answer in kernel.notes.branches if file == self._file)
        outline = kernel.outline(program.setting)
        self._require_assumed(outline)
        return Built(kernel, program, outline, branches)

    def _require_assumed(self, outline: Outline) -> None:
        assumed = self._assumptions
        tensors = {name: each for name, each in outline.parameters.items() if each.shape}
        shapes = {f"{name}.shape": tuple(each.shape or ()) for name, each in tensors.items()}
        rows = [
            (each.shape[-1], each.dtype) for each in tensors.values() if each.shape and math.prod(each.shape[:-1]) > 1
        ]
        is_misaligned = assumed.is_aligned and any(aligned_length(*row) != row[0] for row in rows)
        if is_misaligned or not assumed.allow(shapes):
            raise Failure("rejected", "--assume rules these sizes out")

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
        return self._objects | factories.portable(defaults) | seed.setting

    def start(self, seeds: list[Seed]) -> tuple[Built, Seed] | None:
        """The first of the user's calls that makes the program, with guesses for what they leave open."""
        found = self._first(seeds)
        return found and (self._fitted(*found), found[1])

    def _fitted(self, built: Built, seed: Seed) -> Built:
        """Guesses can multiply up to tiles that no card holds. Those are halved, the one that helps most first."""
        known = self.complete(seed)
        guessed = [name for name in self.flow.parameters if name not in known and type(built.setting.get(name)) is int]
        while built.outline.on_chip > _MOST_ON_CHIP:
            halves = (
                self.build(built.setting | {name: built.setting[name] // 2})
                for name in guessed
                if built.setting[name] > 2
            )
            smaller = min(filter(None, halves), key=lambda each: each.outline.on_chip, default=built)
            if smaller.outline.on_chip >= built.outline.on_chip:
                break
            built = smaller
        return built

    def _first(self, seeds: list[Seed]) -> tuple[Built, Seed] | None:
        seeds = [*seeds, Seed({})]
        self._learn_fields(seeds)
        ways = (False, True) if len(self.flow.functions) > 1 else (False,)
        for is_forced in ways:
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
        for is_forced in ways:
            self._is_forced = is_forced
            for setting, seed in itertools.islice(self._candidates(seeds), _GUESSES_TO_MEND):
                if built := self.build_near(setting):
                    return built, seed
        return None

    def build_near(self, setting: Setting, kept: Collection[str] = ()) -> Built | None:
        """Changes what the factory's own checks object to, apart from the `kept` arguments."""

        def objects_at(each: Setting) -> int | None:
            try:
                self.require(each)
            except Failure as failure:
                return failure.line
            return None

        accepted = asserts.Solver(self.flow, vars(self._module), objects_at).accepted(setting, kept)
        return None if accepted is None else self.require(accepted)

    def _learn_fields(self, seeds: list[Seed]) -> None:
        """From now on, each field of an argument counts as an argument."""
        known = {name for seed in seeds for name in self.complete(seed)}
        for name in sorted(self.flow.parameters.keys() - known - self._tensors()):
            self._objects |= self._guess_object(name)
        dotted = (name for name in known | objects.with_fields(self._objects).keys() if "." in name)
        fields = {name for name in dotted if name.partition(".")[0] in self.flow.parameters}
        if not fields <= self.flow.parameters.keys():
            self.flow = Flow(self._text, self._line, fields)

    def _guess_object(self, name: str) -> Setting:
        """One of the annotated class, or else one with the attributes that are read. Open fields are guessed later."""
        annotation = self.flow.parameters[name].annotation or ast.Constant(None)
        kind = guesses.evaluated(name, annotation, vars(self._module)).get(name)
        if isinstance(kind, enum.EnumType) and objects.is_users_class(kind):
            return factories.portable({name: next(iter(kind))})
        if isinstance(kind, type) and (fields := objects.declared_fields(kind)):
            defaults = {f"{name}.{field}": value for field, value in objects.declared_defaults(kind).items()}
            described = objects.ObjectInput(kind.__module__, kind.__qualname__, dict.fromkeys(fields))
            known = {field: objects.by_item(value) for field, value in factories.portable(defaults).items()}
            return {name: described} | objects.with_fields(known)
        fields = self.flow.attributes(name)
        if fields and not isinstance(guesses.guess(self.flow, name), DTypeInput):
            return {name: objects.namespace(fields)}
        return {}

    def _tensors(self) -> set[str]:
        return factories.tensor_parameters(getattr(self._module, self.flow.functions[0].name, None))

    def _candidates(self, seeds: list[Seed]) -> Iterator[tuple[Setting, Seed]]:
        tensors = self._tensors()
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
