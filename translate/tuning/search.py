"""Tries settings on one kernel: each is compiled, pruned or validated, and only then timed."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from translate import evidence
from translate.diagnostics import Refusal
from translate.gate import speed
from translate.gate.ports import check
from translate.gate.ports.cases import Cases
from translate.ledger import Ledger, is_faster
from translate.output import key_of
from translate.results import Json
from translate.tuning.editing import Edit
from translate.tuning.forms import Form
from translate.tuning.space import Settings, Space
from translate.tuning.variants import Variants, launches_of
from translate.workers.failure import Failure
from translate.workers.worker import Worker

MOST_CANDIDATES, MOST_KEPT = 30, 8  # both count the file's own settings
_FIRST_WAVE = 18  # from the rules' likely settings; the rest start from the fastest so far
_MOST_COMPILED = 90
_SPILL_BYTES = 128  # a thread, beyond what the file's own settings spill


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
    _expected: dict[str, object] = field(default_factory=dict)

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
            lane.timed = lane.timed or self.bench.timed_side(cases.job, reference, False)
            check.require_same(cases, self._expected, lane.timed.call("prepare", reference.largest, "positive"))  # type: ignore[arg-type]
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


@dataclass
class Search:
    form: Form
    space: Space
    variants: Variants
    lanes: Sequence[Lane]
    stopwatch: Stopwatch | None
    book: Ledger
    run: str
    deadline: float

    def __post_init__(self) -> None:
        self.baseline = f"{self.form.name}:baseline"
        self.is_cut_short = False

    @property
    def records(self) -> list[Json]:
        """Its own, from this run and from earlier ones."""
        return records_of(self.book, self.run, self.form.name)

    def _id(self, settings: Settings) -> str:
        return f"{self.form.name}:{key_of(settings)[:8]}"

    @property
    def best(self) -> Json:
        return best_of(self.records)

    def _survivors(self) -> int:
        return sum(each["verdict"] != "pruned" for each in self.records)

    def _is_done(self, record: Json | None) -> bool:
        return bool(record and (record["verdict"] != "valid" or record["time_us"] or not self.stopwatch))

    def carry_out(self) -> None:
        self._measure_baseline()
        known = self.book.candidates[self.run]
        unfinished = [each["settings"] for each in self.records if not self._is_done(each)]
        self._wave(iter(unfinished), MOST_CANDIDATES + len(unfinished), self.baseline)
        fresh = (each for each in self.space.nearest(self.space.likely) if self._id(each) not in known)
        self._wave(fresh, _FIRST_WAVE if self.stopwatch else MOST_CANDIDATES, self.baseline)
        while self.stopwatch and self._has_room(MOST_CANDIDATES):
            best, before = self.best, len(known)
            near = (each for each in self.space.nearest([best["settings"]]) if self._id(each) not in known)
            self._wave(near, min(self._survivors() + max(len(self.lanes), 4), MOST_CANDIDATES), best["id"])
            if len(known) == before:
                break

    def _has_room(self, limit: int) -> bool:
        has_enough = not self.stopwatch and sum(each["verdict"] == "valid" for each in self.records) >= MOST_KEPT
        if has_enough or self._survivors() >= limit or len(self.records) > _MOST_COMPILED:
            return False
        self.is_cut_short = time.monotonic() > self.deadline
        return not self.is_cut_short

    def _measure_baseline(self) -> None:
        own = self.book.candidates[self.run].get(self.baseline)
        if not own:
            self.variants.load(cases := self.lanes[0].cases, [])
            built = launches_of(cases.ask(cases.worker, "build", self.variants.reference.largest), self.form.name)
            fields = {"kernel": self.form.name, "settings": self.space.fixed, "change": "the file's own settings"}
            own = self.book.note(self.run, self.baseline, **fields, compiled=evidence.compiled(built), verdict="valid")
        if self.stopwatch and (found := self.stopwatch.start()) and not own["time_us"]:
            self.book.note(self.run, self.baseline, time_us=found.time_us, spread=found.spread, speed=1.0)

    def _wave(self, options: Iterator[Settings], limit: int, parent: str) -> None:
        """Candidates are compiled and validated side by side, and timed while nothing else runs."""
        with ThreadPoolExecutor(len(self.lanes)) as pool:
            while self._has_room(limit):
                room = (
                    (limit - self._survivors())
                    if self.stopwatch
                    else MOST_KEPT - sum(e["verdict"] == "valid" for e in self.records)
                )
                if not (batch := list(zip(self.lanes[:room], options, strict=False))):
                    return
                self.variants.job.progress("tune", f"{self._survivors()}/{MOST_CANDIDATES} {self.form.name}")
                for (lane, settings), fields in zip(
                    batch, list(pool.map(lambda each: self._vet(*each), batch)), strict=True
                ):
                    before = self.book.candidates[self.run][parent]["settings"]
                    change = ", ".join(
                        f"{name} {before[name]} to {n}" for name, n in settings.items() if n != before[name]
                    )
                    fields |= {"kernel": self.form.name, "settings": settings, "parent": parent, "change": change}
                    self.book.note(self.run, self._id(settings), **fields)
                    if self.stopwatch and fields["verdict"] == "valid":
                        self._time(self.stopwatch, lane, self._id(settings))

    def _vet(self, lane: Lane, settings: Settings) -> Json:
        cases, own = lane.cases, self.book.candidates[self.run][self.baseline]["compiled"]
        fields: Json = {"verdict": "pruned"}
        try:
            self.variants.load(cases, self.edits(settings))
            built = launches_of(cases.ask(cases.worker, "build", self.variants.reference.largest), self.form.name)
            fields["compiled"] = made = evidence.compiled(built)
            if reason := made and own and _waste(made, own):
                return fields | {"reason": reason}
            fields["verdict"] = "refused"
            self.variants.validate(cases)
            if self.stopwatch:
                self.stopwatch.prepare(lane)
        except Refusal as refusal:
            first = refusal.diagnostics[0]
            if first.exit_status > 1:
                raise
            if first.code == "G207":  # a compiler crashed, or hung
                lane.cases = self.variants.fresh_cases()
            return fields | {"reason": f"{first.code} {first.message.splitlines()[0]}"[:300]}
        return fields | {"verdict": "valid"}

    def edits(self, settings: Settings) -> list[Edit]:
        return self.form.pinned({name: n for name, n in settings.items() if n != self.space.fixed[name]})

    def _time(self, stopwatch: Stopwatch, lane: Lane, name: str) -> None:
        try:
            source, own = stopwatch.time(lane)
        except Refusal as refusal:
            self.book.note(self.run, name, verdict="refused", reason=refusal.diagnostics[0].message.splitlines()[0])
            return
        share, best = own.time_us / source.time_us, self.best
        fields: Json = {"time_us": own.time_us, "spread": max(own.spread, source.spread), "speed": 1 / share}
        if self.form.template == "launcher":
            fields["launcher"] = stopwatch.launcher_settings(lane, self.form.name)
        self.book.note(
            self.run, name, **fields, promoted=is_faster(share, fields["spread"], 1 / best["speed"], best["spread"])
        )


def records_of(book: Ledger, run: str, kernel: str) -> list[Json]:
    return [each for each in book.candidates[run].values() if each["kernel"] == kernel and each["settings"]]


def best_of(records: list[Json]) -> Json:
    """The file's own settings come first, and stand until a candidate is promoted."""
    promoted = (each for each in records if each["promoted"] and each["speed"] and each["verdict"] == "valid")
    return max(promoted, key=lambda each: each["speed"], default=records[0])


def kept(records: list[Json]) -> list[Json]:
    """Those that a written search tries beside the file's own. Where they were timed, each of them beats that."""
    own, valid = records[0], [each for each in records[1:] if each["verdict"] == "valid"]
    if own["time_us"]:
        valid = [
            each
            for each in valid
            if each["speed"] and is_faster(1 / each["speed"], each["spread"] or 0, 1, own["spread"] or 0)
        ]
        valid.sort(key=lambda each: -each["speed"])
    return valid[: MOST_KEPT - 1]


def _waste(made: Json, own: Json) -> str:
    if own["tensor_cores"] and not made["tensor_cores"]:
        return "it loses the tensor cores"
    return f"it spills {made['spilled_bytes']} bytes a thread" * (
        made["spilled_bytes"] > own["spilled_bytes"] + _SPILL_BYTES
    )
