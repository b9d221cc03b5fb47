"""Moves a launch's arrays to layouts that the source's own checks rule out, and that a launcher has to handle.

Huge strides stand in for tensors of more than 2**31 elements, which are legal and too large to simulate.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from translate.core.assumptions import Assumptions
from translate.gate.assumed_layouts import as_assumed, breaking
from translate.gate.case import Array, ArrayInput, Case, RunSettings
from translate.gate.finders.kernel.arrays import make_array, with_huge_stride

_MISALIGNMENT = 8  # in bytes: too little for TMA, and enough for any element


@contextlib.contextmanager
def moved(arguments: dict[str, Any], settings: RunSettings) -> Iterator[dict[str, Any]]:
    """The arguments, with copies of the arrays. What a launch leaves in them is copied back."""
    arrays = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray) and each.size}
    shared = {a for a, b in itertools.permutations(arrays, 2) if np.may_share_memory(arrays[a], arrays[b])}
    names = [name for name, each in arrays.items() if name not in shared and each.ndim]
    inputs = {name: _laid_out(name, arrays[name], position) for position, name in enumerate(names)}
    assumed = Assumptions(settings.assumed)
    inputs = {name: as_assumed(each, assumed) for name, each in inputs.items()}
    if settings.breaks:
        inputs = {name: breaking(each, settings.breaks) for name, each in inputs.items()}
    copies = Case("", 0, (1, 1, 1), inputs).place()
    yield arguments | copies
    for name, copy in copies.items():
        arrays[name][...] = copy


def _laid_out(name: str, array: Array, position: int) -> ArrayInput:
    """Each has one reason why TMA cannot read it: by turns, gaps inside its rows, or a misaligned start."""
    is_spaced = position % 2 == 0
    made = make_array(name, 0, array.dtype.name, array.shape, "", "spaced" if is_spaced else "aligned")
    made = replace(made, values=array, offset=0 if is_spaced else _MISALIGNMENT)
    return with_huge_stride(made) if is_spaced else made
