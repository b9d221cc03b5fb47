"""Tells a broken toolchain from a broken kernel, by compiling one that cannot be wrong."""

import contextlib

from translate.core.diagnostics import Diagnostic
from translate.core.failure import Failure
from translate.core.languages import LANGUAGES
from translate.core.resources import rules
from translate.gate import in_worker
from translate.workers import remote
from translate.workers.worker import Worker


def problem(language: str, arch: str, on_gpu: bool = False, device: str | None = None) -> str:
    """What the compiler said if it cannot build the simplest kernel, or "". With `on_gpu`, that is run too."""
    with contextlib.closing(Worker(module="translate.gate.trial_kernels", device=device)) as worker:
        try:
            return remote.call(worker, in_worker.toolchain_problem, language, arch, on_gpu)
        except Failure as failure:
            return failure.message


def diagnostic(language: str, message: str) -> Diagnostic:
    text = f"{LANGUAGES[language].title} cannot build even the simplest kernel here: {message}"
    return Diagnostic("E301", text, None, rules("toolkits")["broken"][language])
