"""Gives each integer of a program its bounds and divisors.

Arithmetic wraps, so a result that may overflow can be any value of its dtype.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

from translate.compiler.analysis import intervals
from translate.compiler.analysis.dataflow import Loop, rewrite_with_facts
from translate.compiler.analysis.intervals import ANYTHING, NATURAL, Interval
from translate.compiler.analysis.tile_sizes import is_compile_time, tile_sizes
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir

Variables = Mapping[str, Interval]  # one that is absent may be anything

_TILE_SIZE = Interval(1, 2**24)  # no target compiles a larger tile
_GRID_SIZE = Interval(1, 2**31 - 1)
_INDEX_DTYPES = ("int32", "int64")
_SAME_VALUES = ("reshape", "expand", "broadcast", "permute", "extract", "multiple_of", "reduce_max", "reduce_min")
_COUNTS = ("shape", "list_length", "argmax", "argmin", "rank", "length")


class _Result(NamedTuple):
    exact: Interval  # what an op would give in unlimited width
    fits: bool


@dataclass(frozen=True)
class IntegerFacts:
    """What is known of the integers at one point of a function."""

    program: ir.Program
    indices_fit: bool  # as in `ir.Function`
    variables: Variables
    tile_sizes: frozenset[ir.Expr] = frozenset()  # of the code that is compiled whenever this point is

    @classmethod
    def at_entry(cls, program: ir.Program, function: ir.Function, arguments: Variables | None = None) -> Self:
        variables = dict(arguments or {})
        if function.launch:
            variables |= {name: Interval(min(values)) for name, values in function.launch.tuned}
        variables |= {parameter.name.id: NATURAL for parameter in function.parameters if parameter.is_count}
        return cls(program, function.indices_fit, variables)._with_sizes_of(function.body)

    def of(self, value: ir.Expr) -> Interval:
        if static.is_static(value):
            return self._of_constant(static.resolve(value))
        if not isinstance(value.type, ir.Tile) or dtypes.may_be(value.type.dtype, *dtypes.FLOATS):
            return ANYTHING
        dtype = value.type.dtype
        if isinstance(value, ir.Name):
            return self.variables.get(value.id, ANYTHING) & intervals.of_dtype(dtype)
        if not isinstance(value, ir.Op):
            return intervals.of_dtype(dtype)
        result = self._result(value)
        return result.exact & intervals.of_dtype(dtype) if result.fits else intervals.wrapped(result.exact, dtype)

    def is_natural(self, value: ir.Expr) -> bool:
        """Whether it is never negative."""
        return self.of(value) in NATURAL

    def may_wrap(self, op: ir.Op) -> bool:
        """Whether the result may be too large for its dtype."""
        return not self._result(op).fits

    def operands(self, op: ir.Op) -> list[Interval]:
        """Of the last two. A plain number is converted to the other operand's dtype, and may wrap there."""
        found = map(self.of, op.args[-2:])
        return [each if self._has_room(each, op) else intervals.wrapped(each, dtypes.of(op)) for each in found]

    def _of_constant(self, constant: ir.Expr) -> Interval:
        interval = ANYTHING
        if isinstance(constant, ir.Const) and isinstance(constant.value, int):
            interval = Interval(constant.value, constant.value)
        elif isinstance(constant, ir.Name):
            interval = self.variables.get(constant.id, ANYTHING)
        elif isinstance(constant, ir.Op) and constant.type in (ir.Number("int"), ir.Number("bool")):
            interval = self._result(constant).exact
        if constant in self.tile_sizes:
            interval &= _TILE_SIZE
        return replace(interval, divisors=interval.divisors | {constant})

    def _result(self, op: ir.Op) -> _Result:
        if op.name not in intervals.RULES:
            exact = self._without_rule(op)
            return _Result(exact, self._has_room(exact, op))
        a, b = self.operands(op)
        exact = intervals.RULES[op.name](a, b)
        if op.name == "add" and intervals.is_aligned_sum(a, b) and dtypes.always(dtypes.of(op), *_INDEX_DTYPES):
            return _Result(exact, fits=True)
        return _Result(exact, self._has_room(exact, op))

    def _has_room(self, interval: Interval, op: ir.Op) -> bool:
        if static.is_static(op):  # Python computes it
            return True
        dtype = dtypes.of(op)
        is_guarded = self.indices_fit and op.name != "cast" and not op.option("wrapping")
        return (is_guarded and dtypes.always(dtype, *_INDEX_DTYPES)) or intervals.fits(interval, dtype)

    def _without_rule(self, op: ir.Op) -> Interval:
        if op.name in (*_SAME_VALUES, "cast"):
            return self.of(op.args[0])
        if op.name in _COUNTS:
            return NATURAL if static.is_static(op) else NATURAL & intervals.of_dtype(dtypes.of(op))
        match op.name:
            case "full":
                return self.of(op.args[1])
            case "neg":
                return intervals.negation(self.of(op.args[0]))
            case "block_id":
                return Interval(0, _GRID_SIZE.high - 1)
            case "num_blocks":
                return _GRID_SIZE
            case "arange" if op.args[0] == static.ZERO:
                size = self.of(op.args[1]) & _TILE_SIZE
                return Interval(0, size.high - 1, within=static.resolve(op.args[1]))
        return ANYTHING

    # The steps of the forward walk, which `dataflow.Facts` describes.

    def after_assignment(self, values: Mapping[str, ir.Expr | None]) -> Self:
        found = {name: ANYTHING if value is None else self.of(value) for name, value in values.items()}
        return replace(self, variables={**self.variables, **found})

    def in_branch(self, branch: ir.If, holds: bool) -> Self:
        if not is_compile_time(branch):
            return self
        return self._with_sizes_of(branch.then if holds else branch.otherwise)

    def after_branch(self, branch: ir.If, then: Self | None, otherwise: Self | None) -> Self:
        ends = [end.variables for end in (then, otherwise) if end]
        return replace(self, variables=reduce(_joined, ends)) if ends else self

    def at_loop_head(self, loop: Loop) -> Self:
        """Guesses that the loop keeps its variables non-negative."""
        changed = walk.assigned((loop,))
        counter = loop.counter.id if isinstance(loop, ir.For) else None
        variables = {}
        for name, interval in self.variables.items():
            if name not in changed:
                variables[name] = interval
            elif name != counter and interval in NATURAL:
                variables[name] = NATURAL
        return replace(self, variables=variables)

    def in_loop(self, loop: Loop, before: Self) -> Self:
        if isinstance(loop, ir.While):
            return self
        inside = replace(self, variables={**self.variables, loop.counter.id: before._of_counter(loop)})
        return inside._with_sizes_of(loop.body) if is_compile_time(loop) else inside

    def kept_by(self, ends: Sequence[Self]) -> Self:
        kept = {
            name: interval
            for name, interval in self.variables.items()
            if all(end.variables.get(name, ANYTHING) in interval for end in ends)
        }
        return self if len(kept) == len(self.variables) else replace(self, variables=kept)

    def _of_counter(self, loop: ir.For) -> Interval:
        # The range is converted to the counter's dtype, as the operands of a sum are.
        start, stop = self.operands(ir.Op("add", (loop.start, loop.stop), loop.counter.type))
        step = self.of(loop.step)
        if is_compile_time(loop) and step not in NATURAL:  # Python's own range, which may count down
            return ANYTHING
        divisors = step.divisors if loop.start == static.ZERO else step.divisors & start.divisors
        return Interval(start.low, stop.high - 1, divisors)

    def _with_sizes_of(self, block: ir.Block) -> Self:
        """For the start of a block that may be left out at compile time. Its tile sizes say nothing about the rest."""
        changed = walk.assigned(block)
        steady = {size for size in tile_sizes(self.program, block) if not walk.names(size) & changed}
        return replace(self, tile_sizes=self.tile_sizes | steady)


