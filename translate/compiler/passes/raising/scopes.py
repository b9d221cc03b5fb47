"""Walks a function once, and says what each variable holds at each statement."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from translate.compiler.analysis.dataflow import Loop, bindings
from translate.compiler.analysis.polynomials import Poly
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.raising.forms import ALWAYS, RULES, UNKNOWN, Cases, Scope, chosen, combined
from translate.compiler.passes.raising.integers import Integers, Origin, switch

Step = tuple[tuple[ir.Expr, ...], ir.Expr]  # the compile-time conditions under which a variable moves, and how far


def entry_scope(function: ir.Function) -> Scope:
    integers = Integers()
    names = [parameter.name for parameter in function.parameters]
    scalars = {name.id: integers.new(Origin(name, None), _literal(name)) for name in names if _is_scalar(name)}
    return Scope(integers, scalars, {})


def scopes_at_statements(program: ir.Program, block: ir.Block, entry: Scope) -> list[Scope]:
    """In the order of `walk.statements`. That of a loop is the one before it."""
    walker = _Walker(program, entry.integers)
    walker.block(block, entry)
    return walker.found


def _literal(name: ir.Name) -> ir.Expr | None:
    return name.definition if isinstance(name.definition, ir.Const) else None


def _is_scalar(name: ir.Name) -> bool:
    return static.is_static(name) or (isinstance(name.type, ir.Tile) and not name.type.shape)


def _only_hints(variable: ir.Name, value: ir.Expr | None) -> bool:
    return isinstance(value, ir.Op) and value.name == "multiple_of" and value.args[0] == variable


def _knowing(scope: Scope, condition: ir.Expr, holds: bool) -> Scope:
    known = scope.scalar(condition)
    if known is None:
        return scope
    context = scope.context
    if static.is_static(known):
        context = replace(context, switches=context.switches | {switch(known, holds)})
    return replace(scope, context=replace(context, conditions=(*context.conditions, *_terms(known, holds))))


def _terms(condition: ir.Expr, holds: bool) -> Iterator[ir.Expr]:
    """The comparisons of integers that follow from its value."""
    match condition:
        case ir.Op("not", (inner,)):
            yield from _terms(inner, not holds)
        case ir.Op("and" | "logical_and" | "or" | "logical_or" as name, operands):
            if name.endswith("and") == holds and dtypes.always(dtypes.of(condition), "bool"):
                for operand in operands:
                    yield from _terms(operand, holds)
        case ir.Op("lt" | "le" | "gt" | "ge", operands):
            if dtypes.always(build.operand_dtype(*operands), "int32", "int64"):
                yield condition if holds else build.negate(condition)


class _Walker:
    def __init__(self, program: ir.Program, integers: Integers) -> None:
        self.program = program
        self.integers = integers
        self.found: list[Scope] = []

    def block(self, block: ir.Block, scope: Scope) -> Scope:
        for statement in block:
            place = len(self.found)
            scope = _with_sizes(scope, statement)
            self.found.append(scope)
            match statement:
                case ir.Assign(target, value):
                    scope = self._assignment(target, value, scope, place)
                case ir.Evaluate(ir.Op("assume" | "static_assert", (condition, *_))):
                    scope = _knowing(scope, condition, True)
                case ir.If():
                    scope = self._branch(statement, scope, place)
                case ir.For() | ir.While():
                    scope = self._loop(statement, scope, place)
        return scope

    def _assignment(self, target: ir.Expr, source: ir.Expr, before: Scope, place: int) -> Scope:
        scalars = dict(before.scalars)
        tiles = dict(before.tiles)
        variables = {name.id: name for name in walk.find(target, ir.Name)}
        for name, value in bindings(target, source):
            variable = variables[name]
            scalars.pop(name, None)
            tiles[name] = UNKNOWN
            if name in before.scalars and _only_hints(variable, value):
                scalars[name] = before.scalars[name]
            elif _is_scalar(variable):
                origin = Origin(variable, place, loops=before.loops)
                scalars[name] = self.integers.new(origin, value and before.scalar(value))
                if scalars[name].id not in self.integers.meanings and self._may_read(source, before):
                    self.integers.loaded.add(scalars[name].id)
            elif value and build.shape_of(variable):
                tiles[name] = before.of(value)
        return replace(before, scalars=scalars, tiles=tiles)

    def _may_read(self, value: ir.Expr, scope: Scope) -> bool:
        helpers = (self.program.function(each.name) for each in walk.find(value, ir.FunctionRef))
        code = tuple(each.body for helper in helpers for each in walk.reachable(self.program, helper))
        variables = (scope.scalars.get(name) for name in walk.names(value))
        return bool(walk.accesses((value, code))) or any(
            not each or each.id in self.integers.loaded for each in variables
        )

    def _branch(self, branch: ir.If, before: Scope, place: int) -> Scope:
        then = self.block(branch.then, _knowing(before, branch.condition, True))
        otherwise = self.block(branch.otherwise, _knowing(before, branch.condition, False))
        if walk.always_jumps(branch.then) or walk.always_jumps(branch.otherwise):
            return otherwise if walk.always_jumps(branch.then) else then
        test = before.scalar(branch.condition)
        is_static = test is not None and static.is_static(test)
        scalars = dict(before.scalars)
        tiles = dict(before.tiles)
        for name in sorted(walk.assigned((branch,))):
            scalars.pop(name, None)
            tiles[name] = UNKNOWN
            ends = [end for end in (then, otherwise) if name in end.scalars or name in end.tiles]
            if all(name in end.scalars for end in ends) and len(ends) == 2:
                scalars[name] = self._merged(test, then.scalars[name], otherwise.scalars[name], before, place)
            elif len(ends) == 1 and is_static:  # it is read only where that branch was compiled
                tiles[name] = ends[0].tiles.get(name, UNKNOWN)
                scalars |= {name: ends[0].scalars[name]} if name in ends[0].scalars else {}
            elif len(ends) == 2 and test and is_static:
                tiles[name] = chosen(test, then.tiles.get(name, UNKNOWN), otherwise.tiles.get(name, UNKNOWN))
        return replace(before, scalars=scalars, tiles=tiles)

    def _merged(self, test: ir.Expr | None, a: ir.Name, b: ir.Name, before: Scope, place: int) -> ir.Name:
        if a == b:
            return a
        variable = self.integers.origins[(b if static.is_static(a) else a).id].variable
        if a.type != b.type and isinstance(a.type, ir.Tile) and isinstance(b.type, ir.Tile):
            if test is None or not static.is_static(test):
                return self.integers.new(Origin(variable, place, loops=before.loops))
            condition = walk.rewrite(test, self._as_variable)
            variable = replace(variable, type=ir.Tile(static.choose(condition, a.type.dtype, b.type.dtype)))
        meaning = ir.Op("select", (test, a, b), variable.type) if test else None
        return self.integers.new(Origin(variable, place, loops=before.loops), meaning)

    def _as_variable(self, node: ir.Node) -> ir.Node:
        return self.integers.origins[node.id].variable if isinstance(node, ir.Name) else node

    def _loop(self, loop: Loop, before: Scope, place: int) -> Scope:
        inside = self._forgetting(loop, replace(before, loops=(*before.loops, place)), place, is_inside=True)
        after = self._forgetting(loop, before, place, is_inside=False)
        if isinstance(loop, ir.While):
            self.found[place] = inside  # its condition is evaluated again
            self.block(loop.body, _knowing(inside, loop.condition, True))
            return after
        start, stop, step = map(before.scalar, (loop.start, loop.stop, loop.step))
        counts_up = not static.is_static(loop.counter) or (static.literal(loop.step) or 0) > 0
        if start and step and counts_up:
            unknown = self.integers.new(Origin(loop.counter, place))
            trip = self.integers.count_trips(inside.scalars[loop.counter.id], start, stop or unknown, step)
            inside = _knowing(inside, build.elementwise("gt", loop.step, static.ZERO), True)
            steps = _steps(loop)
            inside = self._stepped(steps, trip, before, inside)
            if stop and not walk.find(loop.body, ir.Break):
                count = build.elementwise("cdiv", build.elementwise("sub", stop, start), step)
                after = self._stepped(steps, build.elementwise("max", count, static.ZERO), before, after)
        self.block(loop.body, inside)
        return after

    def _forgetting(self, loop: Loop, scope: Scope, place: int, is_inside: bool) -> Scope:
        """Each variable that the loop assigns holds a value of which nothing is known."""
        scalars = dict(scope.scalars)
        tiles = dict(scope.tiles)
        for variable in dict.fromkeys(name for each in walk.statements((loop,)) for name in walk.targets(each)):
            is_counter = isinstance(loop, ir.For) and variable == loop.counter
            is_carried = scalars.pop(variable.id, None) is not None
            tiles[variable.id] = UNKNOWN
            if _is_scalar(variable) and (is_inside if is_counter else is_carried):
                scalars[variable.id] = self.integers.new(Origin(variable, place, is_inside, scope.loops))
        return replace(scope, scalars=scalars, tiles=tiles)

    def _stepped(self, steps: Mapping[str, list[Step]], count: ir.Expr, before: Scope, scope: Scope) -> Scope:
        """Says what the variables that move at a steady pace hold after so many iterations."""
        tiles = dict(scope.tiles)
        times = self.integers.opened(count, lambda _: False)
        for name, moves in steps.items():
            if name in before.scalars and name in scope.scalars:
                amounts = [before.scalar(_as_amount(*move)) for move in moves]
                if all(amounts) and dtypes.always(dtypes.of(scope.scalars[name]), "int32", "int64"):
                    total: ir.Expr = before.scalars[name]
                    for amount in filter(None, amounts):
                        total = build.index("add", total, build.index("mul", count, amount))
                    self.integers.meanings[scope.scalars[name].id] = total
            elif name in before.tiles:
                tiles[name] = before.tiles[name]
                for conditions, amount in moves:
                    moved = combined(RULES["mul"], {ALWAYS: times}, _amount(conditions, amount, before))
                    tiles[name] = combined(RULES["add"], tiles[name], moved)
        return replace(scope, tiles=tiles)


def _as_amount(conditions: tuple[ir.Expr, ...], amount: ir.Expr) -> ir.Expr:
    for condition in conditions:
        amount = ir.Op("select", (condition, amount, static.ZERO), amount.type)
    return amount


def _amount(conditions: tuple[ir.Expr, ...], amount: ir.Expr, before: Scope) -> Cases:
    cases = before.of(amount)
    for condition in conditions:
        test = before.scalar(condition)
        cases = chosen(test, cases, {ALWAYS: Poly()}) if test else UNKNOWN
    return cases


def is_partly_skipped(header: ir.Stmt) -> bool:
    """Whether it has run-time values that may not be evaluated."""
    return any(not static.is_static(op) for op in walk.ops(header, *walk.LAZY_OPS))


def _with_sizes(scope: Scope, statement: ir.Stmt) -> Scope:
    header = walk.header(statement)
    if not isinstance(statement, ir.Assign | ir.Store) or is_partly_skipped(header):
        return scope
    shapes = [build.shape_of(op) for op in walk.ops(header, "arange")]
    shapes += [view.shape for view in walk.find(header, ir.View)]
    sizes = {scope.size(size) for size in itertools.chain(*shapes) if not isinstance(size, ir.Const)}
    added = frozenset(filter(None, sizes)) - scope.context.sizes
    return replace(scope, context=replace(scope.context, sizes=scope.context.sizes | added)) if added else scope


def _steps(loop: ir.For) -> dict[str, list[Step]]:
    """The variables to which every iteration adds the same."""
    if walk.find(loop.body, ir.Continue):
        return {}
    changed = walk.assigned((loop,))
    steps: dict[str, list[Step]] = {}
    others = {loop.counter.id}

    def visit(block: ir.Block, conditions: tuple[ir.Expr, ...]) -> None:
        for statement in block:
            match statement:
                case ir.If(test, then, otherwise) if static.is_static(test) and not walk.names(test) & changed:
                    visit(then, (*conditions, test))
                    visit(otherwise, (*conditions, build.negate(test)))
                case ir.Assign(ir.Name() as name, value) if (amount := _added(name, value)) and not (
                    walk.names(amount) & changed
                ):
                    steps.setdefault(name.id, []).append((conditions, amount))
                case _:
                    others.update(walk.assigned((statement,)))

    visit(loop.body, ())
    return {name: moves for name, moves in steps.items() if name not in others}


def _added(name: ir.Name, value: ir.Expr) -> ir.Expr | None:
    """What a sum adds to the variable."""
    if not isinstance(value, ir.Op) or value.name not in ("add", "sub"):
        return None
    if not dtypes.always(dtypes.of(value), "int32", "int64"):
        return None
    left, right = value.args
    if left == name:
        return right if value.name == "add" else static.fold(build.elementwise("neg", right))
    if right == name and value.name == "add":
        return left
    inner = _added(name, left)
    return inner and build.elementwise(value.name, build.cast(build.as_tile(inner), dtypes.of(value)), right)
