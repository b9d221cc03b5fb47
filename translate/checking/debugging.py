"""What helps to find a fault: the compilers' stages, and NVIDIA's sanitizer."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.core.options import Options

_MARK = ".translate-dump"


def dump_folder(given: str | os.PathLike[str] | None) -> Path | None:
    """Makes the folder of --dump ready. It has to be new, empty, or an earlier dump."""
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
    from translate.gate.toolkits import stages

    if folder:
        for launch in launches:
            stages.write(folder, launch.name, launch.stages, launch.binary)


def sanitize(file: Path, home: Path, options: Options, entry: str, gpu: str | None) -> list[Diagnostic]:
    """Runs the examples on the GPU under compute-sanitizer."""
    from translate.gate import tools

    where = Location(str(home))
    missing = tools.lacking("compute-sanitizer", gpu) if options.examples or entry else "there is no --example to run"
    if missing:
        return [Diagnostic("W414", f"--sanitize was passed over: {missing}", where)]
    command = ["compute-sanitizer", "--tool", "memcheck"]
    text = tools.run_examples(command, file, home, options.examples, entry, options.timeout)
    if re.search(r"ERROR SUMMARY: [1-9]", text):
        lines = (line.lstrip("= ").strip() for line in text.splitlines() if line.startswith("====="))
        return [Diagnostic("G210", "; ".join([line for line in lines if line and "SANITIZER" not in line][:5]), where)]
    if "ERROR SUMMARY: 0" in text and tools.FINISHED in text:
        return []
    return [Diagnostic("W414", f"compute-sanitizer did not finish: {text.strip()[-300:]}", where)]
