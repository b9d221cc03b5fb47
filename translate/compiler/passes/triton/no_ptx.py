"""On other cards, takes the ordinary form of each op whose approximate or flushing one is NVIDIA's instruction."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.schedule import Context
from translate.compiler.passes.flushing import spell_out_flushing
from translate.core.resources import rules


def avoid_ptx(program: ir.Program, context: Context) -> ir.Program:
    if context.card.is_nvidia:
        return program

    def ordinary(node: Any) -> Any:
        if isinstance(node, ir.Op) and node.option("approximate") and _has_ptx_form(node.name):
            return replace(node, options=tuple(each for each in node.options if each[0] != "approximate"))
        return node

    return walk.rewrite_program(spell_out_flushing(program), ordinary)


def _has_ptx_form(name: str) -> bool:
    return name == "exp2" or "approximate" in rules("ops")[name].get("triton", {})
