"""Tunes a file's kernels one after another, and checks the text that comes of it."""

import ast
import functools
import os
import time
from dataclasses import dataclass, field, replace

from translate.checking import evidence, judging
from translate.checking.ledger import Ledger
from translate.core.diagnostics import Diagnostic, Refusal, refuse
from translate.core.options import Options
from translate.core.results import Json
from translate.gate import checker
from translate.gate.finders.function.candidate import CandidateFinder
from translate.gate.pool import WorkerPool
from translate.source import output, winners
from translate.source.emitted import kernels_in
from translate.tuning import audit, finding, standings, writing
from translate.tuning.forms import Form, Untunable
from translate.tuning.launch_form import LauncherForm
from translate.tuning.search import Search
from translate.tuning.space import Space, classify
from translate.tuning.stopwatch import Lane, stopwatch_for
from translate.tuning.variants import Variants

_MOST_LANES = 8
_FIRST_CALLS = 2  # the small cases that run on the GPU too; at each new size the file would search again


@dataclass
class Tuner:
    """It fills in `result` and `found` as it goes, so that a refusal leaves what was learned."""

    pool: WorkerPool
    variants: Variants
    book: Ledger
    options: Options
    pins: bool
    result: Json
    found: list[Diagnostic]
    _lanes: list[Lane] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._text, self._job, self._reference = self.variants.text, self.variants.job, self.variants.reference
        self.result["contract"] = self.pool.verdict.contract = self._reference.contract(self.variants.base)
        self._run = evidence.begin(self.book, "tune", self._job, self.pool.verdict, self.found)
        self._stopwatch = stopwatch_for(self.pool, self.variants)

    def tuned_text(self, deadline: float) -> str | None:
        """The checked text to write, or None if nothing is to change."""
        self._lanes.append(Lane(self.variants.fresh_finder()))
        self._refuse_what_cannot_be_tuned()
        forms, outcomes = self._forms(), list[writing.Outcome]()
        # With a GPU a lane has a second worker, which compiles too.
        cores = len(os.sched_getaffinity(0)) // (2 if self._stopwatch else 1)
        while forms and len(self._lanes) < (self.options.jobs or min(cores, _MOST_LANES)):
            self._lanes.append(Lane(self.variants.fresh_finder()))
        for done, form in enumerate(forms):
            share = (deadline - time.monotonic()) / (len(forms) - done)
            if outcome := self._search(form, time.monotonic() + share):
                outcomes.append(outcome)
        edits = writing.edits_for(self._text, outcomes, self.pins)
        self.result["ledger"] = self.book.as_json(self._run)
        for outcome, row in zip(outcomes, self.result["tuned"], strict=True):
            row["written"] = outcome.written or None
            if outcome.reason:
                fate = "its winner is pinned" if outcome.written else "it can only be pinned, on a GPU"
                self._leave(outcome.form.function, f"{outcome.reason}, so {fate}")
        text = self._text.edited(edits)
        if self.pins and self.variants.has_winners:
            text = self._pinned(text, outcomes)
        return self._checked(text) if text != self._text.text else None

    def _pinned(self, text: str, outcomes: list[writing.Outcome]) -> str:
        """One of our outputs, with the winners of its own searches, and with none of those left."""
        if self._stopwatch:
            self._job.progress("tune", "finding the winners to pin")
            found = self._stopwatch.winners_of(winners.with_pin(text, False))
        else:
            found = winners.merged(*(outcome.best.get("winners") for outcome in outcomes))
        return winners.with_pin(winners.with_winners(text, found), True)

    def _refuse_what_cannot_be_tuned(self) -> None:
        if self.pins:
            self._refuse_what_cannot_be_pinned()
        if audit.tuning_lines(self._text.file, support=self._job.support):
            self._job.progress("validate", "the file's own tuning")
            if mistakes := audit.mistakes(self._text.file, self._lanes[0].finder, self.variants.base):
                raise Refusal(*mistakes)
        known = (each for run in self.book.like(self._run) for each in self.book.candidates[run].values())
        if self.pins and not self._stopwatch and not any(each["time_us"] for each in known):
            advice = "Run it on a GPU, or without --pin to write a search that times on first use."
            raise refuse("E302", "--pin needs timings, and there is no GPU and none in the ledger", None, advice)

    def _refuse_what_cannot_be_pinned(self) -> None:
        """Such a file would still search at run time."""
        tree, where = self._text.tree, self._text.file.at(0)
        if not self.variants.has_winners and (self._job.support or any(kernels_in(tree))):
            message = "--pin finds no table of winners here: an earlier release wrote this file, or it is a folder's"
            raise refuse("T107", message, where, "Translate its source again, as a single file, and pin that.")
        classes = [each.name.rstrip("_") for each in tree.body if isinstance(each, ast.ClassDef)]
        if self.variants.has_winners and LauncherForm.support_name in classes:
            message = "--pin cannot remove the search that `tune` wrote into this file"
            raise refuse("T107", message, where, "Pin the file that it was tuned from.")

    def _leave(self, function: ast.FunctionDef, reason: str) -> None:
        """Warns that a kernel gets no search."""
        self.found.append(Diagnostic("W415", f"`{function.name}`: {reason}", self._text.file.at(function.lineno)))

    def _forms(self) -> list[Form]:
        log = self._reference.usual(self.variants.base).reference.log
        launches = [each for each in log.launches if each.file == str(self._job.source.path)]
        if not launches:
            where = self._text.file.at(0)
            raise refuse("T107", "the examples launch no kernel of this file", where, "Tune the file that defines it.")
        picked = functools.cache(self._picked_tiles)
        forms: dict[tuple[ast.FunctionDef, str], Form] = {}
        for function, launch in finding.launched(self._text, launches, self._job.support):
            try:
                for form in finding.forms_of(self._text, function, launch, picked):
                    # The kernels of one factory share its settings.
                    forms.setdefault((form.function, form.name), form).kernel_names |= form.kernel_names
            except Untunable as reason:
                self._leave(function, str(reason))
        return list(forms.values())

    def _picked_tiles(self) -> dict[int, list[int]]:
        with self._job.explaining():
            return self._lanes[0].finder.sides.target.picked_tiles(self._reference.largest)

    def _search(self, form: Form, deadline: float) -> writing.Outcome | None:
        self._job.progress("tune", f"finding the settings of {form.name}")
        arch = self.pool.verdict.arch
        space = Space(form.launch, arch, self.variants.knobs(self._lanes[0].finder, form))
        if not space.knobs:
            self._leave(form.function, "the host code gives it no constant that is a tile size or a hint")
            return None
        search = Search(form, space, self.variants, self._lanes, self._stopwatch, self.book, self._run, deadline)
        if self._stopwatch or not self.pins:
            search.carry_out()
        known = standings.by_architecture(self.book, self._run, form.name, space.fixed)
        if not (records := known.get(arch)):
            self._leave(form.function, f"the ledger has no timings of it on {arch}; name the card with --arch")
            return None
        best = standings.best_of(records)
        kept = {name: standings.kept(each) for name, each in known.items()}
        verdicts = [each["verdict"] for each in records[1:]]
        row: Json = {"name": form.name, "line": form.function.lineno, "class": classify(form.launch)}
        row |= {"fixed": records[0], "best": best if best["promoted"] else None, "kept": kept}
        row |= {"counts": {each: verdicts.count(each) for each in ("valid", "refused", "pruned")}}
        self.result["tuned"].append(row | {"budget_ran_out": search.is_cut_short})
        return writing.Outcome(form, space.fixed, best, kept)

    def _checked(self, text: str) -> str:
        """It goes through the whole gate, as anyone's port would."""
        origin, newline = f"Tuned from {self._text.file.path.name} by tile-translate.", self._text.newline
        job = self.variants.job_for(output.with_header(text, [origin, "", ""], newline))
        finder = CandidateFinder(self.pool, replace(job, target_name="the tuned copy"), self._reference)
        finder.comparison.most_on_gpu = _FIRST_CALLS
        self.pool.verdict.kernels = [checker.judge(finder)]
        self.result |= judging.report(self.pool.verdict, self.options)
        if errors := [each for each in finder.verdict.diagnostics if each.exit_status]:
            raise Refusal(*errors)
        if not self.pins:
            text = winners.with_winners(text, judging.winners_of(self.pool.verdict))
        return output.with_header(text, [origin, *judging.summary(self.pool.verdict, self.options)], newline)
