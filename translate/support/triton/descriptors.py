"""Helpers for descriptors, and for an argument that may be one or a pointer."""

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools import tensor_descriptor


@triton.constexpr_function
def is_descriptor(x):
    return isinstance(x, tl.tensor_descriptor)


@triton.constexpr_function
def element_type(x):
    return x.dtype if isinstance(x, tl.tensor_descriptor) else x.dtype.element_ty


@triton.constexpr_function
def descriptor_block(x, axis):
    return x.block_shape[axis] if isinstance(x, tl.tensor_descriptor) else 1


@triton.jit
def descriptor_size(x, axis: tl.constexpr):
    return x.shape[axis] if is_descriptor(x) else 1


@triton.jit
def descriptor_stride(x, axis: tl.constexpr):
    return x.strides[axis] if is_descriptor(x) else 1


@triton.jit
def as_descriptor(x, offset, shape, strides, block: tl.constexpr, pads_with_nan: tl.constexpr = False):
    """One that the host has made has this layout already."""
    if is_descriptor(x):
        return x
    elif pads_with_nan:
        return tl.make_tensor_descriptor(x + offset, shape, strides, block, "nan")
    else:
        return tl.make_tensor_descriptor(x + offset, shape, strides, block)


@triton.jit
def load_matrix(descriptor, start, shape: tl.constexpr):
    """A descriptor of three axes holds the matrix column by column."""
    if len(descriptor.block_shape) == 3:
        return tl.trans(descriptor.load([0, start[1], start[0]]).reshape(shape[1], shape[0]))
    else:
        return descriptor.load([start[0], start[1]])


def matrix_descriptor(
    arguments: dict[str, Any], name: str, offset: int, shape: list[int], strides: list[int], block: list[int]
) -> Any:
    """Of a matrix in the memory that a pointer reaches. None unless TMA can read it."""
    memory = arguments[name]
    if not (arguments["USE_TMA"] and isinstance(memory, torch.Tensor) and 0 <= offset < memory.numel()):
        return None
    if not all(0 < each < 2**31 for each in (*shape, *strides, *block)) or 1 not in strides:
        return None
    if strides[1] != 1:  # as in `load_matrix`
        shape, strides, block = [1, *shape[::-1]], [strides[1], *strides[::-1]], [1, *block[::-1]]
    base = memory[offset:] if offset else memory
    if any(each % 16 for each in (base.data_ptr(), strides[0] * base.itemsize, block[-1] * base.itemsize)):
        return None
    return tensor_descriptor.TensorDescriptor(base, shape, strides, block)
