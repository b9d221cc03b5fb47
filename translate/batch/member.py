"""One file of a folder that touches the source toolkit, and what has become of it so far."""

from dataclasses import dataclass, field
from pathlib import Path

from translate.batch.reading import Reading
from translate.compiler.ir.module import Surroundings
from translate.core import results
from translate.core.diagnostics import Diagnostic
from translate.core.results import Json


@dataclass
class Member:
    file: Path
    is_selected: bool
    around: Surroundings  # what it was last read with
    reading: Reading  # the first, whose draft is the one that the gate runs
    latest: Reading
    verdict: Json = field(default_factory=dict)
    is_cached: bool = False
    found: list[Diagnostic] = field(default_factory=list)

    @property
    def kernel_names(self) -> set[str]:
        return {kernel.name for kernel in self.reading.kernels}

    @property
    def device_kernel_names(self) -> set[str]:
        """Those of the output. A program's are its launches."""
        assert self.reading.lowered
        return {kernel.name.partition("#")[0] for kernel in self.reading.lowered.program.kernels}

    @property
    def diagnostics(self) -> list[Json]:
        problems = self.reading.problems if self.is_selected else []
        return [*results.as_json([*problems, *self.found]), *self.verdict.get("diagnostics", ())]

    @property
    def refusal(self) -> Json | None:
        return next((each for each in self.diagnostics if each["severity"] == "error"), None)

    @property
    def is_detached(self) -> bool:
        return bool(self.around.detached) and not self.latest.problems

    @property
    def is_rewritten(self) -> bool:
        return self.is_selected and (self.is_detached or not self.refusal)
