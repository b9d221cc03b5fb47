"""The source's part of a comparison: the sizes on which it is defined, and its answers there."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from translate.diagnostics import Refusal, refuse
from translate.gate.case import is_float, same_bits
from translate.gate.job import Job
from translate.gate.models.samples import Sample, Sizing, Theme
from translate.gate.models.sizing import Shapes, elements
from translate.gate.ports.records import Conduct
from translate.workers.failure import Failure
from translate.workers.worker import Worker

AFFORDABLE = 2**22  # the most elements that a call may have to be simulated
_USUAL = 2**20
_WISHES = {0: 512, 1: 2**13, 2: 512, 3: 256}  # a long axis of a tensor of this rank: a few tiles, whatever their size
_GRAINS = (1, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_LENGTHS = (601, 768, 301, 256, 131)
_SEPARATE_TRIES = 41  # every part of up to three, out of six
_ENOUGH_BLOCKS = 32
Takes = Callable[[Sizing], bool]
Answer = tuple[Sample, Conduct]


class Reference:
    """Several candidates may share it, each in a thread of its own."""

    def __init__(self, job: Job, arch: str, worker: Worker, is_strict: bool = False) -> None:
        self.job, self._worker, self._lock = job, worker, threading.RLock()
        self.ask("SourceSide", job.source, arch, job.examples, job.backward, job.is_tf32, is_strict)
        self.calls, self.numbers = self.ask("calls")
        self._answers: dict[tuple[Sizing, Theme], tuple[Answer | Failure, bool]] = {}
        self._shapes: dict[Sizing, Shapes | None] = {}
        self._flaws: set[str] | None = None  # those that it has at sizes like the example's too
        self.given = [Sizing(call, tuple(n for n, _ in each)) for call, each in enumerate(self.numbers)]
        for sizing in self.given:
            if self.shapes(sizing) is None:
                self.ask("require", sizing)
        self.largest = max(self.given, key=self.size)

    def ask(self, method: str, *args: Any) -> Any:
        with self._lock:
            try:
                return self._worker.call(method, *args)
            except Failure as failure:
                raise Refusal(self.job.explain(failure, True)) from None

    def shapes(self, sizing: Sizing) -> Shapes | None:
        if sizing not in self._shapes:
            self._shapes[sizing] = self.ask("shapes", sizing)
        return self._shapes[sizing]

    def size(self, sizing: Sizing) -> int:
        return elements(self.shapes(sizing) or {})

    def _answer(self, sizing: Sizing, theme: Theme, has_rivals: bool = True) -> Answer | Failure:
        with self._lock:
            if (sizing, theme) not in self._answers or has_rivals > self._answers[sizing, theme][1]:
                try:
                    self._answers[sizing, theme] = self._worker.call("sample", sizing, theme, has_rivals), has_rivals
                except Failure as failure:
                    if failure.kind not in ("fault", "rejected", "example"):
                        raise Refusal(self.job.explain(failure, True)) from None
                    self._answers[sizing, theme] = failure, True
            return self._answers[sizing, theme][0]

    def adopt(self, saved: Sample) -> None:
        """Takes these inputs for their sizes and theme."""
        self._answers[saved.sizing, saved.theme] = self.ask("replay", saved), True

    def sample(self, sizing: Sizing, theme: Theme, has_rivals: bool = True) -> Answer | None:
        """None where the source is not defined, or leaves out work that it does at sizes like the example's."""
        if isinstance(found := self._answer(sizing, theme, has_rivals), Failure):
            return None
        if self._flaws is None or theme.fill not in ("signed", "positive"):
            return found
        flaws = _flaws(*found) - self._flaws
        # A function need not take negative values, and a NaN on both sides is agreement.
        return None if any(theme.fill == "positive" or not each.endswith("NaN") for each in flaws) else found

    def is_defined(self, sizing: Sizing) -> bool:
        if not 0 < self.size(sizing) <= AFFORDABLE:
            return False
        return self.job.source.language == "torch" or bool(self.sample(sizing, Theme("positive"), False))

    def groups(self, sizing: Sizing) -> list[list[int]]:
        """The positions of equal numbers, which are most often one size. The largest come first."""
        values = sorted({n for n in sizing.numbers if n > 1}, reverse=True)
        return [[at for at, n in enumerate(sizing.numbers) if n == value] for value in values]

    def _wish(self, sizing: Sizing, positions: list[int]) -> int:
        places = [place for _, place in self.numbers[sizing.call]]
        is_batch = all(places[at].tensor >= 0 and places[at].axis < places[at].rank - 2 for at in positions)
        is_longest = sizing.numbers[positions[0]] == max(sizing.numbers) > 32  # as a sequence before its heads is
        return 2 if is_batch and not is_longest else _WISHES[min(max(place.rank for place in places), 3)]

    def base(self, takes: Takes) -> Sizing:
        """The largest example, with its axes a few tiles long. They change by whole factors where they can."""
        failure, options = None, (self._fitted(takes, scale) for scale in (1, 4, 16))
        for sizing in (each for group in (options, [self.largest]) for each in group):
            if 0 < self.size(sizing) <= 4 * AFFORDABLE:
                if isinstance(found := self._answer(sizing, Theme("positive")), Failure):
                    failure = found
                    continue
                # An example that can be simulated shows what the source is meant to do.
                is_small = self.size(self.largest) <= AFFORDABLE
                meant = self._answer(self.largest, Theme("positive"), False) if is_small else found
                self._flaws = _flaws(*(found if isinstance(meant, Failure) else meant))
                if _flaws(*found) <= self._flaws:
                    return self._thinned(sizing, takes)
        if failure and self.size(self.largest) <= 4 * AFFORDABLE:
            raise Refusal(self.job.explain(failure, True))
        reason = f": {failure.message}" if failure else ""
        message = f"the check is inconclusive: the example is too large to simulate, and cannot be shrunk{reason}"
        raise refuse("G203", message, self.job.in_source(failure.line if failure else 0), "Give a smaller --example.")

    def _thinned(self, sizing: Sizing, takes: Takes) -> Sizing:
        """Blocks are simulated one by one, so an axis that only adds more of them is cut short."""

        def blocks(each: Sizing) -> int:
            answer = self.sample(each, Theme("positive"), False)
            return max((launch.blocks for launch in answer[1].launches), default=0) if answer else 0

        for positions in self.groups(sizing):
            count, value = blocks(sizing), sizing.numbers[positions[0]]
            factor = min(count // _ENOUGH_BLOCKS, value // 8)
            shorter = resized(sizing, positions, value >> max(factor.bit_length() - 1, 0))
            if (
                factor > 1
                and self.shapes(shorter)
                and takes(shorter)
                and _ENOUGH_BLOCKS <= blocks(shorter) <= count // 2
            ):
                sizing = shorter
        return sizing

    def _fitted(self, takes: Takes, scale: int) -> Sizing:
        sizing, groups = self.largest, self.groups(self.largest)

        def first(positions: list[int], values: Iterable[int]) -> Sizing:
            options = (resized(sizing, positions, value) for value in values)
            return next((each for each in options if self.shapes(each) and takes(each)), sizing)

        for order, positions in enumerate(groups):
            value, wish = sizing.numbers[positions[0]], self._wish(sizing, positions)
            wish *= scale if wish > 2 else 1
            if value > wish:
                sizing = first(positions, (n for n in (wish, 2 * wish, value // 4, value // 2) if wish <= n < value))
            elif 2 * value <= wish and (order == 0 or wish == _WISHES[2]):
                sizing = first(positions, [wish // value * value])
        for positions in (
            3 * sorted(groups, key=lambda each: sizing.numbers[each[0]] - self.largest.numbers[each[0]])[::-1]
        ):
            if self.size(sizing) > _USUAL * scale and (value := sizing.numbers[positions[0]]) >= 32:
                sizing = first(positions, [value // 2])
        return sizing

    def ragged(self, base: Sizing, takes: Takes) -> Sizing:
        """Each size becomes an odd multiple of the finest grain that both sides take."""
        groups = self.groups(self.largest)

        def odd(order: int, grain: int) -> int:
            return grain * max(base.numbers[groups[order][0]] * 9 // 16 // grain | 1, 3)

        finest = sizing = base
        for order, positions in enumerate(groups):
            finest = resized(finest, positions, odd(order, 1))
        if self.is_defined(finest) and takes(finest):
            return finest
        for order, positions in enumerate(groups):
            grains = (grain for grain in _GRAINS if grain <= base.numbers[positions[0]])
            options = (resized(sizing, positions, odd(order, grain)) for grain in grains)
            sizing = next((each for each in options if self.is_defined(each) and takes(each)), sizing)
        return sizing

    def lengthened(self, sizing: Sizing, takes: Takes) -> Iterator[Sizing]:
        """Each axis in turn: longer than the example's, or failing that, still several tiles long."""
        for positions in self.groups(self.largest):
            given = self.largest.numbers[positions[0]]
            lengths = (
                2 * given + 3,
                2 * given,
                *(n for n in _LENGTHS if sizing.numbers[positions[0]] < n // 2 < given),
            )
            options = (resized(sizing, positions, n) for n in lengths)
            yield from itertools.islice((each for each in options if self.is_defined(each) and takes(each)), 1)

    def separated(self, sizing: Sizing, takes: Takes) -> Sizing:
        """Numbers that need not be equal are not."""
        for group in self.groups(sizing):
            value, steps = sizing.numbers[group[0]], itertools.count(1)
            longer, grain = value + (value & -value), value & -value
            parts = (list(some) for length in (1, 2, 3) for some in itertools.combinations(group, length))
            for some in itertools.islice(parts, _SEPARATE_TRIES):
                rest = [at for at in group if sizing.numbers[at] == value and at not in some]
                if rest and all(sizing.numbers[at] == value for at in some):
                    other = resized(sizing, some, longer)
                    if self._uses(other, some) and self._uses(resized(sizing, rest, longer), rest) and takes(other):
                        sizing, longer = other, longer + grain * next(steps)
        return sizing

    def _uses(self, sizing: Sizing, positions: list[int]) -> bool:
        """Whether these axes matter up to their ends. A kernel that pads takes sizes that make no sense together."""
        if not self.is_defined(sizing) or self.job.source.language == "torch":
            return self.is_defined(sizing)
        answer, places = (
            self.sample(sizing, Theme("positive"), False),
            (self.numbers[sizing.call][at][1] for at in positions),
        )
        assert answer
        ends = [(list(answer[0].inputs)[each.tensor], each.axis) for each in places if each.tensor >= 0]
        return not self.ask("has_idle_end", Sample(sizing, answer[0].theme, answer[0].inputs, answer[0].expected), ends)

    def usual(self, base: Sizing) -> Answer:
        found = self._answer(base, Theme("positive"))
        assert not isinstance(found, Failure)
        return found

    def contract(self, base: Sizing) -> dict[str, Any]:
        given, expected = self.usual(base)[0].inputs, self.usual(base)[0].expected
        return {
            "calls": [self.ask("layouts", each.call) for each in self.given],
            "mutates": [
                name for name in given if name in expected and not same_bits(given[name], expected[name]).all()
            ],
            "gradients": self.job.backward,
            "tolerance": self.job.tolerance,
            "precision": "tf32" if self.job.is_tf32 else "exact",
        }

    def result_bytes(self, base: Sizing) -> int:
        """Of the results that the largest example allocates."""
        sample, shapes = self.usual(base)[0], self.shapes(self.largest) or {}
        return sum(
            math.prod(shapes[name]) * sample.expected[name].itemsize for name in shapes.keys() - sample.inputs.keys()
        )

    def idle_inputs(self, base: Sizing) -> list[str]:
        """The arguments that it reads, and whose values never show."""
        sample, conduct = self.usual(base)
        idle = sorted(n for n in conduct.read if is_float(sample.inputs[n].dtype.name) and not n.startswith("self."))
        for answer in filter(None, (self.sample(base, Theme(fill)) for fill in ("signed", "positive"))):
            idle = idle and self.ask("idle_inputs", replace(answer[0], rivals=[]), idle)
        return idle


def resized(sizing: Sizing, positions: list[int], value: int) -> Sizing:
    return Sizing(sizing.call, tuple(value if at in positions else n for at, n in enumerate(sizing.numbers)))


def _flaws(sample: Sample, conduct: Conduct) -> set[str]:
    """Signs that the source was not meant for these sizes."""
    floats = {name: each for name, each in sample.expected.items() if is_float(each.dtype.name)}
    found = {f"{name} is NaN" for name, each in floats.items() if np.isnan(each.astype(np.float32)).any()}
    found |= {f"{name} is not written" for name, mask in sample.open.items() if mask.any()}
    return found | {f"{each.name} skips {name}" for each in conduct.launches for name in each.partly_read}
