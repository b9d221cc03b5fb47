"""A migration's result, as `--json` prints it."""

from collections import Counter
from pathlib import Path

from translate.batch.member import Member
from translate.batch.outputs import Outputs
from translate.checking import judging
from translate.core import results
from translate.core.diagnostics import Diagnostic
from translate.core.results import Json

_STATUSES = ("passed", "partial", "rewritten", "refused", "excluded")


def blank(folder: Path, direction: str) -> Json:
    return results.outline(folder) | {
        "output": None,
        "direction": direction,
        "totals": None,
        "files": [],
        "support": [],
        "import_check": None,
        "diff": None,
    }


def of(
    folder: Path, destination: Path, members: list[Member], outputs: Outputs, found: list[Diagnostic], import_check: str
) -> Json:
    def as_given(diagnostic: Json) -> Json:
        """With a path that starts as the user wrote it."""
        if not (diagnostic["file"] and Path(diagnostic["file"]).is_relative_to(outputs.tree.root)):
            return diagnostic
        return diagnostic | {"file": str(folder / Path(diagnostic["file"]).relative_to(outputs.tree.root))}

    files: list[Json] = [
        {
            "source": str(folder / member.file.relative_to(outputs.tree.root)),
            "output": str(destination / outputs.name_for(member.file)),
            "tests": str(destination / outputs.tests[member.file]) if member.file in outputs.tests else None,
            "status": _status(member),
            "detached": member.is_detached,
            "cached": member.is_cached,
            "checked": member.verdict.get("checked"),
            "kernels": _kernels(member),
            "diagnostics": [as_given(each) for each in member.diagnostics],
        }
        for member in sorted(members, key=lambda member: member.file)
    ]
    kernels = [kernel for file in files if file["status"] != "excluded" for kernel in file["kernels"]]
    counts = Counter(file["status"].removesuffix("_untimed") for file in files)
    totals = {"kernels": len(kernels), "kernels_passed": sum(kernel["passed"] for kernel in kernels)}
    totals |= {f"files_{status}": counts[status] for status in _STATUSES}
    totals["files_copied"] = len(outputs.tree.files) - len(files)
    return {
        "status": judging.status_of(kernels),
        "output": str(destination),
        "totals": totals,
        "files": files,
        "support": [str(destination / name) for name in outputs.support],
        "import_check": import_check,
        "diagnostics": [as_given(each) for each in results.as_json(found)],
    }


def as_cached(result: Json) -> Json:
    return result | {"files": [file | {"cached": bool(file["checked"])} for file in result["files"]]}


def _status(member: Member) -> str:
    if not member.is_selected:
        return "excluded"
    if member.refusal:
        return "refused"
    if member.is_partial:
        return "partial"
    return judging.status_of(member.verdict["kernels"]) if member.reading.kernels else "rewritten"


def _kernels(member: Member) -> list[Json]:
    """Each as the last verdict on it has it. One that is left out has not passed, whatever the gate found."""
    found = {kernel["line"]: kernel for kernel in _unchecked(member)}
    for verdict in (*member.earlier, member.verdict):
        found |= {kernel["line"]: kernel for kernel in verdict.get("kernels", ())}
    return [kernel | {"passed": False} if line in member.left else kernel for line, kernel in found.items()]


def _unchecked(member: Member) -> list[Json]:
    counts = dict.fromkeys(("cases", "example_cases", "gpu_cases", "simulator_disagreements"), 0)
    return [
        {
            "name": kernel.name,
            "line": kernel.location.line,
            "passed": False,
            **counts,
            "timing": None,
            "not_timed": None,
        }
        for kernel in member.reading.kernels
    ]
