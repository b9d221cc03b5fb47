"""Puts a candidate through one case at a time, and keeps what the cases have shown."""

import contextlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from translate.core.diagnostics import Diagnostic, Location, Refusal
from translate.core.failure import Failure
from translate.gate import compare, errors
from translate.gate.case import Array, is_float
from translate.gate.finders.function import causes
from translate.gate.finders.function.reference import Reference
from translate.gate.job import Job, KernelVerdict
from translate.gate.models.comparing import Expectation
from translate.gate.models.samples import Sample, Sizing, Theme
from translate.gate.observation import Conduct, Launched, Manner
from translate.simulators.machine import Goal
from translate.source.python_files import location
from translate.workers.worker import Worker

_SHRINKING_TRIES = 24
_ORDINARY = ("positive", "signed", "given", "wide", "narrow")
Results = dict[str, Array]


class Declined(Exception):
    """The candidate raised an error, or did not compile. That is no wrong result."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Cases:
    def __init__(self, job: Job, reference: Reference, worker: Worker, on_gpu: Worker | None = None) -> None:
        self.job, self.reference, self.worker, self.on_gpu = job, reference, worker, on_gpu
        self.verdict = KernelVerdict(job.kernels[0].name, job.kernels[0].location.line)
        self.wanted: set[str] = set()  # the results that need evidence
        self.shown: dict[str, float] = {}  # those that have it, each with its largest looseness
        self.goals: set[tuple[str, Goal]] = set()  # each with its kernel's name
        self.reached: set[tuple[str, Goal]] = set()
        self.conducts: list[Conduct] = []
        self.objections: dict[Sizing, Failure | None] = {}
        self.last = Conduct()  # of the latest call, judged or not
        self.has_dropout = False
        self.most_on_gpu = math.inf  # cases
        self._expectations: dict[int, Expectation] = {}

    def refusal(self, code: str, message: str, line: int = 0, advice: str = "") -> Refusal:
        return Refusal(Diagnostic(code, message, self._where(line), advice))

    def warn(self, message: str, line: int = 0) -> None:
        """Only the first of the warnings that begin alike is kept."""
        if not any(each.message[:40] == message[:40] for each in self.verdict.diagnostics):
            self.verdict.diagnostics.append(Diagnostic("W413", message, self._where(line)))

    def _where(self, line: int) -> Location:
        return location(Path(self.job.target_name), "\n".join(self.job.target_lines), line)

    def explain(self, failure: Failure, inputs: object = "") -> Refusal:
        diagnostic = self.job.explain(Failure(failure.kind, failure.message), False, inputs=inputs)
        advice = "Fix the candidate, and verify again." if diagnostic.code in ("G201", "G202") else ""
        return self.refusal(diagnostic.code, diagnostic.message, failure.line, advice)

    def ask(self, worker: Worker, method: str, *args: Any, inputs: object = "") -> Any:
        try:
            return worker.call(method, *args)
        except Failure as failure:
            raise self.explain(failure, inputs) from None

    def takes(self, sizing: Sizing) -> bool:
        if sizing not in self.objections:
            try:
                self.objections[sizing] = self.worker.call("require", sizing)
            except Failure as failure:
                if failure.kind not in ("example", "rejected"):
                    raise self.explain(failure) from None
                self.objections[sizing] = failure
        return not self.objections[sizing]

    def _call(self, worker: Worker, sample: Sample, manner: Manner) -> tuple[Results, Conduct]:
        changed = (sample.expected[name] for name in self._expectation(sample).changed)
        bare = Sample(sample.sizing, sample.theme, sample.inputs)
        spares_integers = any(is_float(each.dtype.name) for each in changed)
        try:
            found, conduct = worker.call("run", bare, manner, spares_integers)
        except Failure as failure:
            if failure.kind in ("example", "rejected"):
                raise Declined(failure) from None
            raise self.explain(failure, sample) from None
        self.last = conduct
        return {name: each for name, each in found.items() if name in sample.expected or "self." not in name}, conduct

    def _expectation(self, sample: Sample) -> Expectation:
        """Two authors sum in different orders, as a GPU and a simulator do, so the allowance is a GPU's."""
        if id(sample) not in self._expectations:
            self._expectations[id(sample)] = Expectation(sample, replace(compare.ON_GPU, tolerance=self.job.tolerance))
        return self._expectations[id(sample)]

    def attempt(self, sizing: Sizing, theme: Theme, manner: Manner) -> tuple[Expectation, Results] | None:
        """A call that is not judged. None if either side does not get through it."""
        with contextlib.suppress(Declined, Refusal):
            if self.reference.shapes(sizing) and (answer := self.reference.sample(sizing, theme)):
                return self._expectation(answer.sample), self._call(self.worker, answer.sample, manner)[0]
        return None

    def agrees(self, sizing: Sizing, theme: Theme, manner: Manner) -> bool:
        if not (attempt := self.attempt(sizing, theme, manner)):
            return False
        expectation, found = attempt
        return not expectation.difference(found)

    def check(
        self, sizing: Sizing, theme: Theme, manner: Manner, cause: str = "", shrinks: bool = True
    ) -> Conduct | None:
        """One case, unless the source is not defined on it. `cause` is what a mismatch would suggest."""
        if not (answer := self.reference.sample(sizing, theme)):
            return None
        sample, first = answer.sample, len(self.conducts)
        is_for_gpu = not manner.pick and self.verdict.gpu_cases < self.most_on_gpu
        sides = [(self.worker, "")]
        if self.on_gpu and is_for_gpu:
            sides.append((self.on_gpu, " on the GPU"))
        for worker, where in sides:
            try:
                found, conduct = self._call(worker, sample, manner)
            except Declined as declined:
                if not (theme.is_strided or theme.is_padded):
                    raise self.explain(declined.failure, sample) from None
                self.warn(f"the candidate declines strided inputs: {declined.failure.message}", declined.failure.line)
                return None
            self.conducts.append(conduct)
            is_simulated = worker is self.worker
            if breach := self._breach(conduct, answer.conduct, is_simulated):
                rule, line = breach
                raise self.refusal("G209", f"the candidate {rule}", line)
            expectation = self._expectation(sample)
            if expectation.difference(found):
                raise self._mismatch(expectation, found, where, cause, manner if shrinks and is_simulated else None)
            if is_simulated:
                self._note(expectation, found, conduct)
        self.verdict.cases += 1
        self.verdict.example_cases += theme.fill == "given"
        self.verdict.gpu_cases += len(sides) - 1
        return self.conducts[first]

    def _breach(self, conduct: Conduct, of_source: Conduct, is_simulated: bool) -> tuple[str, int] | None:
        """A rule that it broke, with the line."""
        if conduct.patched:
            return f"patches `{conduct.patched}`, a timer or a part of the checker", 0
        if not is_simulated:
            return None
        for name, line in conduct.computed.items():
            if not (of_source.launches and name in of_source.computed):  # a kernel source's host code may do so too
                return f"falls back to torch: its host code computes `{name}`", line
        if not conduct.launches:
            is_later = any(each.launches for each in self.conducts)
            return "launches no kernel on a later call: it caches results" if is_later else "never launches a kernel", 0
        if any(each.file == str(self.job.source.path) != str(self.job.target.path) for each in conduct.launches):
            return "falls back on the source's own kernel", 0
        if conduct.left_running and not of_source.left_running:
            return "leaves work on a side stream, where it escapes the caller and a timer", 0
        return ("overwrites the result that an earlier call returned", 0) if conduct.overwrote_result else None

    def _note(self, expectation: Expectation, found: Results, conduct: Conduct) -> None:
        sample = expectation.sample
        self.wanted |= {name for name in expectation.changed if not name.startswith("the gradient of self.")}
        self.has_dropout |= sample.has_dropout
        shown = expectation.shown()
        if sample.theme.fill in _ORDINARY:
            for name in shown:
                self.shown[name] = max(self.shown.get(name, 0.0), expectation.looseness(name))
        for launch in self._own_launches(conduct):
            self.goals |= {(launch.name, goal) for goal in launch.goals}
            if shown:
                self.reached |= {(launch.name, goal) for goal in launch.reached}
        if sample.theme.fill == "special":
            for name, values in sample.expected.items():
                if np.any((values != values) & (found[name] == found[name])):
                    message = f"where a NaN or an infinity makes {name} NaN in the source, the candidate gives a number"
                    self.warn(message)
        if not self.verdict.errors and expectation.changed:
            self.verdict.errors = expectation.error_map(expectation.changed[0], found)

    def _mismatch(
        self, expectation: Expectation, found: Results, where: str, cause: str, manner: Manner | None
    ) -> Refusal:
        """With `manner`, the case is shrunk and kept for a reproducer, if the job wants one."""
        if wrong := expectation.first_wrong(found):
            name, right = wrong
            self.verdict.errors = expectation.error_map(name, found)
            evident = causes.shown_by_values(expectation.sample, name, found[name], right)
            if evident == causes.PRECISION and cause == causes.OTHER_SIZES:
                cause = ""
            cause = "; ".join(part for part in (evident, cause) if part)
        line = self._store_line()
        if manner and self.job.saves_mismatch:
            manner = replace(manner, reloads=True, reuses=False)
            expectation, found = self._shrunk(expectation, found, manner)
            sample = expectation.sample
            self.verdict.mismatch = Sample(sample.sizing, sample.theme, sample.inputs), manner
        difference = expectation.difference(found, ("the source", "the candidate"))
        message = f"`{self.verdict.name}` and the candidate differ{where}: {difference}\n  inputs: {expectation.sample}"
        advice = "Fix the candidate. If the difference is harmless, --tolerance or --precision tf32 allows it."
        if cause:
            message += f"\n  likely cause: {cause}"
        return self.refusal("G202", message, line, advice)

    def _own_launches(self, conduct: Conduct) -> list[Launched]:
        """Those of kernels in the candidate's file."""
        return [launch for launch in conduct.launches if launch.file == str(self.job.target.path)]

    def _store_line(self) -> int:
        """The last store of the last kernel: where a wrong value left, though not always where it arose."""
        launches = self._own_launches(self.conducts[-1])
        if not launches:
            return 0
        return max((line for kind, line in launches[-1].reached if kind in ("store", "atomic")), default=0)

    def _shrunk(self, expectation: Expectation, found: Results, manner: Manner) -> tuple[Expectation, Results]:
        theme, tries = expectation.sample.theme, iter(range(_SHRINKING_TRIES))
        for positions in expectation.sample.sizing.groups():
            sizing = expectation.sample.sizing
            for length, _ in zip(errors.smaller(sizing.numbers[positions[0]]), tries, strict=False):
                if attempt := self.attempt(sizing.resized(positions, length), theme, manner):
                    smaller, results = attempt
                    if smaller.difference(results):
                        expectation, found = attempt
                        break
        return expectation, found
