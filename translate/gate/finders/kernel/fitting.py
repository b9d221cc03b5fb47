"""Gives arrays the sizes that a kernel asks for, by watching which indices it reaches for."""

import copy
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from translate.core.assumptions import Assumptions
from translate.core.facts import KernelFacts
from translate.gate.assumed_layouts import aligned_length, as_assumed
from translate.gate.case import ArrayInput, Case, is_float, numpy_dtype
from translate.gate.finders.kernel.arrays import make_array, with_huge_stride, with_swapped
from translate.gate.finders.kernel.recipes import Recipe, is_array
from translate.gate.toolkits import Mode, Runner
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault

Shapes = dict[str, list[int]]
KernelOf = Callable[[Case], Any]
_LIST_LENGTH = 3
_ROUNDS = 4


@dataclass
class Demand:
    start: int = 0  # of the furthest access
    end: int = 0
    needed: int = 0  # a shorter axis would make the source undefined
    width: int = 1  # of the widest access


class Demands(dict[tuple[str, int], Demand]):
    def saw(self, array: str, axis: int, first: int, last: int, needed: int) -> None:
        """An access asked for indices `first` to `last` of an axis, and is undefined on one shorter than `needed`."""
        demand = self.setdefault((array, axis), Demand())
        demand.start, demand.end = max(demand.start, first), max(demand.end, last + 1)
        demand.needed, demand.width = max(demand.needed, needed), max(demand.width, last - max(first, 0) + 1)


def _uniform(array: ArrayInput, value: int) -> ArrayInput:
    return replace(array, values=np.full(array.shape, value).astype(numpy_dtype(array.dtype)))


