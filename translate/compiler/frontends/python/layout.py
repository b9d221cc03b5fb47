"""Describes the parts of a file that the splice needs, whatever its language: imports, names, where code starts."""

import builtins
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable
from itertools import accumulate

import libcst as cst
from libcst.metadata import Assignment, ImportAssignment

from translate.compiler.frontends.python.names import Resolver, absolute_module, imports_of
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.python.variables import is_variable
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.module import Import, ImportEdit, Module, Span
from translate.core.diagnostics import Diagnostic

# The builtins that `import *` replaces, if it is from torch, from NumPy, or from a module that imports from those.
_ARRAY_NAMES = {"abs", "all", "any", "bool", "divmod", "float", "int", "max", "min", "pow", "range", "round", "sum"}
_HIDE_NONE = ("typing", "cuda", "tilelang")  # the toolkits' imports go


def describe(source: SourceFile, program: ir.Program, language: str) -> Module:
    tree = source.module
    module = Module(source.text, source.encoding, tree.default_newline, tree.default_indent, program, language)
    for position, line in enumerate(tree.body):
        small = line.body[0] if isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 else None
        if isinstance(small, cst.Import | cst.ImportFrom):
            is_plain = isinstance(small, cst.Import)
            name = small.names[0].evaluated_name if isinstance(small, cst.Import) else _written_module(source, small)
            module.leading_imports.append(Import(source.lines(line), name, is_plain))
            module.imported |= dict(imports_of(source, small))
        elif not (position == 0 and tree.get_docstring() is not None):
            break
        module.code_start = source.lines(line).end
    if not module.code_start and tree.body:
        module.code_start = source.lines(tree.body[0]).start
    for node in source.find(cst.ImportFrom):
        statement = cst.ensure_type(node, cst.ImportFrom)
        if statement.relative and source.package:
            span = Span(
                source.span(statement.relative[0]).start, source.span(statement.module or statement.relative[-1]).end
            )
            module.relative_imports.append((span, absolute_module(source, statement)))
    module.local_names = _local_names(source)
    module.hidden_builtins = _hidden_builtins(source)
    return module


def _hidden_builtins(source: SourceFile) -> set[str]:
    imports = (cst.ensure_type(node, cst.ImportFrom) for node in source.find(cst.ImportFrom))
    starred = {absolute_module(source, each) for each in imports if isinstance(each.names, cst.ImportStar)}
    may_hide = any(name.partition(".")[0] not in _HIDE_NONE for name in starred)
    return (source.scope_names() & vars(builtins).keys()) | (_ARRAY_NAMES if may_hide else set())


def _local_names(source: SourceFile) -> dict[str, list[Span]]:
    """The names that are never a global, each with the functions and classes that bind it."""
    holders: dict[str, set[cst.CSTNode]] = {}
    elsewhere = source.scope_names()
    for node in source.find(cst.Name):
        name = cst.ensure_type(node, cst.Name).value
        if name in elsewhere or not _is_identifier(source, node):
            continue
        scopes = [binding.scope for binding in source.scope(node)[name]]
        nodes = [scope.node for scope in scopes if hasattr(scope, "node")]  # the module's and the builtins' have none
        if scopes and len(nodes) == len(scopes):
            holders.setdefault(name, set()).update(nodes)
        else:
            elsewhere.add(name)
    return {name: sorted(map(source.lines, nodes)) for name, nodes in holders.items() if name not in elsewhere}


def _is_identifier(source: SourceFile, node: cst.CSTNode) -> bool:
    """Whether a name is a variable, and not the module that a `from` import names."""
    whole = node
    while isinstance(parent := source.parents[whole], cst.Attribute):
        whole = parent
    return is_variable(source, node) and not (isinstance(parent, cst.ImportFrom) and parent.module is whole)


def _written_module(source: SourceFile, node: cst.ImportFrom) -> str:
    return "." * len(node.relative) + (source.code(node.module) if node.module else "")


