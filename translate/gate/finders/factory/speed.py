"""The benchmark stage for programs, whose launches are judged together."""

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate import speed
from translate.gate.case import Case
from translate.gate.validation import Validation


def time_both(check: Validation) -> None:
    try:
        speed.time_both(check)
    except Refusal as refusal:
        if not any(each.code == "G205" and "does not compile" in each.message for each in refusal.diagnostics):
            raise
        check.verdict.untimed = "the source does not compile for this GPU at the sizes to be timed"


def compare_binaries(check: Validation) -> None:
    """The source goes to machine code, which is slow, only if the translation's gives cause to ask."""
    job, facts, crew = check.job, check.facts, check.crew
    cases, has_dot = crew.source.call("to_build")
    for case in cases:
        try:
            cubins = crew.target.call("build", case)
        except Failure as failure:
            if failure.kind == "rejected" and case is not cases[-1] and _source_cubin(check, case) is None:
                continue  # such as tiles that were meant for another card
            raise Refusal(job.explain(failure, False, facts, case)) from None
        if not speed.is_comparable(job.arch):
            check.verdict.untimed = f"no GPU; the source gives no machine code for {job.arch} to compare with"
            return
        check.verdict.untimed = "no GPU"
        built = [speed.inspect_cubin(cubin) for cubin in cubins]
        spilled = max((each.spilled_bytes for each in built), default=0)
        target = speed.Binary(any(each.uses_tensor_cores for each in built), spilled)
        if job.min_speed > 0 and speed.losses(speed.Binary(has_dot, 0), target):
            if not (cubin := _source_cubin(check, case)):
                check.verdict.untimed = "no GPU; the source gave no machine code to compare with"
            elif loss := speed.losses(speed.inspect_cubin(cubin), target):
                raise speed.slow(facts, loss, case)
        return


def _source_cubin(check: Validation, case: Case) -> bytes | None:
    try:
        return check.crew.source.call("build", case)
    except Failure as failure:
        if failure.kind != "rejected":
            raise
        return None
