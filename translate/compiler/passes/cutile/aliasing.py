"""Keeps a kernel's accesses in order where its caller passes one tensor twice.

cuTile takes any two arrays to lie apart, and may reorder their accesses. So the launcher finds the arrays that share
memory with a written one, and the kernel remakes each from a pointer that cuTile cannot tell from that one's.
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
    firsts = ir.Name(Namer.of(kernel).fresh("ALIASES"), ir.Static())
    parameter = ir.Parameter(firsts, computed=f"{host_code.use('aliases')}({', '.join(lists)})")
    names = static.pack(each.name for each in (*written, *others))
    remake = ir.Assign(names, build.op("with_aliases", (names, firsts), names.type))
    is_given = build.negate(build.op("is_none", (firsts,), ir.Number("bool")))
    prologue = ir.If(is_given, (remake,), comment="# some of them share memory")
    return replace(kernel, parameters=(*kernel.parameters, parameter), body=(prologue, *kernel.body))