def in_order(problems: Collection[Diagnostic]) -> list[Diagnostic]:
    """Each problem once, sorted by where it is."""

    def position(problem: Diagnostic) -> tuple[str, int, str]:
        return (problem.location.file, problem.location.line, problem.message) if problem.location else ("", 0, "")

    return sorted(set(problems), key=position)


class _Spans:
    """Tells whether any one of many spans contains another, without trying each."""

    def __init__(self, spans: Iterable[Span]) -> None:
        ordered = sorted(spans)
        self._starts = [span.start for span in ordered]
        self._farthest = list(accumulate((span.end for span in ordered), max))

    def contain(self, span: Span) -> bool:
        begun = bisect_right(self._starts, span.start)
        return begun > 0 and span.end <= self._farthest[begun - 1]


def identifiers(source: SourceFile, ignored: list[Span]) -> set[str]:
    """The variable names in the file, outside the ignored spans."""
    names, left_out = set(), _Spans(ignored)
    for node in source.find(cst.Name):
        if _is_identifier(source, node) and not left_out.contain(source.span(node)):
            names.add(cst.ensure_type(node, cst.Name).value)
    return names


def statements_binding(source: SourceFile, names: Collection[str]) -> list[Span]:
    """The module's own statements that bind these names."""
    bindings = (each for name in names for each in source.scope(source.module)[name] if isinstance(each, Assignment))
    return [source.lines(source.top_statement(each.node)) for each in bindings]


def import_edit(source: SourceFile, module: Module, statement: cst.CSTNode, remainder: str) -> ImportEdit:
    """Replaces an import by what remains of it. With nothing left, its line goes, unless its block needs one."""
    line, span = source.parents[statement], source.span(statement)
    if remainder:
        return ImportEdit(span, remainder)
    block = source.parents[line]
    if isinstance(source.parents.get(block), cst.Try):
        return ImportEdit(span, "", is_probe=True)
    others = [each for each in getattr(block, "body", ()) if not _is_import_line(each)]
    is_alone = isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1
    if is_alone and (others or block is source.module):
        return ImportEdit(source.lines(line), "")
    return ImportEdit(span, "pass")


def _is_import_line(line: cst.CSTNode) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and isinstance(line.body[0], cst.Import | cst.ImportFrom)


def imports_only_for(source: SourceFile, module: Module, replaced: list[Span]) -> set[str]:
    """Imported names that only the replaced device code used, and that its translation does not."""
    parameters = [parameter for function in module.program.functions for parameter in function.parameters]
    texts = [parameter.captured for parameter in parameters]
    for reads in module.host_reads.values():
        texts += [*(text for text, _ in reads.assumed.values()), *reads.early.values()]
    needed = {match[1] for text in texts if (match := re.match(r'(?:len\(|globals\(\)\[")*(\w+)', text))}
    needed |= walk.names(tuple(parameter.default for parameter in parameters))
    replaced_spans = _Spans(replaced)

    def is_gone(node: cst.CSTNode) -> bool:
        return replaced_spans.contain(source.span(node))

    bindings = (each for each in source.scope(source.module).assignments if isinstance(each, ImportAssignment))
    unused = {each.name for each in bindings if each.references and all(is_gone(use.node) for use in each.references)}
    return unused - needed


def imports_needing(resolver: Resolver, toolkit: str, dropped: set[str]) -> list[Diagnostic]:
    """A warning for each neighbouring module that the file imports, and that itself imports the toolkit."""
    source, found = resolver.main, {}
    for node in source.find(cst.Import, cst.ImportFrom):
        for path in (path for name, path in imports_of(source, node) if name not in dropped):
            file = resolver.module_file(path) or ("." in path and resolver.module_file(path.rpartition(".")[0]))
            if file and file not in found and f"import {toolkit}".encode() in file.read_bytes():
                found[file] = Diagnostic("W401", f"{file.name} still imports {toolkit}", source.location(node))
    return list(found.values())
