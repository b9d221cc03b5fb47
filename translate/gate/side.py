"""One loaded file in a worker, simulated or on a GPU. It runs cases, and judges nothing."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch

from translate.core.failure import Failure, Reportable, describe, line_in
from translate.gate import examples, simulation, tensors, timing
from translate.gate.case import Array, Case, RunSettings
from translate.gate.observation import CallLog, Launched, Observation, Prepared
from translate.gate.surroundings import Surroundings
from translate.gate.toolkits import Mode, SourceRunner, runner_for, stages
from translate.gate.toolkits.variants import SupportCode
from translate.source.winners import Winners, merged
from translate.workers import fake_cuda, fake_npu, loading

EXAMPLE_MODE = Mode(blocks=simulation.SAMPLED_BLOCKS)


class Side(ABC):
    def __init__(self, file: loading.Subject, arch: str, on_gpu: bool) -> None:
        self.file, self.arch, self.on_gpu = file, arch, on_gpu
        self._timed: tuple[Callable[[], Any], Iterable[Any]] | None = None  # a call, and its arguments
        stages.folder = file.dump
        if not on_gpu:
            fake_cuda.install(arch)
            fake_npu.install_for(file.path)

    @abstractmethod
    def run(self, case: Case) -> Observation: ...

    @abstractmethod
    def build(self, case: Case) -> CallLog:
        """Compiles all that the case launches to machine code. It needs no GPU."""

    @abstractmethod
    def prepare(self, name: str, case: Case | None) -> Prepared | None:
        """Gets ready to time a case, or else the examples' largest launch of a kernel, if there is one."""

    def time(self, runs: int) -> tuple[list[float], float]:
        """Microseconds on the device for each run, and on the host for one."""
        assert self._timed
        with self.blaming("example"):
            return timing.measure(*self._timed, runs)

    @abstractmethod
    def _loaded(self) -> ModuleType: ...

    def searches(self) -> list[str]:
        """The keys of those that an emitted file has made so far."""
        return list(self._remembered())

    def winners(self, without: Collection[str] = ()) -> Winners:
        """What those searches found."""
        records = (each for key, each in self._remembered().items() if key not in without and "kind" in each)
        return merged(*({each["kernel"]: {each["card"]: {each["kind"]: each["settings"]}}} for each in records))

    def _remembered(self) -> dict[str, dict[str, Any]]:
        return dict(SupportCode(self._loaded()).get("REMEMBERED", {}))

    @contextlib.contextmanager
    def blaming(self, kind: str) -> Iterator[None]:
        """Turns what the file's code raises into a Failure with its line."""
        try:
            yield
        except (Failure, Reportable):
            raise
        except (Exception, SystemExit) as error:
            raise self._failure_of(error, "fault" if self.on_gpu and _is_gpu_lost() else kind) from None

    def _failure_of(self, error: BaseException, kind: str) -> Failure:
        return Failure(kind, describe(error)[:600], line_in(error, self.file.path), type(error).__name__)

    def _runner(self, language: str, file: str, is_target: bool) -> SourceRunner:
        try:
            return runner_for(language, file, self.arch, self.on_gpu, is_target)
        except ImportError as error:
            raise Failure("environment", f"{language} cannot be imported: {error}") from None


def allow_tuning(is_allowed: bool) -> None:
    os.environ["DISABLE_AUTOTUNE"] = "0" if is_allowed else "1"


def _is_gpu_lost() -> bool:
    """After a bad address or a failed assertion, every later call fails too."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


class LaunchSide(Side):
    """A side whose cases give every array, and whose results are what becomes of those."""

    module: ModuleType

    def __init__(self, file: loading.Subject, arch: str, on_gpu: bool) -> None:
        super().__init__(file, arch, on_gpu)
        self._has_launched = False

    @abstractmethod
    def _simulate(self, case: Case, mode: Mode) -> Observation: ...

    @abstractmethod
    def _run_on_gpu(self, case: Case, arguments: dict[str, Any]) -> None: ...

    @abstractmethod
    def _as_function(self, case: Case) -> Callable[[dict[str, Any]], Any]:
        """What launches the case on a GPU, given its arguments."""

    def _loaded(self) -> ModuleType:
        return self.module

    def run(self, case: Case) -> Observation:
        if not self.on_gpu:
            return self._simulate(case, _mode_for(case.settings, case.blocks))
        allow_tuning(case.settings.tunes)
        placed = tensors.OnDevice(case)
        with self.blaming("rejected"):
            self._run_on_gpu(case, placed.arguments)
            torch.cuda.synchronize()
        return placed.observation()

    def prepare(self, name: str, case: Case | None) -> Prepared | None:
        if not case:
            return None
        self._timed = None  # frees the last one's memory
        with self.blaming("rejected"):
            function, arguments = self._as_function(case), tensors.OnDevice(case).arguments
        self._start_timing(lambda: function(arguments), arguments.values())
        return Prepared(str(case))

    def _start_timing(self, call: Callable[[], Any], arguments: Iterable[Any]) -> None:
        allow_tuning(True)
        self._timed = call, arguments
        with self.blaming("rejected"):
            call()
            torch.cuda.synchronize()

    def example(self, expression: str) -> dict[str, Array]:
        return examples.evaluate(self.module, expression)

    def has_launched(self) -> bool:
        """Whether an example reached one of its kernels."""
        return self._has_launched

    def surroundings(self) -> Surroundings:
        return Surroundings.of(self.module, self.file.path)

    def _log_of(self, name: str, binaries: Iterable[bytes]) -> CallLog:
        return CallLog([Launched(self.file.language, name, binary=binary) for binary in binaries])


def _mode_for(settings: RunSettings, blocks: int) -> Mode:
    mode = Mode(blocks=blocks, checks_barriers=True, tunes=settings.tunes, falls_back=settings.falls_back)
    return replace(mode, shortens=settings.shortens)
