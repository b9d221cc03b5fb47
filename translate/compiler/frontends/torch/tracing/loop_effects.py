"""What a traced loop leaves behind for the rest of the call, and whether its counter alone tells its rounds apart."""

from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing.loops import NoLoop
from translate.compiler.frontends.torch.tracing.numbers import symbols_in
from translate.compiler.frontends.torch.tracing.sharing import Sharing, refs_in
from translate.compiler.frontends.torch.tracing.steps import Loop, Ref, Step, Trace


def settle(loop: Loop, traced: Trace, sharing: Sharing) -> None:
    """Fills in `written` and `kept`. Raises `NoLoop`."""
    steps = traced.forward
    first, body = (_made(steps[each.start : each.stop]) for each in (loop.first, loop.body))
    later = steps[loop.body.stop :]
    results = [traced.result, *(store.value for store in traced.stores)]
    afterwards = [*((step.args, step.options) for step in later), *results]

    def owners(refs: list[Ref]) -> list[Ref]:
        return list(dict.fromkeys(sharing.lineage(ref)[-1] for ref in refs))

    def written_by(some: list[Step]) -> list[Ref]:
        return owners([step.args[0] for step in some if step.kind == "write"])

    _require_linear(loop, traced)
    read = refs_in(afterwards)
    views = {each for ref in read if ref in body for each in sharing.lineage(ref)}
    afterwards += [step.args for step in steps if step.kind == "view" and step.results[0] in views]
    loop.kept = [ref for ref in owners(read) if ref in body]
    loop.written = [ref for ref in written_by(steps[loop.body.start : loop.body.stop]) if ref not in body]
    handed_on = owners([*(ref for _, _, ref in loop.carried), *(ref for ref, _ in loop.stacked)])
    # Each of these is a copy in the output, which would miss a write that shows in eager torch.
    copied = {*owners([ref for ref, _, _ in loop.carried]), *first}
    is_shared = copied.intersection(loop.written) or not body.issuperset(handed_on)
    is_shared = is_shared or set(written_by(later)).intersection(owners([ref for ref, _ in loop.stacked]))
    if is_shared or first.intersection([*read, *owners(read)]) or loop.counter in symbols_in(afterwards):
        raise NoLoop


def _made(steps: list[Step]) -> set[Ref]:
    return set(refs_in([step.results for step in steps if step.kind != "write"]))


def _require_linear(loop: Loop, traced: Trace) -> None:
    """The output checks a condition on the counter for the first round and the last, which has to cover the rest."""
    steps = traced.forward[loop.body.start : loop.body.stop]
    numbers = (each for step in steps for each in pytree.tree_leaves((step.args, step.options)))
    expressions = [each.node._expr for each in numbers if isinstance(each, torch.SymInt)]
    for condition in (each for whole in traced.conditions for each in sympy.And.make_args(whole)):
        if condition.has(loop.counter):
            if getattr(condition, "rel_op", "") not in ("<", "<=", ">", ">="):
                raise NoLoop
            expressions += condition.args
    shapes = [ref.shape for ref in _made(steps)]
    is_free = traced.env.replace(loop.counter) == loop.counter and loop.counter not in symbols_in(shapes)
    if not (is_free and all(_is_linear(each, loop.counter) for each in expressions)):
        raise NoLoop


def _is_linear(expression: Any, symbol: sympy.Symbol) -> bool:
    rest = sympy.expand(expression).coeff(symbol, 0), sympy.expand(expression).coeff(symbol, 1)
    return not any(each.has(symbol) for each in rest) and sympy.expand(expression - rest[0] - rest[1] * symbol) == 0
