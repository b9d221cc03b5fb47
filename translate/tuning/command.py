"""`translate tune`: from a file's path to a checked copy that is tuned."""

import ast
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from translate import evidence, judging, results, scanning, verifying
from translate import output as outputs
from translate.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.gate.ports import check
from translate.gate.ports.records import Launched
from translate.ledger import Ledger, opened
from translate.options import Options
from translate.tuning import audit, search, writing
from translate.tuning.editing import Text
from translate.tuning.forms import Form, Untunable
from translate.tuning.launch_form import CuTileForm, LauncherForm
from translate.tuning.space import Space, classify
from translate.tuning.tilelang_form import TileLangForm
from translate.tuning.triton_form import TritonForm
from translate.tuning.variants import Variants

_FORMS: dict[str, type[Form]] = {"triton": TritonForm, "cutile": CuTileForm, "tilelang": TileLangForm}
_SEARCH_SHARE = 0.7  # of the budget; the rest is for the check of the file that is written
_MOST_LANES = 8
_NO_SLOWER = 0.95  # the written file's least speed, which leaves room for noise


def tune(
    path: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    examples: Sequence[str] = (),
    entry: str | None = None,
    backward: bool = False,
    budget: float = 120,
    pin: bool = False,
    ledger: str | os.PathLike[str] | None = None,
    arch: str | None = None,
    require_gpu: bool = False,
    tolerance: float | None = None,
    timeout: float | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    diff: bool = False,
    progress: verifying.Progress | None = None,
) -> dict[str, Any]:
    """Searches each kernel's settings, writes a checked copy of the file, and returns what `--json` prints."""
    began, file, found = time.monotonic(), Path(path), list[Diagnostic]()
    result = results.outline(file) | {"output": None, "diff": None, "checked": None, "kernels": [], "tuned": []}
    result |= {"contract": None, "ledger": None}
    with results.collecting(found, file):
        source = scanning.read(file)
        if not 0 < budget < float("inf"):
            raise refuse("T004", "--budget must be more than 0")
        given = {"examples": examples, "entry": entry, "backward": backward, "arch": arch, "require_gpu": require_gpu}
        options = verifying.options_for(
            source, source.language, tolerance=tolerance, timeout=timeout, jobs=jobs, **given
        )
        if source.language == "torch":
            raise refuse(
                "T107",
                "this file imports no kernel language",
                source.at(0),
                "Translate it first, with torch-to-triton.",
            )
        destination = Path(output) if output else file.with_name(f"{file.stem}_tuned.py")
        outputs.check_destination(destination, file, overwrite)
        book_path = Path(ledger) if ledger else destination.with_name(f"{file.stem}.ledger.jsonl")
        if book_path.resolve() == destination.resolve():
            raise refuse("T004", "the ledger and the output have to be two files", Location(str(book_path)))
        options = replace(options, min_speed=_NO_SLOWER)
        job = verifying.job_for(source, source, options, file, progress=progress or (lambda *_: None))
        with check.bench_for(job) as bench, tempfile.TemporaryDirectory(prefix="translate-") as folder:
            job.progress("compile", "loading the file")
            variants = Variants(Text(source), bench, Path(folder))
            with opened(book_path) as book:
                work = _Tuning(bench, variants, book, options, found, result)
                text = work.run(began + _SEARCH_SHARE * budget, pin)
            result["status"] = "unchanged"
            if text:
                outputs.write(destination, text.encode(source.encoding), outputs.mode_of(file), overwrite)
                result |= {"output": str(destination), "status": judging.status_of(result["kernels"])}
                result["diff"] = outputs.diff(source.text, text, str(file), str(destination)) if diff else None
    return results.concluded(result, found)


