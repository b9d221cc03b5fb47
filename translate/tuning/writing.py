"""Puts the outcome of the searches into the file's text."""

from collections.abc import Sequence
from dataclasses import dataclass

from translate.resources import render
from translate.results import Json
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
    edits, supports, imports = list[Edit](), dict[str, str](), dict[str, str]()
    for outcome in outcomes:
        form = outcome.form
        if not pins and any(outcome.by_arch.values()):
            name = text.unused({"cutile": "Search", "launcher": "TileSearch"}.get(form.template, "tuned"))
            try:
                if form.cannot_search:
                    raise Untunable(form.cannot_search)
                edits += form.searching(
                    name, outcome.fixed, {arch: each for arch, each in outcome.by_arch.items() if each}
                )
                supports[form.template], imports, outcome.written = name, imports | {**form.imports}, "search"
            except Untunable as reason:
                outcome.reason = str(reason)
        if not outcome.written and outcome.best["promoted"]:
            changed = {name: n for name, n in outcome.best["settings"].items() if n != outcome.fixed[name]}
            edits, outcome.written = edits + form.pinned(changed, is_final=True), "pinned"
            if settings := pins and outcome.best.get("launcher"):
                supports["pin"] = text.unused("pinned")
                listed = ", ".join(f"{name}={value!r}" for name, value in settings.items() if name.isidentifier())
                edits.append(text.above(form.function, f"@{supports['pin']}({listed})"))
    code = "\n\n".join(render(f"tuning/{template}.py.jinja", name=name) for template, name in supports.items())
    return edits + (text.with_support(imports, code.strip()) if code else [])
