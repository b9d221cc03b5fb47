"""Decides which buffers are fragments, and which go in shared memory.

A fragment's elements are dealt out among the threads. So a loop can read only those that match its own, and a vector
can be laid along one axis of one kind of tile. Everything else is read from shared memory. Some readings work only if
each warp holds whole rows of an accumulator: those buffers take a scope that the launcher picks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import with_blocks
from translate.compiler.passes.tilelang.bulk_boxes import layout_of

SCOPE = buffers.Given("#scope", ir.Static())
STAGED = buffers.Given("#staged", ir.Number("bool"))  # whether such boxes pass through shared memory
_SHARED, _EITHER = "@shared", "@either"  # they mark a name where it is read from somewhere else than a fragment
_ACCUMULATED = ("", ())  # the layout that a product gives its result
Layout = tuple[str, tuple[int, ...]]  # a family of tiles, and the axes of theirs that a smaller tile has


def place_buffers(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _Placer(function.body).placed())


def restaged(statement: ir.Stmt, is_staged: bool) -> ir.Stmt:
    """A copy of a box, which may or may not pass through shared memory."""
    assert isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Op)
    options = tuple(option for option in statement.value.options if option[0] != "staged")
    options += (("staged", STAGED),) if is_staged else ()
    return replace(statement, value=replace(statement.value, options=options))


def _leaves(block: ir.Block) -> Iterator[ir.Stmt]:
    for statement in block:
        if _is_leaf(statement):
            yield statement
        else:
            yield from _leaves(sum(walk.blocks(statement), ()))


def _flagged(block: ir.Block, flags: set[ir.Expr]) -> Iterator[tuple[ir.Stmt, set[ir.Expr]]]:
    """Each step or header, with the compile-time conditions that it is under."""
    for statement in block:
        yield statement if _is_leaf(statement) else walk.header(statement), flags
        if isinstance(statement, ir.If) and static.is_static(statement.condition):
            yield from _flagged(statement.then, flags | {statement.condition})
            yield from _flagged(statement.otherwise, flags | {build.negate(statement.condition)})
        elif not _is_leaf(statement):
            yield from _flagged(sum(walk.blocks(statement), ()), flags)


def _is_leaf(statement: ir.Stmt) -> bool:
    """Whether it is one step on whole tiles."""
    return isinstance(statement, buffers.Parallel) or not walk.blocks(statement)


def _axes(element: ir.Op) -> tuple[int, ...] | None:
    """The loop's axes that an element follows, if a fragment can be indexed so."""
    lanes = buffers.lanes(8)
    axes = []
    for index, size in zip(element.args[1:], build.shape_of(element.args[0]), strict=True):
        index = index.args[0] if isinstance(index, ir.Op) and index.name == "wrapped" else index
        if index in lanes:
            axes.append(lanes.index(index))
        elif not static.is_one(size):
            return None
    return tuple(axes) if axes == sorted(set(axes)) else None


def _elements(tree: Any) -> list[ir.Op]:
    return [op for op in walk.ops(tree, "at") if buffers.is_buffer(op.args[0])]


def _id(buffer: ir.Expr) -> str:
    assert isinstance(buffer, ir.Name)
    return buffer.id


def _marked(operand: Any, mark: str) -> Any:
    if not mark:
        return operand
    return buffers.rename(operand, {buffer.id: buffer.id + mark for buffer in buffers.buffers_in(operand)})


