"""Reads a folder's files in worker processes, so that one that crashes or hangs the reader costs only itself."""

import contextlib
import gc
import queue
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from translate.batch.imports import Imports
from translate.batch.threads import each_of
from translate.compiler import convert
from translate.compiler.convert import Draft, Lowered
from translate.compiler.ir import walk
from translate.compiler.ir.module import Kernel, Module, Surroundings
from translate.compiler.ir.nodes import Call, Function, Program
from translate.core import results
from translate.core.diagnostics import Diagnostic, Location, Refusal
from translate.core.failure import Failure
from translate.core.languages import LANGUAGES
from translate.core.options import Options
from translate.workers import remote
from translate.workers.worker import Worker


@dataclass
class Reading:
    kernels: list[Kernel] = field(default_factory=list)
    problems: list[Diagnostic] = field(default_factory=list)  # any of them refuses the file
    lowered: Lowered | None = None
    draft: Draft | None = None  # what the gate is given
    has_changes: bool = True


def read(file: Path, options: Options, around: Surroundings, keeps_code: bool) -> Reading:
    """Runs in a worker. Without `keeps_code`, it does only what may find a problem, and sends back no code."""
    gc.set_threshold(100_000, 2, 2)  # syntax trees are many small objects that stay alive until the file is done
    reading = Reading()
    around = replace(around, keeps_language=options.source == options.target, changes_least=True)
    with results.collecting(reading.problems, file), convert.in_proportion(file):
        module = convert.read(file, options.source, around)
        lowered = None
        if keeps_code or _may_be_refused_later(module):
            lowered = _lowered(module, options)
        reading.kernels = module.kernels
        reading.lowered = lowered if keeps_code else None
        reading.problems += module.problems
        reading.has_changes = any(
            (module.kernels, module.references, module.import_edits, module.untranslated, module.problems)
        )
        if lowered and module.kernels and not (module.problems or around.drops_toolkit or around.is_excluded):
            bridge = options.source if around.keeps_kernels else ""
            draft = convert.alone(lowered, convert.dialect_of(options.target, options.arch), bridge=bridge)
            reading.draft = draft if keeps_code else None
    return reading


def _lowered(module: Module, options: Options) -> Lowered:
    """Where kernels stand apart, a target's refusal is added to the problems of those that have it."""
    if not module.signatures:
        return convert.lower_module(module, options.target, options.arch)
    if not module.problems:
        with contextlib.suppress(Refusal):
            return convert.lower_module(module, options.target, options.arch)
    refusals = {kernel.location: _refusal_of(module, kernel, options) for kernel in module.program.kernels}
    module.kernels = [
        replace(each, problems=each.problems or refusals.get(each.location, ())) for each in module.kernels
    ]
    module.problems += dict.fromkeys(problem for each in refusals.values() for problem in each)
    return convert.lower_module(module, options.target, options.arch)


def _refusal_of(module: Module, kernel: Function, options: Options) -> tuple[Diagnostic, ...]:
    needed = {function.name for function in walk.reachable(module.program, kernel)}
    program = Program(tuple(function for function in module.program.functions if function.name in needed))
    try:
        convert.lower_module(replace(module, program=program, problems=[]), options.target, options.arch)
    except Refusal as refusal:
        return tuple(replace(each, location=each.location or kernel.location) for each in refusal.diagnostics)
    return ()


def _may_be_refused_later(module: Module) -> bool:
    """After the front end, only a target that lacks an op on pointers, or the naming of a chosen helper, refuses."""
    calls = (call for function in module.program.functions for call in walk.find(function.body, Call))
    return bool(module.signatures) or any(call.targets for call in calls)


def read_all(
    files: Iterable[tuple[Path, Surroundings]], options: Options, jobs: int, keeps_code: bool = True
) -> Iterator[tuple[Path, Reading]]:
    """In the order in which they finish."""
    idle: queue.SimpleQueue[Worker | None] = queue.SimpleQueue()  # None stands for a worker yet to be started
    for _ in range(jobs):
        idle.put(None)

    def attempt(job: tuple[Path, Surroundings]) -> tuple[Path, Reading]:
        file, around = job
        worker: Worker | None = idle.get() or cleanup.enter_context(
            contextlib.closing(Worker(options.timeout, __name__))
        )
        try:
            assert worker
            return file, remote.call(worker, read, file, options, around, keeps_code)
        except Failure as failure:
            worker = None
            message = f"the process that read the file ended: {failure.message}"
            return file, Reading(problems=[Diagnostic("G207", message, Location(str(file)))])
        finally:
            idle.put(worker)

    with contextlib.ExitStack() as cleanup:
        yield from each_of(files, attempt, jobs)


def candidates(imports: Imports, language: str, keep: Callable[[Path], bool] = lambda file: True) -> list[Path]:
    """The files that touch the toolkit, the longest first, so that none is left to run alone at the end."""
    files = (imports.tree.root / name for name in imports.tree.python_files)
    found = (file for file in files if keep(file) and imports.touches(file, LANGUAGES[language].module))
    return sorted(found, key=lambda file: -file.stat().st_size)
