"""Fits a kernel to the signature of its source, where the source's language can launch it with no launcher."""

import re
from dataclasses import replace

from translate.compiler.ir import build, renaming, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import HostReads, Signature
from translate.compiler.ir.naming import Namer

_IS_NONE = re.compile(r"(\w+) is None")


def as_its_source(kernel: ir.Function, signature: Signature, reads: HostReads) -> ir.Function | None:
    """It reads its globals and tests for None itself, under the source's names. None if it needs more of a launcher."""
    used = walk.names(kernel.body)
    own = [each for each in kernel.parameters if each.known_as in signature.names]
    added = [each for each in kernel.parameters if each not in own and each.name.id in used]
    globals_read = {each.name.id: reads.captured[each.captured] for each in added if each.captured}
    flags = {each.name: match[1] for each in added if (match := _IS_NONE.fullmatch(each.computed))}
    if len(globals_read) + len(flags) < len(added) or not all(map(str.isidentifier, globals_read.values())):
        return None
    if reads.assumed or reads.early or kernel.conditions or not all(map(_is_taken_as_passed, own)):
        return None
    wanted = {each.name.id: each.known_as for each in own} | globals_read
    taken = {*signature.names, *globals_read.values()}
    namer = Namer([*renaming.variables(kernel), *taken])
    clashes = {name: namer.fresh(f"{name}_") for name in renaming.variables(kernel) if name in taken}
    kernel = renaming.renamed(kernel, clashes | wanted)
    tests = (
        ir.Assign(
            replace(flag, id=clashes.get(flag.id, flag.id)),
            build.op("is_none", (ir.Name(name, ir.Static()),), flag.type),
        )
        for flag, name in flags.items()
    )
    return replace(kernel, body=(*tests, *kernel.body))


def _is_taken_as_passed(parameter: ir.Parameter) -> bool:
    return not (parameter.parts or parameter.taken_through or parameter.is_contiguous or parameter.is_aligned)
