"""The commands that set a coding agent up."""

import sys
from pathlib import Path

import click

from translate.cli import display
from translate.cli.common import JSON, finish, main
from translate.core import extras, results
from translate.core.diagnostics import Refusal


@main.command()
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the protocol is JSON already.")
def mcp(folders: tuple[Path, ...]) -> None:
    """Serve the commands to an agent, over standard input and output.

    It takes paths only under FOLDERS, or under the current folder if none is given.
    """
    try:
        extras.require("`translate mcp`", "mcp")
    except Refusal as refusal:
        result = results.concluded(results.outline(""), list(refusal.diagnostics))
        display.show_diagnostics(result["diagnostics"])  # standard output is for the protocol
        sys.exit(result["exit_code"])
    from translate.agent.server import server_for

    server_for(folders or [Path.cwd()]).run("stdio")


@main.command("install-skill")
@click.argument("folder", default=".agents/skills", type=click.Path(path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace a skill file that differs.")
@JSON
def install_skill(folder: Path, overwrite: bool, as_json: bool) -> None:
    """Write tile-translate/SKILL.md into an agent's FOLDER of skills.  [default: .agents/skills]"""
    from translate.agent import skill

    finish(lambda progress: skill.install(folder, overwrite), display.show_written, as_json, quiet=True)
