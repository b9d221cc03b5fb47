"""Shows that kernels in a linked folder are the ones that the gate ran.

The gate runs a file that stands alone. The file that is written imports its helpers and its launcher instead. A
fingerprint covers a kernel and all that it refers to, and does not depend on where these are or what they are called.
"""

import ast
import hashlib
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

from translate.source.emitted import launcher_of, usual_name
from translate.source.python_files import syntax_tree
from translate.source.scanning import last_name

Locate = Callable[[Path, str, int], Path | None]  # the file that an import names: importer, module, leading dots
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def _local_names(definition: ast.AST) -> list[str]:
    """Each name that a definition binds, once, in an order that does not depend on the names."""
    names = []
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            names.append(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef):
            names += [inner.name for inner in node.body if isinstance(inner, _DEFINITIONS)]
    return list(dict.fromkeys(names))


def _marker_of(definition: ast.AST) -> ast.expr | None:
    """The decorator that makes it a launch function, or a Triton kernel that needs none."""
    jits = (each for each in getattr(definition, "decorator_list", [])[-1:] if last_name(each) == "jit")
    return launcher_of(definition) or next(jits, None)


class Fingerprints:
    def __init__(
        self, texts: dict[Path, str], locate: Locate = lambda *_: None, support_files: Collection[Path] = ()
    ) -> None:
        self._locate = locate
        self._support_files = support_files
        self._tree = cache(lambda file: syntax_tree(texts[file]))
        self._bindings = cache(self._read_bindings)
        self._known: dict[ast.AST, str] = {}

    def of_kernels(self, file: Path, names: Collection[str]) -> list[str]:
        nodes = (node for node in ast.walk(self._tree(file)) if isinstance(node, ast.FunctionDef))
        kernels = sorted(
            (node for node in nodes if node.name in names and _marker_of(node)), key=lambda node: node.lineno
        )
        return [
            f"{node.name}({', '.join(arg.arg for arg in node.args.args)}) {self._of(file, node)}" for node in kernels
        ]

    def _read_bindings(self, file: Path) -> dict[str, ast.AST | tuple[str, int, str]]:
        """Each function and class, at any depth but a class's; and for each import its module, dots and member."""
        found: dict[str, ast.AST | tuple[str, int, str]] = {}
        pending: list[ast.AST] = list(reversed(self._tree(file).body))
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Import):
                found |= {each.asname or each.name: (each.name, 0, "") for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                found |= {each.asname or each.name: (node.module or "", node.level, each.name) for each in node.names}
            elif isinstance(node, _DEFINITIONS):
                found[node.name] = node
            elif isinstance(node, ast.stmt | ast.ExceptHandler):
                pending += reversed(list(ast.iter_child_nodes(node)))
        return found

    def _meaning(self, file: Path, name: str) -> str:
        """A fingerprint of the code that a name stands for; or, for code that is not followed, its name."""
        binding = self._bindings(file).get(name)
        if isinstance(binding, tuple):
            module, dots, member = binding
            home = self._locate(file, module, dots)
            if home and home in self._support_files:  # a file that stands alone has all of that in itself
                return self._meaning(home, member)
            is_defined = home is not None and isinstance(self._bindings(home).get(member), _DEFINITIONS)
            meaning = self._meaning(home, member) if home and is_defined else member
            return ".".join(part for part in (module, member) if part) if meaning == member else meaning
        return self._of(file, binding) if binding else usual_name(name)

    def _is_builtins(self, file: Path, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._bindings(file).get(node.id) == ("builtins", 0, "")

    def _of(self, file: Path, definition: ast.AST) -> str:
        if definition not in self._known:
            self._known[definition] = "itself"  # what a recursive reference sees
            numbers = {name: f"local {number}" for number, name in enumerate(_local_names(definition))}

            def spell(node: object, local: dict[str, str] = numbers) -> object:
                if isinstance(node, list):
                    return [spell(item, local) for item in node]
                if isinstance(node, ast.Name):
                    return local.get(node.id) or self._meaning(file, node.id)
                if isinstance(node, ast.Attribute) and self._is_builtins(file, node.value):  # the file hides it
                    return node.attr
                if isinstance(node, ast.arg):
                    return numbers[node.arg], spell(node.annotation, local={})
                if isinstance(node, ast.keyword) and node.arg == "captured":  # it names the user's host code
                    return node.arg
                if not isinstance(node, ast.AST):
                    return repr(node)
                parts = dict(ast.iter_fields(node))
                if node is definition:
                    marker = _marker_of(definition)  # the decorators above it are the user's own
                    parts |= {"name": "", "decorator_list": [marker] if marker else parts["decorator_list"]}
                return type(node).__name__, [
                    spell(value, {} if name == "defaults" else local) for name, value in parts.items()
                ]

            self._known[definition] = hashlib.sha256(repr(spell(definition)).encode()).hexdigest()
        return self._known[definition]
