"""Traces one call, and finds all that has to hold of another call for the same ops to be right."""

import contextlib
import re
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing import dtype_settings, layouts, libraries, loop_effects
from translate.compiler.frontends.torch.tracing.checks import Check, Code
from translate.compiler.frontends.torch.tracing.numbers import symbols_in
from translate.compiler.frontends.torch.tracing.settings import Settings, attribute_code, is_torch_function
from translate.compiler.frontends.torch.tracing.sharing import Sharing, refs_in
from translate.compiler.frontends.torch.tracing.size_conditions import required_conditions
from translate.compiler.frontends.torch.tracing.steps import Ref, Trace
from translate.compiler.frontends.torch.tracing.tracer import Run, Tracer
from translate.compiler.ir.dtypes import HALVES
from translate.compiler.ir.host_code import use

__all__ = ["Run", "trace"]

_MOST_CONTRADICTED = 8  # questions; each costs a trace


def trace(run: Run) -> Trace:
    tracer, traced = _once(run)
    while (settled := _with_numbers_settled(run, tracer, traced)) != run:
        run = settled
        tracer, traced = _once(run)
    if tracer.reads.library.asks_grad_mode and not _agrees(traced, replace(run, is_grad_enabled=False)):
        if not (run.call.is_grad_enabled or run.with_gradients):
            run = replace(run, is_grad_enabled=False)
            tracer, traced = _once(run)
        traced.checks.append(Check("expect", f"{use('torch')}.is_grad_enabled()", (run.is_grad_enabled,)))
    for n, (question, tensor, answer) in enumerate(tracer.tensor_calls.questions):
        if n < _MOST_CONTRADICTED and _agrees(traced, replace(run, contradicted=n)):
            continue
        if question == "is_contiguous":
            traced.needs_contiguous = True
        else:
            traced.checks += _requires_grad_checks(tracer, tensor, answer)
    layouts.settle(traced, run.call.result_orders)
    traced.checks = list({repr(check): check for check in traced.checks}.values())
    return traced


def _with_numbers_settled(run: Run, tracer: Tracer, traced: Trace) -> Run:
    """With no symbols for numbers that have to be fixed, and with them for integers that count up or index."""
    if run.plain_numbers is None:
        return run
    settings, numbers = tracer.reads.settings, tracer.numbers
    stored = (each for each in settings.stored_attributes.values() if each.was_integer)
    counters = {attribute_code(settings.path_of(each.owner), each.name) for each in stored}
    integers = (each for each in settings.checks.values() if each.attribute and type(each.expected[0]) is int)
    counters |= {
        attribute_code(each.subject, each.attribute) for each in integers if each.expected[0] in settings.indices
    }
    fixed = numbers.fixed(traced.conditions)
    plain = {path for symbol in fixed for path in numbers.read[symbol].paths}
    if not (numbers.are_inspected or settings.items or fixed & _symbols_used(traced)):  # only their values got anywhere
        plain = set()
    return replace(run, plain_numbers=run.plain_numbers | plain, counters=run.counters | counters)


def _symbols_used(traced: Trace) -> set[Any]:
    values = [(step.args, step.options) for step in (*traced.forward, *traced.backward)]
    values += [traced.result, *(store.value for store in traced.stores)]
    values += [loop.count for loop in traced.loops]
    return symbols_in(values).union(*(each.free_symbols for each in traced.conditions))


def _number_checks(tracer: Tracer, traced: Trace) -> list[Check]:
    """Of those that are fixed. The others are left to the kernels."""
    fixed = tracer.numbers.fixed(traced.conditions)
    traced.numbers = [each for symbol, each in tracer.numbers.read.items() if symbol not in fixed]
    numbers = (each for symbol, each in tracer.numbers.read.items() if symbol in fixed)
    return [Check("expect", path, (each.value,)) for each in numbers for path in each.paths]


def _once(run: Run) -> tuple[Tracer, Trace]:
    tracer = Tracer(run)
    traced = tracer.trace()
    traced.conditions = required_conditions(tracer.asked, tracer.env)
    results = list(dict.fromkeys(refs_in((traced.result, [store.value for store in traced.stores]))))
    sharing = Sharing(traced.inputs, traced.forward, tracer.tensor_calls.calls)
    traced.views, traced.packed = sharing.shared_views(results), tracer.tensor_calls.packed
    traced.needs_contiguous = tracer.tensor_calls.reads_strides or sharing.depends_on_copying(results)
    for loop in traced.loops:
        loop_effects.settle(loop, traced, sharing)
    traced.changed_from = sharing.gradients_of_changes()
    traced.checks = [
        *tracer.reads.settings.checks.values(),
        *_number_checks(tracer, traced),
        *_drop_unused_inputs(tracer, traced, results),
        *_identity_checks(tracer, traced),
        *_function_checks(tracer, traced),
        *_dtype_checks(tracer, traced),
    ]
    _follow_items(traced, tracer.reads.settings)
    if run.with_gradients:
        constants = (
            given for given, tensor in tracer.inputs if "float" in given.ref.dtype and not tensor.requires_grad
        )
        traced.checks += [
            Check("expect", f"{each.code}.requires_grad", (False,)) for each in constants if each in traced.inputs
        ]
    return tracer, traced


def _follow_items(traced: Trace, settings: Settings) -> None:
    """Has the paths of tensors go through a list by the index that the call used, and not by its value."""

    def followed(code: str) -> str:
        for literal, taken in settings.items.items():
            code = re.sub(rf"(?<![\w.]){re.escape(literal)}", taken.replace("\\", r"\\"), code)
        return code

    # Where it reached an item by its place too, the index has to be that place.
    for literal, taken in settings.items.items():
        path, _, place = literal[:-1].rpartition("[")
        if taken != literal and path in settings.lists_read:
            traced.checks.append(Check("expect", taken[len(path) + 1 : -1], (int(place),)))
    if settings.items:
        renamed = {given: replace(given, code=followed(given.code)) for given in traced.inputs}
        traced.inputs = list(renamed.values())
        traced.changed_from = {renamed[a]: [renamed[b] for b in rest] for a, rest in traced.changed_from.items()}
        traced.checks = [replace(check, subject=followed(check.subject)) for check in traced.checks]


