"""Plants seeded faults in emitted kernels and launchers, and counts how many the gate catches with its own inputs.

Usage: mutations.py [--direction SOURCE-to-TARGET] [--arch A] [--verify] [--count N] [--seed N] [--jobs N] PATH...

It runs the gate's validation in the simulators. The source's answers do not depend on the target, so they are found
once. A fault in a translation of kernels counts as caught only if it is refused on the cases that the correct one
needed. With --verify each draft is judged as anyone's candidate. That, and a torch source, needs `run` and
`cases(device)` in each file, or `get_inputs()`. Faults that do not compile for the first case are left out.
A candidate may flush subnormals, so with --verify such survivors are counted apart, and are in the second rate.
"""

import argparse
import ast
import contextlib
import multiprocessing
import os
import random
import re
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(Path(__file__).parent))))

import fingerprints
from excuses import Survivor, code_for_any_sizes, excuse, machine_code_of
from faults import Fault, faults_in
from fingerprints import Code
from snapshot import language_of

from translate.checking import jobs, judging
from translate.compiler.convert import Draft, convert
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.core.options import Options
from translate.core.vendors import is_ascend
from translate.gate import checker, validation
from translate.gate.case import Case
from translate.gate.finders.base import AnyFinder
from translate.gate.finders.function.reference import Reference
from translate.gate.job import Job
from translate.gate.observation import Trial
from translate.gate.pool import Sides, WorkerPool
from translate.source import scanning
from translate.source.emitted import kernels_in
from translate.workers import remote
from translate.workers.worker import Worker

CAUGHT, MISSED, EXCUSED, BROKEN = "caught", "missed", "changes nothing", "does not compile"
ALLOWED = "allowed by policy"
VERDICTS = CAUGHT, MISSED, EXCUSED, ALLOWED, BROKEN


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


