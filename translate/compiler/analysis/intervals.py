"""Works out an interval for each integer. Arithmetic wraps, so a result that may overflow can be anything."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


@dataclass(frozen=True)
class Interval:
    """Both ends are included, and either may be infinite."""

    low: float = -math.inf
    high: float = math.inf
    factors: frozenset[ir.Expr] = frozenset()  # constants that divide every value, if they are powers of two
    run: ir.Expr | None = None  # a tile size, where the values count from 0 up to it

    def __or__(self, other: "Interval") -> "Interval":
        run = self.run if self.run == other.run else None
        return Interval(min(self.low, other.low), max(self.high, other.high), self.factors & other.factors, run)

    def __and__(self, other: "Interval") -> "Interval":
        return replace(self, low=max(self.low, other.low), high=min(self.high, other.high))

    def __contains__(self, other: "Interval") -> bool:
        return self.low <= other.low and other.high <= self.high


ANYTHING = Interval()
NATURAL = Interval(0)
_TILE_SIZE = Interval(1, 2**24)  # no target compiles a larger tile
_GRID_SIZE = Interval(1, 2**31 - 1)
_INDICES = ("int32", "int64")
_SAME_VALUES = ("reshape", "expand", "broadcast", "permute", "extract", "multiple_of", "reduce_max", "reduce_min")
_COUNTS = ("shape", "list_length", "argmax", "argmin", "rank", "length")


def _limits(name: str) -> Interval:
    bits = dtypes.bits(name)
    if name in dtypes.SIGNED:
        return Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return ANYTHING if name in dtypes.FLOATS else Interval(0, 2**bits - 1)


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high, a.factors & b.factors)


def _difference(a: Interval, b: Interval) -> Interval:
    return Interval(a.low - b.high, a.high - b.low, a.factors & b.factors)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]
    return Interval(min(corners), max(corners), a.factors | b.factors)


def _is_aligned_run(start: Interval, run: Interval) -> bool:
    """Tile sizes are powers of two, so such a sum only fills in low bits that are zero."""
    return run.run in start.factors


def _towards_zero(a: Interval) -> Interval:
    return Interval(min(a.low, 0), max(a.high, 0))


def _quotient(a: Interval, b: Interval) -> Interval:
    """It holds for any rounding."""
    if b not in NATURAL:
        return ANYTHING
    if math.isinf(a.high) or a not in NATURAL:
        return _towards_zero(a)
    return Interval(0, -(-a.high // max(b.low, 1)))


def _remainder(a: Interval, b: Interval) -> Interval:
    """Of a division that rounds down, so it has the divisor's sign."""
    return Interval(0, b.high - 1) if b in NATURAL else ANYTHING


def _bits_in_common(a: Interval, b: Interval) -> Interval:
    highs = [each.high for each in (a, b) if each in NATURAL]
    return Interval(0, min(highs)) if highs else ANYTHING


def _bits_of_either(a: Interval, b: Interval) -> Interval:
    both = a | b
    return Interval(0, 2 ** int(both.high).bit_length() - 1) if both in Interval(0, 2**64) else ANYTHING


# What each op would give in integers of unlimited width.
_RULES: dict[str, Callable[[Interval, Interval], Interval]] = {
    "add": _sum,
    "sub": _difference,
    "mul": _product,
    "min": lambda a, b: Interval(min(a.low, b.low), min(a.high, b.high)),
    "max": lambda a, b: Interval(max(a.low, b.low), max(a.high, b.high)),
    "and": _bits_in_common,
    "rshift": lambda a, b: _towards_zero(a),
    "lshift": lambda a, b: _product(a, Interval(1, 2**b.high)) if b in Interval(0, 64) else ANYTHING,
    "xor": _bits_of_either,
    "or": _bits_of_either,
    "mod": _remainder,
    "positive_mod": _remainder,
    "trunc_mod": lambda a, b: _remainder(a, b) if a in NATURAL else ANYTHING,
    "where": Interval.__or__,
    "select": Interval.__or__,
    **dict.fromkeys(("floordiv", "trunc_div", "positive_div", "cdiv", "positive_cdiv"), _quotient),
}