class _Tuning:
    def __init__(
        self,
        bench: check.Bench,
        variants: Variants,
        book: Ledger,
        options: Options,
        found: list[Diagnostic],
        result: results.Json,
    ) -> None:
        self.bench, self.variants, self.book, self.options, self.found, self.result = (
            bench,
            variants,
            book,
            options,
            found,
            result,
        )
        self.text, self.job, self.reference = variants.text, variants.job, variants.reference
        result["contract"] = bench.verdict.contract = self.reference.contract(variants.base)
        self.run_id = evidence.begin(book, "tune", self.job, bench.verdict, found)
        self.stopwatch = stopwatch_for(bench, variants)

    def run(self, deadline: float, pins: bool) -> str | None:
        """The text to write, if any."""
        first = search.Lane(self.variants.fresh_cases())
        if audit.tuning_lines(self.text.file, support=self.job.support):
            self.job.progress("validate", "the file's own tuning")
            if mistakes := audit.mistakes(self.text.file, first.cases, self.variants.base):
                raise Refusal(*mistakes)
        if pins and not self.stopwatch and not self._timed_runs():
            advice = "Run it on a GPU, or without --pin to write a search that times on first use."
            raise refuse("E302", "--pin needs timings, and there is no GPU and none in the ledger", None, advice)
        forms, outcomes = list(self._forms()), []
        count = self.options.jobs or min(
            max(len(os.sched_getaffinity(0)) // (2 if self.stopwatch else 1), 1), _MOST_LANES
        )
        lanes = [first, *(search.Lane(self.variants.fresh_cases()) for _ in range((count - 1) * bool(forms)))]
        for number, form in enumerate(forms):
            share = (deadline - time.monotonic()) / (len(forms) - number)
            outcomes += filter(None, [self._search(form, lanes, time.monotonic() + share, pins)])
        self.result["ledger"] = self.book.as_json(self.run_id)
        edits = writing.edits_for(self.text, outcomes, pins)
        for outcome, row in zip(outcomes, self.result["tuned"], strict=True):
            row["written"] = outcome.written or None
            if outcome.reason:
                self._leave(
                    outcome.form.function,
                    f"{outcome.reason}, so "
                    + ("its winner is pinned" if outcome.written else "it can only be pinned, on a GPU"),
                )
        return self._checked(self.text.edited(edits), outcomes) if edits else None

    def _leave(self, function: ast.FunctionDef, reason: str) -> None:
        self.found.append(Diagnostic("W415", f"`{function.name}`: {reason}", self.text.file.at(function.lineno)))

    def _forms(self) -> Iterator[Form]:
        launches: dict[str, Launched] = {}
        for each in self.reference.usual(self.variants.base)[1].launches:
            launches.setdefault(each.factory or each.name, each) if each.file == str(self.job.source.path) else None
        if not launches:
            raise refuse(
                "T107",
                "the examples launch no kernel of this file",
                self.text.file.at(0),
                "Tune the file that defines it.",
            )
        functions = [each for each in ast.walk(self.text.tree) if isinstance(each, ast.FunctionDef)]
        for function in (each for each in functions if each.name in launches and each.lineno not in self.job.support):
            decorators = [scanning.last_name(each) for each in function.decorator_list]
            is_ours = any(each.startswith("launcher") for each in decorators)
            calls = (each for each in ast.walk(self.text.tree) if isinstance(each, ast.Call))
            is_searched = any(
                function.name in scanning.names_in(each)
                and scanning.last_name(each).lower().rstrip("_").endswith("search")
                for each in calls
            )
            try:
                if is_searched or any(each.startswith(("autotune", "tuned", "pinned")) for each in decorators):
                    raise Untunable("it tunes itself, and that code has none of the usual mistakes")
                launch = launches[function.name]
                yield (LauncherForm if is_ours else _FORMS[launch.language])(self.text, function, launch)
            except Untunable as reason:
                self._leave(function, str(reason))

    def _timed_runs(self) -> list[str]:
        return [
            run for run in self._sibling_runs() if any(each["time_us"] for each in self.book.candidates[run].values())
        ]

    def _sibling_runs(self) -> list[str]:
        """Those with the same evidence, in any place."""
        own = self.book.runs[self.run_id]
        return [
            name
            for name, run in self.book.runs.items()
            if all(run.get(key) == own[key] for key in ("subject", "evidence"))
        ]

    def _search(self, form: Form, lanes: list[search.Lane], deadline: float, pins: bool) -> writing.Outcome | None:
        self.job.progress("tune", f"finding the settings of {form.name}")
        arch, knobs = self.bench.verdict.arch, self.variants.knobs(lanes[0].cases, form)
        if not knobs:
            self._leave(form.function, "the host code gives it no constant that is a tile size or a hint")
            return None
        space = Space(form.launch, arch, knobs)
        work = search.Search(form, space, self.variants, lanes, self.stopwatch, self.book, self.run_id, deadline)
        by_arch: dict[str, list[results.Json]] = {}
        if self.stopwatch or not pins:
            work.carry_out()
        # Timings outrank a list that was only validated.
        for run in sorted(self._sibling_runs(), key=lambda run: (run in self._timed_runs(), run == self.run_id)):
            records = search.records_of(self.book, run, form.name)
            if records and all(_fits(each["settings"], space.fixed) for each in records):
                by_arch[str(self.book.runs[run].get("arch"))] = records
        by_arch = {name: each for name, each in sorted(by_arch.items()) if name.isidentifier()}
        if not (
            records := by_arch.get(arch)
            if self.stopwatch or not pins
            else by_arch.get(arch) or next(iter(by_arch.values()), None)
        ):
            return None
        best, kept = (
            search.best_of(records),
            {name: [e["settings"] for e in search.kept(each)] for name, each in by_arch.items()},
        )
        row = {"name": form.name, "line": form.function.lineno, "class": classify(form.launch), "fixed": records[0]}
        row |= {"best": best if best["promoted"] else None, "kept": kept, "budget_ran_out": work.is_cut_short}
        row["counts"] = {
            verdict: sum(e["verdict"] == verdict for e in records[1:]) for verdict in ("valid", "refused", "pruned")
        }
        self.result["tuned"].append(row)
        return writing.Outcome(form, space.fixed, best, kept)

    def _checked(self, text: str, outcomes: list[writing.Outcome]) -> str:
        header = [f"Tuned from {self.text.file.path.name} by tile-translate.", "", ""]
        job = self.variants.job_for(outputs.with_header(text, header, self.text.newline))
        added = len(job.target_lines) - len(self.job.target_lines)
        support = self.job.support and range(self.job.support.start, self.job.support.stop + max(added, 0))
        cases = check.judge(self.bench, replace(job, support=support, target_name="the tuned copy"), self.reference)
        self.found += (each for each in cases.own.diagnostics if each.exit_status)
        self.result |= judging.report(self.bench.verdict, self.options)
        if any(each.exit_status for each in self.found):
            raise Refusal()
        return outputs.with_header(
            text, [header[0], *judging.summary(self.bench.verdict, self.options)], self.text.newline
        )


def stopwatch_for(bench: check.Bench, variants: Variants) -> search.Stopwatch | None:
    return search.Stopwatch(bench, variants) if bench.verdict.gpu else None


def _fits(settings: results.Json, fixed: dict[str, int]) -> bool:
    """A ledger is a file that anyone may have edited, and these become code."""
    return settings.keys() == fixed.keys() and all(type(each) is int for each in settings.values())
