"""Writes helpers out where they are called, and leaves no `return` but a helper's last statement.

Variables that come from a helper are named `x#3`. A later pass gives them names of their own.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.statements import comment_of, with_blocks
from translate.core.diagnostics import refuse

Keeps = Callable[[ir.Call], bool]


def inline_helpers(program: ir.Program, keeps: Keeps, is_heavy: Callable[[ir.Node], bool]) -> ir.Program:
    """Inlines every call that `keeps` rejects.

    A node that `is_heavy` accepts needs a statement of its own, so a lazy op that holds one becomes an `if`.
    """
    done: dict[str, ir.Function] = {}
    numbers = itertools.count()
    for function in program.functions:
        done[function.name] = _Inliner(function, done, numbers, keeps, is_heavy).function
    result = ir.Program(tuple(done.values()))
    used = {each.name for kernel in result.kernels for each in walk.reachable(result, kernel)}
    return ir.Program(tuple(function for function in result.functions if function.name in used))


def retype(tree: Any, rule: Callable[[Any], Any]) -> Any:
    """Like `walk.rewrite`, and reaches into types and definitions. `rule` sees parents first; None descends."""
    seen: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(visit, item))
        if isinstance(item, ir.Tile):
            return ir.Tile(visit(item.dtype), visit(item.shape))
        if isinstance(item, ir.Tuple):
            return ir.Tuple(visit(item.items))
        if not isinstance(item, ir.Node) or isinstance(item, ir.Const):
            return item
        if id(item) not in seen:
            # The item is kept, so that no other object takes its id.
            seen[id(item)] = (item, rule(item) or rebuild(item))
        return seen[id(item)][1]

    def rebuild(node: Any) -> Any:
        node = walk.map_children(node, visit)
        if isinstance(node, ir.Name) and node.definition:
            node = replace(node, definition=static.resolve(visit(node.definition)))
        return replace(node, type=visit(node.type)) if isinstance(node, ir.Expr) else node  # type: ignore[type-var]

    return visit(tree)


def _returns_last(block: ir.Block, result: ir.Name | None) -> ir.Block:
    """Moves what follows a `return` into the branches that do not take it, and assigns to `result` in its place."""
    for position, statement in enumerate(block):
        if isinstance(statement, ir.Return):
            ending = comment_of(statement)
            if result and statement.value:
                target = replace(result, type=_stored_type(statement.value))
                ending = (ir.Assign(target, statement.value, location=statement.location, comment=statement.comment),)
            return (*block[:position], *ending)
        if walk.find(statement, ir.Return):
            if not isinstance(statement, ir.If):
                raise refuse("T110", "an unrolled loop cannot be left with `return`", statement.location)
            then, otherwise = (
                _returns_last(branch + block[position + 1 :], result) for branch in walk.blocks(statement)
            )
            return (*block[:position], replace(statement, then=then, otherwise=otherwise))
    return block


def _stored_type(value: ir.Expr) -> ir.Type:
    if isinstance(value, ir.Op) and value.name == "tuple":
        return ir.Tuple(tuple(map(_stored_type, value.args)))
    return ir.Tile(dtypes.of(value)) if isinstance(value.type, ir.Number) else value.type


def _result_of(function: ir.Function) -> ir.Expr | None:
    """What a function returns, once that is its last statement."""
    return function.body[-1].value if function.body and isinstance(function.body[-1], ir.Return) else None


class _Inliner:
    def __init__(
        self,
        function: ir.Function,
        done: dict[str, ir.Function],
        numbers: Iterator[int],
        keeps: Keeps,
        is_heavy: Callable[[ir.Node], bool],
    ) -> None:
        self.done = done  # the functions that are inlined already, which include this one's helpers
        self.numbers = numbers
        self.keeps = keeps
        self.is_heavy = is_heavy
        self.namer = Namer.of(function)
        self.parameters = list(function.parameters)
        self.location = function.location
        body = self._block(self._one_exit(function.body))
        self.function = replace(function, parameters=tuple(self.parameters), body=body)

    def _one_exit(self, body: ir.Block) -> ir.Block:
        returns = walk.find(body, ir.Return)
        code = [statement for statement in body if not isinstance(statement, ir.Comment)]
        values = [each.value for each in returns if each.value]
        if values and returns == code[-1:]:
            return (*(statement for statement in body if statement is not code[-1]), code[-1])
        if not values:
            return _returns_last(body, None)
        result = self.variable("result", _stored_type(values[-1]))
        return (*_returns_last(body, result), ir.Return(result))

    def variable(self, base_name: str, kind: ir.Type) -> ir.Name:
        return ir.Name(f"{base_name.partition('#')[0]}#{next(self.numbers)}", kind)

    def _needs_statements(self, tree: Any) -> bool:
        is_inlined = not all(map(self.keeps, walk.find(tree, ir.Call)))
        return is_inlined or any(map(self.is_heavy, walk.walk(tree)))

    def _block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            self.location = statement.location or self.location
            if isinstance(statement, ir.While) and self._needs_statements(statement.condition):
                going = self.variable("going", ir.Tile(dtypes.BOOL))
                test = ir.Assign(going, statement.condition, location=statement.location)
                result += self._block((test, replace(statement, condition=going, body=(*statement.body, test))))
                continue
            head = walk.header(statement)
            calls = [call for call in walk.find(head, ir.Call) if not self.keeps(call)]
            callees = [self.done[name] for call in calls for name in walk.callees(call)]
            in_order = any(walk.has_effects(callee.body) for callee in callees)
            head = self._hoist(head, result, in_order)
            if isinstance(head, ir.Evaluate) and not walk.has_effects(head):
                result += comment_of(head)
                continue
            result.append(with_blocks(head, [self._block(inner) for inner in walk.blocks(statement)]))
        return tuple(result)

    def _hoist(self, node: Any, before: list[ir.Stmt], in_order: bool) -> Any:
        """The node without its calls, whose statements are appended to `before`."""
        if isinstance(node, tuple):
            return tuple(self._hoist(item, before, in_order) for item in node)
        if not isinstance(node, ir.Node):
            return node
        if isinstance(node, ir.Op) and node.name in walk.LAZY_OPS and self._needs_statements(node.args[1:]):
            return self._as_branch(node, before)
        node = walk.map_children(node, lambda child: self._hoist(child, before, in_order))
        if isinstance(node, ir.Call) and not self.keeps(node):
            return self._expand(node, before)
        if in_order and isinstance(node, ir.Load | ir.Atomic):  # the helper may write what it reads
            name = self.variable("loaded", node.type)
            before.append(ir.Assign(name, node, location=self.location))
            return name
        return node

    def _as_branch(self, lazy: ir.Op, before: list[ir.Stmt]) -> ir.Name:
        """Appends an `if` that works out a lazy op, and returns the variable that it sets."""
        test, *sides = lazy.args
        if lazy.name == "logical_and":
            sides = [*sides, static.FALSE]
        elif lazy.name == "logical_or":
            sides = [static.TRUE, *sides]
        chosen = self.variable("chosen", lazy.type)
        then, otherwise = (
            ir.Assign(replace(chosen, type=_stored_type(side)), side, location=self.location) for side in sides
        )
        before += self._block((ir.If(test, (then,), (otherwise,), location=self.location),))
        return chosen

    def _expand(self, call: ir.Call, before: list[ir.Stmt]) -> ir.Expr:
        """Appends the callee's statements to `before`, and returns its result."""
        if not isinstance(call.callee, ir.FunctionRef):
            raise refuse("T110", "a function that the host chooses must work element by element", self.location)
        callee = self.done[call.callee.name]
        arguments = walk.arguments(call, callee)
        changed = walk.assigned(callee.body)
        values: dict[str, ir.Expr] = {}
        facts: dict[ir.Expr, ir.Expr] = {}  # the callee's symbols for its arguments' dtypes and sizes
        copies: list[ir.Stmt] = []
        for parameter in callee.parameters:
            name = parameter.name
            value = arguments.get(name.id) or self._default(parameter)
            _match(name.type, value.type, facts)
            if static.is_static(name) and name.id in changed:  # it turns into a variable
                facts[name] = value
            elif static.is_static(name) or (isinstance(value, ir.Name) and name.id not in changed):
                values[name.id] = value
            else:
                values[name.id] = self.variable(name.id, _stored_type(value))
                copies.append(ir.Assign(values[name.id], value, location=self.location))
        body = _Renamer(self, values, facts).block(callee.body)
        result = _result_of(replace(callee, body=body))
        if len(body) > 2:
            before.append(ir.Comment(f"# {callee.name.partition('#')[0]}()"))
        before += [*copies, *(body[:-1] if result else body)]
        if isinstance(result, ir.Name):
            return replace(result, type=call.type)
        return result or static.NONE

    def _default(self, parameter: ir.Parameter) -> ir.Expr:
        """A constant of the helper's module becomes the caller's."""
        name = parameter.name
        for existing in self.parameters:
            if existing.default == parameter.default and existing.name.id == name.id:
                return existing.name
        self.parameters.append(replace(parameter, name=replace(name, id=self.namer.fresh(name.id))))
        return self.parameters[-1].name


