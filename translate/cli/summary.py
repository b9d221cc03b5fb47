"""Shows what became of a folder, or what would."""

from typing import Any

import click

from translate.cli.display import diagnostic, how_far, table

_PLACES_SHOWN = 2


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def show_migration(result: dict[str, Any]) -> None:
    def say(text: str) -> None:
        click.echo(text, err=True)

    if result["diff"]:
        click.echo(result["diff"], nl=False)
    for entry in (*(each for file in result["files"] for each in file["diagnostics"]), *result["diagnostics"]):
        say(diagnostic(entry))
    if not (totals := result["totals"]):
        stale = sum(each["code"] == "T008" for each in result["diagnostics"])
        say(
            f"{_count(stale, 'output')} out of date." if stale else "Stopped." if result["exit_code"] else "Up to date."
        )
        return
    for file in (file for file in result["files"] if file["status"] == "refused"):
        reason = next(each for each in file["diagnostics"] if each["severity"] == "error")
        fate = "detached" if file["detached"] else "left as it was"
        cause = f"{reason['code']} {reason['message'].splitlines()[0]}"
        say(f"{click.style('Refused', fg='red')} {file['source']} ({fate}): {cause}")
    timed = sum(bool(kernel["timing"]) for file in result["files"] for kernel in file["kernels"])
    cached = sum(file["cached"] for file in result["files"])
    words = {
        "passed": "translated",
        "rewritten": "rewritten with no kernel",
        "refused": "refused",
        "excluded": "excluded",
        "copied": "copied",
    }
    say(f"Kernels: {totals['kernels_passed']} of {totals['kernels']} passed; {timed} timed.")
    for line in sorted({how_far(file["checked"]) for file in result["files"] if file["status"].startswith("passed")}):
        say(line)
    parts = [
        f"{totals[f'files_{key}']} {word}" for key, word in words.items() if totals[f"files_{key}"] or key == "passed"
    ]
    say(f"Files: {', '.join(parts)}." + f" {_count(cached, 'verdict')} came from the cache." * bool(cached))
    imports = {
        "passed": "It imports with the source toolkit blocked.",
        "failed": "It does not import with the source toolkit blocked.",
        "skipped": "It still needs the source toolkit, for the files that were left as they were.",
    }
    say(f"{click.style('Wrote', fg='green')} {result['output']}. {imports[result['import_check']]}")


def show_analysis(result: dict[str, Any]) -> None:
    for entry in result["diagnostics"]:
        click.echo(diagnostic(entry), err=True)
    if result["exit_code"] > 1:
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
    apart = totals["kernels_not_tile_level"]
    click.echo(f"Not tile-level, and so to be ported by hand: {_count(apart, 'kernel')}.\n" * bool(apart), nl=False)
    click.echo(
        f"{totals['kernels_that_translate']} of {_count(totals['kernels'], 'kernel')} would translate, and "
        f"{totals['kernel_files_that_translate']} of {_count(totals['kernel_files'], 'file')} with kernels. "
        f"Other files that use the toolkit: {totals['other_files']}.\nNothing was run, and the checks may refuse more."
    )
