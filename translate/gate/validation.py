"""The gate's one loop: find a case, run both sides, compare, and add up coverage."""

import copy
from dataclasses import replace

from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.gate.case import Case
from translate.gate.comparison import Difference, NotForGpu
from translate.gate.finders.base import AnyFinder
from translate.gate.job import given
from translate.gate.observation import Observation, Trial
from translate.gate.values import NOT_FINITE

_FIX_THE_CANDIDATE = "Fix the candidate. If the difference is harmless, a larger --tolerance allows it."
_OR_TF32 = " So may --precision tf32."
_ASSUME_FINITE = "If your inputs are never NaN or infinite, say so with --assume finite."
_BROKEN_ASSUMPTION = "this was translated with --assume"  # how the output's error begins
_GAPS_NAMED = 6


def validate(finder: AnyFinder) -> None:
    """Raises a Refusal unless the two sides agree, on cases that are enough to go by."""
    with finder.job.explaining(finder.facts):
        try:
            _cover(finder)
        except Failure as failure:
            if not finder.comparison.leaves_to_gpu(failure):
                raise
            _check_on_gpu_alone(finder, failure)
        if finder.comparison.unsimulated:
            _warn_of_gpu_alone(finder, finder.comparison.unsimulated)


def _cover(finder: AnyFinder) -> None:
    for trial in filter(finder.is_assumed, finder.trials()):
        check(finder, trial)
    if not finder.coverage.is_complete():
        raise _inconclusive(finder)
    for trial in filter(finder.is_assumed, finder.probes()):
        check(finder, trial)
    for assumption, case in finder.breaches():
        _require_an_error(finder, assumption, case)


def _require_an_error(finder: AnyFinder, assumption: str, case: Case) -> None:
    """The translation relies on the assumption, so it must not go ahead with a call that breaks it."""
    try:
        with given(case):
            finder.sides.target.run(case)
    except Failure as failure:
        if _BROKEN_ASSUMPTION in failure.message:
            return
        if failure.kind not in ("rejected", "example", "fault"):
            raise
    message = f"the translation of `{finder.facts.name}` does not check --assume {assumption!r}\n  inputs: {case}"
    raise finder.comparison.refusal("G202", message)


def _check_on_gpu_alone(finder: AnyFinder, failure: Failure) -> None:
    """For a source that is beyond its simulator. Nothing then says which inputs are valid but the user's own calls."""
    is_evidence = False
    for case in finder.cases_for_gpu() if finder.sides.real_source else ():
        try:
            with given(case):
                is_evidence |= finder.comparison.compare_without_simulators(case)
        except Difference as difference:
            raise _refusal_of(finder, difference) from None
    if not is_evidence:
        advice = _advice_for_gpu_alone(finder)
        raise Refusal(replace(finder.job.explain(failure, finder.facts), advice=advice))
    finder.comparison.unsimulated = failure


def _advice_for_gpu_alone(finder: AnyFinder) -> str:
    if not finder.sides.real_source:
        return "It takes a GPU on which the source runs."
    if finder.job.examples or finder.job.has_run:
        return "None of your calls will do for the GPU: it takes one that launches this first, and gives finite values."
    return "The GPU can settle it on real calls. Add one with --example, or take your tests' launches with --run."


def _warn_of_gpu_alone(finder: AnyFinder, failure: Failure) -> None:
    name = finder.facts.name
    side, cases = ("source", "your own calls") if failure.is_source else ("translation", "the GPU")
    message = f"the {side} of `{name}` is beyond the simulator, so {cases} alone settled it: {failure.message}"
    finder.verdict.diagnostics.append(Diagnostic("W420", message, finder.facts.location))
    finder.pool.verdict.unchecked.append(f"The {side} of {name} was not simulated.")


