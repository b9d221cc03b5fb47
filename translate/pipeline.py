"""One file, from its path to a checked translation on disk."""

import difflib
import math
import os
import re
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from translate import output
from translate.convert import BACK_ENDS, FRONT_ENDS, SUPPORT_BEGINS, SUPPORT_ENDS, Draft, convert
from translate.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.resources import rules

if TYPE_CHECKING:
    from translate.gate.job import Job, Verdict

SCHEMA = 1
_STATUS = {1: "refused", 2: "usage_error", 3: "environment_error", 4: "internal_error"}
_TITLES = {"cutile": "cuTile", "triton": "Triton"}


def translate_file(
    path: str | os.PathLike[str],
    *,
    source: str = "cutile",
    target: str = "triton",
    output: str | os.PathLike[str] | None = None,
    examples: Sequence[str] = (),
    arch: str | None = None,
    require_gpu: bool = False,
    min_speed: float = 0.8,
    tolerance: float = 0.0,
    draft: bool = False,
    diff: bool = False,
    overwrite: bool = False,
    progress: Callable[[str, str], None] | None = None,
) -> dict[str, Any]:
    """Translates one file, and returns what `--json` prints. A refusal is a result, and raises nothing.

    `progress` is called with the name of a stage and a detail. docs/reference.md describes the rest.
    """
    file = Path(path)
    result: dict[str, Any] = {"schema": SCHEMA, "status": "", "exit_code": 0, "source": str(file), "output": None}
    result |= {"direction": f"{source}-to-{target}", "checked": None, "kernels": [], "text": None, "diff": None}
    options = {"examples": (examples,) if isinstance(examples, str) else tuple(examples), "arch": arch}
    options |= {"require_gpu": require_gpu, "min_speed": min_speed, "tolerance": tolerance}  # type: ignore[dict-item]
    found: list[Diagnostic] = []
    try:
        _check_options(file, source, target, options)
        destination = Path(output) if output else file.with_name(f"{file.stem}_{target}.py")
        run = _Translation(file, source, target, destination, progress or (lambda stage, detail: None), result, found)
        run.draft(diff) if draft else run.checked(options, diff, overwrite)
    except Refusal as refusal:
        found += refusal.diagnostics
    except RecursionError:
        found.append(Diagnostic("T103", "the code is nested too deeply to translate", Location(str(file))))
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"{type(error).__name__}: {str(error).strip()[-1500:]} ({Path(where.filename).name}:{where.lineno})"
        found.append(Diagnostic("E401", f"tile-translate has a bug: {detail}", Location(str(file))))
    result["diagnostics"] = [each.to_json() for each in dict.fromkeys(found)]
    result["exit_code"] = max((each.exit_status for each in found), default=0)
    result["status"] = _STATUS.get(result["exit_code"], result["status"])
    return result


def _check_options(file: Path, source: str, target: str, options: dict[str, Any]) -> None:
    if source not in FRONT_ENDS or target not in BACK_ENDS:
        raise refuse("T004", f"{source}-to-{target} is not a direction that can be translated")
    if file.is_dir():
        raise refuse("T001", "this is a folder, and one file is translated at a time", Location(str(file)))
    if options["arch"] not in (None, *rules("architectures")):
        raise refuse("T004", f"--arch takes one of {', '.join(rules('architectures'))}")
    if not (0 <= options["min_speed"] < math.inf and 0 <= options["tolerance"] < 1):
        raise refuse("T004", "--min-speed must be 0 or more, and --tolerance at least 0 and under 1")
    for expression in options["examples"]:
        try:
            compile(expression, "--example", "eval")
        except (SyntaxError, ValueError) as error:
            raise refuse("T004", f"--example {expression!r} is not a Python expression: {error}") from None


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def job_for(file: Path, source: str, target: str, draft: Draft, copy: Path, **options: Any) -> "Job":
    """The gate's job for a draft, which is written to `copy` because compilers read kernels from files."""
    from translate.gate.job import Job
    from translate.gate.loading import Subject

    copy.write_bytes(draft.text.encode(draft.encoding))
    names, lines = tuple(kernel.name for kernel in draft.kernels), _lines(draft.text)
    support = range(lines.index(SUPPORT_BEGINS) + 1, lines.index(SUPPORT_ENDS) + 1)
    subjects = Subject(source, file.resolve(), file, names), Subject(target, copy, file, names)
    return Job(*subjects, draft.kernels, _lines(draft.source_text), lines, "draft", support, **options)


