"""The gate alone, on a port that a person or an agent wrote."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from translate.checking import debugging, evidence, judging, mismatches
from translate.checking.jobs import job_for, options_for
from translate.checking.ledger import opened
from translate.core import results
from translate.core.diagnostics import Diagnostic, Refusal
from translate.gate.checker import check
from translate.gate.job import Progress
from translate.source import scanning
from translate.source.python_files import lines_of

GAP = re.compile(r"# GAP\b")


def verify(
    source: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    examples: Sequence[str] = (),
    entry: str | None = None,
    backward: bool = False,
    precision: str | None = None,
    python: str | os.PathLike[str] | None = None,
    arch: str | None = None,
    require_gpu: bool = False,
    min_speed: float | None = None,
    tolerance: float | None = None,
    assume: Sequence[str] = (),
    timeout: float | None = None,
    ledger: str | os.PathLike[str] | None = None,
    change: str = "",
    sanitize: bool = False,
    dump: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Checks that `candidate` computes what `source` does, and returns what `--json` prints."""
    result: results.Json = results.outline(source) | {"candidate": str(candidate), "kernels": []}
    result |= dict.fromkeys(("direction", "checked", "contract", "reproducer", "ledger"))
    found: list[Diagnostic] = []
    with results.collecting(found, Path(candidate)):
        original, port = scanning.read(Path(source)), scanning.read(Path(candidate))
        given = {"examples": examples, "arch": arch, "require_gpu": require_gpu, "min_speed": min_speed}
        given |= {"entry": entry, "backward": backward, "precision": precision, "tolerance": tolerance}
        options = options_for(original, port.language, timeout=timeout, assume=assume, python=python, **given)
        result["direction"] = f"{original.language}-to-{port.language}"
        if gaps := [n for n, text in enumerate(lines_of(port.text), 1) if GAP.search(text)]:
            raise Refusal(*(Diagnostic("T113", "this gap is still marked", port.at(n)) for n in gaps))
        folder = debugging.dump_folder(dump)
        job = job_for(original, port, options, progress=progress or (lambda *_: None), saves_mismatch=True)
        with opened(Path(ledger)) if ledger else contextlib.nullcontext() as book:
            verdict = check(job)
            kernel = verdict.kernels[0]
            found += kernel.diagnostics
            result |= judging.report(verdict, options) | {"contract": verdict.contract}
            result["status"] = judging.status_of(result["kernels"])
            result["reproducer"] = mismatches.save(kernel.mismatch, original.path, port.path, options, folder)
            debugging.dump_launches(folder, kernel.launches)
            if sanitize and not any(each.exit_status for each in found):
                found += debugging.sanitize(job.target.path, port.path, options, job.target.kernels[0], verdict.gpu)
            result["ledger"] = book and evidence.enter(book, job, verdict, change, found)
    return results.concluded(result, found)
