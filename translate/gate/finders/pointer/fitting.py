"""Makes a case of a recipe: a grid, strides, and arrays as large as the kernel needs them."""

import math
import random
from dataclasses import replace
from typing import Any

import numpy as np

from translate.core.facts import KernelFacts, ParameterFacts
from translate.gate.case import (
    Array,
    ArrayInput,
    Case,
    DescriptorInput,
    has_room_for_huge_strides,
    is_float,
    numpy_dtype,
    packed_strides,
)
from translate.gate.finders.kernel.recipes import Recipe, is_array
from translate.gate.finders.pointer import layouts, tables
from translate.gate.finders.pointer.grids import Footprints, Prober, changes
from translate.gate.finders.pointer.recipes import PointerRecipeMaker
from translate.gate.toolkits.triton.source import KernelRunner, Pointer
from translate.simulators.machine import Grid, Trace
from translate.simulators.memory import Fault
from translate.simulators.open_memory import OpenMemory
from translate.simulators.triton_source import SourceProgram

_MOST_ELEMENTS = 500_000  # of all arrays
_MOST_SPAN = 2**24  # of one, with its gaps, unless its strides are meant to be huge
_MOST_BLOCKS = {"large": 18, "long": 24, "tiny": 1}
_USUAL_BLOCKS = 10
_ROW_ALIGNMENT = 16
_HUGE_TRIES = 10


