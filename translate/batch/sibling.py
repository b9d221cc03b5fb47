"""`--beside`: an output folder that stands next to its source, and that imports its own modules, not the source's."""

import ast
import io
import keyword
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path

from translate.batch.imports import dotted
from translate.core.diagnostics import refuse
from translate.source.packages import package_of

Edit = tuple[int, int, int, str]  # a line, the bytes of it from one offset to another, and what replaces them


def folder_beside(folder: Path, name: str, source: str, target: str) -> Path:
    """With no name, `triton` gives `cutile`, and any other `NAME` gives `NAME_cutile`."""
    own = folder.resolve().name
    name = name or (target if own == source != target else f"{own}_{target}")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise refuse("T004", f"--beside takes a name that Python can import, and {name!r} is none")
    return (folder if folder.name == own else folder.resolve()).with_name(name)


class Sibling:
    """Has the interface of `Renaming`. Relative imports are right as they are."""

    def __init__(self, root: Path, name: str) -> None:
        parts = package_of(root / "_")[1] or [root.name]
        self._parent = ".".join(parts[:-1])
        self._name = name
        self._last = parts[-1]
        self._old = ".".join(parts)
        self.package = ".".join([*parts[:-1], name])

    def path(self, name: str) -> str:
        return name

    def may_change(self, name: str) -> bool:
        return name.endswith(".py")

    def content(self, name: str, data: bytes) -> bytes:
        if self._last.encode() not in data:
            return data
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            text = data.decode(encoding)
            module = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return data
        lines = [line.encode() for line in io.StringIO(text, newline="")]
        for line, start, end, new in sorted(set(self._edits(module, lines)), reverse=True):
            lines[line - 1] = lines[line - 1][:start] + new.encode() + lines[line - 1][end:]
        return b"".join(lines).decode().encode(encoding)

    def _is_inside(self, module: str) -> bool:
        return f"{module}.".startswith(f"{self._old}.")

    def _edits(self, module: ast.Module, lines: list[bytes]) -> Iterator[Edit]:
        def prefix(node: ast.stmt | ast.expr | ast.alias, before: str = "") -> Iterator[Edit]:
            """Replaces the package's name, where it follows that pattern at the start of the node."""
            pattern = re.compile(rf"{before}({re.escape(self._old)})\b".encode())
            if match := pattern.match(lines[node.lineno - 1], node.col_offset):
                yield node.lineno, match.start(1), match.end(1), self.package

        nodes = list(ast.walk(module))
        plain = [each for node in nodes if isinstance(node, ast.Import) for each in node.names]
        binds_top = any(self._is_inside(each.name) and not each.asname for each in plain)
        for alias in plain:
            yield from prefix(alias)
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and not node.level and node.module == self._parent:
                for alias in (each for each in node.names if each.name == self._last):
                    new = self._name if alias.asname else f"{self._name} as {self._last}"
                    yield alias.lineno, alias.col_offset, alias.col_offset + len(self._last.encode()), new
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from prefix(node, r"from\s+")
            elif isinstance(node, ast.Name | ast.Attribute) and binds_top and dotted(node) == self._old:
                yield from prefix(node)
            elif self._names_module(node):
                assert isinstance(node, ast.expr)
                yield from prefix(node, r"[a-zA-Z]*[\"']")

    def _names_module(self, node: ast.AST) -> bool:
        """Whether it is a string such as `import_module` takes."""
        first = node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node
        text = first.value if isinstance(first, ast.Constant) else None
        return isinstance(text, str) and "." in text and bool(re.fullmatch(r"[\w.]+", text)) and self._is_inside(text)
