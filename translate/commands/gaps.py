"""Makes a draft of a file that was refused: a stand-in takes the place of whatever does not translate.

The stand-ins are put into the source's text, which is then read again, so no front end has to know of them. Each
follows a call of `KEEP` on the names that its statement read, which is taken out of the draft again.
"""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from translate.compiler.convert import Draft
from translate.compiler.ir.module import KEEP
from translate.core.diagnostics import Diagnostic, Location, Refusal
from translate.source import scanning
from translate.source.output import as_comment
from translate.source.python_files import lines_of

_ROUNDS = 12
_TAG = "# GAP {}."


def draft_with_gaps(
    path: Path, problems: Sequence[Diagnostic], convert: Callable[[str], Draft]
) -> tuple[Draft, list[str]] | None:
    """The draft, and the gaps for which no place in it was found. None if no stand-ins are enough."""
    file = scanning.read(path)
    newline = next(iter(re.findall(r"\r\n?|\n", file.text)), "\n")
    source = _Source(path, file.text)
    for _ in range(_ROUNDS):
        if not source.put_stand_ins(problems):
            return None
        try:
            return _marked(replace(convert(newline.join(source.lines)), source_text=file.text), source.notes)
        except Refusal as refusal:
            problems = refusal.diagnostics
    return None


class _Source:
    """The source's lines, as stand-ins take the place of more and more statements."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._original = lines_of(text)
        self.lines = lines_of(text)
        self.notes: dict[int, list[str]] = {}  # by a stand-in's line: its cause, and then the code that it replaces
        self._needs: dict[int, list[str]] = {}  # and the names that this code reads

    def put_stand_ins(self, problems: Sequence[Diagnostic]) -> bool:
        """Returns whether any of the problems had a statement to replace."""
        tree = ast.parse("\n".join(self.lines))
        taken: set[int] = set()
        for problem in problems:
            where = problem.location
            if not where or where.file != str(self._path):
                continue
            statement = _statement_at(tree, where.line, self.lines)
            if not statement:
                continue
            span = range(statement.lineno, (statement.end_lineno or 0) + 1)
            if taken.isdisjoint(span):
                taken.update(span)
                place = f"{as_comment(self._path.name)}:{where.line}"
                self._replace(statement, span, where, f"{problem.code} at {place}: {problem.message.splitlines()[0]}")
        return bool(taken)

    def _replace(self, statement: ast.stmt, span: range, where: Location, cause: str) -> None:
        first = span[0]
        indent = self.lines[first - 1][: statement.col_offset]
        if first in self.notes:  # the stand-in itself was refused
            cause = self.notes[first][0]
        self.notes[first] = [cause, *(f"    {self._original[n - 1].removeprefix(indent)}" for n in span)]
        is_again = "# GAP" in self.lines[first - 1]
        needs = self._needs.setdefault(first, _names_read(statement))
        stand_in = _stand_in(statement, where.line, where.column, is_again)
        self.lines[first - 1] = f"{indent}{KEEP}({', '.join(needs)}); {stand_in}  {_TAG.format(first)}"
        for line in span[1:]:  # every line keeps its number, so that later messages still point into the user's file
            self.lines[line - 1] = ""
            self.notes.pop(line, None)


def _statement_at(tree: ast.Module, line: int, lines: list[str]) -> ast.stmt | None:
    """The innermost one there that has its lines to itself."""
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt)
        and node.lineno <= line <= (node.end_lineno or 0)
        and not lines[node.lineno - 1][: node.col_offset].strip()
        and not lines[node.lineno - 1].lstrip().startswith("elif")
        and not isinstance(node, ast.Pass | ast.FunctionDef | ast.ClassDef)
    ]
    return max(around, key=lambda node: node.lineno, default=None)


def _names_read(statement: ast.stmt) -> list[str]:
    updated = [each.target for each in ast.walk(statement) if isinstance(each, ast.AugAssign)]
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name) and each.id != KEEP)
    return list(dict.fromkeys(each.id for each in names if isinstance(each.ctx, ast.Load) or each in updated))


def _stand_in(statement: ast.stmt, line: int, column: int, is_again: bool) -> str:
    """An assignment keeps its name defined, so that what follows still translates. A call gives its first argument."""
    if is_again or not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
        return "pass"
    calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call) and each.args)
    at_fault = [each for each in calls if (each.lineno, each.col_offset) == (line, column - 1)]
    if at_fault and not (isinstance(statement, ast.Expr) and at_fault[-1] is statement.value):

        class FirstArgument(ast.NodeTransformer):
            def visit_Call(self, node: ast.Call) -> ast.AST:
                return _first_value(node) if node is at_fault[-1] else self.generic_visit(node)

        return ast.unparse(FirstArgument().visit(statement))
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        called = {each.func for each in ast.walk(statement.value) if isinstance(each, ast.Call)}
        owners = {node for each in called for node in ast.walk(each)}
        names = (each.id for each in ast.walk(statement.value) if isinstance(each, ast.Name) and each not in owners)
        return f"{statement.targets[0].id} = {next(names, '0')}"
    return "pass"


def _first_value(call: ast.Call) -> ast.expr:
    """Its first argument, past any text, or the first of a list of them."""
    values = (each for each in call.args if not isinstance(getattr(each, "value", None), str))
    first = next(values, call.args[0])
    return first.elts[0] if isinstance(first, ast.List) and first.elts else first


def _without_keeps(text: str) -> list[str]:
    """The draft's lines, with nothing left of the calls of `KEEP` but their comments."""
    lines = lines_of(text)
    suites = [each for node in ast.walk(ast.parse(text)) for _, each in ast.iter_fields(node) if isinstance(each, list)]
    found = [(each, suite) for suite in suites for each in suite if _is_keep(each)]
    for call, suite in sorted(found, key=lambda pair: -pair[0].lineno):
        indent = lines[call.lineno - 1][: call.col_offset]
        rest = lines[call.end_lineno - 1].encode()[call.end_col_offset :].decode().lstrip("; ")
        if call is suite[-1] and all(map(_is_keep, suite)):
            rest = f"pass  {rest}".rstrip()
        lines[call.lineno - 1 : call.end_lineno] = [indent + rest] if rest else []
    return lines


def _is_keep(node: object) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Name(name))):
            return name == KEEP
    return False


def _marked(draft: Draft, notes: dict[int, list[str]]) -> tuple[Draft, list[str]]:
    """Turns the tags into comments. Also returns the notes whose tags did not reach the draft."""
    lines, lost = _without_keeps(draft.text), []
    for line, (cause, *code) in sorted(notes.items()):
        places = [n for n, text in enumerate(lines) if _TAG.format(line) in text]
        if not places:
            lost += [f"GAP {cause}", *code]
        for n in reversed(places):
            indent = lines[n].removesuffix(lines[n].lstrip())
            rest = lines[n].replace(_TAG.format(line), "").rstrip()
            above = [f"{indent}# GAP {cause}", *(f"{indent}# {each}" for each in code)]
            lines[n : n + 1] = [*above, f"{rest}  # a stand-in"] if rest.strip() else above
    return replace(draft, text=draft.newline.join(lines)), lost
