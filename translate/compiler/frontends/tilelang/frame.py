"""The state of one reading of a kernel, and the variables of the function that is being read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.tilelang.values import Either, Function, Value, as_sequence
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.core.diagnostics import Diagnostic

_MAX_DEPTH = 48


class Reported(Exception):
    """What was wrong is among the problems already."""


class NeedsFlag(Exception):
    """The kernel's structure depends on a compile-time condition, so it is read once for each answer."""

    def __init__(self, text: str) -> None:
        self.text = text


@dataclass
class Reading:
    resolver: Resolver
    launch: cst.With
    w: Writer
    assumed: dict[str, bool]  # conditions, as host code
    # Expressions, calls and statements hold each other, so the lower modules are handed these two.
    evaluate: Callable[[Frame, cst.BaseExpression], Value]
    inline: Callable[[Frame, Function, list[Value], dict[str, Value]], Value]
    grid: list[ir.Expr] = field(default_factory=list)
    tests: dict[str, ir.Expr] = field(default_factory=dict)  # those of `assumed` that were met
    known: dict[object, Value] = field(default_factory=dict)  # the host's variables
    problems: list[Diagnostic] = field(default_factory=list)
    inlined: set[cst.CSTNode] = field(default_factory=set)
    calls: list[tuple[cst.CSTNode, int]] = field(default_factory=list)  # open, each with its number of switches
    indices_fit: bool = False  # as in `ir.Function`
    recursions: int = 0  # calls of a helper from within itself
    copies: int = 1  # that the unrolled loops around it make of a statement

    def decide(self, test: ir.Expr) -> bool:
        if known := self.w.parameters.literal(test):
            return bool(known.value)
        if (text := self.w.parameters.text(test)) not in self.assumed:
            raise NeedsFlag(text)
        self.tests[text] = static.resolve(test)
        return self.assumed[text]

    def settled(self, value: Value) -> Value:
        """Only a use of such a name has the kernel read once for each side."""
        while isinstance(value, Either):
            value = value.then if self.decide(value.test) else value.otherwise
        return value

    def assumption(self, test: ir.Expr) -> ir.Expr:
        """A compile-time condition, or its answer in this reading."""
        if (
            isinstance(test, ir.Op)
            and test.name == "not"
            and isinstance(inner := self.assumption(test.args[0]), ir.Const)
        ):
            return static.const(not inner.value)
        try:
            is_assumed = bool(self.assumed) and self.w.parameters.text(test) in self.assumed
        except Unsupported:
            return test
        if is_assumed:
            return static.const(self.decide(test))
        if self.recursions and (known := self.w.parameters.literal(test)):
            return known
        return test if static.literal(test) is None else static.resolve(test)


@dataclass
class Frame:
    reading: Reading
    source: SourceFile
    variables: dict[str, Value] = field(default_factory=dict)
    outer: Frame | None = None
    on_host: bool = False  # it is only worked out what host code means, and nothing is emitted
    is_loose: bool = False  # and that roughly: a variable may have changed since
    is_python: bool = False  # a plain function, which TileLang runs as it is
    depth: int = 0

    @property
    def w(self) -> Writer:
        return self.reading.w

    def evaluate(self, node: cst.BaseExpression) -> Value:
        """An element of a buffer is left unread, since it may be the corner of a box."""
        if self.depth > _MAX_DEPTH:
            raise Unsupported("functions or definitions are nested too deeply here")
        return self.reading.evaluate(self, node)

    def evaluate_items(self, node: cst.BaseExpression) -> tuple[Value, ...]:
        return as_sequence(self.evaluate(node))

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For host code, which may emit nothing."""
        w = self.w
        saved = w.block, w.lanes, w.mask, w.is_aside
        w.block, w.lanes, w.mask, w.is_aside = [], [], None, True
        try:
            yield
            if any(not isinstance(each, ir.Comment) for each in w.block):
                raise Unsupported("this is device code, and stands outside `with T.Kernel`")
        finally:
            w.block, w.lanes, w.mask, w.is_aside = saved
