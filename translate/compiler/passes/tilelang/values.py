"""Follows what each variable of the source holds, and gives it a buffer where it needs one."""

from dataclasses import dataclass, field, replace
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import parts_of
from translate.compiler.passes.tilelang import conversions, elements, memory
from translate.compiler.passes.tilelang.emitter import Emitter, is_made_after, is_scalar, word_of
from translate.compiler.passes.tilelang.indices import Ranges
from translate.compiler.passes.tilelang.pointers import takes_pointers

_GRID = {"block_id": "#block", "num_blocks": "#grid"}


@dataclass
class Scope:
    """The source's variables at one point of the kernel."""

    values: dict[str, ir.Expr] = field(default_factory=dict)  # over buffers and scalars
    storage_of: dict[str, ir.Name] = field(default_factory=dict)  # the buffer or variable that each may write to
    pinned: frozenset[str] = frozenset()  # those that control flow expects to find in their storage
    guards: dict[str, ir.Expr] = field(default_factory=dict)  # the flags without which one has no value

    def copy(self) -> "Scope":
        return Scope(dict(self.values), dict(self.storage_of), self.pinned, dict(self.guards))


def fits(storage: ir.Name, value: ir.Expr) -> bool:
    same_shape = static.same_shape(build.shape_of(storage), static.squeezed(build.shape_of(value)))
    return same_shape and dtypes.equal(dtypes.of(storage), dtypes.of(value))


