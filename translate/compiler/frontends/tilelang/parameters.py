"""A kernel's parameters: the values of the host code that its body turns out to need."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from translate.compiler.analysis.prover import Prover
from translate.compiler.analysis.whole_boxes import Pair, size_of
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.tilelang import host_text
from translate.compiler.frontends.tilelang.values import (
    Function,
    Host,
    Shape,
    Tensor,
    Value,
    as_dtype,
    as_number,
    describe,
    dtype_named,
    toolkit_name,
)
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.naming import Namer


@dataclass
class Settings:
    """The module-level values that a kernel uses, by their host code."""

    imports_relatively: bool = False
    assumed: frozenset[str] = frozenset()  # those that keep the values that the files give them
    met: set[str] = field(default_factory=set)
    checks: dict[str, None] = field(default_factory=dict)  # statements that come before the launch, in order
    definitions: dict[str, str] = field(default_factory=dict)  # globals that lead to other modules' values

    def require(self, label: str, text: str, expected: str) -> None:
        self.checks[f"{use('require_value')}({json.dumps(label)}, {text}, {expected})"] = None


@dataclass
class Lessons:
    """What one reading of a kernel finds out too late for its own use. Parameters go by their names."""

    given: dict[str, set[int]]  # known from the start: the integers that the file or an example gives each name
    settings: Settings = field(default_factory=Settings)
    narrow_choices: dict[str, list[str]] = field(default_factory=dict)  # known from the start too
    narrow_tests: set[str] = field(default_factory=set)  # the conditions that say whether a dtype is narrow
    integers: set[str] = field(default_factory=set)
    counts: set[str] = field(default_factory=set)  # never negative
    signed: set[ir.Expr] = field(default_factory=set)  # divisors of `T.ceildiv` that may be negative
    dimensions: set[str] = field(default_factory=set)  # what the shapes of tensors are made of
    unpadded: set[str] = field(default_factory=set)  # sizes whose tiles are reshaped, which padding would upset
    written: set[str] = field(default_factory=set)  # tensors
    changed: set[tuple[Any, Any]] = field(default_factory=set)  # each loop with each buffer that it writes
    thread_level: set[bool] = field(default_factory=set)  # holds True if the threads are lanes
    per_thread: set[tuple[Any, int]] = field(
        default_factory=set
    )  # a thread's own buffers, with each lane that they differ along
    vector_cores: set[int] = field(default_factory=set)  # on Ascend, both if the kernel uses two for each block
    serial_loops: set[Any] = field(default_factory=set)  # a thread's own that cannot be lanes
    scratch: set[Any] = field(default_factory=set)  # buffers that are kept in global memory
    names: dict[tuple[str, str], str] = field(default_factory=dict)  # by argument and role

    def size(self) -> int:
        return sum(len(each) for each in vars(self).values() if not isinstance(each, Settings))


class Parameters:
    decide: Callable[[ir.Expr], bool]  # the reading's answer to a compile-time condition

    def __init__(self, lessons: Lessons, algebra: Prover, namer: Namer) -> None:
        self.lessons, self.algebra, self._namer = lessons, algebra, namer
        self.texts: dict[str, str] = {}  # the argument of each
        self.hosts: dict[str, Host] = {}
        self.shapes: dict[str, Shape | None] = {}  # of the tensors
        self.scratches: set[str] = set()
        self.sizes: set[str] = set()  # that size something in every call, and so are not negative
        self.tile_sizes: set[str] = set()  # those of them that are the length of a tile
        self.factors: set[str] = set()  # what those are products and quotients of; the host checks their signs
        self.divisors: set[ir.Expr] = set()  # of `T.ceildiv`, which this reading takes to be positive
        self.requirements: dict[str, None] = {}  # host code, in order
        self.switches: list[ir.Expr] = []  # the compile-time conditions that lead to the code being read
        self._names: dict[tuple[str, str], ir.Name] = {}

    @contextmanager
    def only_if(self, test: ir.Expr) -> Iterator[None]:
        """For code under a compile-time condition. Elsewhere its sizes may be anything, even None."""
        self.switches.append(test)
        try:
            with self.algebra.local_counts():
                yield
        finally:
            self.switches.pop()

    def _add(self, text: str, wish: str, role: str, kind: Any) -> ir.Name:
        """`kind` gives the type from the name."""
        if (text, role) not in self._names:
            name = self.lessons.names.get((text, role)) or self._namer.fresh(wish)
            self.lessons.names[text, role] = name
            self._names[text, role], self.texts[name] = ir.Name(name, kind(name)), text
        return self._names[text, role]

    def host(self, text: str, wish: str, **known: Any) -> Host:
        return Host(text, wish, self._read, **known)

    def tensor(self, text: str, wish: str, dtype: ir.Expr, shape: Shape | None, of: Tensor | None = None) -> Tensor:
        """With `of`, it is a view of that one's memory."""
        shared = walk.roots(of.array) if of else frozenset()
        dtype = self._settled(dtype)
        is_narrow, is_packed = dtypes.always(dtype, *dtypes.NARROW), dtypes.always(dtype, *dtypes.NIBBLES)
        if of and (is_packed or of.pairs):
            raise Unsupported("a tensor of 4-bit elements cannot be viewed as another, nor another as one")
        argument = f"{use('passable')}({text})" if self.lessons.narrow_tests else text
        argument = f"{use('bytes_of')}({text})" if is_narrow else argument
        held = dtypes.named("uint8") if is_packed else dtype
        role = f"array of {dtype}" if self.lessons.narrow_tests else "array"  # each reading has its own
        array = self._add(argument, wish, role, lambda name: ir.Array(held, shared | {name}))
        self.shapes[array.id] = None if is_packed else shape
        for size in shape or ():
            self.note_count(size)
            self.note_dimension(size)
        if is_packed:
            return Tensor(ir.Name(array.id, ir.Array(dtype, walk.roots(array))), text, shape, pairs=array)
        return Tensor(array, text, shape)

    def scratch(self, wish: str, dtype: ir.Expr, shape: Shape) -> Tensor:
        """A tensor that the launch allocates."""
        if dtypes.may_be(dtype, *dtypes.NARROW):
            raise Unsupported("a buffer of this dtype can be written only as a whole, or lane for lane")
        given = [self.texts[name] for name in self.shapes if name not in self.scratches]
        beside = f", beside={given[0]}" if given else ""
        text = f"{use('empty_tensor')}({self.text(shape)}, dtype={self.text(dtype)}{beside})"
        array = self._add(text, wish, f"scratch {len(self.scratches)}", lambda name: ir.Array(dtype, frozenset({name})))
        self.shapes[array.id] = shape
        self.scratches.add(array.id)
        return Tensor(array, text, shape)

    def scalar(self, text: str, dtype: ir.Expr) -> ir.Expr:
        """A launcher passes booleans, int32, int64 and float32."""
        name = static.literal(dtype)
        if name in (None, "float64", "uint64"):
            raise Unsupported(f"`{text}` is a scalar of a dtype that a launch cannot pass", "T102")
        passed = "int64" if name in ("int64", "uint32") else dtypes.OF_SCALARS[dtypes.category(name)]
        argument = f"{passed.rstrip('0123456789')}({text})"
        return build.cast(self._add(argument, text, "number", lambda _: ir.Tile(dtypes.named(passed))), dtype)

    def _read(self, host: Host, role: str) -> ir.Expr:
        return self._dtype(host) if role == "dtype" else self._number(host)

    def _dtype(self, host: Host) -> ir.Expr:
        if host.meaning is not None:
            return self._settled(as_dtype(host.meaning))
        text = f"{use('kernel_dtype')}({host.text})"
        for name in self.lessons.narrow_choices.get(host.text, ()):
            test = f'{use("DTypeName")}({host.text}) == "{name}"'
            if self._is_narrow(self._number(self.host(test, f"{host.wish}_is_{name}", kind="bool"))):
                return dtypes.named(name)
            text = f"{use('torch.uint8')} if {test} else {text}"
        return self._add(text, host.wish, "dtype", lambda _: ir.DType(dtypes.OF_ARRAYS))

    def _settled(self, dtype: ir.Expr) -> ir.Expr:
        """A choice that has a narrow dtype among its sides is made here."""
        while isinstance(dtype, ir.Op) and dtype.name == "select" and dtypes.may_be(dtype, *dtypes.NARROW):
            dtype = dtype.args[1 if self._is_narrow(dtype.args[0]) else 2]
        return dtype

    def _is_narrow(self, test: ir.Expr) -> bool:
        self.lessons.narrow_tests.add(self.text(test))
        return self.decide(test)

    def _number(self, host: Host) -> ir.Expr:
        if (host.text, "number") in self._names:
            return self._names[host.text, "number"]
        meaning = None if host.meaning is None else as_number(host.meaning)
        kinds = {self._kind(each) for each in (*host.candidates, meaning) if each is not None} | {host.kind}
        kind = next((kind for kind in ("float", "int", "bool") if kind in kinds), "any")
        is_dynamic = host.is_dynamic or (meaning is not None and not static.is_static(meaning))

        def type_of(name: str) -> ir.Type:
            if is_dynamic:
                return meaning.type if meaning else ir.Tile(dtypes.INT64 if host.is_wide else dtypes.INT32)
            return ir.Number("int" if name in self.lessons.integers else kind)

        name = self._add(host.text, host.wish, "number", type_of)
        self.hosts[name.id] = host
        if meaning is not None:
            self.algebra.meanings[name.id] = meaning
        return name

    def _kind(self, value: Value) -> str:
        if isinstance(value, Host):
            return value.kind if value.meaning is None else self._kind(value.meaning)
        return value.type.kind if isinstance(value, ir.Expr) and isinstance(value.type, ir.Number) else "any"

    def is_integer(self, host: Host) -> bool:
        return host.kind == "int" or self.lessons.names.get((host.text, "number")) in self.lessons.integers

    def literal(self, value: ir.Expr) -> ir.Const | None:
        """The value, if the host code fixes it."""
        meanings = self.algebra.meanings

        def rule(node: Any) -> Any:
            if isinstance(node, ir.Name) and node.id in meanings:
                return self.literal(meanings[node.id]) or node
            return static.fold(node)

        known = walk.rewrite(value, rule) if static.is_static(value) else None
        return known if isinstance(known, ir.Const) else None

    def _through(self, value: ir.Expr, ops: dict[str, slice]) -> set[str]:
        """The names that an expression is made of, by way of these operands of these ops."""
        if isinstance(value, ir.Name):
            meaning = self.algebra.meanings.get(value.id)
            return {value.id} | (self._through(meaning, ops) if meaning else set())
        args = value.args[ops[value.name]] if isinstance(value, ir.Op) and value.name in ops else ()
        return {name for arg in args for name in self._through(arg, ops)}

    def note_integer(self, value: ir.Expr) -> ir.Expr:
        ops = dict.fromkeys(("add", "sub", "mul", "neg", "floordiv", "cdiv", "mod", "min", "max"), slice(None))
        ops |= dict.fromkeys(("select", "where"), slice(1, 3))
        self.lessons.integers |= self._through(value, ops) & {*self.hosts}
        return value

    def note_count(self, value: ir.Expr, is_tile_size: bool = False) -> None:
        """Notes a value that no valid call makes negative."""
        self.note_integer(value)
        sizes = self._through(value, {"min": slice(None)}) & {*self.hosts}
        for name in sizes:
            self.algebra.add_count(name, is_tile_size)
        if static.is_static(value):
            self.algebra.add_natural(value)
        if not self.switches:
            self.sizes |= sizes
            self.tile_sizes |= self._through(value, {}) if is_tile_size else set()
            self.factors |= self._factors_of(value)

    def note_grid_size(self, value: ir.Expr) -> None:
        """No block runs unless it is positive, and then so are its factors."""
        self.note_count(value)
        for name in self._factors_of(value) & self.algebra.counts:
            self.algebra.add_count(name, is_positive=True)

    def _factors_of(self, value: ir.Expr) -> set[str]:
        return self._through(value, dict.fromkeys(("mul", "floordiv", "cdiv", "min"), slice(None))) & {*self.hosts}

    def require(self, test: ir.Expr) -> None:
        """Has the host check a compile-time condition that the translation counts on."""
        if not (known := self.literal(test)) or not known.value:
            self.requirements[self.only_when_reached(self.text(test), "True")] = None

    def only_when_reached(self, text: str, otherwise: str) -> str:
        """Host code that is skipped unless the compile-time conditions around it hold."""
        for switch in reversed(self.switches):
            text = f"{host_text.operand(text)} if {host_text.operand(self.text(switch))} else {otherwise}"
        return text

    def unproven_counts(self) -> list[str]:
        """The arguments whose signs the host has to check."""
        names = sorted((self.lessons.counts - self.sizes) & self.texts.keys())
        meanings = self.algebra.meanings
        return [
            self.texts[name] for name in names if not (name in meanings and self.algebra.non_negative(meanings[name]))
        ]

    def may_be_large(self, number: ir.Expr) -> bool:
        """Whether the file or an example shows that a compile-time integer can be too large for int32."""
        if known := self.literal(number):
            return type(known.value) is int and not dtypes.fits_int32(known.value)
        names = self._through(static.resolve(number), dict.fromkeys(("add", "sub", "mul", "neg"), slice(None)))
        texts = (self.texts[name] for name in names & {*self.hosts} - self.algebra.counts)
        return any(not dtypes.fits_int32(value) for text in texts for value in self.lessons.given.get(text, ()))

    def _parts(self, size: ir.Expr) -> set[str]:
        ops = dict.fromkeys(("add", "sub", "mul", "min", "max"), slice(None))
        return self._through(size, ops | dict.fromkeys(("floordiv", "cdiv"), slice(1)) | {"select": slice(1, 3)})

    def note_dimension(self, size: ir.Expr) -> None:
        self.lessons.dimensions |= self._parts(size)

    def note_unpadded(self, size: ir.Expr) -> None:
        self.lessons.unpadded |= self._parts(size)

    def text(self, value: Value) -> str:
        """A value as host code would write it."""
        match value:
            case Host() | Tensor() | Function(text=str()) if value.text:
                return value.text
            case tuple():
                return host_text.tuple_of([self.text(item) for item in value])
            case Symbol() if dtype_named(value) and value.path.startswith("torch."):
                return use(value.path)
            case Symbol() if toolkit_name(value.path) is None and (value.text or value.path.startswith("builtins.")):
                return value.text or value.path.removeprefix("builtins.")
            case Symbol() if piece := host_text.counterpart(toolkit_name(value.path) or ""):
                return piece
            case ir.Expr():
                return host_text.of(static.resolve(value), self.texts)
        raise Unsupported(f"host code would have to be given {describe(value)}")

    def read(self) -> dict[ir.Name, str]:
        return {name: text for (text, _), name in self._names.items()}

    def equal_sizes(self) -> list[Pair]:
        """Each tensor's sizes with its declared ones, and each parameter with the value that it is given."""
        found: list[Pair] = []
        for array, shape in self.shapes.items():
            found += [(size_of(array, axis), static.resolve(size)) for axis, size in enumerate(shape or ())]
        meanings = self.algebra.meanings
        return found + [(name, static.resolve(meanings[name.id])) for name in self.read() if name.id in meanings]

    def used_by(self, tree: Any) -> list[ir.Name]:
        types = [node.type for node in walk.find(tree, ir.Expr) if isinstance(node.type, ir.Tile | ir.Array)]
        in_types = tuple((kind.dtype, getattr(kind, "shape", ())) for kind in set(types))
        wanted = walk.names((tree, in_types))
        return [name for name in self._names.values() if name.id in wanted]
