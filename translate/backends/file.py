"""What every back end does alike for a file: host references, support code and imports."""

from collections.abc import Mapping, Sequence

from translate.backends import code
from translate.backends.expressions import Speller
from translate.backends.functions import FunctionPrinter
from translate.backends.support import Support
from translate.ir import nodes as ir
from translate.ir.module import MARK, Links, Module, Reference
from translate.resources import rules


class FileBackend:
    """Writes the parts of one file. Ask for `support` and `imports` last: they follow from what was written."""

    speller: type[Speller]
    printer: type[FunctionPrinter]

    def __init__(self, module: Module, program: ir.Program, links: Links) -> None:
        parameters = [parameter for kernel in program.kernels for parameter in kernel.parameters]
        launches = [kernel.launch for kernel in program.kernels if kernel.launch]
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
            "untimed": False,
            "attributes": False,
            "assumed": False,
            "signature": "signature(" in module.text,
            "captured": any(parameter.captured for parameter in parameters),
            "detaches": False,
            **self.features(program, launches),
        }
        if links.is_general or links.support:  # shared support code has to serve any kernel
            features = dict.fromkeys(features, True)
        self._rules = rules(f"to_{self.speller.language}")
        self._support = Support(self.speller.language, module, program, links, features)
        self._printer = self.printer(self.speller(self._support.use), module.indent)

    def features(self, program: ir.Program, launches: Sequence[ir.Launch]) -> Mapping[str, bool]:
        """More flags for the target's templates, which leave out what no kernel of the file needs."""
        return {}

    def function(self, function: ir.Function, indent: str, hints: Sequence[str]) -> list[str]:
        return self._printer.function(function, indent, hints)

    def reference(self, reference: Reference) -> str:
        if reference.role == "text":
            parts = str(reference.literal).split(MARK)
            return "".join(self._support.use(part) if n % 2 else part for n, part in enumerate(parts))
        if reference.role == "literal":
            return code.flat(code.at_least(code.PRECEDENCE["unary"], code.literal(reference.literal)))
        if reference.role == "dtype":
            return self._support.use(self._rules["dtypes"][reference.literal])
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
