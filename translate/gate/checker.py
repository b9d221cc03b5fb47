"""Runs the gate's stages for every kernel of a file."""

import contextlib
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import compare, environment, speed, toolchain
from translate.gate.case import has_room_for_huge_strides
from translate.gate.finders.factory import finder as programs
from translate.gate.finders.factory import speed as program_speed
from translate.gate.finders.kernel import shrinking
from translate.gate.job import Job, KernelVerdict, Verdict
from translate.gate.models import validation as models
from translate.gate.validation import Crew, Validation
from translate.workers.sandbox import Rights
from translate.workers.worker import Worker

WORKERS = "translate.gate.finders.kernel.side"
_HOST_ALLOWANCE = 1e-4  # of a result's largest value; the launches themselves are compared far more strictly


def workers_for(job: Job) -> str:
    """The module that its workers serve, and what else they should have loaded."""
    module = programs.WORKERS if any(facts.route for facts in job.kernels) else WORKERS
    if job.target.language == "triton":
        return module
    return f"{module} translate.gate.toolkits.{job.target.language}.target"


def check(job: Job) -> Verdict:
    if job.source.language == "torch":
        return models.check(job)
    verdict = environment.find(job.arch, job.require_gpu, job.device)
    with toolchain.suspected(job, verdict):
        _check_kernels(job, verdict)
    return verdict


def _check_kernels(job: Job, verdict: Verdict) -> None:
    has_programs = any(facts.route for facts in job.kernels)
    if has_programs:
        job = programs.rooted(job)
    module = workers_for(job)
    with contextlib.ExitStack() as cleanup:
        workers: list[Worker] = []

        def hire(rights: Rights = job.rights) -> Worker:
            worker = Worker(job.timeout, module, job.device, rights)
            workers.append(worker)
            return cleanup.enter_context(contextlib.closing(worker))

        size = _crew_count(job)
        crews: queue.Queue[Crew] = queue.Queue()
        pool = ThreadPoolExecutor(size)
        try:
            job.progress("compile", "loading both files")
            for crew in pool.map(lambda _: assemble(job, verdict, hire), range(size)):
                crews.put(crew)
            results = _run_examples(job, crew, verdict)
            if has_programs:
                job = programs.with_calls(job, crew, verdict.arch, lambda: hire(Rights()))
            looseness = [0.0]

            def check_kernel(facts: KernelFacts) -> KernelVerdict:
                return _check_kernel(job, facts, crews, lambda: assemble(job, verdict, hire), looseness)

            verdict.kernels = list(pool.map(check_kernel, job.kernels))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if not any(each.exit_status for kernel in verdict.kernels for each in kernel.diagnostics):
            share = max(_HOST_ALLOWANCE, 4 * max(looseness)) + job.tolerance
            verdict.diagnostics += _compare_examples(job, results, share)
        verdict.note_what_ran(job, workers)
        if not has_programs and not has_room_for_huge_strides():
            verdict.unchecked.append("Offsets past 2^31 not checked.")
            message = "offsets past 2^31 were not checked, since the address space is limited"
            verdict.diagnostics.append(Diagnostic("W419", message, job.in_source(0)))


def _crew_count(job: Job) -> int:
    if job.examples:  # their launches are kept by the one crew that ran them
        return 1
    by_cores = len(os.sched_getaffinity(0)) // 2  # a crew keeps two cores busy
    return max(min(len(job.kernels), by_cores, job.crews), 1)