def rewrite_with_integers(
    program: ir.Program,
    rewrite: Callable[[ir.Stmt, IntegerFacts], ir.Stmt],
    given: Mapping[str, Variables] | None = None,
) -> ir.Program:
    """Gives `rewrite` each statement, without the blocks inside it, and what is known where it runs.

    A helper's parameters get what holds of them in every call. A kernel's get what is `given` under its name.
    """
    calls: dict[str, list[Variables]] = defaultdict(list)

    def visit(header: ir.Stmt, facts: IntegerFacts) -> ir.Stmt:
        for callee, arguments in _calls(header, facts):
            calls[callee].append(arguments)
        return rewrite(header, facts)

    functions = []
    for function in reversed(program.functions):  # callers first
        arguments = reduce(_joined, calls[function.name] or [(given or {}).get(function.name, {})])
        entry = IntegerFacts.at_entry(program, function, arguments)
        functions.append(replace(function, body=rewrite_with_facts(function.body, entry, visit)))
    return ir.Program(tuple(reversed(functions)))


def _calls(header: ir.Stmt, facts: IntegerFacts) -> Iterator[tuple[str, Variables]]:
    """Each function that a statement may call, with the intervals of its arguments."""
    for call in walk.find(header, ir.Call):
        for callee in map(facts.program.function, walk.callees(call)):
            # The callee has other names for the constants, so only the ends go with an argument.
            arguments = walk.arguments(call, callee)
            yield callee.name, {name: ANYTHING & facts.of(value) for name, value in arguments.items()}
    for op in walk.ops(header, "reduce", "scan"):  # they call their function with any values
        for function in walk.find(op.args, ir.FunctionRef):
            yield function.name, {}


def _joined(a: Variables, b: Variables) -> Variables:
    """What holds on both of two paths."""
    return {name: interval | b[name] for name, interval in a.items() if name in b}
