"""Runs jobs on one GPU. Each has a process of its own: they compile side by side, and are timed alone."""

import contextlib
import fcntl
import functools
import importlib.util
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, TypeVar

os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
os.environ["TILE_TRANSLATE_STRICT"] = "1"  # a fallback would time torch
warnings.filterwarnings("ignore", ".*Profiler clears events")

Job = TypeVar("Job", bound=Hashable)
Result = dict[str, Any]
FORKS = multiprocessing.get_context("fork")
_LOCK = Path(tempfile.gettempdir(), f"gpu_turn_{os.getuid()}.lock")
_LONGEST_TURN = 60  # seconds


@contextlib.contextmanager
def _turn() -> Iterator[None]:
    """While one holds it, no tuner times anything."""
    with _LOCK.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def load(file: Path) -> Any:
    """Imports a file. If it is a translation, its tuner waits for its turn."""
    spec = importlib.util.spec_from_file_location(f"problem_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if hasattr(module, "time_launch"):
        module.time_launch = functools.partial(_time_in_turn, module.time_launch)  # type: ignore[attr-defined]
    return module


def _time_in_turn(
    time_launch: Callable[..., float], launch: Callable[[Any], Any], arguments: Callable[[], Any]
) -> float:
    launch(arguments())  # cuTile compiles here, which the others need not wait for
    with _turn():
        return time_launch(launch, arguments)


def _serve(prepare: Callable[[Job], Callable[[], Result]], job: Job, connection: Any) -> None:
    os.setpgrp()  # so that its compilers pause with it
    benchmarker = importlib.import_module("torch._inductor.runtime.benchmarking").benchmarker
    benchmarker.benchmark_gpu = _turn()(benchmarker.benchmark_gpu)
    try:
        began = time.monotonic()
        measure = prepare(job)
        seconds = round(time.monotonic() - began)
        connection.send(None)
        connection.recv()
        connection.send(measure() | {"prepared_s": seconds})
    except Exception:
        connection.send({"failure": traceback.format_exc()[-1500:]})


def _signal(processes: list[Any], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def _result(connection: Any, others: list[Any]) -> Result:
    """The others are paused while it is timed, so that it has the cores too."""
    with contextlib.suppress(EOFError, OSError):
        if failure := connection.recv():
            return failure
        with _turn():
            _signal(others, signal.SIGSTOP)
            try:
                connection.send("start")
                if connection.poll(_LONGEST_TURN):
                    return connection.recv()
            finally:
                _signal(others, signal.SIGCONT)
    return {"failure": "its process gave no answer"}


def _is_short_of_memory(result: Result) -> bool:
    return "out of memory" in result.get("failure", "").lower()


def in_turns(
    prepare: Callable[[Job], Callable[[], Result]], shares: Mapping[Job, float]
) -> Iterator[tuple[Job, Result]]:
    """`prepare` compiles and tunes, and gives the function that measures. Each job needs a share of the machine.

    The caller must not have used CUDA, since the processes are forks.
    """
    importlib.import_module("torch._inductor.compile_fx")
    shares = dict(shares)
    waiting = list(shares)
    running: dict[Any, tuple[Job, Any]] = {}
    try:
        while waiting or running:
            room = 1 - sum(shares[job] for job, _ in running.values())
            if fitting := [job for job in waiting if shares[job] <= room or not running]:
                waiting.remove(fitting[0])
                ours, theirs = FORKS.Pipe()
                process = FORKS.Process(target=_serve, args=(prepare, fitting[0], theirs))
                process.start()
                theirs.close()
                running[ours] = fitting[0], process
                continue
            ready = wait(list(running))[0]
            result = _result(ready, [process for each, (_, process) in running.items() if each is not ready])
            job, process = running.pop(ready)
            _signal([process], signal.SIGKILL)
            process.join()
            if _is_short_of_memory(result) and shares[job] < 1:  # the others may have taken it
                shares[job] = min(3 * shares[job], 1)
                waiting.append(job)
            else:
                yield job, result
    finally:
        _signal([process for _, process in running.values()], signal.SIGKILL)
