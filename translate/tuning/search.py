"""Tries settings on one kernel: each is compiled, pruned or validated, and only then timed."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from translate.checking import evidence
from translate.checking.ledger import Ledger
from translate.core.diagnostics import Refusal
from translate.core.results import Json
from translate.gate.finders.function.candidate import CandidateFinder
from translate.source.output import key_of
from translate.tuning import standings
from translate.tuning.editing import Edit
from translate.tuning.forms import Form
from translate.tuning.space import Settings, Space
from translate.tuning.standings import beats, best_of, records_of
from translate.tuning.stopwatch import Lane, Stopwatch
from translate.tuning.variants import Variants, launches_of

MOST_CANDIDATES = 30  # that are left after pruning, the file's own settings among them
_FIRST_WAVE = 18  # from the rules' likely settings; the rest start from the fastest so far
_MOST_COMPILED = 90
_SPILL_BYTES = 128  # a thread, beyond what the file's own settings spill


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
        self._has_tried_any = False

    @property
    def records(self) -> list[Json]:
        """Its own, from this run and from earlier ones."""
        return records_of(self.book, self.run, self.form.name, self.space.fixed)

    def _id(self, settings: Settings) -> str:
        return f"{self.form.name}:{key_of(settings)[:8]}"

    def _count(self, *verdicts: str) -> int:
        return sum(each["verdict"] in verdicts for each in self.records)

    def carry_out(self) -> None:
        self._measure_baseline()
        if not self.stopwatch:
            self._wave(self._untried(self.space.likely), MOST_CANDIDATES, self.baseline)
            return
        untimed = [each for each in self.records if each["verdict"] == "valid" and not each["time_us"]]
        for record in untimed:  # an earlier run was killed before their timing
            self._wave(iter([record["settings"]]), MOST_CANDIDATES + 1, self.baseline)
        self._wave(self._untried(self.space.likely), min(_FIRST_WAVE, MOST_CANDIDATES), self.baseline)
        while self._room(MOST_CANDIDATES) and next(self._untried([self.space.fixed]), None):
            best = best_of(self.records)
            limit = self._count("valid", "refused") + max(len(self.lanes), 4)
            self._wave(self._untried([best["settings"]]), min(limit, MOST_CANDIDATES), best["id"])

    def _untried(self, starts: list[Settings]) -> Iterator[Settings]:
        tried = [each["settings"] for each in self.records]
        return (each for each in self.space.nearest(starts) if each not in tried)

    def _room(self, limit: int) -> int:
        """How many more candidates may start. With nothing to time them on, the search ends when enough are valid."""
        room = limit - self._count("valid", "refused")
        if not self.stopwatch:
            room = min(room, standings.MOST_KEPT - self._count("valid"))
        if room <= 0 or len(self.records) > _MOST_COMPILED:
            return 0
        # On a slow machine the set-up alone may pass the deadline, so the first batch does not heed it.
        self.is_cut_short = self._has_tried_any and time.monotonic() > self.deadline
        return 0 if self.is_cut_short else room

    def _measure_baseline(self) -> None:
        record = self.book.candidates[self.run].get(self.baseline)
        if not record or record["settings"] != self.space.fixed:
            compiled = self._compile(self.lanes[0].finder, [])
            fields = {"kernel": self.form.name, "settings": self.space.fixed, "change": "the file's own settings"}
            record = self.book.note(self.run, self.baseline, **fields, compiled=compiled, verdict="valid")
        if self.stopwatch:
            measured = self.stopwatch.start()
            if not record["time_us"]:
                self.book.note(self.run, self.baseline, time_us=measured.time_us, spread=measured.spread, speed=1.0)
            if self.variants.has_winners and "winners" not in record:
                self.book.note(self.run, self.baseline, winners=self.stopwatch.winners())

    def _compile(self, finder: CandidateFinder, edits: list[Edit]) -> Json | None:
        """Loads a copy of the file with these edits, and describes the kernel's machine code."""
        self.variants.load(finder, edits)
        case = self.variants.reference.at_full_size()
        with finder.job.explaining():
            log = finder.sides.target.build(case)
        return evidence.compiled(launches_of(log, self.form.kernel_names))

    def _wave(self, options: Iterator[Settings], limit: int, parent: str) -> None:
        """Candidates are compiled and validated side by side, and timed while nothing else runs."""
        with ThreadPoolExecutor(len(self.lanes)) as pool:
            while batch := list(zip(self.lanes[: self._room(limit)], options, strict=False)):
                self._has_tried_any = True
                self.variants.job.progress(
                    "tune", f"{self._count('valid', 'refused')}/{MOST_CANDIDATES} {self.form.name}"
                )
                vetted = list(pool.map(lambda each: self._vet(each[0], each[1], parent), batch))
                for (lane, _), record in zip(batch, vetted, strict=True):
                    if self.stopwatch and record["verdict"] == "valid":
                        self._time(self.stopwatch, lane, record["id"])

    def _vet(self, lane: Lane, settings: Settings, parent: str) -> Json:
        before = self.book.candidates[self.run][parent]["settings"]
        change = ", ".join(f"{name} {before[name]} to {n}" for name, n in settings.items() if n != before[name])
        fields = {"kernel": self.form.name, "parent": parent, "settings": settings, "change": change}
        return self.book.note(self.run, self._id(settings), **fields, **self._verdict(lane, settings))

    def _verdict(self, lane: Lane, settings: Settings) -> Json:
        finder = lane.finder
        baseline = self.book.candidates[self.run][self.baseline]["compiled"]
        fields: Json = {"verdict": "pruned"}  # the verdict if the next step fails
        try:
            fields["compiled"] = compiled = self._compile(finder, self.edits(settings))
            if compiled and baseline and (reason := _waste(compiled, baseline)):
                return fields | {"reason": reason}
            fields["verdict"] = "refused"
            self.variants.validate(finder)
            if self.stopwatch:
                self.stopwatch.prepare(lane)
        except Refusal as refusal:
            first = refusal.diagnostics[0]
            if first.exit_status > 1:
                raise
            if first.code == "G207":  # a compiler crashed, or hung
                lane.finder = self.variants.fresh_finder()
            return fields | {"reason": f"{first.code} {first.message.splitlines()[0]}"[:300]}
        return fields | {"verdict": "valid"}

    def edits(self, settings: Settings) -> list[Edit]:
        return self.form.pinned({name: n for name, n in settings.items() if n != self.space.fixed[name]})

    def _time(self, stopwatch: Stopwatch, lane: Lane, name: str) -> None:
        try:
            source, candidate = stopwatch.time(lane)
        except Refusal as refusal:
            self.book.note(self.run, name, verdict="refused", reason=refusal.diagnostics[0].message.splitlines()[0])
            return
        ratio = source.time_us / candidate.time_us
        spread = max(candidate.spread, source.spread)
        fields: Json = {"time_us": candidate.time_us, "spread": spread, "speed": ratio}
        if self.variants.has_winners:
            fields["winners"] = stopwatch.winners(lane)
        self.book.note(self.run, name, **fields, promoted=beats(ratio, spread, best_of(self.records)))


def _waste(candidate: Json, baseline: Json) -> str:
    """Why a candidate's machine code is not worth timing, or ""."""
    if baseline["tensor_cores"] and not candidate["tensor_cores"]:
        return "it loses the tensor cores"
    if candidate["spilled_bytes"] > baseline["spilled_bytes"] + _SPILL_BYTES:
        return f"it spills {candidate['spilled_bytes']} bytes a thread"
    return ""
