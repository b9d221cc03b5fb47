"""Runs the gate's stages for a torch function or module."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.gate import compare, environment, speed, toolchain
from translate.gate.case import Array, is_float
from translate.gate.finders.function.small_sizes import Search, elements
from translate.gate.job import Job, KernelVerdict, Verdict
from translate.gate.models.comparing import Expectation
from translate.gate.models.samples import Sample, Sizing, Theme
from translate.workers.worker import Worker

_WORKERS = "translate.gate.models.sides"
_AS_GIVEN = 2**18  # the most elements that an example may have to be simulated as it is
_AT_ALL = 2**26  # and that a shrunken call may have
_MOST_CALLS = 8
FULL_SIZE = "the example's own sizes"
_FULL_SIZE_SHARE = 1e-3  # of a result's largest value: long sums come in another order, and there is no float64 run


def check(job: Job) -> Verdict:
    verdict = environment.find(job.arch, job.require_gpu, job.device)
    module = _WORKERS
    if job.target.language != "triton":
        module += f" translate.gate.toolkits.{job.target.language}.target"
    with toolchain.suspected(job, verdict), contextlib.ExitStack() as cleanup:

        def hire(device: str | None) -> Worker:
            return cleanup.enter_context(contextlib.closing(Worker(job.timeout, module, device, job.rights)))

        validation = _Validation(job, verdict, hire)
        try:
            validation.run()
        except Refusal as refusal:
            validation.kernel_verdict.diagnostics += refusal.diagnostics
        verdict.note_what_ran(job, [validation.source, validation.target])
    return verdict


class _Validation:
    def __init__(self, job: Job, verdict: Verdict, hire: Callable[[str | None], Worker]) -> None:
        self.job, self.verdict, self.facts, self.hire = job, verdict, job.kernels[0], hire
        self.kernel_verdict = KernelVerdict(self.facts.name, self.facts.location.line)
        verdict.kernels = [self.kernel_verdict]
        self.source, self.target = hire(""), hire("")
        self.on_gpu = hire(job.device) if verdict.gpu else None
        self.side_arguments = verdict.arch, job.examples, job.backward
        self.wanted: set[str] = set()  # the results that need evidence
        self.shown: dict[str, float] = {}  # those that have it, each with its largest looseness
        self.fill = ""  # of the first random sample that was evidence for them all
        self.has_dropout = False

    def answer(self, worker: Worker, is_source: bool, inputs: object = "") -> Any:
        try:
            return worker.receive()
        except Failure as failure:
            raise Refusal(self.job.explain(failure, is_source, self.facts, inputs)) from None

    def ask(self, worker: Worker, method: str, *args: Any, inputs: object = "") -> Any:
        worker.send(method, *args)
        return self.answer(worker, worker is self.source, inputs)

    def refusal(self, code: str, message: str, advice: str = "") -> Refusal:
        return Refusal(Diagnostic(code, message, self.facts.location, advice))

    def _load(self) -> None:
        job, targets = self.job, [each for each in (self.target, self.on_gpu) if each]
        job.progress("compile", "loading both files")
        self.source.send("SourceSide", job.source, *self.side_arguments, job.is_tf32)
        for worker in targets:
            worker.send("TargetSide", job.target, *self.side_arguments, worker is self.on_gpu)
        for worker in (self.source, *targets):
            self.answer(worker, worker is self.source)

    def run(self) -> None:
        job = self.job
        self._load()
        searches = [
            Search(
                call,
                numbers,
                lambda sizing: self.ask(self.source, "shapes", sizing),
                lambda sizing: self.ask(self.target, "takes", sizing),
            )
            for call, numbers in enumerate(self.ask(self.source, "numbers"))
        ]
        largest = max(searches, key=lambda search: elements(search.shapes))
        for sizing, theme in self._cases(searches[:_MOST_CALLS], largest):
            job.progress("validate", f"{self.facts.name}, {theme.fill} values")
            self._check(sizing, theme)
        if reason := lack_of_evidence(self.wanted, self.shown):
            raise self.refusal("G203", f"the check of `{self.facts.name}` is inconclusive: {reason}")
        job.progress("benchmark", self.facts.name)
        if not self.on_gpu or job.target.dump:
            self._build(largest.given)
        if self.on_gpu:
            self.kernel_verdict.untimed = ""
            self._time(largest.given)
        self.verdict.host_code_run = True
        compared = "Results and gradients" if job.backward else "Results"
        self.verdict.notes = [f"{compared} compared with eager torch."]
        if elements(largest.shapes) > _AS_GIVEN and (not self.on_gpu or self.has_dropout):
            self.verdict.notes.append("Only at shrunken sizes.")

    def _cases(self, searches: list[Search], largest: Search) -> Iterator[tuple[Sizing, Theme]]:
        for search in searches:
            if elements(search.shapes) <= _AS_GIVEN:
                yield search.given, Theme("given")
        ragged = largest.shrunk(is_aligned=False)
        count = elements(self.ask(self.source, "shapes", ragged) or {})
        if count > _AT_ALL:
            message = f"the check of `{self.facts.name}` is inconclusive: it cannot be shrunk below {count} elements"
            raise self.refusal("G203", message, "Give a smaller --example.")
        yield ragged, Theme("signed", is_strided=True, falls_back=True)
        yield largest.shrunk(is_aligned=True), Theme("positive")
        yield largest.separated(ragged), Theme("signed", has_small_tiles=True)
        for fill in ("wide", "narrow", "positive", "offset"):
            if self.wanted - self.shown.keys():
                yield ragged, Theme(fill)

    def _check(self, sizing: Sizing, theme: Theme) -> None:
        sample: Sample = self.ask(self.source, "sample", sizing, theme)
        sides = [(self.target, compare.SIMULATED, "")]
        if self.on_gpu:
            sides.append((self.on_gpu, compare.ON_GPU, " on the GPU"))
        for worker, _, _ in sides:
            worker.send("run", replace(sample, expected={}, rivals=[]))
        for worker, strictness, where in sides:
            expectation = Expectation(sample, replace(strictness, tolerance=self.job.tolerance))
            if difference := expectation.difference(self.answer(worker, False, sample)):
                raise self.refusal(
                    "G202", f"`{self.facts.name}` and its translation differ{where}: {difference}\n  inputs: {sample}"
                )
            if worker is self.target:
                self._note(sample, expectation)
        self.kernel_verdict.cases += 1
        self.kernel_verdict.example_cases += theme.fill == "given"
        self.kernel_verdict.gpu_cases += bool(self.on_gpu)

    def _note(self, sample: Sample, expectation: Expectation) -> None:
        # A gradient may be zero by construction, as that of a bias before a norm is. It is compared all the same.
        self.wanted |= {name for name in expectation.changed if not name.startswith("the gradient of self.")}
        for name in expectation.shown():
            self.shown[name] = max(self.shown.get(name, 0.0), expectation.looseness(name))
        is_usable = expectation.shown() >= self.wanted and sample.theme.fill != "given"
        if is_usable and not self.fill:
            self.fill = sample.theme.fill
        self.has_dropout = sample.has_dropout

    def _build(self, sizing: Sizing) -> None:
        built = self.ask(self.target, "build", sizing, inputs=FULL_SIZE)
        self.kernel_verdict.untimed = "no GPU"
        if self.on_gpu or not self.job.min_speed > 0:
            return
        for name, binary in built.items():
            if loss := speed.losses(speed.Binary(False, 0), speed.inspect_cubin(binary)):
                raise self.refusal(
                    "G204", f"`{name}` would be slow: {loss}", "Measure it on a GPU, or accept it with --min-speed 0."
                )

    def _time(self, sizing: Sizing) -> None:
        job, inputs = self.job, FULL_SIZE
        sides, results = [self.hire(job.device), self.hire(job.device)], []
        for worker, file in zip(sides, (job.source, job.target), strict=True):
            worker.send("TimedSide", file, *self.side_arguments, job.is_tf32)
        for worker in sides:
            self.answer(worker, worker is sides[0])
            worker.send("prepare", sizing, self.fill or "positive")
            results.append(self.answer(worker, worker is sides[0], inputs))
        self.verdict.source_ran_on_gpu = True
        if not self.has_dropout:
            difference = difference_at_full_size(self.shown, results[0], results[1], job.tolerance)
            if difference:
                raise self.refusal("G202", difference)
        speed.judge(job, self.facts, self.kernel_verdict, sides, inputs)


def lack_of_evidence(wanted: set[str], shown: dict[str, float]) -> str:
    """Why the cases that agreed are not enough to go by, or "" if they are."""
    lacking = wanted - shown.keys()
    if shown and not lacking:
        return ""
    name = min(lacking, default="a result")
    return f"on no input did {name} have finite, well-conditioned values that differ from each other"


def difference_at_full_size(
    shown: dict[str, float], expected: dict[str, Array], found: dict[str, Array], tolerance: float
) -> str:
    """`shown` has the results to compare, each with the allowance that it needed at small sizes."""
    for name, looseness in shown.items():
        share = max(_FULL_SIZE_SHARE, 8 * looseness) + tolerance
        if is_float(expected[name].dtype.name) and (how := compare.results_differ(expected[name], found[name], share)):
            return f"at {FULL_SIZE} on the GPU, {name} {how}"
    return ""
