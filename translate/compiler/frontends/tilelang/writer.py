"""The kernel that is being written: its statements, its variables, and the parallel loops that are open."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from translate.compiler.analysis.prover import Prover
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.parameters import Lessons, Parameters
from translate.compiler.frontends.tilelang.sizes import Sizes
from translate.compiler.frontends.tilelang.values import Buffer, Lane, Level, Role, Shape, Signal, VectorLoop, overlaid
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer, size_word
from translate.core.diagnostics import Diagnostic, Location


class Reread(Exception):
    """This reading has learnt something that changes what it wrote before, and cannot go on."""


class Writer:
    def __init__(self, lessons: Lessons) -> None:
        self.lessons, self.algebra, self.namer = lessons, Prover(lessons.counts), Namer(lessons.names.values())
        self.parameters = Parameters(lessons, self.algebra, self.namer)
        self.sizes = Sizes(self.parameters)
        self.block: list[ir.Stmt] = []
        self.location: Location | None = None
        self.lanes: list[Lane] = []
        self.mask: ir.Expr | None = None  # the lanes that take the current branch
        self.mask_depth = 0
        self.nest: list[Level | None] = []  # the open loops and branches; None for one whose turns cannot be counted
        self.blocks: list[tuple[ir.Expr, ir.Expr]] = []  # this block's index and the grid's size, along each axis
        self.thread_counts: Shape | None = None
        self.thread_indices: Shape = ()
        self.on_ascend = False
        self.vector_core: int | None = None  # there, the one of two whose work is being read
        self.role: Role | None = None
        self.is_together = False  # the threads' lanes are closed, for a tile op
        self.is_aside = False  # host code is being read
        self.barriers = 0  # how many have been met
        self.signals: list[Signal] = []
        self.warnings: list[Diagnostic] = []
        self.combiner = ""  # the op of an allreduce
        self.vector_loops: list[VectorLoop] = []
        self.own: list[Buffer] = []  # the threads' arrays and variables
        self.per_thread_at_start = len(lessons.per_thread)
        self._per_thread: set[str] = set()  # names of tiles whose first axes are the threads'
        self._lane_blocks: dict[Lane, list[ir.Stmt]] = {}
        self.may_be_vectors = False  # the innermost open loop is a parallel one, which TileLang may vectorise
        self.conditions: list[ir.Expr] = []  # of the run-time branches that are open
        self.hints: dict[str, ir.Expr] = {}
        self.buffers: list[Buffer] = []
        self.changed: list[Buffer] = []  # in the order of the writes
        self.read_in_lanes: set[Buffer] = set()
        self.read_again: set[str] = set()  # the tensors that stand in for buffers that were copied from them
        self.wraps: dict[ir.Expr, ir.Expr] = {}  # the parameters that are 0 or an axis's size, each with that size
        self.mutable: set[str] = set()
        self._tiles: set[str] = set()  # names that a tile has had
        self._free: set[str] = set()  # names of variables that have gone out of scope

    @property
    def thread_lanes(self) -> int:
        return sum(lane.kind == "thread" for lane in self.lanes)

    def learn(self, lesson: set[Any], *items: Any) -> None:
        if not lesson.issuperset(items):
            lesson.update(items)
            raise Reread

    def emit(self, statement: ir.Stmt) -> None:
        self.block.append(replace(statement, location=self.location))

    def variable(self, wish: str, kind: ir.Type) -> ir.Name:
        """A name that no variable in scope has."""
        numbered = (f"{wish}_{n}" for n in itertools.count(2))
        is_tile = bool(getattr(kind, "shape", ()))
        free = self._free if is_tile else self._free - self._tiles  # a loop's counter cannot take over a tile's name
        name = next(n for n in itertools.chain([wish], numbered) if n in free or n not in self.namer.taken)
        self._tiles |= {name} if is_tile else set()
        self._free.discard(name)
        self.namer.taken.add(name)
        self.algebra.forget(name)
        self._per_thread.discard(name)
        if is_tile and self.lessons.thread_level and not self.is_together:
            self._per_thread.add(name)
        return ir.Name(name, kind)

    def bind(self, wish: str, value: ir.Expr) -> ir.Name:
        """Gives a value a name that nothing else is assigned to."""
        if static.is_static(value):
            name = ir.Name(self.namer.fresh(wish), value.type, static.resolve(value))
        else:
            name = self.variable(wish, value.type)
        self.emit(ir.Assign(name, value))
        if self.is_steady(value):
            self.algebra.meanings[name.id] = value
        return name

    def named(self, wish: str, value: ir.Expr) -> ir.Expr:
        """The value as it is now, for use in more than one place."""
        is_simple = static.is_static(value) or (isinstance(value, ir.Name) and value.id not in self.mutable)
        return value if is_simple else self.bind(wish, value)

    def is_steady(self, tree: Any) -> bool:
        """Whether it would have the same value if it were computed again later."""
        read = {root for access, _ in walk.accesses(tree) for root in walk.roots(access.array)}
        return not (walk.names(tree) & self.mutable or read & self.lessons.written)

    def release(self, statements: Sequence[ir.Stmt], only_tiles: bool = False) -> None:
        """Lets later code reuse the names that these statements bound."""
        kept = {piece.value.id for each in self.buffers for piece in each.pieces if isinstance(piece.value, ir.Name)}
        for name in (name for each in walk.statements(tuple(statements)) for name in walk.targets(each)):
            is_wanted = name.id in self.mutable | kept or static.is_static(name)
            if not is_wanted and (build.shape_of(name) or not only_tiles):
                self._free.add(name.id)

    def keep(self, names: set[str]) -> None:
        """Undoes their release."""
        self._free -= names

    @contextmanager
    def inner(self, loop: object = None, level: Level | None = None) -> Iterator[list[ir.Stmt]]:
        """Collects the statements of a branch or a loop. What is known of the buffers that it writes ends with it."""
        outer, first, may_be_vectors = self.block, len(self.changed), self.may_be_vectors
        self.block, self.may_be_vectors = [], may_be_vectors and not loop
        for buffer in self.buffers:
            if (loop, buffer.key) in self.lessons.changed:
                self.forget(buffer)
                buffer.spoilt = buffer.spoilt or (overlaid(buffer.twins[0]) if buffer.twins else None)
        self.nest.append(level)
        try:
            yield self.block
        finally:
            self.nest.pop()
            for buffer in self.changed[first:]:
                self.forget(buffer)
                if loop:
                    self.lessons.changed.add((loop, buffer.key))
            self.block, self.may_be_vectors = outer, may_be_vectors

    def forget(self, buffer: Buffer) -> None:
        buffer.origin, buffer.pieces = None, []

    @contextmanager
    def parallel(self, extents: Shape, wishes: Sequence[str] = (), kind: str = "parallel") -> Iterator[list[ir.Expr]]:
        """Opens a lane for each extent, and gives their counters."""
        outer, mask, may_be_vectors = list(self.lanes), self.mask, self.may_be_vectors
        first = len(self.block)
        counters: list[ir.Expr] = []
        if not outer:
            self.read_in_lanes = set()
        for extent, wish in itertools.zip_longest(map(self.sizes.extent, extents), wishes):
            if static.is_one(extent):
                counters.append(static.ZERO)
                continue
            vector = build.arange(self.sizes.tile(extent))
            counter = self.variable(wish or f"{size_word(extent) or 'tile'}_index", vector.type)
            self.emit(ir.Assign(counter, vector))
            self.algebra.ranges[counter.id] = static.ZERO, extent
            self.lanes.append(Lane(counter, extent, self.sizes.tile(extent), kind))
            self._lane_blocks[self.lanes[-1]] = self.block
            counters.append(counter)
        self.mask, self.may_be_vectors = mask and self.in_lanes(mask), kind == "parallel"
        try:
            yield counters
        finally:
            self.lanes, self.mask, self.may_be_vectors = outer, mask, may_be_vectors
            self.release(self.block[first:], only_tiles=True)
            for buffer in self.own:
                if any(lane.kind != "thread" and lane not in outer for lane in buffer.owners):
                    buffer.owners, buffer.storage = (), None
                    buffer.spoilt = Unsupported(
                        "a thread's own variable carries a value out of a parallel loop", "T109"
                    )

    @contextmanager
    def before_loops(self, lane: Lane) -> Iterator[None]:
        """Emits ahead of the serial loops and branches that have been opened since this lane was."""
        inner, self.block = self.block, self._lane_blocks[lane]
        try:
            yield
        finally:
            self.block = inner

    @contextmanager
    def only_where(self, test: ir.Expr) -> Iterator[None]:
        outer = self.mask
        self.mask = build.all_of([outer, test] if outer else [test])
        self.mask_depth += 1
        try:
            yield
        finally:
            for buffer in (each for each in self.own if each.mask_depth == self.mask_depth):
                buffer.mask_depth = 0
                buffer.spoilt = Unsupported("this was made in a branch that only some lanes took", "T109")
            self.mask_depth -= 1
            self.mask = outer

    @contextmanager
    def unmasked(self) -> Iterator[None]:
        outer, self.mask = self.mask, None
        try:
            yield
        finally:
            self.mask = outer

    @contextmanager
    def given(self, test: ir.Expr) -> Iterator[None]:
        """For code that counts only where a test holds."""
        outer = self.conditions
        if static.is_static(test):
            with self.parameters.only_if(test):
                yield
            return
        self.conditions = [*outer, test] if self.is_steady(test) else outer
        try:
            yield
        finally:
            self.conditions = outer

    def lane_of(self, value: ir.Expr) -> int | None:
        return next((axis for axis, lane in enumerate(self.lanes) if lane.counter == value), None)

    def in_lanes(self, value: ir.Expr) -> ir.Expr:
        """A counter, or a value from an outer parallel loop, with an axis for each lane that is open now."""
        if self.is_together and walk.names(value) & self._per_thread:
            raise Unsupported("this value differs by thread, and stands where TileLang chooses the thread", "T109")
        if (axis := self.lane_of(value)) is not None:
            return build.along(value, axis, len(self.lanes))
        shape = build.shape_of(value)
        added = range(len(shape), len(self.lanes))
        if not (shape and added):
            return value
        match value:  # the new axes go on the names, where the prover sees through them
            case ir.Op("expand", (inner,)):
                return build.expand(inner, (*value.option("axes"), *added))
            case ir.Op("add" | "sub" | "mul", operands, ir.Tile(dtype)):
                kind = ir.Tile(dtype, (*shape, *(static.ONE for _ in added)))
                return replace(value, args=tuple(map(self.in_lanes, operands)), type=kind)
        return build.expand(value, added)

    def lanes_in(self, value: ir.Expr | None) -> list[int]:
        """The lanes along which a value varies."""
        return [axis for axis, size in enumerate(build.shape_of(value) if value else ()) if not static.is_one(size)]

    def spread(self, value: ir.Expr, lanes: Sequence[int]) -> ir.Expr:
        """Lays a tile's axes along these lanes."""
        value = build.permute(value, sorted(range(len(lanes)), key=lanes.__getitem__))
        return build.expand(value, [axis for axis in range(len(self.lanes)) if axis not in lanes]) if lanes else value

    def gathered(self, value: ir.Expr, lanes: Sequence[int]) -> ir.Expr:
        """The reverse of `spread`. The result broadcasts to the lanes' shape."""
        if not build.shape_of(value):
            return value
        shape, kept = build.shape_of(value), sorted(lanes)
        if kept and kept[-1] >= len(shape):
            raise Unsupported(f"a tile of {len(shape)} dimensions goes into one of {kept[-1] + 1} or more", "T104")
        value = build.reshape(value, tuple(shape[axis] for axis in kept))
        order = [kept.index(axis) for axis in lanes]
        if isinstance(value, ir.Op) and value.name == "permute" and order == [1, 0]:
            return value.args[0]
        return build.permute(value, order)

    def shape(self, lanes: Sequence[int]) -> Shape:
        return tuple(self.lanes[axis].size for axis in lanes)

    def inside(self, axis: int) -> ir.Expr | None:
        """Which of a lane's positions are no padding."""
        lane = self.lanes[axis]
        return None if lane.size == lane.extent else build.elementwise("lt", self.in_lanes(lane.counter), lane.extent)

    def split(self, index: ir.Expr) -> tuple[ir.Expr, int | None] | None:
        """An index as a scalar plus at most one lane's counter, if it is that."""
        if not build.shape_of(index):
            return index, None
        poly = self.algebra.poly(index, lambda name: bool(build.shape_of(name)))
        tiles = [atom for atom in poly.atoms() if build.shape_of(atom)]
        if len(tiles) != 1 or poly - poly.without(tiles[0]) != poly.of(tiles[0]):
            return None
        axis = self.lane_of(tiles[0])
        return None if axis is None else (self.algebra.expr(poly.without(tiles[0])), axis)

    def index(self, value: ir.Expr) -> ir.Expr:
        """Integers that are too narrow for an address are widened."""
        self.parameters.note_integer(value)
        if static.is_static(value) or dtypes.always(dtypes.of(value), "int32", "int64"):
            return value
        is_wide = dtypes.may_be(dtypes.of(value), "int64", "uint32", "uint64")
        return build.cast(value, dtypes.INT64 if is_wide else dtypes.INT32)
