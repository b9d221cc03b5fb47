"""Source text to target text: front end, passes, back end, splice. Nothing here checks what comes out."""

import importlib
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from translate.compiler.backends.host.placement import move_support_down
from translate.compiler.backends.host.splice import Backend, splice
from translate.compiler.ir import walk
from translate.compiler.ir.describe import describe
from translate.compiler.ir.module import HostReads, Links, Module, Surroundings
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.nodes import Program
from translate.compiler.ir.schedule import BadSchedule, Card, Context, Offer, Schedule
from translate.compiler.ir.verify import verify
from translate.compiler.passes.function_names import name_functions
from translate.compiler.passes.running import run_passes
from translate.compiler.passes.unused_parameters import spare_unused
from translate.core import limits
from translate.core.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.core.facts import KernelFacts
from translate.core.languages import DIRECTIONS, TRACED
from translate.core.resources import rules
from translate.source import scanning
from translate.source.python_files import syntax_tree


@dataclass(frozen=True)
class Draft:
    text: str
    source_text: str
    encoding: str
    newline: str
    kernels: list[KernelFacts]
    warnings: list[Diagnostic]
    offers: tuple[Offer, ...] = ()  # the choices that a schedule can make differently


@dataclass(frozen=True)
class Lowered:
    """A file whose device code is ready to print. Its functions have no final names yet."""

    module: Module
    program: Program
    kernels: list[KernelFacts]
    offers: tuple[Offer, ...] = ()


def read(path: Path, source: str, around: Surroundings) -> Module:
    return importlib.import_module(f"translate.compiler.frontends.{source}").read(path, around)


def dialect_of(target: str, arch: str | None) -> str:
    """The name of the rules and packages that write the target for that card. For most it is the target's own."""
    return str(rules("architectures")[arch].get("dialects", {}).get(target, target)) if arch else target


def backend_for(dialect: str, module: Module, program: Program, links: Links) -> Backend:
    package = importlib.import_module(f"translate.compiler.backends.{dialect}")
    return package.Backend(module, program, links)


def lower_module(
    module: Module,
    target: str,
    arch: str | None = None,
    dump: Path | None = None,
    schedule: Schedule | None = None,
) -> Lowered:
    """The program is empty if the module has problems. `dump` is a folder for the IR after each pass."""
    program = Program(()) if module.problems else module.program
    verify(program)
    kernels = _facts(module, program)
    program = spare_unused(module.without_unchanged(program)) if module.signatures else program
    context = Context(Card.of(arch), schedule or Schedule())
    try:
        program = run_passes(dialect_of(target, arch), program, context, dump)
    except BadSchedule as error:
        raise refuse("T004", str(error)) from None
    return Lowered(module, program, kernels, (*module.offers, *context.offers.values()))


def _facts(module: Module, program: Program) -> list[KernelFacts]:
    if not any(kernel.route for kernel in module.kernels):
        return [
            describe(program, kernel, module.host_reads.get(kernel.origin, HostReads()), bool(module.signatures))
            for kernel in program.kernels
        ]
    if not program.functions:
        return []
    with_dot = {function.origin for function in program.functions if walk.ops(function.body, "dot")}
    return [
        KernelFacts(
            kernel.name,
            kernel.location,
            [],
            bool(with_dot & set(kernel.launches)),
            kernel.route,
            variants=kernel.variants,
            library_calls=kernel.library_calls,
        )
        for kernel in module.kernels
        if not kernel.problems
    ]


def name(module: Module, program: Program) -> tuple[Program, dict[str, str]]:
    """The program with its functions' final names, and the new name of each."""
    in_place = {site.origin for site in module.sites if site.span.start < site.span.end}
    kept = {function.name.partition("#")[0] for function in program.functions if function.origin in in_place}
    program, names = name_functions(program, in_place, Namer(module.identifiers | kept))
    verify(program)
    return program, names


def warnings_of(module: Module) -> list[Diagnostic]:
    return [*(each.warning for each in module.untranslated if each.warning), *module.warnings]


def check_direction(source: str, target: str, is_one_file: bool = False) -> None:
    if source == TRACED and not is_one_file:
        raise refuse("T004", "torch is translated one file at a time, since each needs its own example")
    if (source, target) not in DIRECTIONS:
        raise refuse("T004", f"{source}-to-{target} is not a direction that can be translated")


def alone(lowered: Lowered, dialect: str, absolute_imports: bool = False, bridge: str = "") -> Draft:
    """A file that defines all that it needs. `bridge` is as in `Links`."""
    module, links = lowered.module, Links(bridge=bridge)
    program = name(module, lowered.program)[0]
    text = splice(module, program, backend_for(dialect, module, program, links), links, absolute_imports)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = syntax_tree(text)
    except SyntaxError as error:
        where = module.kernels[0].location if module.kernels else None
        message = f"this would not be Python once translated: {(error.text or error.msg).strip()}"
        raise refuse("T103", message, where) from None
    text = move_support_down(text, tree, module.newline)
    return Draft(
        text, module.text, module.encoding, module.newline, lowered.kernels, warnings_of(module), lowered.offers
    )


def convert(
    path: Path,
    source: str,
    target: str,
    absolute_imports: bool = False,
    arch: str | None = None,
    partial: bool = False,
    examples: Sequence[str] = (),
    dump: Path | None = None,
    schedule: Schedule | None = None,
    **around: Any,
) -> Draft:
    """Translates a file to a draft, or raises a `Refusal`.

    `absolute_imports` is for an output that will not stand in its source's package.
    A `partial` draft has the kernels that translate, where the source language allows the others to be left out.
    """
    dialect = dialect_of(target, arch)
    schedule = Schedule({**rules(f"to_{dialect}").get("schedule", {}), **(schedule or Schedule()).values})
    around["keeps_language"] = source == target
    surroundings = Surroundings(leaves_package=absolute_imports, calls=tuple(examples), schedule=schedule, **around)
    with in_proportion(path) as allow:
        module = read(path, source, surroundings)
        if source == TRACED:
            allow(len(module.program.kernels))
        if partial and any(kernel.route for kernel in module.kernels):
            module.problems = []
        lowered = lower_module(module, target, arch, dump, schedule)
        if not lowered.module.kernels:
            raise scanning.no_kernel(scanning.parse(path, module.text), source, target)
        if lowered.module.problems:
            raise Refusal(*lowered.module.problems)
        return alone(lowered, dialect, absolute_imports)


def choices(path: Path, source: str, target: str, **options: Any) -> tuple[Offer, ...]:
    """The choices that a file offers. The options are those of `convert`: another schedule may offer others."""
    return convert(path, source, target, **options).offers


def in_proportion(path: Path) -> AbstractContextManager[Callable[[int], None]]:
    """Limits the processor time of its body, by the size of the file."""
    return limits.in_proportion(path.stat().st_size if os.path.isfile(path) else 0, Location(str(path)))
