"""Runs the gate's stages for every kernel of a file."""

import contextlib
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from translate.diagnostics import Diagnostic, Refusal
from translate.facts import KernelFacts
from translate.gate import compare, environment, shrinking, speed
from translate.gate.job import Job, KernelVerdict, Verdict
from translate.gate.models import validation as models
from translate.gate.programs import speed as program_speed
from translate.gate.programs import validation as programs
from translate.gate.validation import Crew, Validation
from translate.workers.failure import Failure
from translate.workers.worker import Worker

WORKERS = "translate.gate.side"
_HOST_ALLOWANCE = 1e-4  # of a result's largest value; the launches themselves are compared far more strictly


def workers_for(job: Job) -> str:
    """The module that its workers serve, and what else they should have loaded."""
    module = programs.WORKERS if any(facts.route for facts in job.kernels) else WORKERS
    return module + f" translate.gate.runners.{job.target.language}_target" * (job.target.language != "triton")


def check(job: Job) -> Verdict:
    if job.source.language == "torch":
        return models.check(job)
    has_programs = any(facts.route for facts in job.kernels)
    job, module = programs.rooted(job) if has_programs else job, workers_for(job)
    with contextlib.ExitStack() as cleanup:

        def hire() -> Worker:
            return cleanup.enter_context(contextlib.closing(Worker(job.timeout, module, job.device)))

        verdict = environment.find(job.arch, job.require_gpu, job.device)
        # A crew keeps two cores busy.
        size = max(min(len(job.kernels), len(os.sched_getaffinity(0)) // 2, 1 if job.examples else job.crews), 1)
        crews: queue.Queue[Crew] = queue.Queue()
        pool = ThreadPoolExecutor(size)
        try:
            job.progress("compile", "loading both files")
            for crew in pool.map(lambda _: assemble(job, verdict, hire), range(size)):
                crews.put(crew)
            results = _run_examples(job, crew, verdict)
            job = programs.with_calls(job, crew, verdict.arch, hire) if has_programs else job
            looseness = [0.0]

            def check_kernel(facts: KernelFacts) -> KernelVerdict:
                return _check_kernel(job, facts, crews, lambda: assemble(job, verdict, hire), looseness)

            verdict.kernels = list(pool.map(check_kernel, job.kernels))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if not any(each.exit_status for kernel in verdict.kernels for each in kernel.diagnostics):
            verdict.diagnostics += _compare_examples(
                job, results, max(_HOST_ALLOWANCE, 4 * max(looseness)) + job.tolerance
            )
        return verdict


def assemble(job: Job, verdict: Verdict, hire: Callable[[], Worker]) -> Crew:
    whole, crew = bool(job.examples), Crew(hire(), hire())
    crew.source.send("SimulatedSide", job.source, verdict.arch, whole, True)
    crew.target.send("SimulatedSide", job.target, verdict.arch, whole, False)
    if verdict.gpu:
        crew.real_source, crew.real_target = hire(), hire()
        crew.real_source.send("GpuSide", job.source, verdict.arch, whole)
        crew.real_target.send("GpuSide", job.target, verdict.arch, whole)
    for worker, is_source in ((crew.source, True), (crew.target, False), (crew.real_target, False)):
        try:
            worker and worker.receive()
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
        pairs = [(crew.source, crew.target), *([(crew.real_source, crew.real_target)] if crew.real_source else [])]
        for pair in pairs:
            for worker in pair:
                assert worker
                worker.send("example", expression)
        for pair in pairs:
            values = list(_answers(job, pair, expression, optional=len(pairs) > 1 and pair is pairs[0]))
            results += [(expression, values[0], values[1])] if len(values) == 2 else []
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
            in_both = name in expected and name in found
            if (
                difference := compare.results_differ(expected[name], found[name], share)
                if in_both
                else "is missing on one side"
            ):
                return [Diagnostic("G202", f"with --example {expression!r}, {name} {difference}", job.in_source(0))]
    return []


def _check_kernel(
    job: Job, facts: KernelFacts, crews: "queue.Queue[Crew]", reassemble: Callable[[], Crew], looseness: list[float]
) -> KernelVerdict:
    verdict, crew = KernelVerdict(facts.name, facts.location.line), crews.get()
    validation = (programs.ProgramValidation if facts.route else Validation)(job, facts, crew, verdict)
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
        (stage.time_both if crew.real_target else stage.compare_binaries)(validation)
    except Failure as failure:
        verdict.diagnostics.append(job.explain(failure, True, facts))
    except Refusal as refusal:
        verdict.diagnostics += refusal.diagnostics
        verdict.mismatch = verdict.mismatch and shrinking.shrunk(validation, verdict.mismatch)
    finally:
        # A crash, or a fault on the GPU, leaves a worker useless to the next kernel.
        codes = {each.code for each in verdict.diagnostics}
        is_spoilt = "G207" in codes or (crew.real_target and codes & {"G202", "G205"})
        try:
            if is_spoilt and facts is not job.kernels[-1]:
                for worker in filter(None, vars(crew).values()):
                    worker.kill()
                crew = reassemble()
        finally:
            crews.put(crew)
    return verdict
