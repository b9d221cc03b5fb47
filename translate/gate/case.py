"""One case's inputs, in a form that can be sent to a worker and laid out in memory as often as needed."""

import functools
import gc
import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np

from translate.core.assumptions import Sizes
from translate.simulators.machine import Grid

Array = np.ndarray[Any, Any]
Scalar = bool | int | float
FULL_SIZE = "the example's own sizes"
GUARD_BYTES = 512  # on each side of an array
_LIKE_BYTES = 2**22  # of storage, so that a launcher cannot tell two cases apart by that
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_HUGE_CASE_BYTES = 2**38  # of addresses: 8 GiB or more for each array, and several copies of a case are alive at once


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


def is_float(name: str) -> bool:
    return "float" in name


def is_rounded(name: str) -> bool:
    """Whether a right result may be a step off. The next scale is twice as large, so scales have to be equal."""
    return is_float(name) and name != "float8_e8m0fnu"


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
class DescriptorInput:
    """A tensor descriptor that the host makes. Its array goes by the parameter's name."""

    base: Any  # an ArrayInput, or what that was placed as
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]
    padding: str = "zero"

    def __str__(self) -> str:
        return f"boxes {list(self.block_shape)} of {list(self.shape)} in {self.base}"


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
class Sizing:
    """One of the examples' calls, with other numbers for its tensors' sizes and its constructor's integers."""

    call: int
    numbers: tuple[int, ...]
    state: tuple[tuple[str, tuple[int, ...]], ...] = ()  # other shapes for a module's own tensors, by their code

    def resized(self, positions: Sequence[int], value: int) -> "Sizing":
        return replace(self, numbers=tuple(value if at in positions else n for at, n in enumerate(self.numbers)))

    def groups(self) -> list[list[int]]:
        """The positions of equal numbers, which are most often one size. The largest come first."""
        values = sorted({n for n in self.numbers if n > 1}, reverse=True)
        return [[at for at, n in enumerate(self.numbers) if n == value] for value in values]


@dataclass(frozen=True)
class HostCall:
    """How to call a host function or module, and how its tensors were filled."""

    sizing: Sizing
    fill: str = "uniform"  # `given` for the example's own values
    # The example's order of axes; or packed, strided, or padded with misaligned rows. Four are only simulated:
    # `misaligned` is packed, `sliced` is too but for the strides of axes of length 1, `interleaved` has gaps even in
    # a vector, and `far apart` has offsets past 2**31.
    layout: str = "given"
    keeps_casts: bool = False  # the float64 run rounds where the source casts, for a result that is that rounding
    scalars: tuple[tuple[str, Scalar], ...] = ()  # the arguments that differ from the example's

    @property
    def has_gaps(self) -> bool:
        return self.layout in ("strided", "padded", "interleaved", "far apart")

    @property
    def is_extreme(self) -> bool:
        """Its values are meant to break a formula, so they say nothing of a result's usual error."""
        return self.fill in ("ties", "large negative", "offset", "infinite")


@dataclass(frozen=True)
class RunSettings:
    """How the target is to run a case."""

    tunes: bool = False  # else with DISABLE_AUTOTUNE=1
    pick: int = 0  # the configuration that each search finds fastest
    falls_back: bool = False  # our launchers take their other paths: no TMA, and blocks in another order
    has_small_tiles: bool = False  # output from torch picks the smallest tiles, so that small sizes span several
    moves_arrays: bool = False  # each launch of a program gets them strided, misaligned, and with offsets past 2**31
    assumed: tuple[str, ...] = ()  # but as far as these words of `--assume` allow
    breaks: str = ""  # or else so that they contradict this one
    shortens: bool = False  # each tensor is only its first element, in a storage of one size for all
    reloads: bool = False  # the file is loaded afresh, so its caches are cold
    reuses: bool = False  # the last call's tensors, with new values
    launches: bool = True  # else its kernels do nothing
    open_values: int = 0  # what a value that the language leaves open reads as
    max_steps: int = 0  # of each simulated launch, where its values might keep it going; 0 for no such limit


