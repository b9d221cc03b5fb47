"""Searches for sizes that span a few tiles of any size, that are quick to simulate, and that both sides take."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from translate.core.diagnostics import Refusal, refuse
from translate.core.failure import Failure
from translate.gate.case import HostCall, Sizing
from translate.gate.finders.function.reference import AFFORDABLE, Reference

_USUAL = 2**20  # elements of a call
_WISHES = {0: 512, 1: 2**13, 2: 512, 3: 256}  # a long axis of a tensor of this rank: a few tiles, whatever their size
_GRAINS = (1, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_LENGTHS = (601, 768, 301, 256, 131)
_SEPARATE_TRIES = 41  # every part of up to three, out of six
_ENOUGH_BLOCKS = 32


class TiledSizes:
    def __init__(self, reference: Reference, takes: Callable[[Sizing], bool] = lambda sizing: True) -> None:
        """`takes` says whether the candidate accepts a sizing."""
        self._reference, self._takes = reference, takes
        self._largest = reference.largest

    def base(self) -> Sizing:
        """The largest example, with its axes a few tiles long. They change by whole factors where they can."""
        reference, job = self._reference, self._reference.job
        failure = None
        fitted = (self._fitted(scale) for scale in (1, 4, 16))
        for sizing in itertools.chain(fitted, [self._largest]):
            if not 0 < reference.size(sizing) <= 4 * AFFORDABLE:
                continue
            answer = reference.answer(HostCall(sizing))
            if isinstance(answer, Failure):
                failure = answer
            elif reference.calibrate(answer):
                return self._thinned(sizing)
        if failure and reference.size(self._largest) <= 4 * AFFORDABLE:
            raise Refusal(job.explain(failure))
        reason = f": {failure.message}" if failure else ""
        message = f"the check is inconclusive: the example is too large to simulate, and cannot be shrunk{reason}"
        raise refuse("G203", message, job.in_source(failure.line if failure else 0), "Give a smaller --example.")

    def _fitted(self, scale: int) -> Sizing:
        """The largest example with each axis near its wished length, and then halved until the whole is small."""
        sizing, groups = self._largest, self._largest.groups()
        for order, positions in enumerate(groups):
            value, wish = sizing.numbers[positions[0]], self._wish(sizing, positions)
            if wish > 2:
                wish *= scale
            if value > wish:
                shorter = (n for n in (wish, 2 * wish, value // 4, value // 2) if wish <= n < value)
                sizing = self._first_accepted(sizing, positions, shorter)
            elif 2 * value <= wish and (order == 0 or wish == _WISHES[2]):
                sizing = self._first_accepted(sizing, positions, [wish // value * value])
        by_growth = sorted(groups, key=lambda group: sizing.numbers[group[0]] - self._largest.numbers[group[0]])
        for _ in range(3):
            for positions in reversed(by_growth):
                value = sizing.numbers[positions[0]]
                if self._reference.size(sizing) > _USUAL * scale and value >= 32:
                    sizing = self._first_accepted(sizing, positions, [value // 2])
        return sizing

    def _wish(self, sizing: Sizing, positions: list[int]) -> int:
        """The length that these axes should have."""
        places = [place for _, place in self._reference.numbers[sizing.call]]
        is_batch = all(places[at].tensor >= 0 and places[at].axis < places[at].rank - 2 for at in positions)
        is_longest = sizing.numbers[positions[0]] == max(sizing.numbers) > 32  # as a sequence before its heads is
        return 2 if is_batch and not is_longest else _WISHES[min(max(place.rank for place in places), 3)]

    def _first_accepted(self, sizing: Sizing, positions: list[int], values: Iterable[int]) -> Sizing:
        options = (sizing.resized(positions, value) for value in values)
        return next(filter(self._is_accepted, options), sizing)

    def _is_accepted(self, sizing: Sizing) -> bool:
        """By the host code of both sides. Nothing is simulated."""
        return bool(self._reference.shapes(sizing)) and self._takes(sizing)

    def is_usable(self, sizing: Sizing) -> bool:
        """Whether the source gets through a simulation at these sizes, and the candidate takes them."""
        return self._reference.is_defined(sizing) and self._takes(sizing)

    def _thinned(self, sizing: Sizing) -> Sizing:
        """Blocks are simulated one by one, so an axis that only adds more of them is cut short."""
        for positions in sizing.groups():
            count, value = self._blocks(sizing), sizing.numbers[positions[0]]
            factor = min(count // _ENOUGH_BLOCKS, value // 8)
            if factor <= 1:
                continue
            shorter = sizing.resized(positions, value >> (factor.bit_length() - 1))
            if self._is_accepted(shorter) and _ENOUGH_BLOCKS <= self._blocks(shorter) <= count // 2:
                sizing = shorter
        return sizing

    def _blocks(self, sizing: Sizing) -> int:
        """Of the source's largest launch."""
        trial = self._reference.trial(HostCall(sizing), is_whole=False)
        return max((launch.blocks for launch in trial.reference.log.launches), default=0) if trial else 0

    def ragged(self, base: Sizing) -> Sizing:
        """Each size becomes an odd multiple of the finest grain that both sides take."""
        groups = self._largest.groups()

        def odd_multiple(positions: list[int], grain: int) -> int:
            return grain * max(base.numbers[positions[0]] * 9 // 16 // grain | 1, 3)

        finest = sizing = base
        for positions in groups:
            finest = finest.resized(positions, odd_multiple(positions, 1))
        if self.is_usable(finest):
            return finest
        for positions in groups:
            grains = (grain for grain in _GRAINS if grain <= base.numbers[positions[0]])
            options = (sizing.resized(positions, odd_multiple(positions, grain)) for grain in grains)
            sizing = next(filter(self.is_usable, options), sizing)
        return sizing

    def lengthened(self, sizing: Sizing) -> Iterator[Sizing]:
        """Each axis in turn: longer than the example's, or failing that, still several tiles long."""
        for positions in self._largest.groups():
            in_example = self._largest.numbers[positions[0]]
            fallbacks = [n for n in _LENGTHS if sizing.numbers[positions[0]] < n // 2 < in_example]
            options = (sizing.resized(positions, n) for n in (2 * in_example + 3, 2 * in_example, *fallbacks))
            if longer := next(filter(self.is_usable, options), None):
                yield longer

    def separated(self, sizing: Sizing) -> Sizing:
        """Makes equal numbers unequal, wherever the source allows it."""
        for group in sizing.groups():
            value = sizing.numbers[group[0]]
            grain = value & -value  # its largest power of two, which the source may need
            longer, steps = value + grain, itertools.count(1)
            parts = (list(part) for length in (1, 2, 3) for part in itertools.combinations(group, length))
            for part in itertools.islice(parts, _SEPARATE_TRIES):
                rest = [at for at in group if sizing.numbers[at] == value and at not in part]
                if rest and all(sizing.numbers[at] == value for at in part):
                    other = sizing.resized(part, longer)
                    is_free = self._uses(other, part) and self._uses(sizing.resized(rest, longer), rest)
                    if is_free and self._takes(other):
                        sizing = other
                        longer += grain * next(steps)
        return sizing

    def _uses(self, sizing: Sizing, positions: list[int]) -> bool:
        """Whether these axes matter up to their ends. A kernel that pads takes sizes that make no sense together."""
        reference = self._reference
        if not reference.is_defined(sizing):
            return False
        if reference.job.source.language == "torch":
            return True
        trial = reference.trial(HostCall(sizing), is_whole=False)
        assert trial
        places = (reference.numbers[sizing.call][at][1] for at in positions)
        ends = [(list(trial.case.arguments)[place.tensor], place.axis) for place in places if place.tensor >= 0]
        return not reference.has_idle_end(trial, ends)
