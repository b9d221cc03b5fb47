"""Triton's inline assembly, as far as rules/ptx.toml has its instructions."""

from collections.abc import Sequence
from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_items, as_literal
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton.api_math import as_element_type, as_tensor
from translate.compiler.frontends.triton.values import as_pointer
from translate.compiler.ir import build, dtypes, ptx, static
from translate.compiler.ir import nodes as ir


def inline_asm_elementwise(asm: Value, constraints: Value, args: Value, dtype: Value, is_pure: Any, pack: Any) -> Value:
    text, letters, count = as_literal(asm), as_literal(constraints), as_literal(pack)
    if not (isinstance(text, str) and isinstance(letters, str) and isinstance(count, int) and count > 0):
        raise Unsupported("inline assembly takes two strings, and a positive number for `pack`", "T104")
    instructions = ptx.parse(text)
    for instruction in instructions:
        if not (instruction.is_known or instruction.is_hint):
            raise Unsupported(f"inline assembly with `{instruction.spelling}` is not supported", "T102")
    operands = [as_tensor(pointer.offset if (pointer := as_pointer(each)) else each) for each in as_items(args)]
    shape = build.broadcast_shape(*map(build.shape_of, operands))
    names = [as_literal(as_element_type(each)) for each in as_items(dtype)]
    kinds = tuple(ir.Tile(dtypes.named(name), shape) for name in names)

    if any(instruction.is_hint for instruction in instructions):
        _require_no_result(instructions)
        zeros = tuple(build.full(shape, static.ZERO, kind.dtype) for kind in kinds)
        return zeros if isinstance(dtype, tuple) else zeros[0]
    if any(map(as_pointer, as_items(args))):
        raise Unsupported("inline assembly cannot be given a pointer", "T102")
    result = static.pack(kind.dtype for kind in kinds) if isinstance(dtype, tuple) else kinds[0].dtype
    given = (text, letters, static.pack(operands), result, bool(as_literal(is_pure)), count)
    arguments = (each if isinstance(each, ir.Expr) else static.const(each) for each in given)
    return build.op("assembly", arguments, ir.Tuple(kinds) if isinstance(dtype, tuple) else kinds[0])


def _require_no_result(instructions: Sequence[ptx.Instruction]) -> None:
    """Hints are dropped with all that stands beside them, which is right if that gives zero or nothing."""
    for instruction in instructions:
        is_zero = instruction.name == "mov" and instruction.operands[1:] == ("0",)
        if not (instruction.is_hint or is_zero) and any("$" in target for target in instruction.operands[:1]):
            raise Unsupported("inline assembly that prefetches or waits cannot also compute a result", "T102")


API: dict[str, Handler] = {"inline_asm_elementwise": inline_asm_elementwise}
