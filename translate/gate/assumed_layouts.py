"""Lays an array out as `--assume` says, or against one of its words."""

from dataclasses import replace

from translate.core.assumptions import ALIGNMENT, CONTIGUOUS, Assumptions
from translate.gate.case import ArrayInput, numpy_dtype, packed_strides


def broken_by(array: ArrayInput, assumptions: Assumptions) -> str:
    return assumptions.broken_by_layout(array.shape, array.strides, numpy_dtype(array.dtype).itemsize, array.offset)


def aligned_length(length: int, dtype: str) -> int:
    """The shortest row, of at least this length, after which the next one is aligned."""
    step = max(ALIGNMENT // numpy_dtype(dtype).itemsize, 1)
    return -(-length // step) * step


def as_assumed(array: ArrayInput, assumptions: Assumptions) -> ArrayInput:
    """It keeps what it may of its layout. Where rows are both contiguous and aligned, their length has to allow it."""
    if not broken_by(array, assumptions):
        return array
    offset = 0 if assumptions.is_aligned else array.offset
    if assumptions.is_contiguous or not array.shape:
        return replace(array, strides=packed_strides(array.shape), offset=offset)
    step = min(array.strides[-1], 2)
    rows = packed_strides((*array.shape[:-1], aligned_length(array.shape[-1] * step, array.dtype)))
    return replace(array, strides=(*rows[:-1], step), offset=offset)


def breaking(array: ArrayInput, word: str) -> ArrayInput:
    if word == CONTIGUOUS:
        return replace(array, strides=tuple(2 * stride for stride in packed_strides(array.shape)))
    return replace(array, offset=array.offset + numpy_dtype(array.dtype).itemsize)
