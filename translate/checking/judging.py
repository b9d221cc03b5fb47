"""Puts one draft through the gate, and says what was checked."""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from translate.compiler.convert import Draft
from translate.core import results
from translate.core.assumptions import FINITE, Assumptions
from translate.core.diagnostics import Diagnostic
from translate.core.languages import LANGUAGES
from translate.core.options import Options
from translate.source import output, winners
from translate.source.emitted import support_in
from translate.source.python_files import lines_of

if TYPE_CHECKING:
    from translate.gate.job import Job, Verdict

NOT_RUN, NOT_CHECKED = "Host code not run.", "Host code not checked."
_MACHINE_CODE = "machine code"
_FILES_NAMED = 5


def origin_line(file: Path, source: str) -> str:
    return f"Translated from {file.name} ({LANGUAGES[source].title}) by tile-translate."


def job_for(
    file: Path, source: str, target: str, draft: Draft, copy: Path, roots: tuple[Path, ...] = (), **options: Any
) -> "Job":
    """The gate's job for a draft, which is written to `copy` because compilers read kernels from files."""
    from translate.gate.job import Job
    from translate.workers.loading import Subject

    copy.write_bytes(draft.text.encode(draft.encoding))
    names = tuple(kernel.name for kernel in draft.kernels)
    lines = lines_of(draft.text)
    return Job(
        Subject(source, file.resolve(), file, names, roots),
        Subject(target, copy, file, names, roots, source),
        draft.kernels,
        lines_of(draft.source_text),
        lines,
        "draft",
        support_in(lines),
        **options,
    )


def job_options(options: Options) -> dict[str, Any]:
    """The fields of a `Job` that the user's options decide."""
    return {
        "examples": tuple(options.examples),
        "has_run": bool(options.run),
        "arch": options.arch,
        "require_gpu": options.require_gpu,
        "min_speed": options.min_speed,
        "tolerance": options.tolerance,
        "assumptions": Assumptions(tuple(options.assume)),
        "timeout": options.timeout,
        "backward": options.backward,
        "is_tf32": options.precision == "tf32",
    }


def judge(file: Path, draft: Draft, options: Options, dump: Path | None = None, **extra: Any) -> results.Json:
    """Returns `checked`, `kernels` and `diagnostics` as the JSON has them, a header's `summary`, and the `winners`.

    `refusals` lists the line and the first error of each kernel that failed. With --emit-tests, `tests` has each one's.
    `extra` sets further fields of the job. With `saves_mismatch`, the answer also has the first `mismatch`.
    """
    from translate.checking.sample_choice import tests_of
    from translate.gate.checker import check

    found: list[Diagnostic] = []
    answer: results.Json = {"checked": None, "kernels": [], "summary": [], "refusals": [], "tests": [], "winners": {}}
    with results.collecting(found, file), tempfile.TemporaryDirectory(prefix="translate-") as folder:
        # With as many lines of header as --draft prints, so that messages can point into that.
        marked = replace(draft, text=output.with_header(draft.text, ["", ""], draft.newline))
        settings: dict[str, Any] = job_options(options) | {"keeps_samples": options.emit_tests} | extra
        job = job_for(file, options.source, options.target, marked, Path(folder, "draft.py"), **settings)
        verdict = check(replace(job, target=replace(job.target, dump=dump)))
        found += [*verdict.diagnostics, *(each for kernel in verdict.kernels for each in kernel.diagnostics)]
        answer = report(verdict, options) | {"summary": summary(verdict, options)}
        answer["winners"] = winners_of(verdict)
        answer["refusals"] = _refusals(verdict)
        if job.keeps_samples:
            pairs = zip(draft.kernels, verdict.kernels, strict=True)
            answer["tests"] = [tests_of(facts, found, draft.text) for facts, found in pairs]
        if job.saves_mismatch:
            answer["mismatch"] = next((kernel.mismatch for kernel in verdict.kernels if kernel.mismatch), None)
    return answer | {"diagnostics": results.as_json(found)}


def _refusals(verdict: "Verdict") -> list[results.Json]:
    errors = {kernel.line: [each for each in kernel.diagnostics if each.exit_status] for kernel in verdict.kernels}
    return [{"line": line, "error": found[0].to_json()} for line, found in errors.items() if found]


def winners_of(verdict: "Verdict") -> winners.Winners:
    """What the target's tuning found at real sizes on a GPU."""
    return winners.merged(verdict.winners, *(kernel.winners for kernel in verdict.kernels))


def status_of(kernels: list[results.Json]) -> str:
    return "passed" if all(kernel["timing"] for kernel in kernels) else "passed_untimed"


def _compiled_to(verdict: "Verdict", options: Options) -> str:
    """How far this architecture's compiler could be run."""
    from translate.gate import toolchain

    return _MACHINE_CODE if verdict.gpu else toolchain.compiled_to(verdict.arch, options.target)


