"""Finds two calls that a launcher can tell apart only by their constants."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from translate.core.facts import KernelFacts
from translate.gate.case import Case
from translate.gate.finders.refilling import total_bytes

_LEAST_SIDE, _LEAST_OF_PRODUCT = 2, 16


def with_like_arrays(cases: Sequence[Case], facts: KernelFacts) -> list[Case]:
    """Two of these cases, which have been compiled. Failing that, one, and the same with a smaller tile."""
    constants = [each.name for each in facts.parameters if each.kind == "constant"]
    ordered = sorted(cases, key=total_bytes)
    for a, b in itertools.combinations(ordered, 2):
        if _kinds(a) == _kinds(b) and any(a.arguments.get(name) != b.arguments.get(name) for name in constants):
            return [a, b]
    least = _LEAST_OF_PRODUCT if facts.has_dot else _LEAST_SIDE
    for case, tile in itertools.product(ordered, (each.name for each in facts.parameters if each.is_tile_side)):
        if type(side := case.arguments.get(tile)) is int and side >= 2 * least:
            return [case, replace(case, arguments=case.arguments | {tile: side // 2})]
    return ordered[:1]


def _kinds(case: Case) -> dict[str, Any]:
    return {name: (each.dtype, each.offset % 32) for name, each in case.arrays().items()}
