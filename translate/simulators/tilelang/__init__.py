"""Runs the PrimFunc that TileLang's own parser makes of a kernel, before any of it is lowered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from translate.simulators import numbers
from translate.simulators.memory import Fault, Memory
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import scalars
from translate.simulators.tilelang.expressions import expression
from translate.simulators.tilelang.scope import Node, Scope, Value, kind_of, nodes_in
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
        for variable in (each for each in function.params if each not in function.buffer_map):
            self._numbers[str(variable.name)] = self.scope.define(variable), scalars.element_of(variable.dtype)
        for variable in function.params:
            if variable in function.buffer_map:
                name = str(variable.name).removesuffix("_handle")
                self.parameters.append(self._declare(name, function.buffer_map[variable]))
            else:
                self.parameters.append(Parameter(str(variable.name), scalars.array_dtype(variable.dtype)))

    def _declare(self, name: str, buffer: Node) -> Parameter:
        shape, strides = list(buffer.shape), list(buffer.strides)
        for axis in range(0 if strides else len(shape)):
            strides.insert(0, strides[0] * shape[-axis] if axis else shape[0] * 0 + 1)
        sizes = []
        for size in (*shape, *strides):
            variables = [each for each in nodes_in(size) if kind_of(each) in ("Var", "SizeVar")]
            for each in (each for each in variables if hash(each) not in self.scope.variables):
                taken = sum(known.partition("#")[0] == each.name for known in self.symbols)
                self.symbols[str(each.name) + f"#{taken}" * bool(taken)] = self.scope.define(each)
            sizes.append((expression(self.scope, size), set(map(hash, variables))))
        self.scope.declared[hash(buffer.data)] = buffer
        self._arrays[name] = _Declared(hash(buffer.data), scalars.element_of(buffer.dtype), sizes)
        shown = [
            known if (known := self.scope.constant(each)) is not None else str(each) for each in (*shape, *strides)
        ]
        return Parameter(
            name, scalars.array_dtype(buffer.dtype), tuple(shown[: len(shape)]), tuple(shown[len(shape) :])
        )

    def layout(self, name: str, sizes: Mapping[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """An array's shape and strides, given the values of the symbols and of any number that they use."""
        keys = self.symbols | {name: key for name, (key, _) in self._numbers.items()}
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
        keys = self.symbols | {name: key for name, (key, _) in self._numbers.items()}
        return {name: values[key] for name, key in keys.items() if key in values}

    def _bind(self, arguments: Mapping[str, Any]) -> dict[int, Any]:
        threads, claims = _idle({}), list[tuple[str, Value, set[int], int, bool]]()
        for parameter in (each for each in self.parameters if each.name in arguments):
            name, value = parameter.name, arguments[parameter.name]
            if parameter.shape is None:
                threads.values[self._numbers[name][0]] = _number(name, value, self._numbers[name][1])
            elif value is not None:
                rank = len(parameter.shape)
                if not isinstance(value, np.ndarray) or not _is_kind(value, parameter.dtype) or value.ndim != rank:
                    kind = f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else "no tensor"
                    raise Unfit(f"`{name}` must be {parameter.dtype}{list(parameter.shape)}, and is {kind}")
                actual = (*value.shape, *(stride // value.itemsize for stride in value.strides))
                for at, (size, needs) in enumerate(self._arrays[name].sizes):
                    what = f"the {'size' if at < rank else 'stride'} of `{name}` on axis {at % rank}"
                    matters = at < rank or bool(value.size and value.shape[at - rank] > 1)
                    claims.append((what, size, needs, actual[at], matters))
        claims.sort(key=lambda claim: not claim[4])
        while claim := next((each for each in claims if len(each[2] - threads.values.keys()) == 1), None):
            _solve(threads, claim[1], (claim[2] - threads.values.keys()).pop(), claim[3])
        for what, size, needs, found, matters in claims:
            if matters and needs <= threads.values.keys() and (wanted := int(size.run(threads))) != found:
                raise Unfit(f"{what} must be {wanted}, and is {found}")
        return threads.values


class TileLangProgram(Signature):
    """`file` is the one whose lines are reported."""

    def __init__(self, function: Node, file: str) -> None:
        super().__init__(function, file)
        root = function.body.block.alloc_buffers if kind_of(function.body) == "SBlockRealize" else ()
        own = [buffer for buffer in root if buffer.scope() == "global"]
        self._workspaces = [self._declare(f"{each.name} (workspace {n})", each) for n, each in enumerate(own)]
        try:
            self._body = statement(self.scope, function.body)
        except Unreadable as error:
            raise Unreadable(str(error) + f" (line {self.scope.line})" * bool(self.scope.line)) from None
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
        others = {f"{name}'" * bool(around) or name: each for name, each in arrays.items() if not known.holds(each)}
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
        own = (regions.get(each.name) for each in self._workspaces)
        threads.trace.met_unspecified |= any(region and region.was_read for region in own)


def _idle(values: Mapping[int, Any]) -> Threads:
    threads = Threads(Memory({}, virtual=True), False, 0, 0, False)
    threads.values = dict(values)
    return threads


def _is_kind(array: Array, dtype: str) -> bool:
    return array.dtype.name == dtype or (dtype == "bool" and array.dtype.name in ("int8", "uint8"))


def _number(name: str, value: Any, element: str) -> Any:
    if numbers.is_float(element) and isinstance(value, int | float):
        return np.float64(numbers.rounded(value, element))
    if not isinstance(value, int):
        raise Unfit(f"`{name}` must be {'a number' if numbers.is_float(element) else 'an integer'}")
    return scalars.wrapper(element)(int(value))


def _solve(threads: Threads, size: Value, key: int, wanted: int) -> None:
    """Finds the one variable that a size lacks, if the size is linear in it."""
    points = [int(size.run(threads)) for threads.values[key] in (1, 2, 1025)]
    slope = points[1] - points[0]
    if not slope or points[2] != points[0] + 1024 * slope:
        raise Unreadable("a size that is not linear in its variable is not simulated")
    threads.values[key] = 1 + (wanted - points[0]) // slope
