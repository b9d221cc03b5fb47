"""The torch front end. A worker traces the entry and fuses its ops; the entry then starts by calling the kernels."""

import ast
import contextlib
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import libcst as cst

from translate.compiler.frontends.python import layout
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.torch.assuming import condition_checks
from translate.compiler.frontends.torch.job import Fused, Job
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import with_builtins
from translate.compiler.ir.module import MARK, Kernel, Module, Reference, Site, Span, Surroundings
from translate.core.assumptions import Assumptions
from translate.core.diagnostics import Location, refuse
from translate.core.failure import Failure
from translate.workers import remote
from translate.workers.sandbox import Rights
from translate.workers.worker import Worker

if TYPE_CHECKING:
    from translate.compiler.frontends.torch.fusing import fuse
else:
    fuse = remote.Name(f"{__name__}.fusing:fuse")

Definition = cst.FunctionDef | cst.ClassDef


def read(path: Path, around: Surroundings) -> Module:
    source = SourceFile(path)
    entry, function = _entry(source, around)
    parameters = (*function.params.posonly_params, *function.params.params)
    is_method = entry is not function
    lines = tuple(re.split(r"\r\n?|\n", source.text))
    checks, in_constructor = condition_checks(source, entry, function, around.assume)
    job = Job(
        file=path.resolve(),
        entry=entry.name.value,
        examples=around.calls,
        backward=around.backward,
        is_tf32=around.precision == "tf32",
        taken=frozenset(source.scope_names()),
        entry_words=frozenset(re.findall(r"\w+", source.code(function))),
        lines=lines,
        indent=source.module.default_indent,
        first_parameter=parameters[0].name.value if is_method and parameters else "",
        schedule=around.schedule,
        assumptions=Assumptions(around.assume),
        library_calls=around.library_calls,
    )
    fused = _fuse(job, source.location(function))
    module = layout.describe(source, ir.Program(tuple(fused.kernels)), "torch")
    body = [with_builtins(line, module.hidden_builtins) for line in fused.body]
    fused = replace(fused, host=with_builtins(fused.host, module.hidden_builtins), body=body)
    names = tuple(kernel.name for kernel in fused.kernels)
    where = source.location(entry)
    start = source.lines_with_comments(entry).start
    module.kernels = [Kernel(job.entry, where, (), (job.entry,), names, fused.variants, fused.library_calls)]
    module.offers = fused.offers
    module.sites = [Site(name, Span(start, start)) for name in names]
    # It takes in one character, so that it comes after the kernels, which are inserted at the same place.
    host = Reference(Span(start, start + 1), "text", where, f"{fused.host}\n\n\n{source.text[start]}")
    module.references = [host, *in_constructor, _opening(source, function, [*checks, *fused.body])]
    written = re.sub(f"{MARK}.*?{MARK}", "", " ".join([fused.host, *fused.body]))
    module.identifiers = (layout.identifiers(source, []) | set(re.findall(r"\w+", written))) - {*names}
    return module


def _entry_name(defined: dict[str, Definition], around: Surroundings, where: Location) -> str:
    """`--entry`; or else what an example calls, `Model`, or the file's last public definition."""
    nodes = (node for example in around.calls for node in ast.walk(ast.parse(example)) if isinstance(node, ast.Call))
    called = [node.func.id for node in nodes if isinstance(node.func, ast.Name) and node.func.id in defined]
    name = around.entry or next(iter(called), "Model")
    if name in defined:
        return name
    if around.entry:
        raise refuse("T004", f"--entry {name}: this file defines no such function or class", where)
    public = [name for name in defined if not name.startswith("_")]
    if not public:
        raise refuse("T107", "this file defines no function or module", where)
    return public[-1]


def _entry(source: SourceFile, around: Surroundings) -> tuple[Definition, cst.FunctionDef]:
    """What to translate, and the function whose work the kernels do."""
    defined = {each.name.value: each for each in source.module.body if isinstance(each, Definition)}
    name = _entry_name(defined, around, Location(str(source.path)))
    entry = defined[name]
    methods = (each for each in entry.body.body if isinstance(each, cst.FunctionDef) and each.name.value == "forward")
    function = entry if isinstance(entry, cst.FunctionDef) else next(methods, None)
    if function is None:
        raise refuse("T107", f"`{name}` has no `forward` of its own", source.location(entry))
    has_inputs = "get_inputs" in defined and (around.entry or name == "Model")  # as KernelBench's files do
    if not around.calls and not has_inputs:
        is_method = entry is not function
        parameters = function.params.params[1:] if is_method else function.params.params
        shapes = ", ".join("f32[128, 256]" for parameter in parameters if not parameter.default)
        callee = f"{name}(...)" if is_method else name
        advice = f"Add a call with your shapes, such as --example '{callee}({shapes})'."
        raise refuse("T112", f"nothing says what shapes and dtypes `{name}` takes", source.location(entry), advice)
    if wrapped := next((each for each in function.decorators if "no_grad" not in source.code(each)), None):
        raise refuse("T103", "a decorator may change what the function is given; remove it", source.location(wrapped))
    return entry, function


def _fuse(job: Job, entry: Location) -> Fused:
    rights = Rights(examples=bool(job.examples))
    with contextlib.closing(Worker(module=f"{__name__}.fusing", device="", rights=rights)) as worker:
        try:
            return remote.call(worker, fuse, job)
        except Failure as failure:
            where = entry
            if failure.line:
                text = job.lines[failure.line - 1]
                where = Location(entry.file, failure.line, len(text) - len(text.lstrip()) + 1, text)
            code = {"worker": "G207", "environment": "E301"}.get(failure.kind, failure.kind)
            raise refuse(code, failure.message, where) from None


def _opening(source: SourceFile, function: cst.FunctionDef, lines: list[str]) -> Reference:
    """The edit that puts these lines before the function's own, and after its docstring."""
    indent = source.indent(function) + source.module.default_indent
    text = "".join(f"{indent}{line}\n" for line in lines)
    statements = function.body.body
    where = source.location(function)
    if isinstance(function.body, cst.SimpleStatementSuite):  # the body is on the line of the `def`
        end = source.span(statements[0]).start
        return Reference(Span(len(source.text[:end].rstrip()), end), "text", where, f"\n{text}{indent}")
    has_docstring = function.get_docstring() is not None and len(statements) > 1
    start = source.lines(statements[0]).end if has_docstring else source.lines_with_comments(statements[0]).start
    return Reference(Span(start, start), "text", where, text)
