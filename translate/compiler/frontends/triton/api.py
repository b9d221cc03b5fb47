"""Everything that device code can call in a library, by name."""

import functools
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import builtin_calls, tile_calls
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_literal, as_operand, optional
from translate.compiler.frontends.python.evaluator.values import Record, Value, has_type
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.triton import (
    api_arrangements,
    api_assembly,
    api_libdevice,
    api_math,
    api_memory,
    api_random,
    api_reductions,
    api_scaled,
    api_shapes,
)
from translate.compiler.frontends.triton.arithmetic import apply, either, untyped
from translate.compiler.frontends.triton.values import Descriptor, PointerType, language_name
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

# These are read with the dialect's help.
SYNTAX = ("range", "static_range", "reduce", "associative_scan", "dot", "interleave")


def _nothing(*args: Any, **keywords: Any) -> Value:
    return static.NONE


def _unchanged(input: Value, values: Any = None) -> Value:
    return input


def _multiple_of(input: Value, values: Value) -> Value:
    """Kernels often promise too much, and Triton makes no use of more than 16. Of a tile it says something else."""
    is_scalar = isinstance(input, ir.Expr) and isinstance(input.type, ir.Tile) and not input.type.shape
    if not (isinstance(input, ir.Expr) and is_scalar and has_type(values, ir.Number)):
        return input
    promised = api_math.as_size(values)
    lowest_bit = static.integer("and", promised, static.fold(build.elementwise("neg", promised)))
    return build.op("multiple_of", (input, static.integer("min", lowest_bit, static.const(16))), input.type)


def _assume(cond: Value) -> Value:
    test = as_operand(cond)
    return static.NONE if static.is_static(test) or build.shape_of(test) else build.op("assume", (test,), ir.Static())


def _debug_assert(cond: Value, msg: Any = None, mask: Any = None) -> Value:
    test = cond if optional(mask) is None else apply("or", apply("not", mask), cond)
    return build.op("debug_assert", builtin_calls.assert_(test, msg).args, ir.Static())


@functools.wraps(api_assembly.inline_asm_elementwise)
def _assembly_within_triton(asm: Value, *args: Any, **keywords: Any) -> Any:
    if "griddepcontrol" in str(as_literal(asm)):
        raise Unsupported("this assembly orders launches; use `tl.extra.cuda.gdc_wait` instead", "T102")
    return LANGUAGE["inline_asm_elementwise"](asm, *args, **keywords)


def _static_assert(cond: Value, msg: Any = None) -> Value:
    return builtin_calls.static_assert(untyped(as_operand(cond)), msg)


def _integer_dtype(bitwidth: Value, signed: Value) -> Value:
    bits, prefix = api_math.as_size(bitwidth), "" if as_literal(signed) else "u"
    if isinstance(known := static.literal(bits), int):
        return dtypes.BOOL if known == 1 else dtypes.named(f"{prefix}int{known}")
    result: ir.Expr = dtypes.named(f"{prefix}int64")
    for width in (32, 16, 8):
        result = either(static.integer("eq", bits, static.const(width)), dtypes.named(f"{prefix}int{width}"), result)
    return result


def _next_power_of_2(n: Value) -> Value:
    size = api_math.as_size(n)
    if isinstance(known := static.literal(size), int):
        return static.const(1 << (known - 1).bit_length() if known > 0 else 0)
    return build.op("next_power_of_2", (size,), ir.Number("int"))


def _isinstance(value: Value, kind: Value, /) -> Value:
    name = language_name(kind.path) if isinstance(kind, Symbol) else None
    if name in ("tensor_descriptor", "tensor_descriptor_base"):
        return value.parts["is_descriptor"] if isinstance(value, Descriptor) else static.FALSE
    if name in ("tensor", "constexpr") and not isinstance(value, Descriptor):
        return static.const((has_type(value, ir.Tile) or isinstance(value, Record)) == (name == "tensor"))
    raise Unsupported("`isinstance` can ask for a descriptor, a tensor or a constant")


def _hasattr(owner: Value, name: Value, /) -> Value:
    """Of Triton itself, which has all that can be translated."""
    known = language_name(f"{owner.path}.{as_literal(name)}") if isinstance(owner, Symbol) else None
    if known is None or not (known in LANGUAGE or known.startswith("_experimental")):
        raise Unsupported("`hasattr` cannot be decided here")
    return static.const(known in LANGUAGE)


LANGUAGE: dict[str, Handler] = {
    **api_arrangements.API,
    **api_assembly.API,
    **api_libdevice.API,
    **api_math.API,
    **api_memory.API,
    **api_random.API,
    **api_reductions.API,
    **api_scaled.API,
    **api_shapes.API,
    "program_id": tile_calls.grid("block_id"),
    "num_programs": tile_calls.grid("num_blocks"),
    "constexpr": lambda value: untyped(value) if isinstance(value, ir.Expr) else value,
    "pointer_type": lambda element_ty, address_space=1: PointerType(api_math.as_element_type(element_ty)),
    "get_int_dtype": _integer_dtype,
    "debug_barrier": lambda: build.op("barrier", (), ir.Static()),
    "static_assert": _static_assert,
    "device_print": lambda prefix, *args, hex=False: builtin_calls.print_(prefix, *args),
    "multiple_of": _multiple_of,
    "assume": _assume,
    **dict.fromkeys(("max_contiguous", "max_constancy"), _unchanged),
    # Triton checks assertions only in its debug mode.
    **dict.fromkeys(("device_assert", "static_print"), _nothing),
    # Emitted launches are in stream order, which is all that these two ask for.
    **dict.fromkeys(("extra.cuda.gdc_wait", "extra.cuda.gdc_launch_dependents"), _nothing),
}
# Host code then stays as it is, and may still ask for a dependent launch or for the debug mode.
WITHIN_TRITON: dict[str, Handler] = {
    "extra.cuda.gdc_wait": lambda: build.op("await_earlier_launch", (), ir.Static()),
    "extra.cuda.gdc_launch_dependents": lambda: build.op("allow_next_launch", (), ir.Static()),
    "device_assert": _debug_assert,
    "inline_asm_elementwise": _assembly_within_triton,
}
PYTHON: dict[str, Handler] = {
    **builtin_calls.FUNCTIONS,
    "builtins.list": lambda value, /: value,
    "builtins.min": api_math.builtin_extreme("min"),
    "builtins.max": api_math.builtin_extreme("max"),
    "builtins.abs": lambda value, /: apply("abs", value),
    "builtins.isinstance": _isinstance,
    "builtins.hasattr": _hasattr,
    "triton.cdiv": api_math.cdiv,
    "triton.next_power_of_2": _next_power_of_2,
}
