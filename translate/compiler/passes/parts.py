"""Lets a matrix kernel's block be split by rows among several, where its accumulator is too large for one.

Sources reach such tiles by spreading a block over a cluster. Triton's own clusters have given wrong products, in a
stage that no simulator sees. This split is ordinary code, which the gate checks.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer, size_word
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.ir.schedule import Choice, Context
from translate.compiler.passes.launch import with_knob

_PARTS = ir.Name("PARTS", ir.Number("int"))  # the launcher's name for it
_AXIS = static.const(2)  # of the grid
_ROW_BY_ROW = ("where", "select", "cast", "bitcast", "full", "arange", "expand", "permute", "dtype_of")
PARTS = Choice("parts", (True, False), default=True)  # whether the launcher may split a block


def allow_parts(program: ir.Program, context: Context) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: _split(program, kernel, context))


def _split(program: ir.Program, kernel: ir.Function, context: Context) -> ir.Function:
    assert kernel.launch
    if not kernel.launch.dot:
        return kernel
    sizes = {static.resolve(build.shape_of(dot)[-2]) for dot in walk.ops(kernel.body, "dot")}
    rows = sizes.pop() if len(sizes) == 1 else None
    if (
        kernel.launch.fits
        or not isinstance(rows, ir.Name)
        or _PARTS.id in Namer.of(kernel).taken
        or not _Rows(rows).are_apart(program, kernel)
        or not context.choose(PARTS, kernel.name)
    ):
        return kernel
    namer = Namer.of(kernel)
    size = static.integer("floordiv", rows, _PARTS)
    part = ir.Name(namer.fresh(f"PART_{size_word(rows).upper() or 'ROWS'}"), size.type, size)
    first = ir.Name(namer.fresh("part_start"), ir.Tile(dtypes.INT32))
    head = (
        ir.Assign(part, size, comment="# a large tile's rows are split among blocks"),
        ir.Assign(first, build.index("mul", build.op("block_id", (_AXIS,), first.type), part)),
    )
    body = walk.rewrite(kernel.body, lambda node: _Rows(rows).narrow(node, part, first))
    return with_knob(replace(kernel, body=head + body, launch=replace(kernel.launch, rows=rows)), _PARTS, (1,))


class _Rows:
    """The axes of one size. They can be split if no value ever crosses from one of their positions to another."""

    def __init__(self, size: ir.Name) -> None:
        self.size = size

    def marks(self, shape: build.Shape) -> list[bool]:
        """For each axis of the squeezed shape, whether it is the rows' axis."""
        return [static.same(size, self.size) for size in static.squeezed(shape)]

    def are_apart(self, program: ir.Program, kernel: ir.Function) -> bool:
        code = tuple(function.body for function in walk.reachable(program, kernel))
        if any(static.literal(op.args[0]) not in (0, 1) for op in walk.ops(code, "block_id", "num_blocks")):
            return False
        # A barrier marks stores that may overlap, and parts would not keep their order.
        if walk.find(code, ir.Atomic) or walk.ops_with(code, "print", "barrier") or walk.find(code[1:], ir.Store):
            return False
        written = {root for store in walk.find(kernel.body, ir.Store) for root in walk.roots(store.access.array)}
        read = [load.access.array for load in walk.find(kernel.body, ir.Load)]
        read += [arg for call in walk.find(kernel.body, ir.Call) for arg in call.args]
        if any(walk.roots(array) & written for array in read):
            return False
        return all(map(self._keeps_rows, walk.walk(kernel.body)))

    def _keeps_rows(self, node: ir.Node) -> bool:
        if isinstance(node, ir.Store):
            shape = _extent(node.access)
            value = self.marks(build.shape_of(node.value))
            return self._is_simple(shape) and True in self.marks(shape) and value in ([], self.marks(shape))
        if not isinstance(node, ir.Expr):
            return True
        shapes = [build.shape_of(each) for each in (node, *getattr(node, "args", ()))]
        if not any(self.size.id in walk.names(tuple(map(static.resolve, shape))) for shape in shapes):
            return not isinstance(node, ir.Call) or not isinstance(node.type, ir.Tuple) or _are_scalars(node.type)
        if not all(map(self._is_simple, shapes)) or not isinstance(node, ir.Op):
            return isinstance(node, ir.Name | ir.Load) and self._is_simple(shapes[0])
        marks = list(map(self.marks, shapes))
        if node.name == "dot":
            result, left, right = marks[:3]
            total = marks[-1]
            return result[-2:] == left[-2:] == total[-2:] == [True, False] and True not in right
        if node.name == "reshape":
            return static.same_shape(static.squeezed(shapes[0]), static.squeezed(shapes[1]))
        if node.name == "broadcast":
            return all(static.is_one(old) or static.same(old, new) for new, old in zip(*shapes[:2], strict=True))
        return node.name in _ROW_BY_ROW or is_elementwise(node.name)

    def _is_simple(self, shape: build.Shape) -> bool:
        """Whether the rows' size appears at most once in the shape, and as a whole axis."""
        mentions = [size for size in shape if self.size.id in walk.names(static.resolve(size))]
        return len(mentions) <= 1 and all(static.same(size, self.size) for size in mentions)

    def narrow(self, node: Any, part: ir.Expr, first: ir.Expr) -> Any:
        """The node for only `part` rows, which start at row `first`."""

        def cut(shape: build.Shape) -> build.Shape:
            return tuple(part if static.same(size, self.size) else size for size in shape)

        if isinstance(node, ir.View):
            offsets = []
            for offset, size in zip(node.offsets, node.shape, strict=True):
                is_rows = static.same(size, self.size)
                offsets.append(build.index("add", offset, first) if is_rows else offset)
            return replace(node, offsets=tuple(offsets), shape=cut(node.shape))
        if not isinstance(node, ir.Expr):
            return node
        shape = build.shape_of(node)
        if True not in self.marks(shape):
            return node
        node = replace(node, type=ir.Tile(dtypes.of(node), cut(shape)))  # type: ignore[type-var]
        if isinstance(node, ir.Op) and node.name == "arange":
            return build.index("add", first, build.arange(part))
        if isinstance(node, ir.Op) and node.name in ("full", "reshape", "broadcast"):
            at = 0 if node.name == "full" else 1  # the argument that is the shape
            return replace(node, args=(*node.args[:at], static.pack(cut(shape)), *node.args[at + 1 :]))
        return node


def _extent(access: ir.Access) -> build.Shape:
    return access.shape if isinstance(access, ir.View) else build.broadcast_shape(*map(build.shape_of, access.indices))


def _are_scalars(kind: ir.Type) -> bool:
    return all(map(_are_scalars, kind.items)) if isinstance(kind, ir.Tuple) else not getattr(kind, "shape", ())
