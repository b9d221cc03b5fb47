"""The way into the gate, for `translate`, `verify`, `tune` and `profile`."""

import contextlib
import os
import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from translate.core.diagnostics import Refusal
from translate.core.facts import KernelFacts
from translate.gate import example_runs, speed, validation
from translate.gate.finders.base import AnyFinder
from translate.gate.finders.factory.finder import FactoryFinder
from translate.gate.finders.function.candidate import CandidateFinder
from translate.gate.finders.function.finder import FunctionFinder
from translate.gate.finders.function.from_torch import FromTorchFinder
from translate.gate.finders.function.reference import Reference
from translate.gate.finders.kernel.finder import KernelFinder
from translate.gate.finders.launches import LaunchFinder
from translate.gate.finders.pointer.finder import PointerFinder
from translate.gate.job import Job, KernelVerdict, Verdict
from translate.gate.pool import Sides, WorkerPool
from translate.gate.verdict_cache import VerdictCache


def check(job: Job) -> Verdict:
    with workers_for(job) as pool:
        job.progress("compile", "loading both files")
        if kind := launch_finder_for(job):
            _check_file(pool, kind)
        elif job.is_translation:
            builds_ahead = not pool.verdict.gpu and len(os.sched_getaffinity(0)) > 1
            pool.verdict.kernels = [judge(FromTorchFinder(pool, job, Reference(pool), builds_ahead=builds_ahead))]
        else:
            pool.verdict.kernels = [judge(CandidateFinder(pool, job, Reference(pool)))]
        return pool.verdict


def launch_finder_for(job: Job) -> type[LaunchFinder[Any]] | None:
    """A translation of kernels is checked kernel by kernel. Any other pair of files is checked by whole calls."""
    if not job.is_translation or job.source.language == "torch":
        return None
    if job.source.language == "triton":
        return PointerFinder
    return FactoryFinder if any(facts.route for facts in job.kernels) else KernelFinder


def function_finder_for(job: Job) -> type[FunctionFinder]:
    return FromTorchFinder if job.is_translation else CandidateFinder


@contextlib.contextmanager
def workers_for(job: Job) -> Iterator[WorkerPool]:
    """Where its body blames a file, by raising or in the verdict, this first asks whether the toolchain works."""
    kind = launch_finder_for(job) or FunctionFinder
    with contextlib.closing(WorkerPool(job, kind.modules(job))) as pool:
        try:
            with job.explaining():
                yield pool
        except Refusal:
            pool.refuse_broken_toolchain()
            raise
        if _has_errors(pool.verdict):
            pool.refuse_broken_toolchain()


def judge(finder: AnyFinder) -> KernelVerdict:
    """Takes one unit through validation and the benchmark."""
    job = finder.job
    try:
        job.progress("validate", finder.facts.name)
        validation.validate(finder)
        job.progress("benchmark", finder.facts.name)
        speed.benchmark(finder)
        finder.conclude()
    except Refusal as refusal:
        finder.verdict.diagnostics += refusal.diagnostics
    finder.pool.note_what_ran(job)
    return finder.verdict


def _has_errors(verdict: Verdict) -> bool:
    return any(each.exit_status for kernel in verdict.kernels for each in kernel.diagnostics)


def _check_file(pool: WorkerPool, kind: type[LaunchFinder[Any]]) -> None:
    verdict = pool.verdict
    cache = VerdictCache(pool.job, verdict)
    if earlier := cache.recall_file():
        verdict.kernels, verdict.source_ran_on_gpu = earlier, bool(verdict.gpu)
    else:
        _check_kernels(pool, kind, cache)
        cache.remember_file(verdict)
    kind.conclude_file(pool)


def _check_kernels(pool: WorkerPool, kind: type[LaunchFinder[Any]], cache: VerdictCache) -> None:
    job, verdict = pool.job, pool.verdict
    count = _at_once(job, bool(verdict.gpu))
    idle: queue.Queue[Sides[Any, Any]] = queue.Queue()
    threads = ThreadPoolExecutor(count)

    def check_kernel(facts: KernelFacts) -> KernelVerdict:
        sides = idle.get()
        try:
            finder = kind(pool, job, facts, sides)
            key = cache.key_of(facts, job.seeds.get(facts.location.line), finder.real_calls())
            if earlier := cache.recall(key, facts):
                return earlier
            cache.remember(key, judge(finder))
            if facts is not job.kernels[-1] and finder.stop_if_spoilt():
                sides = kind.start(pool)
            return finder.verdict
        finally:
            idle.put(sides)

    try:
        started = list(threads.map(lambda _: kind.start(pool), range(count)))
        for sides in started:
            idle.put(sides)
        runs = _run_examples(pool, started[0])
        job = kind.with_real_calls(pool, started[0])
        cache.note_loading(started[0].source.surroundings(), verdict.source_ran_on_gpu)
        job.progress("check", f"0/{len(job.kernels)}")
        for done, found in enumerate(threads.map(check_kernel, job.kernels), 1):
            verdict.kernels.append(found)
            job.progress("check", f"{done}/{len(job.kernels)} {found.name}")
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    if not _has_errors(verdict):
        looseness = max((kernel.looseness for kernel in verdict.kernels), default=0.0)
        verdict.diagnostics += example_runs.differences(job, runs, looseness)
    pool.note_what_ran(job)


def _at_once(job: Job, has_gpu: bool) -> int:
    if job.examples:  # their launches are kept by the workers that ran them
        return 1
    # A check's two simulated sides often wait for each other. Two more on a GPU keep another core busy.
    by_cores = len(os.sched_getaffinity(0)) // (2 if has_gpu else 1)
    return max(min(len(job.kernels), by_cores, job.at_once), 1)


def _run_examples(pool: WorkerPool, sides: Sides[Any, Any]) -> list[example_runs.ExampleRun]:
    if not pool.job.examples:
        return []
    real = (sides.real_source, sides.real_target) if sides.real_source and sides.real_target else None
    runs = example_runs.run(pool.job, (sides.source, sides.target), real)
    if sides.real_target:
        pool.verdict.winners = sides.real_target.winners()
    # An example may go through the file's package, and so never reach the translation.
    pool.verdict.host_code_run = any(side.has_launched() for side in (sides.target, sides.real_target) if side)
    return runs