def _match(formal: ir.Type, actual: ir.Type, facts: dict[ir.Expr, ir.Expr]) -> None:
    """Adds to `facts` what each dtype or size in a parameter's type is for this argument."""
    if isinstance(formal, ir.ArrayList) and isinstance(actual, ir.ArrayList):
        _match(formal.element, actual.element, facts)
    elif isinstance(formal, ir.Tuple) and isinstance(actual, ir.Tuple):
        for pair in zip(formal.items, actual.items, strict=False):
            _match(*pair, facts)
    elif isinstance(formal, ir.Tile | ir.Array) and isinstance(actual, ir.Tile | ir.Array):
        sizes = zip(getattr(formal, "shape", ()), getattr(actual, "shape", ()), strict=False)
        for symbol, value in ((formal.dtype, actual.dtype), *sizes):
            if not isinstance(symbol, ir.Const):
                facts.setdefault(symbol, value)


class _Renamer:
    """Puts a helper's body in its caller's terms."""

    def __init__(self, caller: _Inliner, values: dict[str, ir.Expr], facts: dict[ir.Expr, ir.Expr]) -> None:
        self.caller = caller
        self.values = values
        self.facts = facts
        self.names: dict[tuple[str, bool], str] = {}

    def block(self, body: ir.Block) -> ir.Block:
        # These statements only kept a parameter's dtype or size, from before it was assigned to.
        saved = [s for s in body if isinstance(s, ir.Assign) and static.is_static(s.target) and s.target in self.facts]
        return retype(tuple(statement for statement in body if statement not in saved), self._rule)

    def _rule(self, node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Expr):
            return None
        is_static = static.is_static(node)
        if is_static and node in self.facts:
            return self.facts[node]
        if isinstance(node, ir.Op) and isinstance(node.type, ir.Array):
            return replace(node, args=retype(node.args, self._rule), type=self._type(node.type))
        if not isinstance(node, ir.Name):
            return None
        if node.id in self.values:
            value = self.values[node.id]
            keeps_own_type = isinstance(value, ir.Name) and isinstance(node.type, ir.Tile)
            return replace(value, type=retype(node.type, self._rule)) if keeps_own_type else value  # type: ignore[type-var]
        if (node.id, is_static) not in self.names:
            fresh = self.caller.namer.fresh(node.id) if is_static else self.caller.variable(node.id, node.type).id
            self.names[node.id, is_static] = fresh
        definition = node.definition and static.resolve(retype(node.definition, self._rule))
        return ir.Name(self.names[node.id, is_static], self._type(node.type), definition)

    def _type(self, kind: ir.Type) -> ir.Type:
        if not isinstance(kind, ir.Array):
            return retype(kind, self._rule)
        roots = frozenset(root for name in kind.roots for root in walk.roots(self.values[name]))
        return replace(kind, dtype=retype(kind.dtype, self._rule), roots=roots)
