"""Makes cases in which blocks have nothing to do, from those that passed. Kernels often return early then."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from translate.core.facts import KernelFacts
from translate.gate.case import ArrayInput, Case

_MOST_BLOCKS = 48  # to simulate


def cases_like(cases: Sequence[Case], facts: KernelFacts, words: set[str]) -> Iterator[Case]:
    """With a size of 1 or of 0, empty sequences, or a larger grid. Parameters among the `words` change first."""
    sizes = [each for each in facts.parameters if each.tiles or each.is_limit or each.holds in ("starts", "lengths")]
    sizes.sort(key=lambda each: (each.name not in words, each.kind == "constant"))
    for number, case in enumerate(cases):
        for each in sizes:
            value = case.arguments.get(each.name)
            if isinstance(value, ArrayInput) and value.values is not None and value.values.size > 1:
                yield _with(case, each.name, replace(value, values=np.zeros_like(value.values)))
            elif type(value) is int and (each.kind == "scalar" or each.name in words) and number < 2:
                yield from (_with(case, each.name, size) for size in (0, 1) if each.divisor <= size < value)
        for axis in (axis for axis, size in enumerate(case.grid) if size > 1 or not axis):
            x, y, z = (size + 2 * (each == axis) for each, size in enumerate(case.grid))
            yield replace(case, grid=(x, y, z), blocks=max(case.blocks, min(x * y * z, _MOST_BLOCKS)))


def _with(case: Case, name: str, value: object) -> Case:
    return replace(case, arguments=case.arguments | {name: value})
