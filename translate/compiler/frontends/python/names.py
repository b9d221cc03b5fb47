"""Finds out what a name stands for, by scope: through imports, aliases and neighbouring modules."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import Assignment, BuiltinAssignment, ImportAssignment, Scope

from translate.compiler.frontends.python.source import SourceFile, imported_file
from translate.core import user_environment
from translate.core.diagnostics import Refusal
from translate.core.languages import PACKAGES
from translate.source.packages import module_file

_MAX_ALIASES = 32
_NEVER_READ = {*PACKAGES, "numpy", "tvm", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Symbol:
    """Something in a library, by its dotted path."""

    path: str
    text: str = field(default="", compare=False)  # as host code can name it


@dataclass(frozen=True)
class Definition:
    source: SourceFile
    node: cst.FunctionDef | cst.Lambda


@dataclass(frozen=True)
class Computed:
    """A name that is assigned exactly once, with the expression that it is given."""

    source: SourceFile
    node: cst.BaseExpression


Meaning = Symbol | Definition | Computed | None


class Resolver:
    def __init__(
        self, main: SourceFile, toolkit: str, exports: Mapping[str, Collection[str]], roots: Sequence[Path]
    ) -> None:
        """`exports` has what a star import of each of the toolkit's modules binds."""
        self.main = main
        self._roots = [main.import_root, main.path.resolve().parent, *roots, *map(Path, sys.path)]
        self._roots += user_environment.import_folders()
        self._modules: dict[str, Path | None] = {}
        self._imports: dict[tuple[Scope, str], str] = {}
        self._origins: dict[str, str] = {}
        self._toolkit, self._exports = toolkit, exports
        self._files: dict[Path, SourceFile | None] = {main.path.resolve(): main}
        self._stars: dict[SourceFile, list[str]] = {}

    def meaning(self, source: SourceFile, node: cst.BaseExpression, scope: Scope | None = None) -> Meaning:
        """What a name or dotted name is, reading the user's other modules if need be."""
        return self._resolve(source, node, scope or source.scope(node), read=True, depth=0)

    def symbol(self, source: SourceFile, node: cst.BaseExpression) -> str:
        """The library path that an expression names, if this file alone shows one."""
        found = self._resolve(source, node, source.scope(node), read=False, depth=0)
        return found.path if isinstance(found, Symbol) else ""

    def member(self, path: str) -> Meaning:
        """What a module has under a name."""
        return self._member(path, read=True, depth=0)

    def imported(self, source: SourceFile, name: str, scope: Scope) -> str:
        """The path that an import statement, and not an alias, binds to this name."""
        if (scope, name) not in self._imports:  # a name may be bound, and asked about, thousands of times
            self._imports[scope, name] = self._imported(source, name, scope)
        return self._imports[scope, name]

    def _imported(self, source: SourceFile, name: str, scope: Scope) -> str:
        bindings = scope[name]
        for binding in bindings:
            if isinstance(binding, ImportAssignment):
                return next(
                    (self.origin(path) for bound, path in imports_of(source, binding.node) if bound == name), ""
                )
        stars = self._star_imports(source) if all(isinstance(each, BuiltinAssignment) for each in bindings) else []
        return next((f"{module}.{name}" for module in stars if name in self._exports.get(module, ())), "")

    def module_file(self, path: str) -> Path | None:
        """The file of a module that lies beside the input, or in its package."""
        if path not in self._modules:
            self._modules[path] = None if path.split(".")[0] in _NEVER_READ else module_file(path, self._roots)
        return self._modules[path]

    def module(self, path: str) -> SourceFile | None:
        """One of the user's modules, read."""
        file = self.module_file(path)
        return self._read(file) if file else None

    def name_of(self, module: SourceFile) -> str:
        """The dotted name by which a module was imported."""
        names = (name for name, file in self._modules.items() if file and self._files.get(file) is module)
        return next(names, ".".join([*module.package, module.path.stem]))

    def origin(self, path: str) -> str:
        """The path in the toolkit, for a name that one of the user's modules imports from there and hands on."""
        if path not in self._origins:
            self._origins[path] = path  # set first, since modules may import each other
            module, _, name = path.rpartition(".")
            file = self.module_file(module) if module else None
            imports = rf"(?m)^\s*(?:import|from) (?={self._toolkit.partition('.')[0]}\b)(?:.*|.*\([^)]*)\b{name}\b"
            if file and re.search(imports.encode(), file.read_bytes()) and (other := self._read(file)):
                found = self.imported(other, name, other.scope(other.module))
                self._origins[path] = found if found.startswith(self._toolkit) else path
        return self._origins[path]

    def files_read(self) -> list[Path]:
        return list(self._files)[1:]

    def _read(self, file: Path) -> SourceFile | None:
        if file not in self._files:
            try:
                self._files[file] = imported_file(file, file.read_bytes())
            except (Refusal, OSError):
                self._files[file] = None
        return self._files[file]

    def _resolve(self, source: SourceFile, node: cst.BaseExpression, scope: Scope, read: bool, depth: int) -> Meaning:
        if depth > _MAX_ALIASES:
            return None
        if isinstance(node, cst.Attribute):
            owner = self._resolve(source, node.value, scope, read, depth + 1)
            return self._member(f"{owner.path}.{node.attr.value}", read, depth) if isinstance(owner, Symbol) else None
        if not isinstance(node, cst.Name) or node.value in ("True", "False", "None"):
            return None
        if path := self.imported(source, node.value, scope):
            return self._member(path, read, depth)
        bindings = list(scope[node.value])
        if not bindings:
            members = (self._member(f"{star}.{node.value}", read, depth) for star in self._star_imports(source))
            return next((member for member in members if not isinstance(member, Symbol | None)), None)
        if len(bindings) > 1:
            return None
        if not isinstance(bindings[0], Assignment):
            return Symbol(f"builtins.{node.value}")
        if isinstance(bindings[0].node, cst.FunctionDef):
            return Definition(source, bindings[0].node)
        value = assigned_value(source, bindings[0].node)
        if value is None:
            return None
        return self._resolve(source, value, source.scope(value), read, depth + 1) or Computed(source, value)

    def _member(self, path: str, read: bool, depth: int) -> Meaning:
        module, _, name = path.rpartition(".")
        file = self.module_file(module) if read and module and not self.module_file(path) else None
        if file is None:
            return Symbol(path)
        other = self._read(file)
        return self._resolve(other, cst.Name(name), other.scope(other.module), read, depth + 1) if other else None

    def _star_imports(self, source: SourceFile) -> list[str]:
        if source not in self._stars:
            statements = (source.parents[star] for star in source.find(cst.ImportStar))
            self._stars[source] = [absolute_module(source, cst.ensure_type(s, cst.ImportFrom)) for s in statements]
        return self._stars[source]


