"""The command's part: it has workers find calls of the host code, and compares what the two sides make of them."""

import contextlib
import weakref
from dataclasses import replace

import numpy as np

from translate.core.diagnostics import Diagnostic
from translate.core.failure import Failure
from translate.gate import in_worker
from translate.gate.case import ArrayInput, Case, DescriptorInput
from translate.gate.finders.host_calls.calls import FoundCalls, HostRun, SeenCalls
from translate.gate.finders.host_calls.scripts import may_have_calls
from translate.gate.pool import WorkerPool
from translate.workers import remote
from translate.workers.sandbox import Rights
from translate.workers.worker import WorkerBug

MODULES = (
    "translate.gate.finders.host_calls.source translate.gate.finders.host_calls.seen"  # for workers to have loaded
)
_CALLS_COMPARED = 12
_FOUND = weakref.WeakKeyDictionary[WorkerPool, FoundCalls]()


def found_calls(pool: WorkerPool) -> FoundCalls:
    """They are looked for once in each check, and not at all if the user has given calls."""
    if pool not in _FOUND:
        _FOUND[pool] = FoundCalls() if pool.job.examples else _find(pool)
        pool.verdict.host_code_tried = _FOUND[pool].has_run
    return _FOUND[pool]


def _find(pool: WorkerPool) -> FoundCalls:
    """Host code may do anything to a search. Little is lost then, since the gate also makes launches of its own."""
    job, seen = pool.job, _own_calls(pool)
    worker = pool.start(is_source=True, rights=Rights())
    with contextlib.closing(worker), contextlib.suppress(Failure, WorkerBug):
        source = remote.create(worker, in_worker.HostSource, job.source, pool.verdict.arch).result()
        found = source.search(job.kernels, seen.calls)
        guessed = source.enlarged(found.calls) if pool.verdict.gpu else {}
        return replace(found, at_real_sizes=guessed | seen.launches)
    return FoundCalls(has_run=True, at_real_sizes=seen.launches)


def _own_calls(pool: WorkerPool) -> SeenCalls:
    job = pool.job
    if may_have_calls(job.source.path):
        worker = pool.start(is_source=True, rights=Rights())
        with contextlib.closing(worker), contextlib.suppress(Failure, WorkerBug):
            watcher = remote.create(worker, in_worker.CallWatcher, job.source, pool.verdict.arch).result()
            return watcher.watch(job.kernels)
    return SeenCalls()


def compare(pool: WorkerPool) -> list[Diagnostic]:
    """Makes the calls on both sides, with kernels that do nothing. Those have been compared already.

    If each call gives the same launches and the same results, the verdict says that the host code was run.
    """
    job, calls = pool.job, [replace(call, pick=0) for call in found_calls(pool).calls[:_CALLS_COMPARED]]
    if not calls:
        return []
    workers = [pool.start(is_source, rights=Rights()) for is_source in (True, False)]
    agreed = 0
    with contextlib.closing(workers[0]), contextlib.closing(workers[1]), contextlib.suppress(Failure):
        pairs = zip(workers, (job.source, job.target), strict=True)
        starting = [remote.create(worker, in_worker.HostSide, file, pool.verdict.arch) for worker, file in pairs]
        sides = [each.result() for each in starting]
        for call in calls:
            answers = [remote.later(side.run, call) for side in sides]
            expected, made = (each.result() for each in answers)
            # A draft stands in another folder, so it misses what the source finds by way of `__file__`.
            is_unfair = made.is_late or made.missed_imports > expected.missed_imports
            if expected.error or is_unfair or _has_other_constants(pool, expected, made):
                continue
            if difference := _difference(expected, made):
                message = f"the host code of the translation {difference}{job.in_target(made.line)}\n  call: {call}"
                return [Diagnostic("G202", message, job.in_source(0))]
            agreed += 1
    pool.verdict.host_calls, pool.verdict.host_code_run = agreed, bool(agreed)
    pool.note_what_ran(job)
    return []


def _has_other_constants(pool: WorkerPool, expected: HostRun, made: HostRun) -> bool:
    """Tuners may choose differently, and all that follows from their choice then differs too."""
    tuned = {
        facts.name: [each.name for each in facts.parameters if each.kind == "constant"] for facts in pool.job.kernels
    }
    pairs = ((a, b) for a, b in zip(expected.launches, made.launches, strict=False) if a.kernel == b.kernel)
    values = ((a.arguments.get(name), b.arguments.get(name)) for a, b in pairs for name in tuned.get(a.kernel, ()))
    return any(type(a) is type(b) is int and a != b for a, b in values)


def _difference(expected: HostRun, made: HostRun) -> str:
    if made.error:
        return f"fails, where the source's does not: {made.error}"
    names = [[case.kernel for case in run.launches] for run in (expected, made)]
    if names[0] != names[1]:
        return f"launches {', '.join(names[1]) or 'nothing'}, where the source's launches {', '.join(names[0])}"
    for a, b in zip(expected.launches, made.launches, strict=True):
        if difference := _between_launches(a, b):
            return f"gives `{a.kernel}` {difference}"
    is_same = len(expected.results) == len(made.results) and all(map(_are_same, expected.results, made.results))
    return "" if is_same else "gives other results than the source's"


def _between_launches(expected: Case, made: Case) -> str:
    if expected.grid != made.grid:
        return f"the grid {made.grid}, and the source's {expected.grid}"
    for name, value in expected.arguments.items():
        if not _are_same(value, other := made.arguments.get(name)):
            return (
                f"{name}={other}, and the source's {value}" if str(value) != str(other) else f"other values in {name}"
            )
    return ""


def _are_same(a: object, b: object) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    if isinstance(a, ArrayInput) and isinstance(b, ArrayInput):
        return a.strides == b.strides and _are_same(a.values, b.values)
    if isinstance(a, DescriptorInput) and isinstance(b, DescriptorInput):
        return replace(a, base=None) == replace(b, base=None) and _are_same(a.base, b.base)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_are_same, a, b))
    return repr(a) == repr(b)