class Known:
    """The intervals of the variables at one point of a function."""

    def __init__(self, indices_fit: bool, variables: dict[str, Interval]) -> None:
        self.indices_fit = indices_fit
        self.variables = variables

    def copy(self) -> "Known":
        return Known(self.indices_fit, dict(self.variables))

    def of(self, value: ir.Expr) -> Interval:
        if static.is_static(value):
            constant = static.resolve(value)
            interval = self._of_constant(constant)
            return replace(interval, factors=interval.factors | {constant})
        if not isinstance(value.type, ir.Tile) or dtypes.may_be(value.type.dtype, *dtypes.FLOATS):
            return ANYTHING
        if isinstance(value, ir.Name):
            return self.variables.get(value.id, ANYTHING) & _widest(value.type.dtype)
        if isinstance(value, ir.Op):
            interval = self._unlimited(value)
            return interval & _widest(value.type.dtype) if self._fits(interval, value) else _wrapped(interval, value)
        return _widest(value.type.dtype)

    def is_natural(self, value: ir.Expr) -> bool:
        return self.of(value) in NATURAL

    def may_wrap(self, op: ir.Op) -> bool:
        """Whether the result may be too large for its dtype."""
        return not self._fits(self._unlimited(op), op)

    def operands(self, op: ir.Op) -> list[Interval]:
        """Of the last two. A plain number is converted to the other operand's dtype, and may wrap there."""
        if static.is_static(op):
            return [self.of(arg) for arg in op.args[-2:]]
        found = [self.of(arg) for arg in op.args[-2:]]
        return [each if self._has_room(each, op) else _wrapped(each, op) for each in found]

    def _of_constant(self, value: ir.Expr) -> Interval:
        if isinstance(value, ir.Const):
            return Interval(value.value, value.value) if isinstance(value.value, int) else ANYTHING
        if isinstance(value, ir.Name):
            return self.variables.get(value.id, ANYTHING)
        if isinstance(value, ir.Op) and value.type in (ir.Number("int"), ir.Number("bool")):
            return self._unlimited(value)
        return ANYTHING

    def _fits(self, result: Interval, op: ir.Op) -> bool:
        if self._has_room(result, op):
            return True
        if op.name != "add" or not dtypes.always(dtypes.of(op), *_INDICES):
            return False
        a, b = self.operands(op)
        return _is_aligned_run(a, b) or _is_aligned_run(b, a)

    def _has_room(self, interval: Interval, op: ir.Op) -> bool:
        dtype = dtypes.of(op)
        is_index = op.name != "cast" and not op.option("wrapping") and dtypes.always(dtype, *_INDICES)
        return (self.indices_fit and is_index) or all(interval in _limits(name) for name in dtypes.choices(dtype))

    def _unlimited(self, op: ir.Op) -> Interval:
        if op.name in _RULES:
            return _RULES[op.name](*self.operands(op))
        if op.name in (*_SAME_VALUES, "cast"):
            return self.of(op.args[0])
        if op.name in _COUNTS:
            return NATURAL if static.is_static(op) else NATURAL & _widest(dtypes.of(op))
        match op.name:
            case "full":
                return self.of(op.args[1])
            case "neg":
                return _difference(Interval(0, 0), self.of(op.args[0]))
            case "block_id":
                return Interval(0, _GRID_SIZE.high - 1)
            case "num_blocks":
                return _GRID_SIZE
            case "arange" if op.args[0] == static.ZERO:
                size = self.of(op.args[1]) & _TILE_SIZE
                return Interval(0, size.high - 1, run=static.resolve(op.args[1]))
        return ANYTHING


