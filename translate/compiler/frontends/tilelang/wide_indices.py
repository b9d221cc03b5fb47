"""Computes indices in 64 bits for the calls that need it, as TileLang does.

Arithmetic on the way to an address is done in `index_dtype`. That is int32 unless the host finds that an index can
reach 2**31, so small tensors pay nothing. Other arithmetic keeps its width, and wraps as it did. That width is
`counter_dtype` if it involves a counter that runs to `T.ceildiv(n, block)`, which TileLang makes int64 for a large `n`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial, reduce
from typing import Any

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.frontends.tilelang.magnitudes import SAME_VALUES, Magnitudes, covers
from translate.compiler.frontends.tilelang.overflow import Overflow
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_RING = ("add", "sub", "mul", "neg", "and", "or", "xor", "invert", "full", *SAME_VALUES)  # low bits need only low bits
_GROWING = ("add", "sub", "mul", "lshift")
_CUTTING = ("mod", "trunc_mod", "and", "or", "xor", "invert", "rshift")  # they show whether an operand has wrapped
_LONGEST_STEP = 2**12
_CHOICES = ("where", "select")
_ARITHMETIC = (*_RING, *_GROWING, *_CUTTING, *_CHOICES, "floordiv", "cdiv", "trunc_div", "min", "max", "abs")


class _Use(Enum):
    INDEX = auto()
    VALUE = auto()
    LOW_BITS = auto()  # a value of which only 32 bits are kept


@dataclass
class Width:
    """A dtype that is int64 if a flag says so, and the bounds from which the host works the flag out."""

    flag: ir.Name
    dtype: ir.Name
    bounds: dict[str, None] = field(default_factory=dict)  # as host code, in order

    @classmethod
    def named(cls, flag_name: str, dtype_name: str) -> "Width":
        flag = ir.Name(flag_name, ir.Number("bool"))
        choice = static.choose(flag, dtypes.INT64, dtypes.INT32)
        return cls(flag, ir.Name(dtype_name, ir.DType(("int32", "int64")), choice))

    def definition(self) -> ir.Assign:
        assert self.dtype.definition
        return ir.Assign(self.dtype, self.dtype.definition)


def widen(w: Writer, grid: Sequence[ir.Expr], is_conditional: bool, index: Width, counter: Width) -> bool:
    """Widens the writer's statements, and adds what decides the two dtypes to their bounds.

    Returns whether all that can overflow is marked so.
    """
    widening = _Widening(w, Magnitudes(w, grid, is_conditional), grid, index.dtype, counter.dtype)
    block = widening.run(tuple(w.block))
    overflow = Overflow(widening.magnitudes, widening.fits)
    w.block = list(overflow.marked(block))
    index.bounds |= dict.fromkeys(map(w.parameters.text, widening.index_bounds()))
    index.bounds |= widening.tensor_sizes
    counter.bounds |= dict.fromkeys(map(w.parameters.text, widening.long_extents))
    return overflow.boxes_fit


def _is_int32(value: ir.Expr) -> bool:
    return isinstance(value.type, ir.Tile) and dtypes.always(value.type.dtype, "int32")


def _is_arithmetic(value: ir.Expr) -> bool:
    is_integer = isinstance(value.type, ir.Tile) and dtypes.always(value.type.dtype, "int32", "int64")
    return is_integer and isinstance(value, ir.Op) and value.name in _ARITHMETIC


def _operands(op: ir.Op) -> range:
    """The positions of the arguments that are numbers of the result's kind."""
    if op.name in SAME_VALUES:
        return range(1)
    if op.name == "full":
        return range(1, 2)
    return range(1 if op.name in _CHOICES else 0, len(op.args))


def _retyped(op: ir.Op, args: list[ir.Expr]) -> ir.Op:
    """The op on other operands, which may be wider."""
    tiles = [args[n] for n in _operands(op) if not static.is_static(args[n])]
    dtype = reduce(dtypes.promote, map(dtypes.of, tiles), dtypes.of(op))
    if op.name == "select":
        args[1:] = (build.cast(arg, dtype) for arg in args[1:])
    if op.name == "full":
        args[2] = dtype
    return replace(op, args=tuple(args), type=ir.Tile(dtype, build.shape_of(op)))


