"""The state of one function while it is being read."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import places
from translate.compiler.frontends.python.evaluator.values import HostValue, Value
from translate.compiler.frontends.python.names import Definition
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.python.variables import assignment_counts
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Setting
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import Diagnostic, Location, Refusal

if TYPE_CHECKING:
    from translate.compiler.frontends.python.evaluator.functions import Reader


class Restart(Exception):
    """Something was learnt that changes how earlier statements read."""


class AlreadyReported(Exception):
    """The statement uses the result of one that was refused."""


@dataclass
class Lessons:
    """What earlier attempts at a function found out."""

    run_time: set[str] = field(default_factory=set)  # constants that run-time control flow goes on to change
    splits: set[cst.If] = field(default_factory=set)  # each arm takes its own copy of what follows
    integers: set[str] = field(default_factory=set)  # parameters that have to hold integers
    retyped: set[tuple[cst.For, str, ir.Type, ir.Type]] = field(default_factory=set)  # by an unrolled loop: from, to
    kinds: dict[str, str] = field(default_factory=dict)  # parameters and captured values, by how they are used


@dataclass
class Uses:
    """What a function and its helpers take from the code around them. Captured values go by their text."""

    assumed: dict[str, tuple[str, str]] = field(default_factory=dict)  # these four are as in `HostReads`
    early: dict[str, str] = field(default_factory=dict)
    attributes: bool = False
    settings: dict[str, Setting] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # as the source spells each global
    readers: dict[str, set[tuple[SourceFile, cst.FunctionDef | None]]] = field(default_factory=dict)  # its helpers
    is_nested: bool = False  # a factory may make the kernel many times

    def add(self, other: "Uses") -> None:
        for label, check in other.assumed.items():
            while self.assumed.setdefault(label, check) != check:  # two modules may each have the name
                label += "'"
        self.early |= other.early
        self.attributes |= other.attributes
        self.settings |= other.settings
        self.labels |= other.labels
        for text, readers in other.readers.items():
            self.readers.setdefault(text, set()).update(readers)


class Frame:
    def __init__(self, reader: "Reader", definition: Definition, name: str, lessons: Lessons) -> None:
        self.reader, self.source, self.node, self.name = reader, definition.source, definition.node, name
        self.lessons = lessons
        self.env: dict[str, Value] = {}
        self.parameters: set[str] = set()
        self.captures: dict[str, ir.Parameter] = {}
        self.output: list[ir.Stmt] = []
        self.problems: list[Diagnostic] = []
        self.returns: list[tuple[ir.Expr | None, ir.Expr | None]] = []  # under which compile-time condition, and what
        self.conditions: list[ir.Expr] = []  # of the compile-time `if`s around the current statement
        self.uses = Uses()
        self.is_kernel = False
        self.is_default = False  # it only evaluates a parameter's default
        self.loop_depth = 0
        self.copies = 1  # that the unrolled loops around it make of a statement
        self.lazy = False  # inside an expression that may not be evaluated, or is evaluated again and again
        self.location = self.source.location(self.node)
        self.namer = Namer(node.value for node in descendants(self.node) if isinstance(node, cst.Name))
        self.assignments = assignment_counts(self.node.body)

    def emit(self, statement: ir.Stmt) -> None:
        self.output.append(statement)

    def collect(self, read: Callable[[], object]) -> ir.Block:
        """The statements that `read` emits."""
        outer, self.output = self.output, []
        try:
            read()
            return tuple(self.output)
        finally:
            self.output = outer

    def hoist(self, wish: str, value: ir.Expr) -> ir.Name:
        if self.lazy:
            raise Unsupported("assign this result to a variable, in a statement of its own")
        name = ir.Name(self.namer.fresh(wish), value.type)
        self.emit(ir.Assign(name, value, location=self.location))
        return name

    def capture(self, value: HostValue, kind: ir.Type) -> ir.Name:
        """A parameter through which the launcher supplies a value from the host."""
        if self.source is not self.reader.source and not places.is_global(self.source, value.node):
            raise Unsupported(f"the value of `{value.path}` is known only when {self.source.path.name} runs")
        if isinstance(kind, ir.DType) and self.lessons.kinds.get(value.path) != "dtype":
            self.lessons.kinds[value.path] = "dtype"
            raise Restart
        kind = ir.DType() if self.lessons.kinds.get(value.path) == "dtype" else kind
        return self.thread(ir.Parameter(ir.Name(parameter_name(value.path), kind), captured=value.text))

    def thread(self, parameter: ir.Parameter) -> ir.Name:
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
        resolved = static.resolve(test)
        if isinstance(resolved, ir.Const):
            return bool(resolved.value)
        around = [static.resolve(condition) for condition in self.conditions]
        if resolved in around:
            return True
        return False if build.negate(resolved) in around else None

    @contextmanager
    def lazily(self) -> Iterator[None]:
        outer, self.lazy = self.lazy, True
        try:
            yield
        finally:
            self.lazy = outer

    @contextmanager
    def at(self, node: cst.CSTNode) -> Iterator[None]:
        """Gives a position to what goes wrong inside."""
        try:
            yield
        except Unsupported as error:
            raise Located(error, self.source.location(node)) from None


class Located(Refusal):
    def __init__(self, cause: Unsupported, location: Location) -> None:
        super().__init__(Diagnostic(cause.code, cause.message, location))
        self.cause = cause


def parameter_name(path: str) -> str:
    return re.sub(r"\W+", "_", path).rstrip("_")
