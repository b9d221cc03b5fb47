"""Loads a tile only under the compile-time conditions that use it.

Triton drops a load that nothing uses, so its callers may pass any tensor there. TileLang would carry out the copy.
"""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce

from translate.compiler.ir import build, logic, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flag_shapes import is_through_pointer
from translate.compiler.passes.statements import comment_of

Test = tuple[ir.Expr, bool]  # a compile-time condition, and how it came out
Path = tuple[Test, ...]  # all of them hold. The outermost is first, since it may protect the others.
Paths = tuple[Path, ...]  # one of them holds
Needs = dict[str, Paths]  # where each variable's value reaches an effect
_ALWAYS: Paths = ((),)
_MOST_CONDITIONS = 6  # a variable with more counts as always needed


def skip_needless_loads(program: ir.Program) -> ir.Program:
    def skipped(function: ir.Function) -> ir.Block:
        if not any(is_through_pointer(access) for access, _ in walk.accesses(function.body)):
            return function.body
        skipper = _Skipper(program, function)
        while True:
            count = len(skipper.skipped)
            body, _ = skipper.block(function.body, (), {})
            if len(skipper.skipped) == count:
                return body

    return walk.map_bodies(program, skipped)


class _Skipper:
    """Goes backwards. Each method takes the needs after some code, and returns it with the needs before it."""

    def __init__(self, program: ir.Program, function: ir.Function) -> None:
        self._program = program
        self._constants = {each.name.id for each in function.parameters} - walk.assigned(function.body)
        self.skipped: set[str] = set()  # the variables that may be left with no value

    def block(self, block: ir.Block, path: Path, needs: Needs) -> tuple[ir.Block, Needs]:
        result: list[ir.Stmt] = []
        last_guard = None
        for statement in reversed(block):
            guard = None
            if isinstance(statement, ir.If):
                statement, needs = self._branches(statement, path, needs)
            elif isinstance(statement, ir.For | ir.While):
                statement, needs = self._loop(statement, path, needs)
            else:
                guard, needs = self._plain(statement, path, needs)
            if guard is None:
                result.append(statement)
            elif guard == static.FALSE:
                result += comment_of(statement)
                continue
            elif guard == last_guard and isinstance(last := result[-1], ir.If):
                result[-1] = replace(last, then=(statement, *last.then))
            else:
                result.append(ir.If(guard, (statement,), location=statement.location))
            last_guard = guard
        return tuple(reversed(result)), needs

    def _plain(self, statement: ir.Stmt, path: Path, needs: Needs) -> tuple[ir.Expr | None, Needs]:
        """In place of the statement, it returns what that has to be put under, if anything."""
        bound, reads = {name.id for name in walk.targets(statement)}, walk.reads(statement)
        uses = _ALWAYS
        if isinstance(statement, ir.Assign) and not self._has_effects(statement):
            uses = _given(path, [use for name in sorted(bound) for use in needs.get(name, ())])
        others = {name: paths for name, paths in needs.items() if name not in bound}
        before = _joined(dict.fromkeys(reads, uses), others)
        if uses == _ALWAYS or not (reads & self.skipped or walk.find(statement, ir.Load)):
            return None, before
        self.skipped |= bound
        return _spelled(uses) if uses else static.FALSE, before

    def _has_effects(self, tree: ir.Stmt | ir.Block) -> bool:
        """The helpers that stay functions often only compute."""
        callees = (self._program.function(name) for call in walk.find(tree, ir.Call) for name in walk.callees(call))
        without_calls = walk.rewrite(tree, lambda node: static.pack(node.args) if isinstance(node, ir.Call) else node)
        return walk.has_effects(without_calls) or any(self._has_effects(each.body) for each in callees)

    def _branches(self, statement: ir.If, path: Path, needs: Needs) -> tuple[ir.Stmt, Needs]:
        condition = static.resolve(statement.condition)
        is_fixed = static.is_static(condition) and walk.names(condition) <= self._constants
        tests: list[Path] = [((condition, outcome),) if is_fixed else () for outcome in (True, False)]
        then, if_true = self.block(statement.then, path + tests[0], needs)
        otherwise, if_false = self.block(statement.otherwise, path + tests[1], needs)
        before = dict.fromkeys(walk.reads(statement), _ALWAYS)
        for name in (if_true.keys() | if_false.keys()) - before.keys():
            sides = if_true.get(name, ()), if_false.get(name, ())
            uses = (test + use for test, side in zip(tests, sides, strict=True) for use in side)
            common = [use for use in sides[0] if use in sides[1]]
            before[name] = sides[0] if sides[0] == sides[1] else _either([*common, *uses])
        return replace(statement, then=then, otherwise=otherwise), before

    def _loop(self, loop: ir.For | ir.While, path: Path, needs: Needs) -> tuple[ir.Stmt, Needs]:
        needs = _joined(dict.fromkeys(walk.reads(loop), _ALWAYS), needs)
        while True:
            body, at_start = self.block(loop.body, path, needs)
            if (more := _joined(needs, at_start)) == needs:
                return replace(loop, body=body), needs
            needs = more


def _joined(first: Needs, second: Needs) -> Needs:
    shared = {name: _either(paths + second[name]) for name, paths in first.items() if second.get(name, paths) != paths}
    return first | second | shared


def _given(path: Path, uses: list[Path]) -> Paths:
    """What is left of the uses where a path is known to hold."""
    if () in uses:
        return _ALWAYS
    holding = list(map(_as_condition, path))
    decided = [{test: logic.decide(_as_condition(test), holding) for test in use} for use in uses]
    possible = (use for use in decided if False not in use.values())
    return _either(tuple(test for test, holds in use.items() if not holds) for use in possible)


def _as_condition(test: Test) -> ir.Expr:
    condition, outcome = test
    return condition if outcome else build.negate(condition)


def _contradicts(path: Path) -> bool:
    return any((condition, not outcome) in path for condition, outcome in path)


def _either(paths: Iterable[Path]) -> Paths:
    """Without those that add nothing."""
    kept: list[Path] = []
    for path in paths:
        if not path:
            return _ALWAYS
        if not (_contradicts(path) or any(set(each) <= set(path) for each in kept)):
            kept = [*(each for each in kept if not set(path) <= set(each)), tuple(dict.fromkeys(path))]
    return _ALWAYS if _may_always_hold(kept) else tuple(kept)


def _may_always_hold(paths: list[Path]) -> bool:
    conditions = list({condition for path in paths for condition, _ in path})
    if len(conditions) > _MOST_CONDITIONS:
        return True
    outcomes = itertools.product((True, False), repeat=len(conditions))
    cases = (set(zip(conditions, each, strict=True)) for each in outcomes)
    return all(any(set(path) <= case for path in paths) for case in cases)


def _spelled(paths: Paths) -> ir.Expr:
    """A path leaves out the tests that only say that an earlier path was not taken, as those of an `elif` do."""
    known: set[Test] = set()
    alternatives = []
    for path in sorted(paths, key=len):
        tests = [test for test in path if test not in known]
        known |= {(condition, not outcome) for condition, outcome in tests if len(tests) == 1}
        alternatives.append(reduce(partial(build.elementwise, "logical_and"), map(_as_condition, tests)))
    return reduce(partial(build.elementwise, "logical_or"), alternatives)
