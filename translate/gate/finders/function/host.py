"""Runs one file's host code in a worker, with its launches simulated, compiled, skipped or real."""

import contextlib
import math
import operator
import os
import pickle
from collections.abc import Callable, Iterator
from types import ModuleType

import numpy as np
import torch
import triton

from translate.core.failure import Failure, Reportable
from translate.gate.case import Case, Sizing
from translate.gate.finders.function import acts
from translate.gate.finders.function.acts import Act
from translate.gate.finders.function.host_watch import HostWatch, Seal, storage_of
from translate.gate.finders.function.records import CallOptions
from translate.gate.finders.function.subject import Instance, Maker, Subject, Tensors
from translate.gate.observation import CallLog, Launched
from translate.gate.side import Side, allow_tuning
from translate.gate.toolkits import Mode
from translate.gate.toolkits.launches import Launch, Toolkits
from translate.gate.toolkits.triton.toolkit import TritonToolkit
from translate.source import scanning
from translate.workers import fake_cuda, loading

_SAMPLED_BLOCKS = 6


class Host(Side):
    sees_timed_runs = True  # else the launches that a search times are skipped

    def __init__(self, file: loading.Subject, arch: str, options: CallOptions, on_gpu: bool) -> None:
        super().__init__(file, arch, on_gpu)
        os.environ["TILE_TRANSLATE_STRICT"] = "1"  # or output from torch would pass by running its source
        self.options = options
        self.toolkits = None if on_gpu or options.shares_host_code else Toolkits(arch)
        self._seal: Seal | None = None
        self.load(file)

    def load(self, file: loading.Subject) -> None:
        """It may be called again, with the same file or with a variant of it."""
        self.file = file
        if self.toolkits:
            self.toolkits.install(scanning.languages_in(scanning.read(file.path).tree))
            self.toolkits.begin(lambda launch: None)
        self._seal = self._seal or Seal()
        self.subject = Subject(file, follows_sizes=not self.options.shares_host_code)
        if file.kernels[0].startswith("torch."):  # a baseline
            with self.blaming("example"):
                function = operator.attrgetter(file.kernels[0].removeprefix("torch."))(torch)
                setattr(self.subject.module, file.kernels[0], function)
        if self.toolkits:
            self.toolkits.install()
        self._find_calls()

    def _find_calls(self) -> None:
        if self.options.shares_host_code:
            self.subject.find_calls(self.options.examples)
        elif self.options.portable_calls:
            with self.blaming("example"):
                self.subject.adopt_calls(pickle.loads(self.options.portable_calls))

    def _loaded(self) -> ModuleType:
        return self.subject.module

    def patched(self) -> str:
        """The name of a timer or a part of the gate that the file has replaced, or ""."""
        return self._seal.broken() if self._seal else ""

    def _failure_of(self, error: BaseException, kind: str) -> Failure:
        if rejection := TritonToolkit.rejection(error, str(self.file.path)):
            return rejection
        return super()._failure_of(error, "rejected" if isinstance(error, triton.TritonError) else kind)

    @contextlib.contextmanager
    def _catching(self, on_launch: Callable[[Launch], None], log: CallLog) -> Iterator[None]:
        if kits := self.toolkits:
            kits.begin(on_launch)
        yield
        if kits:
            log.searches, log.rehints, log.choices = kits.searches, kits.rehints, kits.choices
            log.left_running = bool(kits.streams.unjoined)

    def call(
        self, instance: Instance, incoming: Maker, act: Act | None, poison: int | None = 0
    ) -> tuple[Tensors, CallLog]:
        """Makes one watched call. `poison` is an index into `POISONS`, or None to leave new memory as it is."""
        log, faults = CallLog(), list[Exception]()
        watch = HostWatch(log, str(self.file.path), poison)

        def launched(launch: Launch) -> None:
            if fake_cuda.is_timing() and not self.sees_timed_runs:
                return
            record = acts.record_of(launch)
            try:
                if act:
                    watch.storages_read |= act(launch, record)
            except Reportable as fault:
                faults.append(fault)
                raise
            if not fake_cuda.is_timing():
                log.launches.append(record)

        with self.blaming("example"):
            try:
                with self._catching(launched, log), watch.everywhere():
                    found = instance.results(incoming if self.options.backward else None)
            finally:
                if faults:  # even if the host code caught it
                    raise faults[0] from None
        log.read = {name for name, each in instance.tensors.items() if storage_of(each) in watch.storages_read}
        new = {name: each for name, each in found.items() if name not in instance.tensors}
        log.stores = {name: acts.share_stored(each, log.launches) for name, each in new.items()}
        log.patched = self.patched()
        return found, log

    def blank_call(self, sizing: Sizing, act: Act | None = None) -> tuple[Tensors, CallLog]:
        """A call on zeros, which take no memory until they are written. Integers are the example's, if they fit."""

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if not (like.is_floating_point() or like.is_meta or name.startswith("the ")) and shape == like.shape:
                return like.clone()
            return _untouched_zeros(shape, like)

        with self.blaming("example"):
            instance = self.subject.instance(sizing, make, lambda name, made: made)
        return self.call(instance, make, act, None)

    def require(self, sizing: Sizing) -> None:
        """Raises what its host code or its compiler's front end has against these sizes."""
        allow_tuning(False)
        self.blank_call(sizing, acts.reading)

    def build(self, case: Case, measures: bool = False) -> CallLog:
        """With `measures`, a few blocks of each launch run too."""
        assert self.toolkits and case.call
        allow_tuning(case.settings.tunes)
        self.toolkits.pick = case.settings.pick
        self.load(self.file)
        built: dict[str, Launched] = {}

        def act(launch: Launch, record: Launched) -> set[int]:
            first = built.setdefault(f"{record.name} {record.numbers} {record.arrays} {record.settings}", record)
            if first is record:
                code = launch.build()
                record.binary, record.shared, record.stages = code.binary, code.shared, code.stages
            record.binary, record.shared, record.stages = first.binary, first.shared, first.stages
            if measures:
                acts.simulating(Mode(blocks=_SAMPLED_BLOCKS, lenient=True, max_steps=acts.MAX_STEPS))(launch, record)
            return set()

        self.toolkits.builds = True
        try:
            return self.blank_call(case.call.sizing, act)[1]
        finally:
            self.toolkits.builds = False
            self.load(self.file)


def _untouched_zeros(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    """With `like`'s dtype and order of axes, aligned to 64 bytes. NumPy's zeros, unlike torch's, touch no page."""
    order, size = like.dim_order(), math.prod(shape) * like.itemsize
    memory = np.zeros(size + 64, np.uint8)
    flat = torch.from_numpy(memory[-memory.ctypes.data % 64 :][:size]).view(like.dtype)
    return flat.view([shape[axis] for axis in order]).permute([order.index(n) for n in range(len(order))]).detach()
