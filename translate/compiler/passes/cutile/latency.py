"""Lets the launcher choose how far a pipelined loop's loads run ahead.

cuTile keeps as many copies of a tile in shared memory as its load's `latency` says. Left alone it takes what fits,
which may keep a second block off the processor, so the source's own stage count is timed beside that.
"""

from dataclasses import replace

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.schedule import TIMED, Choice, Context

KNOB = ir.Name("LATENCY", ir.Number("int"))  # the launcher's name for it
LATENCY = Choice("latency", (TIMED, False), default=TIMED)  # False leaves it to cuTile


def hint_latency(program: ir.Program, context: Context) -> ir.Program:
    return ir.Program(tuple(_hint(function, context) for function in program.functions))


def _hint(function: ir.Function, context: Context) -> ir.Function:
    launch = function.launch
    stages = launch and dict(launch.hints).get("stages")
    applies = launch and launch.dot and stages and KNOB.id not in Namer.of(function).taken
    is_tuned = applies and context.choose(LATENCY, function.name) == TIMED

    def mark(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For):
            return [loop]
        return [replace(loop, stages=KNOB if is_tuned and loop.stages else None)]

    function = replace(function, body=walk.map_statements(function.body, mark))
    if not (is_tuned and launch and stages):
        return function
    hints = tuple((dict(launch.hints) | {"latency": stages}).items())
    parameters = (*function.parameters, ir.Parameter(KNOB, default=static.NONE))
    return replace(function, parameters=parameters, launch=replace(launch, hints=hints))
