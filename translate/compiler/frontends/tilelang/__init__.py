"""The TileLang front end. Each `with T.Kernel` becomes a kernel above its factory, which stays as host code."""

import builtins
import re
from collections.abc import Collection
from pathlib import Path

import libcst as cst

from translate.compiler.frontends.assuming import warn_of_unbound
from translate.compiler.frontends.python import layout, places, toolkit
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.tilelang import (
    ascend,
    borrowing,
    kernels,
    public_macros,
    remaining,
    syntax,
)
from translate.compiler.frontends.tilelang.assuming import assuming, conditions_at
from translate.compiler.frontends.tilelang.host import HostEditor
from translate.compiler.frontends.tilelang.kernels import Translated
from translate.compiler.frontends.tilelang.outline import DEVICE_NAMES, Outline
from translate.compiler.frontends.tilelang.sizes import given_integers
from translate.compiler.frontends.tilelang.values import toolkit_name
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import MARK, Kernel, Module, Site, Span, Surroundings, Untranslated
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.languages import LANGUAGES
from translate.core.resources import rules
from translate.source.packages import named_roots

Results = dict[cst.With, Translated | Refusal]


def read(path: Path, around: Surroundings) -> Module:
    """What cannot be translated is left in the module's `problems`."""
    resolver = _resolver(path, around.text, around)
    lenders: list[Path] = []
    if text := borrowing.with_borrowed_macros(resolver):
        lenders, resolver = list(resolver.files_read()), _resolver(path, text, around)
    source = resolver.main
    outline = Outline(resolver)
    staying = remaining.statements(resolver, outline, around.left) if around.keeps_kernels else set()
    outline.leave_out(staying)
    results = _translate(resolver, outline, around)
    conditions = {launch: conditions_at(resolver, launch, around.assume) for launch in results}
    for launch, result in results.items():
        if isinstance(result, Translated):
            results[launch] = _with_stretches(assuming(result, conditions[launch], around.assume))
    done = {launch: each for launch, each in results.items() if isinstance(each, Translated)}
    module = layout.describe(
        source, ir.Program(tuple(one for each in done.values() for one in each.launched)), "tilelang"
    )
    if ascend.is_imported(source):
        module.device = "npu"
    for program, launches in sorted(outline.programs.items(), key=lambda item: source.span(item[0])):
        if around.refusal_of(source.location(program).line):
            continue
        refusals = (results[launch] for launch in launches)
        problems = tuple(problem for each in refusals if isinstance(each, Refusal) for problem in each.diagnostics)
        origins = tuple(kernels.origin_of(resolver, launch) for launch in launches)
        module.kernels.append(
            Kernel(program.name.value, source.location(program), problems, outline.route(program), origins)
        )
    for launch, each in done.items():
        start = source.lines_with_comments(source.top_statement(launch)).start
        module.sites.append(Site(each.function.origin, Span(start, start)))
    _read_host(module, resolver, outline, results, staying, around)
    module.problems += [
        problem for each in results.values() if isinstance(each, Refusal) for problem in each.diagnostics
    ]
    module.problems = layout.in_order(module.problems)
    module.warnings += layout.in_order([warning for each in done.values() for warning in each.warnings])
    warn_of_unbound(module, around.assume, (each for bound in conditions.values() for each in bound))
    module.read_files = [*lenders, *resolver.files_read()]
    return module


def _with_stretches(kernel: Translated) -> Translated | Refusal:
    try:
        return kernels.with_stretches(kernel)
    except Refusal as refusal:
        return refusal


def _resolver(path: Path, text: str | None, around: Surroundings) -> Resolver:
    roots = (*around.roots, *named_roots(path))
    return Resolver(SourceFile(path, text), LANGUAGES["tilelang"].module, _exports(), roots)


def _exports() -> dict[str, Collection[str]]:
    """The names that a star import of each of TileLang's modules binds."""
    table = rules("tilelang")
    names = {name.removeprefix("T.") for name in (*DEVICE_NAMES, *table["host"]) if name.startswith("T.")}
    names |= {"Kernel", "macro", *table["dtypes"]}
    left_to_python = set(dir(builtins)) - {"min", "max", "abs"}
    return {"tilelang.language": names - left_to_python, **table["star_imports"]}


def _kernel_name(outline: Outline, launch: cst.With, programs: list[cst.FunctionDef]) -> str:
    """After its factory, with the program's name and a number where those are needed to tell kernels apart."""
    route = outline.route(programs[0]) if programs else ("launch",)
    stem = route[0].removesuffix("_kernel")
    siblings = list(dict.fromkeys(outline.programs[programs[0]])) if programs else []
    is_alone = outline.programs_in[route[0]] < 2
    name = f"{stem}_kernel" if is_alone else f"{stem}_{route[-1]}_kernel"
    return f"{name}_{siblings.index(launch) + 1}" if len(siblings) > 1 else name


def _refusal_of(source: SourceFile, outline: Outline, launch: cst.With, around: Surroundings) -> str:
    """Why a launch is to raise an error. Empty if it is to be translated."""
    programs = (program for program, launches in outline.programs.items() if launch in launches)
    reasons = (around.refusal_of(source.location(program).line) for program in programs)
    return next(filter(None, reasons), around.detached)


