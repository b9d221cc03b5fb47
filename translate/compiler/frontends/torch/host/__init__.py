"""Writes the host code: one function around the launches, and the entry's new body, which calls it."""

import re
from collections.abc import Iterable

from translate.compiler.frontends.torch.host.checking import check_lines
from translate.compiler.frontends.torch.host.entry import Entry
from translate.compiler.frontends.torch.host.statements import Program, Statements
from translate.compiler.frontends.torch.host.text import literal, statement, targets, variables_in, words
from translate.compiler.frontends.torch.host.views import Views
from translate.compiler.frontends.torch.job import Fused, Job
from translate.compiler.frontends.torch.symbols import Symbols
from translate.compiler.frontends.torch.tracing.steps import Trace
from translate.compiler.frontends.torch.tracing.unused_results import PartialGradients, is_used_code, partial_gradients
from translate.compiler.graph.kernels import copying
from translate.compiler.graph.sizes import HostSizes
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir.host_code import call, use
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Location
from translate.core.failure import Failure

__all__ = ["RESERVED", "Program", "write"]

RESERVED = ("gpu", "ctx", "self", "grad_out", "math", "changed", "is_used")


def write(job: Job, trace: Trace, program: Program, symbols: Symbols, sizes: HostSizes, namer: Namer) -> Fused:
    if not program.inputs:
        raise Failure("T107", f"`{job.entry}` takes no tensor")
    packed = [ref for view in trace.views.values() for step in view.steps for ref in step.results if ref]
    w = Statements(job, program, sizes, namer, packed)
    outputs = list(program.outputs.values())
    saved = _saved(program)
    forward = [f"{seed.name} = gpu.seed()" for seed in program.seeds]
    kept = [*outputs, *program.bases.values(), *program.changed.values(), *saved]
    forward += w.launches(program.forward, kept, is_backward=False)
    for given, new in program.changed.items():
        forward.append(f"gpu.write_back({program.inputs[given].name}_given, {new.name})")
    forward += _view_lines(trace, program, Views(symbols, sizes, trace.packed))
    backward = []
    partial = partial_gradients(trace)
    take = "take_gradient" if partial else "take"
    for each in program.incoming.values():
        backward += w.call(f"{each.name} = gpu.{take}", [each.name, literal(each.name), w.dtype(each), w.shape(each)])
    backward += w.launches(program.backward, [*program.gradients.values()], is_backward=True)
    checks, variables = w.checks([*program.inputs], symbols, [*forward, *backward])
    forward = [w.opening(f"{next(iter(program.inputs.values())).name}.device"), *_sharing_check(w), *checks, *forward]
    word = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", job.entry).lower()
    name, check = namer.fresh(f"fused_{word}"), namer.fresh(f"check_{word}")
    if job.backward:
        kind = namer.fresh(f"Fused{job.entry[0].upper()}{job.entry[1:]}")
        shared = [each for each in variables if each in words(backward)]
        text = _with_backward(w, kind, forward, backward, shared, partial)
        text += ["", "", f"{name} = {use('as_one_call')}({kind}.apply)"]
    else:
        if outputs:
            forward.append(f"return {', '.join(_names(outputs))}")
        text = [f"@{use('forward_only')}", *_function(w, name, _names(program.inputs.values()), forward)]
    copy = copying.kernel(w.copy, w.rank, Location(str(job.file)))
    lines = check_lines(trace, job.indent)
    checked = [each for each in dict.fromkeys(["self", *trace.parameters]) if each in variables_in(lines)]
    head = call(f"def {check}", checked, "", job.indent, ("(", "):"))
    text = [head, *(job.indent + line for line in lines), "", "", *text]
    body = Entry(job, trace, program, namer).body(check, checked, name)
    return Fused([*w.names.kernels(), *([copy] if w.needs_copies else [])], "\n".join(text), body)