class PointerFitter:
    def __init__(
        self, runner: KernelRunner, kernel: Any, empty: Case, facts: KernelFacts, recipe: Recipe, seed: int
    ) -> None:
        """`empty` is a case that names the kernel."""
        self._empty = empty
        self.runner, self.kernel, self.facts, self.recipe = runner, kernel, facts, recipe
        self.seed, self.random = seed, random.Random(seed)
        self.arrays = {p.name: p for p in facts.parameters if is_array(p) and recipe.values[p.name]}
        self.levels = self._levels()
        self.strides = layouts.loose(self.levels, {name: self.arrays[name].has_own_row for name in self.levels})
        self.grid: Grid = (1, 1, 1)
        self.footprints: Footprints = {}
        self.is_dense = False  # its arrays have one axis and no gaps, as the user's assumptions may demand
        self.race: Fault | None = None  # that kept the grid to one block along some axis
        is_odd = recipe.pattern.layout == "odd"
        described = [p for p in self.arrays.values() if p.block and recipe.values.get(f"{p.name}.is_descriptor", True)]
        self.descriptors = {each.name: self._descriptor(each) for each in described}
        self._starts = {name: is_odd * self._itemsize(name) for name in self.arrays.keys() - self.descriptors.keys()}

    def _itemsize(self, name: str) -> int:
        return numpy_dtype(self.recipe.values[name]).itemsize

    def _levels(self) -> layouts.Levels:
        """Authors list strides outermost first, and callers may pass any order."""
        order = [p.name for p in reversed(self.facts.parameters) if p.is_stride and self.recipe.values[p.name] is ...]
        if self.recipe.pattern.layout == "strided" and self.random.random() < 0.6:
            self.random.shuffle(order)
        levels = {name: [each for each in order if each in p.strides] for name, p in self.arrays.items()}
        return {name: strides for name, strides in levels.items() if strides}

    def _descriptor(self, parameter: ParameterFacts) -> DescriptorInput:
        block = tuple(self.recipe.values[name] for name in parameter.block)
        is_exact = self.recipe.pattern.sizes == "exact"
        shape = [size * self.random.choice((2, 3)) - (0 if is_exact else size // 4) for size in block]
        row = -(-shape[-1] // _ROW_ALIGNMENT) * _ROW_ALIGNMENT + _ROW_ALIGNMENT * (not is_exact)
        return DescriptorInput(None, tuple(shape), packed_strides([*shape[:-1], row]), block)

    def stretch_descriptors(self, tiles: int) -> None:
        for name, each in self.descriptors.items():
            shape = tuple(tiles * side for side in each.block_shape)
            self.descriptors[name] = replace(each, shape=shape, strides=packed_strides(shape))

    def table(self, name: str) -> Array:
        recipe, dtype = self.recipe, self.recipe.values[name]
        if name in recipe.signals:
            return np.full(tables.PERIOD, recipe.signals[name]).astype(numpy_dtype(dtype))
        fill = recipe.pattern.values if is_float(dtype) else recipe.fills[name]
        table = tables.table(
            name, self.seed, dtype, fill, min(PointerRecipeMaker.tile_of(self.arrays[name], recipe), 128)
        )
        if name not in recipe.swaps:
            return table
        old, new = recipe.swaps[name]  # a value, or a slice of the entries
        changed = table.copy()
        with np.errstate(all="ignore"):
            changed[old if isinstance(old, slice) else table == old] = np.asarray(new).astype(table.dtype)
        return changed

    def _arguments(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """A stride that no array in use has may be anything."""
        values = {name: 1 if value is ... else value for name, value in self.recipe.values.items()} | self.strides
        values |= arrays | {name: replace(each, base=arrays[name]) for name, each in self.descriptors.items()}
        return {name: values.get(name) for name in self.runner.parameters(self.kernel)}

    def program(self) -> SourceProgram:
        """Raises what the compiler has against the recipe."""
        pointers = {name: Pointer.to(self.recipe.values[name], 0) for name in self.arrays}
        return self.runner.program(self.kernel, self._arguments(pointers))

    def prober(self) -> tuple[SourceProgram, Prober]:
        memory = OpenMemory({name: self.table(name) for name in self.arrays}, self._starts)
        memory.contended = self.recipe.contended
        pointers = {name: Pointer.to(self.recipe.values[name], memory.address_of(name)) for name in self.arrays}
        front_end, bound = self.runner.bound(self.kernel, self._arguments(pointers))
        assert isinstance(front_end.program, SourceProgram)
        return front_end.program, Prober(front_end.program, memory, bound)

    def find_grid(self) -> Trace:
        """Raises a Fault if the source is undefined on the recipe."""
        program, prober = self.prober()
        if program.is_persistent:
            return self._fit_persistent(program)
        most = _MOST_BLOCKS.get(self.recipe.pattern.sizes, _USUAL_BLOCKS)
        self.grid, self.footprints = prober.grown(most, self.random)
        self.race = prober.race
        return prober.trace

    def fit(self) -> None:
        self.find_grid()
        if not changes(self.footprints):
            raise Fault("it writes nothing", "idle")
        if self.levels:
            self._tighten()
        self._check_size()

    def _fit_persistent(self, program: SourceProgram) -> Trace:
        """Each block's work depends on the grid, so every grid needs a run of its own."""
        sizes = [self.random.choice((2, 2, 3)) if axis in program.grid_axes else 1 for axis in range(3)]
        while True:
            self.grid = sizes[0], sizes[1], sizes[2]
            try:
                _, prober = self.prober()
                self.footprints = prober.whole(self.grid)
                return prober.trace
            except Fault as fault:
                if not any(fault.block):
                    raise
                axis = max(axis for axis in range(3) if fault.block[axis])
                sizes[axis] = fault.block[axis]

    def offsets(self, name: str) -> Array:
        return self.footprints[name].offsets() if name in self.footprints else np.zeros(1, np.int64)

    def extents(self) -> dict[str, list[int]]:
        strides = {name: [self.strides[each] for each in names] for name, names in self.levels.items()}
        return {name: layouts.extents_of(self.offsets(name), strides[name]) for name in self.levels}

    def is_crowded(self, name: str) -> bool:
        """Whether an array's indices come near to filling the room that loose strides leave them."""
        strides = [self.strides[each] for each in self.levels[name]]
        extents = self.extents()[name]
        inner = zip([1, *strides], extents, strides, strict=False)
        return any(outer > 1 and 2 * step * extent > outer for step, extent, outer in inner)

    def _tighten(self) -> None:
        """Brings the strides down to what the indices need. Those that a table holds may change with that."""
        extents, layout = self.extents(), self.recipe.pattern.layout
        for tries_left in (1, 0):
            strides = layouts.nested(self.levels, extents, layout, self.random)
            try:
                self._take(strides)
                break
            except Fault as fault:
                if not tries_left or fault.kind != "race":
                    raise
                extents = {name: [each if each == 1 else 2 * each for each in sizes] for name, sizes in extents.items()}
        if layout == "huge" and has_room_for_huge_strides():
            self._with_huge_strides()

    def _take(self, strides: layouts.Strides) -> None:
        earlier, self.strides = self.strides, strides
        try:
            self.footprints = self.prober()[1].whole(self.grid)
        except Fault:
            self.strides = earlier
            raise

    def _with_huge_strides(self) -> None:
        """Each array gets the largest outer stride with which the source's offsets do not wrap."""
        extents, choices = self.extents(), {}
        for name, names in self.levels.items():
            axes = [(each, size) for each, size in zip(names, extents[name][1:], strict=True) if size > 1]
            if axes and is_float(self.recipe.values[name]):
                choices[axes[-1][0]] = layouts.huge_strides(axes[-1][1])
        for _ in range(_HUGE_TRIES):
            if not (huge := {name: left[0] for name, left in choices.items() if left}):
                return
            try:
                self._take(self.strides | huge)
                return
            except Fault as fault:
                for name in huge.keys() & self.levels.get(fault.array, huge) or huge:
                    choices[name].pop(0)

    def shapes(self) -> dict[str, tuple[tuple[int, ...], tuple[int, ...]]]:
        shapes = {name: (each.shape, each.strides) for name, each in self.descriptors.items()}
        for name in self.arrays.keys() - shapes.keys():
            strides = [self.strides[each] for each in self.levels.get(name, ())]
            is_transposed = self.recipe.pattern.layout == "strided" and not self.is_dense
            shapes[name] = layouts.shape_for(self.offsets(name), [] if self.is_dense else strides, is_transposed)
        return shapes

    def _check_size(self) -> None:
        shapes = self.shapes()
        sizes = {name: math.prod(shapes[name][0]) for name in self.arrays}
        if sum(sizes.values()) > _MOST_ELEMENTS:
            raise Fault("the arrays would be too large to simulate", "size", max(sizes, key=sizes.__getitem__))
        widest = max(self.arrays, key=lambda name: self.offsets(name).max())
        if self.offsets(widest).max() > (2**33 if self.recipe.pattern.layout == "huge" else _MOST_SPAN):
            raise Fault("the arrays would be too large to simulate", "size", widest)

    def case(self) -> Case:
        shapes = self.shapes()
        arrays = {
            name: layouts.filled(self.table(name), *shapes[name], self._starts.get(name, 0)) for name in self.arrays
        }
        return self.case_of(arrays)

    def case_of(self, arrays: dict[str, ArrayInput]) -> Case:
        contended = self.recipe.contended
        arguments = self._arguments(arrays)
        return replace(self._empty, grid=self.grid, arguments=arguments, is_real=not contended, contended=contended)
