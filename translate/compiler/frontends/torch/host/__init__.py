"""Writes the host code: for each variant a check and a function around its launches, and the entry's first lines."""

import builtins
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from translate.compiler.frontends.torch.host.checking import check_lines, with_named_layers
from translate.compiler.frontends.torch.host.entry import Entry, dispatch
from translate.compiler.frontends.torch.host.kernel_names import KernelNames
from translate.compiler.frontends.torch.host.statements import Program, Statements, Variant
from translate.compiler.frontends.torch.host.text import statement, variables_in, words
from translate.compiler.frontends.torch.host.variant_names import suffixes
from translate.compiler.frontends.torch.host.views import Views, inverse
from translate.compiler.frontends.torch.job import Fused, Job
from translate.compiler.frontends.torch.tracing.steps import Trace
from translate.compiler.frontends.torch.tracing.unused_results import is_used_code, partial_gradients
from translate.compiler.graph.kernels import copying
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir.host_code import call, use
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Location
from translate.core.facts import LibraryCall
from translate.core.failure import Failure

__all__ = ["RESERVED", "Program", "Variant", "check_function", "write"]

RESERVED = ("gpu", "ctx", "self", "grad_out", "math", "changed", "is_used", "leading")


@dataclass(frozen=True)
class _Written:
    """One variant's host code, but for the head of its check."""

    check: str  # its name
    checks: list[str]
    functions: list[str]
    branch: list[str]  # what the entry does for a call that passes the check


def write(job: Job, variants: Sequence[Variant]) -> Fused:
    # A variable may hide one of the file's names, and no variable may hide one of these.
    namer = Namer({*job.taken, *job.entry_words, *(name for each in variants for name in each.namer.taken)})
    names = KernelNames(job, namer)
    copy = namer.fresh("copy_kernel")
    rank = max(each.rank for each in variants)
    # A gradient may come in any layout, whatever is assumed of the arguments.
    is_packed_already = job.assumptions.is_contiguous and not job.backward
    needs_copies = not is_packed_already or any(
        each.program.changed or each.packed_views or each.library_plans for each in variants
    )
    copies = f", {copy}, rank={rank}" if needs_copies else ""
    written = [
        _write_variant(job, each, Statements(job, each, names, copies), namer, suffix)
        for each, suffix in zip(variants, suffixes([each.trace for each in variants]), strict=True)
    ]
    # Any layout can be packed, so one is asked for only where another variant would do without that.
    if not all(each.permuted == variants[0].permuted for each in variants):
        written = [replace(a, checks=a.checks + _order_checks(b)) for a, b in zip(written, variants, strict=True)]
    read = variables_in(line for each in written for line in each.checks)
    parameters = [each for each in dict.fromkeys(["self", *variants[0].trace.parameters]) if each in read]
    text: list[str] = []
    for each in written:
        text += [*_check(job, each.check, parameters, each.checks), "", "", *each.functions, "", ""]
    checks = f"[{written[0].check}]"
    if len(written) > 1:
        checks = namer.fresh(f"{_word(job).upper()}_VARIANTS")
        text += [call(f"{checks} = ", [each.check for each in written], "", job.indent, ("[", "]")), "", ""]
    body = dispatch(job, checks, {each.check: each.branch for each in written}, parameters, namer)
    kernels = [*names.kernels(), *([copying.kernel(copy, rank, Location(str(job.file)))] if needs_copies else [])]
    left = dict.fromkeys(LibraryCall(plan.op, plan.line) for each in variants for plan in each.library_plans)
    return Fused(kernels, "\n".join(text[:-2]), body, library_calls=tuple(left))


def check_function(job: Job, variant: Variant) -> str:
    """A function named `check`, which takes `self` and then the entry's other parameters."""
    w = Statements(job, variant, KernelNames(job, Namer(())))
    checks = _write_variant(job, variant, w, Namer(variant.namer.taken), "").checks + _order_checks(variant)
    return "\n".join(_check(job, "check", [*dict.fromkeys(["self", *variant.trace.parameters])], checks))


def _order_checks(variant: Variant) -> list[str]:
    return [f"{use('expect_order')}({code}, {order})" for code, order in variant.permuted.items()]


def _word(job: Job) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", job.entry).lower()


def _check(job: Job, name: str, parameters: list[str], lines: list[str]) -> list[str]:
    lines = with_named_layers(lines, {*job.taken, *parameters, *dir(builtins)})
    return [call(f"def {name}", parameters, "", job.indent, ("(", "):")), *(job.indent + line for line in lines)]


