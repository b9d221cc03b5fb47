"""The benchmark stage: times both sides on a GPU, or without one, compares what they compile to."""

import statistics
import threading
from collections import defaultdict
from dataclasses import dataclass, replace

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate import machine_code
from translate.gate.case import ArrayInput, Case, map_arrays
from translate.gate.job import Job, KernelVerdict, Timing
from translate.gate.toolkits import is_amd
from translate.gate.validation import Validation
from translate.workers.worker import Worker

_ENOUGH_US, _TOO_SMALL_US = 100, 20
_BUDGETS = (2**25, 2**28, 2**30)
_HEAVY_SPILL_BYTES = 1024
_ROUNDS, _RUNS = 3, 9
_GPU_LOCKS = defaultdict[str | None, threading.Lock](threading.Lock)  # each GPU times one thing at a time


@dataclass(frozen=True)
class Binary:
    uses_tensor_cores: bool
    spilled_bytes: int


@dataclass(frozen=True)
class Measurement:
    time_us: float
    spread: float  # the interquartile range, as a share of the median
    host_us: float


def inspect_cubin(cubin: bytes) -> Binary:
    found = machine_code.describe(cubin) or {}
    return Binary(found.get("tensor_cores", False), found.get("spilled_bytes", 0))


def losses(source: Binary, target: Binary, who: str = "the translation") -> str:
    if source.uses_tensor_cores and not target.uses_tensor_cores:
        return f"the source uses tensor cores, and {who} does not"
    if target.spilled_bytes > 2 * source.spilled_bytes + _HEAVY_SPILL_BYTES:
        return f"{who} spills {target.spilled_bytes} bytes a thread, and the source {source.spilled_bytes}"
    return ""


def is_comparable(arch: str | None) -> bool:
    """Whether both sides compile to machine code here."""
    return not (arch and is_amd(arch))


def _size(case: Case) -> int:
    return sum(array.end for array in case.arrays().values())


def compare_binaries(check: Validation) -> None:
    job, facts, crew = check.job, check.facts, check.crew
    case = max(check.examples, key=_size, default=None)
    case = case or crew.source.call("realistic", facts, 0, 0) or check.last_case
    case = replace(case, arguments=map_arrays(case.arguments, ArrayInput, lambda _, array: replace(array, values=None)))
    crew.source.drain()
    if is_comparable(job.arch):
        crew.source.send("build", case)
    built = check.ask(crew.target, "build", case, inputs=case)
    assert isinstance(built, bytes)
    check.verdict.untimed = "no GPU"
    if not is_comparable(job.arch):
        check.verdict.untimed = f"no GPU; the source gives no machine code for {job.arch} to compare with"
        return
    try:
        loss = losses(inspect_cubin(crew.source.receive()), inspect_cubin(built))
    except Failure as failure:
        if failure.kind == "rejected":  # its back end may reject what its front end took
            check.verdict.untimed = "no GPU; the source gave no machine code to compare with"
            return
        raise Refusal(job.explain(failure, True, facts, case)) from None
    if loss and job.min_speed > 0:
        raise slow(facts, loss, case)


def slow(facts: KernelFacts, loss: str, case: Case) -> Refusal:
    """The refusal of a translation whose machine code shows a loss."""
    message = f"`{facts.name}` would be slow: {loss}\n  inputs: {case}"
    advice = "Measure it on a GPU, or accept it with --min-speed 0."
    return Refusal(Diagnostic("G204", message, facts.location, advice))


def time_both(check: Validation) -> None:
    job, facts, crew, verdict = check.job, check.facts, check.crew, check.verdict
    if not (crew.real_source and crew.real_target):
        verdict.untimed = "the source does not run on this GPU"
        return
    case, inputs, source_us = _inputs_to_time(check)
    if not inputs or source_us < _TOO_SMALL_US:
        verdict.untimed = "too little work to time"
        return
    with _GPU_LOCKS[job.device]:  # its tuning times things too
        check.ask(crew.real_target, "prepare", facts.name, case, inputs=inputs)
        judge(job, facts, verdict, [crew.real_source, crew.real_target], inputs)


def in_turns(sides: list[Worker]) -> list[Measurement]:
    rounds = [[side.call("time", _RUNS) for side in sides] for _ in range(_ROUNDS)]
    measurements = []
    for turns in zip(*rounds, strict=True):  # of one side
        low, median, high = statistics.quantiles([time for times, _ in turns for time in times], n=4)
        _, host_us = turns[-1]
        measurements.append(Measurement(median, (high - low) / median if median else 0.0, host_us))
    return measurements


def judge(job: Job, facts: KernelFacts, verdict: KernelVerdict, sides: list[Worker], inputs: str) -> None:
    """Times the source and the target, which are both prepared, in turns."""
    source, target = in_turns(sides)
    spread = max(source.spread, target.spread)
    verdict.timing = timing = Timing(inputs, source.time_us, target.time_us, spread, source.host_us, target.host_us)
    if timing.speed < job.min_speed:
        times = f"{timing.target_us:.1f} µs against {timing.source_us:.1f}"
        who = job.target_of(f"`{facts.name}`")
        message = f"{who} runs at {timing.speed:.2f}x of the source ({times})\n  inputs: {inputs}"
        advice = f"Accept it with --min-speed {int(timing.speed * 90) / 100}, or time your own sizes with --example."
        raise Refusal(Diagnostic("G204", message, facts.location, advice))


def _inputs_to_time(check: Validation) -> tuple[Case | None, str, float]:
    """The largest real launch; failing that, the gate's own inputs, scaled until the source takes long enough."""
    crew, name = check.crew, check.facts.name
    assert crew.real_source
    found: tuple[Case | None, str, float] = None, "", 0.0
    recorded = [case for case in check.examples if case.is_real and not check.job.examples]
    for budget in (0, *_BUDGETS):
        if budget:
            case = crew.source.call("realistic", check.facts, 0, budget)
            if not case:
                break
            enough_us = _ENOUGH_US
        else:  # with no case, the worker takes the examples' largest launch, however short that is
            case = max(recorded, key=_size, default=None)
            enough_us = _TOO_SMALL_US if case else 0
        if inputs := check.ask(crew.real_source, "prepare", name, case, inputs=case or ""):
            with _GPU_LOCKS[check.job.device]:
                source_us = statistics.median(crew.real_source.call("time", 3)[0])
            found = case, str(inputs), source_us
            if source_us >= enough_us:
                break
    return found
