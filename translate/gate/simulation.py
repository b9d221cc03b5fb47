"""Simulates a case, and for the source, gathers all that a comparison needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from translate.gate.case import Array, ArrayInput, Case, changed_values, is_float, map_arrays, same_bits
from translate.gate.compare import SHARP_ENOUGH, SIMULATED, Expectation
from translate.gate.observation import Observation, Trial
from translate.gate.toolkits import Mode, Run
from translate.gate.values import neighbours
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault
from translate.simulators.rounding import LEANING, OTHER_NANS, Rounding

SAMPLED_BLOCKS = 48  # a grid with more blocks than this is sampled
_ERROR_SAMPLES = 4
_MOST_ERROR = 2**-6  # of an element; more is a step that the neighbour crossed, and no rounding error


class Simulator(Protocol):
    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run: ...


def simulate(runner: Simulator, kernel: Any, case: Case, mode: Mode) -> tuple[Observation, Run]:
    if case.contended:  # the last block goes first, so that one which needs an earlier block's result has to wait
        mode = replace(mode, contended=case.contended, backwards=not mode.backwards)
    run = runner.simulate(kernel, case.grid, case.place(), mode)
    arrays = {name: run.memory.arrays[name] for name in case.arrays()}
    writers = {name: lines for name in arrays if (lines := run.memory.writers(name)) is not None and lines.any()}
    values = changed_values(case, arrays, list(writers))
    found = Observation(values, writers, run.goals, run.trace.reached, run.has_fallback, run.has_variant)
    found.literals = run.literals
    found.touched = {region.name: np.packbits(region.touched) for region in run.memory.regions}
    return found, run


def trial(runner: Simulator, kernel: Any, case: Case, mode: Mode) -> Trial:
    """Raises a Fault where the source is not defined on the case."""
    reference, run = simulate(runner, kernel, case, replace(mode, checks_races=True))
    if run.trace.met_unspecified:
        other, _ = simulate(runner, kernel, case, replace(mode, unspecified=3))
        if _differ(reference, other):
            raise Fault("a value that the language leaves open reaches the output")
    if not case.is_example and run.trace.nearly_overflowed:
        raise Fault("its values come so near to overflowing that the order of a sum decides the result", "overflow")
    result = Trial(case, reference, _tolerantly(runner, kernel, case, replace(mode, precise=True)) or reference)
    if run.trace.narrowed:
        result = _sharpened(runner, kernel, result, mode)
    result.met_step, result.met_bits_of_nan = run.trace.met_step, run.trace.met_bits_of_nan
    if run.trace.used_atomics:
        result.reordered = _tolerantly(runner, kernel, case, replace(mode, backwards=True)) or Observation({})
    result.is_sampled = np.prod(case.grid).item() > mode.blocks
    result.compared = run.trace.compared
    result.met_open_padding = run.trace.met_open_padding
    result.cut_operands, result.summed_halves = run.trace.cut_operands, run.trace.summed_halves
    read = {name for region in run.memory.regions if region.was_read for name in region.arrays}
    result.reads = {name.partition("[")[0] for name in read & case.arrays().keys()}
    return result


def _sharpened(runner: Simulator, kernel: Any, found: Trial, mode: Mode) -> Trial:
    """Where a cast's rounding is all that makes a case too loose, it is the point of the kernel, and no error."""
    if Expectation(found, SIMULATED).looseness() <= SHARP_ENOUGH:
        return found
    with_casts = _tolerantly(
        runner, kernel, found.case, replace(mode, precise=True, rounding=Rounding(keeps_casts=True))
    )
    sharper = replace(found, in_float64=with_casts or found.in_float64)
    return sharper if Expectation(sharper, SIMULATED).is_evidence(0) else found


