"""Plants seeded faults in emitted kernels and launchers, and counts how many the gate catches with its own inputs.

Usage: mutations.py [--direction SOURCE-to-TARGET] [--verify] [--count N] [--seed N] [--jobs N] PATH...

It runs the gate's validation in the simulators. The source's answers do not depend on the target, so they are found
once. A fault in a translation of kernels counts as caught only if it is refused on the cases that the correct one
needed. With --verify each draft is judged as anyone's candidate. That, and a torch source, needs `run` and
`cases(device)` in each file, or `get_inputs()`. Faults that do not compile for the first case are left out.
"""

import argparse
import ast
import multiprocessing
import os
import random
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(Path(__file__).parent))))

import fingerprints
from faults import Fault, faults_in
from snapshot import language_of

from translate.checking import jobs, judging
from translate.compiler.convert import Draft, convert
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.core.options import Options
from translate.gate import checker, validation
from translate.gate.finders.base import AnyFinder
from translate.gate.finders.function.reference import Reference
from translate.gate.job import Job
from translate.gate.observation import Trial
from translate.gate.pool import Sides, WorkerPool
from translate.source import scanning
from translate.workers import remote
from translate.workers.worker import Worker

CAUGHT, MISSED, EXCUSED, BROKEN = "caught", "missed", "changes nothing", "does not compile"
_POISONS = ("30000", "-30000")  # finite, like the paddings that are planted


@dataclass(frozen=True)
class Subject:
    file: Path
    options: Options
    draft: Draft
    as_candidate: bool

    def job(self, text: str, folder: str) -> Job:
        copy, options = Path(tempfile.mkdtemp(dir=folder), "draft.py"), self.options
        if self.as_candidate:
            copy.write_text(text)
            return jobs.job_for(scanning.read(self.file), scanning.read(copy), options, self.file)
        draft = replace(self.draft, text=text)
        return judging.job_for(self.file, options.source, options.target, draft, copy, **judging.job_options(options))


def subject_for(file: Path, source: str, target: str, as_candidate: bool) -> Subject | None:
    options = Options(source, target)
    if (as_candidate or source == "torch") and "def cases(" in file.read_text():
        options = replace(options, entry="run", examples=["[run(*case) for case in cases(device)]"])
    try:
        draft = convert(
            file, source, target, examples=options.examples, entry=options.entry if source == "torch" else ""
        )
    except Refusal:
        return None
    return Subject(file, options, draft, as_candidate)


class WatchedPool(WorkerPool):
    """The target's workers keep fingerprints from their start: a later patch would be blamed on the file."""

    def start(self, is_source: bool, *args: Any, **options: Any) -> Worker:
        worker = super().start(is_source, *args, **options)
        if not is_source:
            remote.call(worker, fingerprints.watch, self.job.target.language)
        return worker


def _code_of(finder: AnyFinder) -> set[str]:
    return remote.call(remote.worker_of(finder.sides.target), fingerprints.take)


def _verdict_of(refusal: Refusal, finder: AnyFinder | None) -> str:
    is_at_once = not (finder and finder.verdict.cases) and refusal.diagnostics[0].code in ("G201", "G206")
    return BROKEN if is_at_once else CAUGHT


class WholeCalls:
    """Judges copies of a file whose host function is compared."""

    def __init__(self, pool: WorkerPool) -> None:
        self._reference = Reference(pool)
        self.is_repeatable = False
        self._refusal: Refusal | None = None
        self._code = self._run(pool.job)[1]
        if self._refusal:
            raise self._refusal

    def judge(self, job: Job, function: str) -> tuple[str, bool]:
        """The verdict, and whether the kernels' code was the correct file's."""
        verdict, code = self._run(job)
        return verdict, code == self._code

    def _run(self, job: Job) -> tuple[str, set[str]]:
        kind = checker.function_finder_for(job)
        pool, finder = WatchedPool(job, kind.modules(job)), None
        try:
            finder = kind(pool, job, self._reference)
            validation.validate(finder)
            return MISSED, _code_of(finder)
        except Refusal as refusal:
            self._refusal = refusal
            return _verdict_of(refusal, finder), set()
        finally:
            pool.close()


class Kernels:
    """Judges copies of a translation of kernels, on the trials that the correct one needed."""

    def __init__(self, pool: WorkerPool) -> None:
        self._kind = checker.launch_finder_for(pool.job)
        self._text = "\n".join(pool.job.target_lines)
        sides = self._kind.start(pool)
        self._source = sides.source
        job = self._kind.with_real_calls(pool, sides)
        self._trials: list[list[Trial]] = []  # for each kernel
        for facts in job.kernels:
            finder = self._kind(pool, job, facts, sides)
            self._trials.append(
                [each for each in finder.trials() if validation.check(finder, each) and not finder.remark]
            )
            if not finder.coverage.is_complete():
                raise LookupError("the correct file is inconclusive")
        self._job, self._code = job, dict[str, set[str]]()
        trials = [trial for each in self._trials for trial in each]
        self.is_repeatable = not any(map(_reads_what_it_writes, trials))

    def judge(self, job: Job, function: str) -> tuple[str, bool]:
        verdict, code = self._run(job, function)
        if verdict == MISSED and function not in self._code:
            self._code[function] = self._run(self._job, function)[1]
        return verdict, code == self._code.get(function)

    def _run(self, job: Job, function: str) -> tuple[str, set[str]]:
        pool, finder = WatchedPool(job, self._kind.modules(job)), None
        try:
            sides = Sides(self._source, self._kind.load(pool, False, False).result())
            for facts, trials in zip(job.kernels, self._trials, strict=True):
                finder = self._kind(pool, job, facts, sides)
                if _may_run(self._text, facts.route or (facts.name,), function):
                    for trial in trials:
                        validation.check(finder, trial)
                    for trial in finder.probes():
                        validation.check(finder, trial)
            return MISSED, _code_of(finder)
        except Refusal as refusal:
            return _verdict_of(refusal, finder), set()
        except Failure:  # in loading it
            return BROKEN, set()
        finally:
            pool.close()


