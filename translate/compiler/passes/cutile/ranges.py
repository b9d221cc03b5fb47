"""Has the launcher find out whether boxes start inside their arrays, where the front end could not prove it.

A box that may not has to be gathered, which is slow beside a matrix product. Most depend only on block indices, loop
counters and sizes, so the launcher bounds them with interval arithmetic, and tells the kernel in a constant.
"""

from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.cutile.ops import named
from translate.compiler.passes.statements import with_blocks

Spans = dict[str, ir.Expr]  # host code for the values that each variable can have
_INDEX = ir.Tile(dtypes.INT32)
_FLAG = ir.Number("bool")
_OPERATORS = ("add", "sub", "mul", "floordiv", "mod", "neg")


@dataclass(frozen=True)
class FlaggedView(ir.View):
    inside: ir.Expr = static.FALSE  # a constant that says that it misses along no axis


def check_ranges_at_launch(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(_Kernel(f).flagged() if f.launch and f.launch.dot else f for f in program.functions))


def _call(name: str, *args: ir.Expr) -> ir.Expr:
    return ir.Call(named(name), args, _INDEX)


def _both(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op("logical_and", (a, b), _FLAG)


class _Kernel:
    def __init__(self, kernel: ir.Function) -> None:
        self.kernel = kernel
        self.namer = Namer.of(kernel)
        # The parameters that never change, so that the launcher knows their values.
        self.given = {each.name.id for each in kernel.parameters} - walk.assigned(kernel.body)
        self.flags: dict[ir.Expr, ir.Name] = {}  # by array
        self.tests: dict[ir.Name, list[ir.Expr]] = {}

    def flagged(self) -> ir.Function:
        assert self.kernel.launch
        body = self._block(self.kernel.body, {}, ())
        hints = tuple((flag.id, reduce(_both, dict.fromkeys(tests))) for flag, tests in self.tests.items())
        added = (ir.Parameter(flag, default=static.FALSE) for flag in self.tests)
        launch = replace(self.kernel.launch, hints=(*self.kernel.launch.hints, *hints))
        return replace(self.kernel, body=body, parameters=(*self.kernel.parameters, *added), launch=launch)

    def _block(self, block: ir.Block, spans: Spans, switches: tuple[ir.Expr, ...]) -> ir.Block:
        """Leaves in `spans` what holds at the end. `switches` are the compile-time conditions that lead here."""
        result = []
        for statement in block:
            steady = {name: span for name, span in spans.items() if name not in walk.assigned((statement,))}
            seen = steady if isinstance(statement, ir.While) else spans
            head = walk.rewrite(walk.header(statement), partial(self._flag, spans=seen, switches=switches))
            if isinstance(statement, ir.If):
                test = self._on_host(statement.condition)
                then_spans = spans | self._narrowed(statement.condition, spans)
                other_spans = dict(spans)
                then = self._block(statement.then, then_spans, (*switches, test) if test else switches)
                other_switches = (*switches, build.negate(test)) if test else switches
                head = with_blocks(head, [then, self._block(statement.otherwise, other_spans, other_switches)])
                for name in sorted((then_spans.keys() & other_spans.keys()) - steady.keys()):
                    steady[name] = _either(test, then_spans[name], other_spans[name])
            elif isinstance(statement, ir.For | ir.While):
                head = with_blocks(head, [self._block(statement.body, self._entered(statement, spans), switches)])
            elif isinstance(statement, ir.Assign):
                steady |= self._assigned(statement.target, statement.value, spans)
            spans.clear()
            spans |= steady
            result.append(head)
        return tuple(result)

    def _assigned(self, target: ir.Expr, value: ir.Expr, spans: Spans) -> Spans:
        if isinstance(target, ir.Op) and isinstance(value, ir.Op) and value.name == "tuple":
            pairs = zip(target.args, value.args, strict=True)
            return {name: span for pair in pairs for name, span in self._assigned(*pair, spans).items()}
        span = self._span(value, spans)
        return {target.id: span} if span and isinstance(target, ir.Name) else {}

    def _entered(self, loop: ir.For | ir.While, spans: Spans) -> Spans:
        changed = walk.assigned((loop,))
        inside = {name: span for name, span in spans.items() if name not in changed}
        if isinstance(loop, ir.For):
            start, stop = self._span(loop.start, spans), self._span(loop.stop, spans)
            if start and stop:
                ends = (stop,) if start == static.ZERO else (start, stop)
                inside[loop.counter.id] = _call("Span.counting", *ends)
        return inside

    def _narrowed(self, test: ir.Expr, spans: Spans) -> Spans:
        """What a run-time `if` says of variables, as in a persistent kernel's `if tile < tiles`."""
        match test:
            case ir.Op(name="and" | "logical_and", args=(a, b)) if dtypes.always(dtypes.of(test), "bool"):
                return self._narrowed(a, spans) | self._narrowed(b, spans)
            case ir.Op(name="lt", args=(ir.Name() as name, limit)) if name.id in spans:
                if end := self._span(limit, spans):
                    last = ir.Op("sub", (end, static.ONE), _INDEX)
                    return {name.id: _call("Span.over", named("min"), spans[name.id], last)}
        return {}

    def _flag(self, node: Any, spans: Spans, switches: tuple[ir.Expr, ...]) -> Any:
        if not (isinstance(node, ir.View) and node.may_miss and len(static.squeezed(node.shape)) > 1):
            return node
        starts = {axis: self._span(node.offsets[axis], spans) for axis in sorted(node.may_miss)}
        if not (isinstance(node.array, ir.Name) and node.array.id in self.given and all(starts.values())):
            return node
        if node.array not in self.flags:
            self.flags[node.array] = ir.Name(self.namer.fresh(f"{node.array.id}_inside"), _FLAG)
        for axis, start in starts.items():
            assert start
            test = _call("Span.fits", start, build.extent(node.array, "shape", static.const(node.order[axis])))
            for switch in reversed(switches):
                test = ir.Op("logical_or", (build.negate(switch), test), _FLAG)
            self.tests.setdefault(self.flags[node.array], []).append(test)
        return FlaggedView(**{f.name: getattr(node, f.name) for f in fields(node)}, inside=self.flags[node.array])

    def _span(self, value: ir.Expr, spans: Spans) -> ir.Expr | None:
        if isinstance(value, ir.Name) and value.id in spans:
            return spans[value.id]
        if known := self._on_host(value):
            return known
        if build.shape_of(value) or not isinstance(value.type, ir.Tile | ir.Number):
            return None
        if not dtypes.always(dtypes.of(value), "int32", "int64"):
            return None
        if isinstance(value, ir.Name):
            return value if value.id in self.given else None
        return self._span_of_op(value, spans) if isinstance(value, ir.Op) else None

    def _on_host(self, value: ir.Expr) -> ir.Expr | None:
        """A compile-time value, if plain Python can work it out from the arguments."""
        if not static.is_static(value):
            return None
        value = static.resolve(value)
        is_plain = all(each.type in (ir.Number("int"), _FLAG, ir.Number("any")) for each in walk.find(value, ir.Expr))
        return value if is_plain and walk.names(value) <= self.given else None

    def _span_of_op(self, op: ir.Op, spans: Spans) -> ir.Expr | None:
        if op.name == "block_id":
            return build.item(named("bid"), op.args[0], _INDEX)
        if op.name == "shape":
            return op if walk.names(op) <= self.given and isinstance(op.args[0], ir.Name) else None
        if op.name in ("cast", "multiple_of"):
            return self._span(op.args[0], spans)
        if op.name == "full":
            return self._span(op.args[1], spans)
        is_choice = op.name in ("where", "select")
        operands = op.args[1:] if is_choice else op.args
        args = [span for operand in operands if (span := self._span(operand, spans))]
        if len(args) < len(operands):
            return None
        if is_choice:
            return _either(self._on_host(op.args[0]), *args)
        if op.name in ("min", "max", "cdiv"):
            return _call("Span.over", named("ct.cdiv" if op.name == "cdiv" else op.name), *args)
        return ir.Op(op.name, tuple(args), _INDEX) if op.name in _OPERATORS else None


def _either(test: ir.Expr | None, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op("select", (test, a, b), _INDEX) if test else _call("Span", a, b)
