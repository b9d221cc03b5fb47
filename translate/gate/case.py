"""One launch's inputs, in a form that can be sent to a worker and laid out in memory as often as needed."""

import functools
import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from translate.simulators.machine import Goal, Grid

Array = np.ndarray[Any, Any]
GUARD_BYTES = 512  # on each side of an array
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_HUGE_CASE_BYTES = 2**38  # of addresses: 8 GiB or more for each array, and several copies of a case are alive at once


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


def is_float(name: str) -> bool:
    return "float" in name


def packed_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class ArrayInput:
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    values: Array | None  # None stands for floats whose values do not matter
    offset: int = 0  # in bytes, from a well-aligned address
    storage: int | None = None  # arrays with the same number overlap

    @property
    def end(self) -> int:
        """The offset in bytes just past its last element."""
        if not all(self.shape):
            return self.offset
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self.offset + (last + 1) * numpy_dtype(self.dtype).itemsize

    def __str__(self) -> str:
        layout = "" if self.strides == packed_strides(self.shape) else f" strides {self.strides}"
        misalignment = f" at +{self.offset % 16} bytes" if self.offset % 16 else ""
        return f"{self.dtype}{list(self.shape)}{layout}{misalignment}"


@dataclass(frozen=True)
class DTypeInput:
    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Call:
    """A call of a factory."""

    function: str
    arguments: dict[str, Any]
    inner: str = ""  # a function to take from it as soon as that is defined, since it does not return it

    def __str__(self) -> str:
        return f"{self.function}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"


@dataclass(frozen=True)
class Invocation:
    """How to make and call a program, which brings its own grids."""

    route: tuple[str, ...]
    calls: tuple[Call, ...]
    keywords: dict[str, Any] | None = None  # of a function that takes its constants along with its tensors
    measured: dict[str, int] = field(default_factory=dict)  # the sizes that such a function takes from its tensors
    returns: tuple[str, ...] = ()  # the case's arrays that it allocates
    setting: dict[str, Any] = field(default_factory=dict)  # all that the source was made from
    has_odd_tiles: bool = False  # the gate made up a tile size that is no power of two
    constants: dict[str, int] = field(default_factory=dict)  # of the file, where these make it too large to simulate

    def __str__(self) -> str:
        last = [] if self.keywords is None else [Call(self.route[-1], self.keywords)]
        constants = "".join(f"{name} = {value}; " for name, value in self.constants.items())
        return constants + " > ".join(map(str, [*self.calls, *last] or self.route))


@dataclass(frozen=True)
class Case:
    kernel: str
    instance: int  # which of the kernels that a factory made under this name
    grid: Grid
    arguments: dict[str, Any]  # an ArrayInput, a list of them, a DTypeInput or a plain value
    is_example: bool = False
    is_real: bool = True  # not so if it comes after a launch of which only a sample ran
    blocks: int = 48  # a larger grid is sampled
    closure: dict[str, Any] | None = None  # for a kernel that a function made: the values that it saw there
    program: Invocation | None = None  # then `grid` only counts the blocks of its largest launch

    def arrays(self) -> dict[str, ArrayInput]:
        return dict(named_arrays(self.arguments, ArrayInput))

    def place(self) -> dict[str, Any]:
        """The arguments, with each array in fresh memory of its own."""
        buffers: dict[Any, Any] = {}

        def view(name: str, array: ArrayInput) -> Array:
            key = name if array.storage is None else array.storage
            if key not in buffers:
                # Mapped and not allocated, since an array with huge strides touches a few pages of gigabytes.
                size = 2 * GUARD_BYTES + self.end_of(array)
                buffers[key] = _mapped(size)
            dtype = numpy_dtype(array.dtype)
            strides = tuple(stride * dtype.itemsize for stride in array.strides)
            result: Array = np.ndarray(array.shape, dtype, buffers[key], GUARD_BYTES + array.offset, strides)
            if array.values is not None:
                result[...] = array.values
            return result

        return map_arrays(self.arguments, ArrayInput, view)

    def end_of(self, array: ArrayInput) -> int:
        """The size in bytes of the storage that the array is part of."""
        sharing = [
            other for other in self.arrays().values() if array.storage is not None and other.storage == array.storage
        ]
        return max(other.end for other in (array, *sharing))

    def __str__(self) -> str:
        shown = (
            f"{name}=" + (f"[{', '.join(map(str, v))}]" if isinstance(v, list) else str(v))
            for name, v in self.arguments.items()
        )
        return f"{self.program or f'grid {self.grid}'}, {', '.join(shown)}"


def named_arrays(arguments: dict[str, Any], kind: type) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if isinstance(value, list | tuple):
            yield from named_arrays({f"{name}[{position}]": item for position, item in enumerate(value)}, kind)
        elif isinstance(value, kind):
            yield name, value


def map_arrays(arguments: dict[str, Any], kind: type, change: Callable[[str, Any], Any]) -> dict[str, Any]:
    def visit(name: str, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(visit(f"{name}[{position}]", item) for position, item in enumerate(value))
        return change(name, value) if isinstance(value, kind) else value

    return {name: visit(name, value) for name, value in arguments.items()}


@dataclass
class Outcome:
    """What a launch left behind."""

    values: dict[str, Array]  # of the arrays that it wrote or changed
    writers: dict[str, Array] = field(default_factory=dict)  # for each element, the line that wrote it, or 0
    goals: set[Goal] = field(default_factory=set)
    reached: set[Goal] = field(default_factory=set)
    has_fallback: bool = False  # tuning could send the same inputs down another path
    has_variant: bool = False  # or give the same work to other blocks


@dataclass
class Trial:
    """A case on which the source is defined, with what the source makes of it."""

    case: Case
    reference: Outcome
    in_float64: Outcome  # the same, computed in float64
    reordered: Outcome | None = None  # with the blocks run backwards, for a kernel with atomics
    is_sampled: bool = False
    met_open_padding: bool = False
    reads: set[str] = field(default_factory=set)  # parameters
    depends_on: set[str] = field(default_factory=set)
    compared: dict[int, list[tuple[Any, Any]]] = field(default_factory=dict)  # scalars, by line


def same_bits(a: Array, b: Array) -> Array:
    bits = f"u{a.itemsize}"
    return a.view(bits) == b.view(bits)


def changed_values(case: Case, arrays: dict[str, Array], written: Sequence[str] = ()) -> dict[str, Array]:
    """Copies of the arrays that are named in `written`, or that differ from the case's initial values."""
    before = {name: array.values for name, array in case.arrays().items()}
    return {
        name: np.array(array)
        for name, array in arrays.items()
        if name in written or ((old := before[name]) is not None and not same_bits(array, old).all())
    }


def _mapped(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)


@functools.cache
def has_room_for_huge_strides() -> bool:
    """Not under `ulimit -v`, or where the system sets memory aside for every address."""
    try:
        _mapped(_HUGE_CASE_BYTES).close()
    except OSError:
        return False
    return True
