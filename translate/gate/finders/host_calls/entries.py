"""Finds the host functions that lead to a file's kernels. Each learns of its arguments from what it calls."""

import ast
import re
from collections.abc import Iterator, Sequence

from translate.core.facts import KernelFacts
from translate.gate.finders.host_calls.hints import Entry, FunctionReader, Hint, documented
from translate.source.scanning import last_name


def entries_of(text: str, kernels: Sequence[KernelFacts]) -> list[Entry]:
    """Those that lead to one of the kernels, the nearest first."""
    reader = _FileReader(text, kernels)
    found = [reader.read(each) for each in reader.hosts.values()]
    return sorted((each for each in found if each.reaches), key=lambda entry: min(entry.reaches.values()))


class _FileReader:
    def __init__(self, text: str, kernels: Sequence[KernelFacts]) -> None:
        self._lines, tree = text.splitlines(), ast.parse(text)
        lines = {facts.location.line: facts for facts in kernels}
        self._kernels: dict[str, tuple[ast.FunctionDef, KernelFacts]] = {}  # by each name that host code has for one
        self.hosts: dict[str, Entry] = {}
        self._started: set[Entry] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.lineno in lines:
                self._kernels[node.name] = node, lines[node.lineno]
        for node, owner in _definitions(tree.body, None):
            if isinstance(node, ast.Assign) and not owner:
                held = [each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)]
                if kernel := next(filter(None, map(self._kernels.get, held)), None):
                    self._kernels[ast.unparse(node.targets[0])] = kernel
            elif isinstance(node, ast.FunctionDef) and "jit" not in map(last_name, node.decorator_list):
                self.hosts[f"{owner.name}.{node.name}" if owner else node.name] = Entry(node, owner)

    def read(self, entry: Entry) -> Entry:
        if entry in self._started:
            return entry
        self._started.add(entry)
        function = FunctionReader(entry, self._text_of(entry.function))
        nodes = sorted((each for each in ast.walk(entry.function) if hasattr(each, "lineno")), key=_position)
        for node in nodes:
            function.note(node)
        mentions = [each for each in nodes if isinstance(each, ast.Name) and each.id in self._kernels]
        named = [self._kernels[each.id] for each in mentions]
        entry.sites = {self._kernels[each.id][1].name: each.lineno for each in reversed(mentions)}
        entry.reaches = dict.fromkeys(entry.sites, 0)
        for call in (each for each in nodes if isinstance(each, ast.Call)):
            if isinstance(call.func, ast.Subscript) and named:  # the kernel may be in a variable
                self._launch(function, call, *self._kernels.get(ast.unparse(call.func.value), named[0]))
            elif callee := self._callee(entry, call.func):
                self._call(function, call, self.read(callee))
        if entry.is_autograd and entry.owner and (backward := self.hosts.get(f"{entry.owner.name}.backward")):
            entry.has_backward = bool(self.read(backward).reaches)
            entry.reaches = backward.reaches | entry.reaches
        return entry

    def _text_of(self, function: ast.FunctionDef) -> str:
        """Its signature and its docstring."""
        first = function.body[0]
        end = first.end_lineno if ast.get_docstring(function) else first.lineno - 1
        return "\n".join(self._lines[function.lineno - 1 : end])

    def _callee(self, caller: Entry, function: ast.expr) -> Entry | None:
        name = re.sub(r"\.apply$", ".forward", ast.unparse(function))
        return self.hosts.get(re.sub(r"^(self|cls)\b", caller.owner.name, name) if caller.owner else name)

    def _launch(self, function: FunctionReader, call: ast.Call, kernel: ast.FunctionDef, facts: KernelFacts) -> None:
        by_name, text = {each.name: each for each in facts.parameters}, self._text_of(kernel)
        for name, hint in function.passed(call, [each.arg for each in kernel.args.args]):
            if parameter := by_name.get(name):
                kind = "tensor" if parameter.kind == "array" else parameter.number.replace("any", "")
                hint.learn(documented(Hint(kind, in_kernel=parameter), name, text))

    def _call(self, function: FunctionReader, call: ast.Call, callee: Entry) -> None:
        entry, names = function.entry, callee.positional
        entry.reaches = {name: calls + 1 for name, calls in callee.reaches.items()} | entry.reaches
        entry.sites = dict.fromkeys(callee.reaches, call.lineno) | entry.sites
        entry.has_backward |= callee.has_backward
        if names[:1] == ["self"]:
            names = names[1:]
            entry.hints = {name: hint for name, hint in callee.hints.items() if name.startswith("self.")} | entry.hints
        for name, hint in function.passed(call, names):
            hint.learn(callee.hints.get(name, Hint()))


def _position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _definitions(block: list[ast.stmt], owner: ast.ClassDef | None) -> Iterator[tuple[ast.stmt, ast.ClassDef | None]]:
    for statement in block:
        if isinstance(statement, ast.ClassDef) and not owner:
            yield from _definitions(statement.body, statement)
        elif isinstance(statement, ast.If):
            yield from _definitions(statement.body + statement.orelse, owner)
        else:
            yield statement, owner
