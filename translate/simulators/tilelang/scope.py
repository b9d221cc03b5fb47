"""What is known at a point of a PrimFunc, while it is turned into Python functions."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilelang import tvm
from tilelang.ir import get_stmt_span

from translate.simulators.machine import Goal
from translate.simulators.numbers import Tile
from translate.simulators.tilelang.state import Threads

Node = Any  # of TileLang's IR. Its hash is its identity, and `==` would build a comparison.
Step = Callable[[Threads], object]


@dataclass(frozen=True)
class Value:
    run: Callable[[Threads], Tile]
    varies: bool = False  # from lane to lane
    is_fixed: bool = False  # it is the same in every run
    is_guarded: bool = False  # which lanes compute it matters, since it reads memory or may be undefined


@dataclass
class Nest:
    """A T.Parallel loop, and how its body reaches each allocation."""

    variables: list[Node]
    shape: tuple[int, ...] | None  # None where that is only known at run time
    private: set[int]  # the allocations of which each lane has its own
    has_atomics: bool = False  # that must not be done twice
    accesses: dict[int, list[tuple[Node, list[Node], bool]]] = field(default_factory=dict)  # buffer, indices, writes


def kind_of(node: Node) -> str:
    return type(node).__name__


def call_name(node: Node) -> str:
    """Without its dialect, and without the mark of a fast approximation."""
    name = str(getattr(node.op, "name", node.op)).rpartition(".")[2]
    if name.endswith("extern"):
        return f"extern {getattr(node.args[0], 'value', '')}"
    return name.removeprefix("__")


def unused_name(name: str, taken: Mapping[str, object]) -> str:
    """Two variables may have one name."""
    namesakes = sum(each.partition("#")[0] == name for each in taken)
    return f"{name}#{namesakes}" if namesakes else name


def parameters(function: Node) -> dict[str, Node]:
    """Each one's buffer, or for a scalar its variable. A macro renames those that it is given, so names may repeat."""
    buffers = function.buffer_map
    by_name: dict[str, Node] = {}
    for variable in function.params:
        is_array = variable in buffers
        name = str(variable.name).removesuffix("_handle" if is_array else "")
        by_name[unused_name(name, by_name)] = buffers[variable] if is_array else variable
    return by_name


def fixed(value: Tile, varies: bool = False) -> Value:
    return Value(lambda threads: value, varies, is_fixed=True)


def nodes_in(root: Node) -> list[Node]:
    found: list[Node] = []
    tvm.tirx.stmt_functor.post_order_visit(root, found.append)
    return found


def only_prints(node: Node) -> bool:
    """Or marks a profile."""
    if kind_of(node) == "Evaluate":
        return kind_of(node.value) == "Call" and call_name(node.value).startswith(
            ("extern debug_print", "extern TL_IKET_")
        )
    if kind_of(node) == "IfThenElse":
        return node.else_case is None and only_prints(node.then_case)
    if kind_of(node) == "SeqStmt":
        return only_prints(node.seq[-1]) and all(kind_of(each) == "Bind" or only_prints(each) for each in node.seq)
    return kind_of(node) == "For" and only_prints(node.body)


class Scope:
    def __init__(self, file: str) -> None:
        self.file, self.line = file, 0
        self.goals: set[Goal] = set()
        self.literals: set[float] = set()  # the magnitudes of its constants in float32
        self.variables: dict[int, Value] = {}
        self.deferred: dict[int, Node] = {}  # bindings that are computed where they are used
        self.declared: dict[int, Node] = {}  # the buffer that each allocation or parameter was made as
        self.written: set[int] = set()  # the global arrays that some statement writes
        self.pointers: set[int] = set()  # addresses that the kernel works out for itself
        self.safe_values: dict[int, Node] = {}
        self.layouts: dict[int, Node] = {}  # of this kernel. On the chip they change no result.
        self.reducers: dict[int, str] = {}
        self.nest: Nest | None = None
        self.block_shape: tuple[int, ...] | None = None  # of a kernel that tells one thread from another
        self.is_together = False  # its threads share out the statement that is being read
        self.per_thread: set[int] = set()  # the variables that may differ among them
        self.stretches = 1  # that barriers for the grid have cut this kernel into
        self.combiner: Node = None  # of an allreduce
        self.in_kernel = self.is_pipelined = False
        self.is_guarded = True  # TileLang checks the bounds of its global accesses
        self.is_like_c = False  # 8- and 16-bit integers are widened before they are computed with
        self.loop_line = -1  # of the serial loop that is being read; -1 where `break` has none to leave
        self.jumps = 0  # how many `break`s and `continue`s have been read in this loop
        self.analyzer = tvm.arith.Analyzer()
        # A dialect reads a node first, and gives None for one that means what it usually does.
        self.own_statement: Callable[[Node], Step | None] = lambda node: None
        self.own_expression: Callable[[Node], Value | None] = lambda node: None

    def line_of(self, statement: Node) -> int:
        span = get_stmt_span(statement)
        return span.line if span is not None and span.source_name.name == self.file else self.line

    def goal(self, kind: str) -> Goal:
        if self.line:
            self.goals.add((kind, self.line))
        return kind, self.line

    def define(self, variable: Node, varies: bool = False) -> int:
        key = hash(variable)
        self.name(variable, Value(lambda threads: threads.values[key], varies))
        return key

    def name(self, variable: Node, value: Value) -> None:
        self.variables[hash(variable)] = value
        if value.varies and self.has_threads:
            self.per_thread.add(hash(variable))

    @property
    def has_threads(self) -> bool:
        """Whether the lanes are a block's threads."""
        return self.block_shape is not None and not self.is_together

    def constant(self, node: Node) -> int | None:
        simple = node if kind_of(node) == "IntImm" else self.analyzer.simplify(node)
        return int(simple.value) if kind_of(simple) == "IntImm" else None

    @contextlib.contextmanager
    def given(self, condition: Node, holds: bool) -> Iterator[None]:
        if str(condition.dtype) != "bool":
            yield
            return
        with self.analyzer.constraint_scope(condition if holds else tvm.tirx.Not(condition)):
            yield
