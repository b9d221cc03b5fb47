"""Makes a launch on which a kernel and its translation differ as small as will still show that."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from translate.core.failure import Failure
from translate.gate import errors
from translate.gate.case import ArrayInput, Case, map_arrays, packed_strides
from translate.gate.comparison import Comparison, Difference
from translate.gate.observation import Trial

_TRIES = 60


def shrunk(
    difference: Difference,
    replay: Callable[[Case], Trial],
    with_leeway: Callable[[Trial], Trial | None],
    comparison: Comparison,
) -> Difference:
    tries = iter(range(_TRIES))  # one budget for all of the searches

    def difference_on(case: Case) -> Difference | None:
        with contextlib.suppress(Failure):
            trial = replay(case)
            found, mismatch = comparison.try_out(trial)
            if mismatch and (wider := with_leeway(trial)):
                trial, mismatch = wider, comparison.expectation(wider).mismatch(found)
            return Difference(trial, found, mismatch, difference.where) if mismatch else None
        return None

    def first_failing(options: Iterator[Case]) -> Difference:
        found = (difference_on(each) for each, _ in zip(options, tries, strict=False))
        return next(filter(None, found), difference)

    case = difference.trial.case
    difference = first_failing(replace(case, grid=grid) for grid in _grids(case)[:-1])
    for size in sorted({n for array in case.arrays().values() for n in array.shape}, reverse=True):
        case = difference.trial.case
        smallest, *larger = _grids(case)
        options = itertools.product(errors.smaller(size), [smallest, *larger[-1:]])
        difference = first_failing(replace(_cropped(case, size, n), grid=grid) for n, grid in options)
    return difference


def _grids(case: Case) -> list[tuple[int, int, int]]:
    """The grids to try, without repeats, from one block up to the case's own."""
    x, y, z = case.grid
    return list(dict.fromkeys([(1, 1, 1), (min(x, 2), min(y, 2), min(z, 2)), case.grid]))


def _cropped(case: Case, size: int, to: int) -> Case:
    def crop(name: str, array: ArrayInput) -> ArrayInput:
        shape = tuple(to if n == size else n for n in array.shape)
        strides = packed_strides(shape) if array.strides == packed_strides(array.shape) else array.strides
        values = None if array.values is None else np.array(array.values[tuple(map(slice, shape))])
        return replace(array, shape=shape, strides=strides, values=values)

    return replace(case, arguments=map_arrays(case.arguments, ArrayInput, crop))
