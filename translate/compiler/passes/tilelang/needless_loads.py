"""Loads a tile only under the compile-time conditions that use it.

Triton drops a load that nothing uses, so its callers may pass any tensor there. TileLang would carry out the copy.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.flag_shapes import is_through_pointer
from translate.compiler.passes.statements import comment_of

Test = tuple[ir.Expr, bool]  # a compile-time condition, and how it came out
Path = tuple[Test, ...]  # all of them hold. The outermost is first, since it may protect the others.
Paths = tuple[Path, ...]  # one of them holds
_MOST_CONDITIONS = 8  # all of their outcomes are tried
_MOST_PATHS = 8  # a variable with more counts as always needed


def skip_needless_loads(program: ir.Program) -> ir.Program:
    def skipped(function: ir.Function) -> ir.Block:
        if not any(is_through_pointer(access) for access, _ in walk.accesses(function.body)):
            return function.body
        return _Skipper(function).block(function.body, ())

    return walk.map_bodies(program, skipped)


class _Skipper:
    def __init__(self, function: ir.Function) -> None:
        self._constants = {each.name.id for each in function.parameters} - walk.assigned(function.body)
        statements = list(self._with_paths(function.body, ()))
        self._needed = defaultdict[str, Paths](tuple)  # where each variable's value reaches an effect
        self._find_needs(statements)
        self._skipped: set[str] = set()  # the variables that may then have no value
        while more := {name for each in statements if self._guard(*each) for name in _bound(each[0])} - self._skipped:
            self._skipped |= more

    def _inner_paths(self, statement: ir.Stmt, path: Path) -> list[Path]:
        if isinstance(statement, ir.If) and static.is_static(statement.condition):
            condition = static.resolve(statement.condition)
            if walk.names(condition) <= self._constants:
                return [(*path, (condition, outcome)) for outcome in (True, False)]
        return [path for _ in walk.blocks(statement)]

    def _with_paths(self, block: ir.Block, path: Path) -> Iterator[tuple[ir.Stmt, Path]]:
        for statement in block:
            yield statement, path
            for inner, inner_path in zip(walk.blocks(statement), self._inner_paths(statement, path), strict=True):
                yield from self._with_paths(inner, inner_path)

    def _uses(self, statement: ir.Stmt) -> Paths:
        """Where it has to run, if it is reached."""
        if not isinstance(statement, ir.Assign) or walk.has_effects(statement):
            return ((),)
        return tuple(path for name in _bound(statement) for path in self._needed.get(name, ()))

    def _find_needs(self, statements: list[tuple[ir.Stmt, Path]]) -> None:
        reads = [(statement, path, walk.reads(statement)) for statement, path in reversed(statements)]
        before = None
        while before != self._needed:
            before = dict(self._needed)
            for statement, path, names in reads:
                for use, name in itertools.product(self._uses(statement), names):
                    paths = _either(self._needed[name], tuple(dict.fromkeys(path + use)))
                    self._needed[name] = paths if len(paths) <= _MOST_PATHS else ((),)

    def _guard(self, statement: ir.Stmt, path: Path) -> ir.Expr | None:
        """What it has to be put under, if anything."""
        if not (walk.find(walk.header(statement), ir.Load) or walk.reads(statement) & self._skipped):
            return None
        rests = (tuple(test for test in use if test not in path) for use in reversed(self._uses(statement)))
        uses: Paths = reduce(_either, (use for use in rests if not _contradicts(path + use)), ())
        if not uses:
            return static.FALSE
        return None if _always_holds(uses) else _spelled(uses)

    def block(self, block: ir.Block, path: Path) -> ir.Block:
        result: list[ir.Stmt] = []
        last_guard = None
        for statement in block:
            guard = self._guard(statement, path)
            if guard is None:
                result.append(self._with_inner_guards(statement, path))
            elif guard == static.FALSE:
                result += comment_of(statement)
            elif guard == last_guard and isinstance(last := result[-1], ir.If):
                result[-1] = replace(last, then=(*last.then, statement))
            else:
                result.append(ir.If(guard, (statement,), location=statement.location))
            last_guard = guard
        return tuple(result)

    def _with_inner_guards(self, statement: ir.Stmt, path: Path) -> ir.Stmt:
        paths = iter(self._inner_paths(statement, path))
        return walk.map_blocks(statement, lambda inner: self.block(inner, next(paths)))


def _bound(statement: ir.Stmt) -> list[str]:
    return [name.id for name in walk.targets(statement)]


def _contradicts(path: Path) -> bool:
    return any((condition, not outcome) in path for condition, outcome in path)


def _either(paths: Paths, new: Path) -> Paths:
    if _contradicts(new) or any(set(path) <= set(new) for path in paths):
        return paths
    return (new, *(path for path in paths if not set(new) <= set(path)))


def _always_holds(paths: Paths) -> bool:
    conditions = list({condition for path in paths for condition, _ in path})
    if len(conditions) > _MOST_CONDITIONS:
        return () in paths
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
        terms = (condition if outcome else build.negate(condition) for condition, outcome in tests)
        alternatives.append(reduce(partial(build.elementwise, "logical_and"), terms))
    return reduce(partial(build.elementwise, "logical_or"), alternatives)
