"""Prints the plain function that launches a kernel, as far as every target does that alike."""

from collections.abc import Iterator, Sequence

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, listing, names, table
from translate.compiler.backends.functions import FunctionPrinter
from translate.compiler.backends.pointers import PointerLaunch
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.compiler.ir.naming import Namer


class LaunchPrinter:
    """A target's subclass writes the function's body, and any decorators that tune the kernel."""

    suffix: str  # tells the kernel's name from the function's
    takes_none = True  # for an array that the kernel leaves alone

    def __init__(
        self,
        printer: FunctionPrinter,
        kernel: ir.Function,
        reference: str,
        is_loosely_typed: bool,
        pointers: PointerLaunch | None = None,
    ) -> None:
        """`reference` is how the function reaches the kernel. `pointers` is for one whose callers pass those."""
        assert kernel.launch and kernel.launch.tile is not None
        self.use = printer.use
        self.unit = printer.unit
        self.expression = printer.expression
        self.kernel = kernel
        self.launch = kernel.launch
        self.tile = pointers.sized(static.resolve(kernel.launch.tile)) if pointers else kernel.launch.tile
        self.reference = reference
        self.is_loosely_typed = is_loosely_typed
        self.namer = Namer(
            [*(each.name.id for each in kernel.parameters), *(pointers.local.values() if pointers else ())]
        )
        self.stream = self.namer.fresh("stream", "stream_")
        self.grid = self.namer.fresh("grid", "grid_")
        added = {each.name for each in self.launch.descriptors}
        self.given = [p for p in kernel.parameters if p.default is None and not p.captured and p.name.id not in added]
        self.captured = [p for p in kernel.parameters if p.captured]
        self.pointers = pointers

    def decorators(self, indent: str) -> list[str]:
        """Those that stand above the kernel's own."""
        return []

    def body(self, indent: str) -> list[str]:
        raise NotImplementedError

    def function(self, indent: str, captured: Code | None) -> list[str]:
        """`captured` reads the values that no caller passes."""
        pointers = self.pointers
        inside = indent + self.unit
        options = pointers.options() if pointers else [("writes", names(self.launch.writes))]
        options += [("captured", captured)] if captured else []
        passed = pointers.parameters() if pointers else [each.name.id for each in self.given]
        parameters = [self.stream, self.grid, *passed]
        if self.captured:
            parameters += ["*", *(each.name.id for each in self.captured)]
        return [
            *(pointers.decorators(indent) if pointers else ()),
            *code.lines(code.call(self.use("launcher"), [], options), indent, self.unit, before="@"),
            *code.lines(listing(self.kernel.name, "()", parameters), indent, self.unit, "def ", ":"),
            *(line for check in self._checks() for line in code.lines(check, inside, self.unit)),
            *(pointers.conversions(inside, self.takes_none) if pointers else ()),
            *(inside + line for line in self._conversions()),
            *self.body(inside),
        ]

    def as_asked(self, choices: Code) -> Code:
        """The settings to time, with those first that a launch's own options ask for."""
        return code.call(self.use("as_asked"), [choices]) if self.pointers else choices

    def _checks(self) -> Iterator[Code]:
        """Of what the user said of every call."""
        layouts = {
            "require_contiguous": [each.name.id for each in self.kernel.parameters if each.is_contiguous],
            "require_aligned": [each.name.id for each in self.kernel.parameters if each.is_aligned],
        }
        for check, arrays in layouts.items():
            if arrays:
                yield listing(self.use(check), "()", [f"{name}={name}" for name in arrays])
        values = self.pointers.local if self.pointers else {each.known_as: each.name.id for each in self.given}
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


def choices_for(launch: ir.Launch) -> list[tuple[str, Code]]:
    """The kernel's own settings to time. The launch works out the number of parts."""
    return [(name, str(list(values))) for name, values in launch.tuned if name != "PARTS"]


def lazy_choices(usual: Code, own: Sequence[tuple[str, Code]]) -> Code:
    return code.Affix("lambda: ", code.infix("|", usual, table(own)) if own else usual)
