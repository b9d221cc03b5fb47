"""Frees a kernel's callers from the parameters that it never reads, which may then be given anything."""

from dataclasses import replace

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk


def spare_unused(program: ir.Program) -> ir.Program:
    """They become constants, which passes leave alone, and which the launch function does not pass on."""

    def change(kernel: ir.Function) -> ir.Function:
        used = names_used(kernel)
        parameters = tuple(
            each if each.name.id in used else replace(each, name=ir.Name(each.name.id, ir.Static()))
            for each in kernel.parameters
        )
        return replace(kernel, parameters=parameters)

    return walk.map_kernels(program, change)


def names_used(kernel: ir.Function) -> set[str]:
    assert kernel.launch
    return walk.names((kernel.body, tuple(value for _, value in kernel.launch.hints)))
