"""Lets a persistent loop prefetch. It has few blocks to hide memory latency with, so its loads must run ahead."""

from dataclasses import replace

from translate.ir import build, walk
from translate.ir import nodes as ir
from translate.ir.naming import Namer


def pipeline_persistent_loops(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(_pipeline(f) if f.launch and not f.launch.dot else f for f in program.functions))


def _pipeline(kernel: ir.Function) -> ir.Function:
    assert kernel.launch
    launch, stages = kernel.launch, ir.Name(Namer.of(kernel).fresh("NUM_STAGES"), ir.Number("int"))
    assignments = walk.find(kernel.body, ir.Assign)
    grid_sizes = {name.id for each in assignments if walk.ops(each.value, "num_blocks") for name in walk.targets(each)}

    def mark(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For) or not (
            walk.ops(loop.step, "num_blocks") or walk.names(loop.step) & grid_sizes
        ):
            return [loop]
        loads = walk.find(loop.body, ir.Load)
        is_flat = not any(isinstance(s, ir.For | ir.While | ir.Break | ir.Return) for s in walk.statements(loop.body))
        # A load that runs ahead would miss a store to its array.
        is_free = not walk.ops(loop.body, "barrier") and not walk.find(loop.body, ir.Atomic)
        is_free &= not any(walk.roots(load.access.array) & set(launch.writes) for load in loads)
        return [replace(loop, stages=stages) if is_flat and is_free and any(map(build.shape_of, loads)) else loop]

    body = walk.map_statements(kernel.body, mark)
    if body == kernel.body:
        return kernel
    return walk.with_parameters(replace(kernel, body=body, launch=replace(launch, stages=stages.id)), [stages])
