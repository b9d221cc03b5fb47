"""What can be told about an index from its form.

TileLang checks the bounds of every access itself, with two exceptions: it does not check an index that is a constant,
and it counts from the end where it can prove an index negative.
"""

from collections.abc import Mapping
from dataclasses import replace

from translate.compiler.analysis.intervals import tile_sizes
from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.inlining import retype

_QUOTIENTS = ("floordiv", "trunc_div", "cdiv", "positive_cdiv", "rshift")


def know_sizes(program: ir.Program) -> ir.Program:
    """A constant of the host's may be any kind of number, but one that sizes a tile is an integer."""

    def change(function: ir.Function) -> ir.Block:
        sizes = {size for size in _sizes(function) if isinstance(size, ir.Name) and size.type == ir.Number("any")}

        def rule(node: ir.Node) -> ir.Node | None:
            return replace(node, type=ir.Number("int")) if isinstance(node, ir.Name) and node in sizes else None

        return retype(function.body, rule) if sizes else function.body

    return walk.map_bodies(program, change)


def _sizes(function: ir.Function) -> set[ir.Expr]:
    spelled = {size for node in walk.find(function.body, ir.Expr) for size in build.shape_of(node)}
    sizes = set(map(static.resolve, spelled))
    return sizes | {size.args[0] for size in sizes if isinstance(size, ir.Op) and size.name == "floordiv"}


def split(index: ir.Expr) -> tuple[ir.Expr, buffers.Given | None] | None:
    """The index as a start plus a lane, or as a start alone. None if it is neither."""
    if isinstance(index, buffers.Given) and _is_lane(index):
        return static.ZERO, index
    if not any(map(_is_lane, walk.walk(index))):
        return None if buffers.buffers_in(index) else (index, None)
    if not isinstance(index, ir.Op) or index.option("wrapping"):
        return None
    if index.name == "cast" and dtypes.always(dtypes.of(index), "int32", "int64"):
        inner = split(index.args[0])
        if not inner or inner[0] == static.ZERO:
            return inner
        return build.cast(inner[0], index.args[1]), inner[1]
    if index.name not in ("add", "sub") or not dtypes.always(dtypes.of(index), "int32", "int64"):
        return None
    left, right = map(split, index.args)
    if not left or not right:
        return None
    (a, left_lane), (b, right_lane) = left, right
    if right_lane and (left_lane or index.name == "sub"):
        return None
    start = build.index("add", a, b) if index.name == "add" else build.elementwise("sub", a, b)
    return start, left_lane or right_lane


def _is_lane(node: ir.Node) -> bool:
    return node in buffers.lanes(8)


class Ranges:
    """Answers questions about an index's values, following variables to their definitions."""

    def __init__(self, function: ir.Function, definitions: Mapping[str, list[ir.Expr]]) -> None:
        self.definitions = definitions
        self.sizes = tile_sizes(ir.Program(()), function.body)
        self.known: dict[tuple[str, str], bool] = {}

    def _through(self, test: str, name: ir.Name, otherwise: bool) -> bool:
        """Puts the method named `test` to each definition of a variable. `otherwise` is for one that has none."""
        if (test, name.id) not in self.known:
            answers = [getattr(self, test)(value) for value in self.definitions.get(name.id, ())]
            combine = any if test == "may_wrap" else all
            self.known[test, name.id] = combine(answers) if answers else otherwise
        return self.known[test, name.id]

    def is_positive(self, value: ir.Expr) -> bool:
        return static.is_static(value) and (static.resolve(value) in self.sizes or (static.literal(value) or 0) > 0)

    def is_natural(self, value: ir.Expr) -> bool:
        """Whether it cannot be negative."""
        if static.is_static(value) and (self.is_positive(value) or static.literal(value) == 0):
            return True
        if isinstance(value, ir.Name):
            return self._through("is_natural", value, otherwise=False)
        if not isinstance(value, ir.Op):
            return isinstance(value, buffers.Given)
        if _is_hidden(value):
            return False
        if value.name in ("add", "mul", "min", *_QUOTIENTS) and dtypes.always(dtypes.of(value), "int32", "int64"):
            return all(map(self.is_natural, value.args))
        if value.name in ("full", "mod"):
            return self.is_natural(value.args[1])
        return value.name in ("shape", "wrapped")

    def may_wrap(self, value: ir.Expr) -> bool:
        """Whether TileLang might prove it negative."""
        if self.is_natural(value) or self.is_unbounded(value):
            return False
        if static.is_static(value):
            return True
        if isinstance(value, ir.Name):
            return self._through("may_wrap", value, otherwise=False)
        if not isinstance(value, ir.Op):
            return True
        if value.name in ("add", "mul", "min", "max", "where", "select", *_QUOTIENTS):
            return any(map(self.may_wrap, value.args[-2:]))
        return self.may_wrap(value.args[0]) if value.name == "cast" else value.name not in ("mod", "and")

    def is_unbounded(self, value: ir.Expr) -> bool:
        """Whether TileLang knows no upper limit for it."""
        if static.is_static(value):
            return False
        if isinstance(value, ir.Name):
            return self._through("is_unbounded", value, otherwise=True)
        if not isinstance(value, ir.Op):
            return not _is_lane(value)
        if _is_hidden(value):
            return not self.is_constant(value)
        if value.name in ("add", "max"):
            return any(map(self.is_unbounded, value.args))
        if value.name == "mul":
            pairs = (value.args, value.args[::-1])
            return any(self.is_unbounded(a) and not self.may_wrap(b) for a, b in pairs)
        return value.name == "at" or (value.name in ("sub", "cast", *_QUOTIENTS) and self.is_unbounded(value.args[0]))

    def is_constant(self, value: ir.Expr) -> bool:
        """Whether it may be a plain number once the kernel is built."""
        if isinstance(value, ir.Name) and not static.is_static(value):
            return self._through("is_constant", value, otherwise=False)
        if isinstance(value, ir.Op) and value.name not in ("at", "shape"):
            return all(map(self.is_constant, value.args))
        return static.is_static(value) or buffers.is_op(value, "shape")


def _is_hidden(op: ir.Op) -> bool:
    """Whether it is computed on bits, which tell TileLang nothing about its range."""
    return bool(op.option("wrapping")) and op.name != "cdiv"
