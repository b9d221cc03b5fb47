"""Times candidates on the GPU."""

from dataclasses import dataclass

from translate.core.failure import Failure
from translate.gate import in_worker, speed
from translate.gate.finders.function.candidate import CandidateFinder
from translate.gate.finders.function.finder import load
from translate.gate.observation import Prepared
from translate.gate.pool import WorkerPool
from translate.source.winners import Winners
from translate.tuning.variants import Variants
from translate.workers import remote


@dataclass
class Lane:
    """The workers of one candidate at a time."""

    finder: CandidateFinder
    timed: "in_worker.FunctionSide | None" = None


class Stopwatch:
    """Times a candidate in turns with the file as it is, at the example's own sizes."""

    def __init__(self, pool: WorkerPool, variants: Variants) -> None:
        self._pool, self._variants = pool, variants
        self._case = variants.reference.at_full_size()
        self._source: in_worker.FunctionSide | None = None
        self._expected = Prepared("")

    def start(self) -> speed.Measurement:
        job, reference = self._variants.job, self._variants.reference
        with job.explaining():
            self._source = self._source or load(self._pool, job, reference, is_source=True, on_gpu=True).result()
            self._expected = self._source.prepare(self._case.kernel, self._case)
            return speed.in_turns([self._source])[0]

    def prepare(self, lane: Lane) -> None:
        """Compiles it for real, and compares its results at those sizes."""
        finder = lane.finder
        with finder.job.explaining():
            try:
                if lane.timed:
                    lane.timed.load(finder.job.target)
                else:
                    lane.timed = finder.timed_side(is_source=False)
                finder.inspect_results(self._expected, lane.timed.prepare(self._case.kernel, self._case))
            except Failure as failure:
                if lane.timed and failure.kind in ("fault", "worker"):  # its context is spoilt
                    remote.worker_of(lane.timed).kill()
                    lane.timed = None
                raise

    def time(self, lane: Lane) -> list[speed.Measurement]:
        assert self._source and lane.timed
        with lane.finder.job.explaining():
            try:
                found = speed.in_turns([self._source, lane.timed])
            except Failure:
                lane.timed = None
                raise
        lane.finder.require_possible(self._variants.base, found[1].time_us)
        return found

    def winners(self, lane: Lane | None = None) -> Winners:
        """What an emitted file's own tuning found when it was last timed: a lane's candidate, or else the file."""
        side = lane.timed if lane else self._source
        assert side
        return side.winners()

    def winners_of(self, text: str) -> Winners:
        """What this text's own tuning finds at the sizes of all the examples."""
        job, reference = self._variants.job_for(text), self._variants.reference
        with job.explaining():
            side = load(self._pool, job, reference, is_source=False, on_gpu=True).result()
            for case in (self._case, *reference.at_other_sizes()):
                side.prepare(case.kernel, case)
            return side.winners()


def stopwatch_for(pool: WorkerPool, variants: Variants) -> Stopwatch | None:
    return Stopwatch(pool, variants) if pool.verdict.gpu else None