def _drop_unused_inputs(tracer: Tracer, traced: Trace, results: list[Ref]) -> list[Check]:
    """Returns the checks of those that the call saw, and so may have compared with None."""
    used = {*results, *refs_in([(step.args, step.options) for step in (*traced.forward, *traced.backward)])}
    unused = [
        given for given, tensor in tracer.inputs if given.ref not in used and id(tensor) not in tracer.tensor_calls.used
    ]
    if len(unused) == len(traced.inputs):  # the first says which GPU to run on
        unused = unused[1:]
    traced.inputs = [given for given in traced.inputs if given not in unused]
    return [
        Check("expect", given.code, ("Tensor",)) for given in unused if given.code in tracer.reads.settings.inputs_read
    ]


def _identity_checks(tracer: Tracer, traced: Trace) -> list[Check]:
    """The trace has a separate object for each input. That matters if the call compares them, or stores into one."""
    settings, groups = tracer.reads.settings, []
    if tracer.reads.compares_identities:
        groups.append(list(settings.inputs_read))
    if traced.stores:
        groups.append([each.path for each in settings.containers.values() if isinstance(each.value, dict | list)])
        groups[-1] = [path for path in groups[-1] if re.split(r"[\[.]", path)[0] in traced.parameters]
    for kind in dict.fromkeys(type(each.owner) for each in settings.stored_attributes.values()):
        groups.append([path for path, value in settings.known() if type(value) is kind])
    return [
        Check("expect", f"{use('count_distinct')}({', '.join(group)})", (len(group),))
        for group in groups
        if len(group) > 1
    ]


def _function_checks(tracer: Tracer, traced: Trace) -> list[Check]:
    """That none of torch's functions that the call or its layers used has been replaced."""
    functions = dict(tracer.reads.library.functions)
    for function in tracer.tensor_calls.functions:
        name = getattr(function, "__name__", "")
        if home := next((module for module in (F, torch) if vars(module).get(name) is function), None):
            functions[home, name] = None
    owners = [(libraries.module_code(module.__name__), module, name) for module, name in functions]
    for call in tracer.tensor_calls.calls:
        computes = any(traced.forward[n].kind != "view" for n in call.steps)
        if computes and call.is_method and call.name in tracer.reads.attribute_names:
            owners.append((f"{use('torch')}.Tensor", torch.Tensor, call.name))
    return [
        Check("expect_unpatched", code, (name,))
        for code, owner, name in owners
        if is_torch_function(getattr(owner, name), name)
    ]


def _dtype_checks(tracer: Tracer, traced: Trace) -> list[Check]:
    calls, checks = tracer.tensor_calls.calls, []
    if dtype_settings.uses_default_dtype(calls, traced.forward):
        checks.append(Check("expect", f"{use('torch')}.get_default_dtype()", (str(torch.get_default_dtype()),)))
    harmless = dtype_settings.harmless_autocasts(calls, traced.forward)
    if dtype := tracer.run.call.autocast:
        checks.append(Check("expect_autocast_to", "", (Code(use(str(dtype))),)))
    elif len(harmless) < len(HALVES):
        checks.append(Check("expect_autocast", "", tuple(Code(f"{use('torch')}.{each}") for each in harmless)))
    return checks


def _requires_grad_checks(tracer: Tracer, tensor: torch.Tensor, answer: bool) -> list[Check]:
    """What makes it certain that a tensor's `requires_grad` is as it was."""
    if path := tracer.reads.settings.path_of(tensor):
        return [Check("expect", f"{path}.requires_grad", (answer,))]
    is_enabled = f"{use('torch')}.is_grad_enabled()"
    return [
        Check("expect", f"{is_enabled} and {given.code}.requires_grad", (each.requires_grad,))
        for given, each in tracer.inputs
        if each.is_floating_point() and id(each) in tracer.tensor_calls.used
    ]


def _agrees(traced: Trace, other_run: Run) -> bool:
    """Whether another run computes the same. If so, what that one needs is asked of both."""
    with contextlib.suppress(Exception):
        _, other = _once(other_run)
        if _outline(other) == _outline(traced):
            traced.checks += other.checks
            traced.batched = traced.batched if other.batched else set()
            traced.needs_contiguous |= other.needs_contiguous
            return True
    return False


def _outline(traced: Trace) -> str:
    """What a trace computes. It leaves out the steps that only give a tensor another name."""
    names: dict[Ref, str] = {given.ref: given.code for given in traced.inputs}

    def named(value: Any) -> Any:
        return pytree.tree_map_only(Ref, names.__getitem__, value)

    names |= {ref: f"all of {each.number}" for loop in traced.loops for each, ref in loop.stacked}
    lines: list[Any] = [str(loop.count) for loop in traced.loops]
    for step in traced.forward:
        if step.results[0] in traced.packed:
            names[step.results[0]] = names[step.args[0]]
            continue
        lines.append((step.name, named(step.args), named(step.options)))
        for n, ref in enumerate(refs_in(step.results)):
            names.setdefault(ref, f"{len(lines)}.{n} {ref.dtype}")
    made = [(store.container, store.kind, store.key, named(store.value)) for store in traced.stores]
    return repr((lines, named(traced.result), made, sorted(map(str, traced.conditions)), traced.numbers))
