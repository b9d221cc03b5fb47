"""Reads a file again without its refused kernels, so that they hold back none of the others.

The new draft keeps them on their toolkit, even under --detach, so that the user's examples still run.
"""

from dataclasses import replace

from translate.batch import reading
from translate.batch.member import Member, reason_for
from translate.core import results
from translate.core.diagnostics import Diagnostic
from translate.core.options import Options
from translate.core.results import Json


def leave_out_refused(members: list[Member], options: Options, jobs: int) -> list[Member]:
    """Returns the members that have a new draft, which is yet to be checked."""
    attempts = {}
    for member in members:
        left = _refused_kernels(member)
        if member.is_selected and len(member.left) < len(left) < len(member.reading.kernels):
            around = replace(member.around, left={line: reason_for(error) for line, error in left.items()})
            attempts[member.file] = member, left, around
    changed = []
    for file, found in reading.read_all([(file, each[2]) for file, each in attempts.items()], options, jobs):
        member, left, around = attempts[file]
        if not found.draft:  # the rest does not translate either, so the file stays refused
            continue
        member.earlier += [member.verdict] if member.verdict else []
        member.left = _with_dependents(member, left, {kernel.location.line for kernel in found.kernels})
        member.around = replace(around, left={line: reason_for(error) for line, error in member.left.items()})
        member.checked = member.latest = found
        member.verdict = {}
        changed.append(member)
    return changed


def _refused_kernels(member: Member) -> dict[int, Json]:
    """By line, each with its first error. Nothing, after an error that is no refusal."""
    if results.exit_code_of(member.diagnostics) != 1:
        return {}
    kernels = member.reading.kernels
    found = {kernel.location.line: kernel.problems[0].to_json() for kernel in kernels if kernel.problems}
    found |= {each["line"]: each["error"] for each in member.verdict.get("refusals", ())}
    found |= member.left
    # The gate tells kernels that the host launches apart only by their names.
    names = {kernel.name for kernel in kernels if kernel.location.line in found and not kernel.route}
    return _with_dependents(member, found, {kernel.location.line for kernel in kernels if kernel.name not in names})


def _with_dependents(member: Member, left: dict[int, Json], remaining: set[int]) -> dict[int, Json]:
    """Adds an error for each kernel that has none of its own, and yet does not remain."""
    found = dict(left)
    for kernel in member.reading.kernels:
        if kernel.location.line not in (*left, *remaining):
            message = f"`{kernel.name}` shares its name, its factory or its caller with a kernel that was refused"
            advice = "Settle that refusal, or separate the two."
            found[kernel.location.line] = Diagnostic("T108", message, kernel.location, advice).to_json()
    return found
