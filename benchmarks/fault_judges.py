"""Has the gate judge copies of a translation that each hold one fault."""

import ast
import contextlib
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fingerprints
from excuses import Survivor, code_for_any_sizes, excuse, machine_code_of
from faults import Fault
from fingerprints import Code

from translate.checking import jobs, judging
from translate.compiler.convert import Draft, convert
from translate.core.diagnostics import Refusal
from translate.core.facts import KernelFacts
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
            for trial in finder.probes():  # if these refused it, every fault would count as caught
                validation.check(finder, trial)
        self._job, self._code = job, dict[str, list[Code]]()
        self._built: dict[str, str] = {}  # the correct file's machine code, by case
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
            for case in (each.case for each in trials if _may_run(self._text, facts, function)):
                flags = [value for value in case.arguments.values() if value is None or type(value) is bool]
                cases.setdefault(str([facts.name, flags, [each.dtype for each in case.arrays().values()]]), case)
        return list(cases.values())

    def judge(self, job: Job, function: str) -> tuple[str, list[Code]]:
        pool, finder = WatchedPool(job, self._kind.modules(job)), None
        try:
            sides = Sides(self._source, self._kind.load(pool, False, False).result())
            for facts, trials in zip(job.kernels, self._trials, strict=True):
                finder = self._kind(pool, job, facts, sides)
                if _may_run(self._text, facts, function):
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


def _may_run(text: str, unit: KernelFacts, function: str) -> bool:
    """Whether a unit may reach a function. A helper that the host hands over has no caller in the text."""
    tree = ast.parse(text)
    launched = {kernel.name: launch.name for launch, kernel in kernels_in(tree) if kernel in tree.body}
    bodies = {node.name: ast.unparse(node) for node in tree.body if isinstance(node, ast.FunctionDef)}
    entry = (*unit.route, unit.name)[0]
    if function in launched:
        return launched[function] in bodies.get(entry, launched[function])
    is_plain_kernel = f"{function}[" in text and f"{function}(" not in text.replace(f"def {function}(", "")
    return function == entry or not is_plain_kernel


def verdict_on(judge: WholeCalls | Kernels, subject: Subject, fault: Fault, folder: str) -> str:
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
    facts = is_repeatable, is_whole_call, subject.options.source == "triton"
    reason = excuse(Survivor(fault, text, code, correct, survives_padding, builds_alike, *facts))
    if not reason and subject.as_candidate and fault.kind == "flushed subnormals":
        return f"{ALLOWED}: a candidate may flush"
    return f"{EXCUSED}: {reason}" if reason else MISSED
