"""Shows that the last lanes of a loaded tile never reach memory.

A product may wrap its rows with `% M`, so that it loads some other row where a box would load zeros. The two are alike
if whatever is computed from those rows stays in them, until a store whose mask leaves them out.
"""

from collections.abc import Sequence

from translate.compiler.analysis.liveness import live_before
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.raising.forms import Lane, Mask, Scope, lanes_of, new_axes

_BY_ELEMENT = ("where", "select", "cast", "bitcast", "broadcast")
_REDUCTIONS = ("sum", "prod", "reduce_max", "reduce_min")
_DIVISIONS = ("floordiv", "mod", "trunc_div", "trunc_mod", "cdiv")  # other lanes might divide by zero


class _Escapes(Exception):
    pass


def is_never_stored(
    program: ir.Program, body: ir.Block, scopes: Sequence[Scope], load: ir.Load, lane: Lane, at_load: Scope
) -> bool:
    """Of the lanes from `lane.limit` on. `scopes` are those of the body's statements."""
    assert lane.limit is not None
    statements = list(walk.statements(body))
    flow = _Flow(program, {}, load, lane.axis)
    try:
        flow.spread(body)
        for statement, scope in zip(statements, scopes, strict=True):
            for access, axis in flow.writes(walk.header(statement)):
                if not _is_left_out(access, axis, lane, scope):
                    return False
    except _Escapes:
        return False
    # The limit may be another in the next iteration.
    integers = at_load.integers
    values = {name for atom in lane.limit.atoms() for name in walk.names(atom)}
    loops = {place for name in values for place in integers.origins[name].loops}
    return not any(live_before(walk.blocks(statements[place])[0], set()) & flow.axes.keys() for place in loops)


def _is_left_out(access: ir.Access, axis: int, lane: Lane, scope: Scope) -> bool:
    if not isinstance(access, ir.Gather) or access.mask is None:
        return False
    integers = scope.integers

    def has_limit(positive: Poly[ir.Expr]) -> bool:
        match lanes_of(positive):
            case [Lane(limit=None) as own] if own.axis == axis and scope.are_equal(own.size, lane.size):
                assert lane.limit is not None
                spare = lane.limit - positive - Poly.of(own)
                return not lanes_of(spare) and integers.proves(spare, scope.context)
        return False

    return all(
        isinstance(mask, Mask) and any(map(has_limit, mask.positives)) for mask in scope.of(access.mask).values()
    )


class _Flow:
    """Follows those lanes through a function, without regard to the order of its statements."""

    def __init__(self, program: ir.Program, axes: dict[str, int], load: ir.Load | None, axis: int) -> None:
        self.program = program
        self.axes = axes  # along which each variable that has them does, counted from the end
        self.load = load
        self.axis = axis

    def spread(self, body: ir.Block) -> None:
        assignments = [each for each in walk.statements(body) if isinstance(each, ir.Assign)]
        count = -1
        while count < len(self.axes):
            count = len(self.axes)
            for statement in assignments:
                axis = self.of(statement.value)
                if axis is None:
                    continue
                if not isinstance(statement.target, ir.Name) or self.axes.setdefault(statement.target.id, axis) != axis:
                    raise _Escapes

    def writes(self, header: ir.Stmt) -> list[tuple[ir.Access, int]]:
        """Where a statement stores them. It may do nothing else with them but assign them."""
        match header:
            case ir.Assign():
                return []
            case ir.Store(access, value) | ir.Evaluate(ir.Atomic(access=access, values=(value,))):
                self._require_none(access)
                axis = self.of(value)
                return [] if axis is None else [(access, axis)]
        self._require_none(header)
        return []

    def _has_them(self, tree: object) -> bool:
        nodes = walk.walk(tree)
        return any(node is self.load or (isinstance(node, ir.Name) and node.id in self.axes) for node in nodes)

    def _require_none(self, tree: object) -> None:
        if any(self.of(node) is not None for node in walk.find(tree, ir.Expr) if self._has_them(node)):
            raise _Escapes

    def of(self, value: ir.Expr) -> int | None:
        if value is self.load:
            return self.axis
        if isinstance(value, ir.Name):
            return self.axes.get(value.id)
        if static.is_static(value) or not self._has_them(value):
            return None
        if isinstance(value, ir.Call):
            return self._of_call(value)
        if not isinstance(value, ir.Op):
            raise _Escapes
        axes = [self.of(arg) for arg in value.args]
        found = set(axes) - {None}
        if len(found) > 1:
            raise _Escapes
        axis = found.pop() if found else None
        return None if axis is None else _through(value, axis, axes)

    def _of_call(self, call: ir.Call) -> int | None:
        if not isinstance(call.callee, ir.FunctionRef):
            raise _Escapes
        callee = self.program.function(call.callee.name)
        given = {name: self.of(value) for name, value in walk.arguments(call, callee).items()}
        inner = _Flow(self.program, {name: axis for name, axis in given.items() if axis is not None}, None, 0)
        inner.spread(callee.body)
        results = set()
        for statement in walk.statements(callee.body):
            if isinstance(statement, ir.Return) and statement.value:
                results.add(inner.of(statement.value))
            elif inner.writes(walk.header(statement)):
                raise _Escapes
        if len(results - {None}) > 1:
            raise _Escapes
        return next(iter(results - {None}), None)


def _through(op: ir.Op, axis: int, operands: list[int | None]) -> int:
    """The result's axis that has those lanes, where each operand has them along this axis or not at all."""
    if op.name in _DIVISIONS and not dtypes.always(dtypes.of(op), *dtypes.FLOATS):
        raise _Escapes
    if is_elementwise(op.name) or op.name in _BY_ELEMENT:
        return axis
    if op.name == "dot" and operands[0] != -1 and operands[1] != -2:
        return axis
    if op.name in ("expand", "reshape", "permute") and (moved := new_axes(op)):
        return moved[axis]
    if op.name in _REDUCTIONS and op.option("axis") is not None:
        reduced = op.option("axis") % len(build.shape_of(op.args[0])) - len(build.shape_of(op.args[0]))
        if reduced != axis:
            return axis + 1 if axis < reduced and not op.option("keepdims") else axis
    raise _Escapes
