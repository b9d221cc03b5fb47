"""Ascend's launch and its vector regions. A cube has two vector cores, each with its own Unified Buffer."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence

from tilelang import tvm

from translate.simulators.machine import sampled_blocks
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang.ascend import arithmetic, transfers
from translate.simulators.tilelang.expressions import expression
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, fixed, kind_of, nodes_in
from translate.simulators.tilelang.state import Storage, Threads
from translate.simulators.tilelang.statements import statement

REGIONS = ("SIMT_VF", "SIMD_VF")
_MOST_CORES = 65535  # in one launch
_HINTS = ("ascend_set_mmad_direction", "ascend_pipe_barrier", "conflict_hint")
_BOUND, _PARALLEL = 4, 1  # kinds of loop


def _nothing(threads: Threads) -> None:
    pass


def _tag(node: Node) -> str:
    return str(node.thread_binding.thread_tag) if kind_of(node) == "For" and int(node.kind) == _BOUND else ""


class Chip:
    """Reads the dialect's own statements. `grid` has the arguments that count a kernel's blocks, if any do."""

    def __init__(self, grid: Sequence[Node]) -> None:
        self._grid = grid
        self._block_loop: Node = None
        self._turn = 0  # of that loop, which the running block is
        self._vector_cores = 1
        self._sid: Node = None  # the variable that tells them apart
        self._running = 0  # the one that runs now
        self._in_task = self._in_region = False
        self._twins: weakref.WeakKeyDictionary[Storage, Storage] = weakref.WeakKeyDictionary()

    def statement(self, scope: Scope, node: Node) -> Step | None:
        kind = kind_of(node)
        if _tag(node) == "blockIdx.x":
            return self._launch(scope, node)
        if kind == "For" and self._block_loop is not None and node.same_as(self._block_loop):
            return self._one_turn(scope, node)
        if kind == "For" and int(node.kind) == _PARALLEL and not self._in_region:
            raise Unreadable("on Ascend, T.Parallel has to stand in a vector region")
        if kind == "SBlock":
            return self._region(scope, node)
        if kind == "AttrStmt" and node.attr_key == "thread_extent" and self._in_region:
            return statement(scope, node.body)
        if kind == "Evaluate" and kind_of(node.value) == "Call":
            return self._call(scope, node.value)
        if self._vector_cores > 1 and not self._in_task and kind in ("Bind", "BufferStore"):
            loads = [each for each in nodes_in(node) if kind_of(each) in ("BufferLoad", "BufferStore")]
            if any(each.buffer.scope() == transfers.UNIFIED for each in loads):
                raise Unreadable("a scalar that differs between the two vector cores is not simulated")
        return None

    def _call(self, scope: Scope, call: Node) -> Step | None:
        name = call_name(call)
        if name in ("ascend_copy", "copy"):
            return self._task(scope, call, lambda: transfers.copy(scope, call, Value(lambda threads: self._running)))
        if name == "gemm":
            return transfers.product(scope, call)
        if name == "reduce":
            return arithmetic.reduction(scope, call)
        if name in _HINTS or (name == "ascend_set_hf32_mode" and not int(call.args[0])):
            return _nothing
        return None

    def _region(self, scope: Scope, block: Node) -> Step:
        if block.name_hint not in REGIONS or self._in_region:
            raise Unreadable(f"the block `{block.name_hint}` is not simulated here")
        self._in_region = True
        body = self._task(scope, block, lambda: statement(scope, tvm.tirx.SBlockRealize([], True, block)))
        self._in_region = False

        def run(threads: Threads) -> None:
            threads.who.phase += 1  # its threads start and end together
            body(threads)
            threads.who.phase += 1

        return run

    def _task(self, scope: Scope, node: Node, read: Callable[[], Step]) -> Step:
        """Each vector core runs a region, or a transfer of its own buffer's."""
        buffers = {each.buffer for each in nodes_in(node) if kind_of(each) in ("BufferLoad", "BufferStore")}
        unified = {hash(each.data) for each in buffers if each.scope() == transfers.UNIFIED}
        if self._in_task or self._vector_cores == 1 or not (unified or self._in_region):
            return read()
        unified &= scope.declared.keys()  # not those that it allocates itself
        self._in_task = True
        if self._sid is not None:
            scope.variables[hash(self._sid)] = Value(lambda threads: self._running)
        step = read()
        scope.variables.pop(hash(self._sid), None)
        self._in_task = False

        def run(threads: Threads) -> None:
            step(threads)
            with self._on_second_core(threads, unified):
                step(threads)

        return run

    @contextlib.contextmanager
    def _on_second_core(self, threads: Threads, unified: set[int]) -> Iterator[None]:
        firsts = {key: threads.on_chip[key] for key in unified}
        for key, first in firsts.items():
            if first not in self._twins:
                self._twins[first] = Storage(threads, first.name, first.element, first.data.size)
            threads.on_chip[key] = self._twins[first]
        self._running = 1
        try:
            yield
        finally:
            self._running = 0
            threads.on_chip |= firsts

    def _one_turn(self, scope: Scope, loop: Node) -> Step:
        count = expression(scope, loop.extent)
        scope.analyzer.bind(loop.loop_var, tvm.ir.Range.from_min_extent(loop.min, loop.extent))
        key = scope.define(loop.loop_var)
        body = statement(scope, loop.body)

        def run(threads: Threads) -> None:
            if self._turn < count.run(threads):
                threads.values[key] = self._turn
                body(threads)

        return run

    def _launch(self, scope: Scope, node: Node) -> Step:
        count, key = expression(scope, node.extent), scope.define(node.loop_var)
        scope.analyzer.bind(node.loop_var, tvm.ir.Range.from_min_extent(node.min, node.extent))
        inner = node.body
        has_cube = any(kind_of(each) == "Call" and call_name(each) == "gemm" for each in nodes_in(inner))
        self._vector_cores, self._sid = 1 + has_cube, None
        if _tag(inner) == "cthread":
            self._vector_cores, self._sid = int(inner.extent), inner.loop_var
            if self._vector_cores == 1:
                scope.variables[hash(self._sid)] = fixed(0)
            inner = inner.body
        self._block_loop = _only_loop(inner) if self._grid else None
        sizes = [expression(scope, each) for each in self._grid] if self._block_loop is not None else []
        scope.in_kernel = True
        body = statement(scope, inner)
        scope.in_kernel = False
        scope.layouts = {}

        def on_core(threads: Threads, core: int, turn: int) -> None:
            threads.values[key], self._turn = core, turn
            try:
                body(threads)
            finally:
                threads.mask, threads.left, threads.broken = True, False, False

        def run(threads: Threads) -> None:
            cores = int(count.run(threads))
            if not 0 <= cores <= _MOST_CORES:
                raise Fault(f"Ascend cannot launch {cores} cores")
            x, y, z = [int(size.run(threads)) for size in sizes] or (cores, 1, 1)
            blocks = sampled_blocks((x, y, z), threads.most_blocks)
            if sizes and blocks:
                blocks.append((0, 0, z))  # the one after the last, for which no core may take a turn

            def block() -> None:
                at_x, at_y, at_z = threads.block
                turn, core = divmod(at_x + x * (at_y + y * at_z), cores)
                on_core(threads, core, turn)

            threads.grids.append((x, y, z))
            threads.run_blocks((x, y, z), blocks[::-1] if threads.backwards else blocks, block)
            threads.memory.end_launch()

        return run


def _only_loop(node: Node) -> Node:
    """The loop that does all of a kernel's work. None where TileLang has found that there is none to do."""
    while kind_of(node) != "For":
        if kind_of(node) == "SeqStmt" and all(map(_declares, list(node.seq)[:-1])):
            node = node.seq[-1]
        elif kind_of(node) in ("SBlockRealize", "AttrStmt"):
            node = node.block.body if kind_of(node) == "SBlockRealize" else node.body
        else:
            return None
    return node


def _declares(node: Node) -> bool:
    if kind_of(node) == "Evaluate":
        return kind_of(node.value) != "Call" or call_name(node.value) == "assume"
    return kind_of(node) == "Bind"
