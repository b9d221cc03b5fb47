"""Leaves the boxes of `strided` arrays that T.copy can move, and makes flat gathers of the others.

TileLang fetches ahead only what T.copy reads, and never a loop with a mask.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.analysis.liveness import live_before
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flattening import flattened, is_strided, parts_of
from translate.compiler.passes.inlining import inline_helpers
from translate.compiler.passes.raising import raise_boxes
from translate.compiler.passes.tilelang.helpers import is_heavy


def find_boxes(program: ir.Program) -> ir.Program:
    """A box under a scalar mask comes as a choice between values, which has to become a branch."""
    raised = raise_boxes(program)
    return program if raised == program else inline_helpers(raised, lambda call: True, is_heavy)


def choose_copies(program: ir.Program) -> ir.Program:
    def body_of(function: ir.Function) -> ir.Block:
        parameters = [each.name.id for each in function.parameters]
        changing = _changed_by_loops(function.body)
        return walk.rewrite(function.body, lambda node: _chosen(node, parameters, changing))

    return walk.map_bodies(program, body_of)


def is_zero_padded(load: ir.Load) -> bool:
    return load.padding is None or repr(static.literal(load.padding)) in ("0", "0.0", "False")


def is_bounded(view: ir.View, axis: int) -> bool:
    """Whether the box may reach outside its array along this axis of its own."""
    return static.literal(view.checked) is not False and (axis in view.may_miss or axis not in view.whole)


def _changed_by_loops(body: ir.Block) -> set[str]:
    """Counters, the variables that carry a value to the next iteration, and what is computed from either."""
    loops = [each for each in walk.statements(body) if isinstance(each, ir.For | ir.While)]
    found = {loop.counter.id for loop in loops if isinstance(loop, ir.For) and not static.is_static(loop.counter)}
    for loop in loops:
        found |= walk.assigned(loop.body) & live_before(loop.body, set())
    for statement in walk.statements(body):
        if walk.reads(statement) & found:
            found |= {name.id for name in walk.targets(statement)}
    return found


def _is_declared_by(view: ir.View, variables: set[str]) -> bool:
    """Whether the view that `load_box` declares would name any of them. TileLang cannot move such a copy."""
    _, _, shape, strides = parts_of(view.array)
    sizes = shape if view.may_miss - view.non_negative else ()
    return bool(walk.names((sizes, strides)) & variables)


def _chosen(node: Any, parameters: list[str], changing: set[str]) -> Any:
    if not (isinstance(node, ir.Load | ir.Store) and isinstance(node.access, ir.View)):
        return flattened(node)
    view = node.access
    if not is_strided(view.array):
        return node
    is_padded = isinstance(node, ir.Store) or is_zero_padded(node)
    checks_row = any(static.is_one(size) and is_bounded(view, axis) for axis, size in enumerate(view.shape))
    is_plain = static.literal(view.checked) is not None and not _is_declared_by(view, changing)
    if not (is_padded and is_plain and static.squeezed(view.shape)) or checks_row:
        return flattened(node)
    return replace(node, access=_with_rows_last(view, parameters))


def _with_rows_last(view: ir.View, parameters: list[str]) -> ir.View:
    """A tile has its array's order of axes, and moves as vectors only along the last."""
    memory, offset, shape, strides = parts_of(view.array)
    long_axes = [view.order[axis] for axis, size in enumerate(view.shape) if not static.is_one(size)]
    rows = max(reversed(long_axes), key=lambda axis: _chance_of_one(strides[axis], parameters))
    axes = [*(axis for axis in range(len(shape)) if axis != rows), rows]
    array = build.strided(memory, offset, tuple(shape[n] for n in axes), tuple(strides[n] for n in axes))
    return replace(view, array=array, order=tuple(map(axes.index, view.order)))


def _chance_of_one(stride: ir.Expr, parameters: list[str]) -> int:
    """A rank, which decides only the speed. A kernel takes a tensor's strides outermost first."""
    while isinstance(stride, ir.Op) and stride.name == "cast":
        stride = stride.args[0]
    if static.literal(stride) == 1:
        return len(parameters)
    return parameters.index(stride.id) if isinstance(stride, ir.Name) and stride.id in parameters else -1
