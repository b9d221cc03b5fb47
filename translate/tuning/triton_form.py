"""A Triton kernel, with its `kernel[grid](...)` launches."""

import ast
import json
from typing import Any

from translate.gate.observation import Launched
from translate.source.emitted import launcher_of
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import ByArch, Constant, Form, Untunable, listed
from translate.tuning.grids import Grid
from translate.tuning.scopes import defaults_of
from translate.tuning.space import Knob, Settings


class TritonForm(Form):
    template = "triton"
    imports = ("import os", "import torch", "import triton")

    def __init__(self, text: Text, function: ast.FunctionDef, launch: Launched) -> None:
        super().__init__(text, function, launch)
        self.parameters = self._passed()
        uses = [text.parents[each] for each in text.uses(self.name, text.tree)]
        calls = [text.parents[each] for each in uses if isinstance(each, ast.Subscript)]
        self._calls = [each for each in calls if isinstance(each, ast.Call)]
        if not uses or len(self._calls) != len(uses):
            raise Untunable("it is used otherwise than as `kernel[grid](...)`")
        hints = self._hints()
        given = [each for call in self._calls for each in call.keywords]
        if all(each.arg for each in given):
            computed = {each.arg for each in given if text.constant(each.value) is None}
            self.hints = [each for each in hints if each.name not in computed]
        call = self._calls[0]
        self._grid = Grid(text, call.func.slice)  # type: ignore[attr-defined]
        positional = [] if any(isinstance(each, ast.Starred) for each in call.args) else call.args
        self._given: dict[str | None, ast.expr] = dict(zip(self.parameters, positional, strict=False))
        self._given |= {each.arg: each.value for each in call.keywords}
        self._compile_time = self._constant_parameters()
        if len(self._calls) == 1:
            self._find_constants()

    def _passed(self) -> list[str]:
        """The parameters that a launch gives values for."""
        return self.parameters

    def _hints(self) -> list[Knob]:
        return self.hints_of("triton", self.launch.settings)

    def _constant_parameters(self) -> list[str]:
        return [each.arg for each in self.function.args.args if "constexpr" in ast.unparse(each.annotation or each)]

    def _find_constants(self) -> None:
        text, launch = self.text, self.launch
        defaults = defaults_of(self.function.args)
        for name in self._compile_time:
            node = self._given.get(name)
            if (value := text.constant(node or defaults.get(name))) and value == launch.numbers.get(name):
                self.constants[name] = Constant(value, node, self._grid.bindings(node, value))

    def pinned(self, settings: Settings, is_final: bool = False) -> list[Edit]:
        edits, tiles = self.with_tiles(self._grid, settings, is_final)
        positional = {name: node for name in tiles if (node := self._given.get(name)) in self._calls[0].args}
        edits += [self.text.replacing(node, str(tiles[name])) for name, node in positional.items() if node]
        keywords = {
            name: n
            for name, n in settings.items()
            if name not in positional and (name in tiles or name not in self.bound)
        }
        return edits + [edit for call in self._calls for edit in self.text.with_keywords(call, keywords)]

    def searching(self, support: str, fixed: Settings, by_arch: ByArch) -> list[Edit]:
        def config(settings: Settings) -> str:
            tiles = json.dumps({name: n for name, n in settings.items() if name in self.bound}, ensure_ascii=False)
            hints = "".join(f", {name}={n}" for name, n in settings.items() if name not in self.bound)
            if self.launch.settings.get("num_ctas") == 2:
                hints += ", num_ctas=2"
            return f"triton.Config({tiles}{hints})"

        sizes = [name for name, n in self.launch.numbers.items() if n in self.launch.sizes and "stride" not in name]
        key = [name for name in self.parameters if name not in fixed and name in (*self._compile_time, *sizes)]
        lines = [f"@{support}(", f"    key={json.dumps(key)},", f"    writes={json.dumps(self.written())},"]
        decorator = self.text.above(self.function, "\n".join([*lines, *listed(fixed, by_arch, config), ")"]))
        meta = self._grid.parameter or self.text.unused("meta")
        grid = self._grid.edit(self.following(self._grid, f"{meta}[{{!r}}]"), meta)
        # The tuner passes these itself.
        dropped = [
            edit for call in self._calls for edit in self.text.without(call, self.parameters, [*fixed, "num_ctas"])
        ]
        return [decorator, *grid, *dropped]


class GridLauncherForm(TritonForm):
    """A launcher of ours that is called as `kernel[grid](...)`. It picks the compiler's hints, so tiles are left."""

    def _passed(self) -> list[str]:
        renamed = self._option("renamed", {})
        return [renamed.get(name, name) for name in self.parameters[2:]]

    def _hints(self) -> list[Knob]:
        return []

    def _constant_parameters(self) -> list[str]:
        return self._option("constants", [])

    def written(self) -> list[str]:
        return self._option("writes", [])

    def _option(self, name: str, default: Any) -> Any:
        """One of the `launcher` decorator's."""
        keywords = getattr(launcher_of(self.function), "keywords", ())
        return next((ast.literal_eval(each.value) for each in keywords if each.arg == name), default)