def assemble(job: Job, verdict: Verdict, hire: Callable[[], Worker]) -> Crew:
    """Starts a crew, and has each of its workers load its side."""
    whole = bool(job.examples)  # they need the host code too
    crew = Crew(hire(), hire())
    crew.source.send("SimulatedSide", job.source, verdict.arch, whole, True)
    crew.target.send("SimulatedSide", job.target, verdict.arch, whole, False)
    if verdict.gpu:
        crew.real_source, crew.real_target = hire(), hire()
        crew.real_source.send("GpuSide", job.source, verdict.arch, whole)
        crew.real_target.send("GpuSide", job.target, verdict.arch, whole)
    for worker, is_source in ((crew.source, True), (crew.target, False), (crew.real_target, False)):
        try:
            if worker:
                worker.receive()
        except Failure as failure:
            raise Refusal(job.explain(failure, is_source)) from None
    if crew.real_source:
        try:
            crew.real_source.receive()
            crew.real_source.call("try_toolkit")
            verdict.source_ran_on_gpu = True
        except Failure as failure:
            crew.real_source = None
            message = (
                f"the source cannot run on this GPU, so it was simulated, and nothing was timed: {failure.message}"
            )
            verdict.diagnostics = [Diagnostic("W404", message, job.in_source(0))]
    return crew


def _run_examples(job: Job, crew: Crew, verdict: Verdict) -> list[tuple[str, Any, Any]]:
    """Each example, with what it gives on the two sides."""
    results = []
    for expression in job.examples:
        job.progress("validate", f"running {expression}")
        pairs: list[tuple[Worker, Worker | None]] = [(crew.source, crew.target)]
        if crew.real_source:
            pairs.append((crew.real_source, crew.real_target))
        for pair in pairs:
            for worker in pair:
                assert worker
                worker.send("example", expression)
        for pair in pairs:
            values = list(_answers(job, pair, expression, optional=len(pairs) > 1 and pair is pairs[0]))
            if len(values) == 2:
                results.append((expression, values[0], values[1]))
        # An example may go through the file's package, and so never reach the translation.
        verdict.host_code_run = any(side.call("has_launched") for side in (crew.target, crew.real_target) if side)
    return results


def _answers(job: Job, pair: tuple[Any, Any], expression: str, optional: bool) -> Iterator[Any]:
    """`optional` forgives host code that only runs on a real GPU, where there is one."""
    for worker in pair:
        try:
            yield worker.receive()
        except Failure as failure:
            if not (optional and failure.kind == "example"):
                raise Refusal(job.explain(failure, worker is pair[0], inputs=f"--example {expression!r}")) from None


def _compare_examples(job: Job, results: list[tuple[str, Any, Any]], share: float) -> list[Diagnostic]:
    for expression, expected, found in results:
        for name in expected.keys() | found.keys():
            if name in expected and name in found:
                difference = compare.results_differ(expected[name], found[name], share)
            else:
                difference = "is missing on one side"
            if difference:
                return [Diagnostic("G202", f"with --example {expression!r}, {name} {difference}", job.in_source(0))]
    return []


def _check_kernel(
    job: Job, facts: KernelFacts, crews: "queue.Queue[Crew]", reassemble: Callable[[], Crew], looseness: list[float]
) -> KernelVerdict:
    verdict = KernelVerdict(facts.name, facts.location.line)
    crew = crews.get()
    validation_class = programs.ProgramValidation if facts.route else Validation
    validation = validation_class(job, facts, crew, verdict)
    try:
        job.progress("validate", facts.name)
        validation.run()
        looseness.append(validation.looseness)
        job.progress("benchmark", facts.name)
        stage = program_speed if facts.route else speed
        if crew.real_target and job.target.dump:
            with contextlib.suppress(Refusal):  # the timing decides
                stage.compare_binaries(validation)
            verdict.untimed = ""
        if crew.real_target:
            stage.time_both(validation)
        else:
            stage.compare_binaries(validation)
    except Failure as failure:
        verdict.diagnostics.append(job.explain(failure, True, facts))
    except Refusal as refusal:
        verdict.diagnostics += refusal.diagnostics
        if verdict.mismatch:
            verdict.mismatch = shrinking.shrunk(validation, verdict.mismatch)
    finally:
        # A crash, or a fault on the GPU, leaves a worker useless to the next kernel.
        codes = {each.code for each in verdict.diagnostics}
        is_spoilt = "G207" in codes or (crew.real_target and codes & {"G202", "G205"})
        try:
            if is_spoilt and facts is not job.kernels[-1]:
                for worker in crew.workers():
                    worker.kill()
                crew = reassemble()
        finally:
            crews.put(crew)
    return verdict
