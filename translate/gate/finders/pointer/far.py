"""Makes cases whose offsets pass 2**31, though they touch little: a far block of a huge grid, or a far sequence.

They are only simulated. Where the source's own offsets wrap it is undefined, and there is no such case.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from translate.core.failure import Failure
from translate.gate.case import Case
from translate.gate.finders.kernel.steering import Success
from translate.gate.finders.pointer import layouts
from translate.gate.finders.pointer.explorer import PointerExplorer
from translate.gate.finders.pointer.fitting import PointerFitter
from translate.gate.finders.pointer.grids import MOST_BLOCKS
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault

_FAR = 2**31 + 2**28
_FURTHEST = 2**32
_LATEST_START = 2**31 - 2**20
_NEAR = 96  # an index at which to measure how fast offsets grow. Most counts divide it.
_LONGER = (0, 2**14, 2**20, 2**29)  # to add to the sizes, so that a far block has work
_MOST_ELEMENTS = 200_000  # of an array
_MOST_STEPS = 8000  # of a block


def cases_of(explorer: PointerExplorer, success: Success) -> Iterator[Case]:
    """They have the constants of a case that passed, and so compile little."""
    near = explorer.pointer_fitter(success.recipe.copy(), success.seed)
    try:
        near.fit()
    except (Fault, Failure):
        return
    if any(each.holds == "starts" and name in near.footprints for name, each in near.arrays.items()):
        yield from filter(None, [_far_case(near, None)])
        return
    for axis in () if near.program().is_persistent else near.program().grid_axes:
        for extra in _LONGER:
            fitter = explorer.pointer_fitter(success.recipe.copy(), success.seed)
            fitter.strides = near.strides
            for each in explorer.facts.parameters:
                if each.kind == "scalar" and each.spans_tiles and type(fitter.recipe.values[each.name]) is int:
                    fitter.recipe.values[each.name] += extra
            if case := _far_case(fitter, axis):
                yield case
                break


def _reach(fitter: PointerFitter, axis: int | None, index: int) -> int:
    """The furthest offset, with that many blocks along the axis, or else with sequences that start so much later."""
    x, y, z = (index if each == axis else 0 for each in range(3))
    grid: Grid = x + 1, y + 1, z + 1
    fitter.grid, fitter.later_starts = grid, index if axis is None else 0
    _, prober = fitter.prober()
    prober.most_steps = _MOST_STEPS
    fitter.footprints = prober.apart(grid, sorted({(0, 0, 0), (x, y, z)}))
    return max((int(each.offsets().max(initial=0)) for each in fitter.footprints.values()), default=0)


def _far_case(fitter: PointerFitter, axis: int | None) -> Case | None:
    try:
        first = _reach(fitter, axis, 0)
        growth = _reach(fitter, axis, _NEAR) - first
        index = -(-_FAR * _NEAR // growth) if growth > 0 else 0
        if not 0 < index < (_LATEST_START if axis is None else MOST_BLOCKS[axis]):
            return None
        if not 2**31 <= _reach(fitter, axis, index) < _FURTHEST or fitter.descriptors:
            return None
    except (Fault, Failure):
        return None
    arrays = {}
    for name in fitter.arrays:
        offsets = np.unique(np.append(fitter.offsets(name), 0))
        gaps = np.diff(offsets)
        pitch = int(offsets[gaps.argmax() + 1]) if gaps.size and gaps.max() > _MOST_ELEMENTS else 0
        shape, strides = layouts.shape_for(offsets, [pitch], is_transposed=False)
        if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
            return None
        arrays[name] = layouts.filled(fitter.table(name), shape, strides, 0)
    return replace(fitter.case_of(arrays), blocks=2, is_probe=True, is_real=False)
