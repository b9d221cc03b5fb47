"""Turns statements on tile values into statements on buffers and scalars.

Every value gets a buffer of its own, except where a variable is updated or control flow carries it. Later passes
remove the buffers that turn out not to be needed.
"""

from dataclasses import replace
from functools import partial

from translate.compiler.analysis.liveness import live_before
from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.counters import trips
from translate.compiler.passes.tilelang import elements
from translate.compiler.passes.tilelang.emitter import is_made_after, is_scalar, word_of
from translate.compiler.passes.tilelang.values import Scope, Values, fits

_PLAIN_STEPS = ("static_assert", "barrier", "added_barrier", "exit", "use_as_pointers", "specialize")
_MAY_FAULT = ("at", "floordiv", "mod", "cdiv", "positive_cdiv", "trunc_div", "trunc_mod")


def bufferize(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _Lowering(function).run(function.body))


class _Lowering:
    def __init__(self, function: ir.Function) -> None:
        self.values = Values(function)
        self.emitter = self.values.emitter
        self.traps = self.values.memory.has_pointers and bool(walk.ops(function.body, "dot"))

    def run(self, body: ir.Block) -> ir.Block:
        block = self._block(body, set())
        names = {name.id: name for name in walk.find(block, ir.Name) if name.id in self.values.variables}
        allocations = [ir.Assign(name, build.op("alloc_var", (dtypes.of(name),), name.type)) for name in names.values()]
        return (*allocations, *block)

    def _block(self, block: ir.Block, live: set[str]) -> ir.Block:
        def write() -> None:
            for position, statement in enumerate(block):
                self.emitter.location = statement.location or self.emitter.location
                start = len(self.emitter.output)
                after = live_before(block[position + 1 :], live) if walk.blocks(statement) else live
                self._statement(statement, after)
                if statement.comment and len(self.emitter.output) > start:
                    self.emitter.output[-1] = replace(self.emitter.output[-1], comment=statement.comment)
                elif statement.comment:
                    self.emitter.output.append(ir.Comment(statement.comment))

        return self.emitter.collect(write)

    def _statement(self, statement: ir.Stmt, live: set[str]) -> None:
        values, emitter = self.values, self.emitter
        match statement:
            case ir.Assign(target=ir.Name() as name) if static.is_static(name):
                emitter.emit(ir.Assign(name, values.of(statement.value)))
            case ir.Assign(target=ir.Name() as name):
                values.assign(name, statement.value, statement.augmented)
            case ir.Assign():  # a macro's results
                names = walk.targets(statement)
                first = next(emitter.numbers)
                results = [emitter.fresh(word_of(name), name.type) for name in names]
                emitter.emit(ir.Assign(static.pack(results), emitter.scalar(values.of(statement.value))))
                for name, result in zip(names, results, strict=True):
                    values.bind(name.id, result, first)
            case ir.Store():
                values.memory.store(values.of(statement))
            case ir.Evaluate():
                self._effect(statement.value)
            case ir.Return():
                emitter.emit(ir.Return(emitter.scalar(values.of(statement.value))))
            case ir.If():
                self._if(statement, live)
            case ir.For() | ir.While():
                self._loop(statement, live)
            case _:
                emitter.emit(statement)

    def _effect(self, effect: ir.Expr) -> None:
        values, emitter = self.values, self.emitter
        while isinstance(effect, ir.Op) and effect.name == "reshape":
            effect = effect.args[0]
        if isinstance(effect, ir.Atomic):
            values.memory.atomic(walk.map_children(effect, values.of), None)
            return
        op = values.of(effect)
        if buffers.is_op(op, "print"):
            for value in op.args[1:] or [static.NONE]:
                shown = emitter.scalar(value) if is_scalar(value) else emitter.as_buffer("shown", value)
                emitter.emit(buffers.step("print", shown, op.args[0]))
        elif buffers.is_op(op, "keep"):
            assert isinstance(effect, ir.Op)
            for name, value in zip(effect.args, op.args, strict=True):
                kept = emitter.scalar(value) if is_scalar(value) else emitter.as_buffer(word_of(name), value)
                emitter.emit(buffers.step("keep", kept))
        elif buffers.is_op(op, "assert"):
            test, *message = op.args
            if self.traps and is_scalar(test):
                emitter.emit(buffers.step("trap_unless", emitter.scalar(test), *message))
                return
            emitter.loop(
                build.shape_of(test), lambda reader, at: [buffers.step("assert", reader.of(test, at), *message)]
            )
        elif buffers.is_op(op, "assume"):
            emitter.emit(buffers.step("assume", emitter.scalar(op.args[0])))
        elif buffers.is_op(op, *_PLAIN_STEPS):
            emitter.emit(ir.Evaluate(op))

    def _enter(self, statement: ir.Stmt) -> list[str]:
        """The variables that the statement changes, with nothing left that shares their storage."""
        names = (name for each in walk.statements((statement,)) for name in walk.targets(each))
        changed = list(dict.fromkeys(name.id for name in names if not static.is_static(name)))
        for name in changed:
            self.values.release(name)
        return changed

    def _is_in_storage(self, name: str) -> bool:
        scope = self.values.scope
        return name in scope.values and elements.unwrapped(scope.values[name]) == scope.storage_of.get(name)

    def _loop(self, loop: ir.For | ir.While, live: set[str]) -> None:
        values, emitter = self.values, self.emitter
        head, opening = self._count(loop) if isinstance(loop, ir.For) else (loop, None)
        changed = self._enter(loop)
        scope = values.scope
        live = live | live_before((loop,), live)
        counter = loop.counter.id if isinstance(loop, ir.For) else ""
        carried = [name for name in changed if name in live and name in scope.values and name != counter]
        for name in carried:
            self._carry(name)
        if isinstance(head, ir.While):
            head = replace(head, condition=emitter.scalar(values.of(head.condition)))
        values.scope = replace(scope.copy(), pinned=frozenset(carried))
        values.scope.storage_of = {name: storage for name, storage in scope.storage_of.items() if name in carried}

        def iteration() -> None:
            if opening:
                values.bind(counter, *opening)
            emitter.output += self._block(loop.body, live)
            for name in (name for name in carried if name in values.scope.values):
                values.scope.storage_of[name] = scope.storage_of[name]
                if name in scope.guards:  # without those flags it has no first value, and is not carried
                    values.scope.guards[name] = scope.guards[name]
                if not self._is_in_storage(name):
                    values.release(name)
                values.copy_to_storage(name, scope.storage_of[name], values.scope, build.shape_of(scope.values[name]))

        body = emitter.collect(iteration)
        values.scope = scope
        for name in set(changed) - set(carried):
            scope.values.pop(name, None)
        emitter.output.append(replace(head, body=body, comment=""))

    def _carry(self, name: str) -> None:
        """Puts a variable that a loop changes in storage, where each iteration can leave it for the next."""
        scope = self.values.scope
        value = scope.values[name]
        if not isinstance(value.type, ir.Tile):
            raise self.emitter.refusal(f"TileLang cannot carry the array `{name}` from one iteration to the next")
        if not self._is_in_storage(name):
            storage = self.values.new_storage(name, value)
            self.values.copy_to_storage(name, storage, scope, build.shape_of(value))
            scope.storage_of[name] = storage
            scope.values[name] = build.reshape(storage, build.shape_of(value))

    def _count(self, loop: ir.For) -> tuple[ir.For, tuple[ir.Expr, int] | None]:
        """The loop's head, counting from 0 in steps of 1; and how to bind the source's counter from that."""
        values = self.values
        word = word_of(loop.counter)
        if static.is_static(loop.counter):
            return values.of(replace(loop, body=())), None
        start, step = (values.frozen(f"{word}_{end}", values.of(getattr(loop, end))) for end in ("start", "step"))
        stop = self.emitter.scalar(values.of(loop.stop))
        count = trips(replace(loop, start=start, step=step), stop)
        if values.memory.has_pointers:  # whose ranges are exact
            length = stop if start == static.ZERO else build.elementwise("sub", stop, start)
            count = length if step == static.ONE else _positive_cdiv(length, step)
        if not values.is_invariant(count):
            count = self.emitter.let(f"{word}_count", count)
        is_plain = (start, step) == (static.ZERO, static.ONE) and dtypes.always(dtypes.of(loop.counter), "int32")
        first = next(self.emitter.numbers)
        counter = self.emitter.fresh(word if is_plain else f"{word}_turn", buffers.INDEX)
        self.emitter.definitions[counter.id] = list(buffers.lanes(1))  # it has the range of a lane
        if not static.is_static(count):
            if values.memory.has_pointers and dtypes.may_be(dtypes.of(count), "int64"):  # a block far past the end
                count = build.elementwise("max", count, static.ZERO)
            count = build.cast(count, dtypes.INT32)
        scaled = build.index("mul", build.cast(counter, dtypes.of(loop.counter)), step)
        head = ir.For(counter, static.ZERO, count, static.ONE, (), location=loop.location)
        return head, (build.index("add", start, scaled), first)

    def _if(self, statement: ir.If, live: set[str]) -> None:
        values, emitter = self.values, self.emitter
        test = emitter.scalar(values.of(statement.condition))
        if not values.is_invariant(test):  # TileLang tests it for each statement
            test = emitter.let("holds", test)
        changed = self._enter(statement)
        before = values.scope
        is_static = static.is_static(test)
        pinned = before.pinned | {
            name for name in changed if not is_static and name in live and self._is_in_storage(name)
        }
        first = next(emitter.numbers)
        blocks = []
        ends = []
        for block in walk.blocks(statement):
            values.scope = replace(before.copy(), pinned=pinned)
            blocks.append(list(self._block(block, live)))
            ends.append(values.scope)
        values.scope = before
        if is_static:
            _share_results([name for name in changed if name in live], blocks, ends, first)
        differing = self._join_scopes(test, changed, live, ends)
        if not is_static and self._choose(test, differing, blocks, ends):
            return
        for name in differing:
            if is_static:
                self._merge_by_flag(name, test, blocks, ends)
            else:
                self._merge(name, blocks, ends)
        emitter.output.append(ir.If(test, tuple(blocks[0]), tuple(blocks[1]), location=statement.location))

    def _join_scopes(self, test: ir.Expr, changed: list[str], live: set[str], ends: list[Scope]) -> list[str]:
        """Takes over what the branches of an `if` agree on. Returns the variables on which they differ."""
        scope = self.values.scope
        differing = []
        for name in changed:
            setting = [end for end in ends if name in end.values]
            if name not in live or not setting or (len(setting) == 1 and not static.is_static(test)):
                scope.values.pop(name, None)
            elif len(setting) == 1 or setting[0].values[name] == setting[1].values[name]:
                scope.values[name] = setting[0].values[name]
                if storage := setting[0].storage_of.get(name):
                    scope.storage_of[name] = storage
            else:
                differing.append(name)
            guard = _guard(test, [end.guards.get(name, static.const(name in end.values)) for end in ends])
            if guard == static.TRUE:
                scope.guards.pop(name, None)
            else:
                scope.guards[name] = guard
        return differing

    def _choose(self, test: ir.Expr, names: list[str], blocks: list[list[ir.Stmt]], ends: list[Scope]) -> bool:
        """Writes a branch that only picks scalars as selects, and says whether it did.

        Variables would hide the values from the compiler.
        """
        code = tuple(each for block in blocks for each in block if not isinstance(each, ir.Comment))
        lets = [s for s in code if isinstance(s, ir.Assign) and isinstance(s.target, ir.Name)]
        sides = [[end.values[name] for end in ends] for name in names]
        changes_variables = buffers.writes(code) & self.values.variables
        if len(lets) < len(code) or changes_variables or walk.ops(code, *_MAY_FAULT):
            return False
        picks_scalars = all(isinstance(a.type, ir.Tile) and is_scalar(a) for a, _ in sides)
        if not picks_scalars or walk.find(code, ir.Call):
            return False
        if any(name in end.guards for name in names for end in ends):
            return False
        self.emitter.output += blocks[0] + blocks[1]
        short = {walk.targets(let)[0].id: let.value for let in lets if len(lets) <= 2}
        for name, (a, b) in zip(names, sides, strict=True):
            options = [walk.substitute(self.emitter.scalar(side), short) for side in (a, b)]
            value = ir.Op("select", (test, *options), ir.Tile(dtypes.of(a)))
            chosen = self.emitter.let(name.partition("#")[0], value)
            self.values.scope.values[name] = build.reshape(chosen, build.shape_of(a))
        return True

    def _merge(self, name: str, blocks: list[list[ir.Stmt]], ends: list[Scope]) -> None:
        """Has both branches of a run-time `if` leave a variable in the same storage."""
        values, scope = self.values, self.values.scope
        value = ends[0].values[name]
        if not isinstance(value.type, ir.Tile):
            raise self.emitter.refusal(f"TileLang cannot choose the array `{name}` while the kernel runs")
        storage = scope.storage_of.get(name)
        shape = build.shape_of(value)
        others = tuple(held for end in (scope, *ends) for other, held in end.values.items() if other != name)
        # The branches agree on the type, so if one leaves the variable in its storage, the other can put it there.
        at_ends = [elements.unwrapped(end.values[name]) for end in ends]
        if not storage or storage not in at_ends or storage in walk.find(others, ir.Name):
            storage = values.new_storage(name, value)
        for block, end in zip(blocks, ends, strict=True):
            copy = self.emitter.collect(partial(values.copy_to_storage, name, storage, end, shape))
            is_untouched = not block and is_scalar(value) and storage != scope.storage_of.get(name)
            if is_untouched:  # the copy goes ahead of the `if`, so that this branch stays empty
                self.emitter.output += copy
            else:
                block += copy
        scope.values[name] = build.reshape(storage, shape)
        if name not in scope.pinned and buffers.is_buffer(storage):
            scope.storage_of[name] = storage

    def _merge_by_flag(self, name: str, test: ir.Expr, blocks: list[list[ir.Stmt]], ends: list[Scope]) -> None:
        """Only one branch is compiled, so there is nothing to copy."""
        a, b = (end.values[name] for end in ends)
        scope = self.values.scope
        if not isinstance(a.type, ir.Tile):
            scope.values[name] = ir.Op("select", (test, a, b), replace(a.type, roots=walk.roots(a) | walk.roots(b)))  # type: ignore[type-var]
            return
        dtype = static.choose(test, dtypes.of(a), dtypes.of(b))
        sizes = zip(build.shape_of(a), build.shape_of(b), strict=False)
        shape = tuple(x if x == y else static.choose(test, x, y) for x, y in sizes)
        if not (is_scalar(a) and is_scalar(b)):
            scope.values[name] = _select(test, a, b, ir.Tile(dtype, shape))
            return
        merged = self.emitter.fresh(name.partition("#")[0], ir.Tile(dtype))
        self.emitter.definitions[merged.id] = [self.emitter.scalar(side) for side in (a, b)]
        for block, end, side in zip(blocks, ends, (a, b), strict=True):
            copy = ir.Assign(merged, self.emitter.scalar(side))
            block.append(ir.If(end.guards[name], (copy,)) if name in end.guards else copy)
        scope.values[name] = build.reshape(merged, shape)


