"""Prints the plain function that launches a kernel, as far as every target does that alike."""

from collections.abc import Iterator, Sequence

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.functions import FunctionPrinter
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer


class LaunchPrinter:
    """A target's subclass writes the function's body, and any decorators that tune the kernel."""

    suffix: str  # tells the kernel's name from the function's

    def __init__(self, printer: FunctionPrinter, kernel: ir.Function, reference: str, is_loosely_typed: bool) -> None:
        """`reference` is how the function reaches the kernel."""
        assert kernel.launch and kernel.launch.tile is not None
        self.use = printer.use
        self.unit = printer.unit
        self.expression = printer.expression
        self.kernel = kernel
        self.launch = kernel.launch
        self.tile = kernel.launch.tile
        self.reference = reference
        self.is_loosely_typed = is_loosely_typed
        self.namer = Namer(each.name.id for each in kernel.parameters)
        self.stream = self.namer.fresh("stream", "stream_")
        self.grid = self.namer.fresh("grid", "grid_")
        added = {each.name for each in self.launch.descriptors}
        self.given = [p for p in kernel.parameters if p.default is None and not p.captured and p.name.id not in added]
        self.captured = [p for p in kernel.parameters if p.captured]

    def decorators(self, indent: str) -> list[str]:
        """Those that stand above the kernel's own."""
        return []

    def body(self, indent: str) -> list[str]:
        raise NotImplementedError

    def function(self, indent: str, captured: Code | None) -> list[str]:
        """`captured` reads the values that no caller passes."""
        options = [("writes", names(self.launch.writes)), *([("captured", captured)] if captured else [])]
        parameters = [self.stream, self.grid, *(each.name.id for each in self.given)]
        if self.captured:
            parameters += ["*", *(each.name.id for each in self.captured)]
        return [
            *code.lines(code.call(self.use("launcher"), [], options), indent, self.unit, before="@"),
            *code.lines(listing(self.kernel.name, "()", parameters), indent, self.unit, "def ", ":"),
            *(line for check in self._checks() for line in code.lines(check, indent + self.unit, self.unit)),
            *(indent + self.unit + line for line in self._conversions()),
            *self.body(indent + self.unit),
        ]

    def _checks(self) -> Iterator[Code]:
        """Of what the user said of every call."""
        layouts = {
            "require_contiguous": [each.name.id for each in self.kernel.parameters if each.is_contiguous],
            "require_aligned": [each.name.id for each in self.kernel.parameters if each.is_aligned],
        }
        for check, arrays in layouts.items():
            if arrays:
                yield listing(self.use(check), "()", [f"{name}={name}" for name in arrays])
        values = {each.known_as: each.name.id for each in self.given}
        for condition in self.kernel.conditions:
            yield code.call(self.use("require_sizes"), condition.arguments(values))

    def _conversions(self) -> Iterator[str]:
        """Of the arrays whose dtype the target lacks."""
        for each in self.given:
            if each.taken_through:
                yield f"{each.name.id} = {self.use(each.taken_through)}({each.name.id})"

    def effects(self) -> list[tuple[str, Code]]:
        """The keywords that tell tuning what a timed run would change, by the arrays themselves."""
        if self.launch.untimed:
            return [("updates", "None")]
        lists = {"writes": self.launch.writes, "updates": self.launch.updates}
        return [(keyword, listing("", "[]", arrays)) for keyword, arrays in lists.items() if arrays]


def is_array(parameter: ir.Parameter) -> bool:
    return isinstance(parameter.name.type, ir.Array | ir.ArrayList)


def listing(head: Code, brackets: str, items: Sequence[Code]) -> Code:
    """Short items, which share lines."""
    return code.Group(head, brackets, tuple(items), is_filled=True)


def names(values: Sequence[str]) -> Code:
    return listing("", "[]", list(map(code.literal, values)))


def table(entries: Sequence[tuple[str, Code]]) -> Code:
    return code.Group("", "{}", tuple(code.Affix(f'"{name}": ', value) for name, value in entries))


def choices_for(launch: ir.Launch) -> list[tuple[str, Code]]:
    """The kernel's own settings to time. The launch works out the number of parts."""
    return [(name, str(list(values))) for name, values in launch.tuned if name != "PARTS"]


def lazy_choices(usual: Code, own: Sequence[tuple[str, Code]]) -> Code:
    return code.Affix("lambda: ", code.infix("|", usual, table(own)) if own else usual)
