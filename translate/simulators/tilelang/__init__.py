"""Runs the PrimFunc that TileLang's own parser makes of a kernel, before any of it is lowered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from translate.simulators import numbers
from translate.simulators.memory import Fault, Memory
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import ascend, nibbles, scalars
from translate.simulators.tilelang.expressions import expression
from translate.simulators.tilelang.scope import Node, Scope, Value, kind_of, nodes_in, parameters, unused_name
from translate.simulators.tilelang.state import Global, Threads
from translate.simulators.tilelang.statements import statement

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str  # as NumPy and torch name it
    shape: tuple[int | str, ...] | None = None  # None for a number. A size known only at run time is its expression.
    strides: tuple[int | str, ...] = ()  # in elements


class Unfit(Fault):
    """The arguments are not what the function declares, so that a real call would raise."""


@dataclass(frozen=True)
class _Declared:
    key: int
    element: str
    sizes: Sequence[tuple[Value, set[int]]]  # the shape and then the strides, each with the variables that it needs


@dataclass(frozen=True)
class _Claim:
    """That a declared size or stride equals the one that an argument has."""

    what: str
    size: Value
    needs: set[int]  # the variables in the size
    actual: int
    matters: bool  # a stride does not, along an axis of size 1 or in an empty array


@dataclass(frozen=True)
class Call:
    memory: Memory
    arrays: dict[str, Array]  # by parameter
    values: dict[int, Any]


class Signature:
    """A PrimFunc's parameters. It can be read even of a function that cannot be simulated."""

    def __init__(self, function: Node, file: str = "") -> None:
        self.scope = Scope(file)
        self.parameters: list[Parameter] = []
        self.symbols: dict[str, int] = {}  # the sizes that are known only at run time, with their keys
        self._numbers: dict[str, tuple[int, str]] = {}
        self._arrays: dict[str, _Declared] = {}
        named = parameters(function)
        for name, each in named.items():  # first, since an array's size may use them
            if not hasattr(each, "shape"):
                self._numbers[name] = self.scope.define(each), scalars.element_of(each.dtype)
        for name, each in named.items():
            if name in self._numbers:
                self.parameters.append(Parameter(name, scalars.array_dtype(each.dtype)))
            else:
                self.parameters.append(self._declare(name, each))

    def _declare(self, name: str, buffer: Node) -> Parameter:
        shape, strides = list(buffer.shape), list(buffer.strides)
        if shape and not strides:  # it is packed
            strides = [shape[0] * 0 + 1]  # a 1 of the sizes' own dtype
            for size in reversed(shape[1:]):
                strides.insert(0, strides[0] * size)
        sizes = []
        for size in (*shape, *strides):
            variables = [each for each in nodes_in(size) if kind_of(each) in ("Var", "SizeVar")]
            for variable in variables:
                if hash(variable) not in self.scope.variables:
                    self.symbols[unused_name(str(variable.name), self.symbols)] = self.scope.define(variable)
            sizes.append((expression(self.scope, size), set(map(hash, variables))))
        self.scope.declared[hash(buffer.data)] = buffer
        self._arrays[name] = _Declared(hash(buffer.data), scalars.element_of(buffer.dtype), sizes)
        shown_shape, shown_strides = tuple(map(self._shown, shape)), tuple(map(self._shown, strides))
        return Parameter(name, scalars.array_dtype(buffer.dtype), shown_shape, shown_strides)

    def _shown(self, size: Node) -> int | str:
        known = self.scope.constant(size)
        return str(size) if known is None else known

    def _keys(self) -> dict[str, int]:
        """The key of each symbol and of each parameter that is a number."""
        return self.symbols | {name: key for name, (key, _) in self._numbers.items()}

    def layout(self, name: str, sizes: Mapping[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """An array's shape and strides, given the values of the symbols and of any number that they use."""
        keys = self._keys()
        threads = _idle({keys[each]: value for each, value in sizes.items() if each in keys})
        return self._layout(name, threads)

    def _layout(self, name: str, threads: Threads) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if not all(needs <= threads.values.keys() for _, needs in self._arrays[name].sizes):
            raise Unfit(f"no argument gives the size of `{name}`")
        found = tuple(int(size.run(threads)) for size, _ in self._arrays[name].sizes)
        return found[: len(found) // 2], found[len(found) // 2 :]

    def sizes(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the arguments that are given. Returns the numbers among them, and the symbols that they settle."""
        values = self._bind(arguments)
        return {name: values[key] for name, key in self._keys().items() if key in values}

    def _bind(self, arguments: Mapping[str, Any]) -> dict[int, Any]:
        """The value of each number and symbol that the arguments settle, by key. Raises if they do not fit."""
        threads = _idle({})
        claims: list[_Claim] = []
        for parameter in self.parameters:
            if parameter.name not in arguments:
                continue
            value = arguments[parameter.name]
            if parameter.shape is None:
                key, element = self._numbers[parameter.name]
                threads.values[key] = _number(parameter.name, value, element)
            elif value is not None:
                claims += self._claims(parameter, value)
        claims.sort(key=lambda claim: not claim.matters)
        known = threads.values.keys()  # a view, which grows with each symbol that is solved
        while solvable := next((claim for claim in claims if len(claim.needs - known) == 1), None):
            _solve(threads, solvable.size, (solvable.needs - known).pop(), solvable.actual)
        for claim in claims:
            if claim.matters and claim.needs <= known:
                wanted = int(claim.size.run(threads))
                if wanted != claim.actual:
                    raise Unfit(f"{claim.what} must be {wanted}, and is {claim.actual}")
        return threads.values

    def _claims(self, parameter: Parameter, value: Any) -> list[_Claim]:
        """Checks an array's dtype and rank, and returns what must hold of its sizes and strides."""
        assert parameter.shape is not None
        name, rank = parameter.name, len(parameter.shape)
        has_pairs = self._arrays[name].element in nibbles.ELEMENTS
        if not isinstance(value, np.ndarray) or not _is_kind(value, parameter.dtype, has_pairs) or value.ndim != rank:
            kind = f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else "no tensor"
            raise Unfit(f"`{name}` must be {parameter.dtype}{list(parameter.shape)}, and is {kind}")
        actual = (*value.shape, *(stride // value.itemsize for stride in value.strides))
        if has_pairs:  # the last size, and every stride but the last, count bytes
            actual = tuple(2 * size if rank - 1 <= at < 2 * rank - 1 else size for at, size in enumerate(actual))
        claims = []
        for at, (size, needs) in enumerate(self._arrays[name].sizes):
            what = f"the {'size' if at < rank else 'stride'} of `{name}` on axis {at % rank}"
            matters = at < rank or bool(value.size and value.shape[at - rank] > 1)
            claims.append(_Claim(what, size, needs, actual[at], matters))
        return claims


class TileLangProgram(Signature):
    """`file` is the one whose lines are reported."""

    def __init__(self, function: Node, file: str) -> None:
        super().__init__(function, file)
        root = function.body.block.alloc_buffers if kind_of(function.body) == "SBlockRealize" else ()
        made = (each.buffer for each in nodes_in(function.body) if kind_of(each) == "AllocBuffer")
        workspaces = [buffer for buffer in (*root, *made) if buffer.scope() == "global"]
        self._workspaces = [self._declare(f"{each.name} (workspace {n})", each) for n, each in enumerate(workspaces)]
        configs = (function.attrs or {}).get("tilelang_pass_configs", {})
        self.scope.is_guarded = not configs.get("tl.disable_safe_memory_legalize", False)
        if ascend.is_in_dialect(function):
            ascend.install(self.scope, function)
        try:
            self._body = statement(self.scope, function.body)
        except Unreadable as error:
            where = f" (line {self.scope.line})" if self.scope.line else ""
            raise Unreadable(f"{error}{where}") from None
        self.goals = self.scope.goals
        self.written = {name for name, each in self._arrays.items() if each.key in self.scope.written}

    def place(self, arguments: Mapping[str, Any], around: Mapping[str, Array] | None = None) -> Call:
        """For a call with every parameter given. `around` holds the arguments, or what their tables point to."""
        values = self._bind(arguments)
        arrays = {name: value for name, value in arguments.items() if name in self._arrays and value is not None}
        for each in self._workspaces:
            element = self._arrays[each.name].element
            arrays[each.name] = np.empty(self._layout(each.name, _idle(values))[0], numbers.storage(element))
        known = Memory(dict(around or {}), virtual=False)
        mark = "'" if around else ""  # keeps a parameter's name apart from those in `around`
        others = {name + mark: array for name, array in arrays.items() if not known.holds(array)}
        return Call(Memory(known.arrays | others, virtual=False), arrays, values)

    def run(self, threads: Threads, call: Call) -> None:
        threads.values = dict.fromkeys(self.symbols.values(), 0) | call.values  # as for an array that is None
        for each in self._workspaces:
            array, element = call.arrays[each.name], self._arrays[each.name].element
            array[...] = numbers.encode(threads.junk(element, array.size), element).reshape(array.shape)
        regions = {name: call.memory.region_at(each.ctypes.data) for name, each in call.arrays.items() if each.size}
        changing = [regions.get(name) for name in self.written]
        for name, array in call.arrays.items():
            is_constant = name in regions and regions[name] not in changing and not self.scope.pointers
            threads.arrays[self._arrays[name].key] = Global(array, array.ctypes.data, regions.get(name), is_constant)
        with np.errstate(all="ignore"):
            self._body(threads)
        scratch = (regions.get(workspace.name) for workspace in self._workspaces)
        threads.trace.met_unspecified |= any(region and region.was_read for region in scratch)


def _idle(values: Mapping[int, Any]) -> Threads:
    threads = Threads.idle()
    threads.values = dict(values)
    return threads


def _is_kind(array: Array, dtype: str, has_pairs: bool) -> bool:
    if has_pairs:
        return array.itemsize == 1
    return array.dtype.name == dtype or (dtype == "bool" and array.dtype.name in ("int8", "uint8"))


def _number(name: str, value: Any, element: str) -> Any:
    if numbers.is_float(element) and isinstance(value, int | float):
        return np.float64(numbers.rounded(value, element))
    if not isinstance(value, int):
        raise Unfit(f"`{name}` must be {'a number' if numbers.is_float(element) else 'an integer'}")
    return scalars.wrapper(element)(int(value))


def _solve(threads: Threads, size: Value, key: int, wanted: int) -> None:
    """Finds the one variable that a size lacks, if the size is linear in it."""
    points = []
    for trial in (1, 2, 1025):
        threads.values[key] = trial
        points.append(int(size.run(threads)))
    slope = points[1] - points[0]
    if not slope or points[2] != points[0] + 1024 * slope:
        raise Unreadable("a size that is not linear in its variable is not simulated")
    threads.values[key] = 1 + (wanted - points[0]) // slope
