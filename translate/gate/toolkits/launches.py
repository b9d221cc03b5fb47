"""Sees every launch that a file makes, whoever wrote it, by standing in for the toolkits below their public calls."""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from translate.core.failure import Failure
from translate.core.languages import KERNEL_LANGUAGES, LANGUAGES
from translate.gate import tensors
from translate.gate.case import Array, map_arrays, named_arrays
from translate.gate.toolkits import Mode, Run, streams
from translate.simulators.machine import Grid
from translate.workers import fake_cuda

Arrays = Mapping[str, Array]


@dataclass
class Built:
    binary: bytes
    print_stages: Callable[[], dict[str, str]] = dict
    shared: int = 0  # bytes that the launch asks for, beyond those that the binary declares

    @property
    def stages(self) -> dict[str, str]:
        """The compiler's own forms of the kernel, by file suffix."""
        return self.print_stages()


@dataclass
class Launch:
    """One launch, in terms that are the same for every language. Nothing runs until one of its functions is called."""

    language: str
    name: str
    file: str
    line: int
    arguments: dict[str, Any]
    settings: dict[str, Any]  # the compiler's hints
    ops: Callable[[], list[str]]  # in the compiler's first form of it
    simulate: Callable[[Mode], Run]
    build: Callable[[], Built]
    stream: int = 0
    factory: str = ""
    grid: Grid | None = None  # where the host gives it

    def tensors(self) -> dict[str, torch.Tensor]:
        return tensors_in(self.arguments)


def tensors_in(arguments: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Those in lists, and those that descriptors stand for, too."""
    return dict(named_arrays({name: getattr(each, "base", each) for name, each in arguments.items()}, torch.Tensor))


class Toolkit(ABC):
    """Stands in for one language's runtime, from the moment that it is made. It hands each launch to `Toolkits`."""

    @abstractmethod
    def __init__(self, toolkits: "Toolkits") -> None: ...

    @staticmethod
    def rejection(error: BaseException, file: str) -> Failure | None:
        """If this is its compiler's error, what that says, with the line in the file."""
        return None


def toolkit_of(language: str) -> type[Toolkit]:
    return importlib.import_module(f"{__package__}.{language}.toolkit").TOOLKIT


@dataclass
class Toolkits:
    """What the toolkits of all languages share: where launches go, and what they have counted."""

    arch: str
    emitted: str = (
        ""  # the path of a file of ours, which is held to rules that another's file may break for good reason
    )
    source: str = ""  # or the path of a file whose kernels are being translated
    on_launch: Callable[[Launch], None] = lambda launch: None
    builds: bool = False  # compilers go on to machine code, and reject what does not fit
    infers_layouts: bool = False  # short of that, a compiler that is apt to reject a few tiles goes as far as those
    forgets_choices: bool = False  # a tuner chooses afresh, and keeps nothing
    given: Arrays = field(default_factory=dict)  # the caller's arrays, if a launch may reach no others by address
    pick: int = 0  # the configuration that a search finds fastest
    choices: int = 1  # the most that a search had
    searches: int = 0
    rehints: int = 0  # copies of a kernel that were made with other hints
    installed: set[str] = field(default_factory=set)
    _timed: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        fake_cuda.install(self.arch)
        self.streams = streams.install(lambda: self.pick)

    def install(self, languages: Iterable[str] = ()) -> None:
        """For these, and for any other that has been imported."""
        loaded = (each for each in KERNEL_LANGUAGES if LANGUAGES[each].module in sys.modules)
        for language in {*languages, *loaded} - self.installed:
            try:
                self.install_only(language)
            except ImportError as error:
                raise Failure("environment", f"{language} cannot be imported: {error}") from None

    def install_only(self, language: str) -> None:
        toolkit_of(language)(self)
        self.installed.add(language)

    def as_arrays(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """With an array for each tensor. That is the caller's own where it has one, which keeps the memory alive."""

        def as_array(name: str, tensor: torch.Tensor) -> Array:
            array, own = tensors.as_array(tensor), self.given.get(name)
            return own if own is not None and _place_of(own) == _place_of(array) else array

        with torch._C.DisableTorchFunction():
            return map_arrays(arguments, torch.Tensor, as_array)

    def begin(self, on_launch: Callable[[Launch], None], given: Arrays | None = None) -> None:
        """Starts a new call of the host code."""
        self.on_launch, self.given = on_launch, given or {}
        self.searches = self.rehints = 0
        self._timed = set()
        self.streams.reset()

    def search(self, count: int) -> int:
        """Notes a search among so many configurations. Returns the one that wins."""
        self.searches += 1
        self.choices = max(self.choices, count)
        return self.pick % count

    def launched(self, launch: Launch) -> None:
        if fake_cuda.is_timing():
            # One timed run is enough to show whether tuning touches the caller's arrays.
            if launch.name in self._timed:
                return
            self._timed.add(launch.name)
        else:
            self.streams.use(launch.stream)
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            self.on_launch(launch)


def _place_of(array: Array) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.size and (array.ctypes.data, array.strides)