class _Translation:
    def __init__(
        self,
        file: Path,
        source: str,
        target: str,
        destination: Path,
        progress: Callable[[str, str], None],
        result: dict[str, Any],
        found: list[Diagnostic],
    ) -> None:
        self.file, self.source, self.target, self.destination = file, source, target, destination
        self.progress, self.result, self.found = progress, result, found

    def _convert(self) -> Draft:
        self.progress("convert", self.file.name)
        moves = self.destination.resolve().parent != self.file.resolve().parent
        draft = convert(self.file, self.source, self.target, absolute_imports=moves)
        self.found += draft.warnings
        return draft

    def _finish(self, draft: Draft, note: str, diff: bool) -> str:
        origin = f"Translated from {self.file.name} ({_TITLES[self.source]}) by tile-translate."
        text = output.with_header(draft.text, [origin, *note.split("\n")], draft.newline)
        if diff:
            names = str(self.file), str(self.destination)
            lines = difflib.unified_diff(_lines(draft.source_text), _lines(text), *names, lineterm="")
            self.result["diff"] = "\n".join(lines) + "\n"
        return text

    def draft(self, diff: bool) -> None:
        text = self._finish(self._convert(), "UNVERIFIED DRAFT: nothing was compiled, run or timed.", diff)
        self.result |= {"status": "draft", "text": text}

    def checked(self, options: dict[str, Any], diff: bool, overwrite: bool) -> None:
        from translate.gate.check import check

        output.check_destination(self.destination, self.file, overwrite)
        draft = self._convert()
        with tempfile.TemporaryDirectory(prefix="translate-") as folder:
            # With as many lines of header as --draft prints, so that messages can point into that.
            marked = output.with_header(draft.text, ["", ""], draft.newline)
            subject = replace(draft, text=marked)
            verdict = check(
                job_for(
                    self.file,
                    self.source,
                    self.target,
                    subject,
                    Path(folder) / "draft.py",
                    progress=self.progress,
                    **options,
                )
            )
        self.found += [*verdict.diagnostics, *(each for kernel in verdict.kernels for each in kernel.diagnostics)]
        self.result |= _report(verdict, options["tolerance"])
        if any(each.exit_status for each in self.found):
            return
        if not str(self.destination.resolve()).isascii():
            self.found.append(Diagnostic("W405", "the output's path is not ASCII", Location(str(self.destination))))
        text = self._finish(draft, _summary(verdict, options), diff)
        output.write(self.destination, text.encode(draft.encoding), self.file.stat().st_mode & 0o777 | 0o200, overwrite)
        is_timed = all(kernel.timing for kernel in verdict.kernels)
        self.result |= {"status": "passed" if is_timed else "passed_untimed", "output": str(self.destination)}


def _report(verdict: "Verdict", tolerance: float) -> dict[str, Any]:
    checked = {"arch": verdict.arch, "gpu": verdict.gpu, "source_ran_on_gpu": verdict.source_ran_on_gpu}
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
        }
        for kernel in verdict.kernels
    ]
    return {"checked": checked | {"host_code_run": verdict.host_code_run, "tolerance": tolerance}, "kernels": kernels}


def _summary(verdict: "Verdict", options: dict[str, Any]) -> str:
    """What was checked, and what was not."""
    kernels = verdict.kernels
    where = f"in simulators, and compiled for {verdict.arch}"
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
    notes = [timed, "Host code run by --example." if verdict.host_code_run else "Host code not run."]
    notes += [f"Tolerance loosened to {options['tolerance']:g}."] * bool(options["tolerance"])
    notes += [f"Minimum speed {options['min_speed']:g}."] * (options["min_speed"] < 0.8)
    return f"Checked: {sum(kernel.cases for kernel in kernels)} cases {where}.\n{' '.join(notes)}"
