"""Shows progress and results to a person. Code goes to standard output, and all else to standard error."""

import contextlib
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from translate.cli.countdown import Countdown


@contextlib.contextmanager
def progress(quiet: bool) -> Iterator[Callable[[str, str], None]]:
    countdown = Countdown()
    if quiet:
        yield lambda stage, detail: None
    elif not sys.stderr.isatty():

        def write(stage: str, detail: str) -> None:
            countdown.note(stage, detail)
            click.echo(f"{stage}: {detail}{countdown.remark()}", err=True)

        yield write
    else:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(30), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=None)

            def update(stage: str, detail: str) -> None:
                countdown.note(stage, detail)
                text = f"{stage}: {detail}{countdown.remark()}"
                total = max(countdown.total, 1) + 0.01  # never finished
                bar.update(task, description=text, completed=countdown.done, total=total)

            yield update


def show(result: dict[str, Any]) -> None:
    if text := result["diff"] or result["text"]:
        click.echo(text, nl=False)
    show_findings(result)
    if result["output"]:
        wrote(result["output"], f"{how_far(result['checked'])} {result['checked']['what_ran']}")
        if result["tests"]:
            wrote(result["tests"])
    elif result["status"] == "up_to_date":
        click.echo("Up to date.", err=True)
    elif result["exit_code"]:
        click.echo("Nothing was written.", err=True)


def show_diagnostics(entries: list[dict[str, Any]]) -> None:
    for entry in entries:
        click.echo(diagnostic(entry), err=True)


def show_findings(result: dict[str, Any]) -> None:
    show_diagnostics(result["diagnostics"])
    for kernel in result.get("kernels", ()):
        click.echo(_kernel(kernel), err=True)
    if result.get("reproducer"):
        click.echo(f"To reproduce the mismatch: python {shlex.quote(result['reproducer'])}", err=True)


def show_verdict(result: dict[str, Any]) -> None:
    show_findings(result)
    if not result["exit_code"]:
        notes = " ".join([how_far(result["checked"]), *result["checked"]["notes"]])
        click.echo(f"{click.style('Verified', fg='green')} {result['candidate']}. {notes}", err=True)
    if result["ledger"]:
        entry = next(each for each in result["ledger"]["candidates"] if each["id"] == result["ledger"]["candidate"])
        click.echo(
            f"In {result['ledger']['path']}: {entry['id']}, {'' if entry['promoted'] else 'not '}promoted.", err=True
        )


def show_written(result: dict[str, Any]) -> None:
    show_findings(result)
    if result["output"]:
        wrote(result["output"])


def wrote(path: str, note: str = "") -> None:
    click.echo(f"{click.style('Wrote', fg='green')} {path}. {note}".rstrip(), err=True)


def table(headings: list[str], rows: list[list[Any]], to_error: bool = False) -> None:
    if not rows:
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console, shown = Console(highlight=False, stderr=to_error), Table(box=None, pad_edge=False)
    if not console.is_terminal:
        console.width = 160
    for heading, cell in zip(headings, rows[0], strict=False):
        is_number = bool(re.fullmatch(r"[\d.%-]+|auto", str(cell)))
        shown.add_column(Text(heading), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        shown.add_row(*(Text(str(cell)) for cell in row))
    console.print(shown, "")


def how_far(checked: dict[str, Any]) -> str:
    if checked["compiled_to"] == "machine code":
        return f"Compiled for {checked['arch']}" + ("." if checked["gpu"] else ", and run only in simulators.")
    return f"Lowered to {checked['compiled_to']} for {checked['arch']}, not compiled, and run only in simulators."


def diagnostic(entry: dict[str, Any]) -> str:
    place = ":".join(str(entry[part]) for part in ("file", "line", "column") if entry[part])
    label = click.style(f"{entry['severity']} {entry['code']}", fg="red" if entry["severity"] == "error" else "yellow")
    headline = f"{label}: {entry['message']}"
    lines = [f"{place}: {headline}" if place else headline]
    if entry["text"].strip():
        before = "".join(char if char == "\t" else " " for char in entry["text"][: entry["column"] - 1])
        lines += [f"    {entry['text']}", f"    {before}^"]
    return "\n".join([*lines, f"  {entry['advice']}"])


def _kernel(kernel: dict[str, Any]) -> str:
    if not kernel["passed"]:
        return f"  {kernel['name']}: refused"
    cases = f"{kernel['cases']} cases {'agreed in an earlier run' if kernel.get('cached') else 'agree'}"
    if kernel["gpu_cases"]:
        cases += f" ({kernel['gpu_cases']} on the GPU)"
    if not (timing := kernel["timing"]):
        return f"  {kernel['name']}: {cases}; not timed ({kernel['not_timed']})"
    device = f"{timing['target_us']:.1f} µs against {timing['source_us']:.1f}, ±{timing['spread']:.0%}"
    host = f"host {timing['target_host_us']:.0f} µs against {timing['source_host_us']:.0f}"
    return f"  {kernel['name']}: {cases}; {timing['speed']:.2f}x ({device}; {host})"
