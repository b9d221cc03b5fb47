"""Lets loops prefetch in kernels with no matrix product, where the compiler would not on its own.

A kernel with few blocks has little to hide memory latency with, so its loads must run ahead. The launcher times it.
It chooses the stages of every loop, so a count that the source fixed is only its first guess.
"""

from dataclasses import replace

from translate.compiler.ir import build, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.launch import with_knob
from translate.compiler.passes.waves import grid_stride_loops

_STAGES = ir.Name("num_stages", ir.Number("int"))  # the launcher's name for it
STAGES = Choice("stages", (TIMED, 1, 2, 3, 4), default=TIMED)


def pipeline_loops(program: ir.Program, context: Context) -> ir.Program:
    program = walk.map_all_statements(program, _without_stages)
    return walk.map_kernels(program, lambda kernel: _pipeline(kernel, context))


def _without_stages(statement: ir.Stmt) -> list[ir.Stmt]:
    return [replace(statement, stages=None) if isinstance(statement, ir.For) else statement]


def _pipeline(kernel: ir.Function, context: Context) -> ir.Function:
    assert kernel.launch
    if kernel.launch.dot:
        return kernel
    written = set(kernel.launch.writes)

    def mark(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For) or not isinstance(loop.counter.type, ir.Tile):
            return [loop]
        loads = walk.find(loop.body, ir.Load)
        is_flat = not any(isinstance(s, ir.For | ir.While | ir.Break | ir.Return) for s in walk.statements(loop.body))
        # A load that runs ahead would miss a store to its array.
        is_free = not walk.ops_with(loop.body, "barrier") and not walk.find(loop.body, ir.Atomic)
        reads_written = any(walk.roots(load.access.array) & written for load in loads)
        is_free = is_free and not (walk.has_effects(loop.body) and reads_written)
        loads_tiles = any(map(build.shape_of, loads))
        return [replace(loop, stages=_STAGES) if is_flat and is_free and loads_tiles else loop]

    body = walk.map_statements(kernel.body, mark)
    if body == kernel.body or _STAGES.id in Namer.of(kernel).taken:
        hints = tuple(hint for hint in kernel.launch.hints if hint[0] != "stages")
        return replace(kernel, launch=replace(kernel.launch, hints=hints))
    stages = context.choose(STAGES, kernel.name)
    candidates = (3, 1) if grid_stride_loops(kernel) else (1, 3)
    return with_knob(replace(kernel, body=body), _STAGES, candidates if stages == TIMED else (stages,))
