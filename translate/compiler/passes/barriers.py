"""Orders a block's accesses to one array, for targets whose threads do not wait for each other.

In the IR a block sees its own earlier stores. On such a target two accesses may give one element to different threads,
so a barrier goes between any two of which one writes, unless their lanes provably match or never meet.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from translate.compiler.analysis.iterations import apart_across_iterations
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer

Pairs = set[tuple[int, int]]  # of an earlier access and a later one, by the `id` of their nodes
_MAX_DEPTH = 8  # of the variables that an index is followed through
_MOVES_LANES = (
    *("permute", "reshape", "broadcast", "cat", "extract", "insert", "to_bytes", "from_bytes"),
    *("split", "flip", "sort", "topk", "exchanged"),
)


@dataclass(frozen=True)
class _Use:
    """An access that no barrier has followed yet."""

    roots: frozenset[str]
    kind: str  # load, store or atomic
    lanes: Any = None  # equal for two accesses that are either apart or lane for lane the same
    releases: bool = False
    acquires: bool = False
    access: ir.Access | None = None  # None for one that a helper makes
    site: int = 0  # the `id` of its node; 0 once it is from an earlier iteration
    misses: frozenset[ir.Access] = frozenset()  # what it cannot meet, being from an earlier iteration


def insert_barriers(program: ir.Program) -> ir.Program:
    return order_accesses(program, lambda body: set())


def order_accesses(program: ir.Program, already_ordered: Callable[[ir.Block], Pairs]) -> ir.Program:
    """`already_ordered` gives the loads and stores of a function's body that the target keeps in order itself."""

    def order(function: ir.Function) -> ir.Block:
        orderer = _Orderer(program, function)
        body = walk.map_statements(function.body, orderer.split)
        orderer.ordered = already_ordered(body)
        return orderer.block(body, frozenset())[0]

    return walk.map_bodies(program, order)


def _reason(earlier: _Use, later: _Use) -> str:
    if earlier.acquires:
        return "all threads wait for the atomic that one of them ran"
    if later.releases:
        return "all threads finish before one of them runs the atomic"
    verb = "reading" if earlier.kind == "load" else "writing"
    return f"other threads may still be {verb} {min(earlier.roots & later.roots)}"


def _conflict(earlier: _Use, later: _Use) -> bool:
    # A scalar atomic is a lock or a flag: one thread runs it, on behalf of the whole block.
    if (later.releases and (earlier.kind != "load" or later.lanes == "xchg")) or earlier.acquires:
        return not (earlier.acquires and later.kind == "atomic" and (later.acquires or later.releases))
    if not earlier.roots & later.roots or later.access in earlier.misses:
        return False
    if earlier.kind != later.kind:
        return True
    return earlier.kind == "store" and (earlier.lanes is None or earlier.lanes != later.lanes)


def unmasked(access: ir.Access) -> ir.Access:
    return replace(access, mask=None) if isinstance(access, ir.Gather) else access


def _has_jump(statement: ir.Stmt) -> bool:
    return any(isinstance(node, ir.Break | ir.Continue) for node in walk.walk(statement))


