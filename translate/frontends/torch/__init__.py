"""The torch front end. A worker traces the entry and fuses its ops; the entry's body becomes a call of the kernels."""

import ast
import contextlib
import re
from pathlib import Path

import libcst as cst

from translate.diagnostics import Location, refuse
from translate.frontends import layout
from translate.frontends.source import SourceFile
from translate.frontends.torch.job import Fused, Job
from translate.ir import nodes as ir
from translate.ir.module import MARK, Kernel, Module, Reference, Site, Span, Surroundings
from translate.workers.failure import Failure
from translate.workers.worker import Worker

Definition = cst.FunctionDef | cst.ClassDef


def read(path: Path, around: Surroundings) -> Module:
    source = SourceFile(path)
    entry, function = _entry(source, around)
    first = next((each.name.value for each in (*function.params.posonly_params, *function.params.params)), "")
    lines = tuple(re.split(r"\r\n?|\n", source.text))
    job = Job(
        path.resolve(),
        entry.name.value,
        around.calls,
        around.backward,
        around.precision == "tf32",
        frozenset(source.scope_names()),
        lines,
        source.module.default_indent,
        first * (entry is not function),
    )
    fused = _fuse(job, source.location(function))
    module = layout.describe(source, ir.Program(tuple(fused.kernels)), "torch")
    names, where = tuple(kernel.name for kernel in fused.kernels), source.location(entry)
    start = source.lines_with_comments(entry).start
    module.kernels = [Kernel(job.entry, where, (), (job.entry,), names)]
    module.sites = [Site(name, Span(start, start)) for name in names]
    # It takes in one character, so that it comes after the kernels, which are inserted at the same place.
    host = Reference(Span(start, start + 1), "text", where, f"{fused.host}\n\n\n{source.text[start]}")
    module.references = [host, _body(source, function, fused.body)]
    written = re.sub(f"{MARK}.*?{MARK}", "", " ".join([fused.host, *fused.body]))
    module.identifiers = (layout.identifiers(source, []) | set(re.findall(r"\w+", written))) - {*names}
    return module


def _entry(source: SourceFile, around: Surroundings) -> tuple[Definition, cst.FunctionDef]:
    """What to translate, and the function whose body is replaced."""
    defined = {each.name.value: each for each in source.module.body if isinstance(each, Definition)}
    nodes = (node for example in around.calls for node in ast.walk(ast.parse(example)) if isinstance(node, ast.Call))
    called = [name for node in nodes if (name := getattr(node.func, "id", "")) in defined]
    name, where = around.entry or next(iter(called), "Model"), Location(str(source.path))
    if name not in defined:
        if around.entry:
            raise refuse("T004", f"--entry {name}: this file defines no such function or class", where)
        name = next(reversed([each for each in defined if not each.startswith("_")]), "")
        if not name:
            raise refuse("T107", "this file defines no function or module", where)
    entry = defined[name]
    methods = (each for each in entry.body.body if isinstance(each, cst.FunctionDef) and each.name.value == "forward")
    function = entry if isinstance(entry, cst.FunctionDef) else next(methods, None)
    if function is None:
        raise refuse("T107", f"`{name}` has no `forward` of its own", source.location(entry))
    if not around.calls and ("get_inputs" not in defined or not (around.entry or name == "Model")):
        shapes = ", ".join(
            "f32[128, 256]" for each in function.params.params[entry is not function :] if not each.default
        )
        advice = (
            f"Add a call with your shapes, such as --example '{name}{'(...)' * (entry is not function)}({shapes})'."
        )
        raise refuse("T112", f"nothing says what shapes and dtypes `{name}` takes", source.location(entry), advice)
    if wrapped := next((each for each in function.decorators if "no_grad" not in source.code(each)), None):
        raise refuse("T103", "a decorator may change what the function is given; remove it", source.location(wrapped))
    return entry, function


def _fuse(job: Job, entry: Location) -> Fused:
    with contextlib.closing(Worker(module=f"{__name__}.fusing", device="")) as worker:
        try:
            return worker.call("fuse", job)
        except Failure as failure:
            text = job.lines[failure.line - 1]
            where = (
                Location(entry.file, failure.line, len(text) - len(text.lstrip()) + 1, text) if failure.line else entry
            )
            code = {"worker": "G207", "environment": "E301"}.get(failure.kind, failure.kind)
            raise refuse(code, failure.message, where) from None


def _body(source: SourceFile, function: cst.FunctionDef, lines: list[str]) -> Reference:
    """The docstring stays."""
    indent, statements = source.indent(function) + source.module.default_indent, function.body.body
    text = "".join(f"{indent}{line}\n" for line in lines)
    end, where = source.lines(statements[-1]).end, source.location(function)
    if isinstance(function.body, cst.SimpleStatementSuite):
        return Reference(
            Span(
                source.span(statements[0]).start - 1 + (source.text[source.span(statements[0]).start - 1] != " "), end
            ),
            "text",
            where,
            f"\n{text}",
        )
    has_docstring = function.get_docstring() is not None and len(statements) > 1
    start = source.lines(statements[0]).end if has_docstring else source.lines_with_comments(statements[0]).start
    return Reference(Span(start, end), "text", where, text)
