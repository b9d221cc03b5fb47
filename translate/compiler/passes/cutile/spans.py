"""Writes host code that bounds a kernel's indices for one launch, with the launcher's class `Span`.

The host computes exactly, and the kernel wraps. Sums and products agree in their low bits all the same, so they are
equal if the host's result fits in 32 bits. The host checks that wherever a value that may wrap meets any other op.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from translate.compiler.analysis.dataflow import Loop
from translate.compiler.analysis.integers import IntegerFacts
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.cutile.ops import named

FLAG = ir.Number("bool")
_INDEX = ir.Tile(dtypes.INT32)
_PLAIN_TYPES = (ir.Number("int"), FLAG, ir.Number("any"))
_RING_OPS = ("add", "sub", "mul", "neg")


class _Span(NamedTuple):
    code: ir.Expr
    wraps: bool = False  # the kernel's value may differ from the host's in the bits that its dtype lacks

    def exact(self) -> ir.Expr:
        """Code that raises an error if the two can differ, which makes the launcher vouch for no box."""
        return _call("Span.exact", self.code) if self.wraps else self.code


@dataclass(frozen=True)
class Spans:
    """The values that each variable can have at one point of a kernel."""

    integers: IntegerFacts
    given: frozenset[str]  # the parameters that never change, so that the launcher knows their values
    variables: Mapping[str, _Span] = field(default_factory=dict)
    switches: tuple[ir.Expr, ...] = ()  # the compile-time conditions that lead here

    @classmethod
    def at_entry(cls, program: ir.Program, kernel: ir.Function) -> Self:
        parameters = frozenset(parameter.name.id for parameter in kernel.parameters)
        return cls(IntegerFacts.at_entry(program, kernel), parameters - walk.assigned(kernel.body))

    def starts_inside(self, view: ir.View, axis: int) -> ir.Expr | None:
        """Host code that is true only if the box always starts inside its array along this axis."""
        start = self._of(view.offsets[axis])
        if not (start and isinstance(view.array, ir.Name) and view.array.id in self.given):
            return None
        size = build.extent(view.array, "shape", static.const(view.order[axis]))
        test = _call("Span.fits", start.code, size)
        for switch in reversed(self.switches):
            test = ir.Op("logical_or", (build.negate(switch), test), FLAG)
        return test

    def _of(self, value: ir.Expr) -> _Span | None:
        if isinstance(value, ir.Name) and value.id in self.variables:
            return self.variables[value.id]
        if known := self._on_host(value):
            return _Span(known)
        if build.shape_of(value) or not isinstance(value.type, ir.Tile | ir.Number):
            return None
        if not dtypes.always(dtypes.of(value), "int32", "int64"):
            return None
        if isinstance(value, ir.Name):
            return _Span(value) if value.id in self.given else None
        return self._of_op(value) if isinstance(value, ir.Op) else None

    def _exact(self, value: ir.Expr) -> ir.Expr | None:
        span = self._of(value)
        return span.exact() if span else None

    def _on_host(self, value: ir.Expr) -> ir.Expr | None:
        """A compile-time value, if plain Python can work it out from the arguments."""
        if not static.is_static(value):
            return None
        value = static.resolve(value)
        is_plain = all(each.type in _PLAIN_TYPES for each in walk.find(value, ir.Expr))
        return value if is_plain and walk.names(value) <= self.given else None

    def _of_op(self, op: ir.Op) -> _Span | None:
        match op.name, op.args:
            case "block_id", (axis,):
                return _Span(build.item(named("bid"), axis, _INDEX))
            case "shape", (ir.Name(), _) if walk.names(op) <= self.given:
                return _Span(op)
            case ("cast" | "multiple_of", (inner, *_)) | ("full", (_, inner, _)):
                span = self._of_operand(inner, op)
                return span and _Span(span.code, span.wraps or self.integers.may_wrap(op))
            case "where" | "select", (condition, a, b):
                then, otherwise = self._of_operand(a, op), self._of_operand(b, op)
                return _either(self._on_host(condition), then, otherwise) if then and otherwise else None
            case name, operands if name in _RING_OPS:
                spans = [span for operand in operands if (span := self._of_operand(operand, op))]
                if len(spans) == len(operands):
                    code = ir.Op(name, tuple(span.code for span in spans), _INDEX)
                    return _Span(code, any(span.wraps for span in spans) or self.integers.may_wrap(op))
            case "floordiv" | "mod" | "cdiv" | "min" | "max", (a, b):
                left, right = self._exact(a), self._exact(b)
                if left and right:
                    return _Span(_binary(op.name, left, right))
        return None

    def _of_operand(self, operand: ir.Expr, op: ir.Op) -> _Span | None:
        """An op that widens its operand shows whether that has wrapped."""
        span = self._of(operand)
        if span and span.wraps and ("int32", "int64") in dtypes.outcomes(dtypes.of(operand), dtypes.of(op)):
            return _Span(span.exact())
        return span

    # The steps of the forward walk, which `dataflow.Facts` describes.

    def after_assignment(self, values: Mapping[str, ir.Expr | None]) -> Self:
        variables = self._without(set(values))
        for name, value in values.items():
            if value and (span := self._of(value)):
                variables[name] = span
        return replace(self, integers=self.integers.after_assignment(values), variables=variables)

    def in_branch(self, branch: ir.If, holds: bool) -> Self:
        switches = self.switches
        if test := self._on_host(branch.condition):
            switches += (test if holds else build.negate(test),)
        narrowed = self._narrowed(branch.condition) if holds else {}
        integers = self.integers.in_branch(branch, holds)
        return replace(self, integers=integers, variables={**self.variables, **narrowed}, switches=switches)

    def _narrowed(self, condition: ir.Expr) -> dict[str, _Span]:
        """What a run-time `if` says of variables, as in a persistent kernel's `if tile < tiles`."""
        match condition:
            case ir.Op("and" | "logical_and", (a, b)) if dtypes.always(dtypes.of(condition), "bool"):
                return self._narrowed(a) | self._narrowed(b)
            case ir.Op("lt", (ir.Name(name) as variable, limit)) if name in self.variables:
                span, stop = self._exact(variable), self._exact(limit)
                if span and stop:
                    last = ir.Op("sub", (stop, static.ONE), _INDEX)
                    return {name: _Span(_binary("min", span, last))}
        return {}

    def after_branch(self, branch: ir.If, then: Self | None, otherwise: Self | None) -> Self:
        changed = walk.assigned((branch,))
        variables = self._without(changed)
        ends = [end.variables for end in (then, otherwise) if end]
        for name in sorted(changed):
            match [end.get(name) for end in ends]:
                case [_Span() as only]:
                    variables[name] = only
                case [_Span() as a, _Span() as b]:
                    variables[name] = _either(self._on_host(branch.condition), a, b)
        integers = self.integers.after_branch(branch, *(end.integers if end else None for end in (then, otherwise)))
        return replace(self, integers=integers, variables=variables)

    def at_loop_head(self, loop: Loop) -> Self:
        variables = self._without(walk.assigned((loop,)))
        return replace(self, integers=self.integers.at_loop_head(loop), variables=variables)

    def in_loop(self, loop: Loop, before: Self) -> Self:
        variables = dict(self.variables)
        if isinstance(loop, ir.For):
            start, stop = before._exact(loop.start), before._exact(loop.stop)
            if start and stop:
                ends = (stop,) if start == static.ZERO else (start, stop)
                variables[loop.counter.id] = _Span(_call("Span.counting", *ends))
        return replace(self, integers=self.integers.in_loop(loop, before.integers), variables=variables)

    def kept_by(self, ends: Sequence[Self]) -> Self:
        integers = self.integers.kept_by([end.integers for end in ends])
        return self if integers is self.integers else replace(self, integers=integers)

    def _without(self, names: set[str]) -> dict[str, _Span]:
        return {name: span for name, span in self.variables.items() if name not in names}


def _call(name: str, *args: ir.Expr) -> ir.Expr:
    return ir.Call(named(name), args, _INDEX)


def _binary(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if name in ("floordiv", "mod"):
        return ir.Op(name, (a, b), _INDEX)
    return _call("Span.over", named("ct.cdiv" if name == "cdiv" else name), a, b)


def _either(test: ir.Expr | None, a: _Span, b: _Span) -> _Span:
    """The first if a test that the host can make holds, or else the second. Without a test, both."""
    code = ir.Op("select", (test, a.code, b.code), _INDEX) if test else _call("Span", a.code, b.code)
    return _Span(code, a.wraps or b.wraps)
