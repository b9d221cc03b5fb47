"""A kernel that is launched as `launch(stream, grid, kernel, arguments)`: cuTile's own, or one that we emitted."""

import ast
import json

from translate.gate.observation import Launched
from translate.source.emitted import launcher_of
from translate.source.scanning import last_name
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import ByArch, Constant, Form, Untunable, as_keywords, listed
from translate.tuning.grids import Grid
from translate.tuning.space import Knob, Settings


def _is_launch(call: ast.Call) -> bool:
    return last_name(call).startswith("launch") and len(call.args) == 4 and not call.keywords


class CuTileForm(Form):
    template = "cutile"
    support_name = "Search"
    imports: tuple[str, ...] = (
        "import os",
        "from types import SimpleNamespace",
        "import cuda.tile as ct",
        "import torch",
    )

    def __init__(self, text: Text, function: ast.FunctionDef, launch: Launched) -> None:
        super().__init__(text, function, launch)
        self.parameters = self._passed()
        uses = [text.parents[each] for each in text.uses(self.name, text.tree)]
        self._calls = [use for use in uses if isinstance(use, ast.Call) and _is_launch(use)]
        if not uses or len(self._calls) != len(uses) or function not in text.tree.body:
            raise Untunable("it is used otherwise than as `launch(stream, grid, kernel, (...))`")
        self.hints = self._free_hints()
        self._grid = Grid(text, self._calls[0].args[1])
        self._values = self._arguments()
        for name, node in zip(self.parameters, self._values, strict=False):
            if (value := text.constant(node)) and value == launch.numbers.get(name):
                self.constants[name] = Constant(value, node, self._grid.bindings(node, value))

    def _arguments(self) -> list[ast.expr]:
        """The kernel's arguments, if there is one launch and it spells each of them out."""
        values = self._calls[0].args[3]
        if isinstance(values, ast.Name) and len(self.text.uses(values.id, self.text.owner(values))) == 1:
            values = self.text.definition(values) or values
        if not isinstance(values, ast.Tuple) or len(self._calls) != 1:
            return []
        return [] if any(isinstance(each, ast.Starred) for each in values.elts) else values.elts

    def _passed(self) -> list[str]:
        """The parameters that a launch gives values for."""
        return self.parameters

    def _free_hints(self) -> list[Knob]:
        """Those that the kernel's decorator leaves out, or sets to a constant."""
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
        return [*edits, self.text.after(decorator, f"({as_keywords(hints)})")]

    def searching(self, support: str, fixed: Settings, by_arch: ByArch) -> list[Edit]:
        def config(settings: Settings) -> str:
            return f"dict({as_keywords({name: n for name, n in settings.items() if n})})"

        text, name = self.text, self.text.unused(f"{self.name}_search")
        lines = [f"\n\n{name} = {support}(", f"    {self.name},", *self._description()]
        edits = [text.below(self.function, "\n".join([*lines, *listed(fixed, by_arch, config), ")"]))]
        tile = text.unused("tile") if any(self.bound.values()) else ""
        edits += self._grid.edit(self.following(self._grid, f"{tile}.{{}}"), tile)
        kept = [node for each, node in zip(self.parameters, self._values, strict=False) if each not in self.bound]
        edits += text.dropping(self._values, [node for node in self._values if node not in kept])
        if len(kept) == 1 < len(self._values):  # it has to stay a tuple
            edits.append(text.after(kept[0], ","))
        for call in self._calls:
            edits += [text.replacing(call.func, f"{name}.launch"), *text.dropping(call.args, [call.args[2]])]
        return edits

    def _description(self) -> list[str]:
        return [f"    writes={json.dumps(self.written())},"]


class LauncherForm(CuTileForm):
    """Its launcher chooses the compiler's hints, so only its tile sizes are searched."""

    template = "launcher"
    support_name = "TileSearch"
    imports = ("import os", "from types import SimpleNamespace", "import torch")

    def _passed(self) -> list[str]:
        if launcher_of(self.function):
            return self.parameters[2:]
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

    def _free_hints(self) -> list[Knob]:
        return []

    def _description(self) -> list[str]:
        return []
