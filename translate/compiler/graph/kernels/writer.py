"""The kernel that is being written: its parameters, its place in the grid, its loops and its variables."""

import builtins
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from translate.compiler.graph.index import Axis
from translate.compiler.graph.kernels.arrays import Window
from translate.compiler.graph.kernels.values import Operand, Tiles, Value, as_value
from translate.compiler.graph.plans import KernelCall, Plan
from translate.compiler.graph.sizes import LONGEST, HostSizes, Size, index_dtype, product
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import Choice
from translate.core.diagnostics import Location

RESERVED = frozenset(
    (*keyword.kwlist, *dir(builtins), "torch", "tl", "ct", "T", "tilelang", "triton", "threads", "stages")
)
_INDEX = ir.Tile(dtypes.INT32)
# Whether a kernel says that its block lies in the grid, for a compiler that would check each element.
STATE_BOUNDS = Choice("state_bounds", (False, True), default=False)


@dataclass
class Scope:
    """The kernel's body, or a loop's. `known` has the values of the terms, axes and sizes worked out in it."""

    block: list[ir.Stmt] = field(default_factory=list)
    steps: dict[Axis, ir.Expr] = field(default_factory=dict)  # each axis that it binds: its index, or its tile's number
    known: dict[Any, Value] = field(default_factory=dict)


