"""Device helpers for an argument that may be a descriptor or a pointer."""

import triton
import triton.language as tl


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
def as_descriptor(x, offset, shape, strides, block: tl.constexpr, padding: tl.constexpr = "zero"):
    """One that the host has made has this layout already."""
    if is_descriptor(x):
        return x
    else:
        return tl.make_tensor_descriptor(x + offset, shape, strides, block, padding)
