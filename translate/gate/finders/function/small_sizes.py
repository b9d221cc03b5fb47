"""Finds the smallest sizes that a torch source and our translation take, whose tiles can be made small too.

Equal numbers change together, since they are most often one size.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from translate.gate.case import Sizing
from translate.gate.finders.function.records import Place, Shapes

# The longest axis of a tensor of each rank, so that simulating is quick.
_LONGEST = {0: 150, 1: 3000, 2: 150, 3: 40, 4: 13, 5: 7}
_PARTIAL_TRIES = 24
_ALIGNMENT = 8


def elements(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


class SmallSizes:
    separate_tries = 40

    def __init__(
        self,
        call: int,
        numbers: Sequence[tuple[int, Place]],
        shapes: Callable[[Sizing], Shapes | None],
        takes: Callable[[Sizing], bool],
    ) -> None:
        self.given = Sizing(call, tuple(n for n, _ in numbers))
        self._places, self._shapes, self._takes = [place for _, place in numbers], shapes, takes
        self.shapes = shapes(self.for_calling(self.given)) or {}
        self._rank = min(max(map(len, self.shapes.values()), default=0), 5)
        self.longest = _LONGEST[self._rank]

    def for_calling(self, sizing: Sizing) -> Sizing:
        """What the two sides are given for one of the search's own sizings."""
        return sizing

    def _with(self, sizing: Sizing, positions: Sequence[int], value: int) -> Sizing | None:
        """The resized call, if both sides take it and none of its tensors loses an axis or has one collapse."""
        other = sizing.resized(positions, value)
        shapes = self._shapes(self.for_calling(other))
        if not shapes or list(map(len, shapes.values())) != list(map(len, self.shapes.values())):
            return None
        pairs = (
            pair
            for old, new in zip(self.shapes.values(), shapes.values(), strict=True)
            for pair in zip(old, new, strict=True)
        )
        is_whole = all(new >= min(old, 2) for old, new in pairs)
        return other if is_whole and self._takes(self.for_calling(other)) else None

    def shrunk(self, is_aligned: bool) -> Sizing:
        """Aligned sizes are multiples of 8, which bulk copies need. The others are as ragged as the source allows."""
        sizing = self.given
        for order, positions in enumerate(self.given.groups()):
            value = self.given.numbers[positions[0]]
            wish = self._wish(order, positions, is_aligned)
            if value <= wish + 1:
                continue
            sizing = self._smaller(sizing, positions, wish, is_aligned) or sizing
            # One of them may be a setting, such as a count of groups, that only happens to be equal.
            lengths = (n for n in dict.fromkeys((len(positions) - 1, 1, 2)) if 0 < n < len(positions))
            parts = (rest for n in lengths for rest in itertools.combinations(positions, n))
            for rest in itertools.islice(parts, _PARTIAL_TRIES):
                if all(sizing.numbers[at] == value for at in rest):
                    sizing = self._smaller(sizing, rest, wish, is_aligned) or sizing
        return sizing

    def _wish(self, order: int, positions: Sequence[int], is_aligned: bool) -> int:
        """The length to shrink to. It varies with the group's `order`, so that unequal sizes stay unequal."""
        is_leading = all(self._places[at].tensor >= 0 and self._places[at].axis == 0 for at in positions)
        has_data = any(self._places[at].tensor == 0 for at in positions)  # a weight's first axis is its channels
        if self._rank > 2 and is_leading and has_data:  # a batch
            return 3
        longest = self.longest
        wish = longest - (1, 3, 2, 5)[order % 4] * (1 + longest // 16) + 1
        return -(-wish // _ALIGNMENT) * _ALIGNMENT if is_aligned else max(wish, 3)

    def _smaller(self, sizing: Sizing, positions: Sequence[int], wish: int, is_aligned: bool) -> Sizing | None:
        """The shortest length that works: near the wish, a multiple of another size, or this one halved."""
        value, others = sizing.numbers[positions[0]], {n for n in sizing.numbers if n > 1}
        grain = _ALIGNMENT if is_aligned and wish >= _ALIGNMENT else 1
        rising = {wish * n // 2 // grain * grain for n in (2, 3, 4, 6, 10)}
        multiples = {each * max(-(-wish // each), 2) for each in others if not value % each}
        halves = {value >> n for n in range(1, 32) if not value % 2**n and value >> n >= wish}
        # As an image that is halved again and again needs:
        strides = {each for n in (2, 3) if (each := n * (value & -value)) >= wish}
        options = sorted(each for each in rising | multiples | halves | strides if 1 < each < value)
        return next(filter(None, (self._with(sizing, positions, each) for each in options)), None)

    def _groups(self, sizing: Sizing) -> list[list[int]]:
        """The positions of each size. Shrinking may have made two of them equal."""
        pairs = list(zip(self.given.numbers, sizing.numbers, strict=True))
        return [[at for at, each in enumerate(pairs) if each == pair] for pair in dict.fromkeys(pairs) if pair[1] > 1]

    def lengthened(self, sizing: Sizing, factor: int) -> list[Sizing]:
        """Each size in turn, `factor` times as long. So it keeps its divisors."""
        options = (self._with(sizing, group, factor * sizing.numbers[group[0]]) for group in self._groups(sizing))
        return [each for each in options if each]

    def collapsed(self, sizing: Sizing) -> Sizing:
        """Each of the arguments' sizes is 1, wherever both sides take that."""
        for group in self._groups(sizing):
            other = sizing.resized(group, 1)
            is_of_arguments = all(self._places[at].tensor >= 0 for at in group)
            if is_of_arguments and self._shapes(self.for_calling(other)) and self._takes(self.for_calling(other)):
                sizing = other
        return sizing

    def separated(self, sizing: Sizing) -> Sizing:
        """Other sizes again, in which numbers that need not be equal are not."""
        tries, before = itertools.count(), sizing
        for positions in before.groups():
            value, step = before.numbers[positions[0]], itertools.count(1)
            for length in dict.fromkeys((1, 2, 3, len(positions))):
                for part in itertools.combinations(positions, length):
                    is_unchanged = all(sizing.numbers[at] == value for at in part)
                    if is_unchanged and (next(tries) < self.separate_tries or length == len(positions)):
                        sizing = self._with(sizing, part, value + next(step) % 4 + 1) or sizing
        return sizing