class Writer:
    """Collects one kernel's statements and parameters. The kernels' code calls it `w`."""

    def __init__(
        self, sizes: HostSizes, words: dict[Axis, str], tiled: Sequence[Axis], choose: Callable[[Choice], Any]
    ) -> None:
        """`words` names the axes, and `choose` gives the schedule's values for this kernel."""
        self.choose = choose
        self.sizes = sizes
        self.words = words
        self.namer = Namer(RESERVED)
        tile_names = {axis: self.namer.fresh(f"TILE_{words[axis].upper()}") for axis in tiled}
        self.tiles = Tiles({axis: ir.Name(name, ir.Number("int")) for axis, name in tile_names.items()})
        self.op = self.tiles.op
        self.scopes = [Scope()]
        self._arrays: dict[Window, ir.Name] = {}
        self._scalars: dict[str, ir.Name] = {}
        self._flags: dict[str, ir.Name] = {}
        self._counts: set[str] = set()  # the scalars that are never negative
        self._grid: list[Axis] = []
        self._residents = 0

    def array(self, window: Window) -> ir.Name:
        if window not in self._arrays:
            self.sizes.counted_in_int32(product(window.buffer.shape), *window.shape, *window.strides)
            name = self.namer.fresh(window.buffer.name, f"{window.buffer.name}_array")
            width = "int64" if max(each.hint for each in (*window.shape, *window.strides)) >= LONGEST else "int32"
            self._arrays[window] = ir.Name(name, ir.Array(dtypes.named(window.buffer.dtype), frozenset([name]), width))
        return self._arrays[window]

    def scalar(self, text: str, dtype: str, base_name: str = "") -> ir.Name:
        """A number that the host passes."""
        if text not in self._scalars:
            if text.isidentifier():
                base_name = text
            elif not base_name:
                words = re.findall(r"[^\W\d]\w*", re.sub(f"{MARK}.*?{MARK}", "", text)) or ["host"]
                base_name = f"{words[-1]}_{'factor' if 'float' in dtype else 'step'}"
            self._scalars[text] = ir.Name(self.namer.fresh(base_name), ir.Tile(dtypes.named(dtype)))
        return self._scalars[text]

    def flag(self, name: str, text: str) -> ir.Name:
        """A compile-time condition that the host works out."""
        return self._flags.setdefault(text, ir.Name(self.namer.fresh(name), ir.Number("bool")))

    def size(self, size: Size, base_name: str = "") -> ir.Expr:
        """A size in the kernel. It is read off an array where one has it, and otherwise the host passes it."""
        if size.literal is not None:
            return static.const(size.literal)
        root = self.scopes[0]
        text = self.sizes.text(size)
        if size not in root.known:
            self.sizes.counted_in_int32(size if size.hint >= 0 else size * -1)
            window = next((window for window in self._arrays if size in window.shape), None)
            if window is None:
                self._counts |= {text} if size.is_natural else set()
                return self.scalar(text, index_dtype(size), base_name)
            axis = static.const(window.shape.index(size))
            extent = build.cast(build.extent(self._arrays[window], "shape", axis), dtypes.named(index_dtype(size)))
            root.known[size] = self.bind(text if text.isidentifier() else base_name or "size", extent, root)
        return root.known[size].expr

    def extent(self, axis: Axis) -> ir.Expr:
        return self.size(axis.size, f"{self.words[axis]}_size")

    def count(self, axis: Axis) -> ir.Expr:
        """How many steps cover the axis: its tiles if it is tiled, and otherwise its elements."""
        if axis not in self.tiles:
            return self.extent(axis)
        count = static.fold(build.elementwise("cdiv", self.extent(axis), self.tiles.sizes[axis]))
        return count if index_dtype(axis.size) == "int32" else build.cast(count, dtypes.INT32)

    def steps(self, axes: Sequence[Axis]) -> ir.Expr:
        total: ir.Expr = static.ONE
        for axis in axes:
            total = build.index("mul", total, self.count(axis))
        return total

    def emit(self, statement: ir.Stmt) -> None:
        self.scopes[-1].block.append(statement)

    def bind(self, base_name: str, operand: Operand, scope: Scope | None = None) -> Value:
        """Assigns to a new variable, by default in the innermost scope."""
        value = as_value(operand)
        expr = build.as_tile(value.expr)
        name = ir.Name(self.namer.fresh(f"{base_name}_value" if base_name in RESERVED else base_name), expr.type)
        (scope or self.scopes[-1]).block.append(ir.Assign(name, expr))
        return Value(name, value.axes)

    def update(self, variable: Value, value: Value) -> None:
        expr = value.expr
        is_step = isinstance(expr, ir.Op) and expr.name in ("add", "mul") and expr.args[0] == variable.expr
        self.emit(ir.Assign(variable.expr, expr, augmented=is_step))

    def scope_of(self, axes: Iterable[Axis]) -> Scope:
        """The outermost scope in which the axes are all bound."""
        wanted = set(axes)
        return next((scope for scope in reversed(self.scopes) if wanted & scope.steps.keys()), self.scopes[0])

    def start(self, axis: Axis) -> ir.Expr:
        """The axis's index, or the first in its tile."""
        step = self.scope_of([axis]).steps[axis]
        if index_dtype(axis.size) == "int64":
            step = build.cast(step, dtypes.INT64)
        return build.index("mul", step, self.tiles.sizes[axis]) if axis in self.tiles else step

    def along(self, axis: Axis) -> Value:
        """The axis's index, or the vector of them."""
        scope = self.scope_of([axis])
        if axis in self.tiles and axis not in scope.known:
            vector = build.index("add", self.start(axis), build.arange(self.tiles.sizes[axis]))
            scope.known[axis] = self.bind(self.words[axis], Value(vector, (axis,)), scope)
        return scope.known.get(axis) or Value(self.start(axis))

    def inside(self, axes: Iterable[Axis], *others: Value) -> Value | None:
        """Which elements of a tile lie before the ends of these axes."""
        tests = [*(self.op("lt", self.along(axis), self.extent(axis)) for axis in axes if axis in self.tiles), *others]
        return reduce(lambda a, b: self.op("and", a, b), tests) if tests else None

    def _word(self, axis: Axis) -> str:
        return f"{self.words[axis]}_tile" if axis in self.tiles else self.words[axis]

    def unravel(self, number: ir.Expr, axes: Sequence[Axis]) -> None:
        """Binds the axes to the digits of a number. The last changes fastest."""
        for axis in reversed(axes):
            if axis is axes[0]:
                is_named = isinstance(number, ir.Name) and number.id == self._word(axis)
                self.scopes[-1].steps[axis] = number if is_named else self.bind(self._word(axis), number).expr
                continue
            count = self.count(axis)
            count = self.bind(f"{self._word(axis)}s", count, self.scopes[0]).expr if isinstance(count, ir.Op) else count
            self.scopes[-1].steps[axis] = self.bind(self._word(axis), build.elementwise("mod", number, count)).expr
            number = build.elementwise("floordiv", number, count)

    def place(self, number: ir.Expr, axes: Sequence[Axis]) -> None:
        """As `unravel`, for axes of the grid. The host launches just as many blocks as those have steps."""
        self.unravel(number, axes)
        if axes and self.choose(STATE_BOUNDS):
            step = self.scopes[-1].steps[axes[0]]
            is_inside = self.op("and", self.op("ge", step, 0), self.op("lt", step, self.count(axes[0])))
            self.emit(ir.Evaluate(build.op("assume", (is_inside.expr,), ir.Static())))

    def in_bands(self, number: Value, rows: Value, columns: Value, group: int) -> tuple[Value, Value]:
        """A row and a column. The numbers go down so many rows before they go along them."""
        op = self.op
        band = self.bind("band", op("mul", group, columns), self.scopes[0])
        first = self.bind("first", op("mul", op("floordiv", number, band), group))
        height = self.bind("height", op("max", op("min", op("sub", rows, first), group), 1))
        place = op("mod", number, band)
        return op("add", first, op("mod", place, height)), op("floordiv", place, height)

    def block_number(self, axes: Sequence[Axis]) -> ir.Expr:
        """The grid has one axis, and a block for each index or tile of these."""
        self._grid = list(axes)
        number = build.op("block_id", (static.ZERO,), _INDEX)
        return self.bind("block", number).expr if axes[1:] else number

    @contextmanager
    def resident(self, axes: Sequence[Axis], count: int) -> Iterator[ir.Expr]:
        """As `block_number`, but the grid has so many blocks for each processor, which take those numbers in turn."""
        self._grid, self._residents = list(axes), count
        stop = self.bind("blocks", self.steps(axes)).expr
        counter = ir.Name(self.namer.fresh("block"), _INDEX)
        with self.inner() as scope:
            yield counter
        start, step = (build.op(name, (static.ZERO,), _INDEX) for name in ("block_id", "num_blocks"))
        self.emit(ir.For(counter, start, stop, step, tuple(scope.block), is_flattened=True))

    @contextmanager
    def inner(self) -> Iterator[Scope]:
        """Opens a scope. Afterwards the names of its own variables are free again."""
        scope = Scope()
        self.scopes.append(scope)
        yield scope
        self.scopes.pop()
        outer = {name for each in self.scopes for name in walk.assigned(tuple(each.block))}
        self.namer.taken -= walk.assigned(tuple(scope.block)) - outer

    @contextmanager
    def loop(
        self, axes: Sequence[Axis], part: Axis | None = None, start: ir.Expr = static.ZERO, stop: ir.Expr | None = None
    ) -> Iterator[None]:
        """One loop over all the axes. With `part` in place of `start`, a block takes only its share of the steps."""
        stop = self.steps(axes) if stop is None else stop
        start, step = (self.start(part), self.extent(part)) if part else (start, static.ONE)
        counter = ir.Name(self.namer.fresh("step" if axes[1:] else self._word(axes[0])), _INDEX)
        with self.inner() as scope:
            if axes[1:]:
                self.unravel(counter, axes)
            else:
                scope.steps[axes[0]] = counter
            yield
        self.namer.taken.discard(counter.id)
        self.emit(ir.For(counter, start, stop, step, tuple(scope.block)))

    def finish(self, plan: Plan, tiles: Sequence[Axis], choice: str, held: ir.Expr | None = None) -> KernelCall:
        """`choice` is host code that gives the tile sizes of these axes. Threads are chosen for `held` elements."""
        body = tuple(self.scopes[0].block)
        used = walk.names(body)
        arrays = {window: name for window, name in self._arrays.items() if name.id in used}
        names = [self.tiles.sizes[axis] for axis in tiles]
        scalars = [
            ir.Parameter(name, is_count=(text.isidentifier() or text in self._counts) and name.type == _INDEX)
            for text, name in self._scalars.items()
        ]
        words = self._size_words(size for window in arrays for size in window.shape)
        parameters = (
            *(ir.Parameter(name, sizes=tuple(words[size] for size in window.shape)) for window, name in arrays.items()),
            *scalars,
            *(ir.Parameter(name, is_count=True) for name in names),
            *map(ir.Parameter, self._flags.values()),
        )
        launch = ir.Launch(tile=held, fits=True)
        function = ir.Function("", parameters, body, Location(""), "", launch=launch, indices_fit=True)
        blocks = " * ".join(map(self._host_count, self._grid)) or "1"
        if self._residents:
            blocks = f"gpu.resident({blocks}, {self._residents})"
        arguments = [*(window.text(self.sizes) for window in arrays), *self._scalars, *(name.id for name in names)]
        arguments += self._flags
        writes = plan.written()
        reads = [window.buffer for window in arrays if window.buffer not in writes]
        packed = frozenset(name.id for window, name in arrays.items() if window.is_packed)
        return KernelCall(function, [name.id for name in names], choice, blocks, arguments, reads, packed)

    def _size_words(self, sizes: Iterable[Size]) -> dict[Size, str]:
        """As in `ir.Parameter`. A size is called what the host calls it, or else after an axis that has it."""
        namer = Namer(RESERVED)
        of_axes = {axis.size: f"{word}_size" for axis, word in self.words.items()}
        words = {}
        for size in dict.fromkeys(sizes):
            text = self.sizes.text(size)
            word = text if text.isidentifier() else of_axes.get(size, "")
            words[size] = text if text.isdigit() else word and namer.fresh(word)
        return words

    def _host_count(self, axis: Axis) -> str:
        """`count`, as host code."""
        size = self.sizes.text(axis.size)
        return f"{use('cdiv')}({size}, {self.tiles.sizes[axis].id})" if axis in self.tiles else size
