"""What a loaded file took from outside its own text."""

import ast
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from translate.source import output
from translate.source.python_files import syntax_tree
from translate.workers.libraries import is_users


@dataclass(frozen=True)
class Surroundings:
    files: list[str]  # the user's other modules
    folders: list[str]  # the user's, in which an import has looked
    values: dict[str, str]  # the module's plain ones

    @classmethod
    def of(cls, module: ModuleType, path: Path) -> "Surroundings":
        """For the worker that loaded the module."""
        loaded = {vars(each).get("__file__") for each in list(sys.modules.values()) if isinstance(each, ModuleType)}
        files = {Path(each).resolve() for each in loaded if isinstance(each, str) and is_users(each)} - {path}
        folders = filter(is_users, map(os.path.abspath, sys.path_importer_cache))
        plain = {name: value for name, value in vars(module).items() if type(value) in (bool, int, float, str)}
        values = {name: repr(value) for name, value in plain.items() if not name.startswith("__")}
        return cls(sorted(str(each) for each in files if each.is_file()), sorted(set(folders)), values)

    def digest(self) -> str:
        return output.key_of([output.digest_of(Path(each)) for each in self.files], self.values)

    def importable(self, tree: ast.Module) -> list[str]:
        """The paths that an import could mean, here or in the other modules. A new one may hide another."""
        trees = [tree, *(syntax_tree(Path(each).read_bytes()) for each in self.files if each.endswith(".py"))]
        names = {"__init__"}.union(*map(_named_by_imports, trees))
        paths = (path for folder in map(Path, self.folders) if folder.is_dir() for path in folder.iterdir())
        return sorted(str(path) for path in paths if path.name.partition(".")[0] in names)


def _named_by_imports(tree: ast.Module) -> set[str]:
    dotted = [node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
    dotted += [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module]
    return {part for name in dotted for part in name.split(".")}
