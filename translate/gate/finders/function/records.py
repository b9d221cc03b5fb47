"""What the command and the workers tell each other of a host function's calls."""

from dataclasses import dataclass

INTEGER_POISON = 91  # what new memory holds, where floats hold NaN
LAYER_OUTPUT = "the output of layer"  # how the names of those shapes begin
ANY_INTEGERS = "whole-range integer"  # a fill, for those of a call's integers that are data
REPEATED_INDICES = "repeated-index"  # values on which a write at a tensor of indices has no one result
# Fills for a call with several matrices among its arguments: of the first, of the later ones, and of its vectors.
SMALL_WEIGHTS = "small-weight"
FILLS_BY_ROLE = {
    SMALL_WEIGHTS: ("normal", "small", "normal"),
    "subnormal-data": ("fading", "normal", "blank"),
    "subnormal-weight": ("normal", "subnormal", "blank"),
}
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class CallOptions:
    examples: tuple[str, ...]
    backward: bool
    is_tf32: bool
    # A source and our translation of it share their host code, so each runs the examples itself. A candidate has
    # its own, and is handed the source's calls.
    shares_host_code: bool
    portable_calls: bytes = b""


@dataclass(frozen=True)
class Place:
    """Where one of a sizing's numbers stands."""

    tensor: int = -1  # none, for the constructor's
    axis: int = 0
    rank: int = 0
    name: str = ""  # the tensor's
