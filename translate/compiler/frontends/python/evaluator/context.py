"""The state that all the functions of one file share."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import TypeAlias

import libcst as cst

from translate.compiler.frontends.python.evaluator.dialect import Dialect
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.python.names import Definition, Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Setting

Return: TypeAlias = tuple[ir.Expr | None, ir.Expr | None]  # under which compile-time condition, and what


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

    def assume(self, label: str, text: str, expected: str) -> None:
        """Has the launcher check that host code still gives the value that the translation counts on."""
        check = text, expected
        while self.assumed.setdefault(label, check) != check:  # two modules may each have the name
            label += "'"

    def add(self, other: "Uses") -> None:
        for label, (text, expected) in other.assumed.items():
            self.assume(label, text, expected)
        self.early |= other.early
        self.attributes |= other.attributes
        self.settings |= other.settings
        self.labels |= other.labels
        for text, readers in other.readers.items():
            self.readers.setdefault(text, set()).update(readers)


@dataclass(frozen=True)
class Variant:
    """A function, as it was read for one signature."""

    function: ir.Function
    returns: list[Return]
    uses: Uses
    results: list[Value]  # as the source has them, if records are among them


@dataclass
class Context:
    dialect: Dialect
    resolver: Resolver
    hidden: Set[str]  # names that hide a global from the launcher of a kernel that stands in a function
    imports_relatively: bool

    # Module-level values, by their file and name.
    assumed: set[str] = field(default_factory=set)  # those that decide the form of a translation
    left_open: set[str] = field(default_factory=set)  # those that have become parameters
    met: set[str] = field(default_factory=set)  # all of either kind that were read

    # What has been read. A function's origin says where it is defined.
    functions: list[ir.Function] = field(default_factory=list)
    definitions: dict[str, Definition] = field(default_factory=dict)  # by origin
    uses: dict[str, Uses] = field(default_factory=dict)  # by the origin of each kernel
    helpers: set[cst.CSTNode] = field(default_factory=set)
    folded: set[cst.CSTNode] = field(default_factory=set)  # helpers whose result was worked out in place
    chosen_by_host: set[str] = field(default_factory=set)  # origins of the helpers that host code hands to a kernel
    variants: dict[tuple[cst.CSTNode, str], Variant] = field(default_factory=dict)

    # What is being read.
    call_stack: list[tuple[cst.CSTNode, str]] = field(default_factory=list)  # helpers, each with its signature
    may_retry: bool = False  # a helper can be read again for its literal arguments

    @property
    def source(self) -> SourceFile:
        return self.resolver.main

    @property
    def is_recursing(self) -> bool:
        return len({node for node, _ in self.call_stack}) < len(self.call_stack)

    def function_name(self, name: str) -> str:
        """A name for the next function. The number tells a helper's variants apart until they get final names."""
        return f"{name}#{len(self.functions)}"


def origin_of(definition: Definition) -> str:
    """The same from whichever file the function is reached."""
    source = definition.source
    return f"{source.path.resolve()}:{source.span(definition.node).start}"
