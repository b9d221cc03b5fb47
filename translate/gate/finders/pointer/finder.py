"""Finds cases for a kernel of a Triton source, until they cover it and its translation."""

from collections.abc import Iterator
from typing import Any

from translate.gate import in_worker, policy
from translate.gate.finders.kernel.finder import KernelFinder
from translate.gate.finders.launches import LaunchFinder
from translate.gate.finders.pointer.recipes import PATTERNS
from translate.gate.job import Job
from translate.gate.observation import Trial
from translate.gate.pool import Sides, WorkerPool
from translate.gate.toolkits import modules_for
from translate.workers import remote
from translate.workers.worker import Answer

_TRIES_TO_ALIAS = 2


class PointerFinder(KernelFinder):
    policy = policy.POINTERS
    patterns, max_attempts, max_pursuits, works_ahead = len(PATTERNS), 36, 24, False
    sides: Sides["in_worker.PointerSource", "in_worker.LaunchSide"]

    @staticmethod
    def modules(job: Job) -> str:
        return f"translate.gate.finders.pointer.source {modules_for(job.target.language)}"

    @staticmethod
    def load(pool: WorkerPool, is_source: bool, on_gpu: bool) -> Answer[Any]:
        if on_gpu or not is_source:
            return KernelFinder.load(pool, is_source, on_gpu)
        job = pool.job
        return remote.create(
            pool.start(True), in_worker.PointerSource, job.source, pool.verdict.arch, bool(job.examples)
        )

    def trials(self) -> Iterator[Trial]:
        self.coverage.dead = {("compile-time branch", line) for line in self.sides.source.dead_lines(self.facts)}
        yield from super().trials()

    def probes(self) -> Iterator[Trial]:
        yield from LaunchFinder.probes(self)
        for case in self._plain_cases[:_TRIES_TO_ALIAS]:
            if trial := self.sides.source.aliased(self._hints, case):
                yield trial
                return

    @staticmethod
    def conclude_file(pool: WorkerPool) -> None:
        pool.verdict.unchecked.append("Offsets past 2^31 checked only through strides.")
