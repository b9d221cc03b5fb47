"""Decides which copies between arrays and buffers go by DMA, and lets loops overlap them with their work.

DMA cannot convert, nor start before an array. Nothing says that it sees at once what the vector unit's threads store,
or they what it stores. So an array that a block may meet twice is left to those threads alone.
"""

from dataclasses import replace

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Context
from translate.compiler.passes.tilelang.ascend import steps
from translate.compiler.passes.tilelang.pipelining import PIPELINE, STAGES


def revisited(kernel: ir.Function) -> set[str]:
    """The arrays of which a block may read or overwrite what it has written."""
    if not kernel.launch:
        return set()
    return set(kernel.launch.writes if walk.ops_with(kernel.body, "barrier") else kernel.launch.updates)


def arrays_in(tree: object) -> set[str]:
    return {root for op in walk.ops(tree, "at", "region") for root in walk.roots(op.args[0])}


def use_transfers(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: walk.map_statements(function.body, _Chooser(function).statement))


class _Chooser:
    def __init__(self, function: ir.Function) -> None:
        self.names = steps.Names("dma")
        self.revisited = revisited(function)

    def statement(self, statement: ir.Stmt) -> list[ir.Stmt]:
        copy = buffers.step_of(statement, "copy")
        result = steps.in_place_of(statement, *self._copy(copy)) if copy and arrays_in(copy) else [statement]
        if isinstance(result[0], buffers.Parallel) and arrays_in(result[0]) & self.revisited:
            result.append(buffers.step("barrier"))  # two loops over one box may give an element to different threads
        return result

    def _copy(self, copy: ir.Op) -> list[ir.Stmt]:
        source, target = copy.args
        is_load = buffers.is_op(source, "region")
        region, tile = (source, target) if is_load else (target, source)
        assert isinstance(region, ir.Op)
        dtype = dtypes.of(region.args[0])
        if copy.option("may_start_before") or arrays_in(region) & self.revisited:
            place = _element_of(region)
            if is_load:
                return [steps.for_each(tile, build.cast(place, dtypes.of(tile)))]
            return [buffers.parallel(build.shape_of(tile), [ir.Assign(place, build.cast(steps.element(tile), dtype))])]
        if dtypes.equal(dtype, dtypes.of(tile)) and is_load:
            return [buffers.step("dma_load", region, tile, may_miss=copy.option("may_miss") or _is_split(tile))]
        if dtypes.equal(dtype, dtypes.of(tile)):
            return [buffers.step("dma_store", tile, region)]
        staged = self.names.like(tile, "_in" if is_load else "_out", dtype)
        if is_load:
            return [buffers.step("dma_load", region, staged), _conversion(staged, tile)]
        return [_conversion(tile, staged), buffers.step("dma_store", staged, region)]


def _is_split(tile: ir.Expr) -> ir.Expr | None:
    """Whether it is one of several parts of a box, of which only the first has to start inside the array."""
    names = walk.find(tuple(map(static.resolve, build.shape_of(tile))), ir.Name)
    return next((static.integer("gt", name, static.ONE) for name in names if name.id == "PARTS"), None)


def _conversion(source: ir.Expr, target: ir.Expr) -> ir.Stmt:
    return steps.for_each(target, build.cast(steps.element(source), dtypes.of(target)))


def _element_of(region: ir.Op) -> ir.Op:
    lanes = iter(buffers.lanes(len(region.args)))
    indices = [
        build.index("add", item.args[0], next(lanes)) if isinstance(item, ir.Op) and item.name == "span" else item
        for item in region.args[1:]
    ]
    return buffers.at(region.args[0], indices)


def overlap_transfers(program: ir.Program, context: Context) -> ir.Program:
    """TileLang's scheduler for Ascend keeps every dependence, so any loop may be pipelined."""

    def change(kernel: ir.Function) -> ir.Function:
        assert kernel.launch
        body = walk.map_statements(kernel.body, _pipelined)
        if body != kernel.body and not context.choose(PIPELINE, kernel.name):
            body = kernel.body
        return replace(kernel, body=body, launch=buffers.FactoryLaunch(**vars(kernel.launch)))

    return walk.map_kernels(program, change)


def _pipelined(loop: ir.Stmt) -> list[ir.Stmt]:
    """The innermost loops that load."""
    if not isinstance(loop, ir.For) or static.is_static(loop.counter) or not walk.ops(loop.body, *steps.LOADS):
        return [loop]
    if any(inner.stages for inner in walk.find(loop.body, ir.For)):
        return [loop]
    return [replace(loop, stages=STAGES)]
