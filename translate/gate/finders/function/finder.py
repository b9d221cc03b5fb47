"""What the finders for a host function share, whoever wrote the target."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate import compare, errors, in_worker
from translate.gate.branches import exits
from translate.gate.case import FULL_SIZE, Case, HostCall, RunSettings, Sizing, is_float
from translate.gate.compare import Expectation, Mismatch
from translate.gate.comparison import Difference
from translate.gate.finders.base import CaseFinder, Workload
from translate.gate.finders.function.records import REPEATED_INDICES
from translate.gate.finders.function.reference import Reference
from translate.gate.job import Job
from translate.gate.machine_code import Binary
from translate.gate.observation import Observation, Prepared, Trial
from translate.gate.policy import Policy
from translate.gate.pool import Sides, WorkerPool
from translate.gate.samples import Sample
from translate.gate.toolkits import modules_for
from translate.workers import remote
from translate.workers.worker import Answer

MOST_CALLS = 8  # of the examples
_SHRINKING_TRIES = 24
_FULL_SIZE_SHARE = 1e-3  # of a result's largest value: long sums come in another order, and there is no float64 run


class Attempt(NamedTuple):
    trial: Trial
    found: Observation
    mismatch: Mismatch | None


class FunctionFinder(CaseFinder[Reference, "in_worker.FunctionSide"]):
    policy: Policy

    def __init__(self, pool: WorkerPool, job: Job, reference: Reference, on_gpu: bool = True) -> None:
        self.reference = reference
        simulated = load(pool, job, reference, is_source=False, on_gpu=False)
        real = load(pool, job, reference, is_source=False, on_gpu=True) if pool.verdict.gpu and on_gpu else None
        with job.explaining():
            sides = Sides(reference, simulated.result(), None, real.result() if real else None)
        super().__init__(pool, job, job.kernels[0], sides, self.policy, job.support)
        if job.support:  # output of ours spares idle blocks their work, and its host code may launch none
            self.coverage.target_exits = exits(job.target_lines, only_bounds=True)
        self.objections: dict[Sizing, Failure | None] = {}  # the target's, to each sizing that was tried
        self.varies_on_gpu = False
        self.timed_fill = "uniform"

    @staticmethod
    def modules(job: Job) -> str:
        languages = {job.source.language, job.target.language} - {"torch"}
        return f"translate.gate.finders.function.source {modules_for(*sorted(languages))}"

    def takes(self, sizing: Sizing) -> bool:
        if sizing not in self.objections:
            try:
                self.sides.target.require(sizing)
                self.objections[sizing] = None
            except Failure as failure:
                if failure.kind not in ("example", "rejected"):
                    raise
                self.objections[sizing] = failure
        return not self.objections[sizing]

    def trial(self, call: HostCall, settings: RunSettings) -> Trial | None:
        """None where the source is not defined."""
        trial = self.reference.trial(call)
        return trial and trial.with_settings(**vars(settings))

    def probe(self, call: HostCall, settings: RunSettings) -> Trial | None:
        self.job.progress("validate", f"{self.facts.name}, case {self.verdict.cases + 1}: {call.fill} values")
        trial = self.trial(call, settings)
        return trial and _as_probe(trial, True)

    def attempt(self, call: HostCall, settings: RunSettings, is_probe: bool = False) -> Attempt | None:
        """A call that is not judged. None if either side does not get through it."""
        with contextlib.suppress(Failure, Refusal):
            if self.reference.shapes(call.sizing) and (trial := self.trial(call, settings)):
                trial = _as_probe(trial, is_probe)
                return Attempt(trial, *self.comparison.try_out(trial))
        return None

    def agrees(self, call: HostCall, settings: RunSettings) -> bool:
        attempt = self.attempt(call, settings)
        return attempt is not None and attempt.mismatch is None

    def note(self, expectation: Expectation, found: Observation) -> None:
        log = expectation.trial.reference.log
        self.varies_on_gpu |= log.draws > 0 or REPEATED_INDICES in log.loose_on

    def completed(self, sample: Sample) -> Sample | None:
        call = sample.case.call
        outline = self.reference.outline(call.sizing) if call and not call.scalars else None
        return replace(sample, outline=outline) if outline else None

    def _to_reproduce(self, settings: RunSettings) -> RunSettings:
        return settings

    def smaller(self, difference: Difference) -> Difference:
        case = difference.trial.case
        assert case.call
        call, settings = case.call, self._to_reproduce(case.settings)
        difference.trial = difference.trial.with_settings(**vars(settings))
        tries = itertools.count()
        for positions in () if difference.where else call.sizing.groups():  # only the simulator is asked
            for length in errors.smaller(call.sizing.numbers[positions[0]]):
                shorter = replace(call, sizing=call.sizing.resized(positions, length))
                attempt = next(tries) < _SHRINKING_TRIES and self.attempt(shorter, settings, case.is_probe)
                if attempt and attempt.mismatch:
                    call, difference = shorter, Difference(attempt.trial, attempt.found, attempt.mismatch)
                    break
        return difference

    def for_building(self) -> tuple[list[Case], bool]:
        return [self.reference.at_full_size()], self.job.source.language != "torch"

    def source_binary(self, case: Case) -> Binary:
        if self.job.source.language != "torch":
            with contextlib.suppress(Refusal):
                return Binary.of(self.reference.build(case))
        return Binary(uses_tensor_cores=False, spilled_bytes=0)

    def for_timing(self) -> Iterator[Workload]:
        yield Workload(self.reference.at_full_size(self.timed_fill))

    def timed_side(self, is_source: bool) -> "in_worker.FunctionSide":
        """A new one, since a side that has run cases remembers how it launched them."""
        return load(self.pool, self.job, self.reference, is_source, on_gpu=True).result()

    def inspect_results(self, source: Prepared, target: Prepared) -> None:
        for name, looseness in () if self.varies_on_gpu else self.coverage.shown.items():
            expected, found = source.samples[name], target.samples[name]
            share = max(_FULL_SIZE_SHARE, 8 * looseness) + self.job.tolerance
            if is_float(expected.dtype.name) and (how := compare.results_differ(expected, found, share)):
                raise self.comparison.refusal("G202", f"at {FULL_SIZE} on the GPU, {name} {how}")

    def _results_word(self) -> str:
        return "Results and gradients" if self.job.backward else "Results"


def _as_probe(trial: Trial, is_probe: bool) -> Trial:
    return replace(trial, case=replace(trial.case, is_probe=is_probe))


def load(
    pool: WorkerPool, job: Job, reference: Reference, is_source: bool, on_gpu: bool
) -> Answer["in_worker.FunctionSide"]:
    """Starts a worker, and has it load a side. `job` may have a copy of the file as its target."""
    kind = in_worker.TranslationSide if job.is_translation and not is_source else in_worker.FunctionSide
    worker = pool.start(is_source, on_gpu, job.timeout)
    return remote.create(
        worker, kind, job.source if is_source else job.target, pool.verdict.arch, reference.options, on_gpu
    )
