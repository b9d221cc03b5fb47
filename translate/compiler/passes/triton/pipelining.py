"""Lets loops prefetch in kernels with no matrix product, where the compiler would not on its own.

A kernel with few blocks has little to hide memory latency with, so its loads must run ahead. The launcher times it.
It chooses the stages of every loop, so a count that the source fixed is only its first guess.
"""

from dataclasses import replace

from translate.compiler.ir import build, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.launch import with_knob
from translate.compiler.passes.waves import grid_stride_loops

_STAGES = ir.Name("num_stages", ir.Number("int"))  # the launcher's name for it


def pipeline_loops(program: ir.Program) -> ir.Program:
    program = walk.rewrite_program(program, lambda node: replace(node, stages=None) if type(node) is ir.For else node)
    return ir.Program(tuple(_pipeline(f) if f.launch and not f.launch.dot else f for f in program.functions))


def _pipeline(kernel: ir.Function) -> ir.Function:
    assert kernel.launch
    written = set(kernel.launch.writes)

    def mark(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For) or not isinstance(loop.counter.type, ir.Tile):
            return [loop]
        loads = walk.find(loop.body, ir.Load)
        is_flat = not any(isinstance(s, ir.For | ir.While | ir.Break | ir.Return) for s in walk.statements(loop.body))
        # A load that runs ahead would miss a store to its array.
        is_free = not walk.ops(loop.body, "barrier") and not walk.find(loop.body, ir.Atomic)
        is_free &= not (walk.has_effects(loop.body) and any(walk.roots(load.access.array) & written for load in loads))
        return [replace(loop, stages=_STAGES) if is_flat and is_free and any(map(build.shape_of, loads)) else loop]

    body = walk.map_statements(kernel.body, mark)
    if body == kernel.body or _STAGES.id in Namer.of(kernel).taken:
        hints = tuple(hint for hint in kernel.launch.hints if hint[0] != "stages")
        return replace(kernel, launch=replace(kernel.launch, hints=hints))
    return with_knob(replace(kernel, body=body), _STAGES, (3, 1) if grid_stride_loops(kernel) else (1, 3))
