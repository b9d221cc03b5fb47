"""Device helpers for kernels that take pointers, and know no array's shape."""

import tilelang.language as T
import torch

from translate.support.tilelang.device import Transposed, convert, dtype_of, exp2_ftz, fast_exp, in_ptx


def Pointer(dtype):
    """The memory from a tensor's first element on."""
    return T.Tensor((T.dynamic("size", "int64"),), dtype)


def use_as_pointers(*arrays):
    """They may overlap, and only the kernel's own masks guard them."""
    # A masked load would otherwise be a branch, in which it waits for the one before it.
    T.annotate_pass_configs({"tl.disable_safe_memory_legalize": True, "tl.enable_lower_ldgstg_predicated": True})
    return T.annotate_restrict_buffers(*arrays)


def specialized(factors, *integers):
    """The same integers, in a form that shows which equal 1 and which divide by 16. Vectors depend on that."""
    forms = []
    for factor, integer in zip(factors, integers, strict=True):
        if factor == 16:
            forms.append(integer // 16 * 16)
        else:  # with no factor, it may be a float
            forms.append(integer * 0 + 1 if factor == 1 else integer)
    return forms[0] if len(forms) == 1 else tuple(forms)


def fast_divide(a, b):
    """As Triton divides float32: with no branch, and off by up to two units in the last place."""
    quotient = a / b
    if dtype_of(quotient) != T.float32 or torch.version.hip:
        return quotient
    return in_ptx("div.full", T.cast(a, T.float32), T.cast(b, T.float32))


def approximate_exp(x):
    return fast_exp(x) if dtype_of(x) == T.float32 else T.exp(x)


def approximate_exp2(x):
    return exp2_ftz(x) if dtype_of(x) == T.float32 else T.exp2(x)


def alloc_operand(shape, dtype, strides):
    """A tile in shared memory, whose rows run as those of an array with these strides do."""
    down, across = (isinstance(stride, T.IntImm) and int(stride) == 1 for stride in strides)
    return Transposed(T.alloc_shared(shape[::-1], dtype)) if down and not across else T.alloc_shared(shape, dtype)


def in_dtype(tile, dtype):
    """An operand of a product, converted if it has to be."""
    if isinstance(tile, Transposed):
        return Transposed(in_dtype(tile.tile, dtype))
    return tile if tile.dtype == dtype else converted_copy(tile, dtype)


@T.macro
def converted_copy(tile, dtype):
    operand = T.alloc_shared(tile.shape, dtype)
    for i, j in T.Parallel(*tile.shape):
        operand[i, j] = convert(tile[i, j], dtype)
    return operand


@T.macro
def trap_unless(test, reason=""):
    """An assertion that prints nothing. Any call in a kernel makes each of its products wait for the last."""
    if not test:
        T.call_extern("handle", "__builtin_trap" if torch.version.hip else "__trap")
