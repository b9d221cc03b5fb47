"""What each launcher reads from the code around it.

cuTile keeps a helper's globals from the first kernel that compiles it, so launchers that share a helper share those.
"""

import re

import libcst as cst

from translate.compiler.frontends.python.evaluator.context import Context
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import HostReads


def host_reads(program: ir.Program, context: Context) -> dict[str, HostReads]:
    """By the origin of each kernel."""
    found = {}
    for kernel in program.kernels:
        uses = context.uses[kernel.origin]
        captured = [parameter.captured for parameter in kernel.parameters if parameter.captured]
        texts = {text: _launcher_text(context, kernel.origin, text) for text in captured}
        found[kernel.origin] = HostReads(texts, uses.assumed, uses.early, uses.attributes, uses.settings)
    return found


def _launcher_text(context: Context, origin: str, captured: str) -> str:
    uses = context.uses[origin]
    text = captured
    if not uses.is_nested:  # no function around the kernel hides the global
        text = re.sub(r'^globals\(\)\["(\w+)"\]', r"\1", text)
    readers = uses.readers.get(captured, set())
    keys = sorted(
        f'"{context.resolver.name_of(source)}.{helper.name.value}: {uses.labels[captured]}"'
        for source, helper in readers
        if helper and _is_shared(context, origin, source, helper)
    )
    if not keys:
        return text
    if len(keys) < len(readers):  # it is also read by code that is the kernel's alone
        keys.append("None")
    return f"{use('first_seen')}({', '.join([text, *keys])})"


def _is_shared(context: Context, origin: str, source: SourceFile, helper: cst.FunctionDef) -> bool:
    """Whether another kernel may compile the helper first."""
    if source is not context.source or context.uses[origin].is_nested:
        return True
    others = (uses for other, uses in context.uses.items() if other != origin)
    return any((source, helper) in readers for uses in others for readers in uses.readers.values())
