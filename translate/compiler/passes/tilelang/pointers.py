"""Declares the arrays of a kernel that takes pointers, and has it built for what is known of its integers.

Such a kernel computes its own addresses. They move as vectors only where TileLang can see that they are aligned.
"""

from dataclasses import replace

from translate.compiler.analysis import sources
from translate.compiler.ir import buffers, dtypes, host_code, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.flattening import is_strided

_SHAPE_OPS = ("shape", "stride", "rank", "slice", "list_item", "list_length")


def declare_pointers(program: ir.Program) -> ir.Program:
    def declare(kernel: ir.Function) -> ir.Function:
        return _declared(program, kernel) if _needs_no_shapes(kernel) else kernel

    return walk.map_kernels(program, declare)


def is_given_pointers(kernel: ir.Function) -> bool:
    """Whether its callers pass addresses, of which several may lie in one tensor."""
    return any(each.may_alias for each in kernel.parameters)


def takes_pointers(function: ir.Function) -> bool:
    return any(buffers.step_of(statement, "use_as_pointers") for statement in function.body)


def _needs_no_shapes(kernel: ir.Function) -> bool:
    def is_flat(access: ir.Access) -> bool:
        return is_strided(access.array) or (isinstance(access, ir.Gather) and access.flat)

    accesses = [access for access, _ in walk.accesses(kernel.body)]
    return is_given_pointers(kernel) and all(map(is_flat, accesses)) and not walk.ops(kernel.body, *_SHAPE_OPS)


def _declared(program: ir.Program, kernel: ir.Function) -> ir.Function:
    arrays = [each.name for each in kernel.parameters if isinstance(each.name.type, ir.Array)]
    return _specialized(program, replace(kernel, body=(buffers.step("use_as_pointers", *arrays), *kernel.body)))


def _specialized(program: ir.Program, kernel: ir.Function) -> ir.Function:
    """Only a stride is built for being 1. A size of 1 would gain nothing, and could fold a divisor to zero."""
    in_addresses = sources.sources(program, kernel, sources.addresses)
    integers = [each for each in kernel.parameters if each.name.id in in_addresses and _is_integer(each)]
    if not integers:
        return kernel
    divisors = sources.sources(program, kernel, sources.divisors)
    steps = sources.sources(program, kernel, sources.strides) - divisors
    sizes = [each for each in integers if each.name.id not in steps]
    strides = [each for each in integers if each.name.id in steps]
    arguments = [each.known_as or each.name.id for each in sizes]
    if strides:
        arguments.append(f"strides=[{', '.join(each.known_as or each.name.id for each in strides)}]")
    factors = ir.Name(Namer.of(kernel).fresh("factors", "known_factors"), ir.Static())
    parameter = ir.Parameter(factors, computed=f"{host_code.use('factors_of')}({', '.join(arguments)})")
    declared = sorted((*kernel.parameters, parameter), key=lambda each: each.default is not None)
    step = buffers.step("specialize", factors, *(each.name for each in (*sizes, *strides)))
    return replace(kernel, parameters=tuple(declared), body=(step, *kernel.body))


def _is_integer(parameter: ir.Parameter) -> bool:
    kind = parameter.name.type
    return isinstance(kind, ir.Tile) and dtypes.may_be(kind.dtype, "int32", "int64")
