"""The state of one function while it is being read."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import places
from translate.compiler.frontends.python.evaluator.context import Context, Return, Uses
from translate.compiler.frontends.python.evaluator.values import Closure, HostValue, Value
from translate.compiler.frontends.python.names import Definition
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.python.variables import assignment_counts
from translate.compiler.ir import build, logic, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Diagnostic, Location, Refusal


class Restart(Exception):
    """Something was inferred that changes how earlier statements read."""


class AlreadyReported(Exception):
    """The statement uses the result of one that was refused."""


class Located(Refusal):
    def __init__(self, cause: Unsupported, location: Location) -> None:
        super().__init__(Diagnostic(cause.code, cause.message, location))
        self.cause = cause


@dataclass
class Inferred:
    """What earlier attempts at a function found out."""

    run_time: set[str] = field(default_factory=set)  # constants that run-time control flow goes on to change
    splits: set[cst.If] = field(default_factory=set)  # each branch takes its own copy of what follows
    integers: set[str] = field(default_factory=set)  # parameters that have to hold integers
    retyped: set[tuple[cst.For, str, ir.Type, ir.Type]] = field(default_factory=set)  # by an unrolled loop: from, to
    kinds: dict[str, str] = field(default_factory=dict)  # parameters and captured values, by how they are used
    parts: set[tuple[str, str]] = field(default_factory=set)  # of records, that need variables of their own
    replaced: set[tuple[cst.CSTNode, str]] = field(default_factory=set)  # records that a loop makes others of


@dataclass(frozen=True)
class HelperCalls:
    """How an expression calls the user's own functions. Reading those takes the whole evaluator, so it is passed in."""

    call: Callable[["Frame", Definition | Closure | HostValue, Sequence[Value], dict[str, Value]], Value]
    combiner: Callable[["Frame", Value, list[ir.Expr]], ir.Expr]


class Frame:
    def __init__(
        self, context: Context, helper_calls: HelperCalls, definition: Definition, name: str, inferred: Inferred
    ) -> None:
        self.context = context
        self.dialect = context.dialect
        self.helper_calls = helper_calls
        self.source = definition.source
        self.node = definition.node
        self.name = name
        self.inferred = inferred
        self.is_kernel = False
        self.is_default = False  # it only evaluates a parameter's default

        self.env: dict[str, Value] = {}
        self.parameters: set[str] = set()
        self.variables: set[str] = set()  # the names that were last bound by a plain assignment
        self.assignments = assignment_counts(self.node.body)
        self.namer = Namer(node.value for node in descendants(self.node) if isinstance(node, cst.Name))

        self.output: list[ir.Stmt] = []
        self.problems: list[Diagnostic] = []
        self.returns: list[Return] = []
        self.results: list[Value] = []  # of each `return`, if any has a record
        self.captures: dict[str, ir.Parameter] = {}
        self.uses = Uses()

        # Where the current statement stands.
        self.location = self.source.location(self.node)
        self.conditions: list[ir.Expr] = []  # of the compile-time `if`s around it
        self.chosen_by: list[ir.Expr] = []  # the same, of the conditional expressions around the current one
        self.loop_depth = 0
        self.copies = 1  # that the unrolled loops around it make of it
        self.lazy = False  # inside an expression that may not be evaluated, or is evaluated again and again

    def emit(self, statement: ir.Stmt) -> None:
        self.output.append(statement)

    def require(self, condition: ir.Expr, message: str) -> None:
        """Fails to compile unless a compile-time condition holds, wherever the current expression is evaluated."""
        for test in self.chosen_by:
            condition = build.elementwise("logical_or", build.negate(test), condition)
        self.emit(
            ir.Evaluate(build.op("static_assert", (condition, static.const(message)), ir.Static(), implicit=True))
        )

    def emit_comments(self, texts: Iterable[str]) -> None:
        self.output.extend(map(ir.Comment, texts))

    def collect(self, read: Callable[[], object], under: ir.Expr | None = None) -> ir.Block:
        """The statements that `read` emits. `under` is a compile-time condition that holds for them."""
        output, conditions = self.output, self.conditions
        self.output = []
        if under is not None:
            self.conditions = [*conditions, under]
        try:
            read()
            return tuple(self.output)
        finally:
            self.output, self.conditions = output, conditions

    def hoist(self, name_hint: str, value: ir.Expr) -> ir.Name:
        """Stores a value in a new variable, ahead of the current statement."""
        if self.lazy:
            raise Unsupported("assign this result to a variable, in a statement of its own")
        name = ir.Name(self.namer.fresh(name_hint), value.type)
        self.emit(ir.Assign(name, value, location=self.location))
        return name

    def capture(self, value: HostValue, kind: ir.Type) -> ir.Name:
        """A parameter through which the launcher supplies a value from the host."""
        if self.source is not self.context.source and not places.is_global(self.source, value.node):
            raise Unsupported(f"the value of `{value.path}` is known only when {self.source.path.name} runs")
        if self.inferred.kinds.get(value.path) == "dtype":
            kind = ir.DType()
        elif isinstance(kind, ir.DType):
            self.inferred.kinds[value.path] = "dtype"
            raise Restart
        name = ir.Name(parameter_name(value.path), kind)
        return self.add_capture(ir.Parameter(name, captured=value.text))

    def add_capture(self, parameter: ir.Parameter) -> ir.Name:
        """Takes on a captured value: its own, or one that a callee needs."""
        if parameter.captured not in self.captures:
            name = parameter.name
            is_taken = any(each.name.id == name.id for each in self.captures.values())
            if is_taken or name.id in self.parameters or name.id in self.assignments:
                name = ir.Name(self.namer.fresh(f"outer_{name.id}"), name.type, name.definition)
            self.captures[parameter.captured] = ir.Parameter(name, "", parameter.default, parameter.captured)
        return self.captures[parameter.captured].name

    def decide(self, test: ir.Expr) -> bool | None:
        """A condition's value, where constants or the `if`s around it settle it."""
        if not static.is_static(test):
            return None
        around = (static.resolve(condition) for condition in self.conditions)
        return logic.decide(static.resolve(test), around)

    @contextmanager
    def lazily(self, under: ir.Expr | None = None) -> Iterator[None]:
        before = self.lazy, self.chosen_by
        self.lazy = True
        if under is not None and static.is_static(under):
            self.chosen_by = [*self.chosen_by, under]
        try:
            yield
        finally:
            self.lazy, self.chosen_by = before

    @contextmanager
    def at(self, node: cst.CSTNode) -> Iterator[None]:
        """Gives a position to what goes wrong inside."""
        try:
            yield
        except Unsupported as error:
            raise Located(error, self.source.location(node)) from None


def parameter_name(path: str) -> str:
    return re.sub(r"\W+", "_", path).rstrip("_")