def _sharing_check(w: Statements) -> list[str]:
    inputs, changed = w.program.inputs, w.program.changed
    if not changed:
        return []
    groups = ([inputs[each] for each in changed], [inputs[each] for each in inputs if each not in changed])
    lines = statement("changed = ", _names(groups[0]), w.unit, w.depth, ("[", "]"))
    return lines + statement("", _names(groups[1]), w.unit, w.depth, (f"{use('require_unshared')}(changed, [", "])"))


def _view_lines(trace: Trace, program: Program, views: Views) -> list[str]:
    bases = {ref: buffer.name for ref, buffer in (program.outputs | program.bases).items()}
    bases |= {given.ref: f"{buffer.name}_given" for given, buffer in program.inputs.items()}
    lines = []
    for ref, buffer in program.outputs.items():
        if view := trace.views.get(ref):
            code = bases[view.base]
            for step in view.steps:
                code = views.code(code, step)
            lines.append(f"{buffer.name} = {code}")
    return lines


def _names(buffers: Iterable[Buffer]) -> list[str]:
    return [each.name for each in buffers]


def _saved(program: Program) -> list[Buffer]:
    """What the backward pass reads of the forward one."""
    local = {*program.incoming.values(), *(each for _, launch in program.backward for each in launch.writes)}
    saved = list(dict.fromkeys(each for _, launch in program.backward for each in launch.reads if each not in local))
    if clash := next((given for given in program.changed if program.inputs[given] in saved), None):
        raise Failure("T103", f"`{clash.code}` changes in place, and the backward pass needs its old value")
    return saved


def _function(w: Statements, name: str, parameters: list[str], lines: list[str]) -> list[str]:
    head = call(f"def {name}", parameters, w.unit * (w.depth - 1), w.unit, ("(", "):"))
    return [head, *(w.unit * w.depth + line if line else "" for line in lines)]


def _with_backward(
    w: Statements, kind: str, forward: list[str], backward: list[str], sizes: list[str], partial: PartialGradients
) -> list[str]:
    """The lines of a `torch.autograd.Function` with these two bodies. `sizes` are the variables that both need."""
    program = w.program
    saved = _names(_saved(program))
    without_gradient = [each.name for ref, each in program.outputs.items() if ref not in program.incoming]
    forward = [*forward, *w.call("ctx.save_for_backward", saved), f"ctx.sizes = [{', '.join(sizes)}]"]
    if without_gradient:
        forward += w.call("ctx.mark_non_differentiable", without_gradient)
    restores = [w.opening(f"{next(iter(program.incoming.values())).name}.device")]
    if partial:
        forward += ["ctx.set_materialize_grads(False)", "ctx.device = gpu.device"]
        tests = [f"{each.name} is not None" for each in program.incoming.values()]
        restores = [w.opening("ctx.device"), *statement("is_used = ", tests, w.unit, w.depth, ("[", "]"))]
    forward.append(f"return {', '.join(_names(program.outputs.values()))}")
    if saved:
        restores += statement("", saved, w.unit, w.depth, ("[", "] = ctx.saved_tensors"))
    if sizes:
        restores.append(f"{targets(sizes)} = ctx.sizes")
    codes = {given: buffer.name for given, buffer in program.gradients.items()}
    for given in codes:
        if given.ref in partial.final:
            codes[given] += f" if {is_used_code(partial.final[given.ref])} else None"
    gradients = [codes.get(each, "None") for each in program.inputs]
    incoming = [
        program.incoming[ref].name if ref in program.incoming else f"_{each.name}"
        for ref, each in program.outputs.items()
    ]
    return [
        f"class {kind}({use('torch')}.autograd.Function):",
        f"{w.unit}@staticmethod",
        *_function(w, "forward", ["ctx", *_names(program.inputs.values())], forward),
        "",
        f"{w.unit}@staticmethod",
        f"{w.unit}@{use('first_order')}",
        *_function(w, "backward", ["ctx", *incoming], [*restores, *backward, *w.call("return ", gradients)]),
    ]