def _positive_cdiv(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    quotient = build.elementwise("cdiv", a, b)
    assert isinstance(quotient, ir.Op)
    return replace(quotient, name="positive_cdiv")


def _share_results(names: list[str], blocks: list[list[ir.Stmt]], ends: list[Scope], first: int) -> None:
    """Where each branch of a flag computes a tile of one type, both put it in the same buffer."""
    for name in (name for name in names if all(name in end.values for end in ends)):
        a, b = (elements.unwrapped(end.values[name]) for end in ends)
        if not (isinstance(a, ir.Name) and isinstance(b, ir.Name) and buffers.is_buffer(b) and fits(a, b)):
            continue
        if _is_computed_in(a, blocks[0], blocks[1], first) and _is_computed_in(b, blocks[1], blocks[0], first):
            blocks[1][:] = walk.substitute(tuple(blocks[1]), {b.id: a})
            ends[1].values = {key: walk.substitute(value, {b.id: a}) for key, value in ends[1].values.items()}
            ends[1].storage_of = {key: a if storage == b else storage for key, storage in ends[1].storage_of.items()}


def _is_computed_in(buffer: ir.Name, block: list[ir.Stmt], other: list[ir.Stmt], first: int) -> bool:
    """What is loaded or multiplied is left alone, since its place depends on having one writer."""
    writers = [each for each in block if buffer.id in buffers.writes((each,))]
    is_own = is_made_after(buffer, first) and buffer.id not in walk.names(tuple(other))
    is_plain = all(isinstance(each, buffers.Parallel) and not buffers.touches_arrays(each) for each in writers)
    return is_own and is_plain and not walk.ops(tuple(block), *buffers.PRODUCTS)


def _guard(test: ir.Expr, sides: list[ir.Expr]) -> ir.Expr:
    """The flag under which a variable has a value after an `if`, from that flag in each branch."""
    a, b = sides
    if a == b or not static.is_static(test):
        return b if a == static.TRUE else a
    if a == static.TRUE and b in (test, static.FALSE):
        return test
    if static.FALSE not in sides:
        return ir.Op("select", (test, a, b), ir.Number("bool"))
    holds, inner = (test, a) if b == static.FALSE else (build.negate(test), b)
    return holds if inner == static.TRUE else build.elementwise("logical_and", holds, inner)


def _select(test: ir.Expr, a: ir.Expr, b: ir.Expr, kind: ir.Tile) -> ir.Expr:
    """A mask that a flag narrows is written once, however many flags follow."""
    narrowed = a.args[0] if isinstance(a, ir.Op) and a.name == "named" else a
    is_mask = dtypes.always(kind.dtype, "bool") and static.same_shape(build.shape_of(a), build.shape_of(b))
    if is_mask and isinstance(narrowed, ir.Op) and narrowed.name == "and" and narrowed.args[0] == b:
        return build.elementwise("and", b, build.elementwise("logical_or", build.negate(test), narrowed.args[1]))
    return ir.Op("select", (test, a, b), kind)