class _Widening:
    def __init__(
        self, w: Writer, magnitudes: Magnitudes, grid: Sequence[ir.Expr], index: ir.Name, counter: ir.Name
    ) -> None:
        self.w = w
        self.magnitudes = magnitudes
        self.grid = grid
        self.index_dtype = index
        self.counter_dtype = counter
        self.definitions = magnitudes.definitions
        self.offsets: set[str] = set()  # the variables on the way to an address
        self.dtypes: dict[str, ir.Expr] = {}  # of the variables that are no longer int32
        self.bounds: list[IndexPoly] = []
        self.tensor_sizes: dict[str, None] = {}  # host code, for tensors whose shapes it cannot name
        self.long_extents: dict[ir.Expr, None] = {}
        self.long: set[str] = set()  # the variables that are int64 in TileLang if one of those is large

    def run(self, block: ir.Block) -> ir.Block:
        """A use shows how a variable has to be defined, so this is repeated until nothing more is found."""
        for statement in walk.statements(block):
            self._note_long(statement)
        while True:
            offsets = set(self.offsets)
            bounds = list(self.bounds)
            widths = dict(self.dtypes)
            result = self._any(block)
            if offsets != self.offsets or bounds != self.bounds:
                self.dtypes = {}
            elif widths == self.dtypes:
                return result

    def index_bounds(self) -> list[ir.Expr]:
        return [self.w.algebra.expr(bound) for bound in self.bounds]

    def fits(self, value: ir.Expr) -> bool:
        """Whether a value that depends on no data fits its dtype. Sizes that each call decides are taken to."""
        if self.magnitudes.of(value) is None:
            return not self._may_wrap(value)
        return self._is_watched(value)

    def _note_long(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.For(counter=name, stop=extent):
                pass
            case ir.Assign(ir.Name() as name, ir.Op("block_id", (axis,))):
                extent = self.grid[static.literal(axis)]
            case ir.Assign(ir.Name() as name, value) if name.id in self.definitions and self._is_long(value):
                self.long.add(name.id)
                return
            case _:
                return
        opened = self.w.algebra.expr(self.magnitudes.poly(static.resolve(extent)))
        for dividend in (op.args[0] for op in walk.ops(opened, "cdiv")):
            bound = self.magnitudes.of(dividend) if self.magnitudes.is_on_host(dividend) else None
            if bound is not None and self._watch(bound):
                self.long_extents[dividend] = None
                self.long.add(name.id)

    def _is_long(self, value: ir.Expr) -> bool:
        if isinstance(value, ir.Name):
            return value.id in self.long
        if not (isinstance(value, ir.Op) and _is_arithmetic(value)) or self.magnitudes.is_small(value):
            return False
        return any(self._is_long(value.args[n]) for n in _operands(value))

    def _watch(self, bound: IndexPoly) -> bool:
        """Has the host compare a bound with 2**31. Returns whether it can be that large."""
        large = self.magnitudes.large_part(bound)
        if large.literal is not None and large.literal < 2**30:
            return False
        if not any(covers(known, large) for known in self.bounds):
            self.bounds = [known for known in self.bounds if not covers(large, known)]
            self.bounds.append(large)
        return True

    def _is_watched(self, value: ir.Expr) -> bool:
        """Whether it fits in `index_dtype`."""
        bound = self.magnitudes.of(value)
        if bound is None:
            return False
        large = self.magnitudes.large_part(bound)
        return not large.terms or any(covers(known, large) for known in self.bounds)

    def _watch_index(self, index: ir.Expr, array: ir.Name, axis: int) -> bool:
        """Returns whether an index can be too large for 32 bits. One that depends on data can if its tensor is."""
        steps = self._steps(index, self.magnitudes.counters)
        dividends = [each.args[0] for each in steps if isinstance(each, ir.Op) and each.name in ("floordiv", "cdiv")]
        bounds = [bound for bound in map(self.magnitudes.of, (index, *dividends)) if bound is not None]
        if len(bounds) > len(dividends):  # each of them has a bound
            are_large = list(map(self._watch, bounds))
            return any(are_large)
        return self._watch_tensor(array, None if dividends else axis)

    def _watch_tensor(self, array: ir.Name, axis: int | None) -> bool:
        """Returns whether an axis, or with None the whole tensor, can be too large for 32 bits."""
        shape = self.w.parameters.shapes[array.id]
        if shape is not None:
            sizes = shape if axis is None else shape[axis : axis + 1]
            if any(map(_is_int32, sizes)):  # a run-time size of 32 bits
                return False
            bound = self.magnitudes.of(reduce(partial(build.index, "mul"), sizes))
            if bound is not None:
                return self._watch(bound)
        text = self.w.parameters.texts[array.id]
        self.tensor_sizes[f"0 if {text} is None else {text}.numel()"] = None
        return True

    def _steps(self, index: ir.Expr, seen: frozenset[str] = frozenset()) -> Iterator[ir.Expr]:
        """The index, and the arithmetic that leads to it at run time. The names in `seen` are not looked into."""
        if static.is_static(index):
            return
        yield index
        if isinstance(index, ir.Name) and index.id not in seen:
            for value in self.definitions.get(index.id, ()):
                yield from self._steps(value, seen | {index.id})
        elif isinstance(index, ir.Op) and _is_arithmetic(index) and index.name not in _CUTTING:
            for n in _operands(index):
                yield from self._steps(index.args[n], seen)

    def _any(self, node: Any) -> Any:
        """Rewrites a node, whose own type stays as it is."""
        match node:
            case tuple():
                return tuple(map(self._any, node))
            case ir.Assign(ir.Name() as name, value) if name.id in self.definitions and _is_int32(name):
                value = self._integer(value, _Use.INDEX if name.id in self.offsets else _Use.VALUE)
                name = self._defined(name, [value])
                return replace(node, target=name, value=build.cast(value, dtypes.of(name)))
            case ir.For():
                return self._loop(node)
            case ir.View():
                return replace(node, offsets=tuple(self._offset(node, axis) for axis in range(len(node.offsets))))
            case ir.Gather():
                indices = tuple(self._index(index, node.array, axis) for axis, index in enumerate(node.indices))
                return replace(node, indices=indices, mask=self._any(node.mask))
            case ir.Expr() if _is_int32(node) and (isinstance(node, ir.Name) or _is_arithmetic(node)):
                return build.cast(self._integer(node, _Use.LOW_BITS), dtypes.INT32)
            case ir.Op() if node.name in static.COMPARISONS and any(map(_is_int32, node.args)):
                return self._comparison(node)
            case ir.Op() if self._promotes(node):
                return replace(node, args=tuple(self._integer(arg, _Use.VALUE) for arg in node.args))
            case ir.Node():
                return walk.map_children(node, self._any)
        return node

    def _promotes(self, op: ir.Op) -> bool:
        """Whether an op converts its integer operands to its own dtype, whatever their width."""
        if not isinstance(op.type, ir.Tile):
            return False
        return op.name == "cast" or (op.name in (*_ARITHMETIC, "truediv") and op.name not in ("full", "select"))

    def _defined(self, name: ir.Name, values: list[ir.Expr]) -> ir.Name:
        """A variable, in a dtype that holds these values and all others that it is given."""
        found = [dtypes.of(value) for value in values if not static.is_static(value)]
        dtype = reduce(dtypes.promote, found, self.dtypes.get(name.id, dtypes.INT32))
        if dtype != dtypes.INT32:
            self.dtypes[name.id] = dtype
        return replace(name, type=ir.Tile(dtype, build.shape_of(name)))

    def _loop(self, loop: ir.For) -> ir.For:
        if not _is_int32(loop.counter):
            return walk.map_children(loop, self._any)
        use = _Use.INDEX if loop.counter.id in self.offsets else _Use.VALUE
        start, stop, step = (self._integer(each, use) for each in (loop.start, loop.stop, loop.step))
        bound = self.magnitudes.of(loop.counter)
        may_run_far = loop.step != static.ONE or (static.is_static(start) and not self.magnitudes.is_small(start))
        if may_run_far and static.is_static(stop) and bound is not None and self._watch(bound):
            stop = build.cast(stop, self.index_dtype)
        outer = self.dtypes.pop(loop.counter.id, None)  # the name may have another use elsewhere
        counter = self._defined(loop.counter, [start, stop, step])
        body = self._any(loop.body)
        self.dtypes.pop(counter.id, None)
        if outer is not None:
            self.dtypes[counter.id] = outer
        return replace(loop, counter=counter, start=start, stop=stop, step=step, body=body)

    def _offset(self, view: ir.View, axis: int) -> ir.Expr:
        """The positions of a box are added to its offset later, in the offset's dtype."""
        old = view.offsets[axis]
        offset = self._index(old, view.array, axis)
        is_narrow = static.is_static(offset) or (_is_int32(offset) and not view.aligned)
        assert isinstance(view.array, ir.Name)
        if is_narrow and not static.is_one(view.shape[axis]) and self._watch_index(old, view.array, axis):
            return build.cast(offset, self.index_dtype)
        return offset

    def _index(self, index: ir.Expr, array: ir.Expr, axis: int) -> ir.Expr:
        assert isinstance(array, ir.Name)
        grows = any(isinstance(each, ir.Op) and each.name in _GROWING for each in self._steps(index))
        is_large = grows and self._watch_index(index, array, axis)
        return self._integer(index, _Use.INDEX if is_large else _Use.VALUE)

    def _comparison(self, op: ir.Op) -> ir.Op:
        """A compile-time number that is too large for int32 widens the other side."""
        args = [self._integer(arg, _Use.VALUE) for arg in op.args]
        for side, other in ((0, 1), (1, 0)):
            is_number = args[side].type in (ir.Number("int"), ir.Number("any")) and _is_int32(args[other])
            if not is_number or self._is_watched(op.args[other]):
                continue
            bound = self.magnitudes.of(args[side])
            if bound is not None and self._watch(bound):
                args[other] = build.cast(args[other], self.index_dtype)
        return replace(op, args=tuple(args))

    def _integer(self, value: ir.Expr, use: _Use) -> ir.Expr:
        """Rewrites a value that may come out wider than it was."""
        if isinstance(value, ir.Name):
            if not _is_int32(value):
                return value
            if use is _Use.INDEX:
                self.offsets.add(value.id)
            return self._defined(value, [])
        if not (isinstance(value, ir.Op) and _is_arithmetic(value)):
            return self._any(value)
        inner = self._operand_use(value, use)
        args = [self._integer(a, inner) if n in _operands(value) else self._any(a) for n, a in enumerate(value.args)]
        if not _is_int32(value):
            return _retyped(value, args)
        if inner is _Use.VALUE and self._may_wrap(value):
            return self._in_own_dtype(value, args)
        is_narrow = all(static.is_static(arg) or _is_int32(arg) for arg in args)
        needs_all_bits = inner is _Use.INDEX or (inner is _Use.VALUE and self._is_long(value))
        if value.name in _GROWING and is_narrow and needs_all_bits and not self.magnitudes.is_small(value):
            self._widen_one(args)
        return _retyped(value, args)

    def _operand_use(self, op: ir.Op, use: _Use) -> _Use:
        if use is _Use.LOW_BITS:
            return use if op.name in _RING else _Use.VALUE
        return _Use.VALUE if op.name in _CUTTING and self._may_wrap(op) else use

    def _may_wrap(self, value: ir.Expr, seen: frozenset[str] = frozenset()) -> bool:
        """Whether it involves a product that is no position in a tensor, as a hash does."""
        if isinstance(value, ir.Name):
            definitions = () if value.id in seen | self.offsets else self.definitions.get(value.id, ())
            return any(self._may_wrap(each, seen | {value.id}) for each in definitions)
        if not (isinstance(value, ir.Op) and _is_arithmetic(value)):
            return False
        is_product = value.name == "lshift" or (value.name == "mul" and not any(map(self._is_step, value.args)))
        if is_product and not self._is_watched(value):
            return True
        return any(self._may_wrap(value.args[n], seen) for n in _operands(value))

    def _is_step(self, factor: ir.Expr) -> bool:
        """Whether a factor is a size, or a number as small as a tile's."""
        number = self.w.parameters.literal(factor)
        if number is not None:
            return abs(number.value) <= _LONGEST_STEP
        return static.is_static(factor) and walk.names(static.resolve(factor)) <= self.w.lessons.counts

    def _in_own_dtype(self, op: ir.Op, args: list[ir.Expr]) -> ir.Expr:
        """The op in the dtype that TileLang gives it."""
        dtype = self.counter_dtype if self._is_long(op) else dtypes.INT32
        for n in _operands(op):
            is_wide = not static.is_static(args[n]) and not _is_int32(args[n])
            if is_wide or self._is_long(op.args[n]):
                args[n] = build.cast(args[n], dtype)
        return _retyped(op, args)

    def _widen_one(self, args: list[ir.Expr]) -> None:
        """Casts the smaller of two operands. A block's index is cast where it is defined."""
        ranks = {n: len(build.shape_of(arg)) for n, arg in enumerate(args) if not static.is_static(arg)}
        n = min(ranks, key=ranks.__getitem__)
        operand = args[n]
        if isinstance(operand, ir.Name) and walk.ops(tuple(self.definitions.get(operand.id, ())), "block_id"):
            self.dtypes[operand.id] = self.index_dtype
        args[n] = build.cast(operand, self.index_dtype)
