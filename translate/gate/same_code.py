"""Shows that kernels in a linked folder are the ones that the gate ran.

The gate runs a file that stands alone. The file that is written imports its helpers and its launcher instead. A
fingerprint covers a kernel and all that it refers to, and does not depend on where these are or what they are called.
"""

import ast
import hashlib
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

Locate = Callable[[Path, str, int], Path | None]  # the file that an import names: importer, module, leading dots
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_LAUNCH_FACTS = (
    *("names", "arrays", "scalars", "numbers", "writes", "tile", "dot", "rows"),
    *("checks", "takes", "tuned", "descriptors", "bulk", "likely", "inside"),
)
_DEVICE_DECORATORS = ("jit", "constexpr_f", ".macro", ".function")


def _own(definition: ast.AST) -> list[ast.expr]:
    """A kernel's decorators from its launcher inwards. Anything else has none."""
    decorators = getattr(definition, "decorator_list", [])
    is_launcher = [any(word.arg == "tile" for word in getattr(each, "keywords", ())) for each in decorators]
    return decorators[is_launcher.index(True) :] if True in is_launcher else []


class Fingerprints:
    def __init__(self, texts: dict[Path, str], locate: Locate = lambda *_: None) -> None:
        self._locate = locate
        self._tree = cache(lambda file: ast.parse(texts[file]))
        self._bindings = cache(self._read_bindings)
        self._known: dict[ast.AST, str] = {}

    def of_kernels(self, file: Path, names: Collection[str]) -> list[str]:
        nodes = (node for node in ast.walk(self._tree(file)) if isinstance(node, ast.FunctionDef))
        kernels = sorted((node for node in nodes if node.name in names and _own(node)), key=lambda node: node.lineno)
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

    def _meaning(self, file: Path, name: str, is_support: bool) -> str:
        binding = self._bindings(file).get(name)
        if isinstance(binding, tuple):
            home = self._locate(file, *binding[:2])
            is_defined = home is not None and isinstance(self._bindings(home).get(binding[2]), _DEFINITIONS)
            meaning = self._meaning(home, binding[2], is_support) if home and is_defined else binding[2]
            return ".".join(filter(None, binding[::2])) if meaning == binding[2] else meaning
        decorators = map(ast.unparse, getattr(binding, "decorator_list", ()))
        is_device = any(word in each for each in decorators for word in _DEVICE_DECORATORS)
        return self._of(file, binding, not is_device) if binding and (is_support or is_device) else name

    def _of(self, file: Path, definition: ast.AST, is_support: bool = False) -> str:
        """`is_support` is for the launcher's host code, in which every name is followed."""
        if definition not in self._known:
            self._known[definition] = "itself"
            own = [
                node.arg if isinstance(node, ast.arg) else node.id
                for node in ast.walk(definition)
                if isinstance(node, ast.arg)
                or (isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name))
            ]
            outer = (node for node in ast.walk(definition) if isinstance(node, ast.FunctionDef))
            own += [node.name for each in outer for node in each.body if isinstance(node, _DEFINITIONS)]
            numbers = {name: f"local {number}" for number, name in enumerate(dict.fromkeys(own))}

            def spell(node: object, field: str = "", local: dict[str, str] = numbers) -> object:
                if isinstance(node, list):
                    return [spell(item, field, local) for item in node]
                if isinstance(node, ast.Name):
                    return local.get(node.id) or self._meaning(file, node.id, is_support)
                if isinstance(node, ast.arg):
                    return numbers[node.arg], spell(node.annotation, local={})
                if isinstance(node, ast.Call) and field == "decorator_list" and isinstance(node.func, ast.Name):
                    # The launcher. What else it is given are the user's own hints, which are host code.
                    own = [each for each in node.keywords if each.arg in _LAUNCH_FACTS]
                    return self._meaning(file, node.func.id, True), spell(own)
                if not isinstance(node, ast.AST):
                    return repr(node)
                parts = dict(ast.iter_fields(node))
                if node is definition:
                    parts |= {"name": "", "decorator_list": _own(definition) or parts["decorator_list"][-2:]}
                return type(node).__name__, [
                    spell(value, name, {} if name == "defaults" else local) for name, value in parts.items()
                ]

            self._known[definition] = hashlib.sha256(repr(spell(definition)).encode()).hexdigest()
        return self._known[definition]
