"""Prints the function that builds and launches a TileLang kernel."""

import itertools

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, listing
from translate.compiler.backends.launching import LaunchPrinter, choices_for, is_array, lazy_choices
from translate.compiler.ir import buffers, static
from translate.compiler.ir import nodes as ir

_OWN_CHOICES = {"stages": "[3, 2, 4]", "scope": '["local.fragment"]', "staged": "[True]", "by_tma": "[True]"}


class TileLangLaunch(LaunchPrinter):
    suffix = "factory"

    def body(self, indent: str) -> list[str]:
        arrays = [f'"{each.name.id}": {each.name.id}' for each in self.given if is_array(each)]
        lists: dict[str, list[Code]] = {
            "scalars": [each.name.id for each in self.given if isinstance(each.name.type, ir.Tile)],
            "constants": self._constants(),
        }
        options = [("choices", lazy_choices(self.as_asked(self._usual_choices()), choices_for(self.launch)))]
        options += [(keyword, listing("", "[]", values)) for keyword, values in lists.items() if values]
        head = [self.reference, self.grid, listing("", "{}", arrays)]
        takes_pointers = any(buffers.step_of(each, "use_as_pointers") for each in self.kernel.body)
        launch = self.use("launch_on_memory" if takes_pointers else "launch_tuned")
        return code.lines(code.call(launch, head, [*options, *self.effects()]), indent, self.unit)

    def _constants(self) -> list[Code]:
        """What the factory takes after the arrays. Of a number whose dtype is open, that is its dtype."""
        parameters = [each for each in (*self.given, *self.captured) if not is_array(each)]
        taken = [each for each in parameters if each.parts or not isinstance(each.name.type, ir.Tile)]
        result: list[Code] = []
        for is_checked, run in itertools.groupby(taken, self._is_checked):
            if is_checked:
                pairs = [f"{each.name.id}={each.name.id}" for each in run]
                result.append(code.Affix("*", listing(self.use("integers"), "()", pairs)))
            else:
                result += [f"{self.use('dtype_of')}({each.name.id})" if each.parts else each.name.id for each in run]
        return result

    def _is_checked(self, parameter: ir.Parameter) -> bool:
        return self.is_loosely_typed and parameter.name.type == ir.Number("int") and not parameter.captured

    def _usual_choices(self) -> Code:
        launch = self.launch
        assert isinstance(launch, buffers.FactoryLaunch)
        elements = self.expression(static.resolve(self.tile))
        if not launch.dot:
            return code.call(self.use("for_tiles"), [elements], self._given_options("num_warps"))
        options: list[tuple[str, Code]] = [("rows", self.expression(launch.rows))] if launch.rows else []
        if launch.bulk:
            options.append(("bulk", listing("", "[]", launch.bulk)))
        options += [(name, _OWN_CHOICES[name]) for name in launch.settings[1:]]
        given = dict(self._given_options("num_warps", "num_stages"))
        if given:  # Triton's default is worth timing, since two blocks of four warps take turns on the tensor cores
            given["num_warps"] = f"{code.flat(given['num_warps'])} or 4"
        return code.call(self.use("for_product"), [elements], [*options, *given.items()])

    def _given_options(self, *names: str) -> list[tuple[str, Code]]:
        """What a launch in Triton's manner says of its warps and stages."""
        given = names if self.pointers else ()
        return [(name, code.call(self.use("given_option"), [code.literal(name)])) for name in given]
