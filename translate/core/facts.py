"""What the gate is told about a kernel, so that it can make inputs.

These are hints. The source's own compiler and the simulators decide whether an input is valid, so a wrong hint can
make a verdict inconclusive and can never make it a pass.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from translate.core.diagnostics import Location


@dataclass
class ParameterFacts:
    name: str
    kind: Literal["array", "list", "scalar", "constant"]
    number: str = "any"  # of a scalar or constant: bool, int, float, dtype or any
    length: int = 0  # of a tuple of numbers
    ranks: list[int] = field(default_factory=list)
    measured: list[int] = field(default_factory=list)  # the axes whose size the kernel reads
    integer: bool = False  # its values index an array, bound a loop or meet integer-only ops
    tile_size: bool = False
    is_tile_side: bool = False  # some tile is just this long
    is_padded: bool = False  # the kernel rounds it up to a power of two
    is_divided: bool = False  # with rounding towards zero, so its sign matters
    unrolls: bool = False  # it bounds a loop that is unrolled, so the code grows with it
    divisor: bool = False
    optional: bool = False  # the kernel asks whether it is None
    dot_operand: bool = False
    scaled: str = ""  # its part in a block-scaled product: values, packed (two in a byte) or scales
    polled: bool = False  # a `while` loop reads it with an atomic or an ordered load
    signal: bool = False  # it is polled, and holds no data: a lock, a flag or a counter
    dtypes: list[str] = field(default_factory=list)  # stored into it, or compared with its dtype
    landmarks: list[float] = field(default_factory=list)  # numbers that it is compared with
    words: list[str] = field(default_factory=list)  # and strings
    captured: str = ""  # for what is no argument: the variable around the kernel, or its attribute, that gives it
    # Where the kernel takes pointers:
    is_stride: bool = False  # it only multiplies an index, in an offset
    is_factor: bool = False  # it multiplies one, whatever else it does
    is_offset: bool = False  # it is only added to an index
    is_limit: bool = False  # a block's own index is compared with it
    clamps: str = ""  # a tile's values, from above or below
    tiles: list[str | int] = field(default_factory=list)  # the sizes of those that run along it, or up to its values
    spans_tiles: bool = False  # there may be several of them
    strides: list[str] = field(default_factory=list)  # an array's
    has_own_row: bool = False  # part of its offsets has none of them
    # What its integers are: indices, lengths, starts of sequences, or pairs of a sequence and a tile. Or else the
    # bytes or exponents of a block-scaled product's operand.
    holds: str = ""
    block: list[str] = field(default_factory=list)  # of a descriptor, the constants that are its block's sides


@dataclass
class SettingFacts:
    """A module-level value that chooses between a kernel's branches."""

    module: str  # empty for the file itself
    names: tuple[str, ...]  # its name there, and any attributes
    values: list[bool | int | float | str | None]  # those worth trying; a dtype or a member goes by its name
    is_dtype: bool = False


@dataclass(frozen=True)
class Conditions:
    """On a kernel's arguments, as steps that refer to earlier ones by their numbers."""

    # An op with its operands; or `argument` with a name, or `literal` with a value. An array stands for its dtype.
    steps: list[tuple[Any, ...]] = field(default_factory=list)
    required: list[tuple[tuple[int, ...], int]] = field(default_factory=list)  # while all of the first hold, the second
    ways: dict[int, list[tuple[int, ...]]] = field(default_factory=dict)  # for a line to run, all of one must hold
    # Like `required`, but only the translation asks for these. The source may serve a call that breaks one.
    limits: list[tuple[tuple[int, ...], int]] = field(default_factory=list)
    # While all of the first hold, the argument of the second step takes the value of the third.
    ties: list[tuple[tuple[int, ...], int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class FreeSize:
    tensor: str  # the first that has it, as the entry's body names that
    axis: int  # -1 for a factor of one
    in_example: int


@dataclass(frozen=True)
class StateShapes:
    """The shapes that a torch module's weights and buffers may have."""

    free: dict[str, FreeSize]
    formulas: dict[str, tuple[str, ...]]  # for each tensor's axes, as Python in terms of the free sizes


@dataclass(frozen=True)
class VariantFacts:
    """One of the sets of launches that a translation of torch chooses between."""

    calls: tuple[int, ...]  # the places, among the examples' calls, of those that it serves
    state: StateShapes
    takes_numbers: bool = False  # at run time
    has_own_layouts: bool = False  # it reads arguments as they lay in the example, such as `channels_last` or with gaps
    is_live: bool = False  # its module is not as its constructor made it


@dataclass(frozen=True)
class LibraryCall:
    """An op that a translation of torch leaves to torch."""

    op: str  # such as `aten.cummax.default`
    line: int  # of the source


@dataclass
class KernelFacts:
    name: str
    location: Location
    parameters: list[ParameterFacts]
    has_dot: bool = False
    # For a kernel that brings its own grids and shapes: the functions around it, outermost first, and then its own.
    # It is checked by calling these, and has no `parameters`. `location` tells it from others of its name.
    route: tuple[str, ...] = ()
    # For each source line, the parameters that its values depend on: what to change when that line objects.
    lines: dict[int, list[str]] = field(default_factory=dict)
    settings: list[SettingFacts] = field(default_factory=list)
    with_captured: "KernelFacts | None" = None  # the same, with what it takes from the code around it as parameters
    makes_closures: bool = False  # each case defines the kernel anew, with values for the `captured` parameters
    variants: tuple[VariantFacts, ...] = ()
    library_calls: tuple[LibraryCall, ...] = ()
    has_scaled_dot: bool = False
    conditions: Conditions = field(default_factory=Conditions)
    has_float_math: bool = True  # else it only moves data, or computes with integers