class _Placer:
    def __init__(self, body: ir.Block) -> None:
        self.body = body
        self.leaves = list(_leaves(body))
        self.parents: dict[str, str] = {}  # a union-find of the families
        self.scopes: dict[str, str] = {}  # the mark of each buffer that is no plain fragment
        self.loaded = buffers.writes(tuple(filter(buffers.touches_arrays, self.leaves)))
        for leaf in self.leaves:
            if buffers.step_of(leaf, "scan_in_place") or walk.ops_with(leaf, "atomic"):
                self.scopes |= dict.fromkeys(buffers.writes((leaf,)), _SHARED)
            if isinstance(leaf, buffers.Parallel):
                whole = self._whole(leaf)
                self.parents |= {self._family(other): self._family(whole[0]) for other in whole}
        totals = [_id(op.args[2]) for op in walk.ops(body, *buffers.PRODUCTS)]
        self.accumulators = set(totals)
        self.accumulated = set(map(self._family, totals))  # their families
        self.layouts: dict[str, Layout] = dict.fromkeys(self.accumulated, _ACCUMULATED)
        for op in walk.ops(body, "reduce_into"):
            self.layouts.setdefault(self._family(_id(op.args[1])), self._reduced(op))

    def _family(self, name: str) -> str:
        """Buffers that meet element for element have one layout."""
        while self.parents.get(name, name) != name:
            name = self.parents[name]
        return name

    def _whole(self, loop: buffers.Parallel) -> list[str]:
        return [_id(op.args[0]) for op in _elements(loop) if len(_axes(op) or ()) == len(loop.lanes)]

    def _reduced(self, op: ir.Op) -> Layout:
        kept = tuple(axis for axis in range(len(build.shape_of(op.args[0]))) if axis != op.option("dim"))
        return self._family(_id(op.args[0])), kept

    def _need(self, buffer: ir.Expr, layout: Layout) -> str:
        """The mark for a buffer that has to be laid out so. The first such need of its family is met."""
        first = self.layouts.setdefault(self._family(_id(buffer)), layout)
        if first == layout or not layout[1]:
            return ""
        return _EITHER if first[1] == layout[1] and {first[0], layout[0]} <= self.accumulated else _SHARED

    def _mark(self, statement: ir.Stmt) -> ir.Stmt:
        if isinstance(statement, buffers.Parallel):
            whole = self._whole(statement)
            family = self._family(whole[0]) if whole else f"loop {id(statement)}"
            return self._mark_elements(statement, family, len(statement.lanes))
        if op := buffers.step_of(statement, "reduce_into"):
            if mark := self._need(op.args[1], self._reduced(op)):
                self.scopes[_id(op.args[1])] = mark
            return statement
        if op := buffers.step_of(statement, *buffers.PRODUCTS):
            return self._mark_operands(statement, op, always=op.name == "gemm")
        if (op := buffers.step_of(statement, "copy")) and self._is_scattered(op):
            return restaged(statement, True)
        blocks = [tuple(map(self._mark, block)) for block in walk.blocks(statement)]
        return with_blocks(self._mark_elements(walk.header(statement), "", 0), blocks)

    def _is_scattered(self, copy: ir.Op) -> bool:
        """Whether it moves a box to or from a product's layout, in which a thread has only two neighbours of a row."""
        matrices = (side for side in copy.args if len(build.shape_of(side)) == 2)
        return bool(layout_of(copy)) and any(self._family(_id(side)) in self.accumulated for side in matrices)

    def _mark_elements(self, statement: ir.Stmt, family: str, rank: int) -> ir.Stmt:
        def rule(node: Any) -> Any:
            if not (buffers.is_op(node, "at") and buffers.is_buffer(node.args[0])):
                return node
            axes = _axes(node)
            if axes is None:
                mark = _SHARED
            elif len(axes) == rank:
                mark = ""
            else:
                mark = self._need(node.args[0], (family, axes))
            return replace(node, args=(_marked(node.args[0], mark), *node.args[1:]))

        return walk.rewrite(statement, rule)

    def _mark_operands(self, statement: ir.Stmt, op: ir.Op, always: bool) -> ir.Stmt:
        """`any_gemm` takes fragments too. What is loaded goes to shared memory, where it can arrive early."""
        left, right = op.args[:2]
        is_result = (
            isinstance(left, ir.Name) and left.id not in self.loaded and self._family(left.id) in self.accumulated
        )
        marks = [_EITHER if is_result and not op.option("transpose_A") else _SHARED, _SHARED]
        operands = [
            _marked(side, mark if always or walk.names(side) & self.loaded else "")
            for side, mark in zip((left, right), marks, strict=True)
        ]

        def rule(node: Any) -> Any:
            is_product = buffers.is_op(node, *buffers.PRODUCTS)
            return replace(node, args=(*operands, node.args[2])) if is_product else node

        return walk.rewrite(statement, rule)

    def placed(self) -> ir.Block:
        body = tuple(map(self._mark, self.body))
        writers = Counter(name for leaf in self.leaves for name in buffers.writes((leaf,)))
        optional = self._optional_marks(body)
        direct = {}  # a buffer with one writer lives where it is read, and needs no copy
        for name in sorted(name.id for name in buffers.buffers_in(body) if "@" in name.id):  # shared comes last
            plain, _, mark = name.partition("@")
            is_fixed = self.scopes.get(plain) == _SHARED
            if is_fixed or (writers[plain] == 1 and plain not in self.accumulators and name not in optional):
                direct[name] = plain
                self.scopes[plain] = _SHARED if is_fixed else f"@{mark}"
        body = self._with_copies(buffers.rename(body, direct), frozenset())
        return (*map(self._allocation, buffers.buffers_in(body)), *body)

    def _optional_marks(self, body: ir.Block) -> set[str]:
        """The marked names of computed buffers, where only flags that their writer is not under call for them."""
        written: dict[str, set[ir.Expr]] = {}
        needed: dict[str, list[set[ir.Expr]]] = defaultdict(list)
        for leaf, flags in _flagged(body, set()):
            written |= {name.partition("@")[0]: flags for name in buffers.writes((leaf,))}
            for buffer in buffers.buffers_in(leaf):
                needed[buffer.id].append(flags)
        plain = {name: name.partition("@")[0] for name in needed}
        computed = (name for name in needed if plain[name] in written.keys() - self.loaded)
        return {name for name in computed if not any(flags <= written[plain[name]] for flags in needed[name])}

    def _with_copies(self, block: ir.Block, fresh: frozenset[str]) -> ir.Block:
        """A buffer that is updated stays a fragment, and is copied as seldom as can be."""
        result: list[ir.Stmt] = []
        for statement in block:
            changed = buffers.writes((statement,))
            ready = set(fresh)
            is_leaf = _is_leaf(statement)
            compiled = tuple(leaf for leaf, flags in _flagged((statement,), set()) if not flags)
            for copy in buffers.buffers_in(compiled):
                plain = replace(copy, id=copy.id.partition("@")[0])
                if copy != plain and copy.id not in ready and (is_leaf or plain.id not in changed):
                    result.append(replace(buffers.step("copy", plain, copy), location=statement.location))
                    ready.add(copy.id)
            within = partial(self._with_copies, fresh=frozenset(ready))
            result.append(statement if is_leaf else walk.map_blocks(statement, within))
            fresh = frozenset(name for name in ready if name.partition("@")[0] not in changed)
        return tuple(result)

    def _allocation(self, buffer: ir.Name) -> ir.Stmt:
        scope = self.scopes.get(buffer.id) or "".join(buffer.id.partition("@")[1:])
        args = [static.pack(build.shape_of(buffer)), dtypes.of(buffer)]
        if scope == _EITHER:
            args.append(SCOPE)
        return ir.Assign(buffer, build.op("alloc_shared" if scope == _SHARED else "alloc_fragment", args, buffer.type))
