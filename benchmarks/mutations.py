"""Plants seeded faults in emitted kernels and launchers, and counts how many the gate catches with its own inputs.

Usage: mutations.py [--count N] [--seed N] [--jobs N] PATH...

It runs the gate's validation stage in the simulators. The source's cases do not depend on the translation, so they are
made once for each kernel. A fault counts as caught only if it shows as a mismatch or a bad access on the cases that the
correct translation needed. Faults that do not compile are left out of the count.
"""

import argparse
import ast
import hashlib
import multiprocessing
import os
import random
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from corpus import kernel_files
from faults import Fault, faults_in

from translate.convert import Draft, convert
from translate.diagnostics import Refusal
from translate.gate.case import Trial
from translate.gate.failure import Failure
from translate.gate.job import KernelVerdict
from translate.gate.runners import triton  # noqa: F401 (imported once, before each fault's process is forked)
from translate.gate.side import SimulatedSide
from translate.gate.validation import Crew, Validation
from translate.judging import job_for
from translate.simulators import memory, ssa


class InProcess:
    """A worker's interface on a side in this process, which is thrown away after one fault."""

    def __init__(self, side: SimulatedSide) -> None:
        self.side, self.trials, self._request = side, list[Trial](), ("", ())

    @property
    def is_busy(self) -> bool:
        return bool(self._request[0])

    def call(self, method: str, *args: Any) -> Any:
        try:
            return getattr(self.side, method)(*args)
        except memory.Fault as fault:
            raise Failure("fault", fault.message, fault.line) from None

    def send(self, method: str, *args: Any) -> None:
        self._request = method, args

    def receive(self) -> Any:
        trial = self.call(self._request[0], *self._request[1])
        self.trials += [trial] if trial else []
        return trial


@dataclass
class Baseline:
    file: Path
    draft: Draft
    trials: dict[str, list[Trial]]
    code: dict[str, set[str]]  # for each kernel, the TTIR of each variant


def _job(file: Path, draft: Draft, folder: str) -> Any:
    return job_for(file, "cutile", "triton", draft, Path(folder) / file.name)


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


def _new_code(target: InProcess, seen: set[str]) -> set[str]:
    """The fingerprints of the variants that were compiled since the last call."""
    cache = target.side.runner._stand_in._cache
    found = {_fingerprint(compiled.program.entry) for key, compiled in cache.items() if key not in seen}
    seen.update(cache)
    return found


def baseline(file: Path) -> Baseline:
    result, seen = Baseline(file, convert(file, "cutile", "triton"), {}, {}), set[str]()
    with tempfile.TemporaryDirectory() as folder:
        job = _job(file, result.draft, folder)
        source, target = (
            InProcess(SimulatedSide(each, "sm_90", False, each is job.source)) for each in (job.source, job.target)
        )
        for facts in job.kernels:
            source.trials, source._request = [], ("", ())
            Validation(job, facts, Crew(source, target), KernelVerdict(facts.name, 0)).run()
            result.trials[facts.name], result.code[facts.name] = source.trials, _new_code(target, seen)
    return result


def _runs(text: str, kernel: str, function: str) -> bool:
    """Whether a kernel may reach a function. One that the host hands over has no caller in the text."""
    bodies = {node.name: node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)}
    return kernel == function or not function or "launcher(" not in ast.unparse(bodies[function])


def judge(task: tuple[int, Fault]) -> str:
    base, fault, seen = BASELINES[task[0]], task[1], set[str]()
    is_same_code = fault.kind != "launcher"
    with tempfile.TemporaryDirectory() as folder:
        job = _job(base.file, replace(base.draft, text=fault.plant(base.draft.text)), folder)
        target = InProcess(SimulatedSide(job.target, "sm_90", False, False))
        for facts in (each for each in job.kernels if _runs(base.draft.text, each.name, fault.function)):
            check = Validation(job, facts, Crew(None, target), KernelVerdict(facts.name, 0))
            try:
                for trial in base.trials[facts.name]:
                    check.check(trial)
            except Refusal as refusal:
                is_at_once = not check.verdict.cases and refusal.diagnostics[0].code == "G201"
                return "does not compile" if is_at_once else "caught"
            is_same_code &= _new_code(target, seen) == base.code[facts.name]
    trials = [trial for each in base.trials.values() for trial in each]
    repeats_safely = not any(
        t.reordered or t.reads & {n.partition("[")[0] for n in t.reference.writers} for t in trials
    )
    if ".clone()" in fault.before and repeats_safely:
        return "changes nothing: no kernel reads what it writes, so tuning on the real arrays is harmless"
    return "changes nothing: the TTIR computes the same on every case" if is_same_code else "missed"


BASELINES: list[Baseline] = []


def choose(count: int, seed: int) -> list[tuple[int, Fault]]:
    """Takes turns among the files, and within each among the kinds of fault."""
    generator, queues = random.Random(seed), []
    for number, base in enumerate(BASELINES):
        faults = faults_in(base.draft.text)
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
    args = parser.parse_args()
    forks = multiprocessing.get_context("fork")
    with forks.Pool(args.jobs, maxtasksperchild=1) as pool:
        BASELINES.extend(pool.map(baseline, kernel_files(args.paths), chunksize=1))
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