def _reads_what_it_writes(trial: Trial) -> bool:
    return bool(trial.reordered or trial.reads & {name.partition("[")[0] for name in trial.reference.writers})


def _may_run(text: str, route: tuple[str, ...], function: str) -> bool:
    """Whether a unit may reach a function. A helper that the host hands over has no caller in the text."""
    bodies = {node.name: ast.unparse(node) for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}
    if "launcher(" not in bodies.get(function, "").partition("def ")[0]:
        return True
    return route[0] == function or function in bodies.get(route[0], function)


def _verdict(judge: WholeCalls | Kernels, subject: Subject, fault: Fault, folder: str) -> str:
    """With the reason, for a fault that can be shown to change nothing."""

    def judged(*padding: str) -> tuple[str, bool]:
        return judge.judge(subject.job(fault.plant(subject.draft.text, *padding), folder), fault.function)

    verdict, is_same_code = judged()
    if verdict != MISSED:
        return verdict
    if is_same_code and fault.kind != "launcher":
        return f"{EXCUSED}: the compiler's IR computes the same on every case"
    if "copy_region" in fault.before and judge.is_repeatable:
        return f"{EXCUSED}: no kernel reads what it writes, so tuning on the real arrays is harmless"
    if fault.kind == "wrong padding" and all(judged(poison)[0] == MISSED for poison in _POISONS):
        return f"{EXCUSED}: poison in place of this padding reaches no store"
    return MISSED


def judge_all(subject: Subject, faults: list[Fault]) -> list[tuple[Fault, str]]:
    with tempfile.TemporaryDirectory() as folder:
        job = subject.job(subject.draft.text, folder)
        try:
            with checker.workers_for(job) as pool:
                judge = (Kernels if checker.launch_finder_for(job) else WholeCalls)(pool)
                return [(fault, _verdict(judge, subject, fault, folder)) for fault in faults]
        except (Refusal, LookupError) as error:
            print(f"left out: {subject.file.name}: {str(error)[:300]}", flush=True)
            return []


def choose(subjects: list[Subject], count: int, seed: int) -> list[list[Fault]]:
    """Each file's faults. It takes turns among the files, and within each among the kinds of fault."""
    generator, ranked = random.Random(seed), []
    for number, subject in enumerate(subjects):
        faults = faults_in(subject.draft.text, subject.options.target)
        generator.shuffle(faults)
        seen = Counter[str]()
        for fault in faults:
            seen[fault.kind] += 1
            ranked.append((seen[fault.kind] / len(subject.draft.kernels) + generator.random(), number, fault))
    chosen = sorted(ranked, key=lambda entry: entry[0])[:count]
    return [[fault for _, owner, fault in chosen if owner == number] for number in range(len(subjects))]


def report(tally: Counter[tuple[str, str]]) -> None:
    verdicts = (CAUGHT, MISSED, EXCUSED, BROKEN)
    print(f"| fault | {' | '.join(verdicts)} |")
    for kind in sorted({kind for kind, _ in tally}):
        print(f"| {kind} | {' | '.join(str(tally[kind, verdict]) for verdict in verdicts)} |")
    caught, missed, excused = (sum(n for (_, each), n in tally.items() if each == verdict) for verdict in verdicts[:3])
    rate, raw_rate = caught / max(caught + missed, 1), caught / max(caught + missed + excused, 1)
    print(f"caught {caught} of {caught + missed}: {rate:.1%}; with the {excused} that change nothing, {raw_rate:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--direction", default="cutile-to-triton")
    parser.add_argument("--verify", action="store_true")
    args = parser.parse_args()
    source, target = args.direction.split("-to-")
    found = (file for path in args.paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path]))
    files = [file.resolve() for file in found if language_of(file) == source]
    tally = Counter[tuple[str, str]]()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        drafts = [pool.submit(subject_for, file, source, target, args.verify) for file in files]
        subjects = [subject for each in drafts if (subject := each.result())]
        tasks = [
            (each, faults)
            for each, faults in zip(subjects, choose(subjects, args.count, args.seed), strict=True)
            if faults
        ]
        for (subject, _), verdicts in zip(tasks, pool.map(judge_all, *zip(*tasks, strict=True)), strict=True):
            for fault, verdict in verdicts:
                tally[fault.kind, verdict.partition(":")[0]] += 1
                if verdict.startswith((MISSED, EXCUSED)):
                    where = f"{subject.file.name}:{fault.line}"
                    print(f"{verdict}: {fault.kind} at {where}: {fault.before} -> {fault.planted()}", flush=True)
    report(tally)


if __name__ == "__main__":
    main()
