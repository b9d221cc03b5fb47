"""Changes a file by replacing spans of its text, so that all else stays byte for byte."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from translate import scanning
from translate.python_files import lines_of

Edit = tuple[int, int, str]
Function = ast.FunctionDef | ast.Module


class Text:
    def __init__(self, file: scanning.File) -> None:
        self.file, self.tree, self.text = file, file.tree, file.text
        self.newline = next(iter(re.findall(r"\r\n?|\n", self.text)), "\n")
        self._starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text)), len(self.text)]
        self._lines = lines_of(self.text)
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self.indent = next(iter(re.findall(r"(?m):[ \t]*\r?\n([ \t]+)\S", self.text)), "    ")

    def _offset(self, line: int, column: int) -> int:
        """Python counts columns in bytes of UTF-8."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

    def start(self, node: ast.AST) -> int:
        return self._offset(node.lineno, node.col_offset)  # type: ignore[attr-defined]

    def end(self, node: ast.AST) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)  # type: ignore[attr-defined]

    def code(self, node: ast.AST) -> str:
        return self.text[self.start(node) : self.end(node)]

    def replacing(self, node: ast.AST, text: str) -> Edit:
        return self.start(node), self.end(node), text

    def above(self, statement: ast.stmt, block: str) -> Edit:
        """Lines before a statement and its decorators, at its depth."""
        first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
        return self._starts[first - 1], self._starts[first - 1], self._fitted(block, statement)

    def below(self, statement: ast.stmt, block: str) -> Edit:
        at = self._starts[statement.end_lineno or 0]
        return at, at, self.newline * (self.text[at - 1] not in "\r\n") + self._fitted(block, statement)

    def _fitted(self, block: str, statement: ast.stmt) -> str:
        depth = self._lines[statement.lineno - 1][: statement.col_offset]
        own = (re.sub(r"^(    )+", lambda m: self.indent * (len(m[0]) // 4), line) for line in block.split("\n"))
        return "".join(f"{depth * bool(line)}{line}{self.newline}" for line in own)

    def removing(self, statement: ast.stmt) -> Iterator[Edit]:
        """Nothing, unless it has its lines to itself."""
        before, last = self._lines[statement.lineno - 1][: statement.col_offset], statement.end_lineno or 0
        if not before.strip() and not self.text[self.end(statement) : self._starts[last]].strip().startswith(";"):
            yield self._starts[statement.lineno - 1], self._starts[last], ""

    def owner(self, node: ast.AST) -> Function:
        while not isinstance(node := self.parents[node], Function):
            pass
        return node

    def definition(self, name: ast.expr) -> ast.expr | None:
        """The value of a name that its function, or else the file, binds exactly once. Of a parameter, its default."""
        if not isinstance(name, ast.Name):
            return None
        for scope in dict.fromkeys((self.owner(name), self.tree)):
            own = (n for n in ast.walk(scope) if n is not scope and self.owner(n) is scope)
            bound = [
                n
                for n in own
                if getattr(n, "arg" if isinstance(n, ast.arg) else "id", "") == name.id
                and not isinstance(getattr(n, "ctx", None), ast.Load)
            ]
            if bound:
                is_changed = any(
                    isinstance(n, ast.Global | ast.Nonlocal) and name.id in n.names for n in ast.walk(scope)
                )
                return self._assigned(bound[0]) if len(bound) == 1 and not is_changed else None
        return None

    def _assigned(self, target: ast.AST) -> ast.expr | None:
        parent = self.parents[target]
        if isinstance(parent, ast.arguments):
            defaults = dict(zip(reversed(parent.args), reversed(parent.defaults), strict=False))
            default = (defaults | dict(zip(parent.kwonlyargs, parent.kw_defaults, strict=True))).get(target)  # type: ignore[call-overload]
            return default if isinstance(default, ast.Constant) else None
        if isinstance(parent, ast.Tuple) and isinstance(values := self._assigned(parent), ast.Tuple):
            return values.elts[parent.elts.index(target)] if len(values.elts) == len(parent.elts) else None  # type: ignore[arg-type]
        return parent.value if isinstance(parent, ast.Assign | ast.AnnAssign) else None

    def constant(self, node: ast.expr | None) -> int | None:
        for _ in range(4):
            if isinstance(node, ast.Constant):
                return node.value if type(node.value) is int else None
            node = node and self.definition(node)
        return None

    def uses(self, name: str, scope: ast.AST) -> list[ast.Name]:
        return [n for n in ast.walk(scope) if isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Load)]

    def unused(self, name: str) -> str:
        """This name, or one like it that the file does not have."""
        fields = ("id", "arg", "name", "asname")
        is_taken = any(getattr(node, field, None) == name for node in self.parents for field in fields)
        return self.unused(f"{name}_") if is_taken else name

    def with_keywords(self, call: ast.Call, values: Mapping[str, object]) -> list[Edit]:
        given = {each.arg: each.value for each in call.keywords}
        edits = [self.replacing(given[name], str(value)) for name, value in values.items() if name in given]
        added = ", ".join(f"{name}={value}" for name, value in values.items() if name not in given)
        # Just inside the bracket, since the last argument may have brackets of its own.
        inside = self.text[
            max([self.end(call.func), *map(self.end, (*call.args, *call.keywords))]) : self.end(call) - 1
        ]
        tail = re.sub(r"#[^\r\n]*", lambda m: " " * len(m[0]), inside).rstrip()
        at = self.end(call) - 1 - len(inside) + len(tail)
        lead = "" if tail.endswith("(") else " " if tail.endswith(",") else ", "
        return edits + [(at, at, f"{lead}{added}{',' * tail.endswith(',')}")] * bool(added)

    def without(self, call: ast.Call, parameters: Sequence[str], names: Iterable[str]) -> list[Edit]:
        """Drops arguments by name. Positional ones that come after such an argument get their keywords."""
        names, edits, is_shifted = set(names), list[Edit](), False
        every: list[tuple[str | None, ast.AST]] = [
            *zip([*parameters, *[None] * len(call.args)], call.args, strict=False)
        ]
        every += [(each.arg, each) for each in call.keywords]
        edits = self.dropping([node for _, node in every], [node for name, node in every if name in names])
        for name, node in every[: len(call.args)]:
            is_shifted |= name in names
            edits += [(self.start(node), self.start(node), f"{name}=")] * (is_shifted and name not in names)
        return edits

    def dropping(self, items: Sequence[ast.AST], dropped: Sequence[ast.AST]) -> list[Edit]:
        """Of a list that commas part."""
        edits, has_kept = list[Edit](), False
        for at, item in enumerate(items):
            if item in dropped and has_kept:
                comma = self.text.index(",", self.end(items[at - 1]))
                edits.append((comma, self.end(item), ""))
            elif item in dropped:
                edits.append(
                    (self.start(item), self.start(items[at + 1]) if at + 1 < len(items) else self.end(item), "")
                )
            has_kept |= item not in dropped
        return edits

    def with_support(self, imports: Mapping[str, str], support: str) -> list[Edit]:
        """`imports` gives the statement that binds each name which the support code needs."""
        leading = [each for each in self.tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
        code = next((each for each in self.tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)), None)
        leading = [each for each in leading if not code or each.lineno < code.lineno]
        present = {line for each in leading for line in _one_by_one(each)}
        missing = [line for line in imports.values() if line not in present]
        if not leading:
            return [self.above(code or self.tree.body[0], "\n".join([*missing, "\n", support, "\n"]))]
        standard = [line for line in missing if line.split()[1] in sys.stdlib_module_names]
        first = next((each for each in leading if getattr(each, "module", "") != "__future__"), None)
        edits = [self.above(first, "\n".join([*standard, ""]))] if first and standard else []
        rest = [line for line in missing if not (edits and line in standard)]
        blank_lines = (
            len(re.findall(r"\r\n?|\n", re.split(r"\S", self.text[self.end(leading[-1]) :], maxsplit=1)[0])) - 1
        )
        return [*edits, self.below(leading[-1], "\n".join([*rest, "\n", support]) + "\n" * max(2 - blank_lines, 0))]

    def edited(self, edits: Iterable[Edit]) -> str:
        position, parts = 0, []
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[position:start], text]
            position = max(position, end)
        result = "".join([*parts, self.text[position:]])
        return self._tidied(result)

    def _tidied(self, result: str) -> str:
        """Without the local constants and sizes that only replaced code used."""
        read = {(scope.name, n.id) for scope in _functions(self.tree) for n in ast.walk(scope) if _is_read(n)}  # type: ignore[attr-defined]
        while True:
            text, edits = Text(scanning.parse(self.file.path, result)), list[Edit]()
            for scope in _functions(text.tree):
                for statement in (
                    each for each in scope.body if isinstance(each, ast.Assign) and _is_arithmetic(each.value)
                ):
                    names = scanning.names_in(ast.Tuple(statement.targets))
                    is_plain = all(
                        isinstance(n, ast.Name | ast.Tuple | ast.Store)
                        for each in statement.targets
                        for n in ast.walk(each)
                    )
                    if is_plain and all((scope.name, n) in read and not text.uses(n, scope) for n in names):
                        edits += text.removing(statement)
            if not edits:
                return result
            for start, end, _ in sorted(edits, reverse=True):
                result = result[:start] + result[end:]


def _one_by_one(statement: ast.Import | ast.ImportFrom) -> Iterator[str]:
    lead = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
    return (f"{lead}import {ast.unparse(each)}" for each in statement.names)


def _functions(tree: ast.Module) -> Iterator[ast.FunctionDef]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _is_read(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)


def _is_arithmetic(value: ast.expr) -> bool:
    calls = (each for each in ast.walk(value) if isinstance(each, ast.Call))
    return all(re.search("div|ceil|^min$|^max$|^numel$|^size$", scanning.last_name(each)) for each in calls)
