"""Shows what became of a folder, or what would."""

import os
from typing import Any

import click

from translate.cli.display import how_far, show_diagnostics, table, wrote
from translate.core.languages import LANGUAGES

_PLACES_SHOWN = 2
_FATES = {
    "passed": "translated",
    "partial": "translated in part",
    "rewritten": "rewritten with no kernel",
    "refused": "refused",
    "excluded": "excluded",
    "copied": "copied",
}
_IMPORT_CHECKS = {
    "passed": "It imports{}. That check ran its modules, in a sandbox if there is one.",
    "failed": "It does not import{}.",
    "skipped": "It still needs the source toolkit, for what was left as it was.",
}


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _say(text: str) -> None:
    click.echo(text, err=True)


def show_migration(result: dict[str, Any]) -> None:
    if result["diff"]:
        click.echo(result["diff"], nl=False)
    for file in result["files"]:
        show_diagnostics(file["diagnostics"])
    show_diagnostics(result["diagnostics"])
    if result["totals"]:
        _show_refused(result["files"])
        _show_totals(result["files"], result["totals"])
        source, _, target = result["direction"].partition("-to-")
        blocked = "" if source == target or LANGUAGES[source].may_stay else " with the source toolkit blocked"
        wrote(result["output"], _IMPORT_CHECKS[result["import_check"]].format(blocked))
        if tests := [file["tests"] for file in result["files"] if file["tests"]]:
            wrote(os.path.dirname(tests[0]), f"It has the tests of {_count(len(tests), 'file')}.")
    elif stale := sum(each["code"] == "T008" for each in result["diagnostics"]):
        _say(f"{_count(stale, 'output')} out of date.")
    else:
        _say("Stopped." if result["exit_code"] else "Up to date.")


def _show_refused(files: list[dict[str, Any]]) -> None:
    for file in files:
        if file["status"] == "refused":
            reason = next(each for each in file["diagnostics"] if each["severity"] == "error")
            fate = "detached" if file["detached"] else "left as it was"
            cause = f"{reason['code']} {reason['message'].splitlines()[0]}"
            _say(f"{click.style('Refused', fg='red')} {file['source']} ({fate}): {cause}")
        elif file["status"] == "partial":
            left = [f"{each['name']} (line {each['line']})" for each in file["kernels"] if not each["passed"]]
            fate = "Detached" if file["detached"] else "Not translated"
            _say(f"{click.style('Partial', fg='yellow')} {file['source']}. {fate}: {', '.join(left)}")


def _show_totals(files: list[dict[str, Any]], totals: dict[str, int]) -> None:
    timed = sum(bool(kernel["timing"]) for file in files for kernel in file["kernels"])
    _say(f"Kernels: {totals['kernels_passed']} of {totals['kernels']} passed; {timed} timed.")
    top_levels = {name for file in files for name in (file["checked"] or {}).get("top_levels_run", ())}
    if top_levels:
        _say(f"The checks ran top-level code of {_count(len(top_levels), 'file')}, which the headers name.")
    for line in sorted(
        {how_far(file["checked"]) for file in files if file["status"].startswith(("passed", "partial"))}
    ):
        _say(line)
    counts = {status: totals[f"files_{status}"] for status in _FATES}
    parts = [f"{count} {_FATES[status]}" for status, count in counts.items() if count or status == "passed"]
    cached = sum(file["cached"] for file in files)
    from_cache = f" {_count(cached, 'verdict')} came from the cache." if cached else ""
    _say(f"Files: {', '.join(parts)}.{from_cache}")


def _show_ranking(rows: list[dict[str, Any]]) -> None:
    cells = [
        [each["class"], each["calls"], each["ops"], *(f"{each[key] / 1e6:.1f}" for key in ("bytes", "saved_bytes"))]
        for each in rows
    ]
    table(["Module", "Calls", "Ops", "MB moved", "MB saved at most"], cells)
    if rows:
        click.echo("A module's figures take in those of its parts. The examples ran on tensors with no values.")


def show_analysis(result: dict[str, Any]) -> None:
    show_diagnostics(result["diagnostics"])
    if result["exit_code"] > 1:
        return
    if "submodules" in result:
        _show_ranking(result["submodules"])
        return
    totals = result["totals"]
    files = [file for file in result["files"] if file["kernels"] or not file["translates"]]
    table(
        ["File", "Kernels", "Would translate", "Blocked by"],
        [
            [
                file["source"],
                len(file["kernels"]),
                sum(each["translates"] for each in file["kernels"]),
                " ".join(sorted({each["code"] for each in file["diagnostics"]})),
            ]
            for file in files
        ],
    )
    table(
        ["Kernels held back", "Kernels with it", "Blocker", "Where"],
        [
            [
                each["kernels_held_back"],
                each["kernels"],
                f"{each['code']} {each['message']}",
                "\n".join(each["places"][:_PLACES_SHOWN]),
            ]
            for each in result["blockers"]
        ],
    )
    if by_hand := totals["kernels_not_tile_level"]:
        click.echo(f"Not tile-level, and so to be ported by hand: {_count(by_hand, 'kernel')}.")
    click.echo(
        f"{totals['kernels_that_translate']} of {_count(totals['kernels'], 'kernel')} would translate, and "
        f"{totals['kernel_files_that_translate']} of {_count(totals['kernel_files'], 'file')} with kernels. "
        f"Other files that use the toolkit: {totals['other_files']}.\nNothing was run, and the checks may refuse more."
    )
