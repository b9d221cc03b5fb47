"""Turns a small case that works into one with realistic tiles, and enough work to be timed."""

import math
from dataclasses import replace

import numpy as np

from translate.core.failure import Failure
from translate.gate.case import ArrayInput, Case, is_float, numpy_dtype
from translate.gate.finders.kernel.recipes import Recipe
from translate.gate.finders.kernel.steering import Success
from translate.gate.finders.pointer import layouts
from translate.gate.finders.pointer.explorer import PointerExplorer
from translate.gate.finders.pointer.fitting import PointerFitter
from translate.gate.toolkits import Outline
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault

_PRODUCT_SIDE, _MOST_IN_PRODUCT = 64, 64 * 128
_MOST_ELEMENTS = 1024  # of a tile, where there is no product
_MOST_DOUBLINGS = 8
_TILES_BESIDE_BATCH = 16  # along each size, where the grid has an axis that nothing ends
_MOST_BLOCKS = (2**22, 2**15, 2**15)
_PERSISTENT_BLOCKS = 128
_RECIPES_TRIED = 3


class PointerScaler:
    """Only a sample of the blocks runs here, and a GPU runs them all. So arrays are sized generously."""

    def __init__(self, explorer: PointerExplorer) -> None:
        self._explorer, self._is_persistent = explorer, False
        successes = sorted(explorer.steering.successes, key=_preference)[:_RECIPES_TRIED]
        plainer = [self._without_flags(each) for each in successes[:1] if self._tables_read(each)]
        self._recipe = next(filter(None, map(self._with_real_tiles, [*plainer, *successes])), None)

    def _tables_read(self, success: Success) -> bool:
        return any(each.holds and each.name in success.reads for each in self._explorer.facts.parameters)

    def _without_flags(self, success: Success) -> Success:
        """Those often switch tables off, and a table's entries do not grow with the sizes."""
        recipe = success.recipe.copy()
        recipe.values |= {name: False for name, value in recipe.values.items() if value is True}
        return replace(success, recipe=self._explorer.solver.solved(recipe))

    def case(self, budget: int) -> Case | None:
        """The largest found within a budget of bytes. With none, any that has those tiles."""
        if not self._recipe:
            return None
        best, tiles = self._measured(self._recipe, 2, 2), 2
        while budget and best and not (best[1] and tiles >= _TILES_BESIDE_BATCH):
            larger = self._measured(self._recipe, 4 * tiles, 2)
            if not (larger and _bytes(best[0]) < _bytes(larger[0]) <= budget // (8 if larger[1] else 1)):
                break
            best, tiles = larger, 4 * tiles
        if best and best[1] and budget > 2 * _bytes(best[0]):
            batch = 2 * 2 ** int(math.log2(budget / _bytes(best[0])) / best[1])
            widths = (self._measured(self._recipe, tiles, batch >> n) for n in range(batch.bit_length() - 2))
            best = next((each for each in widths if each and _bytes(each[0]) <= 4 * budget), best)
        return best and best[0]

    def _with_real_tiles(self, success: Success) -> Recipe | None:
        """Doubles them all, which keeps their ratios. The host code's own tiles for a product stay as they are."""
        facts, small = self._explorer.facts, success.recipe
        tiles = [p.name for p in facts.parameters if p.tile_size and type(small.values[p.name]) is int]
        tiles = [name for name in tiles if small.values[name] > 1]
        start = small.copy()
        start.swaps = {}
        start.pattern = replace(small.pattern, layout="aligned", sizes="exact", values="small")
        if not isinstance(outline := self._explorer.outline(small), Outline):
            return None
        self._is_persistent = outline.is_persistent
        sizes = [small.values[name] for name in tiles]
        rank = max(round(math.log(outline.largest_tile + 1, max(sizes, default=2))), 1)
        times = int(((_MOST_IN_PRODUCT if facts.has_dot else _MOST_ELEMENTS) / outline.largest_tile) ** (1 / rank))
        times = min(times, _PRODUCT_SIDE // max(sizes, default=1)) if facts.has_dot else times
        times = 1 if facts.has_dot and not success.seed else times
        for doublings in (min(max(times.bit_length() - 1, 0), _MOST_DOUBLINGS), 0):
            best = start.copy()
            best.values |= {name: small.values[name] << doublings for name in tiles}
            if self._measured(best, 2, 2):
                return best
        return None

    def _measured(self, start: Recipe, tiles: int, batch: int) -> tuple[Case, int] | None:
        """With so many tiles along each size. Also returns how many axes of the grid nothing ends: they get `batch`."""
        recipe = start.copy()
        for each in self._explorer.facts.parameters:
            if type(recipe.values[each.name]) is not int or each.tile_size:
                continue
            if each.kind == "scalar" and not (each.tiles or each.is_factor or each.divisor or each.is_offset):
                recipe.values[each.name] *= (
                    tiles * _PERSISTENT_BLOCKS if self._is_persistent else tiles if each.is_limit else 1
                )  # it may count rows
            elif each.tiles:
                recipe.values[each.name] = self._explorer.maker.tile_of(each, recipe) * (
                    tiles if each.spans_tiles else 1
                )
        fitter = self._explorer.pointer_fitter(recipe, 0)
        fitter.stretch_descriptors(tiles)
        try:
            open_axes = self._fit(fitter, batch)
        except (Fault, Failure):
            return None
        return fitter.case_of({name: _array(fitter, name) for name in fitter.arrays}), open_axes

    def _fit(self, fitter: PointerFitter, batch: int) -> int:
        program, prober = fitter.prober()
        sizes, open_axes = [1, 1, 1], 0
        for axis in program.grid_axes:
            if program.is_persistent:
                sizes[axis] = _PERSISTENT_BLOCKS if axis == program.grid_axes[0] else 2
            elif not (size := prober.end_of(axis, _MOST_BLOCKS[axis])):
                sizes[axis], open_axes = min(batch, _MOST_BLOCKS[axis]), open_axes + 1
            else:
                sizes[axis] = size
        grid: Grid = sizes[0], sizes[1], sizes[2]
        fitter.grid, fitter.footprints = grid, fitter.prober()[1].sample(grid)
        if fitter.levels:
            if any(fitter.is_crowded(name) for name in fitter.levels):
                raise Fault("its indices are too large to tell apart", "size")
            extents = {name: list(map(_power_of_two, each)) for name, each in fitter.extents().items()}
            fitter.strides = layouts.nested(fitter.levels, extents, "packed", fitter.random)
            fitter.footprints = fitter.prober()[1].sample(grid)
        return open_axes


def _preference(success: Success) -> tuple[bool, bool, bool, int]:
    """Real launches, which have no seed; usual dtypes; and few tables, whose entries a sample cannot all follow."""
    recipe = success.recipe
    flags = sum(value is True for value in recipe.values.values())
    return bool(success.seed), recipe.pattern.dtype not in ("float16", "bfloat16"), bool(recipe.contended), flags


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _array(fitter: PointerFitter, name: str) -> ArrayInput:
    dtype = fitter.recipe.values[name]
    if descriptor := fitter.descriptors.get(name):
        shape, strides = descriptor.shape, descriptor.strides
    else:
        shape, strides = (_power_of_two(int(fitter.offsets(name).max()) * 9 // 8 + 1),), (1,)
    if is_float(dtype) or math.prod(shape) > 2**28:
        return ArrayInput(dtype, shape, strides, None)
    return ArrayInput(dtype, shape, strides, np.resize(fitter.table(name), shape))


def _bytes(case: Case) -> int:
    return sum(math.prod(each.shape) * numpy_dtype(each.dtype).itemsize for each in case.arrays().values())
