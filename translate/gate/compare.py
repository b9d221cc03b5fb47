"""Decides whether two results agree.

The allowance for each element is the rounding of its dtype, plus a few times the error that the source itself makes,
measured against the same kernel run in float64. Integers, and elements that the source does not write, must match.
"""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from translate.gate.case import Array, Outcome, Trial, is_float, same_bits
from translate.gate.errors import error_map

# A case counts as evidence only if the allowance is under this share of the output, so that zeros would fail it.
SHARP_ENOUGH = 0.04


@dataclass(frozen=True)
class Strictness:
    source_errors: float  # how many times the source's own error is allowed
    relative: float  # of each element, for float32: fast exp and division are a few bits off
    absolute: float  # of the largest element, for float32: sums may come in another order
    tolerance: float = 0.0  # the user's own allowance, as a share of the largest element


SIMULATED = Strictness(4, 2**-20, 2**-22)
ON_GPU = Strictness(8, 2**-18, 2**-19)


@dataclass(frozen=True)
class Mismatch:
    argument: str
    index: tuple[int, ...]
    expected: Any
    found: Any
    allowed: float
    count: int
    source_line: int
    target_line: int
    errors: dict[str, Any]


def _scale(values: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(values, where=np.isfinite(values), out=np.zeros_like(values)).max(initial=0))


def allowance(expected: Array, others: list[Array], written: Array, strictness: Strictness) -> Array:
    """`others` are other right answers, whose distance from `expected` shows the source's own error."""
    wide = np.where(written, expected.astype(np.float64), 0)
    with np.errstate(over="ignore"):  # a float64 array may be given results that were computed in float32
        is_double = expected.dtype == np.float64 and not np.array_equal(wide, wide.astype(np.float32), equal_nan=True)
    info = ml_dtypes.finfo(expected.dtype if is_double or expected.dtype != np.float64 else np.float32)
    size = np.abs(np.nan_to_num(wide, nan=0, posinf=0, neginf=0))
    # GPUs may flush float32's subnormals.
    last_place = float(info.eps) * size + float(info.smallest_normal if info.maxexp > 100 else info.smallest_subnormal)
    with np.errstate(invalid="ignore"):
        errors = [np.where(written, np.abs(wide - other.astype(np.float64)) - last_place, 0) for other in others]
    own_error = max((float(error.max(initial=0, where=np.isfinite(error))) for error in errors), default=0.0)
    finer = 2.0**-29 if is_double else 1.0  # float64 has 29 more bits than float32
    whole = (strictness.absolute * finer + strictness.tolerance) * _scale(wide) + strictness.source_errors * own_error
    return np.where(written, last_place + strictness.relative * finer * size + whole, 0)


def near(found: Array, expected: Array, allowed: Array) -> Array:
    a, b = found.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= allowed)


class Expectation:
    """What a trial demands of the target."""

    def __init__(self, trial: Trial, strictness: Strictness, real: Outcome | None = None) -> None:
        """`real` is the source's result on a GPU, which then takes the simulated one's place."""
        self._trial, self._expected = trial, real or trial.reference
        self._allowed: dict[str, Array] = {}
        self._written: dict[str, Array] = {}
        for name in trial.reference.values.keys() | self._expected.values.keys():
            expected = self.expected(name)
            simulated = trial.reference.writers.get(name, np.zeros(expected.shape)) != 0
            self._written[name] = simulated | bool(real and trial.is_sampled)
            if is_float(expected.dtype.name):
                rivals = [trial.in_float64]
                if trial.reordered and strictness != SIMULATED:
                    rivals.append(trial.reordered)
                others = [np.where(simulated, each.values[name], expected) for each in rivals if name in each.values]
                self._allowed[name] = allowance(expected, others, self._written[name], strictness)

    def _initial(self, name: str) -> Array:
        values = self._trial.case.arrays()[name].values
        assert values is not None
        return values

    def expected(self, name: str) -> Array:
        return self._expected.values[name] if name in self._expected.values else self._initial(name)

    def looseness(self) -> float:
        """The largest allowance beyond rounding, as a share of its array's largest value."""
        shares = [0.0]
        for name, allowed in self._allowed.items():
            values = np.where(self._written[name], self.expected(name).astype(np.float64), 0)
            if scale := _scale(values):
                shares.append(float(allowed.max()) / scale - float(ml_dtypes.finfo(self.expected(name).dtype).eps))
        return max(shares)

    def is_evidence(self, tolerance: float) -> bool:
        """Whether agreeing on this trial shows anything."""
        finite = [
            np.isfinite(self.expected(name).astype(np.float64))[written] for name, written in self._written.items()
        ]
        finite = [flags for flags in finite if flags.size]
        return (
            bool(finite)
            and all(flags.mean() > 0.25 for flags in finite)
            and self.looseness() <= SHARP_ENOUGH + tolerance
        )

    def mismatch(self, outcome: Outcome) -> Mismatch | None:
        for name in self._trial.case.arrays():
            if name not in outcome.values and name not in self._expected.values:
                continue
            expected = self.expected(name)
            found = outcome.values[name] if name in outcome.values else self._initial(name)
            written, allowed = self._written.get(name, np.zeros(expected.shape, bool)), self._allowed.get(name)
            right = same_bits(found, expected)
            # Where a step function makes the source and its float64 run differ, either is a right answer.
            for answer in (expected, self._trial.in_float64.values.get(name, expected)):
                fair = written if answer is expected else self._trial.reference.writers.get(name, 0) != 0
                right = right | (fair & (found == answer if allowed is None else near(found, answer, allowed)))
            if not np.all(right):
                return self._first_wrong(name, outcome, found, right)
        return None

    def _first_wrong(self, name: str, outcome: Outcome, found: Array, right: Array) -> Mismatch:
        expected, allowed = self.expected(name), self._allowed.get(name)
        index = tuple(map(int, np.argwhere(~right)[0]))
        errors = error_map(name, expected, found, np.zeros(()) if allowed is None else allowed, np.asarray(right))

        def writer(side: Outcome) -> int:
            return max(int(side.writers[name][index]), 0) if name in side.writers else 0

        return Mismatch(
            argument=name,
            index=index,
            expected=expected[index].item(),
            found=found[index].item(),
            allowed=0.0 if allowed is None else float(allowed[index]),
            count=errors["wrong"],
            source_line=writer(self._trial.reference),
            target_line=writer(outcome),
            errors=errors,
        )


def results_differ(expected: Array, found: Array, share: float) -> str:
    """How two results of the host code differ, or "". `share` is the allowance, as a share of the largest value."""
    if (expected.shape, expected.dtype) != (found.shape, found.dtype):
        return f"is {found.dtype}{list(found.shape)}, where the source gives {expected.dtype}{list(expected.shape)}"
    right = expected == found
    if is_float(expected.dtype.name):
        share = min(max(share, 2 * float(ml_dtypes.finfo(expected.dtype).eps)), 0.25)
        right = near(found, expected, np.float64(share * _scale(expected.astype(np.float64))))  # type: ignore[arg-type]
    if np.all(right):
        return ""
    index = tuple(map(int, np.argwhere(~right)[0]))
    return f"is {found[index]} at {list(index)}, where the source gives {expected[index]}"
