"""Puts the outcome of the searches into the file's text."""

from collections.abc import Sequence
from dataclasses import dataclass

from translate.core.resources import render
from translate.core.results import Json
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import ByArch, Form, Untunable
from translate.tuning.space import Settings


@dataclass
class Outcome:
    form: Form
    fixed: Settings
    best: Json  # its record in the ledger
    by_arch: ByArch
    written: str = ""  # search or pinned
    reason: str = ""  # why no search was written


def edits_for(text: Text, outcomes: Sequence[Outcome], pins: bool) -> list[Edit]:
    """Notes in each outcome what became of it."""
    edits: list[Edit] = []
    supports: dict[str, str] = {}  # the name that each template's code goes by
    imports: list[str] = []
    for outcome in outcomes:
        form = outcome.form
        by_arch = {arch: kept for arch, kept in outcome.by_arch.items() if kept}
        if by_arch and not pins:
            name = text.unused(form.support_name)
            try:
                if form.cannot_search:
                    raise Untunable(form.cannot_search)
                edits += form.searching(name, outcome.fixed, by_arch)
            except Untunable as reason:
                outcome.reason = str(reason)
            else:
                outcome.written = "search"
                supports[form.template] = name
                imports += [line for line in form.imports if line not in imports]
        if not outcome.written and outcome.best["promoted"]:
            changed = {name: n for name, n in outcome.best["settings"].items() if n != outcome.fixed[name]}
            edits += form.pinned(changed, is_final=True)
            outcome.written = "pinned"
    code = "\n\n".join(render(f"tuning/{template}.py.jinja", name=name) for template, name in supports.items())
    return edits + (text.with_support(imports, code.strip()) if code else [])