class Values:
    def __init__(self, function: ir.Function) -> None:
        self.emitter = Emitter(function.location)
        self.scope = Scope()
        self.ranges = Ranges(function, self.emitter.definitions)
        self.memory = memory.Memory(self.emitter, self.ranges, takes_pointers(function))
        self.variables: set[str] = set()  # the scalars that change
        for parameter in function.parameters:
            self.scope.values[parameter.name.id] = parameter.name

    def of(self, node: Any, word: str = "") -> Any:
        """An expression over buffers and scalars, once whatever needs a statement has had one.

        `word` names the buffer, if the expression as a whole gets one.
        """
        if isinstance(node, tuple):
            return tuple(self.of(item) for item in node)
        if isinstance(node, ir.Name):
            return node if static.is_static(node) else self.scope.values[node.id]
        if not isinstance(node, ir.Node) or buffers.is_op(node, "dtype_of"):
            return node
        if buffers.is_op(node, "reshape", "expand", "permute", "cast"):
            assert isinstance(node, ir.Op)
            inner = self.of(node.args[0], word)
            if node.name == "reshape":
                return build.reshape(inner, build.shape_of(node))
            return replace(node, args=(inner, *node.args[1:]))
        node = walk.map_children(node, self.of)
        if isinstance(node, ir.Load):
            return self.memory.load(node, word)
        if isinstance(node, ir.Atomic):
            return self.memory.atomic(node, word)
        return self._op(node, word) if isinstance(node, ir.Op) else node

    def _op(self, op: ir.Op, word: str) -> ir.Expr:
        match op.name:
            case "sum" | "reduce_max" | "reduce_min":
                return self.emitter.reduction(op, word)
            case "cumsum":
                return self.emitter.running_sum(op, word)
            case "exchanged" | "take":  # in a buffer of its own, since its operand's may be written next
                return self.emitter.keep(word or "moved", op)
            case "dot":
                return self._product(op, word or "product", None)
            case "block_id" | "num_blocks":
                given = [buffers.Given(f"{_GRID[op.name]}{axis}") for axis in range(3)]
                axis = static.literal(op.args[0])
                return build.item(static.pack(given), op.args[0] if axis is None else axis, op.type)
            case "shape" | "stride":
                return build.cast(memory.extent(op.args[0], op.name, op.args[1]), dtypes.of(op))
            case "rank" | "is_none" if isinstance(op.args[0].type, ir.Array):
                return replace(op, args=(memory.whole_of(op.args[0]),))
            case "slice":
                ends = [self.frozen(f"{word or 'slice'}_{end}", op.args[n]) for n, end in ((1, "start"), (2, "stop"))]
                return replace(op, args=(op.args[0], *ends))
            case "strided":
                array, offset, shape, strides = parts_of(op)
                sizes = tuple(self._steady("size", each) for each in shape)
                steps = tuple(self._steady("stride", each) for each in strides)
                return build.strided(array, self.emitter.scalar(offset), sizes, steps)
            case "list_item":
                item = self.emitter.fresh(word or "item", op.type)
                self.emitter.emit(ir.Assign(item, replace(op, args=(op.args[0], self.emitter.scalar(op.args[1])))))
                return item
            case "cdiv" if self.ranges.is_positive(op.args[1]) and not op.option("wrapping"):
                return replace(op, name="positive_cdiv")
            case "select" if isinstance(op.type, ir.Array) and not static.is_static(op.args[0]):
                raise self.emitter.refusal("TileLang cannot choose between arrays while the kernel runs")
        return op

    def frozen(self, word: str, value: ir.Expr) -> ir.Expr:
        """A scalar that is cheap to repeat, and that nothing later can change."""
        value = self.emitter.scalar(value)
        is_simple = static.is_static(value) or (not isinstance(value, ir.Op | ir.Call) and self.is_invariant(value))
        return value if is_simple else self.emitter.let(word, value)

    def _steady(self, word: str, value: ir.Expr) -> ir.Expr:
        """A buffer's declaration may read no variable or other buffer."""
        value = self.emitter.scalar(value)
        return value if self.is_invariant(value) else self.emitter.let(word, value)

    def is_invariant(self, value: ir.Expr) -> bool:
        return not (walk.names(value) & self.variables or buffers.buffers_in(value))

    def _product(self, op: ir.Op, word: str, name: str | None) -> ir.Expr:
        left = self._operand("left", op.args[0])
        right = self._operand("right", op.args[1])
        total = op.args[2]
        storage = self.scope.storage_of.get(name or "")
        is_matrix = len(static.squeezed(build.shape_of(op))) == 2
        if name and storage and is_matrix and self._may_write(name, total) and storage not in walk.walk((left, right)):
            self.release(name)
        else:
            storage = self.emitter.fresh(word, ir.Tile(dtypes.of(total), build.shape_of(op)))
        if elements.unwrapped(total) != storage:
            self.emitter.write(storage, total)
        self.emitter.product(op, left, right, storage)
        return storage

    def _operand(self, word: str, value: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        plain = conversions.unconverted(value, self.memory.loaded)
        if plain == value or not elements.is_view(plain):
            return self.emitter.matrix(word, value)
        buffer, is_transposed = self.emitter.matrix(word, plain)
        return conversions.in_dtype(buffer, dtypes.of(value)), is_transposed

    def _may_write(self, name: str, value: ir.Expr) -> bool:
        """An update goes in place. A value that only reuses the name does not, as it may want another layout."""
        storage = self.scope.storage_of.get(name)
        return bool(
            storage and fits(storage, value) and (name in self.scope.pinned or storage in buffers.buffers_in(value))
        )

    def assign(self, target: ir.Name, source: ir.Expr, augmented: bool = False) -> None:
        word = word_of(target)
        first = next(self.emitter.numbers)
        if isinstance(source, ir.Op) and source.name == "dot":
            value = self._product(walk.map_children(source, self.of), word, target.id)
        else:
            value = self.of(source, word)
        if isinstance(value.type, ir.Number):
            value = build.cast(value, dtypes.of(target))
        self.bind(target.id, value, first, augmented)

    def bind(self, name: str, value: ir.Expr, first: int, augmented: bool = False) -> None:
        """Gives a variable a value. A buffer numbered past `first` was made for it, and belongs to no other."""
        scope = self.scope
        word = name.partition("#")[0]
        storage = scope.storage_of.get(name)
        inner = elements.unwrapped(value)
        if isinstance(value.type, ir.Tile) and inner != storage:
            is_cheap = elements.is_cheap(value) or conversions.may_change_nothing(value, self.memory.loaded)
            is_cheap = is_cheap or (self.memory.has_pointers and elements.is_offset(value))
            is_cheap = is_cheap and not is_scalar(value)
            is_new = isinstance(inner, ir.Name) and is_made_after(inner, first)
            if storage and self._may_write(name, value) and (name in scope.pinned or not is_cheap):
                self.release(name)
                value = self.emitter.write(storage, value, augmented)
            elif is_cheap and not elements.is_view(value):
                value = build.op("named", (value,), value.type, word=word)
            elif is_new or not is_cheap:
                value = value if is_new else self.emitter.keep(word, value)
                kept = elements.unwrapped(value)
                if name not in scope.pinned and isinstance(kept, ir.Name) and buffers.is_buffer(kept):
                    scope.storage_of[name] = kept
        scope.values[name] = value
        scope.guards.pop(name, None)

    def release(self, name: str) -> None:
        """Before a variable's storage is written to, the others that read it get a copy."""
        storage = self.scope.storage_of.get(name)
        values = self.scope.values
        readers = [
            other for other, value in values.items() if storage and other != name and storage.id in walk.names(value)
        ]
        if storage and readers:
            copy = self.emitter.fresh(readers[0].partition("#")[0], storage.type)
            if buffers.is_buffer(storage):
                self.emitter.write(copy, storage)
            else:
                self.emitter.emit(ir.Assign(copy, storage))
            values.update({other: walk.substitute(values[other], {storage.id: copy}) for other in readers})

    def new_storage(self, name: str, value: ir.Expr) -> ir.Name:
        storage = self.emitter.buffer(name.partition("#")[0], dtypes.of(value), build.shape_of(value))
        if not buffers.is_buffer(storage):
            self.variables.add(storage.id)
        return storage

    def copy_to_storage(self, name: str, storage: ir.Name, scope: Scope, shape: build.Shape) -> None:
        """Copies what a variable holds in `scope`, unless it is there already."""
        value = scope.values[name]
        if elements.unwrapped(value) == storage:
            return
        if len(build.shape_of(value)) == len(shape):
            value = _as(value, shape)
        copy = self.emitter.collect(lambda: self.emitter.write(storage, value))
        guard = scope.guards.get(name)
        self.emitter.output += [ir.If(guard, copy)] if guard else copy


def _as(value: ir.Expr, shape: build.Shape) -> ir.Expr:
    """The value, under another spelling of its shape."""
    if static.same_shape(build.shape_of(value), shape):
        return value
    return build.op("named", (value,), ir.Tile(dtypes.of(value), shape), word="index")
