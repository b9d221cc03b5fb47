"""Makes nodes. It broadcasts, skips what changes nothing, and splits work that would leave the GPU idle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from translate.compiler.graph import graph
from translate.compiler.graph.graph import HostNumber, Node, Origin, View, replaced
from translate.compiler.graph.index import ORIGIN, Index, Position, checked, flat, unflat
from translate.compiler.graph.layouts import channels_last, has_channels_last
from translate.compiler.graph.scalars import as_dtype, rounded, wide
from translate.compiler.graph.sizes import ONE, ZERO, HostSizes, Shape, Size, product
from translate.compiler.ir import dtypes, static
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import AUTO, Choice, Context

Number = bool | int | float | Size | HostNumber
Value = Node | Number
N = TypeVar("N", bound=Node)
_BUSY = 256  # blocks, with fewer of which a large reduction is split
_BOOLEAN = (*static.COMPARISONS, "isnan")
SPLIT = Choice("split", (AUTO, False, True), default=AUTO)  # whether several blocks share a reduction or a product


def resized(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """The shape with one axis replaced by any number of others."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@dataclass
class Builder:
    """Builds one graph, in which equal nodes are one object. The lowerings call it `g`."""

    sizes: HostSizes
    is_tf32: bool
    context: Context = field(default_factory=Context)
    origin: Origin = field(default_factory=Origin)
    softmaxes: dict[Node, tuple[Node, bool]] = field(default_factory=dict)  # over last axes: the scores, and if safe
    products: dict[Node, tuple[Node, Node]] = field(default_factory=dict)  # the matrices behind each `matmul`
    attended: dict[Node, Any] = field(default_factory=dict)  # what the gradients need of each softmax that is fused
    joined: dict[tuple[Any, ...], Node] = field(default_factory=dict)  # each `cat`, by its axis and parts
    seeds: list[graph.Input] = field(default_factory=list)
    checks: dict[graph.Check, None] = field(default_factory=dict)
    tensors: set[Node] = field(default_factory=set)  # those that torch itself has in memory
    _known: dict[Any, Any] = field(default_factory=dict)

    def choose(self, choice: Choice) -> Any:
        """The schedule's value for the call of torch that is being lowered."""
        return self.context.choose(choice, self.origin.site)

    def make(self, kind: type[N], shape: Shape, dtype: str, /, *args: Node, **fields: Any) -> N:
        # By their text, since 0.0 equals -0.0. Tuples hold no floats, and may hold nodes.
        described = tuple((name, each if isinstance(each, tuple) else repr(each)) for name, each in fields.items())
        key = kind, shape, dtype, args, described
        if key not in self._known:
            self._known[key] = kind(shape, dtype, args, origin=self.origin, **fields)
        return self._known[key]

    def remade(self, node: Node, kind: type[N], shape: Shape, dtype: str, /, *args: Node, **fields: Any) -> N:
        """As `make`, for one that takes this node's place, and so comes from the same call of torch."""
        present, self.origin = self.origin, node.origin
        made = self.make(kind, shape, dtype, *args, **fields)
        self.origin = present
        return made

    @contextmanager
    def apart(self) -> Iterator[int]:
        """For a loop's body, whose nodes nothing later may share. Theirs are the serials above this one."""
        outer = dict(self._known), dict(self.joined)
        yield graph.next_serial()
        self._known, self.joined = outer

    def fill(self, shape: Shape, value: Number, dtype: str) -> Node:
        value = value.literal if isinstance(value, Size) and value.literal is not None else value
        if isinstance(value, int | float):
            value = as_dtype(value, dtype)
        return self.make(graph.Fill, shape, dtype, value=value)

    def iota(self, shape: Shape, axis: int) -> Node:
        return self.make(graph.Iota, shape, "int64", axis=axis % len(shape))

    def cast(self, x: Value, dtype: str) -> Node:
        """Between float dtypes it may keep more bits than the dtype has."""
        if not isinstance(x, Node):
            return self.fill((), x, dtype)
        if isinstance(x, graph.Fill) and isinstance(x.value, int | float) and dtype in dtypes.FLOATS:
            is_widened = (x.dtype, dtype) == ("float32", "float64")
            return self.fill(x.shape, rounded(x.value, x.dtype) if is_widened else x.value, dtype)
        return x if x.dtype == dtype else self.make(graph.Map, x.shape, dtype, x, op="cast")

    def map(self, op: str, *values: Value, dtype: str = "") -> Node:
        """Operands are converted to `dtype`, which by default is that of the first node."""
        tests = 1 if op == "where" else 0  # how many of the operands are conditions
        dtype = dtype or next(each.dtype for each in values[tests:] if isinstance(each, Node))
        conditions = [self.cast(each, "bool") for each in values[:tests]]
        operands = [self.cast(each, dtype) for each in values[tests:]]
        args = self.broadcast(*conditions, *operands)
        return self.make(graph.Map, args[0].shape, "bool" if op in _BOOLEAN else dtype, *args, op=op)

    def broadcast(self, *nodes: Node) -> list[Node]:
        rank = max(len(node.shape) for node in nodes)
        columns = zip(*((ONE,) * (rank - len(node.shape)) + node.shape for node in nodes), strict=True)
        shape = tuple(next((size for size in column if size != ONE), ONE) for column in columns)
        return [self.expand(node, shape) for node in nodes]

    def view(
        self, x: Node, shape: Shape, kind: str, source: Callable[[Position], Position], detail: Any = None, **more: Any
    ) -> Node:
        """`kind` and `detail` have to tell it from any other view of that node."""
        if isinstance(x, graph.Fill) and more.get("fill") in (None, x.value):
            return self.fill(shape, x.value, x.dtype)
        key = View, x, shape, kind, repr(detail)
        if key not in self._known:
            self._known[key] = View(shape, x.dtype, (x,), kind, source, detail=detail, origin=self.origin, **more)
        return self._known[key]

    def expand(self, x: Node, shape: Shape) -> Node:
        x = self.reshape(x, (ONE,) * (len(shape) - len(x.shape)) + x.shape)
        if all(old != ONE or new == ONE for old, new in zip(x.shape, shape, strict=True)):
            return x
        old = x.shape

        def source(at: Position) -> Position:
            return tuple(ORIGIN if size == ONE else index for index, size in zip(at, old, strict=True))

        return self.view(x, shape, "expand", source)

    def reshape(self, x: Node, shape: Sequence[Size]) -> Node:
        x = x.args[0] if isinstance(x, View) and x.kind == "reshape" else x
        old = x.shape
        new = tuple(shape)
        if old == new:
            return x
        return self.view(
            x, new, "reshape", lambda at: _reshaped(at, new, old), target=lambda at: _reshaped(at, old, new)
        )

    def permute(self, x: Node, axes: Iterable[int]) -> Node:
        order = [axis % len(x.shape) for axis in axes]
        if isinstance(x, View) and x.kind == "permute":
            order = [x.detail[axis] for axis in order]
            x = x.args[0]
        if order == sorted(order):
            return x
        return self.view(
            x,
            tuple(x.shape[axis] for axis in order),
            "permute",
            lambda at: tuple(at[order.index(axis)] for axis in range(len(order))),
            order,
            target=lambda at: tuple(at[axis] for axis in order),
        )

    def transpose(self, x: Node, a: int = -1, b: int = -2) -> Node:
        order = list(range(len(x.shape)))
        if order:
            order[a], order[b] = order[b], order[a]
        return self.permute(x, order)

    def unsqueeze(self, x: Node, axis: int) -> Node:
        axis %= len(x.shape) + 1
        return self.reshape(x, (*x.shape[:axis], ONE, *x.shape[axis:]))

    def along(self, vector: Node, axis: int, rank: int) -> Node:
        """Lays a vector along one axis of a shape of this rank."""
        return self.reshape(vector, resized((ONE,) * rank, axis, product(vector.shape)))

    def slice(self, x: Node, axis: int, start: Size, length: Size, step: int = 1) -> Node:
        if length == x.shape[axis] and start == ZERO and step == 1:
            return x
        shape = resized(x.shape, axis, length)
        return self.view(x, shape, "slice", lambda at: replaced(at, axis, at[axis] * step + start), (axis, start, step))

    def strided(self, x: Node, shape: Shape, strides: Sequence[Size]) -> Node:
        """Elements of a vector, all of which have to lie in it."""

        def source(at: Position) -> Position:
            return (sum((index * stride for index, stride in zip(at, strides, strict=True)), ORIGIN),)

        return self.view(x, shape, "strided", source, strides)

    def pad(self, x: Node, axis: int, before: Size, length: Size, fill: float = 0) -> Node:
        """Pads an axis to a new length. `before` may be negative."""
        old = x.shape[axis]
        if before == ZERO and length == old:
            return x

        def source(at: Position) -> Position:
            return replaced(at, axis, checked(at[axis] - before, old))

        return self.view(x, resized(x.shape, axis, length), "pad", source, (axis, before, fill), fill=fill)

    def flip(self, x: Node, axis: int) -> Node:
        size = x.shape[axis]

        def mirrored(at: Position) -> Position:
            inner = next((part.inner for part in at[axis].parts() if part.op == "checked"), None)
            is_checked = inner and at[axis] == checked(inner, size, always=True)
            index = inner if inner and is_checked else at[axis]
            back = index * -1 + (size - 1)
            return replaced(at, axis, checked(back, size))

        return x if size == ONE else self.view(x, x.shape, "flip", mirrored, axis, target=mirrored)

    def windows(self, x: Node, axis: int, count: Size, length: int, stride: int, dilation: int = 1) -> Node:
        """So many windows along an axis. Their elements run along a new last axis."""

        def source(at: Position) -> Position:
            return replaced(at[:-1], axis, at[axis] * stride + at[-1] * dilation)

        shape = (*resized(x.shape, axis, count), Size.of(length))
        return self.view(x, shape, "windows", source, (axis, stride, dilation))

    def gather(self, x: Node, *indices: Node) -> Node:
        spread = self.broadcast(*indices)
        return self.make(graph.Gather, spread[0].shape, x.dtype, x, *spread)

    def dilate(self, x: Node, axis: int, step: int, fill: float = 0) -> Node:
        """Puts `step - 1` more elements after each."""
        spaced = self.pad(self.unsqueeze(x, axis + 1), axis + 1, ZERO, Size.of(step), fill)
        return self.reshape(spaced, resized(x.shape, axis, x.shape[axis] * step))

    def keep(self, x: Node) -> Node:
        return self.make(graph.Keep, x.shape, x.dtype, x)

    def check(self, condition: Node, message: str) -> None:
        """Has the call raise unless the condition holds for every element."""
        self.checks[self.make(graph.Check, condition.shape, "bool", condition, op="same", message=message)] = None

    def parts(self, blocks: str, steps: str, most: int) -> Size:
        """Into how many shares to split work that has only so many blocks."""
        return self.sizes.derived(f"{use('Tiles')}.parts({blocks}, {steps})", most, "parts")

    def statistics(self, x: Node, kind: str, axes: Iterable[int], *results: str, is_serial: bool = False) -> list[Node]:
        """The results of one pass. If it is split, they have a first axis for the parts."""
        axes = tuple(sorted({axis % len(x.shape) for axis in axes})) if x.shape else ()
        kept = tuple(ONE if axis in axes else size for axis, size in enumerate(x.shape))
        parts = None if is_serial or "arg" in kind else self._reduction_parts(x, kind, axes, product(kept))
        fields = {"kind": kind, "axes": axes, "is_serial": is_serial, "parts": parts}
        shape = (parts, *kept) if parts else kept
        return [
            self.make(graph.Reduce, shape, "int64" if each == "index" else wide(x.dtype), x, which=each, **fields)
            for each in results
        ]

    def _reduction_parts(self, x: Node, kind: str, axes: tuple[int, ...], rows: Size) -> Size | None:
        """Among how many blocks to split each row, if the rows are few and long."""
        length = product(x.shape[axis] for axis in axes)
        order = channels_last(x.shape) if has_channels_last(x) else range(len(x.shape))
        innermost = next((axis for axis in reversed(order) if x.shape[axis] != ONE), 0)
        is_by_columns = innermost not in axes
        per_block = 32 if is_by_columns else 1  # rows
        is_cheap = is_by_columns or kind not in ("moments", "softmax")
        least = 2**18 if is_cheap else 2**23  # elements that pay for a second kernel
        split = length != ONE and self.choose(SPLIT)
        would_pay = rows.hint < _BUSY * per_block and (rows * length).hint >= least
        if not split or (split == AUTO and not would_pay):
            return None
        blocks = f"{rows.operand} // {per_block}" if is_by_columns else str(rows)
        most = max(1024 * per_block // rows.hint, 2)
        parts = self.parts(blocks, f"{length.operand} // {4096 // per_block}", most)
        is_long = length.hint * per_block >= 2**14
        return parts if is_long or split is True else None

    def reduce(self, x: Node, kind: str, axes: Iterable[int], is_serial: bool = False) -> Node:
        """A sum, product, maximum or minimum, in the wide dtype."""
        axes = [axis for axis in axes if x.shape and x.shape[axis] != ONE]
        if not axes:
            return self.cast(x, wide(x.dtype))
        (reduced,) = self.statistics(x, kind, axes, "value", is_serial=is_serial)
        is_split = len(reduced.shape) > len(x.shape)
        return self.combine(reduced, kind) if is_split else reduced

    def combine(self, parts: Node, kind: str) -> Node:
        """Reduces over the first axis, and drops it."""
        shape = resized(parts.shape, 0, ONE)
        reduced = self.make(graph.Reduce, shape, parts.dtype, parts, kind=kind, which="value", axes=(0,))
        return self.reshape(reduced, shape[1:])


def _reshaped(position: Position, old: Shape, new: Shape) -> Position:
    """Axes that the two shapes share at either end keep their indices, whatever those are made of."""
    kept = [(index, size) for index, size in zip(position, old, strict=True) if size != ONE]
    sizes = [size for size in new if size != ONE]
    first: list[Index] = []
    last: list[Index] = []
    while kept and sizes and kept[0][1] == sizes[0]:
        first.append(kept.pop(0)[0])
        sizes.pop(0)
    while kept and sizes and kept[-1][1] == sizes[-1]:
        last.insert(0, kept.pop()[0])
        sizes.pop()
    offset = flat([index for index, _ in kept], tuple(size for _, size in kept))
    middle = unflat(offset, tuple(sizes))
    indices = iter([*first, *middle, *last])
    return tuple(ORIGIN if size == ONE else next(indices) for size in new)
