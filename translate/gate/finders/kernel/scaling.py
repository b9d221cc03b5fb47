"""Turns a small case that works into one with realistic tiles, and enough work to be timed."""

import bisect
import functools
import math
from collections import Counter
from dataclasses import dataclass, replace

from translate.core.failure import Failure
from translate.gate.case import Case, numpy_dtype
from translate.gate.finders.kernel.explorer import Explorer
from translate.gate.finders.kernel.fitting import Fitter
from translate.gate.finders.kernel.recipes import Recipe, is_array, is_run, is_switch
from translate.gate.toolkits import Mode, Outline
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault

_SAMPLE = Mode(blocks=4, max_steps=70_000)
_WIDE_SAMPLE = Mode(blocks=16, climbs_axes=True, max_steps=900_000)
_STEPS_PER_BLOCK, _STEPS_PER_PERSISTENT_BLOCK = 3000, 16_000
_MAX_REUSE = 128  # elements moved for each byte of the budget; blocks that share memory would grow without end
_STEPS_TO_GIVE_UP = 2 * _STEPS_PER_BLOCK
_MAX_DOUBLINGS = 9  # of the tiles
_MAX_GRID = (2**24, 2**15, 2**15)
_Knob = int | str | tuple[str, int]  # what can be doubled: an axis of the grid, a parameter, or an array's axis


@dataclass
class _State:
    fitter: Fitter
    grid: Grid
    work: float = 0  # elements moved by the whole grid, estimated from a sample
    steps: float = 0  # of one block


