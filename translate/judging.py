"""Puts one draft through the gate, and says what was checked."""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from translate import output, results
from translate.convert import Draft, support_in
from translate.diagnostics import Diagnostic
from translate.options import Options
from translate.python_files import lines_of
from translate.resources import rules

if TYPE_CHECKING:
    from translate.gate.job import Job, Verdict

_MACHINE_CODE = "machine code"


def origin_line(file: Path, source: str) -> str:
    return f"Translated from {file.name} ({rules(source)['title']}) by tile-translate."


def job_for(
    file: Path, source: str, target: str, draft: Draft, copy: Path, roots: tuple[Path, ...] = (), **options: Any
) -> "Job":
    """The gate's job for a draft, which is written to `copy` because compilers read kernels from files."""
    from translate.gate.job import Job
    from translate.workers.loading import Subject

    copy.write_bytes(draft.text.encode(draft.encoding))
    names, lines = tuple(kernel.name for kernel in draft.kernels), lines_of(draft.text)
    subjects = Subject(source, file.resolve(), file, names, roots), Subject(target, copy, file, names, roots, source)
    return Job(*subjects, draft.kernels, lines_of(draft.source_text), lines, "draft", support_in(lines), **options)


def judge(file: Path, draft: Draft, options: Options, dump: Path | None = None, **extra: Any) -> results.Json:
    """`checked`, `kernels` and `diagnostics` as the JSON has them, and the `summary` for a header."""
    from translate.gate.check import check

    found: list[Diagnostic] = []
    answer: results.Json = {"checked": None, "kernels": [], "summary": []}
    settings = {name: getattr(options, name) for name in ("arch", "require_gpu", "min_speed", "tolerance", "timeout")}
    with results.collecting(found, file), tempfile.TemporaryDirectory(prefix="translate-") as folder:
        # With as many lines of header as --draft prints, so that messages can point into that.
        marked = replace(draft, text=output.with_header(draft.text, ["", ""], draft.newline))
        settings |= extra | {"examples": tuple(options.examples), "backward": options.backward}
        settings |= {"is_tf32": options.precision == "tf32"}
        job = job_for(file, options.source, options.target, marked, Path(folder, "draft.py"), **settings)
        verdict = check(replace(job, target=replace(job.target, dump=dump)))
        found += [*verdict.diagnostics, *(each for kernel in verdict.kernels for each in kernel.diagnostics)]
        answer = report(verdict, options) | {"summary": summary(verdict, options)}
        if job.saves_mismatch:
            answer["mismatch"] = next((kernel.mismatch for kernel in verdict.kernels if kernel.mismatch), None)
    return answer | {"diagnostics": results.as_json(found)}


def status_of(kernels: list[results.Json]) -> str:
    return "passed" if all(kernel["timing"] for kernel in kernels) else "passed_untimed"


def _compiled_to(verdict: "Verdict", options: Options) -> str:
    return rules("architectures")[verdict.arch].get("targets", {}).get(options.target, _MACHINE_CODE)


def report(verdict: "Verdict", options: Options) -> dict[str, Any]:
    checked: dict[str, Any] = {"arch": verdict.arch, "gpu": verdict.gpu, "source_ran_on_gpu": verdict.source_ran_on_gpu}
    kernels = [
        {
            "name": kernel.name,
            "line": kernel.line,
            "passed": not any(each.exit_status for each in kernel.diagnostics),
            **{
                name: getattr(kernel, name)
                for name in ("cases", "example_cases", "gpu_cases", "simulator_disagreements")
            },
            "timing": kernel.timing and asdict(kernel.timing) | {"speed": kernel.timing.speed},
            "not_timed": kernel.untimed or None,
            "errors": kernel.errors,
        }
        for kernel in verdict.kernels
    ]
    checked |= {"compiled_to": _compiled_to(verdict, options), "host_code_run": verdict.host_code_run}
    checked |= {"notes": verdict.notes}
    return {"checked": checked | {"tolerance": options.tolerance}, "kernels": kernels}


def summary(verdict: "Verdict", options: Options) -> list[str]:
    """What was checked, and what was not."""
    kernels = verdict.kernels
    where = f"in simulators, and compiled for {verdict.arch}"
    if (stage := _compiled_to(verdict, options)) != _MACHINE_CODE:
        where = f"in simulators, and lowered to {stage} for {verdict.arch}, which was not compiled"
    if verdict.gpu:
        source = "" if verdict.source_ran_on_gpu else " (the source in a simulator)"
        where = f"in simulators, and {sum(kernel.gpu_cases for kernel in kernels)} on {verdict.gpu}{source}"
    speeds = sorted(kernel.timing.speed for kernel in kernels if kernel.timing)
    timed = "Not timed."
    if speeds:
        span = f"{speeds[0]:.2f}x" + f" to {speeds[-1]:.2f}x" * (len(speeds) > 1)
        timed = f"Speed: {span} of the source." + f" Not timed: {len(kernels) - len(speeds)} of the kernels." * (
            len(speeds) < len(kernels)
        )
    notes = [
        timed,
        *(verdict.notes or ["Host code run by --example." if verdict.host_code_run else "Host code not run."]),
    ]
    notes += ["Uses TF32."] * (options.precision == "tf32")
    notes += [f"Tolerance loosened to {options.tolerance:g}."] * bool(options.tolerance)
    notes += [f"Minimum speed {options.min_speed:g}."] * (options.min_speed < 0.8)
    real = sum(kernel.example_cases for kernel in kernels)
    notes += [f"Real launches among the cases: {real}."] * bool(options.run and real)
    return [f"Checked: {sum(kernel.cases for kernel in kernels)} cases {where}.", " ".join(notes)]
