"""Collects the support code and the imports that an emitted file needs, under names that the file leaves free."""

from translate.compiler.backends.pieces import Piece, SupportModule, read_support
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import MARK, Links, Module, Span
from translate.compiler.ir.naming import Namer
from translate.core.resources import rules, support_text

# Libraries put their own wrapper in its place, and expect their other files to see that.
_REPLACEABLE = ("launch",)


class Support:
    def __init__(self, language: str, module: Module, program: ir.Program, links: Links) -> None:
        self._importable = {"builtins": "builtins"}
        self._pieces: dict[str, Piece] = {}
        for part in _modules(language, module, links):
            self._importable |= part.imports
            for name, piece in part.pieces.items():
                self._pieces.pop(name, None)  # one that replaces another needs what stands before itself
                self._pieces[name] = piece
        self._importable |= rules(f"to_{language}")["imports"]
        self._module = module
        self._links = links
        self._shared: dict[str, tuple[str, str]] = {}  # what is imported from the module of support code
        in_kernels = {name for function in program.functions for name in (function.name, *Namer.of(function).taken)}
        self._in_kernels = in_kernels
        self._harmless = _harmless_locals(language, module)
        self._namer = Namer(module.identifiers | in_kernels)
        self._names: dict[str, str] = {}
        self._texts: dict[str, str] = {}  # of the pieces that are used

    def fresh(self, *candidates: str) -> str:
        """A name for a new definition in the file."""
        return self._namer.fresh(*candidates)

    def provide(self, name: str) -> str:
        """For another file. Where kernels stay in the source language, it may get a piece that serves both."""
        return self.use(f"bridged_{name}" if f"bridged_{name}" in self._pieces else name)

    def use(self, dotted: str) -> str:
        """The spelling, in this file, of a name such as `tl.load` or `floor_div`."""
        first, dot, rest = dotted.partition(".")
        if first in self._module.hidden_builtins:
            return self.use(f"builtins.{dotted}")
        if first not in self._importable and first not in self._pieces:
            return dotted
        if self._links.support and first in _REPLACEABLE:
            return f"{self._support_module()}.{self._links.provide(first)}"
        if first not in self._names:
            is_imported = first in self._importable and self._module.imported.get(first) == self._importable[first]
            is_free = (is_imported or first in self._harmless) and first not in self._in_kernels
            self._names[first] = first if is_free else self._namer.fresh(first, f"_{first}", f"{first}_")
            if self._links.support and first in self._pieces:
                self._shared[self._names[first]] = self._links.support, self._links.provide(first)
            elif first in self._pieces:
                self._texts[first] = self._pieces[first].renamed(self.use)
        return f"{self._names[first]}{dot}{rest}"

    def _support_module(self) -> str:
        path = self._links.support
        name = path.rpartition(".")[2]
        if path not in self._names:
            self._names[path] = self._namer.fresh(name, f"_{name}")
            package = path.removesuffix(name)
            self._shared[self._names[path]] = package.rstrip(".") or package, name
        return self._names[path]

    def text(self) -> str:
        return "\n\n\n".join(self._texts[name] for name in self._pieces if name in self._texts)

    def imports(self) -> dict[str, tuple[str, str]]:
        """Each name that has to be imported, with its module, if it comes out of one, and its own name."""
        needed = {self._names[name]: path for name, path in self._importable.items() if name in self._names}
        missing = {name: path for name, path in needed.items() if self._module.imported.get(name) != path}
        return {name: _split(name, path) for name, path in missing.items()} | self._shared


def _harmless_locals(language: str, module: Module) -> set[str]:
    """The host code's local variables that would hide no use of support code or an import of the same name."""
    roles = rules(f"to_{language}")["host"]
    needed = set()
    for each in module.references:
        is_text = each.role == "text"
        spellings = str(each.literal).split(MARK)[1::2] if is_text else [roles.get(each.role, "launch")]
        needed |= {spelling.partition(".")[0] for spelling in spellings}
    nested = [each.span for each in module.sites if each.indent]
    nested += [each.span for each in module.untranslated if each.indent]

    def holds_device_code(scope: Span) -> bool:
        return any(scope.start <= span.start <= scope.end for span in nested)

    candidates = module.local_names.keys() - needed
    return {name for name in candidates if not any(map(holds_device_code, module.local_names[name]))}


def _split(name: str, path: str) -> tuple[str, str]:
    """The two halves of `from package import last`; or no package and the whole path, for a plain import."""
    package, _, last = path.rpartition(".")
    is_member = package and (name.strip("_") == last or name.startswith(f"{last}_") or last[0].isupper())
    return (package, last) if is_member else ("", path)


def _modules(language: str, module: Module, links: Links) -> list[SupportModule]:
    """The support code that the target and the source need. A later definition replaces an earlier one."""
    source = rules(module.language) if module.language else {}
    names = [*rules(f"to_{language}")["support"], *source.get("support", ())]
    if links.bridge:
        names += rules(links.bridge).get("bridge", ())
    names += rules(f"to_{language}").get("last_support", ())
    return [read_support(support_text(name)) for name in names]
