"""Runs the case of a saved mismatch again."""

import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from translate.checking import case_format, jobs, judging
from translate.compiler.convert import convert
from translate.core import results, user_environment
from translate.core.diagnostics import Diagnostic, refuse
from translate.core.facts import LibraryCall
from translate.core.options import Options
from translate.gate import checker, validation
from translate.gate.case import Case
from translate.gate.finders.function.reference import Reference
from translate.source import scanning


def reproduce(case: dict[str, Any]) -> dict[str, Any]:
    """Takes the `CASE` of a script that a mismatch left, and judges the files as they are now on those inputs."""
    result, found = results.outline("") | {"status": "passed_untimed"}, list[Diagnostic]()
    with results.collecting(found, Path()):
        source, candidate, options, inputs = _read(case)
        user_environment.select(options.python)
        result["source"] = str(source)
        if candidate:
            _check_call(source, candidate, options, inputs, bool(case.get("is_translation")))
        else:
            draft = convert(source, options.source, options.target, arch=options.arch, assume=tuple(options.assume))
            name = inputs.program.route[-1] if inputs.program else inputs.kernel
            result["diagnostics"] = judging.judge(source, draft, options, recorded={name: [inputs]})["diagnostics"]
    return results.concluded(result, found)


def _check_call(source: Path, candidate: Path, options: Options, case: Case, is_translation: bool) -> None:
    job = jobs.job_for(scanning.read(source), scanning.read(candidate), options, source if is_translation else None)
    if is_translation:
        job = replace(job, target=replace(job.target, language=options.target, beside=job.source.language))
        ops = re.findall(r"gpu\.call\(\s*\w+\.ops\.([\w.]+)", "\n".join(job.target_lines))
        job.kernels[0].library_calls = tuple(LibraryCall(op, 0) for op in ops)
    with checker.workers_for(job) as pool:
        finder = checker.function_finder_for(job)(pool, job, Reference(pool))
        validation.check(finder, finder.reference.replay(case))


def _read(case: dict[str, Any]) -> tuple[Path, Path | None, Options, Case]:
    try:
        inputs = case_format.case_from(case["inputs"], case["format"])
        candidate = Path(case["candidate"]) if case["candidate"] else None
        if bool(candidate) != bool(inputs.call):
            raise ValueError("its inputs are of the wrong kind")
        return Path(case["source"]), candidate, Options(**case["options"], min_speed=0).check(), inputs
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, zlib.error) as error:
        raise refuse("T004", f"the case cannot be read: {error!r}") from None
