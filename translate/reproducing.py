"""Runs the case of a saved mismatch again."""

from pathlib import Path
from typing import Any

from translate import judging, mismatches, results, scanning, verifying
from translate.convert import convert
from translate.diagnostics import Diagnostic, refuse
from translate.gate.ports.check import bench_for
from translate.options import Options


def reproduce(case: dict[str, Any]) -> dict[str, Any]:
    """Takes the `CASE` of a script that a mismatch left, and judges the files as they are now on those inputs."""
    source, found = Path(str(case.get("source"))), list[Diagnostic]()
    result = results.outline(source) | {"status": "passed_untimed"}
    with results.collecting(found, source):
        try:
            if case["format"] > mismatches.FORMAT:
                raise ValueError(f"it has format {case['format']}, and this release reads up to {mismatches.FORMAT}")
            options, inputs, candidate = (
                Options(**case["options"], min_speed=0),
                mismatches.decoded(case["inputs"]),
                case["candidate"],
            )
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise refuse("T004", f"the case cannot be read: {error!r}") from None
        if candidate:
            job = verifying.job_for(scanning.read(source), scanning.read(Path(candidate)), options)
            with bench_for(job) as bench:
                (reference := bench.reference()).adopt(inputs[0])
                bench.cases(job, reference).check(inputs[0].sizing, inputs[0].theme, inputs[1])
        else:
            draft = convert(source, options.source, options.target, arch=options.arch)
            name = inputs.program.route[-1] if inputs.program else inputs.kernel
            result["diagnostics"] = judging.judge(source, draft, options, recorded={name: [inputs]})["diagnostics"]
    return results.concluded(result, found)
