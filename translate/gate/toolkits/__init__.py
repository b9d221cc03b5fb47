"""All that the gate knows of each language.

A `Toolkit` (launches.py) catches a language's launches below its public calls, and simulates and compiles them.
A `Runner` finds a file's kernels, so that the gate can launch them itself: cutile/source.py those of a cuTile source,
and launchers.py those of an emitted file, in any language.
"""

import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Protocol

from translate.core.resources import rules
from translate.simulators.machine import MAX_STEPS, Goal, Grid, Machine, Program, Trace, sampled_blocks
from translate.simulators.memory import Memory
from translate.simulators.rounding import USUAL, Rounding

OnLaunch = Callable[[Any, Any, Sequence[int], Sequence[Any]], None]  # kernel, stream, grid, arguments
DEFAULT_ARCH = "sm_90"
OTHER_CARD = "OtherCard"  # what a Failure has `raised`, if a source uses instructions that the card lacks


@dataclass(frozen=True)
class Mode:
    """How to simulate."""

    blocks: int = 10**9  # a larger grid is sampled
    climbs_axes: bool = False  # the sample also has blocks at every scale along each axis
    parts: int = 1  # the grid's last axis splits each block into so many, and a sample takes them all
    limits_grid: bool = True  # to what a card can launch
    backwards: bool = False
    precise: bool = False  # compute in float64
    rounding: Rounding = USUAL
    unspecified: int = 0  # stands for values that the language leaves open
    lenient: bool = False  # go on past what is undefined
    checks_races: bool = False
    checks_barriers: bool = False
    poisons: bool = False  # padding that the language leaves open shows if it leaks, where a source reads it as zero
    contended: tuple[str, ...] = ()  # arrays on which another block gets ahead of each one
    tunes: bool = False
    falls_back: bool = False  # take the paths that tuning may pick instead: no TMA, and blocks in another order
    shortens: bool = False  # a launcher gets only the first element of each tensor, in the whole storage
    observer: Any = None
    max_steps: int = MAX_STEPS


@dataclass
class Run:
    memory: Memory
    trace: Trace
    goals: set[Goal] = field(default_factory=set)
    has_fallback: bool = False  # it took a path that needs a special layout
    has_variant: bool = False  # tuning may give the work to other blocks
    grids: list[Grid] = field(default_factory=list)  # of each launch
    literals: set[float] = field(default_factory=set)


@dataclass(frozen=True)
class Outline:
    """What can be told of a kernel without running it."""

    grid_axes: list[int]
    is_persistent: bool
    largest_tile: int


class Runner(Protocol):
    own_decorators: int

    def adopt(self, module: ModuleType, names: Sequence[str]) -> None:
        """Takes note of a module that has just been loaded."""

    def instances(self, name: str) -> list[Any]:
        """The module's kernels of that name, in the order in which they were made."""

    def identify(self, kernel: Any) -> tuple[str, int] | None:
        """The name and instance of a kernel, or of a copy with other hints. None for another module's."""

    def native(self, value: Any) -> Any:
        """One of a case's plain arguments, as the language takes it."""

    def parameters(self, kernel: Any) -> list[str]: ...

    def forget_values(self) -> None:
        """Has every kernel read its module-level values again."""

    def intercept(self, on_launch: OnLaunch | None) -> None:
        """Sends the host code's launches to `on_launch` instead."""

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        """Runs a kernel on NumPy arrays."""

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        """The binary for arguments like these NumPy arrays, or as near to one as can be made here."""

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None: ...

    def limited_compiler(self) -> AbstractContextManager[None]:
        """Inside it, a source's launch fails if its compiler stalls."""


class SourceRunner(Runner, Protocol):
    """A language that can be a source has these too."""

    def outline(self, kernel: Any, arguments: dict[str, Any]) -> Outline: ...

    def portable(self, value: Any) -> Any:
        """An argument of a real launch, in a form that the other side can take."""

    def owns(self, kernel: Any) -> bool:
        """Whether an object is a kernel of this language."""

    def function_of(self, kernel: Any) -> Any:
        """The Python function that a kernel was made of."""

    def trivial_kernel(self) -> Any:
        """One that takes a tensor, to see whether the toolkit runs at all."""


def warp_size(arch: str) -> int:
    return int(rules("architectures")[arch].get("warp", 32))


def runs_on(language: str, arch: str) -> bool:
    return language in rules("architectures")[arch].get("targets", [language])


def modules_for(*languages: str) -> str:
    """What a worker has to import to stand in for these languages, parted by spaces."""
    return " ".join([f"{__name__}.launchers", *(f"{__name__}.{each}.toolkit" for each in languages)])


def runner_for(language: str, file: str, arch: str, on_gpu: bool, is_target: bool = False) -> SourceRunner:
    """`is_target` says that the file was emitted."""
    if not runs_on(language, arch):
        arch = DEFAULT_ARCH  # a source that cannot run on that card is still simulated
    if is_target:
        return importlib.import_module(f"{__name__}.launchers").LauncherRunner(language, file, arch, on_gpu)
    return importlib.import_module(f"{__name__}.{language}.source").KernelRunner(file, arch, on_gpu)


def _along_axes(grid: Grid) -> Iterator[Grid]:
    for axis, size in enumerate(grid):
        for power in range(size.bit_length()):
            x, y, z = (2**power - 1 if each == axis else 0 for each in range(3))
            yield x, y, z


def execute(program: Program, memory: Memory, grid: Grid, bound: dict[str, Any], mode: Mode) -> Run:
    memory.lenient, memory.checks_races, memory.checks_barriers = mode.lenient, mode.checks_races, mode.checks_barriers
    memory.contended = mode.contended
    machine = Machine(program, memory, mode.precise, mode.unspecified)
    machine.rounding = mode.rounding
    machine.observer, machine.max_steps, machine.poisons = mode.observer, mode.max_steps, mode.poisons
    parts = mode.parts
    whole = sampled_blocks((grid[0], grid[1], grid[2] // parts), mode.blocks)
    if mode.climbs_axes:
        whole = sorted({*whole, *_along_axes(grid)})
    blocks = [(x, y, z * parts + part) for x, y, z in whole for part in range(parts)]
    trace = machine.launch(grid, bound, blocks[::-1] if mode.backwards else blocks)
    return Run(memory, trace, set(program.goals), grids=[grid], literals=program.literals)
