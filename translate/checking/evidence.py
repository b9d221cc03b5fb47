"""Says what a measurement depends on, and enters the gate's verdicts in a ledger."""

import os
from pathlib import Path

from translate.checking.ledger import Ledger, is_faster
from translate.core.diagnostics import Diagnostic
from translate.core.results import Json
from translate.gate import environment, machine_code
from translate.gate.job import Job, Verdict
from translate.gate.observation import Launched
from translate.source import output


def begin(book: Ledger, command: str, job: Job, verdict: Verdict, found: list[Diagnostic]) -> str:
    """Opens the ledger's run for this job, and returns its id. Warnings of dropped records go to `found`."""

    def relative(file: Path) -> str:
        return Path(os.path.relpath(file, book.path.resolve().parent)).as_posix()

    subject = {"command": command, "source": relative(job.source.path), "entry": job.source.kernels[0]}
    evidence = {
        "source": {relative(file): output.digest_of(file) for file in (job.source.path, *verdict.imported)},
        "inputs": [job.examples, job.backward, job.is_tf32, job.tolerance, *job.assumptions.texts],
        "toolchain": environment.versions(),
    }
    run, warnings = book.begin(subject, evidence, {"arch": verdict.arch, "gpu": verdict.gpu}, verdict.contract)
    found += warnings
    return run


def compiled(launches: list[Launched]) -> Json | None:
    """What the compiler made of the first of these."""
    return next((machine_code.describe(each.binary, each.shared) for each in launches), None)


def enter(book: Ledger, job: Job, verdict: Verdict, change: str, found: list[Diagnostic]) -> Json:
    """Adds a verified or refused candidate to the ledger, and returns its run as JSON.

    A candidate's parent is the fastest that was promoted. Speeds are compared as shares of the source's.
    """
    run = begin(book, "verify", job, verdict, found)
    kernel = verdict.kernels[0]
    known, timing = book.candidates[run], kernel.timing
    if "baseline" not in known or (timing and not known["baseline"]["time_us"]):
        times = {"time_us": timing.source_us, "spread": timing.spread, "speed": 1.0} if timing else {}
        book.note(run, "baseline", kernel=kernel.name, change="the source", verdict="valid", **times)
    name = output.digest_of(job.target.path)[:16]
    promoted = (each for each in known.values() if each["promoted"] and each["speed"] and each["id"] != name)
    best = max(promoted, key=lambda each: each["speed"], default=known["baseline"])
    error = next((each for each in found if each.exit_status), None)
    fields: Json = {"kernel": kernel.name, "parent": best["id"], "change": change or Path(job.target_name).name}
    fields |= {"compiled": compiled(kernel.launches), "promoted": False, "verdict": "refused" if error else "valid"}
    fields["reason"] = f"{error.code} {error.message.splitlines()[0]}" if error else ""
    if timing:
        fields |= {"time_us": timing.target_us, "spread": timing.spread, "speed": timing.speed}
        fields["promoted"] = not error and is_faster(
            1 / timing.speed, timing.spread, 1 / best["speed"], best["spread"] or 0
        )
    book.note(run, name, **fields)
    return book.as_json(run) | {"candidate": name}
