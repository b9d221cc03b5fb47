"""Names the likely cause of a mismatch, from where the wrong elements lie and what they hold."""

import numpy as np

from translate.gate.case import Array, is_float
from translate.gate.finders.function.records import ANY_INTEGERS, INTEGER_POISON
from translate.gate.observation import Trial

_SMALL_ERROR = 0.004  # of the largest value
PRECISION = "the error is small, so precision is lost, as by TF32 or approximate math"
OTHER_SIZES = "it is wrong at other sizes than the example's, so a size may be baked in"
BY_FILL = {
    "normal": "it is right on positive values, and wrong on negative ones",
    "ties": "it is wrong where values are tied",
    "large negative": "it is wrong where all values are far below zero",
    "offset": "it is wrong on values with a large mean",
    "infinite": "it is wrong where an input is infinite",
    "nan": "it is wrong where an input is NaN",
    "zeros": "it is wrong where values or whole rows are zero",
    "tiny": "it is wrong on tiny values, so an epsilon may differ",
    "huge": "it is wrong on huge values, so something may overflow or lack a clamp",
    "peaked": "it is wrong where a few values are far above the rest",
    ANY_INTEGERS: "it is wrong on integers that are negative or large",
}


def shown_by_values(trial: Trial, name: str, found: Array, right: Array) -> str:
    """The cause that the wrong values point to, or "". `right` marks the elements of `found` that are right."""
    expected = trial.reference.values[name]
    wrong = found[~right].astype(np.float64)
    has_floats = is_float(found.dtype.name)
    if name not in trial.reference.writers:
        return "it overwrites an input that the source leaves alone"
    assert trial.case.call
    if trial.case.call.fill not in ("uniform", "normal", "given") or trial.case.call.scalars:
        return ""
    if np.all(np.isnan(wrong) if has_floats else wrong == INTEGER_POISON):
        place = " at a ragged edge" if _is_at_edge(right) else ""
        return f"elements{place} are never written, or come from memory or padding that never was"
    if not found.astype(np.float64).any():
        return "its result is all zeros"
    if has_floats and _is_slight(expected, found):
        return PRECISION
    return "only elements at a ragged edge are wrong" if _is_at_edge(right) else ""


def _is_slight(expected: Array, found: Array) -> bool:
    a, b = (np.nan_to_num(each.astype(np.float64), nan=1e30, posinf=1e30, neginf=-1e30) for each in (expected, found))
    return bool(np.abs(a - b).max() < _SMALL_ERROR * np.abs(a).max() < 1e20)


def _is_at_edge(right: Array) -> bool:
    """Whether a leading box, of over half of each axis, is right."""
    return bool(right.size > 3 and right[tuple(slice(size // 2 + 1) for size in right.shape)].all())
