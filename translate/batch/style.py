"""Finds the formatter for each file of an output folder, whose own settings files may be yet to be copied."""

from pathlib import Path

from translate.batch.tree import Tree
from translate.core.diagnostics import Diagnostic
from translate.source import formatting
from translate.source.formatting import Formatter


class Style:
    def __init__(self, tree: Tree, destination: Path) -> None:
        self._root = tree.root
        self._destination = destination.resolve()
        self.found: list[Diagnostic] = []

    def formatter_for(self, name: str) -> Formatter | None:
        inside = [top / folder for folder in Path(name).parents for top in (self._root, self._destination)]
        return formatting.formatter_in([*inside, *self._destination.parents])

    def formatted(self, name: str, data: bytes) -> bytes:
        formatter = self.formatter_for(name)
        is_in_source = formatter is not None and formatter.settings.is_relative_to(self._root)
        place = (self._root if is_in_source else self._destination) / name
        return formatting.formatted(data, formatter, place, self.found)
