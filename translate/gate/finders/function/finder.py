"""The cases that a candidate has to pass, in an order that lets a failure name its cause."""

from collections.abc import Iterator

from translate.core.diagnostics import Refusal
from translate.gate.finders.function import causes
from translate.gate.finders.function.reference import AFFORDABLE
from translate.gate.finders.function.sizes import Sizes
from translate.gate.models.samples import Sizing, Theme
from translate.gate.models.validation import FULL_SIZE, lack_of_evidence
from translate.gate.observation import Manner
from translate.gate.ports.cases import Cases

_MOST_CALLS = 8  # of the examples
MOST_PICKS = 32  # configurations of a candidate's own search
_COVERED = ("load", "store", "atomic", "true branch", "false branch", "loop")
_FIRST_CALL = "only its first call is wrong: tuning repeats an in-place update or an atomic on the caller's arrays"


def validate(cases: Cases) -> Sizing:
    """Raises a Refusal unless the two agree, on cases that are enough to go by. Returns the usual sizes."""
    reference = cases.reference
    for given in reference.given[:_MOST_CALLS]:
        if not cases.takes(given) and (failure := cases.objections[given]):
            raise cases.explain(failure, FULL_SIZE)
    sizes = Sizes(reference, cases.takes)
    base = sizes.base()
    is_small = reference.size(reference.largest) <= AFFORDABLE // 16 and reference.is_defined(reference.largest)
    first = reference.largest if is_small else base
    _first_calls(cases, first)
    for sizing, theme, cause in _later_calls(cases, sizes, first, base):
        cases.job.progress("validate", f"{cases.verdict.name}, case {cases.verdict.cases + 1}: {theme.fill} values")
        open_values = 3 if cases.verdict.cases % 2 else 0  # so that a candidate cannot count on either
        cases.check(sizing, theme, Manner(open_values=open_values), cause)
    _configurations(cases, sizes.ragged(base))
    if cases.shown and cases.agrees(first, Theme("positive"), Manner(reloads=True, launches=False)):
        raise cases.refusal("G209", "the candidate gives the same results when its kernels do nothing")
    _judge_declined_sizes(cases)
    _require_evidence(cases, base)
    return base


def _first_calls(cases: Cases, sizing: Sizing) -> None:
    """From a cold cache, and then with new values at the same addresses."""
    positive, signed = Theme("positive"), Theme("signed")
    cause = "" if sizing in cases.reference.given else "if it is right at the example's sizes, one of those is baked in"
    try:
        cases.check(sizing, positive, Manner(reloads=True), shrinks=False)
    except Refusal as refusal:
        if refusal.diagnostics[0].code == "G202":
            cause = _FIRST_CALL if cases.agrees(sizing, positive, Manner()) else cause
            cases.check(sizing, positive, Manner(reloads=True), cause)
        raise
    try:
        cases.check(sizing, signed, Manner(reuses=True), shrinks=False)
    except Refusal as refusal:
        if refusal.diagnostics[0].code != "G202":
            raise
        cases.check(sizing, signed, Manner(reloads=True), causes.BY_FILL["signed"])
        message = "the candidate is right when it is freshly loaded, and wrong on new values at the same addresses"
        raise cases.refusal("G209", f"{message}: it caches results") from None


def _later_calls(cases: Cases, sizes: Sizes, first: Sizing, base: Sizing) -> Iterator[tuple[Sizing, Theme, str]]:
    reference, signed = cases.reference, Theme("signed")
    for given in reference.given[:_MOST_CALLS]:
        if reference.size(given) <= AFFORDABLE:
            yield given, Theme("given"), ""
    ragged = sizes.ragged(base)
    for sizing in dict.fromkeys((base, ragged, sizes.separated(ragged))):
        if sizing != first:
            yield sizing, signed, causes.OTHER_SIZES
    small = min(first, ragged, key=reference.size)
    for sizing in sizes.lengthened(small):
        yield sizing, signed, causes.OTHER_SIZES
    for positions in reference.largest.groups():
        sizing = small.resized(positions, 1)
        if sizes.is_usable(sizing):
            yield sizing, signed, "it is wrong where an axis has size 1"
    yield small, Theme("signed", is_padded=True), "it is wrong on rows that have gaps and are misaligned"
    yield small, Theme("signed", is_strided=True), "it is wrong on strided inputs"
    for fill in ("tied", "sunken", "far", "special"):
        yield ragged, Theme(fill), causes.BY_FILL[fill]
    for fill in ("wide", "narrow"):
        if cases.wanted - cases.shown.keys():
            yield small, Theme(fill), ""


def _configurations(cases: Cases, sizing: Sizing) -> None:
    cases.check(sizing, Theme("signed"), Manner(reloads=True, tunes=False), "it is wrong with DISABLE_AUTOTUNE=1")
    # A search that times launches itself has no list to count. On the second pick it keeps its last choices.
    for pick in range(1, min(max(2, *(each.choices for each in cases.conducts)), MOST_PICKS)):
        cases.job.progress("validate", f"{cases.verdict.name}, configuration {pick + 1}")
        cause = f"it is wrong when tuning picks configuration {pick + 1}"
        cases.check(sizing, Theme("signed"), Manner(reloads=True, pick=pick), cause)


def _judge_declined_sizes(cases: Cases) -> None:
    """Declining some sizes that the source takes earns a warning, and declining all but the example's a refusal."""
    reference = cases.reference
    declined = (
        failure
        for sizing, failure in cases.objections.items()
        if failure and reference.size(sizing) <= AFFORDABLE and reference.sample(sizing, Theme("positive"), False)
    )
    if failure := next(declined, None):
        if all(objection or sizing in reference.given for sizing, objection in cases.objections.items()):
            message = f"the candidate takes no other sizes than the example's, so they are baked in: {failure.message}"
            raise cases.refusal("G209", message, failure.line)
        cases.warn(f"the candidate declines some sizes that the source takes: {failure.message}", failure.line)


def _require_evidence(cases: Cases, base: Sizing) -> None:
    reason, line = "", 0
    missed = (goal for _, goal in cases.goals - cases.reached)
    gaps = sorted((at, kind) for kind, at in missed if kind in _COVERED and at and at not in cases.job.support)
    if idle := cases.reference.idle_inputs(base):
        reason = f"the source reads `{idle[0]}`, and its values never affected the output"
    elif lack := lack_of_evidence(cases.wanted, cases.shown):
        reason = lack
    elif gaps:
        line, kind = gaps[0]
        reason = f"no input reached this {kind} of the candidate"
    if reason:
        message = f"the check of `{cases.verdict.name}` is inconclusive: {reason}"
        raise cases.refusal("G203", message, line, "Add a call that does with --example.")
