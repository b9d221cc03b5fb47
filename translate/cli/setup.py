"""The command that looks at the installation."""

import click

from translate.cli import display
from translate.cli.common import JSON, finish, main
from translate.core import extras
from translate.core.results import Json


@main.command()
@JSON
def doctor(as_json: bool) -> None:
    """Show the toolkits, compilers and GPU here, and how far each direction can be checked."""
    from translate.commands import doctoring

    finish(lambda progress: doctoring.doctor(), _show, as_json, quiet=True)


def _show(result: Json) -> None:
    rows = [["GPU", f"{result['gpu']} ({result['arch']})" if result["gpu"] else "none"], ["Python", result["python"]]]
    if theirs := result["environment"]:
        rows.append(["Your packages", f"not used: {theirs['problem']}" if theirs["problem"] else theirs["path"]])
    left_out = {each["name"]: each for each in result["extras"] if each["problem"]}
    rows += [[each["name"], _version(each)] for each in result["toolkits"] if each["name"] not in left_out]
    rows += [[each["name"], each["path"] or "missing"] for each in result["compilers"]]
    rows += [[f"A {each['name']} compiler", each["path"] or "none"] for each in result["card_compilers"]]
    rows += [
        [f"A {each['name']} kernel", _how_far(each)] for each in result["languages"] if each["name"] not in left_out
    ]
    rows.append(["Sandbox", "Landlock and seccomp" if result["sandbox"] else "none"])
    display.table(["Part", "Found"], rows)
    directions = [[each["name"], each["checked"], ", ".join(each["missing"])] for each in result["directions"]]
    display.table(["Direction", "Checked here", "Lacks"], directions)
    for name, extra in left_out.items():
        click.echo(f"Optional: {extra['problem']}. To add the `{name}` extra, run:\n  {extra['install']}")
        if extra["version"]:
            click.echo(f"  {extras.IF_PINNED}")
    for each in result["card_compilers"]:
        if each["lacking"]:
            cards = ", ".join(each["lacking"])
            click.echo(f"Optional: with no {each['name']} compiler, TileLang stops at source code for {cards}.")
            click.echo(f"  {each['advice']}")
    display.show_diagnostics(result["diagnostics"])


def _version(toolkit: Json) -> str:
    if not toolkit["works"]:
        return "missing or broken"
    return toolkit["version"] if toolkit["tested"] else f"{toolkit['version']} (not tested)"


def _how_far(language: Json) -> str:
    if language["runs"]:
        return "compiles and runs"
    if not language["compiles"]:
        return "does not compile"
    return f"compiles, and does not run: {language['problem']}" if language["problem"] else "compiles"
