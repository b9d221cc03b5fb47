"""Starts the workers of one check, and ends them all."""

import contextlib
from dataclasses import dataclass
from typing import Generic, TypeVar

from translate.core.diagnostics import Refusal
from translate.core.resources import rules
from translate.gate import environment, in_worker, toolchain
from translate.gate.job import Job
from translate.workers.sandbox import Rights
from translate.workers.worker import Worker

Source = TypeVar("Source")
Target = TypeVar("Target", bound="in_worker.Side")
_NO_DEVICE = ""


@dataclass
class Sides(Generic[Source, Target]):
    """What one unit's check runs on. The first two are simulated, and the others are on a GPU."""

    source: Source
    target: Target
    real_source: Target | None = None
    real_target: Target | None = None


class WorkerPool:
    def __init__(self, job: Job, modules: str) -> None:
        """`modules` are those that every worker has loaded as it starts."""
        toolchain.require(job.source.language, job.target.language)
        self.job, self._modules = job, modules
        self.verdict = environment.find(job.arch, job.require_gpu, job.device)
        self._workers: list[Worker] = []

    def start(
        self, is_source: bool, on_gpu: bool = False, timeout: float | None = None, rights: Rights | None = None
    ) -> Worker:
        device = self.job.device if on_gpu else _NO_DEVICE
        worker = Worker(timeout or self.job.timeout, self._modules, device, rights or self.job.rights, is_source)
        self._workers.append(worker)
        return worker

    def close(self) -> None:
        with contextlib.ExitStack() as cleanup:
            for worker in self._workers:
                cleanup.callback(worker.close)

    def note_what_ran(self, job: Job) -> None:
        """`job` may have a copy of the file as its target."""
        files = {file for worker in self._workers for file in worker.top_levels_run}
        self.verdict.top_levels_run = sorted({job.source.path if file == job.target.path else file for file in files})
        self.verdict.is_confined = all(worker.is_confined for worker in self._workers)

    def refuse_broken_toolchain(self) -> None:
        """Before a file is blamed for what a compiler may have done, that gets a kernel that cannot be wrong."""
        arch = self.verdict.arch
        compiled = rules("architectures")[arch].get("targets", rules("toolkits")["broken"])
        for language, on_gpu in sorted(set(map(self._toolchain_of, filter(_may_have_met_a_compiler, self._workers)))):
            if language in compiled and (message := toolchain.problem(language, arch, on_gpu, self.job.device)):
                raise Refusal(toolchain.diagnostic(language, message)) from None

    def _toolchain_of(self, worker: Worker) -> tuple[str, bool]:
        if worker.is_source:
            return self.job.source.language, False
        return self.job.target.language, bool(self.verdict.gpu)


def _may_have_met_a_compiler(worker: Worker) -> bool:
    """Whether its latest call failed in a way that a broken compiler could explain."""
    kind = worker.failure and worker.failure.kind
    runs_compilers = worker.device != _NO_DEVICE or not worker.is_source
    return kind == "rejected" or (kind in ("load", "example") and runs_compilers)
