"""Tells a broken toolchain from a broken kernel, by compiling one that cannot be wrong."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.core.languages import LANGUAGES
from translate.core.resources import rules
from translate.gate.job import Job, Verdict
from translate.workers.worker import Worker

_NAMES_A_TOOL = re.compile(r"nvcc|ptxas|tileiras|Return code|[Cc]ompiler|Command '")


def problem(language: str, arch: str, on_gpu: bool = False, device: str | None = None) -> str:
    """What the compiler said if it cannot build the simplest kernel, or "". With `on_gpu`, that is run too."""
    with contextlib.closing(Worker(module="translate.gate.trial_kernels", device=device)) as worker:
        try:
            return worker.call("problem", language, arch, on_gpu)
        except Failure as failure:
            return failure.message


def diagnostic(language: str, message: str) -> Diagnostic:
    text = f"{LANGUAGES[language].title} cannot build even the simplest kernel here: {message}"
    return Diagnostic("E301", text, None, rules("toolkits")["broken"][language])


@contextlib.contextmanager
def suspected(job: Job, verdict: Verdict) -> Iterator[None]:
    """Where its body blames a kernel, by raising or in the verdict, this first asks whether the toolchain works."""
    try:
        yield
    except Refusal as refusal:
        _refuse_if_broken(job, verdict, refusal.diagnostics)
        raise
    _refuse_if_broken(job, verdict, [each for kernel in verdict.kernels for each in kernel.diagnostics])


def _refuse_if_broken(job: Job, verdict: Verdict, found: Sequence[Diagnostic]) -> None:
    suspects = set()
    for each in found:
        names_a_tool = _NAMES_A_TOOL.search(each.message)
        if each.code == "G201" or (each.code == "G202" and names_a_tool):
            suspects.add((job.target.language, bool(verdict.gpu)))
        elif each.code == "G205" and names_a_tool:
            suspects.add((job.source.language, False))
    compiled = rules("architectures")[verdict.arch].get("targets", rules("toolkits")["broken"])
    for language, on_gpu in sorted(suspects):
        if language in compiled and (message := problem(language, verdict.arch, on_gpu, job.device)):
            raise Refusal(diagnostic(language, message)) from None
