"""`--rename-backend`: gives a back end's folders, imports and registration strings another name."""

import ast
import io
import itertools
import keyword
import re
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path

from translate.batch.imports import dotted, parse
from translate.batch.tree import Tree
from translate.core.diagnostics import Location, refuse
from translate.source.packages import package_of

_SETTINGS = (".toml", ".cfg", ".ini", ".in", ".json", ".yaml", ".yml")  # they may give the path of a folder
_NEEDED = {"torch", "triton", "numpy", *sys.stdlib_module_names}
Position = tuple[int, int]  # a line, and a column in characters


class Renaming:
    def __init__(self, tree: Tree, names: str) -> None:
        self._tree = tree
        self.old, _, self.new = names.partition("=")
        paths = [Path(name) for name in (*tree.files, *tree.links)]
        self._parts = {part for path in paths for part in (path, *path.parents)}
        self._renamed = sorted(part for part in self._parts if part.name in (self.old, f"{self.old}.py"))
        packages = (package_of(tree.root / name)[1] or [Path(name).stem] for name in tree.python_files)
        self._own = {names[0] for names in packages} | {path.parts[0] for path in paths}
        self._word = re.compile(rf"(?<![\w-]){self.old}(?![\w-])")

    def check(self) -> None:
        if clash := self._clash(self.new):
            wishes = (f"{self.new}_port{n if n > 1 else ''}" for n in itertools.count(1))
            free = next(wish for wish in wishes if not self._clash(wish))
            advice = f"Choose a free name, such as --rename-backend {self.old}={free}."
            raise refuse("T009", f"the name `{self.new}` is taken: {clash[0]}", clash[1], advice)

    def _clash(self, new: str) -> tuple[str, Location] | None:
        root = self._tree.root
        if keyword.iskeyword(new):
            return "it is one of Python's keywords", Location(str(root))
        for part in self._renamed:
            for twin in (part.with_name(new), part.with_name(f"{new}.py")):
                if twin in self._parts:
                    return f"{twin} exists", Location(str(root / twin))
            if new in _NEEDED and not package_of(root / part)[1]:
                return f"{part} would hide the library of that name", Location(str(root / part))
        roles: dict[object, set[object]] = {}
        for file in (root / name for name in self._tree.python_files):
            text = file.read_bytes()
            if self.old.encode() not in text and new.encode() not in text:
                continue
            for role, node in _strings(parse(file)):
                roles.setdefault(role, set()).add(node.value)
                if {self.old, new} <= roles[role]:
                    return f"it is used beside `{self.old}`", Location(str(file), node.lineno, node.col_offset + 1)
        return None

    def path(self, name: str) -> str:
        swaps = {self.old: self.new, f"{self.old}.py": f"{self.new}.py"}
        return "/".join(swaps.get(part, part) for part in name.split("/"))

    def content(self, name: str, data: bytes) -> bytes:
        if name.endswith(".py") and self.old.encode() in data:
            try:
                encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
                return self._python(data.decode(encoding)).encode(encoding)
            except (SyntaxError, ValueError, RecursionError, tokenize.TokenError):
                return data
        for parent in {part.parent.name for part in self._renamed if name.endswith(_SETTINGS)} - {""}:
            pattern = rf"\b({re.escape(parent)}[./]){self.old}(?![\w-])"
            data = re.sub(pattern.encode(), rf"\g<1>{self.new}".encode(), data)
        return data

    def may_change(self, name: str) -> bool:
        return name.endswith((".py", *_SETTINGS))

    def _python(self, text: str) -> str:
        lines, module = io.StringIO(text, newline="").readlines(), ast.parse(text)
        tokens = list(tokenize.generate_tokens(iter([line.rstrip("\r\n") + "\n" for line in lines]).__next__))
        edits = dict(self._name_edits(module, tokens, lines))
        for token in tokens:
            is_string = tokenize.tok_name[token.type] in ("STRING", "FSTRING_MIDDLE")
            if not is_string or re.search(r"\s|://", token.string):  # prose and addresses are left alone
                continue
            for match in self._word.finditer(token.string):
                edits[token.start[0], token.start[1] + match.start()] = self.new
        for (line, column), new in sorted(edits.items(), reverse=True):
            lines[line - 1] = lines[line - 1][:column] + new + lines[line - 1][column + len(self.old) :]
        return "".join(lines)

    def _name_edits(
        self, module: ast.Module, tokens: list[tokenize.TokenInfo], lines: list[str]
    ) -> Iterator[tuple[Position, str]]:
        def at(line: int | None, offset: int | None) -> Position:
            assert line
            return line, len(lines[line - 1].encode()[:offset].decode())

        nodes, words = list(ast.walk(module)), [token for token in tokens if token.type == tokenize.NAME]
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        bound = {(each.asname or each.name).partition(".")[0] for node in imports for each in node.names}
        # Where the new name means something else already, the file goes on using the old one for its variable.
        keeps_variable = self.new in bound or any(isinstance(node, ast.Name) and node.id == self.new for node in nodes)
        own: dict[str, str] = {}  # the names that imports of the tree's modules bind, each with what it stands for
        for node in imports:
            package = (node.module or "") if isinstance(node, ast.ImportFrom) else ""
            for each in node.names:
                if not (getattr(node, "level", 0) or (package or each.name).partition(".")[0] in self._own):
                    continue
                top = each.name.partition(".")[0]
                own[each.asname or top] = f".{each.name}" if each.asname else top
                start, names = at(each.lineno, each.col_offset), at(node.names[0].lineno, node.names[0].col_offset)
                end = start[0], start[1] + len(each.name)
                for word in (word.start for word in words if word.string == self.old):
                    if at(node.lineno, node.col_offset) <= word < names or start <= word < end:
                        needs_alias = keeps_variable and word == start and each.name == self.old and not each.asname
                        yield word, f"{self.new} as {self.old}" if needs_alias else self.new
        renames_variable = own.get(self.old) == self.old and not keeps_variable
        parents = {part.parent.name or self._tree.root.name for part in self._renamed}
        for use in nodes:
            if isinstance(use, ast.Name) and use.id == self.old and renames_variable:
                yield at(use.lineno, use.col_offset), self.new
            elif isinstance(use, ast.Attribute) and use.attr == self.old:
                first, *rest = dotted(use.value).split(".")
                if first in own and [own[first], *rest][-1].rpartition(".")[2] in parents:
                    line, column = at(use.end_lineno, use.end_col_offset)
                    yield (line, column - len(self.old)), self.new


def _strings(module: ast.Module) -> Iterator[tuple[object, ast.Constant]]:
    """Each string with its role: the collection that it is in, or the parameter that it is given for."""
    for node in ast.walk(module):
        pairs: list[tuple[object, ast.expr | None]] = []
        if isinstance(node, ast.Call):
            callee = dotted(node.func).rpartition(".")[2]
            pairs = [
                *(((callee, n), arg) for n, arg in enumerate(node.args)),
                *(((callee, k.arg), k.value) for k in node.keywords),
            ]
        elif isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            pairs = [(node, item) for item in (node.keys if isinstance(node, ast.Dict) else node.elts)]
        yield from (
            (role, each) for role, each in pairs if isinstance(each, ast.Constant) and isinstance(each.value, str)
        )
