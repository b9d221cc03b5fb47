"""Gives a program's tensors their values. Integers get values that suit what the program does with them."""

import math
import random
import re
from dataclasses import replace

import numpy as np

from translate.core.failure import Failure
from translate.gate.case import Array, ArrayInput, Case, is_float, numpy_dtype
from translate.gate.finders.factory.building import Built
from translate.gate.finders.factory.outline import Parameter, Seed, Setting, Use
from translate.gate.finders.integer_fills import filled
from translate.gate.finders.kernel.arrays import make_array

Fills = dict[str, str]  # of each integer tensor
_DTYPES = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|float8_(e4m3fn|e5m2|e8m0fnu|e4m3fnuz|e5m2fnuz)")
_POISONS = (-12, 3)  # exact in every dtype. Not NaN, which a source may write too.
_INDICES = ("indices", "indices with holes", "distinct", "starts", "aligned starts", "ramp", "small", "lengths")
STRAYS = ("strays", "absent")  # for the branches that turn away an index


class Filler:
    def __init__(self, name: str, line: int, seed: Seed) -> None:
        self._name, self._line, self._seen = name, line, seed.integers

    def choices(self, built: Built) -> dict[str, list[str]]:
        """For each integer tensor, the fills that are worth a try, the likeliest first."""
        found, tensors = {}, built.outline.parameters
        has_offsets = any(_is_offsets(tensors[name], use) for name, use in built.accesses.uses.items())
        for name, use in built.accesses.uses.items():
            shape, seen = tensors[name].shape or (), self._seen.get(name)
            if name in built.program.returns:
                continue
            if tensors[name].dtype == "bool":
                fills = ["mask", "ones"]
            elif _is_offsets(tensors[name], use):
                fills = ["offsets", "aligned offsets"]
            elif use.indexes:
                is_sorted = seen is not None and seen.ndim == 1 and bool((np.diff(seen) >= 0).all())
                fills = ["starts", *_INDICES] if is_sorted else [*_INDICES]
                if has_offsets and shape[1:] == (2,):
                    fills.insert(0, "pairs")
            elif use.steers:
                fills = ["lengths", "mask", "small", "starts", "indices with holes", "aligned starts", "bits"]
                fills = ["mask", *fills] if tensors[name].dtype.endswith("int8") else fills
            else:
                fills = ["bits", "wide", "small"]
            found[name] = ["seen", *fills] if seen is not None and seen.shape == shape else fills
        return found

    def case(self, built: Built, floats: str, integers: Fills, number: int, given: Setting | None = None) -> Case:
        """Arrays with no fill get no values. `given` are the arguments of a real call."""
        arguments, tensors = {}, built.outline.parameters
        for name, each in tensors.items():
            if each.shape is not None and not _DTYPES.fullmatch(each.dtype):
                raise Failure("simulator", f"`{name}` is a tensor of {each.dtype}", self._line)
        made = self._integer_values(built, integers, number)
        for name, each in tensors.items():
            if each.shape is None or name in (given or ()):
                arguments[name] = (built.setting | (given or {}))[name]
                continue
            dtype = numpy_dtype(each.dtype)
            if name in built.program.returns and floats:
                poison = np.array(_POISONS[number % 2] if each.dtype != "bool" else number % 2).astype(dtype)
                array = ArrayInput(each.dtype, each.shape, (), np.broadcast_to(poison, each.shape))
            elif name in made:
                array = ArrayInput(each.dtype, each.shape, (), made[name].astype(dtype, copy=False))
            else:
                array = make_array(
                    name, number, each.dtype, each.shape, floats if is_float(each.dtype) else "", "packed"
                )
            arguments[name] = replace(array, strides=each.strides)
        blocks = max(built.outline.grids, default=1)
        return Case(self._name, self._line, (blocks, 1, 1), arguments, blocks=10**9, program=built.program)

    def _integer_values(self, built: Built, integers: Fills, number: int) -> dict[str, Array]:
        """Offsets are made first, since pairs are derived from them."""
        dice = np.random.default_rng([number, self._line])
        made: dict[str, Array] = {}
        for name in sorted(integers, key=lambda name: "offsets" not in integers[name]):
            tensor, use = built.outline.parameters[name], built.accesses.uses[name]
            shape = tensor.shape or ()
            limit, step = _reach(built, use, random.Random(number))
            offsets = [values for other, values in made.items() if "offsets" in integers[other]]
            if integers[name] == "seen" and self._seen[name].shape == shape:
                made[name] = self._seen[name]
            elif integers[name] == "pairs" and offsets:
                made[name] = _pairs(offsets[0], shape[0], int(max(use.indexes.values())))
            else:
                made[name] = filled(dice, integers[name], shape, limit, step, tensor.dtype)
        return made


def _is_offsets(tensor: Parameter, use: Use) -> bool:
    """It is read where a segment starts, and where the next does."""
    return len(tensor.shape or ()) == 1 and len(use.places) > 1 and any("+ 1]" in place for place in use.places)


def _reach(built: Built, use: Use, dice: random.Random) -> tuple[int, int]:
    """How many values stay inside what the tensor indexes, and how many of them a tile spans."""
    extents = built.outline.extents()
    scales = use.indexes or {axis: 1.0 for axis, step in built.accesses.steps.items() if 1 < step < extents[axis]}
    found = [
        (math.ceil(extents[axis] / scale), int(built.accesses.steps[axis] / scale)) for axis, scale in scales.items()
    ]
    found = found or [(max(extents.values()), 1)]
    limit, step = min(found) if use.indexes and dice.random() < 0.8 else max(found)
    return max(limit, 1), max(step, 1)


def _pairs(offsets: Array, count: int, step: int) -> Array:
    """Each segment's number, with each position in it."""
    pairs = [(segment, at) for segment, size in enumerate(np.diff(offsets)) for at in range(-(-size // max(step, 1)))]
    return np.resize(np.array(pairs or [(0, 0)]), (count, 2))
