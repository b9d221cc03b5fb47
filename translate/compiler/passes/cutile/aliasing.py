"""Keeps a kernel's accesses in order where its caller passes one tensor twice.

cuTile takes any two arrays to lie apart, and may reorder their accesses. It assumes nothing of an array that is made
from a pointer. So the launcher finds the written arrays that share memory with another, and the kernel remakes those.
"""

from dataclasses import replace

from translate.compiler.ir import build, host_code, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer


def allow_aliases(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, _allow)


def _allow(kernel: ir.Function) -> ir.Function:
    assert kernel.launch
    used = walk.names(kernel.body)
    arrays = [each for each in kernel.parameters if each.may_alias and each.name.id in used]
    written = [each for each in arrays if each.name.id in kernel.launch.writes]
    if not written or len(arrays) < 2:
        return kernel
    others = [each for each in arrays if each not in written]
    lists = (f"[{', '.join(each.known_as for each in group)}]" for group in (written, others))
    aliased = ir.Name(Namer.of(kernel).fresh("ALIASED"), ir.Number("int"))
    parameter = ir.Parameter(aliased, computed=f"{host_code.use('aliased')}({', '.join(lists)})")
    prologue = tuple(
        ir.Assign(each.name, build.op("remade_if_aliased", (each.name, aliased, static.const(bit)), each.name.type))
        for bit, each in enumerate(written)
    )
    return replace(kernel, parameters=(*kernel.parameters, parameter), body=(*prologue, *kernel.body))
