"""Changes a file by replacing spans of its text, so that all else stays byte for byte."""

import ast
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from translate.source import scanning
from translate.source.python_files import lines_of
from translate.tuning.scopes import Scopes, reads

Edit = tuple[int, int, str]  # the start and the end of a span, and the text to put there


class Text(Scopes):
    def __init__(self, file: scanning.File) -> None:
        super().__init__(file.tree)
        self.file, self.text = file, file.text
        self.newline = next(iter(re.findall(r"\r\n?|\n", self.text)), "\n")
        self._starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text)), len(self.text)]
        self._lines = lines_of(self.text)
        self.indent = next(iter(re.findall(r"(?m):[ \t]*\r?\n([ \t]+)\S", self.text)), "    ")

    def _offset(self, line: int, column: int) -> int:
        """Python counts columns in bytes of UTF-8."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

    def start(self, node: ast.AST) -> int:
        return self._offset(node.lineno, node.col_offset)  # type: ignore[attr-defined]

    def end(self, node: ast.AST) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)  # type: ignore[attr-defined]

    def replacing(self, node: ast.AST, text: str) -> Edit:
        return self.start(node), self.end(node), text

    def above(self, statement: ast.stmt, block: str) -> Edit:
        """Lines before a statement and its decorators, at its depth."""
        first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        return self._starts[first - 1], self._starts[first - 1], self._fitted(block, statement)

    def below(self, statement: ast.stmt, block: str) -> Edit:
        at = self._starts[statement.end_lineno or 0]
        line_end = "" if self.text[at - 1] in "\r\n" else self.newline  # a file's last line may lack one
        return at, at, line_end + self._fitted(block, statement)

    def after(self, node: ast.AST, text: str) -> Edit:
        return self.end(node), self.end(node), text

    def _fitted(self, block: str, statement: ast.stmt) -> str:
        """A block that is indented by fours, with the file's indent and line ends, at the statement's depth."""
        depth = self._lines[statement.lineno - 1][: statement.col_offset]
        lines = (re.sub(r"^(    )+", lambda m: self.indent * (len(m[0]) // 4), line) for line in block.split("\n"))
        return "".join((depth + line if line else "") + self.newline for line in lines)

    def removing(self, statement: ast.stmt) -> Iterator[Edit]:
        """Removes a statement, if it has its lines to itself."""
        before, last = self._lines[statement.lineno - 1][: statement.col_offset], statement.end_lineno or 0
        if not before.strip() and not self.text[self.end(statement) : self._starts[last]].strip().startswith(";"):
            yield self._starts[statement.lineno - 1], self._starts[last], ""

    def with_keywords(self, call: ast.Call, values: Mapping[str, object]) -> list[Edit]:
        """Sets these keyword arguments of a call, adding those that it lacks."""
        given = {each.arg: each.value for each in call.keywords}
        edits = [self.replacing(given[name], str(value)) for name, value in values.items() if name in given]
        added = ", ".join(f"{name}={value}" for name, value in values.items() if name not in given)
        if not added:
            return edits
        # Just inside the bracket, since the last argument may have brackets of its own.
        last = max(map(self.end, (call.func, *call.args, *call.keywords)))
        inside = self.text[last : self.end(call) - 1]
        tail = re.sub(r"#[^\r\n]*", lambda m: " " * len(m[0]), inside).rstrip()
        at = last + len(tail)
        if tail.endswith(","):
            added = f" {added},"
        elif not tail.endswith("("):
            added = f", {added}"
        return [*edits, (at, at, added)]

    def without(self, call: ast.Call, parameters: Sequence[str], names: Iterable[str]) -> list[Edit]:
        """Drops arguments by name. Positional ones that come after such an argument get their keywords."""
        names, positional = set(names), list(zip(parameters, call.args, strict=False))
        named = [*positional, *((each.arg, each) for each in call.keywords)]
        edits = self.dropping([*call.args, *call.keywords], [node for name, node in named if name in names])
        shifted = itertools.dropwhile(lambda each: each[0] not in names, positional)
        return edits + [(self.start(node), self.start(node), f"{name}=") for name, node in shifted if name not in names]

    def dropping(self, items: Sequence[ast.AST], dropped: Sequence[ast.AST]) -> list[Edit]:
        """Removes some items of a comma-separated list, each with its comma."""
        edits, has_kept = list[Edit](), False
        for at, item in enumerate(items):
            if item in dropped and has_kept:
                comma = self.text.index(",", self.end(items[at - 1]))
                edits.append((comma, self.end(item), ""))
            elif item in dropped:
                end = self.start(items[at + 1]) if at + 1 < len(items) else self.end(item)
                edits.append((self.start(item), end, ""))
            has_kept |= item not in dropped
        return edits

    def with_support(self, imports: Iterable[str], support: str) -> list[Edit]:
        """Adds the support code below the file's first imports, with those of `imports` that the file lacks."""
        code = next((each for each in self.tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)), None)
        all_imports = (each for each in self.tree.body if isinstance(each, ast.Import | ast.ImportFrom))
        leading = [each for each in all_imports if not code or each.lineno < code.lineno]
        present = {line for each in leading for line in _one_by_one(each)}
        missing = [line for line in imports if line not in present]
        if not leading:
            return [self.above(code or self.tree.body[0], "\n".join([*missing, "\n", support, "\n"]))]
        standard = [line for line in missing if line.split()[1] in sys.stdlib_module_names]
        first = next((each for each in leading if getattr(each, "module", "") != "__future__"), None)
        edits = [self.above(first, "\n".join([*standard, ""]))] if first and standard else []
        rest = [line for line in missing if not (edits and line in standard)]
        gap = re.split(r"\S", self.text[self.end(leading[-1]) :], maxsplit=1)[0]
        blank_lines = gap.count(self.newline) - 1
        return [*edits, self.below(leading[-1], "\n".join([*rest, "\n", support]) + "\n" * max(2 - blank_lines, 0))]

    def edited(self, edits: Iterable[Edit]) -> str:
        """The text with these edits, and without the local constants and sizes that only replaced code used."""
        was_read = {(scope.name, each.id) for scope in _functions(self.tree) for each in reads(scope)}
        text, edits = self, list(edits)
        while edits:
            text = Text(scanning.parse(self.file.path, text._applied(edits)))
            edits = [edit for each in _orphans(text.tree, was_read) for edit in text.removing(each)]
        return text.text

    def _applied(self, edits: Iterable[Edit]) -> str:
        position, parts = 0, []
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[position:start], text]
            position = max(position, end)
        return "".join([*parts, self.text[position:]])


def _orphans(tree: ast.Module, was_read: set[tuple[str, str]]) -> Iterator[ast.stmt]:
    """Assignments of arithmetic to names that are no longer read. `was_read` has each name after its function's."""
    for scope in _functions(tree):
        unread = {name for owner, name in was_read if owner == scope.name} - {each.id for each in reads(scope)}
        for statement in (each for each in scope.body if isinstance(each, ast.Assign) and _is_arithmetic(each.value)):
            targets = [name for each in statement.targets for name in getattr(each, "elts", [each])]
            if all(getattr(each, "id", None) in unread for each in targets):
                yield statement


def _one_by_one(statement: ast.Import | ast.ImportFrom) -> Iterator[str]:
    lead = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
    return (f"{lead}import {ast.unparse(each)}" for each in statement.names)


def _functions(tree: ast.Module) -> Iterator[ast.FunctionDef]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _is_arithmetic(value: ast.expr) -> bool:
    calls = (each for each in ast.walk(value) if isinstance(each, ast.Call))
    return all(re.search("div|ceil|^min$|^max$|^numel$|^size$", scanning.last_name(each)) for each in calls)
