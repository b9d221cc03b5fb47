"""Decides whether two results agree.

The allowance for each element is the rounding of its dtype, plus a few times the error that the source itself makes,
measured against the same kernel run in float64. Integers, and elements that the source does not write, must match.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np

from translate.gate import errors, lost_casts
from translate.gate.case import Array, is_float, is_rounded, same_bits
from translate.gate.observation import Observation, Trial
from translate.gate.values import FEWEST_TELLING, FLUSHABLE, is_clearly_subnormal

# A case counts as evidence only if the allowance is under this share of the output, so that zeros would fail it.
SHARP_ENOUGH = 0.04
_ENOUGH_FINITE = 0.25  # of the elements that it writes
_PROBE_SHARE = 2**-6  # of the largest element, which a probe allows on top: tanh by way of exp is that poor near 0


@dataclass(frozen=True)
class Strictness:
    source_errors: float  # how many times the source's own error is allowed
    relative: float  # of each element, for float32: fast exp and division are a few bits off
    absolute: float  # of the largest element, for float32: sums may come in another order
    keeps_subnormals: bool = False
    tolerance: float = 0.0  # the user's own allowance, as a share of the largest element
    fewest_flushed: int = field(default=FEWEST_TELLING, compare=False)  # that show a flush. It widens no allowance.


SIMULATED = Strictness(4, 2**-20, 2**-22, keeps_subnormals=True)
ON_GPU = Strictness(8, 2**-18, 2**-19)


@dataclass(frozen=True)
class Mismatch:
    name: str  # of the array or the result
    expected: str
    found: str
    place: str = ""
    remark: str = ""
    # Where the shapes agree, and elements do not:
    right: Array | None = None
    errors: dict[str, Any] | None = None
    source_line: int = 0
    target_line: int = 0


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
        gaps = [np.where(written, np.abs(wide - other.astype(np.float64)) - last_place, 0) for other in others]
    own_error = max((float(gap.max(initial=0, where=np.isfinite(gap))) for gap in gaps), default=0.0)
    finer = 2.0**-29 if is_double else 1.0  # float64 has 29 more bits than float32
    whole = (strictness.absolute * finer + strictness.tolerance) * _scale(wide) + strictness.source_errors * own_error
    return np.where(written, last_place + strictness.relative * finer * size + whole, 0)


def near(found: Array, expected: Array, allowed: Array) -> Array:
    a, b = found.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= allowed)


class Expectation:
    """What a trial demands of the target."""

    def __init__(self, trial: Trial, strictness: Strictness, real: Observation | None = None) -> None:
        """`real` is the source's result on a GPU, which then takes the simulated one's place."""
        self.trial, self._tolerance = trial, strictness.tolerance
        self._strictness, self._real = strictness, real
        self._keeps_subnormals = strictness.keeps_subnormals and trial.case.is_probe
        if trial.case.is_probe:
            strictness = replace(strictness, tolerance=strictness.tolerance + _PROBE_SHARE)
        self._inputs, self._results = trial.case.inputs(), (real or trial.reference).values
        self._answers = [trial.in_float64.values, *trial.alternatives]
        noisy = [trial.reordered.values] if trial.reordered and strictness != SIMULATED else []
        self._written: dict[str, Array] = {}
        self._allowed: dict[str, Array] = {}
        for name in trial.reference.values | self._results:
            expected, simulated = self._expected(name), self._written_in_simulator(name)
            written = simulated | bool(real and trial.is_sampled)
            if not written.any():
                continue
            self._written[name] = written
            if is_rounded(expected.dtype.name):
                others = [np.where(simulated, each[name], expected) for each in self._answers + noisy if name in each]
                self._allowed[name] = allowance(expected, others, written, strictness)
        self._open = dict(trial.undefined)
        if trial.case.is_probe:
            self._leave_extremes_open()

    def with_trial(self, trial: Trial) -> "Expectation":
        return Expectation(trial, self._strictness, self._real)

    def _leave_extremes_open(self) -> None:
        """Right formulas overflow at different points, and magnify a rounding error differently."""
        is_steady = all(
            np.array_equal(answer[name], self._expected(name))
            for name in self._written.keys() - self._allowed.keys()
            for answer in self._answers
            if name in answer
        )
        is_about_nan = self.trial.case.call is not None and self.trial.case.call.fill == "nan"
        for name, written in self._written.items():
            is_open = np.full(written.shape, not is_steady)
            if name in self._allowed:
                expected = self._expected(name)
                limit = float(ml_dtypes.finfo(expected.dtype).max) / 2
                for answer in (expected, *(each[name] for each in self._answers if name in each)):
                    size = np.abs(answer.astype(np.float64))
                    is_open |= size > limit if is_about_nan else ~(size <= limit)
                is_loose = self._looseness_of(name) > 2 * _PROBE_SHARE + self._tolerance
                is_open |= is_loose & ~np.isnan(expected.astype(np.float64))
            self._open[name] = (is_open & written) | self._open.get(name, False)

    def _expected(self, name: str) -> Array:
        return self._results[name] if name in self._results else self._inputs[name]

    def _written_in_simulator(self, name: str) -> Array:
        writers = self.trial.reference.writers
        return np.asarray(writers[name] != 0) if name in writers else np.zeros(self._expected(name).shape, bool)

    @property
    def changed(self) -> list[str]:
        return list(self._written)

    def demand(self, name: str) -> tuple[Array, Array, Array | None]:
        """A changed array's right values, the elements that are written, and for floats their allowances."""
        return self._expected(name), self._written[name], self._allowed.get(name)

    def _values_written(self, name: str) -> Array:
        return np.asarray(self._expected(name).astype(np.float64)[self._written[name]])

    def _rounding(self, name: str) -> float:
        return float(ml_dtypes.finfo(self._expected(name).dtype).eps)

    def looseness(self) -> float:
        """The largest allowance beyond rounding, as a share of its array's largest value."""
        return max([0.0, *map(self._looseness_of, self._allowed)])

    def _looseness_of(self, name: str) -> float:
        scale = _scale(self._values_written(name))
        return float(self._allowed[name].max()) / scale - self._rounding(name) if scale else 0.0

    def is_evidence(self, tolerance: float) -> bool:
        """Whether agreeing on this trial shows anything."""
        shares = [self._is_definite(name)[written].mean() for name, written in self._written.items()]
        return bool(shares) and min(shares) > _ENOUGH_FINITE and self.looseness() <= SHARP_ENOUGH + tolerance

    def _is_definite(self, name: str) -> Array:
        """The elements that have one right value, which is finite or else a constant of the kernel's."""
        expected = self._expected(name)
        values = expected.astype(np.float64)
        # With no float to compute from, as in a kernel that masks scores, an infinity is no overflow.
        has_floats = any(
            is_float(array.dtype.name)
            for each, array in self._inputs.items()
            if each.partition("[")[0] in self.trial.reads
        )
        is_masking = not has_floats and np.isinf(values[self._written[name]]).all()
        definite = (np.isfinite(values) | is_masking) & ~self.trial.undefined.get(name, np.False_)
        for answer in (each[name] for each in self.trial.leaning if name in each):
            definite = definite & self._agrees(name, answer, expected)
        return np.asarray(definite)

    def shown_by_scale(self) -> dict[str, float]:
        """The results for which agreeing is evidence, each with its looseness: all of them, or none."""
        return dict.fromkeys(self._written, self.looseness()) if self.is_evidence(self._tolerance) else {}

    def shown_by_spread(self) -> dict[str, float]:
        """The same, for each result alone, and set against how far its values lie apart. A constant shows nothing."""
        shares = {name: self._share_of_spread(name) for name in self._written}
        return {name: share for name, share in shares.items() if share <= SHARP_ENOUGH + self._tolerance}

    def _share_of_spread(self, name: str) -> float:
        values = self._values_written(name)
        finite = values[np.isfinite(values)]
        spread = np.ptp(finite) if finite.size > 1 else np.abs(finite).sum()
        if name not in self._allowed:
            return 0.0 if spread or values.size == 1 else np.inf
        if finite.size <= _ENOUGH_FINITE * values.size or not spread:
            return np.inf
        return float((self._allowed[name].max() - self._rounding(name) * _scale(finite)) / spread)

    def mismatch(self, found: Observation) -> Mismatch | None:
        if misfit := self._misfit(found.values):
            return misfit
        names = [name for name in self._inputs | self._results if name in self._results or name in found.values]
        # An input that was overwritten explains more than the result that came of it.
        for name in sorted(names, key=lambda name: name in self._written):
            values = found.values[name] if name in found.values else self._inputs[name]
            right = self._right(name, values)
            if not right.all():
                return self._first_wrong(name, found, values, right)
        return self._rounded_to_nearest(found) or self._rounded_elsewhere(found) or self._flushed(found)

    def _flushed(self, found: Observation) -> Mismatch | None:
        """The allowance takes in every subnormal, but a store may not give zeros for nearly all of them."""
        for name in self._allowed if self._keeps_subnormals else ():
            if self._expected(name).dtype.name not in FLUSHABLE:
                continue
            answers = (each[name] for each in (self._results, *self._answers) if name in each)
            is_subnormal = np.all(list(map(is_clearly_subnormal, answers)), 0)
            is_telling = is_subnormal & self._written[name] & ~self.trial.undefined.get(name, np.False_)
            is_wrong = is_telling & (found.values.get(name, self._expected(name)).astype(np.float64) == 0)
            lines = self.trial.reference.writers.get(name, np.zeros(is_wrong.shape))
            stores = (lines == line for line in np.unique(lines[is_wrong]))
            fewest = self._strictness.fewest_flushed
            if any(is_wrong[own].sum() >= max(fewest, 0.9 * is_telling[own].sum()) for own in stores):
                remark = f" ({is_wrong.sum()} subnormal elements are flushed to zero)"
                return replace(self._first_wrong(name, found, found.values[name], ~is_wrong), remark=remark, right=None)
        return None

    def _rounded_elsewhere(self, found: Observation) -> Mismatch | None:
        if not (self.trial.case.checks_rounding and (moved := lost_casts.moved_elements(self.trial, found))):
            return None
        name, is_moved = moved
        remark = f" ({is_moved.sum()} elements are rounded differently, as by a lost cast)"
        return replace(self._first_wrong(name, found, found.values[name], ~is_moved), remark=remark)

    def _rounded_to_nearest(self, found: Observation) -> Mismatch | None:
        """Where the source rounds in one direction, the allowance is too wide to tell, but a majority is not."""
        for name in self.trial.to_nearest.keys() & self._allowed.keys():
            sides = self._expected(name), self.trial.to_nearest[name], found.values[name]
            expected, nearest, values = (each.astype(np.float64) for each in sides)
            with np.errstate(invalid="ignore"):
                is_telling = (np.abs(expected - nearest) > 0) & ~self._open.get(name, np.False_)
                is_wrong = is_telling & (values == nearest)
            if is_wrong.sum() >= max(FEWEST_TELLING, 0.9 * is_telling.sum()):
                remark = (
                    f" ({is_wrong.sum()} elements are rounded to nearest, where the source rounds in one direction)"
                )
                return replace(self._first_wrong(name, found, found.values[name], ~is_wrong), remark=remark, right=None)
        return None

    def _misfit(self, found: dict[str, Array]) -> Mismatch | None:
        """A launch cannot change its arrays' names, shapes or dtypes, but a host function can."""
        for name in sorted(self._results.keys() | found.keys()) if self.trial.case.call else ():
            expected, actual = _kind(self._results.get(name)), _kind(found.get(name))
            if expected != actual:
                return Mismatch(name, expected, actual)
        return None

    def _right(self, name: str, found: Array) -> Array:
        expected = self._expected(name)
        right = self._open.get(name, np.zeros(expected.shape, bool))
        if name in self._inputs:
            right = right | same_bits(found, expected)
        if name not in self._written:
            return np.asarray(right)
        right = right | (self._written[name] & self._agrees(name, found, expected))
        # Where a step function makes the right answers differ, any of them will do.
        for answer in self._answers:
            if name in answer and not right.all():
                right = right | (self._written_in_simulator(name) & self._agrees(name, found, answer[name]))
        return np.asarray(right | (self._written_in_simulator(name) & self._lies_between_steps(name, found)))

    def _lies_between_steps(self, name: str, found: Array) -> Array:
        answers = [each[name] for each in self.trial.leaning if name in each]
        if not answers:
            return np.zeros(found.shape, bool)
        kind = np.float64 if name in self._allowed else found.dtype
        ends = np.stack([*answers, self._expected(name)]).astype(kind)
        nearest = np.fmin(np.fmax(found.astype(kind), ends.min(0)), ends.max(0))
        return np.asarray(np.isfinite(ends).all(0) & self._agrees(name, found, nearest))

    def _agrees(self, name: str, found: Array, answer: Array) -> Array:
        if name in self._allowed or is_float(found.dtype.name):
            return near(found, answer, self._allowed.get(name, np.zeros(())))
        return np.asarray(found == answer)

    def error_map(self, name: str, found: Array) -> dict[str, Any]:
        allowed = self._allowed.get(name, np.zeros(()))
        return errors.error_map(name, self._expected(name), found, allowed, self._right(name, found))

    def _first_wrong(self, name: str, found: Observation, values: Array, right: Array) -> Mismatch:
        index = tuple(map(int, np.argwhere(~right)[0])) if right.ndim else ()
        allowed = float(self._allowed[name][index]) if name in self._allowed else 0.0
        unwritten = "" if name in self._written and self._written[name][index] else ", which the source does not write"

        def writer(side: Observation) -> int:
            return max(int(side.writers[name][index]), 0) if name in side.writers else 0

        return Mismatch(
            name=name,
            expected=repr(self._expected(name)[index].item()),
            found=repr(values[index].item()),
            place=f"{list(index) or ''}{unwritten}",
            remark=f" (allowed: {allowed:.3g}; {(~right).sum()} elements differ)",
            right=right,
            errors=self.error_map(name, values),
            source_line=writer(self.trial.reference),
            target_line=writer(found),
        )


def _kind(values: Array | None) -> str:
    return "nothing" if values is None else f"{values.dtype}{list(values.shape)}"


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
