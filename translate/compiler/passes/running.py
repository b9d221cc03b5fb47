"""Runs a target's passes."""

import importlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path

from translate.compiler.ir import ops
from translate.compiler.ir.nodes import Program
from translate.compiler.ir.printer import listing
from translate.compiler.ir.schedule import Context
from translate.compiler.ir.verify import InvalidIR, verify

# A pass that needs the card or a choice has a second parameter, named `context`.
Pass = Callable[[Program], Program] | Callable[[Program, Context], Program]

# Set to 1, it has the IR verified after each pass. It is a variable so that it reaches the processes that tests start.
VERIFY_VARIABLE = "TILE_TRANSLATE_VERIFY_IR"


def passes_for(target: str, takes_pointers: bool = False) -> tuple[Pass, ...]:
    """A target that has pointers itself may list other passes for a program that takes them."""
    package = importlib.import_module(f"translate.compiler.passes.{target}")
    return getattr(package, "POINTER_PASSES", package.PASSES) if takes_pointers else package.PASSES


def run_pass(step: Callable[..., Program], program: Program, context: Context) -> Program:
    if "context" in inspect.signature(step).parameters:
        return step(program, context)
    return step(program)


def run_passes(target: str, program: Program, context: Context, dump: Path | None = None) -> Program:
    """`dump` is a folder for the IR as it came, and after each pass."""
    passes = passes_for(target, program.takes_pointers)
    is_verified = os.environ.get(VERIFY_VARIABLE) == "1"
    _dump(dump, 0, "front_end", program)
    if is_verified:
        _verify_after("the front end", program, ops.source_stage())
    for number, step in enumerate(passes, 1):
        program = run_pass(step, program, context)
        _dump(dump, number, step.__name__, program)
        if is_verified:
            stage = ops.final_stage(target) if number == len(passes) else ops.lowering_stage(target)
            _verify_after(step.__name__, program, stage)
    return program


def _verify_after(title: str, program: Program, stage: ops.Stage) -> None:
    try:
        verify(program, stage)
    except InvalidIR as error:
        raise InvalidIR(f"after {title}: {error}") from None


def _dump(folder: Path | None, number: int, title: str, program: Program) -> None:
    if folder:
        (folder / f"{number:02}-{title}.ir").write_text(listing(program), "utf-8")