class _Orderer:
    def __init__(self, program: ir.Program, function: ir.Function) -> None:
        self.program = program
        self.namer = Namer.of(function)
        self.ordered: Pairs = set()
        self.definitions: dict[str, list[ir.Expr | None]] = {}  # each variable's values; None for an unknown one
        for statement in walk.statements(function.body):
            for name in walk.targets(statement):
                value = statement.value if isinstance(statement, ir.Assign) and statement.target == name else None
                self.definitions.setdefault(name.id, []).append(value)
        for parameter in function.parameters:
            self.definitions.setdefault(parameter.name.id, []).append(None)

    def block(self, block: ir.Block, pending: frozenset[_Use]) -> tuple[ir.Block, frozenset[_Use]]:
        """The block with its barriers, and the accesses that are still pending at its end."""
        result: list[ir.Stmt] = []
        for statement in block:
            current = self.uses(walk.header(statement))
            if barrier := self._barrier(pending, current):
                result += barrier
                pending = frozenset()
            pending |= current
            if isinstance(statement, ir.If):
                then, after_then = self.block(statement.then, pending)
                otherwise, after_otherwise = self.block(statement.otherwise, pending)
                skipped = pending if _has_jump(statement) else frozenset()  # a jump may pass a branch's barriers
                statement = replace(statement, then=then, otherwise=otherwise)
                pending = after_then | after_otherwise | skipped
            elif isinstance(statement, ir.For | ir.While):
                statement, pending = self._loop(statement, pending, current)
            result.append(statement)
        return tuple(result), pending

    def _barrier(self, pending: frozenset[_Use], current: frozenset[_Use]) -> ir.Block:
        """One barrier that says why it is there, or nothing."""
        reasons = [
            _reason(earlier, later)
            for earlier in pending
            for later in current
            if _conflict(earlier, later) and (earlier.site, later.site) not in self.ordered
        ]
        return (ir.Evaluate(build.op("barrier", (), ir.Static()), comment=f"# {min(reasons)}"),) if reasons else ()

    def _loop(
        self, loop: ir.For | ir.While, pending: frozenset[_Use], test: frozenset[_Use]
    ) -> tuple[ir.Stmt, frozenset[_Use]]:
        carried = self.uses(loop.body) if _has_jump(loop) else frozenset()
        while True:  # a barrier that moves up leaves more accesses pending at the end
            earlier = self._from_earlier_iteration(loop, carried)
            body, end = self.block(loop.body, pending | earlier)
            made = end - earlier  # what an iteration leaves, beyond that
            if made <= carried:
                break
            carried |= made
        if isinstance(loop, ir.While):
            body += self._barrier(end, test)
        # What follows the loop may meet any iteration.
        left = {replace(use, misses=frozenset()) for use in self._from_earlier_iteration(loop, carried - pending)}
        return replace(loop, body=body), pending | left

    def _from_earlier_iteration(self, loop: ir.For | ir.While, uses: frozenset[_Use]) -> frozenset[_Use]:
        apart = apart_across_iterations(loop, self.definitions) if isinstance(loop, ir.For) and uses else {}
        # A slice that the loop makes may start somewhere else in the next iteration. A list's items lie apart.
        assignments = (statement for statement in walk.statements(loop.body) if isinstance(statement, ir.Assign))
        remade = {
            name
            for statement in assignments
            if walk.ops(statement.value, "slice") or not walk.ops(statement.value, "list_item")
            for name in walk.targets(statement)
        }
        result = set()
        for use in uses:
            lanes = None if use.kind == "store" and use.lanes and use.lanes[0] in remade else use.lanes
            misses = apart.get(use.access, frozenset()) if use.access else frozenset()
            result.add(replace(use, lanes=lanes, site=0, misses=use.misses | misses))
        return frozenset(result)

    def split(self, statement: ir.Stmt) -> list[ir.Stmt]:
        """Takes apart a store whose value reads other lanes of the same array, so that a barrier fits between."""
        if not isinstance(statement, ir.Store):
            return [statement]
        roots = walk.roots(statement.access.array)
        reads = [access for access, _ in walk.accesses(statement.value) if walk.roots(access.array) & roots]
        calls = walk.find(statement.value, ir.Call)
        reads_in_helper = any(use.roots & roots for call in calls for use in self.uses(call))
        reads_elsewhere = any(unmasked(access) != unmasked(statement.access) for access in reads)
        moves_lanes = reads and walk.ops(statement.value, *_MOVES_LANES)
        if not (reads_elsewhere or moves_lanes or reads_in_helper):
            return [statement]
        name = ir.Name(self.namer.fresh("updated", f"new_{min(roots)}"), statement.value.type)
        return [ir.Assign(name, statement.value, location=statement.location), replace(statement, value=name)]

    def uses(self, tree: Any) -> frozenset[_Use]:
        found = set()
        for access, node in walk.accesses(tree):
            use = _Use(walk.roots(access.array), type(node).__name__.lower(), access=access, site=id(node))
            if isinstance(node, ir.Store):
                use = replace(use, lanes=self._lanes(access))
            elif isinstance(node, ir.Atomic) and not static.squeezed(build.shape_of(node)):
                releases = node.order in ("release", "acq_rel")
                acquires = node.order in ("acquire", "acq_rel")
                use = replace(use, lanes=node.name, releases=releases, acquires=acquires)
            found.add(use)
        for call in walk.find(tree, ir.Call):
            for callee in map(self.program.function, walk.callees(call)):
                arguments = walk.arguments(call, callee)
                for use in _Orderer(self.program, callee).uses(callee.body):
                    roots = frozenset(root for name in use.roots for root in walk.roots(arguments[name]))
                    lanes = use.lanes if use.kind == "atomic" else None
                    found.add(replace(use, roots=roots, lanes=lanes, access=None, site=0))
        return frozenset(found)

    def _lanes(self, access: ir.Access) -> Any:
        # A slice starts anywhere, but one that is made once starts there for every tile.
        if not (isinstance(access.array, ir.Name) and len(self.definitions.get(access.array.id, ())) == 1):
            return None
        if isinstance(access, ir.View):
            return (access.array, access.order, tuple(map(static.resolve, access.shape))) if access.aligned else None
        patterns = tuple(self._pattern(index, 0) for index in access.indices)
        return None if None in patterns else (access.array, patterns)

    def _pattern(self, index: ir.Expr, depth: int) -> Any:
        """Describes an index that is uniform, or a whole aligned run of consecutive numbers. None for any other."""
        if not build.shape_of(index):
            return "uniform"
        if isinstance(index, ir.Name) and depth < _MAX_DEPTH:
            values = self.definitions.get(index.id, [None])
            patterns = {value and self._pattern(value, depth + 1) for value in values}
            return patterns.pop() if len(patterns) == 1 else None
        if not isinstance(index, ir.Op):
            return None
        if index.name in ("arange", "full"):
            return static.resolve(index.args[1]) if index.name == "arange" else "uniform"
        if index.name in ("expand", "reshape", "cast"):
            inner = self._pattern(index.args[0], depth)
            if not inner or index.name == "cast":
                return inner
            return inner, tuple(map(static.is_one, build.shape_of(index)))
        if index.name == "add":
            for start, run in (index.args, index.args[::-1]):
                size = self._pattern(run, depth)
                if (
                    isinstance(size, ir.Expr)
                    and self._pattern(start, depth) == "uniform"
                    and self._divides(size, start, 0)
                ):
                    return size
        return None

    def _divides(self, size: ir.Expr, value: ir.Expr, depth: int) -> bool:
        if static.is_static(value) and static.same(size, value):
            return True
        if isinstance(value, ir.Name) and depth < _MAX_DEPTH:
            return all(each and self._divides(size, each, depth + 1) for each in self.definitions.get(value.id, [None]))
        if isinstance(value, ir.Op) and value.name in ("mul", "full", "cast"):
            return any(self._divides(size, arg, depth) for arg in value.args)
        return False
