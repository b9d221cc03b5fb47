"""Which of a folder's modules import which, and what they take from each other. Nothing is run."""

import ast
import re
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from translate.batch.tree import Tree
from translate.source.packages import module_file, package_of

Member = tuple[Path, str]  # a module's file, and a name in it


@dataclass(frozen=True)
class Binding:
    """One name that an import binds."""

    name: str  # dotted for `import a.b`, and * for a star
    module: str  # in full
    member: str  # empty where the module itself is bound
    file: Path | None  # of the module, if it is the user's
    is_leading: bool  # nothing but imports runs before it
    is_relative: bool = False


def parse(file: Path) -> ast.Module:
    """Empty if the file cannot be read. The front end says why."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


class Imports:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        holders = (package_of(tree.root / name)[0] for name in tree.python_files if name.endswith("__init__.py"))
        plain = [
            folder for folder in (tree.root, tree.root / "src") if folder.is_dir() and not package_of(folder / "_")[1]
        ]
        self.roots = tuple(dict.fromkeys([*holders, *plain]))
        self.bindings = cache(self._bindings)
        self.taken_by = cache(self._taken_by)
        self._parse = cache(parse)
        self._statements = cache(self._statements_by_name)
        self._needs = cache(self._needs_of)
        self._find = cache(lambda name, folders: module_file(name, list(folders)))

    def _bindings(self, file: Path) -> list[Binding]:
        body = self._parse(file).body
        root, package = package_of(file)
        folders = (root, *self.roots)
        leading = _leading(body)
        found = []
        for node in (node for statement in body for node in ast.walk(statement)):
            if isinstance(node, ast.Import):
                found += [
                    Binding(each.asname or each.name, each.name, "", self._find(each.name, folders), node in leading)
                    for each in node.names
                ]
            elif isinstance(node, ast.ImportFrom):
                base = package[: max(len(package) - node.level + 1, 0)] if node.level else []
                module = ".".join([*base, node.module] if node.module else base)
                where = (file.parents[min(node.level, len(file.parents)) - 1],) if node.level and not base else folders
                for each in node.names:
                    name, inner = each.asname or each.name, f"{module}.{each.name}".lstrip(".")
                    target = (inner, "") if self._find(inner, where) else (module, each.name)
                    found.append(Binding(name, *target, self._find(target[0], where), node in leading, node.level > 0))
        return found

    def closure(self, file: Path, with_packages: bool = False) -> set[Path]:
        """The file and all that it imports, however indirectly. `with_packages` adds the `__init__.py`s on the way."""
        found, pending = set[Path](), [file]
        while pending:
            if (current := pending.pop()) not in found:
                found.add(current)
                pending += [each.file for each in self.bindings(current) if each.file]
                if with_packages:
                    inits = (folder / "__init__.py" for folder in current.parents[: len(package_of(current)[1])])
                    pending += [init for init in inits if init.is_file()]
        return found

    def touches(self, file: Path, toolkit: str) -> bool:
        """Whether a file names the toolkit in code, or gets a part of it from another module."""
        text = file.read_bytes()
        # A probe names it in a string; and a file that Python cannot parse has no imports to go by.
        if re.search(rf"(?m)[(][\"']{re.escape(toolkit)}\b|^(import|from) {re.escape(toolkit)}\b".encode(), text):
            return True

        def leads_there(each: Binding, depth: int = 0) -> bool:
            if f"{each.module}.{each.member}.".startswith(f"{toolkit}.") or each.name == toolkit.partition(".")[0]:
                return True
            onward = self.bindings(each.file) if each.file and each.member and depth < 8 else ()
            return any(leads_there(other, depth + 1) for other in onward if each.member in (other.name, "*"))

        return any(map(leads_there, self.bindings(file)))

    def _taken_by(self, file: Path) -> set[Member]:
        """What a file takes from other modules."""
        named = {(each.file, each.member) for each in self.bindings(file) if each.file and each.member not in ("", "*")}
        return named | {member for member in self._reads(file, self._parse(file).body) if member[0] != file}

    def called(self) -> dict[Path, frozenset[str]]:
        """For each module, the names in it that the tree's other files call."""
        found: dict[Path, frozenset[str]] = {}
        for user in (self.tree.root / name for name in self.tree.python_files):
            for file, name in self._called_by(user):
                found[file] = found.get(file, frozenset()) | {name}
        return found

    def _called_by(self, file: Path) -> set[Member]:
        callees = [
            node.func for node in ast.walk(self._parse(file)) if isinstance(node, ast.Call) and dotted(node.func)
        ]
        plain = [each for each in callees if isinstance(each, ast.Name)]
        modules = {each.name: each.file for each in self.bindings(file) if each.file and not each.member}
        found = {member for member in self._reads(file, plain) if member[0] != file}
        for each in callees:
            if isinstance(each, ast.Attribute) and (home := modules.get(dotted(each.value))):
                found.add((home, each.attr))
        return found

    def needed_unchanged(self, file: Path, kernels: Collection[str]) -> tuple[set[Member], set[Member]]:
        """What a file that stays in the source language relies on: all its kernels reach, and the values it imports.

        The second set holds the functions and classes that its host code takes, which may be translated.
        """
        definitions = [node for node in ast.walk(self._parse(file)) if getattr(node, "name", None) in kernels]
        on_device = self._reach(self._reads(file, definitions), through_functions=True)
        on_host = self._reach(self.taken_by(file), through_functions=False)
        functions = {
            member for member in on_host if any(map(_is_definition, self._statements(member[0]).get(member[1], ())))
        }
        return on_device | (on_host - functions), functions

    def _reach(self, start: set[Member], through_functions: bool) -> set[Member]:
        found, pending = set[Member](), list(start)
        while pending:
            if (member := pending.pop()) in found:
                continue
            found.add(member)
            pending += self._needs(*member, through_functions)
        return found

    def _needs_of(self, file: Path, name: str, through_functions: bool) -> set[Member]:
        statements = self._statements(file).get(name, ())
        followed = [each for each in statements if through_functions or not _is_definition(each)]
        return self._reads(file, [*followed, ast.Name(name, ast.Load())])

    def _statements_by_name(self, file: Path) -> dict[str, list[ast.AST]]:
        """The definitions and assignments that bind each of a module's names."""
        found: dict[str, list[ast.AST]] = {}
        pending: list[ast.AST] = list(self._parse(file).body)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
                names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
                for name in {each.id for each in names if isinstance(each.ctx, ast.Store)}:
                    found.setdefault(name, []).append(node)
            else:
                pending += ast.iter_child_nodes(node)
        return found

    def _reads(self, file: Path, nodes: Iterable[ast.AST]) -> set[Member]:
        """Each name that the code reads, both as its own module's and as that of the module it may come from."""
        bindings, found = self.bindings(file), set[Member]()
        modules = {each.name: each.file for each in bindings if each.file and not each.member}
        members = {each.name: (each.file, each.member) for each in bindings if each.file and each.member}
        stars = [each.file for each in bindings if each.file and each.member == "*"]
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            if isinstance(node, ast.Name):
                found |= {(home, node.id) for home in (file, *stars)} | {members.get(node.id, (file, node.id))}
            elif isinstance(node, ast.Attribute) and (home := modules.get(dotted(node.value))):
                found.add((home, node.attr))
        return found


def _leading(body: list[ast.stmt]) -> list[ast.stmt]:
    """The docstring and the imports that come before any other code."""
    for at, statement in enumerate(body):
        is_docstring = at == 0 and isinstance(statement, ast.Expr)
        if not (is_docstring or isinstance(statement, ast.Import | ast.ImportFrom)):
            return body[:at]
    return body


def dotted(node: ast.expr) -> str:
    """The text of a name or a dotted name. Empty for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return f"{owner}.{node.attr}" if owner else ""
    return node.id if isinstance(node, ast.Name) else ""


def _is_definition(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