class Fitter:
    def __init__(
        self, runner: Runner, kernel_of: KernelOf, facts: KernelFacts, instance: int, recipe: Recipe, seed: int
    ) -> None:
        self.runner, self.kernel_of = runner, kernel_of
        self.facts, self.instance, self.recipe = facts, instance, recipe
        self.seed, self.random = seed, random.Random(seed)
        self.max_elements = 300_000
        self.probing = Mode(lenient=True, max_steps=150_000)
        self.blank_floats = False  # for timing, where the values of floats do not matter
        self.measured: set[tuple[str, int]] = set()  # the axes whose sizes the kernel reads
        self.assumptions = Assumptions()
        self.shapes: Shapes = {}
        for parameter in facts.parameters:
            if is_array(parameter) and recipe.values[parameter.name]:
                rank = recipe.ranks[parameter.name]
                for name in self._members(parameter.name, parameter.kind):
                    self.shapes[name] = [3] * rank
                    self.measured |= {(name, axis % rank) for axis in parameter.measured if -rank <= axis < rank}

    def copy(self) -> "Fitter":
        """One whose recipe and shapes can be changed apart from these."""
        other = copy.copy(self)
        other.recipe, other.shapes = self.recipe.copy(), copy.deepcopy(self.shapes)
        return other

    def _members(self, name: str, kind: str) -> list[str]:
        return [f"{name}[{n}]" for n in range(_LIST_LENGTH)] if kind == "list" else [name]

    def case(self, grid: Grid, layout: str = "packed") -> Case:
        if sum(map(math.prod, self.shapes.values())) > self.max_elements:
            raise Fault("the arrays would be too large to simulate", "size")
        arguments = dict(self.recipe.values)
        for parameter in filter(is_array, self.facts.parameters):
            if dtype := self.recipe.values[parameter.name]:
                fill = "" if self.blank_floats else self.recipe.pattern.values
                if not is_float(dtype):
                    fill = self.recipe.fills[parameter.name] if parameter.integer or self.blank_floats else "wide"
                members = self._members(parameter.name, parameter.kind)
                arrays = [make_array(name, self.seed, dtype, self.shapes[name], fill, layout) for name in members]
                arrays = [self._as_assumed(array, layout) for array in arrays]
                if parameter.name in self.recipe.signals:
                    arrays = [_uniform(array, self.recipe.signals[parameter.name]) for array in arrays]
                elif swap := self.recipe.swaps.get(parameter.name):
                    arrays = [with_swapped(array, *swap) for array in arrays]
                arguments[parameter.name] = arrays if parameter.kind == "list" else arrays[0]
        ordered = {p.name: arguments[p.name] for p in self.facts.parameters if not p.captured}
        contended = self.recipe.contended
        case = Case(self.facts.name, self.instance, grid, ordered, is_real=not contended, contended=contended)
        if self.facts.makes_closures:
            return replace(case, closure={p.captured: arguments[p.name] for p in self.facts.parameters if p.captured})
        return case

    def _as_assumed(self, array: ArrayInput, layout: str) -> ArrayInput:
        allowed = as_assumed(array, self.assumptions)
        is_huge = layout == "huge" and allowed is not array and not self.assumptions.is_contiguous
        return with_huge_stride(allowed) if is_huge else allowed

    def probe(self, grid: Grid) -> Demands:
        """Runs the kernel leniently on the present shapes, to see which indices it asks for."""
        demands = Demands()
        mode = replace(self.probing, observer=demands, contended=self.recipe.contended)
        case = self.case(grid)
        self.runner.simulate(self.kernel_of(case), grid, case.place(), mode)
        return Demands({key: demand for key, demand in demands.items() if key[0] in self.shapes})

    def fit(self, grid: Grid) -> None:
        """Leaves most axes ending inside their last tile."""
        sizes = self.recipe.pattern.sizes
        self._size_measured_axes()
        kept = self.measured if self.random.random() < 0.6 or sizes == "large" else set()
        picked: dict[tuple[int, int], int] = {}
        settled = set(self.measured)
        is_tied = self.random.random() < 0.5 and sizes != "short"
        for _ in range(5):
            before = repr(self.shapes)
            demands = self.probe(grid)
            for (name, axis), demand in demands.items():
                size, low = self.shapes[name][axis], max(demand.start + 1, demand.needed)
                high = max(demand.end, low)
                if (name, axis) in kept and size >= demand.needed:
                    continue
                longest = high + 1 if low == high else high
                if not low <= size <= longest or (name, axis) not in settled:
                    self.shapes[name][axis] = self._pick(low, high, picked if is_tied else {})
                    settled.add((name, axis))
            if repr(self.shapes) == before:
                break
        if sizes == "short":  # where bounds are checked, let some whole accesses fall outside
            for (name, axis), demand in demands.items():
                if demand.width == 1 and self.shapes[name][axis] > max(demand.needed, 1) and self.random.random() < 0.4:
                    self.shapes[name][axis] -= 1

    def respect(self, layout: str = "packed") -> None:
        """Changes axes and integers until the user's assumptions hold. Meeting one may break another."""
        for _ in range(_ROUNDS):
            before = repr((self.shapes, self.recipe.values))
            if self.assumptions.is_contiguous and (self.assumptions.is_aligned or layout == "aligned"):
                self._align_rows()
            self._meet_conditions()
            if repr((self.shapes, self.recipe.values)) == before:
                return

    def _align_rows(self) -> None:
        for name, shape in self.shapes.items():
            if len(shape) > 1:
                shape[-1] = aligned_length(shape[-1], self.recipe.values[name.partition("[")[0]])

    def _meet_conditions(self) -> None:
        tiles = [each.name for each in self.facts.parameters if each.tile_size]
        integers = {name: value for name, value in self.recipe.values.items() if type(value) is int}
        shapes = {f"{name}.shape": tuple(shape) for name, shape in self.shapes.items()}
        for name, value in self.assumptions.grown_to_fit(integers | shapes, tiles).items():
            if isinstance(value, tuple):
                self.shapes[name.removesuffix(".shape")] = list(value)
            else:
                self.recipe.values[name] = value

    def _size_measured_axes(self) -> None:
        """Some that are read in tiles of one width get one size, in case the kernel counts on that."""
        demands = self.probe((1, 1, 1))
        shared: dict[int, int] = {}
        for name, axis in sorted(self.measured):
            size = self._free_size(demands.get((name, axis)))
            width = demands[name, axis].width if (name, axis) in demands else 0
            self.shapes[name][axis] = shared.setdefault(width, size) if self.random.random() < 0.3 else size

    def _free_size(self, demand: Demand | None) -> int:
        sizes = self.recipe.pattern.sizes
        if sizes == "tiny":
            return 1
        if demand is None:
            return self.random.choice((3, 5, 37, 70))
        tiles = self.random.choice((1, 2, 2, 3, 9 if sizes == "large" else 2))
        return tiles * demand.width + (self.random.randrange(1, max(demand.width, 2)) if sizes != "exact" else 0)

    def _pick(self, low: int, high: int, picked: dict[tuple[int, int], int]) -> int:
        sizes = self.recipe.pattern.sizes
        if low == high > 3 and sizes not in ("exact", "tiny") and self.random.random() < 0.4:
            return high + 1  # it may be longer than is needed
        if sizes in ("exact", "tiny") or low == high:
            return high if sizes == "exact" else low
        if (low, high) not in picked:
            # A size that the kernel is told, or reads, is likely the one that its author means.
            numbers = [value for value in self.recipe.values.values() if type(value) is int]
            numbers += [self.shapes[name][axis] for name, axis in sorted(self.measured)]
            told = [size for size in numbers if max(low, 4) <= size < high]
            most = self.random.randrange((low + high) // 2 if self.random.random() < 0.8 else low, high)
            picked[low, high] = self.random.choice(told) if told and self.random.random() < 0.6 else most
        return picked[low, high]

    def grow_for(self, fault: Fault) -> bool:
        """Makes room for an access whose indices could not be seen."""
        shape = self.shapes.get(fault.array)
        if not shape or fault.reach <= math.prod(shape):
            return False
        shape[0] = -(-fault.reach // math.prod(shape[1:])) + self.random.choice((0, 0, shape[0]))
        return True
