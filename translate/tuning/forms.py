"""A form knows where one kernel's settings stand in its file, and how to write others there."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from translate.core.resources import rules
from translate.gate.observation import Launched
from translate.tuning.editing import Edit, Text
from translate.tuning.effects import Effects
from translate.tuning.grids import Binding, Grid
from translate.tuning.space import Knob, Settings

ByArch = Mapping[str, Sequence[Settings]]


class Untunable(Exception):
    """Why a kernel is left as it is."""


@dataclass
class Constant:
    """An integer that the host code gives a kernel. It may be a tile size."""

    value: int
    node: ast.expr | None
    bindings: list[Binding] = field(default_factory=lambda: [frozenset()])  # that the grid may have of it


class Form:
    template = ""  # of the support code of a search
    support_name = "tuned"  # what that code is called, if the name is free
    imports: tuple[str, ...] = ()  # the statements that it needs
    cannot_search = ""  # why the winner can only be pinned

    def __init__(self, text: Text, function: ast.FunctionDef, launch: Launched) -> None:
        self.text, self.function, self.launch, self.name = text, function, launch, function.name
        self.kernel_names = {launch.factory or launch.name}  # in a file that we emitted, `name` is a host function's
        self.parameters = [each.arg for each in function.args.args]
        self.constants: dict[str, Constant] = {}
        self.hints: list[Knob] = []
        self.bound: dict[str, Binding] = {}  # the constants that proved to be settings
        self._effects = Effects(function, text.tree)
        if self._effects.prints:
            self.cannot_search = "it prints, and each timed run would print again"

    def pinned(self, settings: Settings, is_final: bool = False) -> list[Edit]:
        """Edits that write these settings in. With `is_final` they are for people, and keep the file's names."""
        raise NotImplementedError

    def searching(self, support: str, fixed: Settings, by_arch: ByArch) -> list[Edit]:
        """Edits that have the kernel search these settings at run time. `support` names the support code."""
        raise NotImplementedError

    def hints_of(self, language: str, given: Mapping[str, int]) -> list[Knob]:
        return [Knob(name, given.get(name, 0), role) for role, name in rules("tuning")["hints"][language].items()]

    def written(self) -> list[str]:
        """The parameters that the examples saw it write, and those that it may write on other calls."""
        names = {*self._effects.writes, *(n.partition("[")[0] for n in self.launch.writes)}
        return [name for name in self.parameters if name in names]

    def with_tiles(self, grid: Grid, settings: Settings, is_final: bool) -> tuple[list[Edit], Settings]:
        """Edits that give the grid these sizes, and the sizes that are still to be put into the arguments."""
        left = {name: n for name, n in settings.items() if name in self.bound}
        edits = []
        for name in list(left):
            if is_final and (literal := self._sole_definition(name)):
                edits.append(self.text.replacing(literal, str(left.pop(name))))
        bound = {name: self.bound[name] for name in left}
        values = {name: self.constants[name].value for name in left}
        return edits + grid.edit(grid.rewritten(bound, values, lambda name: str(left[name]))), left

    def _sole_definition(self, name: str) -> ast.Constant | None:
        """The literal behind a variable that serves this size alone, so that only its value need change."""
        node = self.constants[name].node
        if not isinstance(node, ast.Name):
            return None
        literal = self.text.definition(node)
        if not isinstance(literal, ast.Constant):
            return None
        uses = {*self.text.uses(node.id, self.text.owner(literal))}
        return literal if uses <= {node, *self.bound[name]} and self.bound[name] <= uses else None

    def following(self, grid: Grid, spelling: str) -> ast.expr | None:
        """The grid, with each size spelled by this format."""
        return grid.rewritten(self.bound, {name: self.constants[name].value for name in self.bound}, spelling.format)


def as_keywords(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def _as_dict(settings: Settings) -> str:
    return f"dict({as_keywords(settings)})"


def listed(fixed: Settings, by_arch: ByArch, spell: Callable[[Settings], str] = _as_dict) -> list[str]:
    """The keyword arguments that give a search its configurations, one a line."""
    lines = [f"    fixed={spell(fixed)},"]
    for arch, configurations in by_arch.items():
        lines += [f"    {arch}=[", *(f"        {spell(each)}," for each in configurations), "    ],"]
    return lines
