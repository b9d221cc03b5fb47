"""Runs one file's host code in a worker, with its launches simulated, compiled, skipped or real."""

import contextlib
import math
import operator
import os
import pickle
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import triton

from translate.core.failure import Failure, Reportable, describe, line_in
from translate.gate import tensors
from translate.gate.finders.function.host_watch import HostWatch, Seal, storage_of
from translate.gate.finders.function.subject import Instance, Maker, Subject, Tensors
from translate.gate.models.samples import Sizing, Theme
from translate.gate.models.target import MAX_STEPS, strided
from translate.gate.observation import Conduct, Launched
from translate.gate.toolkits import Mode, Run
from translate.gate.toolkits.launches import Launch, Toolkits
from translate.gate.toolkits.triton.target import rejection
from translate.source import scanning
from translate.workers import fake_cuda, loading

Act = Callable[[Launch, Launched], set[int]]  # does what is to be done with a launch; gives the storages that it read
_SAMPLED_BLOCKS = 6


def laid_out(values: torch.Tensor, like: torch.Tensor, theme: Theme) -> torch.Tensor:
    """A copy with the example's order of axes, or with the theme's gaps."""
    if theme.is_strided:
        return strided(values)
    order = list(like.dim_order() if like.dim() == values.dim() else range(values.dim()))
    gaps = [3 if theme.is_padded and axis == order[-1] else 0 for axis in range(values.dim())]
    sizes = [size + gap for size, gap in zip(values.shape, gaps, strict=True)]
    room = torch.empty_permuted(sizes, order, dtype=values.dtype, device=values.device)
    return room[tuple(slice(1, -2) if gap else slice(None) for gap in gaps)].copy_(values).detach()


class Host:
    def __init__(self, file: loading.Subject, arch: str, backward: bool, on_gpu: bool = False) -> None:
        self.backward = backward
        self.toolkits = None if on_gpu else Toolkits(arch)
        self.spares_integers = True  # as in `HostWatch`
        self.sees_timed_runs = True  # else the launches that a search times are skipped
        self._seal: Seal | None = None
        self._portable = b""
        self.load(file)

    def load(self, file: loading.Subject) -> None:
        """It may be called again, with the same file or with a variant of it."""
        if self.toolkits:
            self.toolkits.install(scanning.languages_in(scanning.read(file.path).tree))
            self.toolkits.begin(lambda launch: None)
        self._seal = self._seal or Seal()
        self.subject = Subject(file, follows_sizes=True)
        if file.kernels[0].startswith("torch."):  # a baseline
            with self.blaming():
                function = operator.attrgetter(file.kernels[0].removeprefix("torch."))(torch)
                setattr(self.subject.module, file.kernels[0], function)
        if self.toolkits:
            self.toolkits.install()
        if self._portable:
            self.adopt(self._portable)

    def patched(self) -> str:
        """The name of a timer or a part of the gate that the file has replaced, or ""."""
        return self._seal.broken() if self._seal else ""

    def adopt(self, portable: bytes) -> None:
        """Takes on the source's calls, as `Subject.portable_calls` gave them."""
        self._portable = portable
        with self.blaming():
            self.subject.adopt_calls(pickle.loads(portable))

    @contextlib.contextmanager
    def blaming(self) -> Iterator[None]:
        """Turns what the file's code raises into a Failure with its line."""
        try:
            yield
        except (Failure, Reportable):
            raise
        except triton.CompilationError as error:
            raise rejection(error, _jitted(vars(self.subject.module).values())) from None
        except (Exception, SystemExit) as error:
            kind = "fault" if "CUDA error" in str(error) else "example"
            kind = "rejected" if isinstance(error, triton.TritonError) else kind
            raise Failure(kind, describe(error)[:600], line_in(error, self.subject.file.path)) from None

    def call(
        self, instance: Instance, incoming: Maker, act: Act | None, poison: int | None = 0
    ) -> tuple[Tensors, Conduct]:
        """Makes one watched call. `poison` is an index into `POISONS`, or None to leave new memory as it is."""
        conduct, faults = Conduct(), list[Exception]()
        watch = HostWatch(conduct, str(self.subject.file.path), poison, self.spares_integers)

        def launched(launch: Launch) -> None:
            if fake_cuda.is_timing() and not self.sees_timed_runs:
                return
            record = _record(launch)
            try:
                if act:
                    watch.storages_read |= act(launch, record)
            except Reportable as fault:
                faults.append(fault)
                raise
            if not fake_cuda.is_timing():
                conduct.launches.append(record)

        if self.toolkits:
            self.toolkits.begin(launched)
        with self.blaming():
            try:
                with watch.everywhere():
                    found = instance.results(incoming if self.backward else None)
            finally:
                if faults:  # even if the host code caught it
                    raise faults[0] from None
        conduct.read = {name for name, each in instance.tensors.items() if storage_of(each) in watch.storages_read}
        conduct.patched = self.patched()
        if kits := self.toolkits:
            conduct.searches, conduct.rehints, conduct.choices = kits.searches, kits.rehints, kits.choices
            conduct.left_running = bool(kits.streams.unjoined)
        return found, conduct

    def blank_call(self, sizing: Sizing, act: Act | None = None) -> tuple[Tensors, Conduct]:
        """A call on zeros, which take no memory until they are written. Integers are the example's, if they fit."""

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if not (like.is_floating_point() or like.is_meta or name.startswith("the ")) and shape == like.shape:
                return like.clone()
            return _untouched_zeros(shape, like)

        with self.blaming():
            instance = self.subject.instance(sizing, make, lambda name, made: made)
        return self.call(instance, make, act, None)

    def require(self, sizing: Sizing) -> None:
        """Raises what its host code or its compiler's front end has against these sizes."""
        os.environ["DISABLE_AUTOTUNE"] = "1"
        self.blank_call(sizing, _reading)

    def build(self, sizing: Sizing, measures: bool = False) -> Conduct:
        """Compiles all that a call launches to machine code. With `measures`, a few blocks of each launch run too."""
        assert self.toolkits
        os.environ["DISABLE_AUTOTUNE"] = "1"
        self.toolkits.pick = 0
        self.load(self.subject.file)
        built: dict[str, Launched] = {}

        def act(launch: Launch, record: Launched) -> set[int]:
            first = built.setdefault(f"{record.name} {record.numbers} {record.arrays}", record)
            if first is record:
                code = launch.build()
                record.binary, record.shared, record.stages = code.binary, code.shared, code.stages
            record.binary, record.shared, record.stages = first.binary, first.shared, first.stages
            if measures:
                simulating(Mode(blocks=_SAMPLED_BLOCKS, lenient=True, max_steps=MAX_STEPS))(launch, record)
            return set()

        self.toolkits.builds = True
        try:
            return self.blank_call(sizing, act)[1]
        finally:
            self.toolkits.builds = False
            self.load(self.subject.file)


