"""Gives the scalar expression for one element of a tile expression, whose leaves are buffers and scalars.

A buffer has no axes of size 1. Rearranging a tile only changes how its buffer is indexed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

Index = Sequence[ir.Expr]
VIEWS = ("reshape", "expand", "permute", "broadcast")
_MAX_CHEAP_OPS = 40


def spread(shape: build.Shape, index: Index) -> list[ir.Expr]:
    """An index of the squeezed shape, as one of the whole shape."""
    rest = iter(index)
    return [static.ZERO if static.is_one(size) else next(rest) for size in shape]


def every(shape: build.Shape) -> list[ir.Expr]:
    """The index of a parallel loop over a shape."""
    return spread(shape, buffers.lanes(len(static.squeezed(shape))))


def only_unit_axes(op: ir.Op) -> bool:
    old, new = (static.squeezed(build.shape_of(each)) for each in (op.args[0], op))
    return op.name in ("reshape", "expand") and (static.same_shape(old, new) or len(old) == len(new) == 1)


def unwrapped(value: ir.Expr) -> ir.Expr:
    """The value without the reshapes that only add or drop axes of size 1."""
    while isinstance(value, ir.Op) and value.name in ("reshape", "expand") and only_unit_axes(value):
        value = value.args[0]
    return value


def layout_of(value: ir.Expr) -> tuple[ir.Name, list[int]] | None:
    """If the value is a buffer with its axes in some order: that buffer, and its axis for each of the value's."""
    value = unwrapped(value)
    if isinstance(value, ir.Name):
        shape = build.shape_of(value)
        if not shape or shape != static.squeezed(shape):
            return None
        return value, list(range(len(shape)))
    if not (isinstance(value, ir.Op) and value.name == "permute" and (inner := layout_of(value.args[0]))):
        return None
    axes = [axis for axis, size in enumerate(build.shape_of(value.args[0])) if not static.is_one(size)]
    if len(axes) != len(inner[1]):
        return None
    return inner[0], [inner[1][axes.index(axis)] for axis in _order(value) if axis in axes]


def _order(op: ir.Op) -> list[int]:
    return [static.literal(axis) for axis in getattr(op.args[1], "args", ())]