def subject_for(file: Path, source: str, target: str, as_candidate: bool, arch: str | None = None) -> Subject | None:
    options = Options(source, target, arch=arch)
    if (as_candidate or source == "torch") and "def cases(" in file.read_text():
        options = replace(options, entry="run", examples=["[run(*case) for case in cases(device)]"])
    try:
        draft = convert(
            file, source, target, arch=arch, examples=options.examples, entry=options.entry if source == "torch" else ""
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


def _code_of(finder: AnyFinder) -> list[Code]:
    return fingerprints.taken_from(finder.sides.target)


def _verdict_of(refusal: Refusal, finder: AnyFinder | None) -> str:
    is_at_once = not (finder and finder.verdict.cases) and refusal.diagnostics[0].code in ("G201", "G206")
    return BROKEN if is_at_once else CAUGHT


class WholeCalls:
    """Judges copies of a file whose host function is compared."""

    def __init__(self, pool: WorkerPool) -> None:
        self._job, self._reference = pool.job, Reference(pool)
        self.is_repeatable = False
        self._refusal: Refusal | None = None
        self._code = self._run(pool.job)[1]
        if self._refusal:
            raise self._refusal

    def judge(self, job: Job, function: str) -> tuple[str, list[Code]]:
        """The verdict, and for a survivor the kernels that were compiled."""
        return self._run(job)

    def correct_code(self, function: str) -> list[Code]:
        return self._code

    def builds_alike(self, job: Job, function: str) -> bool:
        return False  # it has no cases of single kernels to build

    def _run(self, job: Job) -> tuple[str, list[Code]]:
        kind = checker.function_finder_for(job)
        pool, finder = WatchedPool(job, kind.modules(job)), None
        try:
            finder = kind(pool, job, self._reference)
            validation.validate(finder)
            if job is self._job:
                self.is_repeatable = _is_repeatable(finder)
            return MISSED, _code_of(finder)
        except Refusal as refusal:
            self._refusal = refusal
            return _verdict_of(refusal, finder), []
        finally:
            pool.close()


def _is_repeatable(finder: AnyFinder) -> bool:
    """Whether no kernel reads what it writes. One that writes to an argument may, since arguments can overlap."""
    launches = [launch for log in finder.comparison.logs for launch in log.launches]
    has_only_new_results = all(name.startswith("the ") for name in finder.coverage.shown)
    return has_only_new_results and not any(launch.reads & launch.writes for launch in launches)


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
        self._job, self._code = job, dict[str, list[Code]]()
        self._built: dict[str, str] = {}  # the correct file's machine code, by case
        self.correct_code("")  # if the probes refused it, every fault would count as caught
        self.is_repeatable = False  # its caller may pass arrays that overlap

    def correct_code(self, function: str) -> list[Code]:
        if function not in self._code:
            verdict, self._code[function] = self.judge(self._job, function)
            if verdict != MISSED:
                raise LookupError("the correct file is refused")
        return self._code[function]

    def builds_alike(self, job: Job, function: str) -> bool:
        """Whether the machine code is the correct file's, for each mixture of dtypes."""
        if job.arch and is_ascend(job.arch):
            return False  # a kernel is built for each shape there, so one case says nothing of the others
        with contextlib.ExitStack() as stack:
            correct, faulty = (self._target(each, stack) for each in (self._job, job))
            for case in self._one_of_each_dtype(function):
                if code_for_any_sizes(correct, case) == code_for_any_sizes(faulty, case) != []:
                    continue  # which saves two builds
                if str(case) not in self._built:
                    self._built[str(case)] = machine_code_of(correct, case)
                if not self._built[str(case)] or machine_code_of(faulty, case) != self._built[str(case)]:
                    return False
        return True

    def _target(self, job: Job, stack: contextlib.ExitStack) -> Any:
        pool = stack.enter_context(contextlib.closing(WatchedPool(job, self._kind.modules(job))))
        return self._kind.load(pool, False, False).result()

    def _one_of_each_dtype(self, function: str) -> list[Case]:
        cases = {}
        for facts, trials in zip(self._job.kernels, self._trials, strict=True):
            for case in (each.case for each in trials if _may_run(self._text, facts.route or (facts.name,), function)):
                flags = [value for value in case.arguments.values() if value is None or type(value) is bool]
                cases.setdefault(str([facts.name, flags, [each.dtype for each in case.arrays().values()]]), case)
        return list(cases.values())

    def judge(self, job: Job, function: str) -> tuple[str, list[Code]]:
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
            return _verdict_of(refusal, finder), []
        except Failure:  # in loading it
            return BROKEN, []
        finally:
            pool.close()


def _may_run(text: str, route: tuple[str, ...], function: str) -> bool:
    """Whether a unit may reach a function. A helper that the host hands over has no caller in the text."""
    tree = ast.parse(text)
    public_names = {kernel.name: launch.name for launch, kernel in kernels_in(tree) if kernel in tree.body}
    if function not in public_names:
        return True
    bodies = {node.name: ast.unparse(node) for node in tree.body if isinstance(node, ast.FunctionDef)}
    return public_names[function] in bodies.get(route[0], public_names[function])


def _verdict(judge: WholeCalls | Kernels, subject: Subject, fault: Fault, folder: str) -> str:
    """With the reason, for a fault that can be shown to change nothing."""

    def judged(*padding: str) -> tuple[str, list[Code]]:
        return judge.judge(subject.job(fault.plant(subject.draft.text, *padding), folder), fault.function)

    def survives_padding(padding: str) -> bool:
        return judged(padding)[0] == MISSED

    def builds_alike() -> bool:
        return judge.builds_alike(subject.job(fault.plant(subject.draft.text), folder), fault.function)

    verdict, code = judged()
    if verdict != MISSED:
        return verdict
    correct = judge.correct_code(fault.function)
    text, is_repeatable, is_whole_call = subject.draft.text, judge.is_repeatable, isinstance(judge, WholeCalls)
    reason = excuse(Survivor(fault, text, code, correct, survives_padding, builds_alike, is_repeatable, is_whole_call))
    if not reason and subject.as_candidate and fault.kind == "flushed subnormals":
        return f"{ALLOWED}: a candidate may flush"
    return f"{EXCUSED}: {reason}" if reason else MISSED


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


def choose(subjects: list[Subject], count: int, seed: int, only: str) -> list[list[Fault]]:
    """Each file's faults. It takes turns among the files, and within each among the kinds of fault."""
    generator, ranked = random.Random(seed), []
    for number, subject in enumerate(subjects):
        faults = faults_in(subject.draft.text, subject.options.target)
        faults = [fault for fault in faults if re.search(only, f"{fault.kind}: {fault.before}")]
        generator.shuffle(faults)
        seen = Counter[str]()
        for fault in faults:
            seen[fault.kind] += 1
            ranked.append((seen[fault.kind] / len(subject.draft.kernels) + generator.random(), number, fault))
    chosen = sorted(ranked, key=lambda entry: entry[0])[:count]
    return [[fault for _, owner, fault in chosen if owner == number] for number in range(len(subjects))]


def report(tally: Counter[tuple[str, str]]) -> None:
    print(f"| fault | {' | '.join(VERDICTS)} |")
    for kind in sorted({kind for kind, _ in tally}):
        print(f"| {kind} | {' | '.join(str(tally[kind, verdict]) for verdict in VERDICTS)} |")
    print(summary(tally))


def summary(tally: Counter[tuple[str, str]]) -> str:
    totals = (sum(n for (_, each), n in tally.items() if each == verdict) for verdict in VERDICTS)
    caught, missed, excused, allowed, _ = totals
    rate, raw_rate = caught / max(caught + missed, 1), caught / max(caught + missed + excused + allowed, 1)
    others = f"the {excused} that change nothing" + (f" and the {allowed} that are {ALLOWED}" if allowed else "")
    return f"caught {caught} of {caught + missed}: {rate:.1%}; with {others}, {raw_rate:.1%}"


def _is_in(file: Path, language: str) -> bool:
    if language == "triton":
        return bool(re.search(r"^\s*@triton\.jit\b", file.read_text(errors="replace"), re.MULTILINE))
    return language_of(file) == language


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--direction", default="cutile-to-triton")
    parser.add_argument("--only", default="", help="a pattern that a fault's kind and text must match")
    parser.add_argument("--arch")
    parser.add_argument("--verify", action="store_true")
    args = parser.parse_args()
    source, target = args.direction.split("-to-")
    found = (file for path in args.paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path]))
    files = [file.resolve() for file in found if _is_in(file, source)]
    tally = Counter[tuple[str, str]]()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        drafts = [pool.submit(subject_for, file, source, target, args.verify, args.arch) for file in files]
        subjects = [subject for each in drafts if (subject := each.result())]
        tasks = [
            (each, faults)
            for each, faults in zip(subjects, choose(subjects, args.count, args.seed, args.only), strict=True)
            if faults
        ]
        running = {pool.submit(judge_all, subject, faults): subject for subject, faults in tasks}
        for done in as_completed(running):
            subject = running[done]
            for fault, verdict in done.result():
                tally[fault.kind, verdict.partition(":")[0]] += 1
                if verdict.startswith((MISSED, EXCUSED, ALLOWED)):
                    where = f"{subject.file.name}:{fault.line}"
                    print(f"{verdict}: {fault.kind} at {where}: {fault.before} -> {fault.planted()}", flush=True)
            print(f"so far, with {subject.file.name}: {summary(tally)}", flush=True)
    report(tally)


if __name__ == "__main__":
    main()
