"""Decides where a folder's support code goes, and how one of its files spells the import of another."""

import itertools
from collections.abc import Collection
from pathlib import Path

from translate.batch.imports import Imports
from translate.source.packages import package_of


class Layout:
    """Each top-level package with kernels gets one support module, since it may be shipped alone.

    Files outside these use the module of a package that they import, or else one in the root.
    """

    def __init__(self, imports: Imports, kernel_files: Collection[Path], target: str) -> None:
        self._imports, self._root = imports, imports.tree.root
        self._with_kernels = {top for file in kernel_files if (top := self.top_package(file))}
        taken = {part.removesuffix(".py") for name in imports.tree.files for part in name.split("/")}
        wishes = (f"{target}_support{n if n > 1 else ''}" for n in itertools.count(1))
        self._name = next(wish for wish in wishes if wish not in taken)

    def top_package(self, file: Path) -> Path | None:
        """The outermost package that holds the file, or as much of it as lies in the tree."""
        folder, names = package_of(file)
        if not names:
            return None
        return folder / names[0] if folder.is_relative_to(self._root) else self._root

    def support_for(self, file: Path) -> Path:
        imported = (each.file for each in self._imports.bindings(file) if each.file and each.is_leading)
        tops = [self.top_package(each) for each in (file, *imported) if each.is_relative_to(self._root)]
        folder = next((top for top in tops if top and top in self._with_kernels), tops[0] or self._root)
        return folder / f"{self._name}.py"

    def signposts_for(self, file: Path) -> list[Path]:
        """A loose file may be run from its own folder or imported from one above, so each points to the root's."""
        if package_of(self.support_for(file))[1]:
            return []
        return [folder / f"{self._name}.py" for folder in file.parents if self._root in folder.parents]

    def spell(self, importer: Path, module: Path) -> str | None:
        """In the importer's own style. None where it is not known how the importer can reach the module."""
        if module.stem == self._name and not package_of(module)[1]:
            return self._name
        bindings, theirs = self._imports.bindings(importer), package_of(module)[1]
        if not theirs:
            return next(
                (each.module for each in bindings if each.file == module and each.is_leading and not each.is_relative),
                None,
            )
        parts = theirs if module.stem == "__init__" else [*theirs, module.stem]
        ours = package_of(importer)[1]
        inside = [each for each in bindings if each.file and each.module.partition(".")[0] == theirs[0]]
        # The output folder may get another name than a package that is the whole input.
        is_relative = all(each.is_relative for each in inside) and (
            bool(inside) or self.top_package(module) == self._root
        )
        if not is_relative or self.top_package(importer) != self.top_package(module):
            return ".".join(parts)
        shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(ours, parts, strict=False)))
        return "." * (len(ours) - shared + 1) + ".".join(parts[shared:])
