"""A kernel that is launched as `launch(stream, grid, kernel, arguments)`: cuTile's own, or one that we emitted."""

import ast
import json

from translate.gate.ports.records import Launched
from translate.scanning import last_name
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import ByArch, Constant, Form, Untunable, listed
from translate.tuning.grids import Grid
from translate.tuning.space import Knob, Settings


class CuTileForm(Form):
    template = "cutile"
    imports = {  # noqa: RUF012
        "os": "import os",
        "SimpleNamespace": "from types import SimpleNamespace",
        "ct": "import cuda.tile as ct",
        "torch": "import torch",
    }

    def __init__(self, text: Text, function: ast.FunctionDef, launch: Launched) -> None:
        super().__init__(text, function, launch)
        self.parameters = self._passed()
        calls = [text.parents[each] for each in text.uses(self.name, text.tree)]
        self._calls = [
            c
            for c in calls
            if isinstance(c, ast.Call) and last_name(c).startswith("launch") and len(c.args) == 4 and not c.keywords
        ]
        if not calls or len(self._calls) != len(calls) or function not in text.tree.body:
            raise Untunable("it is used otherwise than as `launch(stream, grid, kernel, (...))`")
        self.hints = self._own_hints()
        self._grid, values = Grid(text, self._calls[0].args[1]), self._calls[0].args[3]
        if isinstance(values, ast.Name) and len(text.uses(values.id, text.owner(values))) == 1:
            values = text.definition(values) or values
        self._values = values.elts if isinstance(values, ast.Tuple) and len(self._calls) == 1 else []
        if any(isinstance(each, ast.Starred) for each in self._values):
            self._values = []
        for name, node in zip(self.parameters, self._values, strict=False):
            if (value := text.constant(node)) and value == launch.numbers.get(name):
                self.constants[name] = Constant(value, node, self._grid.bindings(node, value))

    def _passed(self) -> list[str]:
        return self.parameters

    def _own_hints(self) -> list[Knob]:
        decorator = self.function.decorator_list[-1] if self.function.decorator_list else None
        given = {each.arg: self.text.constant(each.value) for each in getattr(decorator, "keywords", ())}
        hints = self.hints_of("cutile", self.launch.settings)
        return [each for each in hints if decorator and given.get(each.name, 0) is not None]

    def pinned(self, settings: Settings, is_final: bool = False) -> list[Edit]:
        edits, tiles = self.with_tiles(self._grid, settings, is_final)
        edits += [self.text.replacing(self._values[self.parameters.index(name)], str(n)) for name, n in tiles.items()]
        changed = (each for each in self.hints if settings.get(each.name, each.value) != each.value)
        if not (hints := {each.name: settings[each.name] or None for each in changed}):
            return edits
        decorator = self.function.decorator_list[-1]
        if isinstance(decorator, ast.Call):
            return edits + self.text.with_keywords(decorator, hints)
        end = self.text.end(decorator)
        return [*edits, (end, end, f"({', '.join(f'{name}={value}' for name, value in hints.items())})")]

    def searching(self, support: str, fixed: Settings, by_arch: ByArch) -> list[Edit]:
        def config(settings: Settings) -> str:
            return f"dict({', '.join(f'{name}={n}' for name, n in settings.items() if n)})"

        text, name = self.text, self.text.unused(f"{self.name}_search")
        lines = [f"\n\n{name} = {support}(", f"    {self.name},", *self._description()]
        edits = [text.below(self.function, "\n".join([*lines, *listed(fixed, by_arch, config), ")"]))]
        tile = text.unused("tile") if any(self.bound.values()) else ""
        edits += self._grid.edit(self.following(self._grid, f"{tile}.{{}}"), tile)
        kept = [node for each, node in zip(self.parameters, self._values, strict=False) if each not in self.bound]
        edits += text.dropping(self._values, [node for node in self._values if node not in kept])
        edits += [(text.end(kept[0]), text.end(kept[0]), ",")] if len(kept) == 1 < len(self._values) else []
        for call in self._calls:
            edits += [text.replacing(call.func, f"{name}.launch"), *text.dropping(call.args, [call.args[2]])]
        return edits

    def _description(self) -> list[str]:
        return [f"    writes={json.dumps(self.written())},"]


class LauncherForm(CuTileForm):
    """Its launcher chooses the compiler's hints, so only its tile sizes are searched."""

    template = "launcher"
    imports = {name: line for name, line in CuTileForm.imports.items() if name != "ct"}  # noqa: RUF012

    def _passed(self) -> list[str]:
        keywords = {
            each.arg: each.value
            for decorator in self.function.decorator_list
            for each in getattr(decorator, "keywords", ())
        }
        if isinstance(names := keywords.get("names"), ast.Constant):
            return str(names.value).split()
        return [
            n
            for n in self.parameters
            if not (n.endswith(("_shape", "_stride")) and n.rpartition("_")[0] in self.parameters)
        ]

    def _own_hints(self) -> list[Knob]:
        return []

    def _description(self) -> list[str]:
        return []