def _write_variant(job: Job, variant: Variant, w: Statements, namer: Namer, suffix: str) -> _Written:
    trace, program = variant.trace, variant.program
    if not program.inputs:
        raise Failure("T107", f"`{job.entry}` takes no tensor")
    outputs = list(program.outputs.values())
    forward = [f"{seed.name} = gpu.seed()" for seed in program.seeds]
    kept = [*outputs, *program.bases.values(), *program.changed.values(), *_saved(program)]
    forward += w.launches(program.forward, kept, is_backward=False)
    for given, new in program.changed.items():
        forward.append(f"gpu.write_back({program.inputs[given].name}_given, {new.name})")
    forward += _view_lines(trace, program, Views(variant.symbols, variant.sizes, trace.packed))
    for ref, buffer in program.outputs.items():
        if ref in trace.orders and ref not in trace.views:  # autograd allows no write into a function's view
            forward.append(f"{buffer.name} = {buffer.name}.permute{tuple(inverse(trace.orders[ref]))}.detach()")
    batched = trace.batched if variant.batched else set()
    unfolding = [
        f"{each.name} = gpu.unfolded({each.name}, leading)" for ref, each in program.outputs.items() if ref in batched
    ]
    backward = []
    for each in program.incoming.values():
        backward += w.call(f"{each.name} = gpu.gradient", [each.name, w.dtype(each), w.shape(each)])
    backward += w.launches(program.backward, [*program.gradients.values()], is_backward=True)
    folded = dict.fromkeys(each.name for given, each in program.gradients.items() if given.ref in batched)
    backward += [f"{name} = gpu.unfolded({name}, leading)" for name in folded]
    taking, variables = w.taking([*forward, *backward])
    forward = [w.opening(f"{next(iter(program.inputs.values())).name}.device"), *taking, *forward]
    numbers = {name: each.paths[0] for name, each in variant.symbols.numbers.items() if name in variables}
    word = _word(job) + suffix
    name, check = namer.fresh(f"fused_{word}"), namer.fresh(f"check_{word}")
    if job.backward:
        kind = namer.fresh(f"Fused{job.entry[0].upper()}{job.entry[1:]}{suffix.title().replace('_', '')}")
        shared = [each for each in variables if each in words(backward)]
        functions = _with_backward(w, variant, kind, [*numbers], forward, unfolding, backward, shared)
        functions += ["", "", f"{name} = {use('as_one_call')}({kind}.apply)"]
    else:
        forward += unfolding
        if outputs:
            forward.append(f"return {', '.join(_names(outputs))}")
        functions = [
            f"@{use('forward_only')}",
            *([f"@{use('replayed')}"] if variant.is_replayed else []),
            *_function(w, name, [*_names(program.inputs.values()), *numbers], forward),
        ]
    device = Namer(variant.namer.taken).fresh("device", "gpu_device")
    checks = [*check_lines(trace, job.indent), *w.number_checks(), *w.tensor_checks(device, variables)]
    checks += _sharing_check(w)
    return _Written(check, checks, functions, Entry(job, variant, namer).branch(name, numbers.values()))


def _sharing_check(w: Statements) -> list[str]:
    inputs, changed = w.program.inputs, w.program.changed
    if not changed:
        return []
    lines = statement("changed = ", [each.code for each in changed], w.unit, 1, ("[", "]"))
    others = [each.code for each in inputs if each not in changed]
    return lines + statement("", others, w.unit, 1, (f"{use('require_unshared')}(changed, [", "])"))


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
    local = {*program.incoming.values(), *(each for launch in program.backward for each in launch.writes)}
    saved = list(dict.fromkeys(each for launch in program.backward for each in launch.reads if each not in local))
    if clash := next((given for given in program.changed if program.inputs[given] in saved), None):
        raise Failure("T103", f"`{clash.code}` changes in place, and the backward pass needs its old value")
    return saved


def _function(w: Statements, name: str, parameters: list[str], lines: list[str]) -> list[str]:
    head = call(f"def {name}", parameters, w.unit * (w.depth - 1), w.unit, ("(", "):"))
    return [head, *(w.unit * w.depth + line if line else "" for line in lines)]


def _with_backward(
    w: Statements,
    variant: Variant,
    kind: str,
    numbers: list[str],
    forward: list[str],
    unfolding: list[str],
    backward: list[str],
    sizes: list[str],
) -> list[str]:
    """The lines of a `torch.autograd.Function` with these two bodies. `sizes` are the variables that both need."""
    program, partial = w.program, partial_gradients(variant.trace)
    saved = _names(_saved(program))
    without_gradient = [each.name for ref, each in program.outputs.items() if ref not in program.incoming]
    forward = [*forward, *w.call("ctx.save_for_backward", saved)]
    forward += [*statement("ctx.sizes = ", sizes, w.unit, w.depth, ("[", "]")), *unfolding]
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
        restores.append("ctx.maybe_clear_saved_tensors()  # so that `del` frees them, unless the graph is retained")
    if sizes:
        restores += statement("", sizes, w.unit, w.depth, ("[", "] = ctx.sizes"))
    codes = {given: buffer.name for given, buffer in program.gradients.items()}
    for given in codes:
        if given.ref in partial.final:
            codes[given] += f" if {is_used_code(partial.final[given.ref])} else None"
    gradients = [codes.get(each, "None") for each in program.inputs] + ["None"] * len(numbers)
    incoming = [
        program.incoming[ref].name if ref in program.incoming else f"_{each.name}"
        for ref, each in program.outputs.items()
    ]
    return [
        f"class {kind}({use('torch')}.autograd.Function):",
        f"{w.unit}@staticmethod",
        *([f"{w.unit}@{use('replayed_forward')}"] if variant.is_replayed else []),
        *_function(w, "forward", ["ctx", *_names(program.inputs.values()), *numbers], forward),
        "",
        f"{w.unit}@staticmethod",
        f"{w.unit}@{use('first_order')}",
        *([f"{w.unit}@{use('replayed_backward')}"] if variant.is_replayed else []),
        *_function(w, "backward", ["ctx", *incoming], [*restores, *backward, *w.call("return ", gradients)]),
    ]
