"""`translate tune`: from a file's path to a checked copy that is tuned."""

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from translate.checking import judging
from translate.checking.jobs import job_for, options_for
from translate.checking.ledger import opened
from translate.core import results
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.gate import checker
from translate.gate.job import Progress
from translate.source import output as outputs
from translate.source import scanning
from translate.tuning.editing import Text
from translate.tuning.tuner import Tuner
from translate.tuning.variants import Variants

_SEARCH_SHARE = 0.7  # of the budget; the rest is for the check of the file that is written
_LEAST_PATIENCE = 60  # seconds
_NO_SLOWER = 0.95  # the written file's least speed, which leaves room for noise


def tune(
    path: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    examples: Sequence[str] = (),
    entry: str | None = None,
    backward: bool = False,
    budget: float = 120,
    pin: bool = False,
    ledger: str | os.PathLike[str] | None = None,
    python: str | os.PathLike[str] | None = None,
    arch: str | None = None,
    require_gpu: bool = False,
    tolerance: float | None = None,
    assume: Sequence[str] = (),
    timeout: float | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    diff: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Searches each kernel's settings, writes a checked copy of the file, and returns what `--json` prints."""
    began = time.monotonic()
    file = Path(path)
    found: list[Diagnostic] = []
    result: results.Json = results.outline(file) | {
        "output": None,
        "diff": None,
        "checked": None,
        "kernels": [],
        "tuned": [],
        "contract": None,
        "ledger": None,
    }
    with results.collecting(found, file):
        source = scanning.read(file)
        if not 0 < budget < float("inf"):
            raise refuse("T004", "--budget must be more than 0")
        given = {"examples": examples, "entry": entry, "backward": backward, "arch": arch, "require_gpu": require_gpu}
        given["assume"] = assume
        options = options_for(
            source, source.language, tolerance=tolerance, timeout=timeout, jobs=jobs, python=python, **given
        )
        if source.language == "torch":
            advice = "Translate it first, with torch-to-triton."
            raise refuse("T107", "this file imports no kernel language", source.at(0), advice)
        destination = Path(output) if output else file.with_name(f"{file.stem}_tuned.py")
        outputs.check_destination(destination, file, overwrite)
        book_path = Path(ledger) if ledger else destination.with_name(f"{file.stem}.ledger.jsonl")
        if os.path.realpath(book_path) == os.path.realpath(destination):
            raise refuse("T004", "the ledger and the output have to be two files", Location(str(book_path)))
        options = replace(options, min_speed=_NO_SLOWER)
        job = job_for(source, source, options, file, progress=progress or (lambda *_: None))
        with checker.workers_for(job) as pool, tempfile.TemporaryDirectory(prefix="translate-") as folder:
            job.progress("compile", "loading the file")
            variants = Variants(Text(source), pool, Path(folder), max(budget / 2, _LEAST_PATIENCE))
            with opened(book_path) as book:
                tuner = Tuner(pool, variants, book, options, pin, result, found)
                text = tuner.tuned_text(began + _SEARCH_SHARE * budget)
            result["status"] = "unchanged"
            if text:
                outputs.write(destination, text.encode(source.encoding), outputs.mode_of(file), overwrite)
                result |= {"output": str(destination), "status": judging.status_of(result["kernels"])}
                result["diff"] = outputs.diff(source.text, text, str(file), str(destination)) if diff else None
    return results.concluded(result, found)
