"""Times candidates on the GPU."""

from dataclasses import dataclass, field

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.core.results import Json
from translate.gate import speed
from translate.gate.ports import check
from translate.gate.ports.cases import Cases, Results
from translate.tuning.variants import Variants
from translate.workers.worker import Worker


@dataclass
class Lane:
    """The workers of one candidate at a time."""

    cases: Cases
    timed: Worker | None = None


@dataclass
class Stopwatch:
    """Times a candidate in turns with the file as it is, at the example's own sizes."""

    bench: check.Bench
    variants: Variants
    _source: Worker | None = None
    _expected: Results = field(default_factory=dict)

    def start(self) -> speed.Measurement:
        job, reference = self.variants.job, self.variants.reference
        try:
            self._source = self._source or self.bench.timed_side(job, reference, True)
            self._expected = self._source.call("prepare", reference.largest, "positive")
            return speed.in_turns([self._source])[0]
        except Failure as failure:
            raise Refusal(job.explain(failure, True)) from None

    def prepare(self, lane: Lane) -> None:
        """Compiles it for real, and compares its results at those sizes."""
        cases, reference = lane.cases, self.variants.reference
        try:
            if lane.timed:
                lane.timed.call("load", cases.job.target)
            else:
                lane.timed = self.bench.timed_side(cases.job, reference, False)
            check.require_same(cases, self._expected, lane.timed.call("prepare", reference.largest, "positive"))
        except Failure as failure:
            if lane.timed and failure.kind in ("fault", "worker"):  # its context is spoilt
                lane.timed.kill()
                lane.timed = None
            raise cases.explain(failure) from None

    def time(self, lane: Lane) -> list[speed.Measurement]:
        assert self._source and lane.timed
        try:
            found = speed.in_turns([self._source, lane.timed])
        except Failure as failure:
            lane.timed = None
            raise lane.cases.explain(failure) from None
        check.require_possible(lane.cases, self.variants.base, found[1].time_us)
        return found

    def launcher_settings(self, lane: Lane, kernel: str) -> Json:
        assert lane.timed
        return lane.timed.call("launcher_settings", kernel)


def stopwatch_for(bench: check.Bench, variants: Variants) -> Stopwatch | None:
    return Stopwatch(bench, variants) if bench.verdict.gpu else None