def with_leeway(runner: Simulator, kernel: Any, found: Trial) -> Trial:
    """Adds what a right translation may do otherwise: in its rounding errors, at a step, or to the bits of a NaN."""
    case, reference = found.case, found.reference.values

    def results(ways: Sequence[Rounding]) -> list[dict[str, Array]]:
        runs = (_tolerantly(runner, kernel, case, Mode(blocks=case.blocks, rounding=way)) for way in ways)
        return [{name: run.values.get(name, values) for name, values in reference.items()} for run in runs if run]

    undefined = dict(found.undefined)
    for other in results(OTHER_NANS if found.met_bits_of_nan else ()):
        for name, values in reference.items():
            are_both_nan = (values != values) & (other[name] != other[name])
            undefined[name] = undefined.get(name, False) | ~(same_bits(values, other[name]) | are_both_nan)
    leaning = results(LEANING if found.met_step else ())
    errors = (_with_other_errors(runner, kernel, found, seed) for seed in range(_ERROR_SAMPLES))
    return replace(found, undefined=undefined, leaning=leaning, alternatives=list(errors), has_leeway=True)


def _with_other_errors(runner: Simulator, kernel: Any, found: Trial, seed: int) -> dict[str, Array]:
    """The results, plus the error that the source makes on neighbouring inputs.

    Where a few elements decide the source's own error, one run may happen to make far less than is usual.
    """
    random, mode = np.random.default_rng(seed), Mode(blocks=found.case.blocks)

    def moved(name: str, array: ArrayInput) -> ArrayInput:
        if array.values is None or not is_float(array.dtype):
            return array
        return replace(array, values=neighbours(random, array.values))

    case = replace(found.case, arguments=map_arrays(found.case.arguments, ArrayInput, moved))
    plain, precise = (_tolerantly(runner, kernel, case, replace(mode, precise=each)) for each in (False, True))
    if not (plain and precise):
        return {}
    answers = {}
    for name, values in found.reference.values.items():
        if is_float(values.dtype.name) and name in plain.values and name in precise.values:
            with np.errstate(invalid="ignore"):
                error = plain.values[name].astype(np.float64) - precise.values[name].astype(np.float64)
                error = np.where(np.abs(error) <= _MOST_ERROR * np.abs(values.astype(np.float64)), error, 0)
                answers[name] = values.astype(np.float64) + error
    return answers


def _tolerantly(runner: Simulator, kernel: Any, case: Case, mode: Mode) -> Observation | None:
    try:
        return simulate(runner, kernel, case, mode)[0]
    except Fault:
        return None


def with_influence(
    runner: Simulator, kernel: Any, found: Trial, influential: set[str], mode: Mode, ways: Sequence[str] = ("scaled",)
) -> Trial:
    """`influential` are the arrays that are known to affect the output, and grows. `ways` are those of `depends_on`."""
    for way in ways:
        influential |= {
            name for name in found.reads - influential if depends_on(runner, kernel, found, name, mode, way)
        }
    found.depends_on = set(influential)
    return found


def depends_on(runner: Simulator, kernel: Any, known: Trial, parameter: str, mode: Mode, way: str = "scaled") -> bool:
    """Whether other values in one array give another output: its own scaled or rolled, or zeros."""
    random = np.random.default_rng(0)

    def disturb(name: str, array: ArrayInput) -> ArrayInput:
        if name.partition("[")[0] != parameter or array.values is None:
            return array
        if way != "scaled":
            values = np.roll(array.values, 1) if way == "rolled" else np.zeros_like(array.values)
        elif is_float(array.dtype):
            values = array.values.astype(np.float64) * 1.5 + random.standard_normal(array.shape)
        elif array.dtype == "bool":
            values = ~array.values
        elif array.values.size % 2:  # a length may matter only by whole tiles
            values = array.values // 2 + (array.values == 0)
        else:
            values = array.values + random.integers(1, 3, array.shape)
        return replace(array, values=np.asarray(values).astype(array.values.dtype))

    case = replace(known.case, arguments=map_arrays(known.case.arguments, ArrayInput, disturb))
    other = _tolerantly(runner, kernel, case, mode)
    return way == "scaled" if other is None else _differ(known.reference, other)


def _differ(a: Observation, b: Observation) -> bool:
    if a.writers.keys() != b.writers.keys():
        return True
    for name, lines in a.writers.items():
        written = lines != 0
        if (written != (b.writers[name] != 0)).any() or not same_bits(a.values[name], b.values[name])[written].all():
            return True
    return False