def _widest(dtype: ir.Expr) -> Interval:
    limits = [_limits(name) for name in dtypes.choices(dtype)] or [ANYTHING]
    return Interval(min(each.low for each in limits), max(each.high for each in limits))


def _wrapped(interval: Interval, op: ir.Op) -> Interval:
    return replace(_widest(dtypes.of(op)), factors=interval.factors)


Rewrite = Callable[[ir.Stmt, Known], ir.Stmt]


def rewrite_with_intervals(program: ir.Program, rewrite: Rewrite) -> ir.Program:
    """Gives `rewrite` each statement, without the blocks inside it, and what is known where it runs."""
    calls: dict[str, list[dict[str, Interval]]] = {}
    result = []
    for function in reversed(program.functions):  # callers first
        variables = _joined(calls.get(function.name, [{}]))
        if function.launch:
            variables |= {name: Interval(min(values)) for name, values in function.launch.tuned}
        variables |= {parameter.name.id: NATURAL for parameter in function.parameters if parameter.is_count}
        flow = _Flow(program, rewrite)
        body = flow.compiled_block(function.body, Known(function.indices_fit, variables))
        for callee, arguments in flow.calls:
            calls.setdefault(callee, []).append(arguments)
        result.append(replace(function, body=body))
    return ir.Program(tuple(reversed(result)))


def _joined(paths: list[dict[str, Interval]]) -> dict[str, Interval]:
    """What holds on every one of the paths."""
    result = dict(paths[0])
    for path in paths[1:]:
        result = {name: interval | path[name] for name, interval in result.items() if name in path}
    return result


def _always_compiled(block: ir.Block) -> Iterable[ir.Stmt]:
    """The headers of the statements that are compiled whenever the block is."""
    for statement in block:
        is_branch = isinstance(statement, ir.If) and static.is_static(statement.condition)
        is_unrolled = isinstance(statement, ir.For) and static.is_static(statement.counter)
        if not (is_branch or is_unrolled):
            yield walk.header(statement)
            for inner in walk.blocks(statement):
                yield from _always_compiled(inner)
        elif any(isinstance(each, ir.Return | ir.Break | ir.Continue) for each in walk.statements((statement,))):
            return


def tile_sizes(program: ir.Program, block: ir.Block) -> set[ir.Expr]:
    """The constants that have to be positive for the block to compile."""
    headers = tuple(header for header in _always_compiled(block) if not walk.ops(header, *walk.LAZY_OPS))
    shapes = {build.shape_of(node) for node in walk.find(headers, ir.Expr)}
    sizes = {static.resolve(size) for shape in shapes for size in shape}
    helpers = {function.name: function for function in program.functions}
    for call in walk.find(headers, ir.Call):
        if isinstance(call.callee, ir.FunctionRef) and (callee := helpers.get(call.callee.name)):
            inner = walk.names(tuple(size for size in tile_sizes(program, callee.body) if isinstance(size, ir.Name)))
            sizes |= {static.resolve(value) for name, value in walk.arguments(call, callee).items() if name in inner}
    return sizes


def _counted(loop: ir.For, known: Known) -> Interval:
    start, stop, step = map(known.of, (loop.start, loop.stop, loop.step))
    if static.is_static(loop.counter) and step not in NATURAL:  # Python's own range, which may count down
        return ANYTHING
    factors = step.factors if loop.start == static.ZERO else step.factors & start.factors
    return Interval(start.low, stop.high - 1, factors)


