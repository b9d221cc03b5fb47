"""Saves the case on which two sides differ as a script."""

import pprint
import re
from pathlib import Path
from typing import Any

from translate.core.diagnostics import Refusal
from translate.core.options import Options
from translate.core.resources import render
from translate.core.results import Json
from translate.source import output

_OPTIONS = ("source", "target", "examples", "arch", "tolerance", "assume", "entry", "backward", "precision", "python")


def save(
    mismatch: Any, source: Path, candidate: Path | str | None, options: Options, folder: Path | None
) -> str | None:
    """Writes a script, and returns its path. A `candidate` that is text is a draft, which is kept beside it."""
    if mismatch is None:
        return None
    from translate.checking import case_format  # it loads NumPy

    is_translation = isinstance(candidate, str)
    try:
        folder = folder or output.private_folder()
        inputs = case_format.encoded(mismatch)
        stem = f"{re.sub(r'[^A-Za-z0-9]', '_', source.stem)[:40]}_{output.key_of(source, candidate, inputs)[:8]}"
        if isinstance(candidate, str):
            draft = folder / f"{stem}_draft.py"
            output.write(draft, candidate.encode(), 0o600, overwrite=True)
            candidate = draft
        case: Json = {"format": case_format.FORMAT, "source": str(source.resolve())}
        case["candidate"] = candidate and str(candidate.resolve())
        case["is_translation"] = is_translation
        case |= {"options": {name: getattr(options, name) for name in _OPTIONS}, "inputs": inputs}
        text = render("reproducer.py.jinja", case=pprint.pformat(case, width=116, compact=True, sort_dicts=False))
        script = folder / f"mismatch_{stem}.py"
        output.write(script, text.encode(), 0o600, overwrite=True)
    except (OSError, TypeError, Refusal):  # the mismatch is reported without it
        return None
    return str(script)
