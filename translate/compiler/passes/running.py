"""Runs a list of passes."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path

from translate.compiler.ir.nodes import Program
from translate.compiler.ir.printer import listing
from translate.compiler.ir.schedule import Context

# A pass that needs the card or a choice has a second parameter, named `context`.
Pass = Callable[[Program], Program] | Callable[[Program, Context], Program]


def run_pass(step: Callable[..., Program], program: Program, context: Context) -> Program:
    if "context" in inspect.signature(step).parameters:
        return step(program, context)
    return step(program)


def run_passes(passes: Sequence[Pass], program: Program, context: Context, dump: Path | None = None) -> Program:
    """`dump` is a folder for the IR as it came, and after each pass."""
    _dump(dump, 0, "front_end", program)
    for number, step in enumerate(passes, 1):
        program = run_pass(step, program, context)
        _dump(dump, number, step.__name__, program)
    return program


def _dump(folder: Path | None, number: int, title: str, program: Program) -> None:
    if folder:
        (folder / f"{number:02}-{title}.ir").write_text(listing(program), "utf-8")
