"""Picks cuTile's forms of the arithmetic of a kernel that takes pointers."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.raising.hashes import HASH_CONSTANT


def choose_arithmetic(program: ir.Program) -> ir.Program:
    if not program.takes_pointers:
        return program
    return walk.rewrite_program(program, lambda node: _with_wrapping(_with_fast_division(_with_fast_power(node))))


def _with_wrapping(node: Any) -> Any:
    """cuTile rejects an overflow that it can work out, as in the hash of an integer that the kernel is built for."""
    if not (isinstance(node, ir.Op) and node.name in ("add", "sub", "mul") and isinstance(node.type, ir.Tile)):
        return node
    is_large = any(type(number) is int and abs(number) >= HASH_CONSTANT for number in map(static.literal, node.args))
    is_hash = is_large or dtypes.always(dtypes.of(node), *dtypes.UNSIGNED)
    is_scalar = not build.shape_of(node) and dtypes.always(dtypes.of(node), *dtypes.INTEGERS)
    return ir.Op(f"wrapping_{node.name}", node.args, node.type) if is_hash and is_scalar else node


def _with_fast_power(node: Any) -> Any:
    """Only float32 has the fast form, and here the caller picks the dtype."""
    is_power = isinstance(node, ir.Op) and node.name in ("exp", "exp2") and node.option("approximate")
    if is_power and build.shape_of(node) and not dtypes.always(dtypes.of(node), "float32"):
        return ir.Op(f"approx_{node.name}", node.args, node.type)
    return node


def _with_fast_division(node: Any) -> Any:
    """Such a source marks the quotients that have to be rounded correctly, which takes a branch for each element."""
    is_quotient = isinstance(node, ir.Op) and node.name == "truediv" and not node.options
    if is_quotient and build.shape_of(node) and dtypes.may_be(dtypes.of(node), "float32"):
        return replace(node, name="fast_div")
    return node
