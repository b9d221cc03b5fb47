"""Collects the support code and the imports that an emitted file needs, under names that the file leaves free."""

import re
from collections.abc import Mapping
from functools import cache

from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Links, Module
from translate.compiler.ir.naming import Namer
from translate.core.languages import LANGUAGES
from translate.core.resources import render, rules

_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
# A string or a comment, which is left alone; or a name that is neither an attribute nor a keyword argument.
_TOKEN = re.compile(r'""".*?"""|"[^"\n]*"|#[^\n]*|(?<![.\w])([A-Za-z_]\w*)\b(?!=[^=])', re.DOTALL)
# Libraries put their own wrapper in its place, and expect their other files to see that.
_REPLACEABLE = ("launch",)


class Support:
    def __init__(
        self, language: str, module: Module, program: ir.Program, links: Links, features: Mapping[str, bool]
    ) -> None:
        source_imports = rules(module.language).get("imports", {}) if module.language else {}
        self._importable: dict[str, str] = rules("launcher")["imports"] | source_imports
        self._importable |= rules(f"to_{language}")["imports"]
        self._module = module
        self._links = links
        self._pieces = dict(_pieces(language, links.bridge, tuple(features.items())))
        if source_imports:
            self._pieces |= _of_source(module, links)
        self._shared: dict[str, tuple[str, str]] = {}  # what is imported from the module of support code
        in_kernels = {name for function in program.functions for name in (function.name, *Namer.of(function).taken)}
        self._in_kernels = in_kernels
        self._namer = Namer(module.identifiers | in_kernels)
        self._names: dict[str, str] = {}

    def use(self, dotted: str) -> str:
        """The spelling, in this file, of a name such as `tl.load` or `floor_div`."""
        first, dot, rest = dotted.partition(".")
        if first not in self._importable and first not in self._pieces:
            return dotted
        if self._links.support and first in _REPLACEABLE:
            return f"{self._support_module()}.{self._links.provide(first)}"
        if first not in self._names:
            is_imported = first in self._importable and self._module.imported.get(first) == self._importable[first]
            is_free = is_imported and first not in self._in_kernels
            self._names[first] = first if is_free else self._namer.fresh(first, f"_{first}", f"{first}_")
            if self._links.support and first in self._pieces:
                self._shared[self._names[first]] = self._links.support, self._links.provide(first)
            else:
                self._rename(self._pieces.get(first, ""))  # which uses whatever it mentions
        return f"{self._names[first]}{dot}{rest}"

    def _support_module(self) -> str:
        path = self._links.support
        name = path.rpartition(".")[2]
        if path not in self._names:
            self._names[path] = self._namer.fresh(name, f"_{name}")
            package = path.removesuffix(name)
            self._shared[self._names[path]] = package.rstrip(".") or package, name
        return self._names[path]

    def _rename(self, text: str) -> str:
        return _TOKEN.sub(lambda match: self.use(match[1]) if match[1] else match[0], text)

    def text(self) -> str:
        used = (piece for name, piece in self._pieces.items() if name in self._names and not self._links.support)
        return "\n\n\n".join(map(self._rename, used))

    def imports(self) -> dict[str, tuple[str, str]]:
        """Each name that has to be imported, with its module, if it comes out of one, and its own name."""
        needed = {self._names[name]: path for name, path in self._importable.items() if name in self._names}
        missing = {name: path for name, path in needed.items() if self._module.imported.get(name) != path}
        return {name: _split(name, path) for name, path in missing.items()} | self._shared


def _split(name: str, path: str) -> tuple[str, str]:
    """The two halves of `from package import last`; or no package and the whole path, for a plain import."""
    package, _, last = path.rpartition(".")
    return (package, last) if package and (last == name or last[0].isupper()) else ("", path)


@cache
def _pieces(language: str, bridge: str, features: tuple[tuple[str, bool], ...]) -> dict[str, str]:
    """The target's support code, by the name that each piece defines."""
    source = {}
    if bridge and "launch" in rules(bridge)["host"]:
        source = {"module": LANGUAGES[bridge].module, **{role: name for name, role in rules(bridge)["host"].items()}}
    parts = (
        render(f"{language}/{part}.py.jinja", source=source, **dict(features))
        for part in ("device", "launcher", "host")
    )
    return _split_up("\n\n".join(parts))


def _of_source(module: Module, links: Links) -> dict[str, str]:
    """What stands in for the source toolkit's own host API, whatever the target."""

    def mentions(word: str) -> bool:
        return links.is_general or bool(links.support) or word in module.text

    return _split_up(render(f"from_{module.language}.py.jinja", mentions=mentions))


def _split_up(text: str) -> dict[str, str]:
    pieces = {}
    for piece in text.split("\n\n\n"):
        if definition := _DEFINITION.search(piece):
            pieces[definition[1]] = piece.strip()
    return pieces