def check(finder: AnyFinder, trial: Trial) -> Observation | None:
    """One trial. Returns what the target made of it, or None if it was unfair. Raises a Refusal."""
    comparison = finder.comparison
    before = copy.deepcopy(comparison.coverage)
    with finder.job.explaining(finder.facts):
        try:
            with given(f"{trial.case}{finder.remark}"):
                expectation, found = comparison.compare(trial)
        except NotForGpu:
            return None
        except (Difference, Failure) as problem:
            if isinstance(problem, Difference) and (wider := finder.with_leeway(trial)) and problem.is_within(wider):
                comparison.coverage = before
                return check(finder, wider)
            if finder.excuses(trial, problem):
                comparison.coverage = before
                return None
            if isinstance(problem, Difference):
                raise _refusal_of(finder, problem) from None
            raise
    finder.note(expectation, found)
    if finder.job.keeps_samples:
        finder.keep_sample(trial, found)
    return found


def _refusal_of(finder: AnyFinder, difference: Difference) -> Refusal:
    job, verdict = finder.job, finder.verdict
    verdict.errors = difference.mismatch.errors
    cause = finder.likely_cause(difference)
    if job.saves_mismatch and not finder.remark:  # a reproducer holds a case, and nothing else
        difference = finder.smaller(difference)
        verdict.mismatch = difference.trial.case
    mismatch, case = difference.mismatch, difference.trial.case
    name = mismatch.name if mismatch.name.startswith(("the ", "what ")) else f"`{mismatch.name}`"
    target_line = mismatch.target_line or _last_store(difference.found, str(job.target.path))
    message = (
        f"`{finder.facts.name}` and {'its translation' if job.is_translation else 'the candidate'} "
        f"differ{difference.where} in {name}{mismatch.place}: "
        f"{mismatch.expected} in the source, and {mismatch.found} in {job.target_word}{mismatch.remark}"
        f"{job.in_target(target_line)}\n  inputs: {case}{finder.remark}"
    )
    if cause:
        message += f"\n  likely cause: {cause}"
    where = job.to_mend(finder.facts, target_line, mismatch.source_line)
    is_about_nan = case.call and case.call.fill in NOT_FINITE
    advice = _ASSUME_FINITE if is_about_nan else _FIX_THE_CANDIDATE + ("" if job.is_tf32 else _OR_TF32)
    return Refusal(Diagnostic("G202", message, where, "" if job.is_translation and not is_about_nan else advice))


def _last_store(found: Observation, file: str) -> int:
    """Of a host function's last kernel: where a wrong value left, though not always where it arose."""
    launches = [launch for launch in found.log.launches if launch.file == file]
    reached = launches[-1].reached if launches else ()
    return max((line for kind, line in reached if kind in ("store", "atomic")), default=0)


def _inconclusive(finder: AnyFinder) -> Refusal:
    job, facts = finder.job, finder.facts
    reason, source_line, target_line = _what_is_lacking(finder)
    message = f"the check of `{facts.name}` is inconclusive: {reason}{job.in_target(target_line)}"
    return Refusal(Diagnostic("G203", message, job.to_mend(facts, target_line, source_line), finder.advice()))


def _what_is_lacking(finder: AnyFinder) -> tuple[str, int, int]:
    """With a line of the source, and one of the target."""
    coverage = finder.coverage
    if not finder.verdict.cases:
        return *finder.objection(), 0
    if not (coverage.shown or finder.comparison.policy.needs_each_result):
        return "on no input did it write enough finite, well-conditioned values to compare", 0, 0
    if gaps := coverage.source_gaps():
        places = ", the ".join(f"{kind} on line {line}" for kind, line in gaps[:_GAPS_NAMED])
        return f"no input reached the {places}", gaps[0][1], 0
    if idle := coverage.idle_inputs():
        return f"the values of `{idle[0]}` never affected the source's output", 0, 0
    if coverage.unshown_results() or not coverage.shown:
        name = min(coverage.unshown_results(), default="a result")
        return f"on no input did {name} have finite, well-conditioned values that differ from each other", 0, 0
    kind, line = coverage.target_gaps()[0]
    return f"no input reached this {kind} of {finder.job.target_word}", 0, line