class Scaler:
    """Doubles the grid, the sizes that the kernel reads and the counts that it is told, while that adds work."""

    def __init__(self, explorer: Explorer, processors: int) -> None:
        self._explorer, self._processors = explorer, processors
        self._state: _State | None = None
        self._outline = Outline([], False, 0)
        by_preference = sorted(
            explorer.recipes, key=lambda each: (each.pattern.dtype != "float16", each.pattern.sizes != "exact")
        )
        for recipe in by_preference[:6]:
            self._state = self._state or self._start(recipe)
        self._useless: Counter[_Knob] = Counter()  # how often doubling each has added no work

    def case(self, budget: int = 0) -> Case | None:
        """The largest case found within a budget of bytes."""
        while self._state and budget and self._grow(budget):
            pass
        state = self._state
        if state and budget:
            state = self._for_every_block(state, 4 * budget)
        return state.fitter.case(state.grid) if state else None

    def _for_every_block(self, state: _State, budget: int) -> _State | None:
        """A GPU runs the blocks that no sample saw. Grids and tiles are powers of two, so axes grow to the next."""
        wider = self._measure(replace(state, fitter=state.fitter.copy()), budget, _WIDE_SAMPLE)
        if not wider:
            return None
        for name, shape in wider.fitter.shapes.items():
            for axis, size in enumerate(shape):
                if (name, axis) not in wider.fitter.measured:
                    shape[axis] = 1 << (size - 1).bit_length()
        wider.fitter.respect()
        is_too_large = sum(map(math.prod, wider.fitter.shapes.values())) > wider.fitter.max_elements
        return None if is_too_large else wider

    def _start(self, small: Recipe) -> _State | None:
        parameters = self._explorer.facts.parameters
        tiles = [
            p.name for p in parameters if p.tile_size and type(small.values[p.name]) is int and small.values[p.name]
        ]
        level = dict.fromkeys(tiles, 16)
        if self._explorer.facts.has_scaled_dot:  # the cards' instructions take 128 rows
            level = {p.name: small.values[p.name] if is_run(p) else 128 for p in parameters if p.name in tiles}
        for sizes in (level, {name: small.values[name] for name in tiles}):
            recipe = small.copy()
            recipe.values |= sizes
            if outline := self._enlarge_tiles(recipe, tiles):
                break
        else:
            return None
        self._outline = outline
        widest = max((recipe.values[name] for name in tiles), default=64)
        counts = self._counts(recipe)
        extents = [p.name for p in parameters if p.name in counts and not (p.divisor and recipe.values[p.name] <= 4)]
        recipe.values |= {
            name: widest if name in extents else 1 << (recipe.values[name] - 1).bit_length() for name in counts
        }
        recipe.fills = {name: "lengths" if fill == "signed" else fill for name, fill in recipe.fills.items()}
        fitter = self._explorer.fitter(recipe)
        fitter.blank_floats = True
        fitter.max_elements = 2**30
        fitter.probing = replace(_SAMPLE, lenient=True)
        # Extents start at one tile. One that counts rows, and so makes a block run long, starts at 2 instead.
        for lowered in ([], *([name] for name in extents), extents):
            trial = fitter.copy()
            trial.recipe.values |= dict.fromkeys(lowered, 2)
            if lowered != extents:  # a block that runs long is passed over, so it need not be followed to its end
                trial.probing = replace(fitter.probing, max_steps=_STEPS_TO_GIVE_UP)
            try:
                demands = trial.probe((1, 1, 1))
            except (Fault, Failure):
                continue
            for name, axis in trial.measured:
                trial.shapes[name][axis] = demands[name, axis].width if (name, axis) in demands else widest
            state = self._measure(_State(trial, (1, 1, 1)), 2**28)
            if state and (state.steps <= _STEPS_PER_BLOCK or lowered == extents):
                return state
        return None

    def _counts(self, recipe: Recipe) -> list[str]:
        numbers = (p for p in self._explorer.facts.parameters if not (is_array(p) or p.tile_size or is_switch(p)))
        return [p.name for p in numbers if type(recipe.values[p.name]) is int and recipe.values[p.name] > 0]

    def _enlarge_tiles(self, recipe: Recipe, tiles: list[str]) -> Outline | None:
        """Doubles the recipe's tiles while they compile and are not too large. None if they never compile."""
        has_dot = self._explorer.facts.has_dot
        limit = 128 * 128 if has_dot else 4096

        def doubled(times: int) -> dict[str, int]:
            return {name: recipe.values[name] << times for name in tiles}

        @functools.cache
        def outline(times: int) -> Outline | None:
            larger = recipe.copy()
            larger.values |= doubled(times)
            try:
                case = self._explorer.fitter(larger).case((1, 1, 1))
                return self._explorer.runner.outline(self._explorer.kernel_of(case), case.place())
            except Failure:
                return None

        def is_too_large(times: int) -> bool:
            if has_dot and min(doubled(times).values()) > 64:
                return True
            found = outline(times)
            return found is None or found.largest_tile > limit

        first = outline(0)
        if not (first and tiles):
            return first
        times = bisect.bisect_left(range(1, _MAX_DOUBLINGS + 1), True, key=is_too_large)
        best = outline(times)
        recipe.values |= doubled(times)
        return best

    def _measure(self, state: _State, budget: int, sample: Mode = _SAMPLE) -> _State | None:
        """Fits the arrays to the state, and checks a sample of its blocks. None if it is no good."""
        fitter = state.fitter
        fitter.probing = replace(sample, lenient=True)
        try:
            for _ in range(4):
                before = repr(fitter.shapes)
                for (name, axis), demand in fitter.probe(state.grid).items():
                    if (name, axis) not in fitter.measured or fitter.shapes[name][axis] < demand.needed:
                        fitter.shapes[name][axis] = max(demand.end, demand.needed, 1)
                fitter.respect()
                sizes = (
                    math.prod(shape) * numpy_dtype(fitter.recipe.values[name.partition("[")[0]]).itemsize
                    for name, shape in fitter.shapes.items()
                )
                if sum(sizes) > budget:
                    return None
                if repr(fitter.shapes) == before:
                    break
            case = fitter.case(state.grid)
            run = fitter.runner.simulate(fitter.kernel_of(case), state.grid, case.place(), sample)
        except (Fault, Failure):
            return None
        blocks = min(math.prod(state.grid), sample.blocks)
        return replace(
            state, work=run.memory.elements_moved / blocks * math.prod(state.grid), steps=run.trace.steps / blocks
        )

    def _doubled(self, state: _State, knob: _Knob) -> _State:
        fitter = state.fitter.copy()
        grid = [size * 2 if axis == knob and size < _MAX_GRID[axis] else size for axis, size in enumerate(state.grid)]
        if isinstance(knob, str):
            fitter.recipe.values[knob] *= 2
        elif isinstance(knob, tuple):
            name, axis = knob
            fitter.shapes[name][axis] *= 2
        return _State(fitter, (grid[0], grid[1], grid[2]))

    def _grow(self, budget: int) -> bool:
        """One round over everything that can be doubled."""
        assert self._state
        start = self._state
        sizes: list[_Knob] = [*self._counts(start.fitter.recipe), *sorted(start.fitter.measured)]
        # A persistent grid stops at what the GPU runs at once; until then it grows along with the problem.
        is_full = self._outline.is_persistent and math.prod(start.grid) >= 2 * self._processors
        axes = [] if is_full else self._outline.grid_axes
        limit = _STEPS_PER_PERSISTENT_BLOCK if self._outline.is_persistent else _STEPS_PER_BLOCK
        for knob in (*axes, *sizes):
            fills_the_gpu = self._state.grid == start.grid or math.prod(self._state.grid) > 2 * self._processors
            if self._useless[knob] >= 2 or not (knob in axes or fills_the_gpu):
                continue
            # A larger grid may need a larger problem with it.
            partners = sorted(sizes, key=self._size_of) if knob in axes else []
            for partner in (None, *partners):
                doubled = self._doubled(self._state, knob)
                found = self._measure(doubled if partner is None else self._doubled(doubled, partner), budget)
                if not found or found.steps > max(limit, 1.1 * self._state.steps):
                    continue
                if 1.3 * self._state.work < found.work <= _MAX_REUSE * budget:
                    self._state = found
                    break
            else:
                if knob not in axes:
                    self._useless[knob] += 1
        return self._state is not start

    def _size_of(self, knob: _Knob) -> int:
        assert self._state
        fitter = self._state.fitter
        if isinstance(knob, tuple):
            name, axis = knob
            return fitter.shapes[name][axis]
        return fitter.recipe.values[str(knob)]
