"""What can be told of a program without running it."""

import math
from dataclasses import dataclass, field
from typing import Any

from translate.gate.case import Array

Setting = dict[str, Any]  # by name: the factories' arguments, the program's open sizes, and its scalars
Axis = tuple[str, int]
PADDING = "padding of strides"  # in a setting, for those that the program leaves open


@dataclass
class Seed:
    """A call that the user's own code makes. What could not be worked out is left out."""

    setting: Setting
    integers: dict[str, Array] = field(default_factory=dict)  # the values of its small integer tensors
    choices: dict[str, list[Any]] = field(default_factory=dict)  # what the user's tuning tries
    is_called: bool = False  # and not only made
    is_real: bool = False  # it comes from --example or --run


@dataclass(frozen=True)
class Parameter:
    dtype: str
    shape: tuple[int, ...] | None = None  # None for a scalar
    strides: tuple[int, ...] = ()


@dataclass
class Outline:
    parameters: dict[str, Parameter]
    tiles: list[tuple[int, ...]] = field(default_factory=list)  # the shapes of its on-chip buffers
    counts: list[int] = field(default_factory=list)  # the extents of its grids and serial loops; 0 if data decides
    grids: list[int] = field(default_factory=list)  # how many blocks each launch has
    work: float = 0  # roughly, how many statements on small tiles a simulation takes
    has_dot: bool = False
    on_chip: int = 0  # how many elements a block's buffers hold, with every thread's own

    def extents(self) -> dict[Axis, int]:
        return {
            (name, axis): size for name, each in self.parameters.items() for axis, size in enumerate(each.shape or ())
        }

    @property
    def elements(self) -> int:
        return sum(math.prod(each.shape or ()) for each in self.parameters.values())

    @property
    def cost(self) -> float:
        return self.work + self.elements / 1000


@dataclass
class Use:
    """What a program does with the values of an integer tensor."""

    indexes: dict[Axis, float] = field(default_factory=dict)  # with the elements that one unit moves along each
    steers: bool = False  # they meet a comparison, or bound a loop
    places: set[str] = field(default_factory=set)  # the indices at which it is read


@dataclass
class Accesses:
    steps: dict[Axis, int] = field(default_factory=dict)  # the most elements that one access spans
    uses: dict[str, Use] = field(default_factory=dict)
