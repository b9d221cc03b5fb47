"""Lets loops fetch the operands of their products ahead, and says where bulk copies may do it."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.tilelang.bulk_boxes import HostValues, layout_of
from translate.compiler.passes.tilelang.placement import STAGED, restaged
from translate.compiler.passes.tilelang.pointers import takes_pointers

STAGES = buffers.Given("#stages", ir.Number("int"))
BY_TMA = buffers.Given("#by_tma", ir.Number("bool"))  # whether bulk copies move the boxes that they can
PIPELINE = Choice("pipeline", (True, False), default=True)
TMA = Choice("tma", (TIMED, False), default=TIMED)


def pipeline_loops(program: ir.Program, context: Context) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: _Pipeliner(kernel, context).kernel())


def _arrays(tree: Any) -> set[str]:
    return {root for op in walk.ops(tree, "at", "region") for root in walk.roots(op.args[0])}


def _allocated(body: ir.Block, op: str) -> set[str]:
    return walk.names(tuple(assign.target for assign in walk.find(body, ir.Assign) if buffers.is_op(assign.value, op)))


def _always_run(block: ir.Block) -> list[ir.Stmt]:
    """The statements that no run-time control flow surrounds."""
    result = []
    for statement in block:
        is_flag = isinstance(statement, ir.If) and static.is_static(statement.condition)
        result += _always_run(sum(walk.blocks(statement), ())) if is_flag else [statement]
    return result


class _Pipeliner:
    def __init__(self, kernel: ir.Function, context: Context) -> None:
        assert kernel.launch
        self.function = kernel
        self.launch = kernel.launch
        self.context = context
        self.shared = _allocated(kernel.body, "alloc_shared")
        self.variables = _allocated(kernel.body, "alloc_var")
        self.host_values = HostValues(kernel)
        products = walk.ops(kernel.body, *buffers.PRODUCTS)
        self.operands = walk.names(tuple(op.args[:2] for op in products)) & self.shared

    def kernel(self) -> ir.Function:
        body = walk.map_statements(self.function.body, lambda statement: [self._mark(statement)])
        if body != self.function.body and not self.context.choose(PIPELINE, self.function.name):
            body = self.function.body
        loops = [loop for loop in walk.find(body, ir.For) if loop.stages]
        # Bulk copies come with warps of their own, which TileLang splits off from plain control flow alone.
        is_plain = not (self.variables or walk.find(body, ir.While) or walk.ops_with(body, "barrier", "print"))
        is_plain = is_plain and not walk.ops(body, "exit")
        has_bulk = is_plain and len(loops) == 1 and all(map(self._may_be_bulk, self._fetches(loops[0].body)))
        has_bulk = has_bulk and not self._computes_operand(loops[0].body)
        has_bulk = has_bulk and not any(copy.option("staged") for copy in walk.ops(loops[0].body, "copy"))
        has_bulk = has_bulk and self.context.choose(TMA, self.function.name) == TIMED
        bulk: set[str] = set()
        ahead = self._boxes_ahead(body) if takes_pointers(self.function) else []

        def restrict(statement: ir.Stmt) -> list[ir.Stmt]:
            if not (copy := buffers.step_of(statement, "copy")):
                return [statement]
            is_bulk = has_bulk and self._may_be_bulk(statement)
            if is_bulk:
                bulk.update(_arrays(copy))
            may_be_bulk = has_bulk or buffers.is_op(copy.args[1], "region")  # TileLang stores so on its own
            is_barred = may_be_bulk and not is_bulk and _arrays(copy) and walk.names(copy) & self.shared
            if layout_of(copy):  # its helper bars bulk copies unless it is told otherwise
                is_staged = copy.option("staged") and not walk.names(copy.args) & self.shared
                is_chosen = statement in ahead or (is_bulk and takes_pointers(self.function))
                options = {"bulk": BY_TMA if is_chosen else is_bulk, "staged": STAGED if is_staged else None}
                plain = buffers.step("copy", *copy.args, may_start_before=copy.option("may_start_before"), **options)
            else:
                plain = buffers.step("copy", *copy.args, disable_tma=bool(is_barred))
            return [replace(plain, location=statement.location, comment=statement.comment)]

        body = walk.map_statements(body, restrict)
        plan = buffers.FactoryLaunch(
            **vars(self.launch), bulk=tuple(name for name in self.launch.arrays if name in bulk)
        )
        return replace(self.function, body=body, launch=plan)

    def _boxes_ahead(self, body: ir.Block) -> list[ir.Stmt]:
        """The copies that bulk copies may make with no warps of their own. `load_box` sees whether they can."""
        loops = walk.find(body, ir.For)
        inner = [each for loop in loops for each in walk.find(loop.body, ir.For)]
        steps = (each for loop in loops if loop.stages and loop not in inner for each in _always_run(loop.body))
        copies = [(each, copy) for each in steps if (copy := buffers.step_of(each, "copy"))]
        loads = [(each, copy) for each, copy in copies if layout_of(copy) and buffers.is_buffer(copy.args[1])]
        ahead = [each for each, copy in loads if copy.option("staged") or walk.names(copy.args[1]) & self.shared]
        return ahead if ahead and self.context.choose(TMA, self.function.name) == TIMED else []

    def _fetches(self, body: ir.Block) -> list[ir.Stmt]:
        """The steps that go from an array to shared memory."""
        steps = (s for s in walk.statements(body) if isinstance(s, buffers.Parallel) or buffers.step_of(s, "copy"))
        return [step for step in steps if _arrays(step) and buffers.writes((step,)) & self.shared]

    def _computes_operand(self, body: ir.Block) -> bool:
        """Whether an operand is computed from a fragment just loaded, which each fetching thread would hold whole."""
        steps = list(walk.statements(body))
        loads = tuple(step for step in steps if buffers.step_of(step, "copy") and _arrays(step))
        loaded = buffers.writes(loads) - self.shared
        loops = ((each,) for each in steps if isinstance(each, buffers.Parallel))
        return any(buffers.writes(loop) & self.operands and buffers.reads(loop) & loaded for loop in loops)

    def _may_be_bulk(self, statement: ir.Stmt) -> bool:
        copy = buffers.step_of(statement, "copy")
        if not (copy and walk.names(copy.args[1]) <= self.operands):
            return False
        layout = layout_of(copy)
        if not (self.host_values.describe(layout) if layout else copy.option("aligned")):
            return False
        return _arrays(copy) <= set(self.launch.arrays) - set(self.launch.writes)

    def _mark(self, loop: ir.Stmt) -> ir.Stmt:
        if not isinstance(loop, ir.For) or isinstance(loop, buffers.Parallel) or static.is_static(loop.counter):
            return loop
        if not self._may_fetch_ahead(loop):
            return loop
        plain = _always_run(loop.body)
        # A box that goes to a fragment can wait in shared memory.
        boxes = [each for each in plain if self._fills_fragment(each) and self._is_free([each], loop)]
        fetches = self._fetches(loop.body)
        feeds_product = buffers.writes(tuple(fetches)) & self.operands or (boxes and self._multiplies(loop))
        if not feeds_product or not all(step in plain for step in fetches) or not self._is_free(fetches, loop):
            return loop

        def restage(statement: ir.Stmt) -> list[ir.Stmt]:
            """Any other box must not run ahead."""
            return [restaged(statement, statement in boxes) if self._fills_fragment(statement) else statement]

        return replace(loop, body=walk.map_statements(loop.body, restage), stages=STAGES)

    def _may_fetch_ahead(self, loop: ir.For) -> bool:
        inner = [each for each in walk.find(loop.body, ir.For) if not isinstance(each, buffers.Parallel)]
        barriers = [op for op in walk.ops_with(loop.body, "barrier") if op.name != "added_barrier"]
        return not (inner or barriers or walk.find(loop.body, ir.While))

    def _multiplies(self, loop: ir.For) -> bool:
        return bool(walk.ops(loop.body, *buffers.PRODUCTS))

    def _fills_fragment(self, statement: ir.Stmt) -> bool:
        copy = buffers.step_of(statement, "copy")
        is_load = copy and layout_of(copy) and buffers.is_buffer(copy.args[1])
        return bool(is_load) and not buffers.writes((statement,)) & self.shared

    def _is_free(self, fetches: list[ir.Stmt], loop: ir.For) -> bool:
        """What is fetched ahead cannot depend on this iteration, or on what the kernel writes."""
        needed = buffers.reads(tuple(fetches))
        for statement in reversed(list(walk.statements(loop.body))):
            if buffers.writes((statement,)) & needed and statement not in fetches:
                needed |= buffers.reads((walk.header(statement) if isinstance(statement, ir.If) else statement,))
        changed = buffers.writes(loop.body) & needed
        on_chip = self.variables | {name.id for name in buffers.buffers_in(loop)}
        return not changed & on_chip and not _arrays(tuple(fetches)) & set(self.launch.writes)
