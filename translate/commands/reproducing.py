"""Runs the case of a saved mismatch again."""

import zlib
from pathlib import Path
from typing import Any

from translate.checking import jobs, judging, mismatches
from translate.compiler.convert import convert
from translate.core import results
from translate.core.diagnostics import Diagnostic, refuse
from translate.core.options import Options
from translate.gate.case import Case
from translate.gate.models.samples import Sample
from translate.gate.observation import Manner
from translate.gate.ports.check import bench_for
from translate.source import scanning


def reproduce(case: dict[str, Any]) -> dict[str, Any]:
    """Takes the `CASE` of a script that a mismatch left, and judges the files as they are now on those inputs."""
    result, found = results.outline("") | {"status": "passed_untimed"}, list[Diagnostic]()
    with results.collecting(found, Path()):
        source, candidate, options, inputs = _read(case)
        result["source"] = str(source)
        if candidate:
            sample, manner = inputs
            job = jobs.job_for(scanning.read(source), scanning.read(candidate), options)
            with bench_for(job) as bench:
                reference = bench.reference()
                reference.adopt(sample)
                bench.cases(job, reference).check(sample.sizing, sample.theme, manner)
        else:
            draft = convert(source, options.source, options.target, arch=options.arch)
            name = inputs.program.route[-1] if inputs.program else inputs.kernel
            result["diagnostics"] = judging.judge(source, draft, options, recorded={name: [inputs]})["diagnostics"]
    return results.concluded(result, found)


def _read(case: dict[str, Any]) -> tuple[Path, Path | None, Options, Any]:
    try:
        if case["format"] > mismatches.FORMAT:
            raise ValueError(f"it has format {case['format']}, and this release reads up to {mismatches.FORMAT}")
        candidate = Path(case["candidate"]) if case["candidate"] else None
        inputs = mismatches.decoded(case["inputs"])
        is_right_kind = list(map(type, inputs)) == [Sample, Manner] if candidate else type(inputs) is Case
        if not is_right_kind:
            raise ValueError("its inputs are of the wrong kind")
        return Path(case["source"]), candidate, Options(**case["options"], min_speed=0).check(), inputs
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, zlib.error) as error:
        raise refuse("T004", f"the case cannot be read: {error!r}") from None
