"""Plants seeded faults in emitted kernels and launchers, and counts how many the gate catches with its own inputs.

Usage: mutations.py [--direction SOURCE-to-TARGET] [--count N] [--seed N] [--jobs N] PATH...

It runs the gate's validation stage in the simulators. The source's cases do not depend on the translation, so they are
made once for each kernel. A fault counts as caught only if the gate refuses it on the cases that the correct
translation needed. Faults that do not compile for the first case are left out of the count.
"""

import argparse
import ast
import contextlib
import hashlib
import importlib
import multiprocessing
import os
import random
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from corpus import kernel_files
from faults import Fault, faults_in

from translate.checking.judging import job_for
from translate.compiler.convert import Draft, convert
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate import checker as check
from translate.gate.case import Trial
from translate.gate.finders.factory import finder as programs
from translate.gate.finders.kernel import side
from translate.gate.job import Job, KernelVerdict
from translate.gate.validation import Crew, Validation
from translate.simulators import machine, memory, ssa
from translate.workers.worker import Worker

ARCH = "sm_90"
CODE: set[str] = set()  # the fingerprints of what this process has simulated


class InProcess:
    """A worker's interface on the target's side in this process, which is thrown away after one fault."""

    def __init__(self, job: Job) -> None:
        module = importlib.import_module(programs.WORKERS) if job.kernels[0].route else side
        self.side = module.SimulatedSide(job.target, ARCH, False, False)

    def call(self, method: str, *args: Any) -> Any:
        try:
            return getattr(self.side, method)(*args)
        except memory.Fault as fault:
            raise Failure("fault", fault.message, fault.line) from None
        except ssa.Unreadable as error:
            raise Failure("simulator", str(error)) from None


@dataclass
class Baseline:
    file: Path
    languages: tuple[str, str]
    draft: Draft
    trials: list[list[Trial]] = field(default_factory=list)  # for each kernel
    code: list[set[str]] = field(default_factory=list)

    def job(self, text: str, folder: str) -> Job:
        job = job_for(self.file, *self.languages, replace(self.draft, text=text), Path(folder) / self.file.name)
        return programs.rooted(job) if job.kernels[0].route else job


def _fingerprint(entry: ssa.Op) -> str:
    """What a kernel computes, whatever the names of its values and the order of its pure ops."""
    meanings: dict[str, str] = {}

    def digest(op: ssa.Op) -> str:
        text = re.sub(r"%[\w.$\-]+(#\d+)?", lambda m: meanings.setdefault(m[0], "argument " + m[0]), op.text)
        return hashlib.sha1(f"{op.name} {text}".encode()).hexdigest()

    def effects(op: ssa.Op) -> list[str]:
        own, found = digest(op), []
        for block in (block for region in op.regions for block in region):
            meanings.update({name: f"{own} {n}" for n, name in enumerate(block.arguments)})
            found += [effect for inner in block.ops for effect in effects(inner)]
        meanings.update({name: f"{own} {hash(tuple(found))} {n}" for n, name in enumerate(op.results)})
        return [own, *found] if op.regions or not op.results or re.search("load|atomic", op.name) else []

    return " ".join(effects(entry))


def watch_code(target: str) -> None:
    """Has every kernel that is read for simulation leave its fingerprint in CODE."""
    kind: Any = machine.Program
    if target == "tilelang":
        kind = importlib.import_module("translate.simulators.tilelang").TileLangProgram
    read = kind.__init__

    def reading(program: Any, code: Any, *args: Any) -> None:
        read(program, code, *args)
        CODE.add(_fingerprint(code) if isinstance(code, ssa.Op) else code.script())

    kind.__init__ = reading


def _validation(job: Job, facts: Any, crew: Crew) -> Validation:
    CODE.clear()
    kind = programs.ProgramValidation if facts.route else Validation
    return kind(job, facts, crew, KernelVerdict(facts.name, 0))


def baseline(task: tuple[Path, tuple[str, str]]) -> Baseline | None:
    """The cases on which the correct translation passes. None if it does not."""
    compare, trials = Validation.check, list[Trial]()

    def keeping(validation: Validation, trial: Trial) -> None:
        compare(validation, trial)
        trials.append(trial)

    Validation.check = keeping
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        try:
            base = Baseline(*task, convert(task[0], *task[1]))
            job = base.job(base.draft.text, folder)
            module = programs.WORKERS if job.kernels[0].route else check.WORKERS

            def hire() -> Worker:
                return cleanup.enter_context(contextlib.closing(Worker(module=module)))

            crew = Crew(hire(), InProcess(job))
            crew.source.call("SimulatedSide", job.source, ARCH, False, True)
            job = programs.with_calls(job, crew, ARCH, hire) if job.kernels[0].route else job
            for facts in job.kernels:
                trials = []
                _validation(job, facts, crew).run()
                base.trials.append(trials)
                base.code.append(set(CODE))
        except Refusal as refusal:
            print(f"left out: {task[0].name} is refused with {refusal.diagnostics[0].code}", flush=True)
            return None
    return base


