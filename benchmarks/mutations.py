"""Plants seeded faults in emitted kernels and launchers, and counts how many the gate catches with its own inputs.

Usage: mutations.py [--direction SOURCE-to-TARGET] [--arch A] [--verify] [--count N] [--seed N] [--jobs N]
                    [--exclude TEXT] [--files FIRST STOP [--bytes N]] [--json FILE] [--seconds N] PATH...

It runs the gate's validation in the simulators. The source's answers do not depend on the target, so they are found
once. A fault in a translation of kernels counts as caught only if it is refused on the cases that the correct one
needed. With --verify each draft is judged as anyone's candidate. That, and a torch source, needs `run` and
`cases(device)` in each file, or `get_inputs()`. Faults that do not compile for the first case are left out.
A candidate may flush subnormals, so with --verify such survivors are counted apart, and are in the second rate.

With --json each verdict is saved as it comes, and the report is of all that the file holds for this direction.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), str(Path(__file__).parent))))

from fault_judges import ALLOWED, BROKEN, CAUGHT, VERDICTS, Kernels, Subject, WholeCalls, subject_for, verdict_on
from faults import Fault, faults_in
from snapshot import language_of

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate import checker

Json = dict[str, Any]


def judge_all(subject: Subject, faults: list[Fault], log: Path, deadline: float) -> None:
    """A fault that is begun is finished. Survivors take longest, so cutting one short would flatter the rate."""
    if time.time() > deadline:
        return
    with tempfile.TemporaryDirectory() as folder:
        job = subject.job(subject.draft.text, folder)
        try:
            with checker.workers_for(job) as pool:
                judge = (Kernels if checker.launch_finder_for(job) else WholeCalls)(pool)
                for fault in faults:
                    if (start := time.time()) > deadline:
                        break
                    verdict = verdict_on(judge, subject, fault, folder)
                    _save(_record(subject, fault) | {"verdict": verdict, "seconds": round(time.time() - start, 1)}, log)
        except (Refusal, Failure, LookupError) as error:
            reason = error.diagnostics[0].message if isinstance(error, Refusal) else str(error)
            print(f"left out: {subject.file}: {reason[:1000]}", flush=True)


def _record(subject: Subject, fault: Fault) -> Json:
    return {
        "direction": f"{subject.options.source}-to-{subject.options.target}",
        "source": str(subject.file),
        "line": fault.line,
        "kind": fault.kind,
        "before": fault.before,
        "after": fault.planted(),
    }


def _save(record: Json, log: Path) -> None:
    with log.open("a") as file:
        print(json.dumps(record), file=file)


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


def report(records: list[Json]) -> None:
    for each in sorted(records, key=lambda each: each["verdict"]):
        if each["verdict"] not in (CAUGHT, BROKEN):
            where = f"{Path(each['source']).name}:{each['line']}"
            print(f"{each['verdict']}: {each['kind']} at {where}: {each['before']} -> {each['after']}")
    tally = Counter((each["kind"], each["verdict"].partition(":")[0]) for each in records)
    print(f"| fault | {' | '.join(VERDICTS)} |")
    for kind in sorted({kind for kind, _ in tally}):
        print(f"| {kind} | {' | '.join(str(tally[kind, verdict]) for verdict in VERDICTS)} |")
    print(f"in {len({each['source'] for each in records})} files, {summary(tally)}")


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


def chosen_files(args: argparse.Namespace, language: str) -> list[Path]:
    found = (file for path in args.paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path]))
    kept = (file for file in found if not any(text in str(file) for text in args.exclude))
    files = [file.resolve() for file in kept if _is_in(file, language)]
    if not args.files:
        return files
    random.Random(0).shuffle(files)
    return [file for file in files[slice(*args.files)] if file.stat().st_size <= args.bytes]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--direction", default="cutile-to-triton")
    parser.add_argument("--only", default="", help="a pattern that a fault's kind and text must match")
    parser.add_argument("--exclude", action="append", default=[], help="leave out the paths that contain this")
    parser.add_argument("--files", type=int, nargs=2, help="take this range of the files, in a fixed random order")
    parser.add_argument("--bytes", type=int, default=10**9, help="of that range, take only the files up to this size")
    parser.add_argument("--json", type=Path, help="append each fault's verdict to this file")
    parser.add_argument("--seconds", type=float, default=10**6, help="begin no fault after so long; 0 only reports")
    parser.add_argument("--arch")
    parser.add_argument("--verify", action="store_true")
    return parser.parse_args()


def plant_all(args: argparse.Namespace, log: Path) -> None:
    deadline = time.time() + args.seconds
    source, target = args.direction.split("-to-")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        files = chosen_files(args, source)
        drafts = [pool.submit(subject_for, file, source, target, args.verify, args.arch) for file in files]
        subjects = [subject for each in drafts if (subject := each.result())]
        tasks = zip(subjects, choose(subjects, args.count, args.seed, args.only), strict=True)
        for running in [pool.submit(judge_all, each, faults, log, deadline) for each, faults in tasks if faults]:
            running.result()


def main() -> None:
    args = arguments()
    with tempfile.TemporaryDirectory() as folder:
        log = args.json or Path(folder, "verdicts.jsonl")
        log.touch()
        if args.seconds:
            plant_all(args, log)
        records = map(json.loads, log.read_text().splitlines())
        report([each for each in records if each["direction"] == args.direction])


if __name__ == "__main__":
    main()
