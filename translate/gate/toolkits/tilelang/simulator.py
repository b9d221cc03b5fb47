"""Simulates a call of a PrimFunc, for TileLang as a source and as a target."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from tilelang.language.eager.builder import Builder

from translate.gate.case import Array
from translate.gate.toolkits import Mode, Run
from translate.simulators.tilelang import TileLangProgram
from translate.simulators.tilelang.state import Threads


@cache
def watch_lines(file: str) -> None:
    """From now on, what a macro of another file makes counts as made by the line of this one that called it."""
    note = Builder.set_fileline

    def set_fileline(builder: Any, filename: str, line: int, name: str) -> None:
        note(builder, filename, line, name)
        callers = [each for each in builder.macro_fileline_stack if each[0] == file]
        if filename != file and callers and builder._span_pending:
            builder._span_pending = (*builder._span_pending[:2], *callers[-1][:2])

    Builder.set_fileline = set_fileline


@lru_cache(64)
def program_of(function: Any, file: str) -> TileLangProgram:
    return TileLangProgram(function, file)


def simulate(
    function: Any, arguments: Mapping[str, Any], mode: Mode, file: str, around: Mapping[str, Array] | None = None
) -> Run:
    """Runs its launches in order. Every parameter is given, as an array, a number or None."""
    program = program_of(function, file)
    call = program.place(arguments, around)
    memory = call.memory
    memory.lenient, memory.checks_races, memory.checks_barriers = mode.lenient, mode.checks_races, mode.checks_barriers
    memory.contended = mode.contended
    threads = Threads(memory, mode.precise, mode.unspecified, mode.blocks, mode.backwards)
    threads.max_steps, threads.rounding = mode.max_steps, mode.rounding
    threads.limits_grid = mode.limits_grid
    program.run(threads, call)
    return Run(memory, threads.trace, set(program.goals), grids=threads.grids, literals=program.scope.literals)
