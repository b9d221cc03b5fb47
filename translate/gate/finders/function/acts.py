"""What may be done with a launch that a host function makes, and the record that is kept of it."""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace

import torch

from translate.gate import tensors
from translate.gate.finders.function.host_watch import storage_of
from translate.gate.observation import Launched
from translate.gate.toolkits import Mode, Run
from translate.gate.toolkits.launches import Launch
from translate.workers import fake_cuda

Act = Callable[[Launch, Launched], set[int]]  # does what is to be done with a launch; gives the storages that it read
MAX_STEPS = 10**8  # every block is run, so it is the worker's time limit that ends a loop that never does


def reading(launch: Launch, record: Launched) -> set[int]:
    """Has the compiler's front end read the kernel."""
    launch.ops()
    return set()


def simulating(mode: Mode) -> Act:
    def act(launch: Launch, record: Launched) -> set[int]:
        run = launch.simulate(replace(mode, lenient=True) if fake_cuda.is_timing() else mode)
        _note_run(record, run, mode)
        record.stores = _stores(launch, run)
        record.ops = launch.ops()
        return {storage_of(each) for name, each in launch.tensors().items() if name in record.reads}

    return act


def record_of(launch: Launch) -> Launched:
    given = launch.tensors()
    numbers = {name: value for name, value in launch.arguments.items() if type(value) is int}
    sizes = {name: each.numel() * each.itemsize for name, each in given.items()}
    record = Launched(launch.language, launch.name, launch.file, launch.line, numbers, launch.settings, sizes)
    record.takes_integers = any(each.dtype in (torch.int32, torch.int64) for each in given.values())
    record.sizes = {n for each in given.values() for n in (*each.shape, each.numel())}
    record.factory = launch.factory
    record.dtype = next(map(tensors.dtype_name, given.values()), "")
    return record


def _stores(launch: Launch, run: Run) -> dict[int, tuple[int, int]]:
    given = launch.tensors()
    return {
        storage_of(given[name]): (region.stores.total(), max(region.stores.values()))
        for region in run.memory.regions
        for name in region.arrays.keys() & given.keys()
        if region.stores
    }


def share_stored(result: torch.Tensor, launches: list[Launched]) -> float:
    """Of a sampled grid this is the most that it can be, if the sample has its busiest block."""
    count = 0.0
    for launch in launches:
        if launch.stores is None:
            return math.inf
        stored, by_busiest = launch.stores.get(storage_of(result), (0, 0))
        count += stored + by_busiest * (launch.blocks - launch.blocks_run)
    return count / max(result.numel(), 1)


def _note_run(record: Launched, run: Run, mode: Mode) -> None:
    record.goals, record.reached, record.met_open_values = run.goals, run.trace.reached, run.trace.met_unspecified
    record.steps, record.flops = run.trace.steps, int(run.trace.product_flops)
    record.met_directed_rounding = run.trace.met_directed_rounding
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
