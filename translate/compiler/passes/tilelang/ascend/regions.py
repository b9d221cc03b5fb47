"""Gathers the work on elements into vector regions, and leaves control flow and transfers to the scalar unit.

The scalar unit has integers and the plainest arithmetic of float32. Any other scalar is computed in a region. A region
hands nothing on but through memory, so such a scalar gets a buffer of one element if it is needed outside.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, cores, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.ascend import steps
from translate.compiler.passes.tilelang.ascend.transfers import arrays_in, revisited
from translate.compiler.passes.tilelang.emitter import word_of
from translate.core.diagnostics import refuse

_WHOLE = ("bool", *dtypes.INTEGERS)
_OF_FLOAT32 = {"add", "sub", "mul", "truediv", "neg", *static.COMPARISONS}
_OF_FLOAT32 |= {"where", "select", "at", "number", "convert", "infinity", "constant"}
_VECTOR_STEPS = ("copy", "fill", "clear", "reduce_into", "barrier")


def form_regions(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, lambda kernel: replace(kernel, body=_Former(program, kernel).body()))


def _is_for_scalar_unit(op: ir.Op) -> bool:
    kinds = [dtypes.of(each) for each in (op, *op.args) if isinstance(each.type, ir.Tile)]
    if all(dtypes.always(kind, *_WHOLE) for kind in kinds):
        return True
    return op.name in _OF_FLOAT32 and all(dtypes.always(kind, "float32", *_WHOLE) for kind in kinds)


def _is_barrier(statement: ir.Stmt) -> bool:
    return bool(buffers.step_of(statement, "barrier"))


class _Former:
    def __init__(self, program: ir.Program, kernel: ir.Function) -> None:
        self.program = program
        self.kernel = kernel
        self.revisited = revisited(kernel)
        self.names = steps.Names("region")
        self.vector_scalars: set[str] = set()

    def body(self) -> ir.Block:
        body = walk.map_statements(self.kernel.body, self._with_plain_header)
        self._find_vector_scalars(body)
        return self._through_buffers(self._block(body))

    def _needs_vector_unit(self, tree: Any) -> bool:
        called = (
            walk.reachable(self.program, self.program.function(each.name)) for each in walk.find(tree, ir.FunctionRef)
        )
        code = (tree, *(function.body for functions in called for function in functions))
        if arrays_in(code) & self.revisited:
            return True
        return not all(
            _is_for_scalar_unit(op)
            for op in walk.find(code, ir.Op)
            if isinstance(op.type, ir.Tile) and op.name != "alloc_var"
        )

    def _with_plain_header(self, statement: ir.Stmt) -> list[ir.Stmt]:
        """Gives a variable to each part of a test, a count or a corner that the scalar unit cannot work out."""
        is_control = bool(walk.blocks(statement)) and not isinstance(statement, buffers.Parallel)
        if not (is_control or buffers.step_of(statement, "assume", *steps.TRANSFERS)):
            return [statement]
        if isinstance(statement, ir.While) and self._needs_vector_unit(statement.condition):
            raise refuse("T110", "Ascend's scalar unit cannot work out this loop's condition", statement.location)
        lets: list[ir.Stmt] = []

        def lift(node: Any) -> Any:
            if isinstance(node, tuple):
                return tuple(map(lift, node))
            is_scalar = isinstance(node, ir.Expr) and isinstance(node.type, ir.Tile) and not node.type.shape
            if is_scalar and self._needs_vector_unit(node):
                name = self.names.fresh("value", node.type)
                lets.append(ir.Assign(name, node, location=statement.location))
                return name
            return walk.map_children(node, lift) if isinstance(node, ir.Node) else node

        blocks = iter(walk.blocks(statement))
        header = walk.map_blocks(lift(walk.header(statement)), lambda _: next(blocks))
        return [*lets, header]

    def _find_vector_scalars(self, body: ir.Block) -> None:
        """A float that follows from a region's work is among them too, which saves a wait for the scalar unit."""
        in_loops = {id(each) for loop in walk.find(body, buffers.Parallel) for each in walk.statements(loop.body)}
        assignments = [
            each for each in walk.find(body, ir.Assign) if id(each) not in in_loops and not buffers.is_allocation(each)
        ]
        count = -1
        while count != len(self.vector_scalars):
            count = len(self.vector_scalars)
            for each in assignments:
                targets = [name for name in walk.targets(each) if isinstance(name.type, ir.Tile)]
                follows = buffers.buffers_in(each.value) or walk.names(each.value) & self.vector_scalars
                is_float = any(dtypes.may_be(dtypes.of(name), *dtypes.FLOATS) for name in targets)
                is_shared = walk.names(tuple(targets)) & self.vector_scalars
                if (follows and is_float) or is_shared or self._needs_vector_unit(each.value):
                    self.vector_scalars |= walk.names(tuple(targets))

    def _is_vector(self, statement: ir.Stmt) -> bool:
        if isinstance(statement, buffers.Parallel) or buffers.step_of(statement, *_VECTOR_STEPS):
            return True
        if isinstance(statement, ir.Assign):
            return not buffers.is_allocation(statement) and bool(walk.names(statement.target) & self.vector_scalars)
        if isinstance(statement, ir.If) and static.is_static(statement.condition):
            inner = [each for each in statement.then + statement.otherwise if not isinstance(each, ir.Comment)]
            return bool(inner) and all(map(self._is_vector, inner))
        return False

    def _block(self, block: ir.Block) -> ir.Block:
        """A statement that does not depend on the open region goes ahead of it, so that regions are few and long."""
        result: list[ir.Stmt] = []
        region: list[ir.Stmt] = []
        comments: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.Comment):
                comments.append(statement)
                continue
            if self._is_vector(statement):
                (region if region else result).extend(comments)
                region.append(statement)
            else:
                if not _may_go_ahead(statement, tuple(region)):
                    result += _closed(region)
                    region = []
                result += [*comments, walk.map_blocks(statement, self._block)]
            comments = []
        return (*result, *_closed(region), *comments)

    def _through_buffers(self, body: ir.Block) -> ir.Block:
        uses = walk.mentions(body)
        regions = walk.find(body, cores.VectorRegion)
        inside = {name for region in regions for name, count in walk.mentions(region).items() if count == uses[name]}
        names = {name.id: name for name in walk.find(body, ir.Name) if name.id in self.vector_scalars - inside}
        held = {
            key: self.names.fresh(word_of(name), ir.Tile(dtypes.of(name), (static.ONE,))) for key, name in names.items()
        }
        places = {key: buffers.at(buffer, [static.ZERO]) for key, buffer in held.items()}

        def store(place: ir.Expr, value: ir.Expr, statement: ir.Stmt) -> ir.Stmt:
            loop = buffers.parallel((static.ONE,), [ir.Assign(place, value, comment=statement.comment)])
            return replace(loop, location=statement.location)

        def change(statement: ir.Stmt) -> list[ir.Stmt]:
            if not isinstance(statement, ir.Assign) or not walk.names(buffers.places(statement)) & places.keys():
                return [statement]
            if buffers.is_allocation(statement):
                return []
            if isinstance(statement.target, ir.Name):
                return [store(statement.target, statement.value, statement)]
            if not buffers.is_op(statement.target, "tuple"):  # an element, which has such a scalar in its index
                return [statement]
            results = {name: self.names.fresh(word_of(name), name.type) for name in walk.targets(statement)}
            results = {name: result for name, result in results.items() if name.id in places}
            target = static.pack(results.get(name, name) for name in walk.targets(statement))
            return [replace(statement, target=target), *(store(*each, statement) for each in results.items())]

        body = walk.substitute(walk.map_statements(body, change), places)
        return (*map(steps.allocation, held.values()), *body)


def _may_go_ahead(statement: ir.Stmt, region: ir.Block) -> bool:
    if not (isinstance(statement, ir.Assign) or buffers.step_of(statement, "assume", "static_assert", *steps.LOADS)):
        return False
    writes = buffers.writes(region)
    stores_arrays = any(buffers.touches_arrays(buffers.places(each)) for each in walk.statements(region))
    if arrays_in(statement) and (stores_arrays or walk.ops_with(region, "atomic")):  # two arrays may be one tensor
        return False
    return not (buffers.reads((statement,)) & writes or buffers.writes((statement,)) & walk.names(region))


def _closed(region: list[ir.Stmt]) -> list[ir.Stmt]:
    """The threads of a region start and end together, so it needs no barrier there."""
    work = [at for at, each in enumerate(region) if not (_is_barrier(each) or isinstance(each, ir.Comment))]
    if not work:
        return [each for each in region if isinstance(each, ir.Comment)]
    body: list[ir.Stmt] = []
    for at, each in enumerate(region):
        if not _is_barrier(each) or (work[0] < at < work[-1] and not _is_barrier(body[-1])):
            body.append(each)
    return [replace(cores.vector_region(body), location=body[0].location)]
