"""What every back end does alike for a file: host references, support code and imports."""

import re
from dataclasses import replace

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, names, table
from translate.compiler.backends.expressions import ExpressionPrinter
from translate.compiler.backends.functions import FunctionPrinter
from translate.compiler.backends.host.devices import on_device
from translate.compiler.backends.launching import LaunchPrinter
from translate.compiler.backends.plain import as_its_source
from translate.compiler.backends.pointers import PointerLaunch
from translate.compiler.backends.support import Support
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.compiler.ir.module import MARK, HostReads, Links, Module, Reference, Site
from translate.core.resources import rules


class FileBackend:
    """Writes the parts of one file. Ask for `support` and `imports` last: they follow from what was written."""

    expression_printer: type[ExpressionPrinter]
    function_printer: type[FunctionPrinter]
    launch_printer: type[LaunchPrinter]

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        self._module = module
        self._rules = rules(f"to_{self.expression_printer.language}")
        self._support = Support(self.expression_printer.language, module, program, links)
        self._printer = self.function_printer(self.expression_printer(self._support.use), module.indent)

    def function(self, function: ir.Function, indent: str) -> list[str]:
        return self._printer.function(function, indent)

    def kernel(self, kernel: ir.Function, site: Site) -> tuple[list[str], list[str]]:
        """The launch function takes the kernel's name, since host code knows it by that.

        A kernel that needs no launch function stands in its place.
        """
        reads = self._module.host_reads.get(kernel.origin, HostReads())
        pointers = None
        if signature := self._module.signatures.get(kernel.origin):
            if signature.head and (plain := as_its_source(kernel, signature, reads)):
                return [], [self._marked(signature.head), *self._printer.body(plain, site.indent)]
            pointers = PointerLaunch(kernel, signature, self._marked, self._printer.unit)
            kernel = pointers.kernel
        suffixed = f"{kernel.name}_{self.launch_printer.suffix}"
        name = self._support.fresh(*([suffixed] if kernel.name.startswith("_") else [f"_{kernel.name}", suffixed]))
        launch = self.launch_printer(self._printer, kernel, site.owner + name, self._module.is_loosely_typed, pointers)
        definition = [*launch.decorators(site.indent), *self._printer.function(replace(kernel, name=name), site.indent)]
        captured = self._captured(kernel, reads) if kernel.origin in self._module.host_reads else None
        return definition, launch.function(site.indent, captured)

    def _captured(self, kernel: ir.Function, reads: HostReads) -> Code | None:
        """What reads the values that no caller passes."""

        def reader(entries: list[tuple[str, Code]], texts: list[str]) -> Code:
            used = {word for text in texts for word in re.findall(r"\w+", text)}
            early = ", ".join(f"{each}={self._marked(text)}" for each, text in reads.early.items() if each in used)
            return code.Affix(f"lambda {early}: " if early else "lambda: ", table(entries))

        captured = {p.name.id: reads.captured[p.captured] for p in kernel.parameters if p.captured}
        found: list[Code] = []
        if captured:
            values: list[tuple[str, Code]] = [(name, self._marked(text)) for name, text in captured.items()]
            found.append(reader(values, list(captured.values())))
        if reads.assumed:
            checks: list[tuple[str, Code]] = [
                (label, f"({self._marked(text)}, {code.flat(code.literal(expected))})")
                for label, (text, expected) in reads.assumed.items()
            ]
            found.append(code.Affix("assumed=", reader(checks, [text for text, _ in reads.assumed.values()])))
        if found and reads.attributes:
            given = (p for p in kernel.parameters if p.default is None and not p.captured)
            found.append(code.Affix("constants=", names([p.name.id for p in given if static.is_static(p.name)])))
        return code.call(self._support.use("Captured"), found) if found else None

    def _marked(self, text: str) -> str:
        """Host code, with its marked names of support code as this file spells them."""
        parts = text.split(MARK)
        parts[1::2] = [self._support.use(name) for name in parts[1::2]]
        return "".join(parts)

    def reference(self, reference: Reference) -> str:
        if reference.role == "text":
            return self._marked(str(reference.literal))
        if reference.role == "assign_launch":  # it may stand in a function, where a plain name would be a local
            name = self._support.use("launch")
            return name if "." in name else f'globals()["{name}"]'
        if reference.role == "unavailable":
            name = self._support.use(self._rules["host"]["unavailable"])
            return code.flat(code.call(name, [code.literal(reference.literal)]))
        return self._support.provide(self._rules["host"][reference.role])

    def on_device(self, text: str) -> str:
        return on_device(text, self._module.device, self._rules.get("device", "cuda"))

    def provide(self, piece: str) -> str:
        return self._support.provide(piece)

    def support(self) -> str:
        return self._support.text()

    def imports(self) -> dict[str, tuple[str, str]]:
        return self._support.imports()
