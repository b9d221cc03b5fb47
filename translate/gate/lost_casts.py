"""Tells a result that is rounded at other points than the source's, though each element is within its allowance.

A kernel's translation keeps the type of every value, and the simulators are deterministic. So the two results are
nearly always the same bits, and a lost cast moves many of them about as far as the source's own rounding does.
"""

import numpy as np

from translate.gate.case import Array, Case, is_float
from translate.gate.observation import Observation, Trial

_MILD = 16  # on larger values, float32 itself may cancel
_OF_ITSELF, _OF_THE_LARGEST = 2**-14, 2**-16  # more than float32 explains, and less than a half's last place
_LEAST_SHARE, _LEAST_COUNT = 0.1, 8  # of the elements
_OF_OWN_ERROR = 0.35
_LEAST_SCALED = 16
_ONE_STEP = 2**-6  # of a result, in 16 bits. It leaves out what has cancelled to nearly nothing.


def moved_elements(trial: Trial, found: Observation) -> tuple[str, Array] | None:
    """A result that is rounded differently, and where. One value on the edge of a step can do that once, by chance."""
    is_order_open = trial.reordered or trial.summed_halves  # of atomics, or of a sum
    if is_order_open or trial.cut_operands or not _is_fair(trial.case):
        return None
    for name, lines in trial.reference.writers.items():
        sides = [each.values.get(name) for each in (trial.reference, trial.in_float64, found)]
        arrays = [each.astype(np.float64) for each in sides if each is not None and is_float(each.dtype.name)]
        if len(arrays) < len(sides):
            continue
        counts = (lines != 0) & np.isfinite(arrays).all(0)
        expected, precise, values = (np.where(counts, each, 0) for each in arrays)
        size, distance = np.abs(expected), np.abs(values - expected)
        is_moved = distance > _OF_ITSELF * size + _OF_THE_LARGEST * size.max(initial=0)
        is_widespread = is_moved.sum() >= max(_LEAST_COUNT, _LEAST_SHARE * np.count_nonzero(size))
        if is_widespread and np.linalg.norm(distance) >= _OF_OWN_ERROR * np.linalg.norm(precise - expected):
            return name, is_moved
        if (is_scaled := _scaled_elements(expected, values)).any():
            return name, is_scaled
    return None


def _scaled_elements(expected: Array, values: Array) -> Array:
    """A constant that is slightly off moves many results by one step, and all of them the same way."""
    size = np.abs(expected)
    growth = np.abs(values) - size
    is_step = (np.abs(growth) > _OF_ITSELF * size) & (np.abs(growth) <= _ONE_STEP * size)
    fewer, more = sorted([is_step & (growth > 0), is_step & (growth < 0)], key=np.count_nonzero)
    is_widespread = more.sum() >= max(_LEAST_SCALED, _LEAST_SHARE / 2 * np.count_nonzero(size))
    return np.asarray(more & (is_widespread and fewer.sum() <= more.sum() // 20))


def _is_fair(case: Case) -> bool:
    inputs = case.inputs().values()
    dtypes = {each.dtype.name for each in inputs}
    if "bfloat16" in dtypes and any("int" in name for name in dtypes):  # docs/from-cutile.md lets these keep more bits
        return False
    floats = (each.astype(np.float64) for each in inputs if is_float(each.dtype.name))
    return all(np.abs(each).max(initial=0) <= _MILD for each in floats)
