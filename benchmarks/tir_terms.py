"""Reads TileLang's TIR as z3 terms. Accesses of global memory, loops and tile ops are steps.

A tile on the chip is a function from an index to a term, so only what reaches a step has to agree.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import z3
from terms import Step, Term, Trace, resized
from tilelang import tvm
from tir_values import Node, ValueReader, kind_of, sort_for

Content = Callable[[Sequence[Term]], Term]
_PARALLEL, _READS, _WRITES = 1, 1, 2
_BARRIER = "tvm_storage_sync"


@dataclass
class _Carried:
    """A tile that a loop writes. Its contents have to agree only if a later turn, or what follows, reads them."""

    buffer: Node
    states: list[tuple[Term, Content]]  # before the loop, and at the end of a turn
    is_read: bool = False


def trace_of(text: str) -> Trace:
    """Raises a LookupError for a form that is not modelled."""
    function, reader = tvm.ir.load_json(text), _Reader()
    buffers = [function.buffer_map[each] for each in function.params if each in function.buffer_map]
    sizes = [size for buffer in buffers for size in (*buffer.shape, *buffer.strides) if kind_of(size) == "Var"]
    for position, each in enumerate([*function.params, *sizes]):
        reader.values[each] = z3.Const(f"argument {position}", sort_for(each.dtype))
        reader.trace.integers += [reader.values[each]] if str(each.dtype) in ("int32", "int64") else []
    for buffer in buffers:
        reader.number_of(buffer.data)
    reader.step(str(function.attrs), z3.BoolVal(True), [])
    reader.statement(function.body, z3.BoolVal(True))
    reader.conclude()
    return reader.trace


def _is_global(buffer: Node) -> bool:
    return buffer.scope() == "global"


def _shape(buffer: Node) -> list[int]:
    return list(map(int, buffer.shape))


def _is_region(node: Node) -> bool:
    return kind_of(node) == "Call" and str(node.op.name).endswith(".region")


def _whole_tile(region: Node) -> Node | None:
    """The buffer on the chip that a region is all of."""
    if not _is_region(region) or _is_global(buffer := region.args[0].buffer):
        return None
    numbers = [getattr(each, "value", None) for each in (*region.args[0].indices, *list(region.args)[2:])]
    return buffer if numbers == [0] * len(buffer.shape) + _shape(buffer) else None


def _written_in(body: Node) -> list[Node]:
    found = {}

    def note(node: Node) -> None:
        access = node.args[0] if _is_region(node) and int(node.args[1]) & _WRITES else node
        if (access is not node or kind_of(node) == "BufferStore") and not _is_global(access.buffer):
            found[access.buffer.data] = access.buffer

    tvm.tirx.stmt_functor.post_order_visit(body, note)
    return list(found.values())


class _Reader(ValueReader):
    def __init__(self) -> None:
        super().__init__()
        self._tiles: dict[Node, tuple[Node, Content]] = {}  # by memory
        self._carried: list[_Carried] = []
        self._lanes: dict[Node, tuple[Term, int]] = {}  # the turns and extents of the parallel loops around
        self._version = 0  # of global memory
        self._loops = self._branches = 0  # around the statement, and the latter within the innermost loop
        self._barrier: Term = None  # the condition of one that nothing has followed

    def step(self, label: str, when: Term, operands: Sequence[Term], stored: Sequence[Term] = ()) -> None:
        self.trace.steps.append(Step(label, z3.And(when, self.is_running), operands, stored))
        self._version += not label.startswith("load")
        self._barrier = None

    def conclude(self) -> None:
        pending = dict(enumerate(self._carried))
        while (number := next((n for n, each in pending.items() if each.is_read), None)) is not None:
            carried = pending.pop(number)
            lane = self.trace.lane(_shape(carried.buffer), 64)
            self.trace.steps += [Step(f"carried {number}", when, [state(lane)]) for when, state in carried.states]

    def statement(self, node: Node, when: Term) -> None:
        match kind_of(node):
            case "SeqStmt":
                for each in node.seq:
                    self.statement(each, when)
            case "Bind":
                self.values[node.var] = self.value(node.value, when)
            case "SBlockRealize":
                self.step(f"block {node.block.annotations}", when, [self.value(node.predicate, when)])
                self.statement(node.block.body, when)
            case "AttrStmt":
                self.step(f"attribute {node.attr_key} {node.node}", when, [self.value(node.value, when)])
                self.statement(node.body, when)
            case "IfThenElse":
                self._branch(node, when)
            case "For":
                self._for(node, when)
            case "While":
                self._repeated(node, when, lambda: z3.And(when, self.value(node.condition, when) == 1))
            case "BufferStore" if _is_global(node.buffer):
                value, (name, place) = self.value(node.value, when), self._place(node, when)
                self.step(f"store {name}", when, place, [value])
            case "BufferStore":
                self._store_on_chip(node, when)
            case "Evaluate":
                self.value(node.value, when)
            case "DeclBuffer" | "AllocBuffer":
                pass  # each access names its buffer's shape
            case kind:
                raise LookupError(f"a {kind} is not modelled")

    def _branch(self, node: Node, when: Term) -> None:
        test = self.value(node.condition, when) == 1
        self._branches += 1
        for branch, way in (node.then_case, test), (node.else_case, z3.Not(test)):
            if branch is not None:
                self.statement(branch, z3.And(when, way))
        self._branches -= 1

    def _for(self, node: Node, when: Term) -> None:
        """It is read for any one turn."""
        if getattr(node, "step", None) is not None and int(node.step) != 1:
            raise LookupError("a loop's own step is not modelled")
        first, count = self.indices((node.min, node.extent), when)
        axis = "" if node.thread_binding is None else str(node.thread_binding.thread_tag)
        self.step(f"for {node.kind} {axis} {node.annotations}", when, [first, count])
        turn = z3.BitVec(f"turn of step {len(self.trace.steps)}", 64)
        inside = z3.And(when, turn >= 0, turn < count)
        self.trace.ranges += [(turn, 0, 2**31 - 2)] if str(node.extent.dtype) == "int32" else []
        self.values[node.loop_var] = resized(first + turn, sort_for(node.loop_var.dtype).size(), True)
        if axis.startswith("blockIdx"):
            self.statement(node.body, inside)
        elif int(node.kind) == _PARALLEL and int(node.min) == 0:
            self._lanes[node.loop_var] = turn, int(node.extent)
            self.statement(node.body, inside)
            del self._lanes[node.loop_var]
        else:
            self._repeated(node, when, lambda: inside)

    def _repeated(self, loop: Node, when: Term, enter: Callable[[], Term]) -> None:
        self.step("a loop", when, [])
        running = z3.And(when, self.is_running)
        tiles = [_Carried(each, [(running, self._content(each))]) for each in _written_in(loop.body)]
        self._carried += tiles
        for each in tiles:
            self._tiles[each.buffer.data] = each.buffer, self._unknown(each.buffer, each)
        branches, self._branches, self._loops = self._branches, 0, self._loops + 1
        inside = enter()
        self.statement(loop.body, inside)
        self._branches, self._loops = branches, self._loops - 1
        self.step("the end of a turn", inside, [])
        for each in tiles:
            each.states.append((z3.And(inside, self.is_running), self._content(each.buffer)))
            self._tiles[each.buffer.data] = each.buffer, each.states[0][1]
            self._overwrite(each.buffer, self._unknown(each.buffer, each), when)

    # Tiles on the chip

    def _unknown(self, buffer: Node, carried: _Carried | None = None) -> Content:
        """What the last step left in a tile."""
        name = f"tile {self.number_of(buffer.data)} after step {len(self.trace.steps)}"

        def content(index: Sequence[Term]) -> Term:
            if carried:
                carried.is_read = True
            return self.trace.unknown(name, sort_for(buffer.dtype), *index)

        return content

    def _content(self, buffer: Node) -> Content:
        if buffer.data not in self._tiles:
            self._tiles[buffer.data] = buffer, self._unknown(buffer)
        known, content = self._tiles[buffer.data]
        old, new = _shape(known), _shape(buffer)
        if str(known.dtype) != str(buffer.dtype) or math.prod(old) != math.prod(new):
            raise LookupError("a view with another dtype is not modelled")

        def reshaped(index: Sequence[Term]) -> Term:
            flat = sum(each * math.prod(new[axis + 1 :]) for axis, each in enumerate(index))
            return content([z3.URem(z3.UDiv(flat, math.prod(old[axis + 1 :])), n) for axis, n in enumerate(old)])

        return content if old == new else reshaped

    def _overwrite(self, buffer: Node, content: Content, when: Term) -> None:
        old = self._content(buffer)
        guarded = (lambda index: z3.If(when, content(index), old(index))) if self._branches else content
        self._tiles[buffer.data], self._barrier = (buffer, guarded), None

    def _store_on_chip(self, node: Node, when: Term) -> None:
        buffer, value, place = node.buffer, self.value(node.value, when), self.indices(node.indices, when)
        old, shape = self._content(buffer), _shape(buffer)
        axes = {each: axis for axis, each in enumerate(node.indices) if kind_of(each) == "Var" and each in self._lanes}
        others = [axis for axis in range(len(shape)) if axis not in axes.values()]
        if len(axes) < sum(extent > 1 for _, extent in self._lanes.values()) or any(shape[n] > 1 for n in others):
            self.step("a scattered store", when, [*place, value])
            self._carried.append(_Carried(buffer, [(z3.BoolVal(True), old)], is_read=True))
            self._tiles[buffer.data] = buffer, self._unknown(buffer)
            return
        lanes = [(turn, axes.get(name)) for name, (turn, _) in self._lanes.items()]
        is_total = not self._branches and all(self._lanes[name][1] == shape[axis] for name, axis in axes.items())

        def content(index: Sequence[Term]) -> Term:
            pairs = [(turn, z3.BitVecVal(0, 64) if axis is None else index[axis]) for turn, axis in lanes]
            new = z3.substitute(value, *pairs)
            return new if is_total else z3.If(z3.substitute(when, *pairs), new, old(index))

        self._tiles[buffer.data], self._barrier = (buffer, content), None

    # Accesses

    def _place(self, access: Node, when: Term) -> tuple[str, list[Term]]:
        buffer = access.buffer
        place = self.indices((*access.indices, *buffer.shape, *buffer.strides, buffer.elem_offset), when)
        self.trace.addresses += place
        return (
            f"{buffer.scope()} {self.number_of(buffer.data)} {buffer.dtype} {len(access.indices)} {len(place)}",
            place,
        )

    def load(self, node: Node, when: Term) -> Term:
        if not _is_global(node.buffer):
            return self._content(node.buffer)(self.indices(node.indices, when))
        name, place = self._place(node, when)
        self.step(f"load {name}", when, place)
        value = self.trace.unknown(f"{name} in version {self._version}", sort_for(node.dtype), *place)
        self.trace.loaded += [value] if not self._lanes and str(node.dtype) == "int32" else []
        return value

    def act(self, call: Node, name: str, when: Term) -> Term:
        label, args = f"{name} {call.dtype} {call.annotations}", list(call.args)
        tiles = list(map(_whole_tile, args[:2]))
        if name == "fill" and tiles[0] is not None:
            value = self.cast(self.value(args[1], when), args[1].dtype, tiles[0].dtype)
            self._overwrite(tiles[0], lambda index: value, when)
        elif name == "copy" and tiles != [None, None] and self._is_plain_copy(*args[:2]):
            self._copy(label, args[0], args[1], when)
        elif not (name == _BARRIER and self._barrier is not None and self._barrier.eq(when)):
            self._opaque(label, args, when)
            self._barrier = when if name == _BARRIER else None
        if name == "thread_return" and not self._loops:
            self.is_running = z3.And(self.is_running, z3.Not(when))
        return z3.Const(f"result of step {len(self.trace.steps)}", sort_for(call.dtype))

    def _opaque(self, label: str, args: list[Node], when: Term) -> None:
        operands, written = [], []
        for each in args:
            if (
                kind_of(each) == "BufferLoad"
                and not _is_global(each.buffer)
                and label.startswith(("address", "access"))
            ):
                raise LookupError("the address of a tile is not modelled")
            if not _is_region(each):
                operands.append(self.value(each, when))
                continue
            buffer, (name, place) = each.args[0].buffer, self._place(each.args[0], when)
            label += f" {name} {each.args[1]}"
            operands += [*place, *self.indices(list(each.args)[2:], when)]
            if not _is_global(buffer) and (int(each.args[1]) & _READS or _whole_tile(each) is None):
                operands.append(self._content(buffer)(self.trace.lane(_shape(buffer), 64)))
            written += [buffer] if int(each.args[1]) & _WRITES and not _is_global(buffer) else []
        self.step(label, when, operands)
        for buffer in written:
            self._overwrite(buffer, self._unknown(buffer), when)

    @staticmethod
    def _is_plain_copy(*regions: Node) -> bool:
        """Each side is a whole tile or global, and their extents are the same but for leading ones."""
        if not all(
            _is_region(each) and (_is_global(each.args[0].buffer) or _whole_tile(each) is not None) for each in regions
        ):
            return False
        tile = next(each for each in map(_whole_tile, regions) if each is not None)
        extents = [[getattr(size, "value", None) for size in list(each.args)[2:]] for each in regions]
        return all(each == [1] * (len(each) - len(tile.shape)) + _shape(tile) for each in extents)

    def _copy(self, label: str, source: Node, target: Node, when: Term) -> None:
        old, new = source.args[0].buffer, target.args[0].buffer
        if _is_global(old):
            holds = self._box(f"load {label}", source, _shape(new), when)
            zero = self.cast(z3.BitVecVal(0, 32), "int32", new.dtype)
            zero = z3.FPVal(0, zero.sort()) if z3.is_fp(zero) else zero
            name = f"box of step {len(self.trace.steps)}"

            def padded(index: Sequence[Term]) -> Term:
                inside = self.cast(self.trace.unknown(name, sort_for(old.dtype), *index), old.dtype, new.dtype)
                return z3.If(holds(index), inside, zero)

            self._overwrite(new, padded, when)
            return
        content = self._content(old)
        if not _is_global(new):
            self._overwrite(new, lambda index: self.cast(content(index), old.dtype, new.dtype), when)
            return
        holds, lane = self._box(label, target, _shape(old), when), self.trace.lane(_shape(old), 64)
        self.step("its lanes", z3.And(when, holds(lane)), [], [self.cast(content(lane), old.dtype, new.dtype)])

    def _box(self, label: str, region: Node, extents: list[int], when: Term) -> Callable[[Sequence[Term]], Term]:
        """Makes a step of it. Returns whether a lane lies in its buffer, along the axes longer than one."""
        corner = region.args[0]
        name, place = self._place(corner, when)
        self.step(f"{label} {name} {extents}", when, place)
        rank = len(corner.indices)
        starts, sizes = place[rank - len(extents) : rank], place[2 * rank - len(extents) : 2 * rank]

        def holds(lane: Sequence[Term]) -> Term:
            axes = zip(starts, lane, sizes, extents, strict=True)
            return z3.And([z3.And(start + at >= 0, start + at < size) for start, at, size, n in axes if n > 1])

        return holds
