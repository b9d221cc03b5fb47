"""Declares the arrays of a kernel that takes pointers, and has it built for what is known of its integers.

Such a kernel computes its own addresses. They move as vectors only where TileLang can see that they are aligned.
"""

from dataclasses import replace

from translate.compiler.ir import buffers, build, dtypes, host_code, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.flattening import is_strided, parts_of

_SHAPE_OPS = ("shape", "stride", "rank", "slice", "list_item", "list_length")


def declare_pointers(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: _declared(kernel) if _needs_no_shapes(kernel) else kernel)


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


def _declared(kernel: ir.Function) -> ir.Function:
    arrays = [each.name for each in kernel.parameters if isinstance(each.name.type, ir.Array)]
    return _specialized(replace(kernel, body=(buffers.step("use_as_pointers", *arrays), *kernel.body)))


def _specialized(kernel: ir.Function) -> ir.Function:
    """Only a stride is built for being 1. A size of 1 would gain nothing, and could fold a divisor to zero."""
    accesses = tuple(access for access, _ in walk.accesses(kernel.body))
    in_addresses = _sources(kernel.body, walk.names(accesses))
    integers = [each for each in kernel.parameters if each.name.id in in_addresses and _is_integer(each)]
    if not integers:
        return kernel
    divisors = tuple(op.args[1] for op in walk.ops(kernel.body, "floordiv", "mod", "cdiv", "trunc_div", "trunc_mod"))
    steps = _steps(kernel.body) - _sources(kernel.body, walk.names(divisors))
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


def _sources(body: ir.Block, names: set[str]) -> set[str]:
    """These variables, and those that their values come from without passing through memory."""
    statements = [each for each in walk.statements(body) if walk.targets(each)]
    found = set(names)
    while True:
        count = len(found)
        for statement in reversed(statements):
            if any(name.id in found for name in walk.targets(statement)):
                found |= walk.reads(statement)
        if len(found) == count:
            return found


def _steps(body: ir.Block) -> set[str]:
    """The variables that scale a vector of integers, or an axis of a box."""
    found = [stride for op in walk.ops(body, "strided") for stride in parts_of(op)[3]]
    for product in walk.ops(body, "mul"):
        if build.shape_of(product) and dtypes.may_be(dtypes.of(product), *dtypes.INTEGERS):
            found += [factor for factor in product.args if not build.shape_of(factor)]
    return walk.names(tuple(found))
