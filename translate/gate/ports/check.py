"""Hires the workers for a comparison of whole calls, and takes it through validation and the benchmark."""

import contextlib
import math
from collections.abc import Iterator

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.core.resources import rules
from translate.gate import environment, speed, toolchain
from translate.gate.finders.function.finder import MOST_PICKS, validate
from translate.gate.finders.function.reference import AFFORDABLE, Reference
from translate.gate.job import Job, Verdict
from translate.gate.models.samples import Sizing
from translate.gate.models.validation import FULL_SIZE, difference_at_full_size
from translate.gate.observation import Conduct
from translate.gate.ports.cases import Cases, Results
from translate.workers.worker import Worker

_WORKERS = "translate.gate.ports.sides"
_CACHED_BYTES = 2**27  # what a card's L2 may still hold of a result when the timer stops


class Bench:
    """The place where one source's workers run. It ends them all."""

    def __init__(self, job: Job, cleanup: contextlib.ExitStack) -> None:
        self.job, self._cleanup = job, cleanup
        self._workers: list[Worker] = []
        self.verdict = environment.find(job.arch, job.require_gpu, job.device)
        languages = sorted({job.source.language, job.target.language} - {"torch", "triton"})
        self._module = " ".join([_WORKERS, *(f"translate.gate.toolkits.{each}.launches" for each in languages)])

    def hire(self, job: Job, on_gpu: bool = False) -> Worker:
        worker = Worker(job.timeout, self._module, self.job.device if on_gpu else "", job.rights)
        self._workers.append(worker)
        return self._cleanup.enter_context(contextlib.closing(worker))

    def reference(self, is_strict: bool = False) -> Reference:
        reference = Reference(self.job, self.verdict.arch, self.hire(self.job), is_strict)
        self.verdict.imported = reference.ask("imported")
        return reference

    def cases(self, job: Job, reference: Reference, on_gpu: bool = True) -> Cases:
        cases = Cases(job, reference, self.hire(job), self.hire(job, True) if self.verdict.gpu and on_gpu else None)
        arguments = job.target, self.verdict.arch, reference.calls, job.backward
        cases.ask(cases.worker, "CandidateSide", *arguments, False)
        if cases.on_gpu:
            cases.ask(cases.on_gpu, "CandidateSide", *arguments, True)
        self.verdict.note_what_ran(job, self._workers)
        return cases

    def timed_side(self, job: Job, reference: Reference, is_source: bool) -> Worker:
        worker = self.hire(job, True)
        file = job.source if is_source else job.target
        worker.call("TimedSide", file, self.verdict.arch, reference.calls, job.backward, job.is_tf32)
        return worker


@contextlib.contextmanager
def bench_for(job: Job) -> Iterator[Bench]:
    with contextlib.ExitStack() as cleanup:
        bench = Bench(job, cleanup)
        with toolchain.suspected(job, bench.verdict):
            yield bench


def check(job: Job) -> Verdict:
    with bench_for(job) as bench:
        job.progress("compile", "loading both files")
        judge(bench, job, bench.reference())
        return bench.verdict


def judge(bench: Bench, job: Job, reference: Reference, most_on_gpu: float = math.inf) -> Cases:
    """Leaves the outcome in the bench's verdict."""
    verdict, cases = bench.verdict, bench.cases(job, reference)
    verdict.kernels = [cases.verdict]
    cases.verdict.untimed = "no GPU"
    cases.most_on_gpu = most_on_gpu
    try:
        base = validate(cases)
        verdict.contract = reference.contract(base)
        job.progress("benchmark", cases.verdict.name)
        _build(cases, bool(verdict.gpu))
        if verdict.gpu:
            _time(bench, cases, base)
    except Refusal as refusal:
        cases.verdict.diagnostics += refusal.diagnostics
        return cases
    verdict.host_code_run = True
    compared = "Results and gradients" if job.backward else "Results"
    verdict.notes = [f"{compared} of whole calls compared."]
    choices = max(conduct.choices for conduct in cases.conducts)
    if choices > MOST_PICKS:
        verdict.notes.append(f"Only {MOST_PICKS} of {choices} configurations were checked.")
    if reference.size(reference.largest) > AFFORDABLE and not verdict.source_ran_on_gpu:
        verdict.notes.append("Only at shrunken sizes.")
    return cases


