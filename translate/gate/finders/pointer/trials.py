"""Has the source run a recipe that has been fitted, in the ways that hosts pass arrays."""

import itertools
from dataclasses import replace
from typing import Any

from translate.core.failure import Failure
from translate.gate import simulation
from translate.gate.case import ArrayInput, Case, is_float
from translate.gate.compare import SIMULATED, Expectation
from translate.gate.finders.kernel.explorer import MODE
from translate.gate.finders.pointer.fitting import PointerFitter
from translate.gate.observation import Trial
from translate.gate.toolkits import Runner
from translate.simulators.memory import Fault

# Products and recurrences of the usual values may grow without end, and a logarithm needs them positive.
_TAMER_VALUES = ("small", "positive", "small positive", "tiny")
_PAIRS_TRIED = 2


def is_evidence(trial: Trial) -> bool:
    return Expectation(trial, SIMULATED).is_evidence(0)


def telling(fitter: PointerFitter) -> Trial:
    """Gives the recipe other floats until the results are finite and well-conditioned. That compiles nothing."""
    recipe, first = fitter.recipe, _trial(fitter)
    usual = recipe.pattern
    if usual.values == "special" or recipe.contended or is_evidence(first):
        return first
    for values in (each for each in _TAMER_VALUES if each != usual.values):
        recipe.pattern = replace(usual, values=values)
        if is_evidence(trial := _trial(fitter)):
            return trial
    recipe.pattern = usual
    return first


def _trial(fitter: PointerFitter) -> Trial:
    case = fitter.case()
    if fitter.recipe.pattern.layout != "packed":
        case = _without_unused(fitter, case)
    trial = simulation.trial(fitter.runner, fitter.kernel, case, MODE)
    if fitter.recipe.pattern.sizes == "exact":  # so it does not show that an edge is out of reach
        trial.reference.reached = {goal for goal in trial.reference.reached if goal[0] != "ragged"}
    return trial


def _without_unused(fitter: PointerFitter, case: Case) -> Case:
    """Hosts pass None for the arrays that their flags leave out."""
    program = fitter.program()
    plain = (name for name, each in fitter.arrays.items() if not (each.optional or each.block))
    unused = [name for name in plain if name not in fitter.footprints and f"%{name}" not in program.used]
    if not unused:
        return case
    other = replace(case, arguments=case.arguments | dict.fromkeys(unused))
    try:
        is_same = fitter.runner.program(fitter.kernel, other.place()).marks == program.marks
    except Failure:  # it asks for a dtype, say
        return case
    return other if is_same else case


def aliased(runner: Runner, kernel: Any, case: Case) -> Trial | None:
    """The case with one tensor for both an input and a result, if the source is defined so."""
    arrays = {name: each for name, each in case.arguments.items() if isinstance(each, ArrayInput)}
    mode = replace(MODE, blocks=case.blocks)
    plain = simulation.trial(runner, kernel, case, mode)
    pairs = itertools.product(
        sorted(plain.reads & arrays.keys()), sorted(plain.reference.writers.keys() & arrays.keys())
    )
    for pair in [(a, b) for a, b in pairs if a != b and _are_alike(arrays[a], arrays[b])][:_PAIRS_TRIED]:
        shared = replace(arrays[pair[0]], storage=0)
        other = replace(case, arguments=case.arguments | dict.fromkeys(pair, shared), is_probe=True)
        try:  # within a block, only one lane's accesses of an element keep their order
            return simulation.trial(runner, kernel, other, replace(mode, checks_barriers=True))
        except Fault:
            continue
    return None


def _are_alike(a: ArrayInput, b: ArrayInput) -> bool:
    return is_float(a.dtype) and (a.dtype, a.shape, a.strides, a.offset) == (b.dtype, b.shape, b.strides, b.offset)
