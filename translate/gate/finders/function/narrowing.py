"""Shrinks a module whose widths are written in its code, by giving it smaller weights.

torch's layers go by the shapes of their tensors, and so does our translation.
"""

import math
from collections.abc import Callable, Sequence

from translate.core.facts import StateShapes
from translate.gate.case import Sizing
from translate.gate.finders.function.records import Place, Shapes
from translate.gate.finders.function.small_sizes import SmallSizes

_WIDE = 32


def has_own_widths(state: StateShapes, sizing: Sizing) -> bool:
    """Whether a tensor of the module has a long axis that no number of the call gives."""
    return any(size.in_example >= _WIDE and size.in_example not in sizing.numbers for size in state.free.values())


class NarrowSizes(SmallSizes):
    """It searches with one more number for each free size of the state."""

    separate_tries = 6  # each runs the whole model

    def __init__(
        self,
        call: int,
        numbers: Sequence[tuple[int, Place]],
        shapes: Callable[[Sizing], Shapes | None],
        takes: Callable[[Sizing], bool],
        state: StateShapes,
        divisor: int,
    ) -> None:
        """Its sizes are that many times shorter than usual."""
        self._formulas, self._usual = state.formulas, len(numbers)
        self._positions: dict[str, int] = {}
        of_arguments = {(place.name, place.axis): at for at, (_, place) in enumerate(numbers)}
        extended = list(numbers)
        for variable, size in state.free.items():
            self._positions[variable] = of_arguments.get((size.tensor, size.axis), len(extended))
            if self._positions[variable] == len(extended):
                extended.append((size.in_example, Place()))
        super().__init__(call, extended, shapes, takes)
        self.longest = -(-self.longest // divisor)

    def for_calling(self, sizing: Sizing) -> Sizing:
        values = {variable: sizing.numbers[at] for variable, at in self._positions.items()}
        state = tuple(
            (code, tuple(eval(formula, {"math": math}, values) for formula in formulas))
            for code, formulas in self._formulas.items()
        )
        return Sizing(sizing.call, sizing.numbers[: self._usual], state)
