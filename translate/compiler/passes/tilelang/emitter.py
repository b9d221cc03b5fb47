"""Writes the statements that put tile values into buffers."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from translate.compiler.ir import buffers, build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang import elements
from translate.compiler.passes.tilelang.elements import Elements, Index
from translate.compiler.passes.tilelang.ops import widened
from translate.core.diagnostics import Location, Refusal, refuse

_Result = TypeVar("_Result")


def word_of(name: ir.Expr) -> str:
    """The name that the source gave it."""
    return name.id.partition("#")[0] if isinstance(name, ir.Name) else ""


def is_made_after(name: ir.Name, number: int) -> bool:
    """Whether the emitter made the name after it had given out that number."""
    return int(name.id.partition("#")[2] or -1) > number


def is_scalar(value: ir.Expr) -> bool:
    return not static.squeezed(build.shape_of(value))


class Emitter:
    def __init__(self, location: Location) -> None:
        self.output: list[ir.Stmt] = []
        self.location = location
        self.numbers = itertools.count()
        self.definitions: dict[str, list[ir.Expr]] = {}  # what each scalar that never changes can be
        self.threads = buffers.Given("#threads", ir.Number("int"))

    def refusal(self, message: str) -> Refusal:
        return refuse("T110", message, self.location)

    def fresh(self, word: str, kind: ir.Type) -> ir.Name:
        return ir.Name(f"{word}#{next(self.numbers)}", kind)

    def emit(self, statement: ir.Stmt) -> None:
        self.output.append(replace(statement, location=self.location))

    def collect(self, write: Callable[[], object]) -> ir.Block:
        """Returns the statements that `write` emits, and keeps them out of the output."""
        outer = self.output
        self.output = []
        try:
            write()
            return tuple(self.output)
        finally:
            self.output = outer

    def scalar(self, value: ir.Expr) -> ir.Expr:
        return Elements().of(value, [static.ZERO] * len(build.shape_of(value)))

    def let(self, word: str, value: ir.Expr) -> ir.Name:
        """Puts a scalar in a new variable that never changes."""
        value = self.scalar(value)
        name = self.fresh(word, value.type)
        self.definitions[name.id] = [value]
        self.emit(ir.Assign(name, value))
        return name

    def loop(self, shape: build.Shape, body: Callable[[Elements, Index], Iterable[ir.Stmt]]) -> None:
        """A loop over a shape. One that has a single element runs on a single thread."""
        reader = Elements(self.fresh)
        statements = list(body(reader, elements.every(shape)))
        self.emit(buffers.parallel(static.squeezed(shape) or (static.ONE,), (*reader.lets, *statements)))

    def buffer(self, word: str, dtype: ir.Expr, shape: build.Shape) -> ir.Name:
        return self.fresh(word, ir.Tile(dtype, static.squeezed(shape)))

    def write(self, storage: ir.Name, value: ir.Expr, augmented: bool = False) -> ir.Expr:
        """Puts a value in a variable or a buffer, and gives what reads it back."""
        shape = build.shape_of(value)
        if not build.shape_of(storage):
            self.emit(ir.Assign(storage, self.scalar(value), augmented))
            return build.reshape(storage, shape)
        view = build.reshape(storage, shape)
        self.loop(shape, lambda reader, at: [ir.Assign(reader.of(view, at), reader.of(value, at), augmented)])
        return view

    def keep(self, word: str, value: ir.Expr) -> ir.Expr:
        """Works a value out here and now."""
        if is_scalar(value):
            return build.reshape(self.let(word, value), build.shape_of(value))
        if isinstance(value, ir.Op) and value.name == "cast" and _is_buffers(value.args[0]):
            return self._converted(word, value, value.args[0])
        return self.write(self.buffer(word, dtypes.of(value), build.shape_of(value)), value)

    def _converted(self, word: str, cast: ir.Op, view: ir.Expr) -> ir.Expr:
        """Converts the buffers under a view, so that a product can still take them in the order that they have."""
        assert isinstance(view, ir.Op | ir.Name)
        kind = ir.Tile(dtypes.of(cast), build.shape_of(view))
        if isinstance(view, ir.Name):
            return self.write(self.fresh(word, kind), replace(cast, args=(view, cast.args[1]), type=kind))
        if view.name != "select":
            return replace(view, args=(self._converted(word, cast, view.args[0]), *view.args[1:]), type=kind)
        sides = self._each_side(view, lambda side: self._converted(word, cast, side))
        return ir.Op("select", (view.args[0], *sides), kind)

    def _each_side(self, select: ir.Op, work: Callable[[ir.Expr], _Result]) -> list[_Result]:
        """Works on both sides of a flag's choice, each under the flag: the other's buffers and sizes do not exist."""
        results: list[_Result] = []

        def work_on(side: ir.Expr) -> ir.Block:
            return self.collect(lambda: results.append(work(side)))

        branches = [work_on(side) for side in select.args[1:]]
        if any(branches):
            self.emit(ir.If(select.args[0], *branches))
        return results

    def as_buffer(self, word: str, value: ir.Expr) -> ir.Name:
        """A buffer that holds the value, with its axes in order."""
        if (layout := elements.layout_of(value)) and layout[1] == sorted(layout[1]):
            return layout[0]
        storage = self.buffer(word, dtypes.of(value), build.shape_of(value))
        self.write(storage, value)
        return storage

    def reduction(self, op: ir.Op, word: str) -> ir.Expr:
        value = op.args[0]
        shape = build.shape_of(op)
        dtype = dtypes.of(op)
        if static.is_one(build.shape_of(value)[op.option("axis")]):
            return build.reshape(value, shape)
        axis = len(static.squeezed(build.shape_of(value)[: op.option("axis")]))
        kind = op.name.removeprefix("reduce_")
        if isinstance(value, ir.Op) and value.option("implicit") and elements.layout_of(value.args[0]):
            value = value.args[0]  # the result's dtype is wide enough to count booleans
        layout = elements.layout_of(value)
        if layout and len(layout[1]) == 2:
            source = layout[0]
            axis = layout[1][axis]
        else:
            source = self.as_buffer("terms" if kind == "sum" else "values", value)
        sizes = build.reduced_shape(build.shape_of(source), axis, keepdims=False)
        word = word or f"{word_of(source)}_{kind}"
        result = self.fresh(word if sizes else f"{word}_tile", ir.Tile(widened(dtype), sizes or (static.ONE,)))
        self.emit(buffers.step("reduce_into", source, result, kind=kind, dim=static.const(axis)))
        return build.cast(build.reshape(result if sizes else self.let(word, result), shape), dtype)

    def running_sum(self, op: ir.Op, word: str) -> ir.Expr:
        value = op.args[0]
        shape = build.shape_of(op)
        if static.is_one(shape[op.option("axis")]):
            return value
        sums = self.buffer(word or "sums", widened(dtypes.of(op)), shape)
        view = self.write(sums, build.cast(value, dtypes.of(sums)))
        axis = static.const(len(static.squeezed(shape[: op.option("axis")])))
        self.emit(buffers.step("scan_in_place", sums, dim=axis, reverse=op.option("reverse")))
        return build.cast(view, dtypes.of(op))

    def matrix(self, word: str, value: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """The buffer that holds an operand, and whether it holds it transposed."""
        shape = build.shape_of(value)
        inner = elements.unwrapped(value)
        if shape != static.squeezed(shape):
            storage = self.fresh(word, value.type)
            self.write(storage, value)
            return storage, static.FALSE
        if isinstance(inner, ir.Op) and inner.name in ("select", "permute") and elements.is_view(inner):
            if inner.name == "select":
                (a, a_flag), (b, b_flag) = self._each_side(
                    inner, lambda side: self.matrix(word, _without_unit_axes(side))
                )
                return ir.Op("select", (inner.args[0], a, b), a.type), _flag(inner.args[0], a_flag, b_flag)
            if len(build.shape_of(inner)) == 2:
                buffer, flag = self.matrix(word, inner.args[0])
                return buffer, build.negate(flag)
        if not (layout := elements.layout_of(value)):
            return self.matrix(word, self.keep(word, value))
        return layout[0], static.const(layout[1] != [0, 1])

    def product(self, op: ir.Op, left: tuple[ir.Expr, ir.Expr], right: tuple[ir.Expr, ir.Expr], total: ir.Name) -> None:
        """`gemm` where T.gemm may take the operands as they are, and otherwise `any_gemm`."""
        rows, depth = build.shape_of(op.args[0])
        _, columns = build.shape_of(op.args[1])
        args = left[0], right[0], total
        transposed = {"transpose_A": left[1], "transpose_B": right[1]}
        flags = {key: flag for key, flag in transposed.items() if flag != static.FALSE}
        options = {"threads": self.threads, **flags, "tf32": op.option("tf32")}
        has_dtype = op.option("truncates") or dtypes.may_be(dtypes.of(op.args[0]), *dtypes.HALVES)
        if has_dtype and all((static.literal(size) or 16) >= 16 for size in (rows, columns, depth)):
            self.emit(buffers.step("gemm", *args, **options, truncates=op.option("truncates")))
        else:
            self.emit(buffers.step("any_gemm", *args, **options))


def _without_unit_axes(value: ir.Expr) -> ir.Expr:
    return build.reshape(value, static.squeezed(build.shape_of(value)))


def _is_buffers(value: ir.Expr) -> bool:
    """Whether it is a buffer with its axes in some order, or a flag's choice between such."""
    inner = elements.unwrapped(value)
    if isinstance(inner, ir.Op) and inner.name == "select" and static.is_static(inner.args[0]):
        return all(map(_is_buffers, inner.args[1:]))
    return bool(elements.layout_of(value))


def _flag(test: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """`a if test else b`, for two compile-time flags."""
    if a == b:
        return a
    if (a, b) == (static.TRUE, static.FALSE):
        return test
    if (a, b) == (static.FALSE, static.TRUE):
        return build.negate(test)
    return ir.Op("select", (test, a, b), ir.Number("bool"))
