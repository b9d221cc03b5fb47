"""What the gate is asked, and what it answers."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from translate.core.assumptions import Assumptions
from translate.core.diagnostics import Diagnostic, Location, Refusal
from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate.case import Case
from translate.gate.finders.factory.outline import Seed
from translate.gate.observation import Launched
from translate.gate.samples import Sample
from translate.source import python_files
from translate.source.winners import Winners
from translate.workers.loading import Subject
from translate.workers.sandbox import Rights
from translate.workers.worker import SECONDS_PER_CALL

_TRANSLATION_STALLED = (
    "This happened in the translation or its compiler, and not in your file. A larger --timeout or a smaller "
    "--example may get past it. Otherwise please report it."
)

Progress = Callable[[str, str], None]  # given a stage, and what it is working on


@dataclass(frozen=True)
class Job:
    source: Subject
    target: Subject
    kernels: list[KernelFacts]
    source_lines: list[str]
    target_lines: list[str]
    target_name: str  # what to call the target's file, which is not written yet
    support: frozenset[int]  # the target's lines of support code, of which no coverage is asked
    examples: tuple[str, ...] = ()
    has_run: bool = False  # the user gave a --run command
    recorded: Mapping[str, list[Case]] = field(default_factory=dict)  # what a --run command launched, by kernel
    seeds: Mapping[int, list[Seed]] = field(default_factory=dict)  # the file's own calls of each program, by its line
    arch: str | None = None
    device: str | None = None  # the one GPU to use, as CUDA_VISIBLE_DEVICES names it
    at_once: int = 8  # how many kernels may be checked at once
    timeout: float = SECONDS_PER_CALL
    require_gpu: bool = False
    min_speed: float = 0.8
    tolerance: float = 0.0
    assumptions: Assumptions = field(default_factory=Assumptions)
    backward: bool = False  # a torch source's gradients are to be compared too
    is_tf32: bool = False  # its float32 products may be that coarse
    saves_mismatch: bool = False  # a case on which the sides differ is shrunk, and kept in the verdict
    keeps_samples: bool = False  # small cases that pass are kept in the verdict, for tests
    progress: Progress = lambda stage, detail: None

    @property
    def rights(self) -> Rights:
        return Rights(examples=bool(self.examples), dump=self.target.dump)

    @property
    def is_translation(self) -> bool:
        """Whether we wrote the target. Otherwise it is a candidate, which anyone may have written."""
        return bool(self.target.beside)

    @property
    def target_word(self) -> str:
        return "the translation" if self.is_translation else "the candidate"

    def target_of(self, subject: str) -> str:
        return f"the translation of {subject}" if self.is_translation else "the candidate"

    def in_source(self, line: int, kernel: KernelFacts | None = None) -> Location:
        if not 0 < line <= len(self.source_lines):
            return kernel.location if kernel else Location(str(self.source.home))
        return python_files.location(self.source.home, "\n".join(self.source_lines), line)

    def in_target(self, line: int) -> str:
        """A line of the translation, which the reader can see with --draft."""
        if not (self.is_translation and 0 < line <= len(self.target_lines)):
            return ""
        return f"\n  translation: {self.target_name}:{line}: {self.target_lines[line - 1].strip()}"

    def to_mend(self, kernel: KernelFacts | None, target_line: int = 0, source_line: int = 0) -> Location:
        """Where a message about the target points. A translation is not on disk, so there it is the source."""
        if self.is_translation:
            return self.in_source(source_line, kernel)
        return python_files.location(Path(self.target_name), "\n".join(self.target_lines), target_line)

    def explain(self, failure: Failure, kernel: KernelFacts | None = None) -> Diagnostic:
        """A worker's failure, as the user should hear of it."""
        is_source = failure.is_source
        subject = f"`{kernel.name}`" if kernel else "the file"
        who = subject if is_source else self.target_of(subject)
        code, happened = {
            "environment": ("E301", ""),
            "simulator": ("G206", f"{who} is beyond the simulator: "),
            "worker": ("G207", f"the process that ran {who} ended: "),
            "load": ("G205" if is_source else "G201", f"{who} fails to load: "),
            "example": ("G205" if is_source else "G202", f"the example fails with {who}: "),
            "rejected": ("G205" if is_source else "G201", f"{who} does not compile: "),
            "fault": ("G205" if is_source else "G202", f"{who} misbehaves: "),
        }[failure.kind]
        message = happened + failure.message + ("" if is_source else self.in_target(failure.line))
        message += f"\n  inputs: {failure.inputs}" if failure.inputs else ""
        if failure.kind == "simulator":
            where = self.in_source(failure.line, kernel) if is_source else self.to_mend(kernel, failure.line)
            return Diagnostic(code, message, where, self._advice_beyond_simulator(is_source))
        if is_source:
            return Diagnostic(code, message, self.in_source(failure.line, kernel))
        if self.is_translation:
            advice = _TRANSLATION_STALLED if failure.kind == "worker" and kernel else ""
        else:
            advice = "Fix the candidate, and verify again." if code in ("G201", "G202") else ""
        return Diagnostic(code, message, self.to_mend(kernel, failure.line), advice)

    def _advice_beyond_simulator(self, is_source: bool) -> str:
        if not self.is_translation:
            return ""
        needs_call = is_source and not (self.examples or self.has_run)
        return f"A GPU can settle it: run this on a machine with one{', and add an --example' if needs_call else ''}."

    @contextlib.contextmanager
    def explaining(self, kernel: KernelFacts | None = None) -> Iterator[None]:
        """Turns a worker's failure into a refusal."""
        try:
            yield
        except Failure as failure:
            raise Refusal(self.explain(failure, kernel)) from None