def _translate(resolver: Resolver, outline: Outline, around: Surroundings) -> Results:
    source, results = resolver.main, Results()
    namer, given = Namer(layout.identifiers(source, [])), given_integers(source, around.calls)
    is_relative = places.imports_relatively(source, around)
    for launch in outline.launches:
        programs = [program for program, launches in outline.programs.items() if launch in launches]
        name = _kernel_name(outline, launch, programs)
        try:
            if _refusal_of(source, outline, launch, around):
                raise Refusal()
            if not programs:
                message = "no function of this file makes this launch, so it cannot be checked"
                raise Refusal(Diagnostic("T103", message, source.location(launch)))
            results[launch] = kernels.translate(resolver, launch, namer.fresh(name, f"_{name}"), given, is_relative)
        except Refusal as refusal:
            results[launch] = refusal
    return results


def _reachable(
    editor: HostEditor, device: list[cst.FunctionDef], inlined: set[cst.CSTNode], around: Surroundings
) -> set[cst.FunctionDef]:
    """The device functions that other files or host code can get at, and those that these call."""
    source = editor.source
    kept = {
        each
        for each in device
        if source.parents[each] is source.module and (each.name.value in around.wanted or each not in inlined)
    }
    while True:
        gone = [source.lines(node) for node in (*device, *editor.outline.launches) if node not in kept]
        uses = {
            each: map(source.span, syntax.references(source, each.name, each)) for each in device if each not in kept
        }
        named = {each for each in uses if any(not any(lines.contains(use) for lines in gone) for use in uses[each])}
        if not named:
            return kept
        kept |= named


def _remove_device_code(module: Module, editor: HostEditor, results: Results, around: Surroundings) -> list[Span]:
    """Edits out the functions that only these kernels can call. Returns their lines, and those of the launches."""
    source, outline = editor.source, editor.outline
    inlined = {node for result in results.values() if isinstance(result, Translated) for node in result.inlined}
    device = [
        function
        for function in outline.device_functions(inlined)
        if not any(span.contains(source.span(function)) for span in editor.untouched)
    ]
    kept = _reachable(editor, device, inlined, around)
    for function in device:
        name, span, indent = function.name.value, source.lines(function), source.indent(function)
        if function in kept:
            editor.edits[span] = public_macros.deferred(editor.resolver, function)
        elif function not in inlined:
            where = source.location(function)
            note = Diagnostic("W402", f"no kernel calls `{name}`, so it is kept as a comment", where)
            module.untranslated.append(Untranslated(str(where), span, name, indent, warning=note))
            editor.edits[span] = ""
        elif len(getattr(source.parents[function], "body", ())) == 1:
            editor.edits[span] = f"{indent}pass\n"
        else:
            editor.edits[source.lines_with_spacing(function)] = ""
    return [source.lines(node) for node in (*device, *outline.launches) if node not in kept]


def _read_host(
    module: Module,
    resolver: Resolver,
    outline: Outline,
    results: Results,
    staying: set[cst.CSTNode],
    around: Surroundings,
) -> None:
    source = resolver.main
    kept = layout.statements_binding(source, around.kept) + [source.lines(each) for each in staying]
    editor = HostEditor(resolver, outline, kept)
    editor.rewrite()
    for launch, result in results.items():
        messages = (each.message for each in getattr(result, "diagnostics", ()))
        reason = _refusal_of(source, outline, launch, around) or next(messages, "")
        editor.launch(launch, result if isinstance(result, Translated) else reason)
    editor.define({launch: each.definitions for launch, each in results.items() if isinstance(each, Translated)})
    gone = _remove_device_code(module, editor, results, around)
    references = editor.references()
    found = editor.problems(references)
    if any(each.code == "T109" for kernel in module.kernels for each in kernel.problems):
        found = [each for each in found if each.code != "T109"]  # its kernels say so already
    module.problems += [each for each in found if each.exit_status and not around.drops_toolkit]
    module.warnings += [each for each in found if not each.exit_status]
    commented = {each.span for each in module.untranslated}
    module.references = [each for each in references if each.span not in commented]
    if not staying:
        module.references += toolkit.import_probes(source, toolkit_name)
    written = " ".join(str(each.literal) for each in references)
    unneeded = layout.imports_only_for(source, module, gone) - around.wanted - set(re.findall(r"\w+", written))
    helpers = gone[: -len(outline.launches) or None] if around.wanted else list(commented)
    unneeded -= places.imported_values(resolver, unneeded, helpers)
    if module.device == "npu" and not any(source.scope(source.module).accesses["torch_npu"]):
        unneeded.add("torch_npu")  # a GPU's machine lacks it, and torch loads it by itself on Ascend
    module.imported = {name: path for name, path in module.imported.items() if name not in unneeded}
    stays = around.kept | (source.scope_names() if editor.needs_toolkit else set())
    for statement, remainder in toolkit.imports(resolver, toolkit_name, unneeded, stays):
        if not any(each.contains(source.span(statement)) for each in gone):
            module.import_edits.append(layout.import_edit(source, module, statement, remainder))
    ignored = [each.span for each in module.import_edits] + [each.span for each in references]
    module.identifiers = layout.identifiers(source, ignored) | {each.name for each in module.untranslated}
    without_support = re.sub(f"{MARK}.*?{MARK}", "", written)
    kernel_names = {function.name for function in module.program.functions}
    module.identifiers |= set(re.findall(r"\w+", without_support)) - kernel_names
    module.warnings += layout.imports_needing(resolver, "tilelang", unneeded)
