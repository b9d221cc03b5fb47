"""Gives cases that passed other dtypes, so that a line behind a flag runs in more than one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from translate.core.facts import KernelFacts
from translate.gate.case import ArrayInput, Case, is_float, map_arrays, numpy_dtype
from translate.gate.observation import Observation, Trial

_HALVES = ("float16", "bfloat16")
_INDICES = ("int32", "int64")


@dataclass(frozen=True)
class Typed:
    """A case, with what it ran."""

    case: Case
    lines: frozenset[int]  # of the target's accesses
    branches: frozenset[int]  # the same, and the negated lines of the source's branches
    tables: frozenset[str]  # the arrays of indices that it read

    @classmethod
    def of(cls, trial: Trial, found: Observation, facts: KernelFacts) -> "Typed":
        arrays = trial.case.arrays()
        lines = frozenset(line for kind, line in found.reached if kind.endswith(("load", "store", "atomic")))
        branches = lines | {-line for kind, line in trial.reference.reached if kind.endswith("branch")}
        read = (each.name for each in facts.parameters if each.holds and each.name in trial.reads & arrays.keys())
        return cls(trial.case, lines, branches, frozenset(name for name in read if arrays[name].dtype in _INDICES))

    def dtypes(self) -> dict[str, str]:
        return {name: each.dtype for name, each in self.case.arrays().items()}

    def is_half(self) -> bool:
        return any(each in _HALVES for each in self.dtypes().values())


def covering(ran: Sequence[Typed]) -> Iterator[Case]:
    """One or two cases with floats, which reach most of the lines between them. Those in float32 are preferred."""
    floating = [each for each in ran if any(map(is_float, each.dtypes().values()))]
    seen: set[int] = set()
    for _ in range(2 if floating else 0):
        best = max(floating, key=lambda each: (len(each.branches - seen), not each.is_half()))
        if best.branches - seen:
            yield best.case
        seen |= best.branches


def only_with_whole_numbers(ran: Sequence[Typed]) -> Iterator[Case]:
    """The cases that reach a line which has run on no fraction. Rounding up and down are alike there."""

    def has_fractions(case: Case) -> bool:
        floats = (np.asarray(each.values, np.float64) for each in case.arrays().values() if is_float(each.dtype))
        return any((np.abs(each - each.round()) > 0).any() for each in map(np.nan_to_num, floats))

    seen = {line for each in ran if has_fractions(each.case) for line in each.branches}
    for each in (each for each in ran if any(map(is_float, each.dtypes().values()))):
        if each.branches - seen:
            yield each.case
        seen |= each.branches


def with_other_dtypes(ran: Sequence[Typed]) -> Iterator[Case]:
    """At most one in halves with indices of 64 bits, and one in float32 with indices of 32."""
    own = [each for each in ran if all(array.storage is None for array in each.case.arrays().values())]
    for is_half, index in (True, "int64"), (False, "int32"):
        alike = [each for each in ran if each.is_half() == is_half]
        seen: set[int | str] = {line for each in alike or ran for line in each.lines}
        seen |= {name for each in ran for name in each.tables if each.dtypes()[name] == index}
        best = max(own, key=lambda each: len((each.lines | each.tables) - seen), default=None)
        if best and (best.lines | best.tables) - seen:
            floats = _floats_like(alike, best, is_half) if alike and best.is_half() != is_half else {}
            yield _retyped(best.case, floats | dict.fromkeys(best.tables, index))


def _floats_like(alike: Sequence[Typed], other: Typed, is_half: bool) -> dict[str, str]:
    """An array that has been float32 beside halves stays so, since the kernel may need that."""
    if not is_half:
        return {name: "float32" for name, dtype in other.dtypes().items() if dtype in _HALVES}
    singles = {name for each in alike for name, dtype in each.dtypes().items() if dtype == "float32"}
    half = next(dtype for dtype in alike[0].dtypes().values() if dtype in _HALVES)
    return {name: half for name, dtype in other.dtypes().items() if dtype == "float32" and name not in singles}


def _retyped(case: Case, dtypes: dict[str, str]) -> Case:
    def converted(name: str, array: ArrayInput) -> ArrayInput:
        old, new = numpy_dtype(array.dtype), numpy_dtype(dtypes.get(name, array.dtype))
        offset = array.offset // old.itemsize * new.itemsize
        return replace(array, dtype=new.name, values=np.asarray(array.values).astype(new), offset=offset)

    return replace(case, arguments=map_arrays(case.arguments, ArrayInput, converted), is_probe=True)
