"""Runs the user's examples through the host code of both sides, for files whose kernels are checked one by one."""

from dataclasses import dataclass

from translate.core.diagnostics import Diagnostic
from translate.core.failure import Failure
from translate.gate import compare, in_worker
from translate.gate.case import Array
from translate.gate.job import Job, given
from translate.gate.toolkits import OTHER_CARD
from translate.workers import remote
from translate.workers.worker import Answer

_HOST_ALLOWANCE = 1e-4  # of a result's largest value; the launches themselves are compared far more strictly
Results = dict[str, Array]
Pair = tuple["in_worker.LaunchSide", "in_worker.LaunchSide"]  # a source and a target


@dataclass
class ExampleRun:
    expression: str
    expected: Results
    found: Results


def run(job: Job, simulated: Pair, real: Pair | None) -> list[ExampleRun]:
    runs = []
    for expression in job.examples:
        job.progress("validate", f"running {expression}")
        in_simulators = [remote.later(side.example, expression) for side in simulated]
        on_gpu = [remote.later(side.example, expression) for side in real or ()]
        with job.explaining(), given(f"--example {expression!r}"):
            for answers in filter(None, (in_simulators, on_gpu)):
                needs_gpu = bool(real) and answers is in_simulators
                expected, found = (_results(answer, needs_gpu) for answer in answers)
                if expected is not None and found is not None:
                    runs.append(ExampleRun(expression, expected, found))
    return runs


def _results(answer: Answer[Results], may_need_gpu: bool) -> Results | None:
    """Host code, or an op, may run only on a real GPU, and a source only on another card. Neither is a fault."""
    try:
        return answer.result()
    except Failure as failure:
        if failure.raised == OTHER_CARD or (may_need_gpu and failure.kind in ("example", "simulator")):
            return None
        raise


def differences(job: Job, runs: list[ExampleRun], looseness: float) -> list[Diagnostic]:
    """`looseness` is the widest allowance that one of their launches needed."""
    share = max(_HOST_ALLOWANCE, 4 * looseness) + job.tolerance
    for each in runs:
        for name in sorted(each.expected.keys() | each.found.keys()):
            if name in each.expected and name in each.found:
                difference = compare.results_differ(each.expected[name], each.found[name], share)
            else:
                difference = "is missing on one side"
            if difference:
                message = f"with --example {each.expression!r}, {name} {difference}"
                return [Diagnostic("G202", message, job.in_source(0))]
    return []
