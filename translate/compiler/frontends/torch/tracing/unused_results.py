"""Which results each gradient comes from. In eager torch, a result that the loss does not use has no part in any.

Zeros in its place are not enough: they would give zeros where eager has None, and NaN where they meet an infinity.
"""

from collections import defaultdict
from dataclasses import dataclass

from translate.compiler.frontends.torch.tracing.sharing import refs_in
from translate.compiler.frontends.torch.tracing.steps import Ref, Trace

Results = frozenset[int]  # by their places among those that have a gradient


@dataclass(frozen=True)
class PartialGradients:
    """The gradients that come from only some of the results."""

    joined: dict[int, dict[Ref, Results]]  # by the place of a backward step in which they meet others
    final: dict[Ref, Results]  # by input

    def __bool__(self) -> bool:
        return bool(self.joined or self.final)


def partial_gradients(trace: Trace) -> PartialGradients:
    reached: dict[Ref, set[int]] = defaultdict(set)
    reached |= {gradient: {n} for n, gradient in enumerate(trace.output_gradients.values())}
    joined = {}
    for n, step in enumerate(trace.backward):
        arguments = refs_in((step.args, step.options))
        found = {result for ref in arguments for result in reached[ref]}
        if fewer := {ref: frozenset(reached[ref]) for ref in arguments if set() < reached[ref] < found}:
            joined[n] = fewer
        for ref in refs_in(step.results):
            if step.kind == "view":  # it shares the set, so that a write into either shows in both
                reached[ref] = reached[step.args[0]]
            reached[ref] |= found
    final = {ref: frozenset(reached[gradient]) for ref, gradient in trace.input_gradients.items()}
    count = len(trace.output_gradients)
    return PartialGradients(joined, {ref: results for ref, results in final.items() if 0 < len(results) < count})


def is_used_code(results: Results) -> str:
    """Host code for whether any of them has a gradient."""
    return " or ".join(f"is_used[{n}]" for n in sorted(results))
