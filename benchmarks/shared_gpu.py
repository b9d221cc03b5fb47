"""Runs jobs in processes that compile side by side, and that take turns on the GPU whenever they time anything."""

import contextlib
import fcntl
import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch
from timing import Job, Run, sample, timed
from torch.profiler import ProfilerActivity, profile

Answer = dict[str, Any]


class SharedGpu:
    """The caller must not have used CUDA, since the processes are forks."""

    def __init__(self, lock: Path, processes: int, seconds: float) -> None:
        self.lock = lock  # a file, which the system unlocks if its holder dies
        self.processes = processes
        self.deadline = time.monotonic() + seconds

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        with self.lock.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
            torch.cuda.synchronize()

    def answers(self, prepare: Callable[[str, str], Run], jobs: Sequence[Job]) -> Iterator[tuple[Job, Answer]]:
        """Each job's result and time, as it comes. One that has not ended by the deadline gives an error."""
        context = multiprocessing.get_context("fork")
        waiting = list(jobs)
        running: dict[Any, tuple[Job, Any]] = {}
        while (waiting or running) and time.monotonic() < self.deadline:
            while waiting and len(running) < self.processes:
                job = waiting.pop(0)
                mine, theirs = context.Pipe()
                process = context.Process(target=self._work, args=(prepare, job, theirs))
                process.start()
                theirs.close()
                running[mine] = job, process
            for pipe in wait(list(running), self.deadline - time.monotonic()):
                job, process = running.pop(pipe)
                yield job, _received(pipe)
                process.kill()
        for job, process in running.values():
            process.kill()
            waiting.append(job)
        yield from ((job, {"error": "it had not ended in time"}) for job in waiting)

    def _work(self, prepare: Callable[[str, str], Run], job: Job, pipe: Any) -> None:
        try:
            run = prepare(*job)
            began = time.monotonic()
            values = sample(run())
            first_call = round(time.monotonic() - began, 1)
            with profile(activities=[ProfilerActivity.CUDA]):  # its first use takes seconds
                torch.cuda.synchronize()
            with self.turn():
                times = timed(run)
            pipe.send({"values": values, "device": torch.cuda.get_device_name(), "first_call_s": first_call} | times)
        except Exception:
            pipe.send({"error": traceback.format_exc()[-1500:]})


def _received(pipe: Any) -> Answer:
    try:
        return pipe.recv()
    except EOFError:
        return {"error": "its process gave no answer"}
