"""Holds 4-bit numbers and power-of-two scales in bytes, since most cards and Triton have no such dtypes.

A float4_e2m1fn or a float8_e8m0fnu is a uint8 that has its bits. A 4-bit integer is a byte that has its value.
"""

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.passes.narrow.erasing import erase, mentions_narrow
from translate.compiler.passes.narrow.scale_arrays import ScaleArrays
from translate.compiler.passes.narrow.values import Conversions


def hold_in_bytes(program: ir.Program) -> ir.Program:
    if not any(map(mentions_narrow, program.functions)):
        return program
    arrays = ScaleArrays(program)
    program = walk.map_bodies(program, lambda function: Conversions(function, arrays).body())
    return ir.Program(tuple(map(erase, walk.map_kernels(program, arrays.with_views).functions)))
