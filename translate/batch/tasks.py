"""The job of checking one file, and the machine that runs such jobs here."""

import queue
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from translate.batch import threads
from translate.checking import judging
from translate.compiler.convert import Draft
from translate.core.options import Options
from translate.core.results import Json
from translate.gate import environment, recording

_JOBS_PER_GPU = 6  # each holds two CUDA contexts, and arrays of up to 8 GB


@dataclass(frozen=True)
class Task:
    file: Path
    draft: Draft
    options: Options
    roots: tuple[Path, ...]
    recorded: Sequence[Path] = ()


class Machines(Protocol):
    def toolchain(self) -> Json:
        """All that a verdict depends on, beside the file and the options."""

    def check(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Json]]:
        """Each task with its verdict, as they finish."""


def check(task: Task, device: str | None = None, at_once: int = 1) -> Json:
    extra: dict[str, Any] = {"roots": task.roots, "recorded": recording.choose(task.recorded)}
    return judging.judge(task.file, task.draft, task.options, device=device, at_once=at_once, **extra)


def toolchain(gpus: dict[str, tuple[str, str]]) -> Json:
    return environment.toolchain() | {"gpus": sorted({name for name, _ in gpus.values()})}


class ThisMachine:
    """Jobs are spread evenly over the GPUs. Those on one GPU compile side by side, and take turns to time."""

    def __init__(self, options: Options, gpus: dict[str, tuple[str, str]] | None = None) -> None:
        self._gpus = environment.gpus() if gpus is None else gpus
        wanted = options.arch or next((arch for _, arch in self._gpus.values()), None)
        self._devices = [device for device, (_, arch) in self._gpus.items() if arch == wanted]
        most = _JOBS_PER_GPU * len(self._devices) or sys.maxsize
        self._jobs = options.jobs or max(min(threads.default_jobs(), most), len(self._devices))

    def toolchain(self) -> Json:
        return toolchain(self._gpus)

    def check(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Json]]:
        seats: queue.PriorityQueue[tuple[int, str | None]] = queue.PriorityQueue()
        for seat in range(self._jobs):
            seats.put((seat, self._devices[seat % len(self._devices)] if self._devices else None))
        at_once = max(self._jobs // max(len(tasks), 1), 1)

        def work(task: Task) -> tuple[Task, Json]:
            seat = seats.get()
            try:
                return task, check(task, seat[1], at_once)
            finally:
                seats.put(seat)

        return threads.each_of(tasks, work, self._jobs)
