"""Prints the function that launches a cuTile kernel."""

from collections.abc import Iterator

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, listing
from translate.compiler.backends.launching import LaunchPrinter, choices_for, lazy_choices
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


class CuTileLaunch(LaunchPrinter):
    suffix = "tiles"
    takes_none = False

    def body(self, indent: str) -> list[str]:
        passed = [*self.given, *self.captured]
        arguments = [self._argument(each.name) for each in passed]
        for_product = "for_pointer_product" if self.pointers else "for_product"
        usual = code.call(self.use(for_product if self.launch.dot else "for_tiles"), [self.expression(self.tile)])
        tested = walk.names(tuple(test for _, test in self._worked_out(static.FALSE)))
        lists = {
            "constants": [each.name.id for each in passed if static.is_static(each.name)],
            "sizes": [
                each.name.id for each in self.given if isinstance(each.name.type, ir.Tile) and each.name.id in tested
            ],
        }
        options = [("choices", lazy_choices(usual, self._own_choices()))]
        options += [(keyword, listing("", "[]", values)) for keyword, values in lists.items() if values]
        head = [self.stream, self.grid, self.reference, listing("", "[]", arguments)]
        launch = self.use("launch_on_memory" if self.pointers else "launch_tuned")
        return code.lines(code.call(launch, head, [*options, *self.effects()]), indent, self.unit)

    def _checks(self) -> Iterator[Code]:
        """cuTile takes a float for a constant that is marked `int`, unless that is a tile's size."""
        yield from super()._checks()
        shapes = map(build.shape_of, walk.find(self.kernel.body, ir.Expr))
        sizes = {size.id for shape in shapes for size in shape if isinstance(size, ir.Name)}
        given = (each.name for each in self.given if self.pointers and not each.computed)
        if counts := [name.id for name in given if name.type == ir.Number("int") and name.id not in sizes]:
            yield listing(self.use("require_integers"), "()", [f"{name}={name}" for name in counts])

    def _argument(self, name: ir.Name) -> str:
        if not isinstance(name.type, ir.DType):
            return name.id
        dtype = f"{self.use('as_dtype')}({name.id})"
        return f"{name.id} and {dtype}" if self.pointers else dtype  # it may be None, where no branch needs it

    def _worked_out(self, default: ir.Expr) -> list[tuple[str, ir.Expr]]:
        """The added constants that have this default, each with the host code that gives its value."""
        added = {each.name.id for each in self.kernel.parameters if each.default == default}
        return [(name, value) for name, value in self.launch.hints if name in added]

    def _own_choices(self) -> list[tuple[str, Code]]:
        choices = choices_for(self.launch)
        if stages := dict(self.launch.hints).get("latency"):
            count = static.integer("min", static.integer("max", stages, static.const(2)), static.const(10))
            choices.append(("LATENCY", code.Group("", "[]", ("None", self.expression(count)))))
        for name, test in self._worked_out(static.FALSE):  # whether boxes start inside their arrays
            holds = code.call(
                self.use("in_every_block"), [self.grid, code.Affix("lambda bid: ", self.expression(test))]
            )
            choices.append((name, code.Group("", "[]", (holds,))))
        for name, number in self._worked_out(static.ZERO):
            bits = code.call(self.use("float_bits"), [code.Affix("lambda: ", self.expression(number))])
            choices.append((name, code.Group("", "[]", (bits,))))
        order = [*(each.name.id for each in self.kernel.parameters), "waves"]  # they are passed by position
        return sorted(choices, key=lambda choice: order.index(choice[0]))
