"""Writes a file with other settings, and tries such a copy on the gate's cases."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from translate.core.diagnostics import Refusal
from translate.gate import validation
from translate.gate.case import HostCall, RunSettings, Sizing
from translate.gate.finders.function.candidate import CandidateFinder
from translate.gate.finders.function.reference import AFFORDABLE, Reference
from translate.gate.finders.function.sizes import TiledSizes
from translate.gate.job import Job
from translate.gate.observation import CallLog, Launched, Observation
from translate.gate.pool import WorkerPool
from translate.source import winners
from translate.source.emitted import support_in
from translate.source.python_files import lines_of
from translate.tuning.editing import Edit, Text
from translate.tuning.forms import Form
from translate.tuning.space import Knob

_MORE_WORK = 1.15  # halving a tile has to add this much to the blocks or the steps


class Variants:
    def __init__(self, text: Text, pool: WorkerPool, folder: Path, patience: float) -> None:
        """`patience` is how many seconds one step may take on a copy. Some settings keep a compiler for minutes."""
        self._patience = min(patience, pool.job.timeout)
        self.text, self.job, self._pool, self._folder = text, pool.job, pool, folder
        self.has_winners = winners.has_table(text.text)  # as our own outputs have
        self.reference = reference = Reference(pool, is_strict=True)
        sizes = TiledSizes(reference)
        self.base = sizes.base()
        ragged = sizes.ragged(self.base)
        given = [each for each in reference.given if reference.size(each) <= AFFORDABLE // 8][:2]
        self._sizings = list(dict.fromkeys([ragged, sizes.separated(ragged), self.base, *given]))
        self._numbers = itertools.count()

    def fresh_finder(self) -> CandidateFinder:
        return CandidateFinder(self._pool, replace(self.job, timeout=self._patience), self.reference, on_gpu=False)

    def job_for(self, text: str) -> Job:
        """Compilers read kernels from files, and record their paths, so each copy has a plain name of its own."""
        copy = self._folder / f"variant_{next(self._numbers)}.py"
        copy.write_bytes(text.encode(self.text.file.encoding))
        return replace(
            self.job,
            target=replace(self.job.target, path=copy),
            target_lines=lines_of(text),
            support=support_in(lines_of(text)),
        )

    def load(self, finder: CandidateFinder, edits: Iterable[Edit]) -> None:
        finder.comparison.job = self.job_for(self.text.edited(edits))
        with finder.job.explaining():
            finder.sides.target.load(finder.job.target)

    def validate(self, finder: CandidateFinder) -> None:
        """On the finest sizes that the file itself takes, which a larger tile has to get right too."""
        for sizing in self._sizings:
            _check(finder, HostCall(sizing, "normal"))
        if not finder.coverage.shown:
            for sizing in self._sizings:
                _check(finder, HostCall(sizing, "uniform"))

    def knobs(self, finder: CandidateFinder, form: Form) -> list[Knob]:
        """A constant is a setting if changing it leaves the results, and changes how the work is divided."""
        found = []
        for name, constant in form.constants.items():
            taken = {node for each in form.bound.values() for node in each}
            for binding in (each for each in constant.bindings if taken.isdisjoint(each)):
                form.bound[name] = binding
                if role := self._role(finder, form, name, constant.value):
                    found.append(Knob(name, constant.value, role))
                    break
                del form.bound[name]
        return found + form.hints

    def _role(self, finder: CandidateFinder, form: Form, name: str, value: int) -> str:
        """The role that a trial with another value shows, as in `Knob`, or "" if the constant is no setting."""
        other = value // 2 if value > 16 and value % 2 == 0 else 2 * value
        with contextlib.suppress(Refusal):
            self.load(finder, form.pinned({name: other}))
            for old, new in filter(None, (self._both(finder, form, each) for each in self._revealing(value))):
                small, large = (new, old) if other < value else (old, new)
                for role, measure in (("block", "blocks"), ("step", "steps")):
                    if _total(small, measure) > _MORE_WORK * _total(large, measure):
                        return role
            self.load(finder, form.pinned({name: 1 if value > 1 else 2}))
            if value <= 16 and (both := self._both(finder, form, self.base)):
                differing = [
                    each for each in ("blocks", "flops", "order") if len({_total(one, each) for one in both}) > 1
                ]
                return "swizzle" if differing == ["order"] else ""
        return ""

    def _both(
        self, finder: CandidateFinder, form: Form, sizing: Sizing
    ) -> tuple[list[Launched], list[Launched]] | None:
        """The kernel's launches in the file and in the copy that is loaded, once their results have agreed."""
        call = HostCall(sizing, "normal")
        found, trial = _check(finder, call), self.reference.trial(call)
        if not (found and trial):
            return None
        return launches_of(trial.reference.log, form.kernel_names), launches_of(found.log, form.kernel_names)

    def _revealing(self, tile: int) -> Iterator[Sizing]:
        """The usual sizes, and then each axis in turn made longer than the tile."""
        yield self.base
        for positions in self.reference.largest.groups():
            longer = self.base.resized(positions, 2 * tile)
            if self.base.numbers[positions[0]] < 2 * tile and self.reference.is_defined(longer):
                yield longer


def _check(finder: CandidateFinder, call: HostCall) -> Observation | None:
    """One case, unless the source is not defined on it."""
    trial = finder.trial(call, RunSettings())
    return validation.check(finder, trial) if trial else None


def launches_of(log: CallLog, kernels: set[str]) -> list[Launched]:
    return [each for each in log.launches if kernels & {each.name, each.factory}]


def _total(launches: Sequence[Launched], measure: str) -> int:
    return sum(getattr(each, measure) for each in launches)