def _untouched_zeros(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    """With `like`'s dtype and order of axes, aligned to 64 bytes. NumPy's zeros, unlike torch's, touch no page."""
    order, size = like.dim_order(), math.prod(shape) * like.itemsize
    memory = np.zeros(size + 64, np.uint8)
    flat = torch.from_numpy(memory[-memory.ctypes.data % 64 :][:size]).view(like.dtype)
    return flat.view([shape[axis] for axis in order]).permute([order.index(n) for n in range(len(order))]).detach()


def _jitted(values: Any) -> Iterator[Any]:
    for value in values:
        for _ in range(4):  # under a tuner, heuristics or a launcher
            if not isinstance(value, triton.JITFunction):
                value = getattr(value, "__dict__", {}).get("fn")
        if isinstance(value, triton.JITFunction):
            yield value


def _reading(launch: Launch, record: Launched) -> set[int]:
    launch.ops()
    return set()


def simulating(mode: Mode) -> Act:
    def act(launch: Launch, record: Launched) -> set[int]:
        _note_run(record, launch.simulate(replace(mode, lenient=True) if fake_cuda.is_timing() else mode), mode)
        record.ops = launch.ops()
        return {storage_of(each) for name, each in launch.tensors().items() if name in record.reads}

    return act


def _record(launch: Launch) -> Launched:
    given = launch.tensors()
    numbers = {name: value for name, value in launch.arguments.items() if type(value) is int}
    sizes = {name: each.numel() * each.itemsize for name, each in given.items()}
    record = Launched(launch.language, launch.name, launch.file, launch.line, numbers, launch.settings, sizes)
    record.takes_integers = any(each.dtype in (torch.int32, torch.int64) for each in given.values())
    record.sizes = {n for each in given.values() for n in (*each.shape, each.numel())}
    record.factory = launch.factory
    record.dtype = next(map(tensors.dtype_name, given.values()), "")
    return record


def _note_run(record: Launched, run: Run, mode: Mode) -> None:
    record.goals, record.reached, record.met_open_values = run.goals, run.trace.reached, run.trace.met_unspecified
    record.steps, record.flops = run.trace.steps, int(run.trace.product_flops)
    record.largest_access = run.memory.largest_access
    record.blocks = sum(map(math.prod, run.grids))
    record.blocks_run = sum(min(math.prod(grid), mode.blocks) for grid in run.grids)
    for region in run.memory.regions:
        names, log = region.arrays.keys() & record.arrays.keys(), region.log
        if region.was_read:
            record.reads |= names
        if region.was_written or "line" in log:
            record.writes |= names
        if "read" in log and not log["read"].all():
            record.partly_read |= names
        if "write" in log:
            record.order ^= zlib.crc32(log["write"].tobytes())
