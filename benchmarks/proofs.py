"""Proves that two kernels take the same steps."""

from collections.abc import Callable, Iterator, Sequence

import z3
from intervals import Widener
from terms import Step, Term, Trace

Laws = dict[str, Callable[[Term], list[Term]]]
_MOST_LEMMAS = 12
_LONGEST = 2**31 - 2**16  # a size, so that its last tile ends within 32 bits
_FURTHEST = 2**48  # no part of an address is larger
_SOLVER_STEPS = 20_000_000  # a limit in steps gives the same verdict on a busy machine


def are_same(correct: Trace, faulty: Trace, sizes: Sequence[Term] = ()) -> bool:
    """By induction on the steps: while their operands agree, so do their results, which have the same names.

    `sizes` are taken to be neither negative nor nearly 2**31.
    """
    if [step.label for step in correct.steps] != [step.label for step in faulty.steps]:
        return False
    facts, laws, exact = _distinct(correct.facts + faulty.facts), correct.laws | faulty.laws, _without_overflow(correct)
    facts += [each >= 0 for each in sizes] + [each < _LONGEST for each in sizes if each.size() == 32]
    pairs = list(zip(correct.steps, faulty.steps, strict=True))
    widener = Widener(correct.ranges + [(each, 0, _LONGEST - 1) for each in sizes if each.size() == 32])
    lemmas = _Lemmas(widener, lambda claim: _always(claim, facts, laws, _SOLVER_STEPS // 20))
    claims = [claim for a, b in pairs for claim in _claims(a, b, lemmas.are_equal)]
    known = {(each.when.get_id(), each.fits.get_id()) for each in correct.signed}
    added = (each for each in faulty.signed if (each.when.get_id(), each.fits.get_id()) not in known)
    claims += [z3.Implies(each.when, each.fits) for each in added]

    def holds(claim: Term) -> bool:
        return _always(claim, facts, laws) or (bool(exact) and _always(claim, facts + exact, laws))

    return all(map(holds, _distinct(claims))) and not _always(z3.BoolVal(False), facts, {})  # a clash proves anything


def _distinct(terms: list[Term]) -> list[Term]:
    return list({each.get_id(): each for each in terms}.values())


def _parts(pending: list[Term]) -> Iterator[Term]:
    """Each term within these, once. The caller may add to them meanwhile."""
    seen = {}
    while pending:
        term = pending.pop()
        if term.get_id() not in seen:
            seen[term.get_id()] = term  # which keeps its id its own
            pending += term.children()
            yield term


def _without_overflow(correct: Trace) -> list[Term]:
    """What holds of a call on which the correct kernel is defined."""
    in_addresses = {each.get_id() for each in _parts(list(correct.addresses))}
    facts = [z3.Implies(each.when, each.fits) for each in correct.signed]
    for each in correct.signed:
        if each.result.size() == 64 and each.result.get_id() in in_addresses:
            facts += [z3.Implies(each.when, z3.And(n > -_FURTHEST, n < _FURTHEST)) for n in each.operands]
    return _distinct(facts)


def _claims(a: Step, b: Step, are_equal: Callable[[Term, Term], bool]) -> list[Term]:
    claims = [] if are_equal(a.when, b.when) else [a.when == b.when]
    claims += [z3.Implies(a.when, x == y) for x, y in zip(a.operands, b.operands, strict=True) if not are_equal(x, y)]
    for x, y in zip(a.stored, b.stored, strict=True):
        if not are_equal(x, y):
            claims.append(z3.Implies(a.when, z3.Or(x == y, z3.fpEQ(x, y)) if z3.is_fp(x) else x == y))
    return claims


class _Lemmas:
    """Most faults that change nothing stop mattering a few ops on. That is far quicker to prove than a whole claim."""

    def __init__(self, widener: Widener, holds: Callable[[Term], bool]) -> None:
        self._rewritten = widener.rewritten
        self._holds, self._tries_left = holds, _MOST_LEMMAS
        self._known: dict[tuple[int, int], bool] = {}

    def are_equal(self, a: Term, b: Term) -> bool:
        key = a.get_id(), b.get_id()
        if key not in self._known:
            is_alike = a.eq(b) or self._rewritten(a).eq(self._rewritten(b))
            self._known[key] = is_alike or self._have_equal_parts(a, b) or self._is_proved(a, b)
        return self._known[key]

    def _have_equal_parts(self, a: Term, b: Term) -> bool:
        is_alike = a.decl().eq(b.decl()) and 0 < a.num_args() == b.num_args()
        return is_alike and all(map(self.are_equal, a.children(), b.children()))

    def _is_proved(self, a: Term, b: Term) -> bool:
        if a.sort() != b.sort() or not self._tries_left:
            return False
        self._tries_left -= 1
        return self._holds(a == b)


def _always(claim: Term, facts: list[Term], laws: Laws, steps: int = _SOLVER_STEPS) -> bool:
    solver = z3.Solver()
    solver.set(rlimit=steps)
    pending = [z3.simplify(z3.Not(claim)), *facts]
    if z3.is_false(pending[0]):
        return True
    solver.add(pending)
    for term in _parts(pending):
        if term.decl().kind() == z3.Z3_OP_UNINTERPRETED and (law := laws.get(term.decl().name())):
            solver.add(instances := law(term))
            pending += instances
    return solver.check() == z3.unsat
