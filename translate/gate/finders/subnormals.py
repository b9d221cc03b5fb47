"""Looks for inputs on which each store of a kernel writes subnormals, which a GPU's fast ops would flush."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from translate.core.facts import KernelFacts
from translate.gate import values
from translate.gate.case import Array, Case
from translate.gate.finders.refilling import total_bytes, with_floats
from translate.gate.observation import Observation, Trial
from translate.gate.policy import Policy

Store = tuple[str, int]  # a result, and a line of the target that writes it. That may have several forms of one store.
_MOST_ALONE = 3  # arrays that take turns at being the only subnormal one
_MOST_CASES = 4  # to try subnormals on, where sizes or scalars keep them from a result
_MOST_FURTHER = 2
_ENOUGH_WRITTEN = 64  # elements of a result, since not all of them will be subnormal


@dataclass(frozen=True)
class Flushable:
    """A case that has results in a dtype whose subnormals a GPU may flush."""

    case: Case
    inputs: list[str]  # the parameters of such a dtype that it reads
    results: dict[Store, int]  # how many elements each writes, but for zeros, which may be padding
    writers: dict[str, Array]  # the target's

    @classmethod
    def of(cls, trial: Trial, found: Observation) -> "Flushable | None":
        names = [name for name, each in trial.case.arrays().items() if each.dtype in values.FLUSHABLE]
        inputs = [name for name in dict.fromkeys(name.partition("[")[0] for name in names) if name in trial.reads]
        writers = {
            name: found.writers.get(name, lines) for name, lines in trial.reference.writers.items() if name in names
        }
        results = {store: int(np.count_nonzero(each)) for store, each in _stored(trial.reference, writers)}
        return cls(trial.case.with_settings(tunes=False), inputs, results, writers) if inputs or results else None

    def telling(self, fewest: int) -> set[Store]:
        """The stores with enough elements to show a flush."""
        return {store for store, count in self.results.items() if count >= fewest}

    def merit(self) -> tuple[int, ...]:
        """Of those that write enough of each result, the smallest is best."""
        fewest = min(self.results.values(), default=0)
        return len(self.inputs) + len(self.results), min(fewest, _ENOUGH_WRITTEN), -total_bytes(self.case)


_Probe = tuple[Flushable, Case]  # with the case that it was made of


def _stored(source: Observation, writers: dict[str, Array]) -> Iterator[tuple[Store, Array]]:
    for name in sorted(writers.keys() & source.writers.keys()):
        lines, is_written = writers[name], source.writers[name] != 0
        for line in np.unique(lines[is_written]):
            yield (name, int(line)), source.values[name][is_written & (lines == line)]


def trials(
    flushable: list[Flushable], facts: KernelFacts, policy: Policy, if_defined: Callable[[Case], Trial | None]
) -> Iterator[Trial]:
    """Tries ways to make results subnormal, until each has been. The target runs only those that add one."""
    cases, fewest = sorted(flushable, key=Flushable.merit, reverse=True), policy.strictness.fewest_flushed
    wanting = {store for each in cases for store in each.telling(fewest)}
    probes = _usual_probes(cases, wanting, fewest)
    if policy.takes_pointers:
        probes = itertools.chain(probes, _further_probes(cases, wanting, fewest, facts))
    for number, (base, probe) in enumerate(probes):
        if number and not wanting:
            break
        if trial := if_defined(probe):
            stored = _stored(trial.reference, base.writers)
            shown = wanting & {store for store, each in stored if values.is_clearly_subnormal(each).sum() >= fewest}
            wanting -= shown
            if shown or not number:  # subnormal inputs may matter to any result
                yield trial


def _usual_probes(cases: list[Flushable], wanting: set[Store], fewest: int) -> Iterator[_Probe]:
    """In all arrays, for a sum. In one, for a product. Their roots, for a square. Wide, for exp. Positive, for a mean.

    The best case comes first. `wanting` are the stores that have not been subnormal yet, and shrinks meanwhile.
    """
    for best in cases[:1]:
        everywhere = with_floats(best.case, "subnormal")
        yield best, everywhere
        for name in best.inputs[:_MOST_ALONE] if len(best.inputs) > 1 else ():
            yield best, replace(everywhere, arguments=best.case.arguments | {name: everywhere.arguments[name]})
        yield best, with_floats(best.case, "root of subnormal")
        # Few of its results will be subnormal, so it takes many.
        largest = max(cases, key=lambda each: (len(each.inputs), sum(each.results.values())))
        yield largest, with_floats(largest.case, "very wide")
    unlike_first = [*cases[:1], *reversed(cases[1:])]
    for each in itertools.islice((each for each in unlike_first if each.telling(fewest) & wanting), _MOST_CASES):
        yield each, with_floats(each.case, "positive subnormal")


def _further_probes(cases: list[Flushable], wanting: set[Store], fewest: int, facts: KernelFacts) -> Iterator[_Probe]:
    """On the cases that have the stores that are left: with no scalar to add, and in other sets of arrays."""
    tried: set[Store] = set()
    for _ in range(_MOST_FURTHER if cases else 0):
        best = max(cases, key=lambda each: len(each.telling(fewest) & wanting - tried))
        if not best.telling(fewest) & wanting - tried:
            return
        tried |= best.telling(fewest)
        probes = _in_sets(best, facts, _MOST_ALONE if best is cases[0] else 0)
        yield from ((best, each) for each in probes if best.telling(fewest) & wanting)


def _in_sets(base: Flushable, facts: KernelFacts, done: int) -> Iterator[Case]:
    """`done` of its inputs have been subnormal alone."""
    plain, everywhere = base.case.arguments, with_floats(base.case, "subnormal")
    scalars = (each.name for each in facts.parameters if each.kind == "scalar")
    for name in [name for name in scalars if type(plain.get(name)) is float][:_MOST_ALONE]:
        yield replace(everywhere, arguments=everywhere.arguments | {name: 0.0})
    yield from (with_floats(base.case, fill) for fill in ("partly subnormal", "far negative"))
    alone = [[name] for name in base.inputs[done:]][:_MOST_CASES]
    halves = [base.inputs[::2], base.inputs[1::2], base.inputs[1:]] if len(base.inputs) > 2 else []
    for names in (*([] if done else [base.inputs]), *alone, *halves):
        yield replace(everywhere, arguments=plain | {name: everywhere.arguments[name] for name in names})