def report(verdict: "Verdict", options: Options) -> results.Json:
    """`checked` and `kernels`, as the JSON has them."""
    checked = {
        "arch": verdict.arch,
        "gpu": verdict.gpu,
        "source_ran_on_gpu": verdict.source_ran_on_gpu,
        "compiled_to": _compiled_to(verdict, options),
        "host_code_run": verdict.host_code_run,
        "top_levels_run": [str(file) for file in verdict.top_levels_run],
        "sandboxed": verdict.is_confined,
        "what_ran": what_ran(verdict, options),
        "notes": verdict.notes,
        "tolerance": options.tolerance,
        "assume": list(options.assume),
    }
    kernels = [
        {
            "name": kernel.name,
            "line": kernel.line,
            "passed": not any(each.exit_status for each in kernel.diagnostics),
            "cached": kernel.is_cached,
            "cases": kernel.cases,
            "example_cases": kernel.example_cases,
            "gpu_cases": kernel.gpu_cases,
            "simulator_disagreements": kernel.simulator_disagreements,
            "timing": asdict(kernel.timing) | {"speed": kernel.timing.speed} if kernel.timing else None,
            "not_timed": kernel.untimed or None,
            "errors": kernel.errors,
        }
        for kernel in verdict.kernels
    ]
    return {"checked": checked, "kernels": kernels}


def summary(verdict: "Verdict", options: Options) -> list[str]:
    """Two lines for a header: what was checked, and what was not."""
    notes = [_speed_note(verdict), *(verdict.notes or [_host_note(verdict, options)])]
    if options.precision == "tf32":
        notes.append("Uses TF32.")
    if options.tolerance:
        notes.append(f"Tolerance loosened to {options.tolerance:g}.")
    if options.assume:
        unchecked = " No call is checked for `finite`." if FINITE in options.assume else ""
        notes.append(f"Assumed: {'; '.join(options.assume)}.{unchecked}")
    if options.min_speed < Options.min_speed:
        notes.append(f"Minimum speed {options.min_speed:g}.")
    real_launches = sum(kernel.example_cases for kernel in verdict.kernels)
    if options.run and real_launches:
        notes.append(f"Real launches among the cases: {real_launches}.")
    notes += [*verdict.unchecked, *_top_level_notes(verdict)]
    cases = sum(kernel.cases for kernel in verdict.kernels)
    return [f"Checked: {cases} cases in simulators, and {_beyond_simulators(verdict, options)}.", " ".join(notes)]


def what_ran(verdict: "Verdict", options: Options) -> str:
    """Which of the user's code ran, beside the kernels."""
    return " ".join([_host_note(verdict, options), *_top_level_notes(verdict)])


def _host_note(verdict: "Verdict", options: Options) -> str:
    if verdict.host_calls:
        calls = "1 call makes" if verdict.host_calls == 1 else f"{verdict.host_calls} calls make"
        return f"Host code run: {calls} the same launches."
    if verdict.host_code_run:
        return "Host code run by --example." if options.examples else "Host code run."
    if options.run:
        return "Only the source's host code run, by --run."
    return NOT_CHECKED if options.examples or verdict.top_levels_run or verdict.host_code_tried else NOT_RUN


def _top_level_notes(verdict: "Verdict") -> list[str]:
    names = sorted({file.name for file in verdict.top_levels_run})
    listed = ", ".join(names[:_FILES_NAMED])
    if len(names) > _FILES_NAMED:
        listed += f" and {len(names) - _FILES_NAMED} more"
    if verdict.is_confined:
        return [f"Run in a sandbox: top-level code of {listed}."] if names else []
    return [f"Run with no sandbox: the needed {f'constants of {listed}' if names else 'definitions alone'}."]


def _beyond_simulators(verdict: "Verdict", options: Options) -> str:
    if verdict.gpu:
        source = "" if verdict.source_ran_on_gpu else " (the source in a simulator)"
        return f"{sum(kernel.gpu_cases for kernel in verdict.kernels)} on {verdict.gpu}{source}"
    stage = _compiled_to(verdict, options)
    if stage == _MACHINE_CODE:
        return f"compiled for {verdict.arch}"
    return f"lowered to {stage} for {verdict.arch}, which was not compiled"


def _speed_note(verdict: "Verdict") -> str:
    speeds = sorted(kernel.timing.speed for kernel in verdict.kernels if kernel.timing)
    if not speeds:
        return "Not timed."
    span = f"{speeds[0]:.2f}x to {speeds[-1]:.2f}x" if len(speeds) > 1 else f"{speeds[0]:.2f}x"
    note = f"Speed: {span} of the source."
    if untimed := len(verdict.kernels) - len(speeds):
        note += f" Not timed: {untimed} of the kernels."
    return note
