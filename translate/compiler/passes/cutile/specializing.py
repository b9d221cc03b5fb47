"""Builds a kernel that takes pointers for the integers that are 1, or multiples of 16, as Triton would have.

cuTile moves vectors, and uses TMA, only where it can see that addresses are aligned and that a stride is 1.
"""

from dataclasses import replace

from translate.compiler.analysis.sources import addresses, divisors, sources, strides
from translate.compiler.ir import build, dtypes, host_code, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer

_LONGEST_TARGET = 40  # characters, so that an assignment of several names fits a line


def specialize_integers(program: ir.Program) -> ir.Program:
    if not program.takes_pointers:
        return program
    return walk.map_kernels(program, lambda kernel: _specialized(program, kernel))


def on_host(parameter: ir.Parameter) -> str:
    """Its name in the host code of a computed parameter."""
    return parameter.known_as or parameter.name.id


def _specialized(program: ir.Program, kernel: ir.Function) -> ir.Function:
    """Only a stride is built for being 1. A size of 1 would gain nothing, and could fold a divisor to zero."""
    used = sources(program, kernel, addresses)
    integers = [each for each in kernel.parameters if each.name.id in used and _may_be_integer(each)]
    if not integers:
        return kernel
    scaling = sources(program, kernel, strides) - sources(program, kernel, divisors)
    sizes = [each for each in integers if each.name.id not in scaling]
    steps = [each for each in integers if each.name.id in scaling]
    arguments = [*map(on_host, sizes), *([f"strides=[{', '.join(map(on_host, steps))}]"] if steps else [])]
    factors = ir.Name(Namer.of(kernel).fresh("FACTORS"), ir.Static())
    parameter = ir.Parameter(factors, computed=f"{host_code.use('factors_of')}({', '.join(arguments)})")
    prologue = _prologue(factors, [each.name for each in (*sizes, *steps)])
    return replace(kernel, parameters=(*kernel.parameters, parameter), body=(*prologue, *kernel.body))


def _may_be_integer(parameter: ir.Parameter) -> bool:
    kind = parameter.name.type
    return isinstance(kind, ir.Tile) and dtypes.may_be(kind.dtype, "int32", "int64") and not parameter.captured


def _prologue(factors: ir.Name, integers: list[ir.Name]) -> ir.Block:
    rows: list[list[ir.Name]] = []
    for name in integers:
        if not rows or sum(len(each.id) + 2 for each in (*rows[-1], name)) > _LONGEST_TARGET:
            rows.append([])
        rows[-1].append(name)
    statements: list[ir.Stmt] = []
    for row in rows:
        first = integers.index(row[0])
        names = static.pack(row) if len(row) > 1 else row[0]
        options = {"start": first or None, "stop": first + len(row) if row is not rows[-1] else None}
        own = build.op("tuple_slice", (factors,), ir.Static(), **options) if len(rows) > 1 else factors
        statements.append(ir.Assign(names, build.op("specialized", (own, *row), names.type)))
    return (*statements, ir.Comment(""))