def _runs(text: str, facts: Any, function: str) -> bool:
    """Whether a kernel may reach a function. One that the host hands over has no caller in the text."""
    bodies = {node.name: ast.unparse(node) for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)}
    if "launcher(" not in bodies.get(function, "").partition("def ")[0]:
        return True
    return function in bodies.get(facts.route[0], function) if facts.route else facts.name == function


def judge(task: tuple[int, Fault]) -> str:
    base, fault = BASELINES[task[0]], task[1]
    is_same_code = fault.kind != "launcher"
    with tempfile.TemporaryDirectory() as folder:
        job = base.job(fault.plant(base.draft.text), folder)
        try:
            target = InProcess(job)
        except Failure:
            return "does not compile"
        for facts, trials, code in zip(job.kernels, base.trials, base.code, strict=True):
            if not _runs(base.draft.text, facts, fault.function):
                continue
            validation = _validation(job, facts, Crew(None, target))
            try:
                for trial in trials:
                    Validation.check(validation, trial)
            except Refusal as refusal:
                is_at_once = not validation.verdict.cases and refusal.diagnostics[0].code in ("G201", "G206")
                return "does not compile" if is_at_once else "caught"
            is_same_code &= code == CODE
    trials = [trial for each in base.trials for trial in each]
    repeats_safely = not any(
        t.reordered or t.reads & {n.partition("[")[0] for n in t.reference.writers} for t in trials
    )
    if ".clone()" in fault.before and repeats_safely:
        return "changes nothing: no kernel reads what it writes, so tuning on the real arrays is harmless"
    return "changes nothing: the compiler's IR computes the same on every case" if is_same_code else "missed"


BASELINES: list[Baseline] = []


def choose(count: int, seed: int) -> list[tuple[int, Fault]]:
    """Takes turns among the files, and within each among the kinds of fault."""
    generator, queues = random.Random(seed), []
    for number, base in enumerate(BASELINES):
        faults = faults_in(base.draft.text, base.languages[1])
        generator.shuffle(faults)
        seen, ranked = Counter[str](), []
        for fault in faults:
            seen[fault.kind] += 1
            ranked.append((seen[fault.kind] / len(base.trials) + generator.random(), number, fault))
        queues += ranked
    return [(number, fault) for _, number, fault in sorted(queues, key=lambda entry: entry[0])[:count]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--direction", default="cutile-to-triton")
    args = parser.parse_args()
    source, target = args.direction.split("-to-")
    # Imported once, before each fault's process is forked.
    runner = f"{target}.toolkit"
    importlib.import_module(f"translate.gate.toolkits.{runner}")
    importlib.import_module(programs.WORKERS if source == "tilelang" else check.WORKERS)
    watch_code(target)
    forks = multiprocessing.get_context("fork")
    with forks.Pool(args.jobs, maxtasksperchild=1) as pool:
        files = [(file, (source, target)) for file in kernel_files(args.paths, source)]
        BASELINES.extend(filter(None, pool.map(baseline, files, chunksize=1)))
    tasks, tally = choose(args.count, args.seed), Counter[tuple[str, str]]()
    with forks.Pool(args.jobs, maxtasksperchild=1) as pool:
        for (number, fault), verdict in zip(tasks, pool.imap(judge, tasks), strict=True):
            tally[fault.kind, verdict.partition(":")[0]] += 1
            if verdict.startswith(("missed", "changes nothing")):
                where = f"{BASELINES[number].file.name}:{fault.line}"
                print(f"{verdict}: {fault.kind} at {where}: {fault.before} -> {fault.after}", flush=True)
    verdicts = ("caught", "missed", "changes nothing", "does not compile")
    print("| fault | " + " | ".join(verdicts) + " |")
    for kind in sorted({kind for kind, _ in tally}):
        print(f"| {kind} | " + " | ".join(str(tally[kind, verdict]) for verdict in verdicts) + " |")
    caught, missed = (sum(n for (_, each), n in tally.items() if each == verdict) for verdict in verdicts[:2])
    print(f"caught {caught} of {caught + missed}: {caught / (caught + missed):.1%}")


if __name__ == "__main__":
    main()
