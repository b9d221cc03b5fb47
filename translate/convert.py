"""Source text to target text: front end, passes, back end, splice. Nothing here checks what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from translate.backends.triton import TritonBackend
from translate.diagnostics import Diagnostic
from translate.facts import KernelFacts
from translate.frontends import cutile
from translate.host.splice import SUPPORT_BEGINS, SUPPORT_ENDS, Backend, splice
from translate.ir.describe import describe
from translate.ir.module import Module
from translate.ir.naming import Namer
from translate.ir.nodes import Program
from translate.ir.verify import verify
from translate.passes.function_names import name_functions
from translate.passes.targets import PASSES

__all__ = ["BACK_ENDS", "FRONT_ENDS", "SUPPORT_BEGINS", "SUPPORT_ENDS", "Draft", "convert"]

FRONT_ENDS: dict[str, Callable[[Path], Module]] = {"cutile": cutile.read}
BACK_ENDS: dict[str, Callable[[Module, Program], Backend]] = {"triton": TritonBackend}


@dataclass(frozen=True)
class Draft:
    text: str
    source_text: str
    encoding: str
    newline: str
    kernels: list[KernelFacts]
    warnings: list[Diagnostic]


def convert(path: Path, source: str, target: str, absolute_imports: bool = False) -> Draft:
    """`absolute_imports` is for an output that will not stand in its source's package."""
    module = FRONT_ENDS[source](path)
    program = module.program
    verify(program)
    kernels = [describe(program, kernel) for kernel in program.kernels]
    for step in PASSES[target]:
        program = step(program)
    in_place = {site.origin for site in module.sites if site.span.start < site.span.end}
    kept = {function.name.partition("#")[0] for function in program.functions if function.origin in in_place}
    program = name_functions(program, in_place, Namer(module.identifiers | kept))
    verify(program)
    text = splice(module, program, BACK_ENDS[target](module, program), absolute_imports)
    return Draft(text, module.text, module.encoding, module.newline, kernels, module.warnings)