def binary_of(conduct: Conduct) -> speed.Binary:
    """Of all its launches together."""
    built = [speed.inspect_cubin(each.binary) for each in conduct.launches]
    spilled = max((each.spilled_bytes for each in built), default=0)
    return speed.Binary(any(each.uses_tensor_cores for each in built), spilled)


def _build(cases: Cases, has_gpu: bool) -> None:
    """Compiles the candidate at the example's own sizes, where it may take paths that no small case took."""
    job, reference = cases.job, cases.reference
    conduct = cases.ask(cases.worker, "build", reference.largest, inputs=FULL_SIZE)
    cases.verdict.launches = conduct.launches
    for name in conduct.computed.keys() - {name for each in cases.conducts for name in each.computed}:
        message = f"at {FULL_SIZE} the candidate falls back to torch: its host code computes `{name}`"
        raise cases.refusal("G209", message, conduct.computed[name])
    if not conduct.launches:
        raise cases.refusal("G209", f"at {FULL_SIZE} the candidate never launches a kernel")
    if has_gpu:
        return
    simulated = {(launch.factory, launch.name) for each in cases.conducts for launch in each.launches}
    for launch in (each for each in conduct.launches if (each.factory, each.name) not in simulated):
        message = f"the check is inconclusive: `{launch.name}` is launched only at sizes too large to simulate"
        raise cases.refusal("G203", message, launch.line, "Verify it on a GPU, or add a smaller --example.")
    if speed.is_comparable(job.arch) and job.min_speed:
        _refuse_slow_code(cases, binary_of(conduct))


def _refuse_slow_code(cases: Cases, candidate: speed.Binary) -> None:
    # The source is worth compiling only if the candidate's machine code gives cause to ask.
    if not speed.losses(speed.Binary(True, 0), candidate):
        return
    source = speed.Binary(False, 0)
    if cases.job.source.language != "torch":
        with contextlib.suppress(Refusal):
            source = binary_of(cases.reference.ask("build", cases.reference.largest))
    if loss := speed.losses(source, candidate, "it"):
        advice = "Measure it on a GPU, or accept it with --min-speed 0."
        raise cases.refusal("G204", f"the candidate would be slow: {loss}", 0, advice)


def _time(bench: Bench, cases: Cases, base: Sizing) -> None:
    job, reference, verdict = cases.job, cases.reference, cases.verdict
    try:
        source = bench.timed_side(job, reference, True)
        expected = source.call("prepare", reference.largest, "positive")
    except Failure as failure:
        verdict.untimed = f"the source does not run on this GPU: {failure.message}"
        return
    bench.verdict.source_ran_on_gpu = True
    verdict.untimed = ""
    try:
        target = bench.timed_side(job, reference, False)
        require_same(cases, expected, target.call("prepare", reference.largest, "positive"))
        speed.judge(job, job.kernels[0], verdict, [source, target], FULL_SIZE)
        # A candidate might stop working once it has been called often enough.
        require_same(cases, *(each.call("prepare", reference.largest, "signed") for each in (source, target)))
    except Failure as failure:
        raise cases.explain(failure, FULL_SIZE) from None
    assert verdict.timing
    require_possible(cases, base, verdict.timing.target_us)


def require_same(cases: Cases, expected: Results, found: Results) -> None:
    if cases.has_dropout:
        return
    if difference := difference_at_full_size(cases.shown, expected, found, cases.job.tolerance):
        raise cases.refusal("G202", difference)


def require_possible(cases: Cases, base: Sizing, time_us: float) -> None:
    """Refuses a time in which the results could not be written at twice the fastest card's bandwidth."""
    fastest = max(card["bandwidth"] for card in rules("cards").values())
    if cases.reference.result_bytes(base) - _CACHED_BYTES > 2e3 * fastest * time_us or time_us <= 0:
        message = (
            f"the candidate's time of {time_us:.1f} µs is not physically possible: no card writes its results so fast"
        )
        raise cases.refusal("G209", message)
