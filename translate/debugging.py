"""What helps to find a fault: the compilers' stages, and NVIDIA's sanitizer."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from translate.diagnostics import Diagnostic, Location, refuse
from translate.options import Options

_MARK = ".translate-dump"


def dump_folder(given: str | os.PathLike[str] | None) -> Path | None:
    """It has to be new, empty, or an earlier dump."""
    if not given:
        return None
    folder = Path(given)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARK).is_file():
            raise refuse("T003", "--dump needs a new or an empty folder", Location(str(folder)), "Choose another.")
        (folder / _MARK).touch()
    except OSError as error:
        raise refuse("T003", f"--dump cannot use this folder: {error.strerror}", Location(str(folder))) from None
    return folder.resolve()


def dump_launches(folder: Path | None, launches: Sequence[Any]) -> None:
    from translate.gate.runners import stages

    for launch in launches:
        if folder:
            stages.write(folder, launch.name, launch.stages, launch.binary)


def sanitize(file: Path, home: Path, options: Options, entry: str, gpu: str | None) -> list[Diagnostic]:
    """Runs the examples on the GPU under compute-sanitizer."""
    from translate.gate import tools

    where = Location(str(home))
    if missing := tools.lacking("compute-sanitizer", gpu) or "there is no --example to run" * (
        not (options.examples or entry)
    ):
        return [Diagnostic("W414", f"--sanitize was passed over: {missing}", where)]
    text = tools.run_examples(
        ["compute-sanitizer", "--tool", "memcheck"], file, home, options.examples, entry, options.timeout
    )
    lines = [line.lstrip("= ").strip() for line in text.splitlines() if line.startswith("=====")]
    if not (summary := re.search(r"ERROR SUMMARY: (\d+) error", text)) or (
        tools.FINISHED not in text and summary[1] == "0"
    ):
        return [Diagnostic("W414", f"compute-sanitizer did not finish: {text.strip()[-300:]}", where)]
    first = next((n for n, line in enumerate(lines) if line and "COMPUTE-SANITIZER" not in line), 0)
    return [Diagnostic("G210", "; ".join(filter(None, lines[first : first + 5])), where)] * (summary[1] != "0")
