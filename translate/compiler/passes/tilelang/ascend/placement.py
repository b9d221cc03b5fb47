"""Decides which buffers lie in the Unified Buffer, and which in the registers of one vector region."""

from collections import Counter
from dataclasses import replace

from translate.compiler.ir import buffers, build, cores, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.ascend import steps
from translate.compiler.passes.tilelang.cleaning import whole_buffer


def declare_buffers(program: ir.Program) -> ir.Program:
    """For now a fragment is any buffer that is read only along the axes of loops, so that those loops may be fused."""

    def declare(function: ir.Function) -> ir.Block:
        declared = buffers.writes(tuple(filter(buffers.is_allocation, function.body)))
        moved_about = walk.names(tuple(op.args[0] for op in walk.ops(function.body, "at") if not _follows_lanes(op)))
        new = [buffer for buffer in buffers.buffers_in(function.body) if buffer.id not in declared]
        kinds = ["alloc_shared" if buffer.id in moved_about else "alloc_fragment" for buffer in new]
        return (*map(steps.allocation, new, kinds), *function.body)

    return walk.map_bodies(program, declare)


def _follows_lanes(element: ir.Op) -> bool:
    lanes = buffers.lanes(8)
    indices = [index.args[0] if buffers.is_op(index, "wrapped") else index for index in element.args[1:]]  # type: ignore[attr-defined]
    return indices == [lane for lane in lanes if lane in indices]


def keep_in_registers(program: ir.Program) -> ir.Program:
    """A fragment stays one if a single region has it, and visits it whole. No two layouts can then conflict."""

    def place(function: ir.Function) -> ir.Block:
        uses = walk.mentions(tuple(each for each in function.body if not buffers.is_allocation(each)))
        regions = walk.find(function.body, cores.VectorRegion)
        local = {name for region in regions for name, count in _whole_visits(region).items() if count == uses[name]}

        def allocate(statement: ir.Stmt) -> ir.Stmt:
            match statement:
                case ir.Assign(ir.Name() as buffer, ir.Op("alloc_fragment") as made) if buffer.id not in local:
                    return replace(statement, value=replace(made, name="alloc_shared"))
            return statement

        return tuple(map(allocate, function.body))

    return walk.map_bodies(program, place)


def _whole_visits(region: cores.VectorRegion) -> Counter[str]:
    visited: list[ir.Expr | None] = []
    for statement in walk.statements(region.then):
        # Threads that hold the same element would each repeat an atomic.
        if isinstance(statement, buffers.Parallel) and not walk.ops_with(statement, "atomic"):
            visited += [whole_buffer(element, statement) for element in walk.ops(statement, "at")]
        elif step := buffers.step_of(statement, "copy", "fill", "clear"):
            visited += filter(buffers.is_buffer, step.args)
        elif step := buffers.step_of(statement, "reduce_into"):
            visited.append(step.args[0])
    return walk.mentions(tuple(each for each in visited if each and static.squeezed(build.shape_of(each))))