@contextlib.contextmanager
def given(inputs: object) -> Iterator[None]:
    """Says what a worker was given, if it fails."""
    try:
        yield
    except Failure as failure:
        failure.inputs = failure.inputs or str(inputs)
        raise


@dataclass
class Timing:
    inputs: str
    source_us: float
    target_us: float
    spread: float  # the wider of the two sides' interquartile ranges, as a share of its median
    source_host_us: float
    target_host_us: float

    @property
    def speed(self) -> float:
        return self.source_us / self.target_us


@dataclass
class KernelVerdict:
    name: str
    line: int
    cases: int = 0
    example_cases: int = 0
    gpu_cases: int = 0
    simulator_disagreements: int = 0  # cases on which the GPU and a simulator differ about the same kernel
    looseness: float = 0.0  # the widest allowance that an example's launch needed
    is_cached: bool = False
    timing: Timing | None = None
    untimed: str = ""  # why not
    source_lacks: str = ""  # instructions that the source uses, and the card does not have
    winners: Winners = field(default_factory=dict)  # of the target's tuning, in the runs that were timed
    errors: dict[str, Any] | None = None  # where they lie, in one result
    mismatch: Case | None = None  # the case to reproduce
    samples: list[Sample] = field(default_factory=list)
    launches: list[Launched] = field(default_factory=list)  # at real sizes, compiled
    diagnostics: list[Diagnostic] = field(default_factory=list)


@dataclass
class Verdict:
    arch: str
    gpu: str | None = None
    processors: int = 0  # of that GPU
    source_ran_on_gpu: bool = False
    host_code_run: bool = False
    host_code_tried: bool = False  # the source's ran, in a search for calls
    host_calls: int = 0  # that the gate made up, and for which both sides' host code made the same launches
    top_levels_run: list[Path] = field(default_factory=list)  # the user's files, of which more than definitions ran
    is_confined: bool = True
    unchecked: list[str] = field(default_factory=list)  # sentences on the usual cases that could not be run here
    notes: list[str] = field(default_factory=list)  # on what was run, where that is whole calls
    contract: dict[str, Any] | None = None
    imported: list[Path] = field(default_factory=list)  # the user's other files that the source loaded
    winners: Winners = field(default_factory=dict)  # of the target's tuning, as the examples ran on a GPU
    kernels: list[KernelVerdict] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
