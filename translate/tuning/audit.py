"""Looks for the usual mistakes in tuning code that a file has already."""

import ast
import re

from translate.core.diagnostics import Diagnostic
from translate.gate.finders.function import finder as validation
from translate.gate.finders.function.sizes import Sizes
from translate.gate.models.samples import Sizing, Theme
from translate.gate.observation import Manner
from translate.gate.ports.cases import Cases
from translate.source.scanning import File, last_name

_SEARCHES = "autotune|exhaustive_search|AutoTuner"
_REHINTS = "replace_hints"
_THEME = Theme("positive")


def tuning_lines(file: File, pattern: str = f"{_SEARCHES}|{_REHINTS}", support: range = range(0)) -> list[int]:
    """The lines outside the support code that call a function whose name matches."""
    calls = (node for node in ast.walk(file.tree) if isinstance(node, ast.Call))
    return sorted(
        call.lineno for call in calls if re.fullmatch(pattern, last_name(call)) and call.lineno not in support
    )


def mistakes(file: File, cases: Cases, base: Sizing) -> list[Diagnostic]:
    """The file is its own candidate here: what it gives with no timed run is what it has to give with them."""
    found: list[Diagnostic] = []

    def note(message: str, pattern: str = _SEARCHES) -> None:
        lines = tuning_lines(file, pattern, cases.job.support)
        found.append(Diagnostic("G211", message, file.at(lines[0] if lines else 0)))

    first = cases.attempt(base, _THEME, Manner(reloads=True))
    second = cases.attempt(base, _THEME, Manner())
    if first:
        expectation, results = first
        if expectation.difference(results):
            note("the search runs on the caller's arrays, so the first call of an in-place kernel is wrong")
    if second and cases.last.searches:
        note("the search runs again on every call: cache its result by shapes and dtypes")
    if second and cases.last.rehints:
        note("`replace_hints` runs on every launch, and each copy compiles anew: cache the kernel", _REHINTS)
    if found:
        return found
    for pick in range(1, min(cases.last.choices, validation.MOST_PICKS)):
        sizing = Sizes(cases.reference).ragged(base)
        if cases.reference.sample(sizing, _THEME) and not cases.agrees(sizing, _THEME, Manner(reloads=True, pick=pick)):
            note(f"configuration {pick + 1} of the search fails, or gives other results than the first")
    if first and not found and not cases.agrees(base, _THEME, Manner(reloads=True, tunes=False)):
        note("it gives other results with DISABLE_AUTOTUNE=1")
    return found
