"""What every back end does alike for a file: host references, support code and imports."""

import re
from collections.abc import Mapping, Sequence

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.expressions import ExpressionPrinter
from translate.compiler.backends.functions import FunctionPrinter, table
from translate.compiler.backends.support import Support
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import MARK, HostReads, Links, Module, Reference
from translate.core.resources import rules


class FileBackend:
    """Writes the parts of one file. Ask for `support` and `imports` last: they follow from what was written."""

    expression_printer: type[ExpressionPrinter]
    function_printer: type[FunctionPrinter]

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        parameters = [parameter for kernel in program.kernels for parameter in kernel.parameters]
        launches = [kernel.launch for kernel in program.kernels if kernel.launch]
        self._host_reads = module.host_reads
        reads = module.host_reads.values()
        is_foreign = module.language != "torch"  # its callers may pass other libraries' arrays, streams and numbers
        features = {
            "lists": any(launch.lists for launch in launches),
            "dot": any(launch.dot for launch in launches),
            "no_dot": not all(launch.dot for launch in launches),
            "tuned": any(launch.tuned for launch in launches),
            "waves": any("waves" in dict(launch.tuned) for launch in launches),
            "converts": is_foreign or any(isinstance(parameter.name.type, ir.DType) for parameter in parameters),
            "foreign": is_foreign,
            "objects": module.language == "cutile" and any(p.name.type == ir.Number("any") for p in parameters),
            "searches": "autotune" in module.text.lower() and module.language == "tilelang",
            "untimed": any(launch.untimed for launch in launches),
            "attributes": any(each.attributes for each in reads),
            "assumed": any(each.assumed for each in reads),
            "signature": "signature(" in module.text,
            "captured": any(each.captured or each.assumed for each in reads),
            "detaches": False,
            **self.features(program, launches),
        }
        if links.is_general or links.support:  # shared support code has to serve any kernel
            features = dict.fromkeys(features, True)
        self._rules = rules(f"to_{self.expression_printer.language}")
        self._support = Support(self.expression_printer.language, module, program, links, features)
        self._printer = self.function_printer(self.expression_printer(self._support.use), module.indent)

    def features(self, program: ir.Program, launches: Sequence[ir.Launch]) -> Mapping[str, bool]:
        """More flags for the target's templates, which leave out what no kernel of the file needs."""
        return {}

    def function(self, function: ir.Function, indent: str, hints: Sequence[str]) -> list[str]:
        reads = self._reads(function, self._host_reads[function.origin]) if function.origin in self._host_reads else []
        untimed = ["untimed=True"] if function.launch and function.launch.untimed else []
        return self._printer.function(function, indent, [*untimed, *reads, *hints])

    def _reads(self, kernel: ir.Function, reads: HostReads) -> list[Code]:
        """The launcher's arguments that say where it finds what no caller passes."""

        def reader(name: str, entries: list[tuple[str, Code]], texts: list[str]) -> Code:
            used = {word for text in texts for word in re.findall(r"\w+", text)}
            early = ", ".join(f"{each}={self._marked(text)}" for each, text in reads.early.items() if each in used)
            head = f"lambda {early}" if early else "lambda"
            return code.Affix(f"{name}={head}: ", table(entries))

        captured = {p.name.id: reads.captured[p.captured] for p in kernel.parameters if p.captured}
        found: list[Code] = []
        if captured:
            values: list[tuple[str, Code]] = [(name, self._marked(text)) for name, text in captured.items()]
            found.append(reader("captured", values, list(captured.values())))
        if reads.assumed:
            checks: list[tuple[str, Code]] = [
                (label, f"({self._marked(text)}, {code.flat(code.literal(expected))})")
                for label, (text, expected) in reads.assumed.items()
            ]
            found.append(reader("assumed", checks, [text for text, _ in reads.assumed.values()]))
        return [*found, "attributes=True"] if found and reads.attributes else found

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
        return self._support.use(self._rules["host"][reference.role])

    def provide(self, piece: str) -> str:
        return self._support.use(piece)

    def support(self) -> str:
        return self._support.text()

    def imports(self) -> dict[str, tuple[str, str]]:
        return self._support.imports()
