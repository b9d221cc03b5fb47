"""Collects the support code and the imports that an emitted file needs, under names that the file leaves free."""

import re
from collections.abc import Mapping

from translate.ir import nodes as ir
from translate.ir.module import Module
from translate.ir.naming import Namer
from translate.resources import render, rules

_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
# A string or a comment, which is left alone; or a name that is neither an attribute nor a keyword argument.
_TOKEN = re.compile(r'""".*?"""|"[^"\n]*"|#[^\n]*|(?<![.\w])([A-Za-z_]\w*)\b(?!=[^=])', re.DOTALL)


class Support:
    def __init__(self, language: str, module: Module, program: ir.Program, features: Mapping[str, bool]) -> None:
        self._importable: dict[str, str] = rules(language)["imports"]
        self._module = module
        text = "\n\n".join(render(f"{language}/{part}.py.jinja", **features) for part in ("device", "launcher", "host"))
        self._pieces = {
            match[1]: piece.strip() for piece in text.split("\n\n\n") if (match := _DEFINITION.search(piece))
        }
        in_kernels = {name for function in program.functions for name in (function.name, *Namer.of(function).taken)}
        self._in_kernels, self._namer = in_kernels, Namer(module.identifiers | in_kernels)
        self._names: dict[str, str] = {}

    def use(self, dotted: str) -> str:
        """The spelling, in this file, of a name such as `tl.load` or `floor_div`."""
        first, dot, rest = dotted.partition(".")
        if first not in self._importable and first not in self._pieces:
            return dotted
        if first not in self._names:
            is_imported = first in self._importable and self._module.imported.get(first) == self._importable[first]
            is_free = is_imported and first not in self._in_kernels
            self._names[first] = first if is_free else self._namer.fresh(first, f"_{first}", f"{first}_")
            self._rename(self._pieces.get(first, ""))  # which uses whatever it mentions
        return f"{self._names[first]}{dot}{rest}"

    def _rename(self, text: str) -> str:
        return _TOKEN.sub(lambda match: self.use(match[1]) if match[1] else match[0], text)

    def text(self) -> str:
        return "\n\n\n".join(self._rename(piece) for name, piece in self._pieces.items() if name in self._names)

    def imports(self) -> dict[str, str]:
        """Each name that has to be imported, with its path."""
        needed = {self._names[name]: path for name, path in self._importable.items() if name in self._names}
        return {name: path for name, path in needed.items() if self._module.imported.get(name) != path}
