"""Looks for the usual mistakes in tuning code that a file has already."""

import ast
import re
from dataclasses import replace

from translate.core.diagnostics import Diagnostic
from translate.gate.case import HostCall, RunSettings, Sizing
from translate.gate.finders.function.candidate import COLD, MOST_PICKS, TUNED, CandidateFinder
from translate.gate.finders.function.sizes import TiledSizes
from translate.source.scanning import File, last_name

_SEARCHES = "autotune|exhaustive_search|AutoTuner"
_REHINTS = "replace_hints"


def tuning_lines(
    file: File, pattern: str = f"{_SEARCHES}|{_REHINTS}", support: frozenset[int] = frozenset()
) -> list[int]:
    """The lines outside the support code that call a function whose name matches."""
    calls = (node for node in ast.walk(file.tree) if isinstance(node, ast.Call))
    return sorted(
        call.lineno for call in calls if re.fullmatch(pattern, last_name(call)) and call.lineno not in support
    )


def mistakes(file: File, finder: CandidateFinder, base: Sizing) -> list[Diagnostic]:
    """The file is its own candidate here: what it gives with no timed run is what it has to give with them."""
    found: list[Diagnostic] = []

    def note(message: str, pattern: str = _SEARCHES) -> None:
        lines = tuning_lines(file, pattern, finder.job.support)
        found.append(Diagnostic("G211", message, file.at(lines[0] if lines else 0)))

    first = finder.attempt(HostCall(base), COLD)
    second = finder.attempt(HostCall(base), TUNED)
    if first and first.mismatch:
        note("the search runs on the caller's arrays, so the first call of an in-place kernel is wrong")
    if second and second.found.log.searches:
        note("the search runs again on every call: cache its result by shapes and dtypes")
    if second and second.found.log.rehints:
        note("`replace_hints` runs on every launch, and each copy compiles anew: cache the kernel", _REHINTS)
    if found:
        return found
    choices = max((each.found.log.choices for each in (first, second) if each), default=1)
    for pick in range(1, min(choices, MOST_PICKS)):
        ragged = HostCall(TiledSizes(finder.reference).ragged(base))
        if finder.reference.trial(ragged) and not finder.agrees(ragged, replace(COLD, pick=pick)):
            note(f"configuration {pick + 1} of the search fails, or gives other results than the first")
    if first and not found and not finder.agrees(HostCall(base), RunSettings(reloads=True)):
        note("it gives other results with DISABLE_AUTOTUNE=1")
    return found
