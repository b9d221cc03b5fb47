"""The benchmark stage: times both sides on a GPU, or without one, compares what they compile to."""

import statistics
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.core.resources import rules
from translate.gate import in_worker
from translate.gate.case import Case
from translate.gate.finders.base import AnyFinder, Workload
from translate.gate.job import Timing, given
from translate.gate.machine_code import Binary
from translate.gate.observation import CallLog, Prepared
from translate.gate.toolkits import runs_on

_HEAVY_SPILL_BYTES = 1024
_ROUNDS, _RUNS = 3, 9
_GPU_LOCKS = defaultdict[str | None, threading.Lock](threading.Lock)  # each GPU times one thing at a time


@dataclass(frozen=True)
class Measurement:
    time_us: float
    spread: float  # the interquartile range, as a share of the median
    host_us: float


def benchmark(finder: AnyFinder) -> None:
    """Raises a Refusal if the target is slow."""
    has_gpu = bool(finder.sides.real_target)
    with finder.job.explaining(finder.facts):
        # A candidate may take paths at real sizes that no case took, and only a watched call shows those.
        if not has_gpu or finder.job.target.dump or not finder.comparison.policy.is_trusted:
            _build(finder, has_gpu)
        if has_gpu:
            _time(finder)


def _build(finder: AnyFinder, has_gpu: bool) -> None:
    cases, may_use_tensor_cores = finder.for_building()
    case, built = _first_that_fits(finder, cases)
    finder.verdict.launches = built.launches
    finder.inspect_build(built)
    if not has_gpu:
        finder.verdict.untimed = "no GPU" + _compare_binaries(finder, case, built, may_use_tensor_cores)


def _first_that_fits(finder: AnyFinder, cases: Sequence[Case]) -> tuple[Case, CallLog]:
    for case in cases[:-1]:
        try:
            with given(case):
                return case, finder.build(case)
        except Failure as failure:
            if failure.kind != "rejected" or finder.source_binary(case):  # else its tiles suit another card
                raise
    with given(cases[-1]):
        return cases[-1], finder.build(cases[-1])


def _compare_binaries(finder: AnyFinder, case: Case, built: CallLog, may_use_tensor_cores: bool) -> str:
    """Returns a remark if it could not compare. The source is compiled only if the target's code gives cause to ask."""
    job, arch = finder.job, finder.pool.verdict.arch
    target = Binary.of(built, may_use_tensor_cores)
    if not target.is_known:
        return "; with no machine code, its matrix instructions and spills were not checked"
    if not (job.min_speed > 0 and losses(Binary(may_use_tensor_cores, 0), target)):
        return ""
    source = finder.source_binary(case)
    if not (source and source.is_known):
        return "; the source gave no machine code to compare with"
    if source.cubins and not runs_on(job.source.language, arch):  # so it was compiled for a card with other products
        are_shared = not source.operands().isdisjoint(rules("architectures")[arch].get("products", ()))
        source = replace(source, uses_tensor_cores=are_shared)
    if loss := losses(source, Binary.of(built)):
        message = f"{job.target_of(f'`{finder.facts.name}`')} would be slow: {loss}\n  inputs: {case}"
        raise finder.comparison.refusal("G204", message, 0, "Measure it on a GPU, or accept it with --min-speed 0.")
    return ""


def losses(source: Binary, target: Binary) -> str:
    if source.uses_tensor_cores and not target.uses_tensor_cores:
        return "the source uses tensor cores, and it does not"
    if target.spilled_bytes > 2 * source.spilled_bytes + _HEAVY_SPILL_BYTES:
        spill = f"{target.spilled_bytes} bytes a thread in `{target.spilling}`"
        return f"it spills {spill}, and the source {source.spilled_bytes}"
    return ""


def _time(finder: AnyFinder) -> None:
    job, verdict = finder.job, finder.verdict
    if finder.comparison.has_lost_real_source:
        verdict.untimed = "the source's own machine code crashed on a generated case"
        return
    try:
        source = finder.timed_side(is_source=True)
        chosen = source and _enough_work(finder, source)
    except Failure as failure:  # the inputs may be the gate's own, so the user is not to blame
        verdict.untimed = f"the source does not run on this GPU at the sizes to be timed: {failure.message}"
        return
    if not (source and chosen):
        verdict.untimed = "too little work to time" if source else "the source does not run on this GPU"
        return
    finder.pool.verdict.source_ran_on_gpu = True
    workload, prepared = chosen
    target = finder.timed_side(is_source=False)
    assert target
    with _GPU_LOCKS[job.device], given(prepared.description):  # its tuning times things too
        earlier = target.searches()  # of the small cases
        found = target.prepare(finder.facts.name, workload.case)
        assert found
        finder.inspect_results(prepared, found)
        _require_speed(finder, prepared.description, *in_turns([source, target]))
        finder.inspect_timing(source, target)
        for case in finder.other_real_sizes():
            target.prepare(finder.facts.name, case)
        verdict.winners = target.winners(earlier)


def _enough_work(finder: AnyFinder, source: "in_worker.Side") -> tuple[Workload, Prepared] | None:
    """The first workload on which the source takes long enough, or else the last. The source is left prepared."""
    chosen = None
    for workload in finder.for_timing():
        if not (prepared := source.prepare(finder.facts.name, workload.case)):
            continue
        with _GPU_LOCKS[finder.job.device]:
            time_us = statistics.median(source.time(3)[0])
        chosen = (workload, prepared) if time_us >= workload.least_us else None
        if time_us >= workload.enough_us:
            break
    return chosen


def in_turns(sides: Sequence["in_worker.Side"]) -> list[Measurement]:
    """Times sides that are prepared."""
    rounds = [[side.time(_RUNS) for side in sides] for _ in range(_ROUNDS)]
    measurements = []
    for turns in zip(*rounds, strict=True):  # of one side
        low, median, high = statistics.quantiles([time for times, _ in turns for time in times], n=4)
        _, host_us = turns[-1]
        measurements.append(Measurement(median, (high - low) / median if median else 0.0, host_us))
    return measurements


def _require_speed(finder: AnyFinder, inputs: str, source: Measurement, target: Measurement) -> None:
    job, facts = finder.job, finder.facts
    spread = max(source.spread, target.spread)
    timing = Timing(inputs, source.time_us, target.time_us, spread, source.host_us, target.host_us)
    finder.verdict.timing = timing
    if timing.speed < job.min_speed:
        times = f"{timing.target_us:.1f} µs against {timing.source_us:.1f}"
        who = job.target_of(f"`{facts.name}`")
        message = f"{who} runs at {timing.speed:.2f}x of the source ({times})\n  inputs: {inputs}"
        advice = f"Accept it with --min-speed {int(timing.speed * 90) / 100}"
        advice += "." if job.examples else ", or time your own sizes with --example."
        raise Refusal(Diagnostic("G204", message, facts.location, advice))
