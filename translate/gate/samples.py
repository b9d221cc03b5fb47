"""Keeps small cases that passed, with the source's results, in a form that a plain test can check."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from translate.gate.case import Array, Case, same_bits
from translate.gate.compare import ON_GPU, Expectation, near
from translate.gate.observation import Observation

_MOST_BYTES = 2**20  # of a case's values and results
_MOST_SPAN = 2**24  # of one array, with its gaps


@dataclass(frozen=True)
class TensorName:
    name: str


@dataclass(frozen=True)
class CallOutline:
    """A host function's call, with a `TensorName` for each tensor."""

    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    made_with: tuple[tuple[Any, ...], dict[str, Any]] | None  # a module's constructor's
    is_training: bool
    is_grad_enabled: bool
    learned: list[str]  # the tensors that have a gradient


@dataclass(frozen=True)
class Expected:
    values: Array
    rtol: float
    atol: float
    defined: Array | None  # the elements that have one right value, unless all do


@dataclass(frozen=True)
class Sample:
    case: Case
    results: dict[str, Expected]
    outline: CallOutline | None = None

    @property
    def size(self) -> int:
        arrays = (*self.case.inputs().values(), *(each.values for each in self.results.values()))
        return sum(array.nbytes for array in arrays)


def sample_of(expectation: Expectation, found: Observation, tolerance: float) -> Sample | None:
    """None unless the case is small, has one right answer, and would fail a kernel that did nothing."""
    trial = expectation.trial
    case, inputs = trial.case, trial.case.inputs()
    is_inner = case.closure is not None or (case.instance and not case.program)
    is_special = is_inner or case.is_probe or case.contended or not case.is_real
    if is_special or trial.is_sampled or trial.has_leeway or trial.reference.log.draws:
        return None
    storages = [array.storage for array in case.arrays().values() if array.storage is not None]
    if len(inputs) < len(case.arrays()) or len(set(storages)) < len(storages) or case.largest_array() > _MOST_SPAN:
        return None
    results = {name: _expected(expectation, name) for name in expectation.changed}
    sample = Sample(case, results)
    if sample.size > _MOST_BYTES or not expectation.is_evidence(tolerance):
        return None
    others = [found, trial.reordered] if trial.reordered else [found]
    for name, expected in results.items():
        if not all(_agrees(each.values.get(name, inputs.get(name)), expected) for each in others):
            return None
    is_idle = all(name in inputs and same_bits(inputs[name], each.values).all() for name, each in results.items())
    return None if is_idle else sample


def _expected(expectation: Expectation, name: str) -> Expected:
    """The gate's allowance is a share of each element, and a part that is the same for all."""
    trial = expectation.trial
    values, written, allowed = expectation.demand(name)
    defined = ~np.broadcast_to(trial.undefined.get(name, np.False_), values.shape)
    if trial.case.program and name in trial.case.program.returns:
        defined = defined & written
    rtol = atol = 0.0
    if allowed is not None:
        size = np.abs(np.nan_to_num(values.astype(np.float64), nan=0, posinf=0, neginf=0))
        relative = 0.0 if values.dtype == np.float64 else ON_GPU.relative
        rtol = _rounded_up(float(ml_dtypes.finfo(values.dtype).eps) + relative)
        atol = _rounded_up(float((allowed - rtol * size).max(initial=0)))
    return Expected(values, rtol, atol, None if defined.all() else defined)


def _rounded_up(number: float) -> float:
    return float(f"{number * 1.05:.2g}")


def _agrees(found: Array | None, expected: Expected) -> bool:
    if found is None or found.shape != expected.values.shape:
        return False
    if expected.rtol:
        size = np.abs(np.nan_to_num(expected.values.astype(np.float64), nan=0, posinf=0, neginf=0))
        right = near(found, expected.values, expected.atol + expected.rtol * size)
    else:
        right = found == expected.values
    return bool(np.all(right, where=True if expected.defined is None else expected.defined))
