"""What the worker is asked, and what it answers."""

from dataclasses import dataclass, field
from pathlib import Path

from translate.compiler.ir import nodes as ir
from translate.compiler.ir.schedule import Offer, Schedule
from translate.core.assumptions import Assumptions
from translate.core.facts import LibraryCall, VariantFacts


@dataclass(frozen=True)
class Job:
    file: Path
    entry: str
    examples: tuple[str, ...]
    backward: bool
    is_tf32: bool
    taken: frozenset[str]  # the names of the file's own scope
    entry_words: frozenset[str]  # and all that stand in the function that is translated
    lines: tuple[str, ...]
    indent: str  # one level of it
    first_parameter: str  # of a module's `forward`
    schedule: Schedule
    assumptions: Assumptions = field(default_factory=Assumptions)
    library_calls: bool = False


@dataclass(frozen=True)
class Fused:
    kernels: list[ir.Function]
    host: str  # the code that launches them
    body: list[str]  # the lines that go before the entry's own
    offers: tuple[Offer, ...] = ()
    variants: tuple[VariantFacts, ...] = ()
    library_calls: tuple[LibraryCall, ...] = ()