def absolute_module(source: SourceFile, node: cst.ImportFrom) -> str:
    base = source.package[: max(len(source.package) - len(node.relative) + 1, 0)] if node.relative else []
    return ".".join([*base, *([str(get_full_name_for_node(node.module))] if node.module else [])])


def imports_of(source: SourceFile, node: cst.CSTNode) -> list[tuple[str, str]]:
    """Each name that an import statement binds, with the path that it stands for."""
    if isinstance(node, cst.Import):
        return [_bound_by_import(alias) for alias in node.names]
    if not isinstance(node, cst.ImportFrom) or isinstance(node.names, cst.ImportStar):
        return []
    module = absolute_module(source, node)
    return [(a.evaluated_alias or a.evaluated_name, f"{module}.{a.evaluated_name}".lstrip(".")) for a in node.names]


def _bound_by_import(alias: cst.ImportAlias) -> tuple[str, str]:
    if alias.evaluated_alias:
        return alias.evaluated_alias, alias.evaluated_name
    package = alias.evaluated_name.split(".")[0]  # `import a.b` binds `a`
    return package, package


def assigned_value(source: SourceFile, target: cst.CSTNode) -> cst.BaseExpression | None:
    """The right-hand side of a plain assignment to this name, or its own part of `a, b = x, y`."""
    parent = source.parents.get(target)
    if isinstance(parent, cst.AssignTarget):
        return cst.ensure_type(source.parents[parent], cst.Assign).value
    if isinstance(parent, cst.AnnAssign):
        return parent.value
    if isinstance(parent, cst.Element) and isinstance(pattern := source.parents[parent], cst.Tuple):
        values = assigned_value(source, pattern)
        if isinstance(values, cst.Tuple) and len(values.elements) == len(pattern.elements):
            return values.elements[pattern.elements.index(parent)].value
    return None
