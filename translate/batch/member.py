"""One file of a folder that touches the source toolkit, and what has become of it so far."""

from dataclasses import dataclass, field
from pathlib import Path

from translate.batch.reading import Reading
from translate.compiler.ir.module import Kernel, Surroundings
from translate.core import results
from translate.core.diagnostics import Diagnostic
from translate.core.results import Json


@dataclass
class Member:
    file: Path
    is_selected: bool
    around: Surroundings  # what it was last read with
    reading: Reading  # the first, which has all its kernels
    checked: Reading  # the one whose draft the gate runs
    latest: Reading
    verdict: Json = field(default_factory=dict)
    is_cached: bool = False
    found: list[Diagnostic] = field(default_factory=list)
    left: dict[int, Json] = field(default_factory=dict)  # by line: the error of each kernel that the draft leaves out
    earlier: list[Json] = field(default_factory=list)  # the verdicts on drafts that still had some of those

    @property
    def kernel_names(self) -> set[str]:
        return {kernel.name for kernel in self.reading.kernels}

    @property
    def left_kernels(self) -> list[Kernel]:
        return [kernel for kernel in self.reading.kernels if kernel.location.line in self.left]

    @property
    def device_kernel_names(self) -> set[str]:
        """Those of the output. A program's are its launches."""
        assert self.checked.lowered
        return {kernel.name.partition("#")[0] for kernel in self.checked.lowered.program.kernels}

    @property
    def diagnostics(self) -> list[Json]:
        problems = self.reading.problems if self.is_selected else []
        found = results.as_json([*problems, *self.found])
        of_verdicts = [each for verdict in (*self.earlier, self.verdict) for each in verdict.get("diagnostics", ())]
        for each in (*of_verdicts, *self.left.values()):
            if each not in found:
                found.append(each)
        return found

    @property
    def refusal(self) -> Json | None:
        """The error that holds back the whole file."""
        of_the_rest = [*results.as_json(self.found), *self.verdict.get("diagnostics", ())]
        return next((each for each in (of_the_rest if self.left else self.diagnostics) if _is_error(each)), None)

    @property
    def is_partial(self) -> bool:
        return bool(self.left) and not self.refusal

    @property
    def is_detached(self) -> bool:
        return self.around.drops_toolkit and not self.latest.problems

    @property
    def is_rewritten(self) -> bool:
        return self.is_selected and (self.is_detached or not self.refusal)

    @property
    def needs_toolkit(self) -> bool:
        return not self.is_rewritten or (self.is_partial and not self.is_detached)


def reason_for(error: Json) -> str:
    return f"{error['code']}, {error['message'].splitlines()[0]}"


def _is_error(diagnostic: Json) -> bool:
    return diagnostic["severity"] == "error"
