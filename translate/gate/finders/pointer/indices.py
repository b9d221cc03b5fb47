"""Gives the tables of cases that passed other entries. The source decides whether those are valid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from translate.core.facts import KernelFacts, ParameterFacts
from translate.gate.case import Array, Case
from translate.gate.finders.pointer.retyping import Typed


def cases_like(ran: Sequence[Typed], facts: KernelFacts) -> Iterator[Case]:
    """Each table changes alone, in the case that read it and ran most."""
    for table in facts.parameters:
        readers = sorted((each for each in ran if table.name in each.tables), key=lambda each: -len(each.lines))
        wide = [each for each in readers if each.dtypes()[table.name] == "int64"]
        for base, change in (*((each, _with_marks) for each in readers[:1]), *((each, _raised) for each in wide[:1])):
            array = base.case.arrays()[table.name]
            for values in change(table, np.asarray(array.values)):
                changed = replace(array, values=values)
                yield replace(base.case, arguments=base.case.arguments | {table.name: changed}, is_probe=True)


def _raised(table: ParameterFacts, values: Array) -> Iterator[Array]:
    """With bits above the lowest 32, which the source may cast away."""
    is_odd = np.arange(math.prod(values.shape)).reshape(values.shape) % 2
    for entries in (is_odd, 1 - is_odd) if table.holds == "pairs" else (1,):
        yield values + entries * 2**32


def _with_marks(table: ParameterFacts, values: Array) -> Iterator[Array]:
    """With entries of -1, as for padding, if the sign may matter. And with a first sequence that is empty."""
    if table.holds in ("indices", "lengths") and (table.is_divided or {0, -1} & set(table.landmarks)):
        padded = values.copy()
        padded.flat[values.size // 2 :: 2] = -1
        yield padded
    if table.holds in ("starts", "lengths"):
        empty = values.copy()
        empty.flat[: 1 + (table.holds == "starts")] = 0
        yield empty
