"""Keeps the descriptors of a source that has them. It has seen to their alignment, and to an allocator.

An argument that is a descriptor reaches the kernel as it is, and stands in for its array. The kernel reads its fields.
"""

import re
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import is_strided, parts_of
from translate.compiler.passes.hoisting import hoisted

# The host code of the parameters that stand for a descriptor's fields.
_FIELD = re.compile(r'.*descriptor_field\W*\((\w+), "(\w+)", (\d+), \d+\)')
_TEST = re.compile(r'hasattr\((\w+), "block_shape"\)')
_READERS = {"shape": "descriptor_size", "strides": "descriptor_stride", "block_shape": "descriptor_block"}


def keep_descriptors(program: ir.Program) -> ir.Program:
    """Runs after the launch is planned, which needs to see the accesses."""
    if not any(_is_described(access) for each in program.functions for access, _ in walk.accesses(each.body)):
        return program
    program = walk.rewrite_program(program, _through_descriptor)
    program = walk.map_bodies(program, lambda function: hoisted(function, _names, leaves_branches=True))
    return walk.map_kernels(program, _reading_fields)


def read_element_types(program: ir.Program) -> ir.Program:
    """A descriptor spells its dtype otherwise than a pointer. Runs after every pass that can spell out a dtype."""
    holders: dict[str, set[str]] = {function.name: set() for function in program.functions}
    functions = []
    for function in reversed(program.functions):  # callers first
        arrays = holders[function.name]
        arrays |= walk.names(tuple(op.args[0] for op in walk.ops(function.body, *_READERS.values())))
        for call in walk.find(function.body, ir.Call):
            for callee in map(program.function, walk.callees(call)):
                given = walk.arguments(call, callee).items()
                holders[callee.name] |= {name for name, value in given if getattr(value, "id", "") in arrays}
        functions.append(replace(function, body=_with_element_types(function.body, arrays)))
    return ir.Program(tuple(reversed(functions)))


def _with_element_types(body: ir.Block, arrays: set[str]) -> ir.Block:
    def rule(node: Any) -> Any:
        is_asked = isinstance(node, ir.Op) and node.name == "dtype_of" and walk.names(node) & arrays
        return replace(node, name="element_type") if is_asked else node

    return walk.rewrite(body, rule) if arrays else body


def _is_described(access: ir.Access) -> bool:
    return isinstance(access, ir.View) and is_strided(access.array) and access.has_dense_rows


def _through_descriptor(node: Any) -> Any:
    if not (isinstance(node, ir.Load | ir.Store | ir.Atomic) and _is_described(node.access)):
        return node
    view = node.access
    assert isinstance(view, ir.View)
    memory, offset, shape, strides = parts_of(view.array)
    sizes = static.pack(each if static.is_static(each) else build.cast(each, dtypes.INT32) for each in shape)
    is_nan = isinstance(node, ir.Load) and static.literal(node.padding or static.ZERO) != 0
    layout = (memory, offset, sizes, static.pack(strides), static.pack(view.shape))
    descriptor = build.op("as_descriptor", layout, ir.Handle(), pads_with_nan=is_nan)
    start = static.pack(view.offsets)
    if isinstance(node, ir.Load):
        return build.op("descriptor_load", (descriptor, start), node.type)
    if isinstance(node, ir.Atomic):
        return build.op(f"descriptor_{node.name}", (descriptor, start, *node.values), node.type)
    store = build.op("descriptor_store", (descriptor, start, node.value), ir.Static())
    return ir.Evaluate(store, location=node.location, comment=node.comment)


def _names(op: ir.Op) -> list[str]:
    return [f"{min(walk.names(op.args[0])).removesuffix('_ptr')}_tiles"] if op.name == "as_descriptor" else []


def _reading_fields(kernel: ir.Function) -> ir.Function:
    arrays = {each.known_as: each.name for each in kernel.parameters if each.known_as}
    fields: list[ir.Stmt] = []
    for each in kernel.parameters:
        if field := _FIELD.fullmatch(each.computed):
            args = (arrays[field[1]], static.const(int(field[3])))
            fields.append(ir.Assign(each.name, build.op(_READERS[field[2]], args, each.name.type)))
        elif test := _TEST.fullmatch(each.computed):
            fields.append(ir.Assign(each.name, build.op("is_descriptor", (arrays[test[1]],), each.name.type)))
    assert kernel.launch
    described = {name for each in fields for name in walk.reads(each)}
    parameters = tuple(
        replace(each, name=replace(each.name, type=ir.Handle())) if each.name.id in described else each
        for each in kernel.parameters
        if each.name.id not in walk.assigned(tuple(fields))
    )
    is_untimed = kernel.launch.untimed or bool(described & set(kernel.launch.updates))  # a search copies only tensors
    launch = replace(kernel.launch, untimed=is_untimed)
    return replace(kernel, parameters=parameters, body=(*fields, *kernel.body), launch=launch)
