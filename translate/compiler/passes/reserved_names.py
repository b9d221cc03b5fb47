"""Renames the variables whose names mean something to the target."""

from collections.abc import Collection

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import renaming, walk
from translate.compiler.ir.naming import Namer
from translate.core.resources import rules


def rename_reserved(program: ir.Program, for_parameters: Collection[str], for_all: Collection[str] = ()) -> ir.Program:
    """It has to come before a launch is planned, since a plan names arrays."""

    def rename(kernel: ir.Function) -> ir.Function:
        namer = Namer.of(kernel)
        clashes = {each.name.id for each in kernel.parameters}.intersection(for_parameters)
        clashes |= namer.taken.intersection(for_all)
        names = {name: namer.fresh(f"{name}_") for name in sorted(clashes)}
        return renaming.renamed(kernel, names) if names else kernel

    return walk.map_kernels(program, rename)


def rename_imported(program: ir.Program, target: str) -> ir.Program:
    """Leaves `tl`, `T` and their like to the imports. Kernels and helpers take their arguments by position."""
    imported = rules(f"to_{target}")["imports"]

    def rename(function: ir.Function) -> ir.Function:
        namer = Namer.of(function)
        arrays = {each.name.id for each in function.parameters if isinstance(each.name.type, ir.Array)}
        clashes = [name for name in renaming.variables(function) if name in imported]
        names = {name: namer.fresh(f"{name}_array" if name in arrays else f"{name}_") for name in clashes}
        return renaming.renamed(function, names) if names else function

    return ir.Program(tuple(map(rename, program.functions)))