def _arithmetic(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """A `floordiv` or a `mod` of indices, worked out where that is trivial."""
    if a == static.ZERO or static.is_one(b):
        return a if name == "floordiv" else static.ZERO
    return build.elementwise(name, a, b)


class Elements:
    """Collects in `lets` the index variables that the source had named, for the loop that is being built.

    An op that does not work element by element has a method of its name, such as `_permute`, which `of` looks up.
    """

    def __init__(self, fresh: Callable[[str, ir.Type], ir.Name] | None = None) -> None:
        self.fresh = fresh
        self.lets: list[ir.Stmt] = []
        self.named: dict[ir.Expr, ir.Name] = {}

    def operand(self, value: ir.Expr, shape: build.Shape, index: Index) -> ir.Expr:
        """An element of `value` when it is broadcast to `shape`."""
        inner = value.args[0] if isinstance(value, ir.Op) and value.name == "named" else value
        if isinstance(inner, ir.Op) and inner.name == "select" and build.shape_of(inner) == build.shape_of(value):
            return self._either(inner, lambda lazy, side: lazy.operand(side, shape, index))
        sizes = build.shape_of(value)
        missing = max(len(sizes) - len(shape), 0)
        shape = (*sizes[:missing], *shape)
        index = [static.ZERO] * missing + list(index)
        fitted: list[ir.Expr] = []
        last_sizes = shape[len(shape) - len(sizes) :]
        last_index = index[len(index) - len(sizes) :]
        for size, whole, at in zip(sizes, last_sizes, last_index, strict=True):
            if static.is_one(size) or at == static.ZERO:
                fitted.append(static.ZERO)
            else:  # sizes that are spelled differently are equal, or this one is 1
                fitted.append(at if static.same(size, whole) else build.op("wrapped", (at, size), buffers.INDEX))
        return self.of(value, fitted)

    def of(self, value: ir.Expr, index: Index) -> ir.Expr:
        if static.is_static(value) or not isinstance(value.type, ir.Tile | ir.Tuple):
            return value
        if buffers.is_buffer(value):
            return buffers.at(value, index)
        if not isinstance(value, ir.Op | ir.Call) or buffers.is_op(value, "at"):
            return value
        if isinstance(value, ir.Op) and (special := getattr(self, f"_{value.name}", None)):
            return special(value, index)
        kinds = value.type.items if isinstance(value.type, ir.Tuple) else (value.type,)
        shape = getattr(kinds[0], "shape", ())
        kind = ir.Tile(value.type.dtype) if isinstance(value.type, ir.Tile) else value.type
        return replace(value, args=tuple(self.operand(arg, shape, index) for arg in value.args), type=kind)

    def _named(self, op: ir.Op, index: Index) -> ir.Expr:
        value = self.of(op.args[0], index)
        # TileLang sees through a variable that holds an integer, and no other, when it vectorizes.
        is_index = dtypes.always(dtypes.of(op), "int32") and any(at != static.ZERO for at in index)
        if not (self.fresh and is_index and isinstance(value, ir.Op) and value.name == "add"):
            return value
        if value not in self.named:
            self.named[value] = self.fresh(op.option("word"), value.type)
            self.lets.append(ir.Assign(self.named[value], value))
        return self.named[value]

    def _select(self, op: ir.Op, index: Index) -> ir.Expr:
        return self._either(op, lambda lazy, side: lazy.of(side, index if build.shape_of(side) else ()))

    def _either(self, op: ir.Op, element: Callable[["Elements", ir.Expr], ir.Expr]) -> ir.Expr:
        if not isinstance(op.type, ir.Tile):
            return op
        lazy = Elements()  # the side that is not chosen may name what does not exist
        sides = [element(lazy, side) for side in op.args[1:]]
        return ir.Op("select", (self.of(op.args[0], ()), *sides), ir.Tile(dtypes.of(op)))

    def _item(self, op: ir.Op, index: Index) -> ir.Expr:
        return replace(op, args=(self.of(op.args[0], index), op.args[1]), type=ir.Tile(dtypes.of(op)))

    def _multiple_of(self, op: ir.Op, index: Index) -> ir.Expr:
        return self.of(op.args[0], index)

    def _full(self, op: ir.Op, index: Index) -> ir.Expr:
        value = op.args[1]
        return build.cast(self.of(value, [static.ZERO] * len(build.shape_of(value))), dtypes.of(op))

    def _arange(self, op: ir.Op, index: Index) -> ir.Expr:
        return build.as_tile(build.index("add", op.args[0], index[0]))

    def _broadcast(self, op: ir.Op, index: Index) -> ir.Expr:
        return self.operand(op.args[0], build.shape_of(op), index)

    def _permute(self, op: ir.Op, index: Index) -> ir.Expr:
        order = _order(op)
        return self.of(op.args[0], [index[order.index(axis)] for axis in range(len(order))])

    def _reshape(self, op: ir.Op, index: Index) -> ir.Expr:
        whole = build.shape_of(op.args[0])
        old = list(static.squeezed(whole))
        new = [(size, at) for size, at in zip(build.shape_of(op), index, strict=True) if not static.is_one(size)]
        # Axes that both shapes start or end with keep their index. Those between go through a flat position.
        first: list[ir.Expr] = []
        last: list[ir.Expr] = []
        while old and new and static.same(old[0], new[0][0]):
            first.append(new.pop(0)[1])
            del old[0]
        while old and new and static.same(old[-1], new[-1][0]):
            last.insert(0, new.pop()[1])
            del old[-1]
        flat: ir.Expr = static.ZERO
        for size, at in new:
            flat = build.index("add", build.index("mul", flat, size), at)
        for axis, size in enumerate(old):
            at = _arithmetic("floordiv", flat, static.product(old[axis + 1 :]))
            first.append(_arithmetic("mod", at, size) if axis else at)
        return self.of(op.args[0], spread(whole, [*first, *last]))

    _expand = _reshape

    def _rolled(self, op: ir.Op, index: Index) -> ir.Expr:
        axis = op.option("axis")
        moved = list(index)
        moved[axis] = _arithmetic("mod", build.index("add", index[axis], op.args[1]), build.shape_of(op)[axis])
        return self.of(op.args[0], moved)

    def _exchanged(self, op: ir.Op, index: Index) -> ir.Expr:
        axis = op.option("axis")
        moved = list(index)
        moved[axis] = build.elementwise("xor", index[axis], op.args[1])
        return self.of(op.args[0], moved)

    def _take(self, op: ir.Op, index: Index) -> ir.Expr:
        """An index outside the axis may give any element, but must not read past the buffer."""
        value, positions = op.args
        axis = op.option("axis")
        position = build.cast(self.operand(positions, build.shape_of(op), index), dtypes.INT32)
        size = build.shape_of(value)[axis]
        moved = [*index[:axis], _arithmetic("mod", position, size), *index[axis + 1 :]]
        return self.operand(value, (*build.shape_of(op)[:axis], size, *build.shape_of(op)[axis + 1 :]), moved)

    def _cat(self, op: ir.Op, index: Index) -> ir.Expr:
        axis = op.option("axis")
        inside = list(index)
        half = build.shape_of(op.args[0])[axis]
        inside[axis] = _arithmetic("mod", index[axis], half)
        is_first = build.as_tile(build.elementwise("lt", index[axis], half))
        return build.where(is_first, *(self.of(part, inside) for part in op.args))

    def _places(self, op: ir.Op) -> list[ir.Expr]:
        return [self.of(each, [static.ZERO] * len(build.shape_of(each))) for each in getattr(op.args[1], "args", ())]

    def _extract(self, op: ir.Op, index: Index) -> ir.Expr:
        moved = []
        for n, size, full, at in zip(self._places(op), *map(build.shape_of, (op, op.args[0])), index, strict=True):
            if not static.same(size, full):
                at = build.op("partial", (build.index("add", build.index("mul", n, size), at),), buffers.INDEX)
            moved.append(at)
        return self.of(op.args[0], moved)

    def _insert(self, op: ir.Op, index: Index) -> ir.Expr:
        whole, _, part = op.args
        tests = []
        inside = []
        for n, size, full, at in zip(self._places(op), build.shape_of(part), build.shape_of(whole), index, strict=True):
            if static.same(size, full):
                inside.append(at)
            else:
                inside.append(_arithmetic("mod", at, size))
                tests.append(build.elementwise("eq", _arithmetic("floordiv", at, size), n))
        test = build.all_of(map(build.as_tile, tests))
        return build.where(test, self.of(part, inside), self.of(whole, index)) if test else self.of(part, inside)


def is_view(value: ir.Expr) -> bool:
    """Whether it only rearranges what a buffer or a scalar holds."""
    if isinstance(value, ir.Op) and value.name == "select":
        return static.is_static(value.args[0]) and all(map(is_view, value.args[1:]))
    return isinstance(value, ir.Name) or (isinstance(value, ir.Op) and value.name in VIEWS and is_view(value.args[0]))


def is_cheap(value: ir.Expr) -> bool:
    """Whether a tile is better worked out where it is used than kept: a view, a constant, an index or a mask."""
    if is_view(value):
        return True
    run_time_ops = [op for op in walk.find(value, ir.Op) if not static.is_static(op)]
    if len(run_time_ops) > _MAX_CHEAP_OPS or walk.find(value, ir.Call):
        return False
    read = buffers.buffers_in(value)
    rank = len(static.squeezed(build.shape_of(value)))
    if dtypes.always(dtypes.of(value), "bool") or not (read or walk.ops(value, "arange")):
        return True
    reads_only_smaller = all(len(build.shape_of(buffer)) < rank for buffer in read)
    return dtypes.always(dtypes.of(value), *dtypes.INTEGERS) and reads_only_smaller


def is_offset(value: ir.Expr) -> bool:
    """Whether it is a short sum, as of a loaded page times a stride. A buffer would hide what it divides by."""
    ops = [op for op in walk.find(value, ir.Op) if not static.is_static(op)]
    is_wide_vector = dtypes.always(dtypes.of(value), "int64") and len(static.squeezed(build.shape_of(value))) == 1
    is_short = len(ops) <= _MAX_CHEAP_OPS and not walk.find(value, ir.Call)
    return is_wide_vector and is_short and bool(walk.ops(value, "mul"))