class _Flow:
    def __init__(self, program: ir.Program, rewrite: Rewrite) -> None:
        self.program, self.rewrite = program, rewrite
        self.calls: list[tuple[str, dict[str, Interval]]] = []
        self.exits: list[dict[str, Interval]] = []  # at each break and continue of the current loop

    def compiled_block(self, block: ir.Block, known: Known) -> ir.Block:
        """A block that may be left out at compile time, so that its tile sizes say nothing about the rest."""
        outside = dict(known.variables)
        sizes = {size.id for size in tile_sizes(self.program, block) if isinstance(size, ir.Name)}
        sizes -= walk.assigned(block)
        for name in sizes:
            known.variables[name] = outside.get(name, ANYTHING) & _TILE_SIZE
        result = self._block(block, known)
        known.variables |= {name: outside.get(name, ANYTHING) for name in sizes}
        return result

    def _block(self, block: ir.Block, known: Known) -> ir.Block:
        """Leaves in `known` what holds at the end."""
        result: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.For | ir.While):
                result.append(self._loop(statement, known))
                continue
            new = self._header(statement, known)
            if isinstance(statement, ir.If):
                assert isinstance(new, ir.If)
                then, otherwise = self._branches(statement, known)
                new = replace(new, then=then, otherwise=otherwise)
            elif isinstance(statement, ir.Assign):
                self._assign(statement, known)
            elif isinstance(statement, ir.Break | ir.Continue):
                self.exits.append(dict(known.variables))
            result.append(new)
        return tuple(result)

    def _header(self, statement: ir.Stmt, known: Known) -> ir.Stmt:
        header = walk.header(statement)
        for call in walk.find(header, ir.Call):
            for callee in map(self.program.function, walk.callees(call)):
                arguments = walk.arguments(call, callee)
                # The callee has other names for the constants, so only the ends go with an argument.
                self.calls.append((callee.name, {name: ANYTHING & known.of(arg) for name, arg in arguments.items()}))
        for op in walk.ops(header, "reduce", "scan"):  # which call their function with any values
            self.calls += [(function.name, {}) for function in walk.find(op.args, ir.FunctionRef)]
        return self.rewrite(header, known)

    def _branches(self, branch: ir.If, known: Known) -> list[ir.Block]:
        visit = self.compiled_block if static.is_static(branch.condition) else self._block
        blocks, ends = [], []
        for block in walk.blocks(branch):
            inside = known.copy()
            blocks.append(visit(block, inside))
            if not walk.always_jumps(block):
                ends.append(inside.variables)
        if ends:
            known.variables = _joined(ends)
        return blocks

    def _assign(self, statement: ir.Assign, known: Known) -> None:
        match statement.target, statement.value:
            case ir.Op(name="tuple", args=targets), ir.Op(name="tuple", args=values):
                pairs = list(zip(targets, values, strict=True))
            case _:
                pairs = [(statement.target, statement.value)]
        found = {name.id: known.of(value) for name, value in pairs if isinstance(name, ir.Name)}
        for name in walk.targets(statement):
            known.variables.pop(name.id, None)
        known.variables |= found

    def _loop(self, loop: ir.For | ir.While, known: Known) -> ir.Stmt:
        """Supposes that the loop keeps its variables non-negative, and tries again without any that it does not."""
        head, counter = None, {}
        if isinstance(loop, ir.For):
            head = self._header(loop, known)
            counter = {loop.counter.id: _counted(loop, known)}
        changed = walk.assigned((loop,))
        kept = {name for name in changed - counter.keys() if known.variables.get(name, ANYTHING) in NATURAL}
        steady = {name: interval for name, interval in known.variables.items() if name not in changed}
        visit = self.compiled_block if isinstance(loop, ir.For) and static.is_static(loop.counter) else self._block
        outer_exits = self.exits
        earlier_calls = len(self.calls)
        while True:
            known.variables = steady | dict.fromkeys(kept, NATURAL)
            inside = Known(known.indices_fit, known.variables | counter)
            self.exits = []
            del self.calls[earlier_calls:]
            new = head or self._header(loop, inside)
            body = visit(loop.body, inside)
            end = _joined([inside.variables, *self.exits])
            lost = {name for name in kept if end.get(name, ANYTHING) not in NATURAL}
            if not lost:
                self.exits = outer_exits
                assert isinstance(new, ir.For | ir.While)
                return replace(new, body=body)
            kept -= lost
