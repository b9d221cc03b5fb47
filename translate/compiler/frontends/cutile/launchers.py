"""When each launcher reads the values that its kernel takes from the host."""

import re

import libcst as cst

from translate.compiler.frontends.python.evaluator.frame import Uses
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import HostReads


def for_launchers(program: ir.Program, resolver: Resolver, uses: dict[str, Uses]) -> dict[str, HostReads]:
    """What each kernel's launcher reads, by the kernel's origin."""

    def is_shared(source: SourceFile, helper: cst.CSTNode | None, kernel: ir.Function) -> bool:
        """Whether another kernel may compile the helper first."""
        others = (each for origin, each in uses.items() if origin != kernel.origin)
        is_used = any((source, helper) in readers for each in others for readers in each.readers.values())
        return helper is not None and (source is not resolver.main or is_used or uses[kernel.origin].is_nested)

    def text_for(captured: str, kernel: ir.Function) -> str:
        readers = uses[kernel.origin].readers.get(captured, set())
        shared = [(source, helper) for source, helper in readers if is_shared(source, helper, kernel)]
        name = uses[kernel.origin].labels.get(captured)
        keys = sorted(
            f'"{resolver.name_of(source)}.{helper.name.value}: {name}"' for source, helper in shared if helper
        )
        own = ["None"] if len(shared) < len(readers) else []
        text = captured if uses[kernel.origin].is_nested else re.sub(r'^globals\(\)\["(\w+)"\]', r"\1", captured)
        return f"{use('first_seen')}({', '.join([text, *keys, *own])})" if shared else text

    found = {}
    for kernel in program.kernels:
        own = uses[kernel.origin]
        texts = {p.captured: text_for(p.captured, kernel) for p in kernel.parameters if p.captured}
        found[kernel.origin] = HostReads(texts, own.assumed, own.early, own.attributes, own.settings)
    return found
