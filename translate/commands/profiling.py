"""`translate profile`: where a call's time goes, and what probably limits each kernel."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from translate.checking import jobs, profiles
from translate.checking.bottlenecks import judged
from translate.core import results
from translate.core.diagnostics import Diagnostic, refuse
from translate.core.options import Options
from translate.core.resources import rules
from translate.core.results import Json
from translate.gate import checker, in_worker, speed, tools
from translate.gate.case import Case
from translate.gate.finders.function import finder
from translate.gate.finders.function.candidate import MOST_PICKS
from translate.gate.finders.function.reference import Reference
from translate.gate.job import Job, Progress, Verdict
from translate.gate.observation import CallLog
from translate.gate.pool import WorkerPool
from translate.source import scanning
from translate.tuning.space import classify

_METRICS = {
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute_percent",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "memory_percent",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "occupancy_percent",
}


def profile(
    path: str | os.PathLike[str],
    *,
    examples: Sequence[str] = (),
    entry: str | None = None,
    backward: bool = False,
    baseline: str | None = None,
    python: str | os.PathLike[str] | None = None,
    arch: str | None = None,
    require_gpu: bool = False,
    timeout: float | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Profiles the largest example, and returns what `--json` prints."""
    found = list[Diagnostic]()
    result: Json = results.outline(path) | {
        "status": "profiled",
        "card": None,
        "call": None,
        "kernels": [],
        "baseline": None,
    }
    with results.collecting(found, Path(path)):
        file = scanning.read(Path(path))
        given = {"examples": examples, "entry": entry, "backward": backward, "arch": arch, "require_gpu": require_gpu}
        options = jobs.options_for(file, file.language, timeout=timeout, python=python, **given)
        job = jobs.job_for(file, file, options, file.path, progress=progress or (lambda *_: None))
        other = baseline and _baseline_job(job, file, options, baseline)
        with checker.workers_for(job) as pool:
            job.progress("compile", file.path.name)
            reference, result["card"] = Reference(pool), card_for(pool.verdict)
            result["call"], result["kernels"] = _profile(pool, job, reference, result["card"])
            if other:
                with other.explaining():
                    call, kernels = _profile(pool, other, reference, result["card"])
                result["baseline"] = {"name": baseline, "call": call, "kernels": kernels}
        if not tools.lacking("ncu", pool.verdict.gpu):
            job.progress("profile", "Nsight Compute")
            found += add_nsight(result["kernels"], file, options, job.source.kernels[0])
    return results.concluded(result, found)


def _baseline_job(job: Job, file: scanning.File, options: Options, baseline: str) -> Job:
    if baseline.endswith(".py"):
        return jobs.job_for(file, scanning.read(Path(baseline)), options, progress=job.progress)
    if baseline not in file.definitions and not re.fullmatch(r"torch(\.\w+)+", baseline):
        raise refuse("T004", "--baseline takes a file, a function of this file, or one of torch's such as torch.matmul")
    return replace(job, target=replace(job.target, language="torch", kernels=(baseline,)))


def card_for(verdict: Verdict) -> Json:
    """The limits of the GPU that is here, which are None if it is not listed. With no GPU, the architecture's first."""
    field, wanted = ("name", verdict.gpu) if verdict.gpu else ("arch", verdict.arch)
    name = next((name for name, card in rules("cards").items() if card[field] == wanted), None)
    card = rules("cards")[name] if name else {}
    limits = {key: card.get(key) for key in ("bandwidth", "tensor", "vector")}
    processors = verdict.processors if verdict.gpu else rules("architectures")[verdict.arch]["processors"]
    return {"gpu": verdict.gpu, "arch": verdict.arch, "limits_of": name, "processors": processors, **limits}


def _profile(pool: WorkerPool, job: Job, reference: Reference, card: Json) -> tuple[Json, list[Json]]:
    """The figures of the whole call, and a row for each kernel."""
    side = finder.load(pool, job, reference, is_source=False, on_gpu=False).result()
    case = reference.at_full_size()
    is_eager = job.target.language == "torch"
    if is_eager:
        kernels = side.eager_work(reference.largest)
        allocations = sum(each["launches"] for each in kernels)
        allocated_bytes = sum(each["written_bytes"] for each in kernels)
        torch_ops = []
    else:
        log = side.build(case, True)
        kernels = _rows(log)
        allocations, allocated_bytes = log.allocations, log.allocated_bytes
        torch_ops = sorted(log.computed)
    call: Json = {
        "time_us": None,
        "spread": None,
        "host_us": None,
        "launches": sum(each["launches"] for each in kernels),
        "allocations": allocations,
        "torch_ops": torch_ops,
        "allocated_bytes": allocated_bytes,
        "bytes": sum(each["bytes"] for each in kernels),
        "flops": sum(each["flops"] for each in kernels),
    }
    if pool.verdict.gpu:
        job.progress("profile", job.target.kernels[0])
        timed = finder.load(pool, job, reference, is_source=False, on_gpu=True).result()
        timed.prepare(case.kernel, case)
        whole, seen = speed.in_turns([timed])[0], timed.kernel_times()
        call |= {"time_us": whole.time_us, "spread": whole.spread, "host_us": whole.host_us}
        call["launches"] = sum(each["launches"] for each in seen)
        kernels = [] if is_eager else profiles.as_they_ran(kernels, seen, _tuned_rows(side, case))
        kernels = profiles.with_times(kernels, seen)
    return call, [judged(each, card, call) for each in kernels]


def _rows(log: CallLog) -> list[Json]:
    return [profiles.static_row(launches, classify(launches[0])) for launches in profiles.by_kernel(log.launches)]


def _tuned_rows(side: "in_worker.FunctionSide", case: Case) -> Iterator[list[Json]]:
    """The rows for each configuration that the file's tuning may pick."""
    for pick in range(MOST_PICKS):
        log = side.build(case.with_settings(tunes=True, pick=pick), True)
        yield _rows(log)
        if pick + 1 >= max(log.choices, 2):  # a search that times launches itself has a first and a last choice
            return


def add_nsight(kernels: list[Json], file: scanning.File, options: Options, entry: str) -> list[Diagnostic]:
    command = ["ncu", "--csv", "--profile-from-start", "off", "--metrics", ",".join(_METRICS)]
    text = tools.run_examples(
        command, file.path.resolve(), file.path, options.examples, entry, options.timeout, tunes=True
    )
    rows = list(csv.DictReader(line for line in text.splitlines() if line.startswith('"')))
    if not rows:
        return [Diagnostic("W414", f"Nsight Compute gave no figures: {text.strip()[-300:]}", file.at(0))]
    for row in rows:
        kernel = profiles.owner(kernels, row.get("Kernel Name") or "")
        value = re.fullmatch(r"\d+(\.\d+)?", row.get("Metric Value") or "")
        if kernel and value and (name := _METRICS.get(row.get("Metric Name") or "")):
            kernel["nsight"] = (kernel["nsight"] or {}) | {name: float(value[0])}
    return []
