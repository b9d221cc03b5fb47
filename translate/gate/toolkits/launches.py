"""Sees every launch that a file makes, whoever wrote it, by standing in for the toolkits below their public calls."""

import importlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from translate.core.failure import Failure
from translate.core.languages import KERNEL_LANGUAGES, LANGUAGES
from translate.gate.case import named_arrays
from translate.gate.toolkits import Mode, Run, streams
from translate.workers import fake_cuda


@dataclass
class Built:
    binary: bytes
    stages: dict[str, str]  # the compiler's own forms of the kernel, by file suffix
    shared: int = 0  # bytes that the launch asks for, beyond those that the binary declares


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

    def tensors(self) -> dict[str, torch.Tensor]:
        return tensors_in(self.arguments)


def tensors_in(arguments: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Those in lists, and those that descriptors stand for, too."""
    return dict(named_arrays({name: getattr(each, "base", each) for name, each in arguments.items()}, torch.Tensor))


@dataclass
class Toolkits:
    """What the stand-ins of all languages share: where launches go, and what they have counted."""

    arch: str
    on_launch: Callable[[Launch], None] = lambda launch: None
    builds: bool = False  # compilers go on to machine code, and reject what does not fit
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
                importlib.import_module(f"{__package__}.{language}.launches").install(self)
            except ImportError as error:
                raise Failure("environment", f"{language} cannot be imported: {error}") from None
            self.installed.add(language)

    def begin(self, on_launch: Callable[[Launch], None]) -> None:
        """Starts a new call of the host code."""
        self.on_launch = on_launch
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
