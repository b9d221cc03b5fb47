"""Looks for calls that the source serves, and that an assertion of the translation's own would turn away."""

from collections.abc import Iterator
from dataclasses import replace

from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate.finders.kernel.recipes import Recipe, is_array
from translate.gate.finders.pointer import trials
from translate.gate.finders.pointer.explorer import PointerExplorer
from translate.gate.finders.pointer.solving import Solver
from translate.gate.observation import Trial
from translate.simulators.memory import Fault

_MOST_LIMITS, _STARTS = 6, 2
_USUAL_DTYPES = (None, "float32", "float16", "bfloat16", "int32", "int64")


def trials_beyond(explorer: PointerExplorer) -> Iterator[Trial]:
    """At most one for each limit."""
    facts, conditions = explorer.facts, explorer.facts.conditions
    for guards, limit in conditions.limits[:_MOST_LIMITS]:
        way = (*guards, len(conditions.steps))
        broken = replace(conditions, steps=[*conditions.steps, ("not", limit)], ways={0: [way]}, limits=[])
        solver = Solver(replace(facts, conditions=broken), explorer.random)
        for success in explorer.steering.successes[:_STARTS]:
            recipe = solver.solved(success.recipe)
            is_fair = solver.opens(recipe, way) and _has_usual_dtypes(facts, recipe)
            trial = _trial(explorer, recipe) if is_fair else None
            if trial and len(trial.reads) >= len(success.reads):  # else it merely skips its work
                yield trial
                break


def _has_usual_dtypes(facts: KernelFacts, recipe: Recipe) -> bool:
    """No case has another, unless the kernel names it."""
    return all(
        recipe.values[each.name] in (*_USUAL_DTYPES, *each.dtypes) for each in filter(is_array, facts.parameters)
    )


def _trial(explorer: PointerExplorer, recipe: Recipe) -> Trial | None:
    """None if the source rejects it too, or is undefined on it."""
    fitter = explorer.pointer_fitter(recipe, 0)
    try:
        fitter.fit()
        trial = trials.telling(fitter)
    except Fault:
        return None
    except Failure as failure:
        if failure.kind != "rejected":
            raise
        return None
    return replace(trial, case=replace(trial.case, is_probe=True))
