"""Gives a case that has passed other floats."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from translate.gate import values
from translate.gate.case import Array, ArrayInput, Case, is_float, map_arrays, numpy_dtype


def refilled(case: Case, draw: Callable[[ArrayInput], Array]) -> Case:
    """A probe with other floats."""
    allocated = case.program.returns if case.program else ()

    def drawn(name: str, array: ArrayInput) -> ArrayInput:
        if name in allocated or not is_float(array.dtype):
            return array
        return replace(array, values=np.asarray(draw(array)).astype(numpy_dtype(array.dtype)))

    return replace(case, arguments=map_arrays(case.arguments, ArrayInput, drawn), is_probe=True)


def with_floats(case: Case, fill: str) -> Case:
    random = np.random.default_rng(0)
    return refilled(case, lambda array: values.floats(random, array.shape, fill, array.dtype))


def total_bytes(case: Case) -> int:
    return sum(array.end for array in case.arrays().values())