@dataclass(frozen=True)
class Case:
    """A kernel's launch, a `program`'s call, or a host function's `call`."""

    kernel: str
    instance: int  # which of the kernels that were made under this name; with a `closure`, which definition of it
    grid: Grid
    arguments: dict[str, Any]  # an ArrayInput, a list of them, a DTypeInput or a plain value
    is_example: bool = False
    is_found: bool = False  # the file's own host code launched it, in a call that the gate made up
    # It looks for a broken formula or an ignored argument, on sizes that have passed. It is only simulated, and is
    # compared coarsely, and only where the source is finite and well-conditioned.
    is_probe: bool = False
    checks_rounding: bool = False  # the target has to round where the source does
    is_real: bool = True  # not so if it comes after a launch of which only a sample ran
    blocks: int = 48  # a larger grid is sampled
    closure: dict[str, Any] | None = None  # for a kernel that a function made: the values that it saw there
    program: Invocation | None = None  # then `grid` only counts the blocks of its largest launch
    call: HostCall | None = None  # then the arguments are its tensors: arguments, state, and the results' gradients
    settings: RunSettings = field(default_factory=RunSettings)
    # Arrays on which another block gets ahead of each one. A block may then be left waiting, so it cannot run for real.
    contended: tuple[str, ...] = ()

    @classmethod
    def of_call(cls, entry: str, call: HostCall, inputs: dict[str, Array] | None = None) -> "Case":
        """Without `inputs`, the side makes its own."""
        arrays = {
            name: ArrayInput(values.dtype.name, values.shape, packed_strides(values.shape), values)
            for name, values in (inputs or {}).items()
        }
        return cls(entry, 0, (1, 1, 1), arrays, is_example=call.fill == "given", call=call)

    def with_settings(self, **changes: Any) -> "Case":
        return replace(self, settings=replace(self.settings, **changes))

    def arrays(self) -> dict[str, ArrayInput]:
        return dict(named_arrays(self.arguments, ArrayInput))

    def inputs(self) -> dict[str, Array]:
        """The arrays' values before it runs."""
        return {name: array.values for name, array in self.arrays().items() if array.values is not None}

    def sizes(self) -> Sizes:
        """A launch's, as `--assume` names them."""
        given = self.arguments | (self.program.setting if self.program else {})
        integers = {name: value for name, value in given.items() if type(value) is int}
        return integers | {f"{name}.shape": array.shape for name, array in self.arrays().items()}

    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for each in self.inputs().values())

    def largest_array(self) -> int:
        """In bytes, with its gaps."""
        return max((array.end for array in self.arrays().values()), default=0)

    def place(self) -> dict[str, Any]:
        """The arguments, with each array in fresh memory of its own."""
        buffers: dict[Any, Any] = {}

        def view(name: str, array: ArrayInput) -> Array:
            key = name if array.storage is None else array.storage
            if key not in buffers:
                # Mapped and not allocated, since an array with huge strides touches a few pages of gigabytes.
                size = 2 * GUARD_BYTES + self.end_of(array)
                buffers[key] = mapped(max(size, _LIKE_BYTES) if self.settings.shortens else size)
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
        if not self.call:
            text = f"{self.program or f'grid {self.grid}'}, {', '.join(shown)}"
            if self.closure:
                text += f"; around the kernel, {', '.join(f'{name}={v}' for name, v in self.closure.items())}"
            if self.contended:
                text += f"; another block got to {', '.join(self.contended)} first"
            return text
        if not self.arguments:
            return FULL_SIZE
        layouts = {"given": "", "packed": "", "padded": ", strided", "far apart": ", strided past 2**31"}
        layout = layouts.get(self.call.layout, f", {self.call.layout}")
        scalars = (f"{name}={value}" for name, value in self.call.scalars)
        return f"{self.call.fill} values{layout}: {', '.join([*scalars, *shown])}"[:600]


def named_arrays(arguments: dict[str, Any], kind: type) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if isinstance(value, list | tuple):
            yield from named_arrays({f"{name}[{position}]": item for position, item in enumerate(value)}, kind)
        elif isinstance(value, DescriptorInput):
            yield from named_arrays({name: value.base}, kind)
        elif isinstance(value, kind):
            yield name, value


def map_arrays(arguments: dict[str, Any], kind: type, change: Callable[[str, Any], Any]) -> dict[str, Any]:
    def visit(name: str, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(visit(f"{name}[{position}]", item) for position, item in enumerate(value))
        if isinstance(value, DescriptorInput):
            return replace(value, base=visit(name, value.base))
        return change(name, value) if isinstance(value, kind) else value

    return {name: visit(name, value) for name, value in arguments.items()}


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


def mapped(size: int) -> mmap.mmap:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    try:
        return mmap.mmap(-1, size, flags=flags)
    except OSError:
        gc.collect()  # earlier cases may still hold their addresses
        return mmap.mmap(-1, size, flags=flags)


@functools.cache
def has_room_for_huge_strides(addresses: int = _HUGE_CASE_BYTES) -> bool:
    """Not under `ulimit -v`, or where the system sets memory aside for every address."""
    try:
        mapped(addresses).close()
    except OSError:
        return False
    return True
