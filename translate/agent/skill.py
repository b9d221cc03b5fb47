"""Installs the skill file, which teaches an agent the loop of translating, fixing and verifying."""

from pathlib import Path

from translate.core import results
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.core.resources import render
from translate.source import output


def install(folder: Path, overwrite: bool) -> results.Json:
    """`folder` is where an agent keeps its skills."""
    file, found = folder / "tile-translate" / "SKILL.md", list[Diagnostic]()
    result = results.outline(folder) | {"status": "installed", "output": None}
    with results.collecting(found, file):
        text = render("skill/SKILL.md.jinja").encode()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            is_current = file.is_file() and file.read_bytes() == text
        except OSError as error:
            raise refuse("T003", f"the folder cannot be used: {error.strerror}", Location(str(folder))) from None
        if not is_current:
            output.write(file, text, 0o644, overwrite)
        result["output"] = str(file)
    return results.concluded(result, found)
