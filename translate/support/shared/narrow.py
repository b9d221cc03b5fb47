"""Passes arrays of dtypes that a kernel holds in bytes."""

from typing import Any

import torch


def scales_as_bytes(array: Any) -> Any:
    """A view of float8_e8m0fnu as uint8. Any other array stays as it is."""
    if isinstance(array, list | tuple):
        return list(map(scales_as_bytes, array))
    return array.view(torch.uint8) if getattr(array, "dtype", None) == torch.float8_e8m0fnu else array


def only_scales_as_bytes(array: Any) -> Any:
    """For a kernel that takes each byte of this array for a float8_e8m0fnu."""
    if getattr(array[0] if isinstance(array, list | tuple) else array, "dtype", None) == torch.uint8:
        raise TypeError("the translated kernel cannot tell this uint8 array from scales; give it another dtype")
    return scales_as_bytes(array)


def scales_as_floats(array: Any) -> Any:
    """For a kernel that only converts this array's values. bfloat16 has every float8_e8m0fnu."""
    if isinstance(array, list | tuple):
        return list(map(scales_as_floats, array))
    return array.bfloat16() if getattr(array, "dtype", None) == torch.float8_e8m0fnu else array
