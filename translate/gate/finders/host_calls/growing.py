"""Mends a launch whose arrays are too small. Host code seldom reads every shape, so a guess may be short."""

from dataclasses import replace
from typing import Any

import numpy as np

from translate.gate.case import Array, ArrayInput, Case, map_arrays, numpy_dtype
from translate.gate.finders.pointer.grids import Prober
from translate.gate.toolkits.triton.source import KernelRunner, Pointer
from translate.simulators.memory import Fault
from translate.simulators.open_memory import OpenMemory
from translate.simulators.triton_source import SourceProgram

_MOST_ELEMENTS = 2**19  # of an array
_MOST_TIMED = 2**30
_WIDEST = 8  # times its own dtype, of one that a pointer may be cast to


def grown(runner: KernelRunner, kernel: Any, case: Case) -> Case:
    """Each array repeats its values as far as the kernel reaches. Raises a Fault if that is not what was wrong.

    A case with no values is for a GPU. Only a sample of its blocks runs here, so its short arrays grow generously.
    """
    is_sampled = any(array.values is None for array in case.arrays().values())
    tables = {name: _table(array) for name, array in case.arrays().items()}
    memory = OpenMemory(tables, {name: array.offset % 16 for name, array in case.arrays().items()})
    pointers = map_arrays(
        case.arguments, ArrayInput, lambda name, each: Pointer.to(each.dtype, memory.address_of(name))
    )
    front_end, bound = runner.bound(kernel, pointers)
    assert isinstance(front_end.program, SourceProgram)
    prober = Prober(front_end.program, memory, bound)
    footprints = prober.sample(case.grid) if is_sampled else prober.whole(case.grid)

    def enough(name: str, array: ArrayInput) -> ArrayInput:
        reach = int(footprints[name].offsets().max(initial=-1)) + 1 if name in footprints else 0
        if reach > (_MOST_TIMED if is_sampled else _MOST_ELEMENTS):
            raise Fault("the arrays would be too large to simulate", "size", name)
        if reach <= np.prod(array.shape):
            return array
        if is_sampled:
            return ArrayInput(array.dtype, (2 * reach,), (1,), None)
        return ArrayInput(array.dtype, (reach,), (1,), np.resize(tables[name], reach), array.offset % 16)

    return replace(case, arguments=map_arrays(case.arguments, ArrayInput, enough))


def _table(array: ArrayInput) -> Array:
    """Its values in the order of its memory, if that has no gaps."""
    if array.values is None:
        return np.ones(_WIDEST, numpy_dtype(array.dtype))
    flat = array.values.transpose(np.argsort([-stride for stride in array.strides], kind="stable")).reshape(-1)
    return np.tile(flat if flat.size else np.zeros(1, numpy_dtype(array.dtype)), _WIDEST)
