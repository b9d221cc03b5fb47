"""The `translate` command."""

import gc
import json
import sys
from typing import Any

import click

from translate.cli import display
from translate.resources import rules

DIRECTIONS = [("cutile", "triton")]


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tile-translate")
def main() -> None:
    """Translate GPU kernels between tile languages. A file is written only if it passes the checks.

    Exit status: 0 done, 1 refused, 2 usage, 3 environment, 4 a bug in translate.
    """


def _add_direction(source: str, target: str) -> None:
    @main.command(f"{source}-to-{target}", help=f"Translate one {source} file to {target}, and check the result.")
    @click.argument("path", metavar="FILE")
    @click.option("-o", "--output", metavar="FILE", help=f"Where to write.  [default: NAME_{target}.py beside FILE]")
    @click.option(
        "--example",
        "examples",
        multiple=True,
        metavar="EXPR",
        help="A real call to check too: 'softmax(f16[64, 1000])'.",
    )
    @click.option(
        "--arch", metavar="ARCH", help="The GPU to compile for, such as sm_80.  [default: the one here, or sm_90]"
    )
    @click.option("--require-gpu", is_flag=True, help="Fail if there is no GPU to check on.")
    @click.option(
        "--min-speed", default=0.8, show_default=True, help="The least speed to accept, as a share of the source's."
    )
    @click.option("--tolerance", default=0.0, help="Extra error to allow, as a share of an output's largest value.")
    @click.option("--draft", is_flag=True, help="Print an unverified translation. Runs nothing and writes nothing.")
    @click.option("--diff", is_flag=True, help="Print what changed, as a unified diff.")
    @click.option("--overwrite", is_flag=True, help="Replace the output file if it exists.")
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
    def command(path: str, as_json: bool, **options: Any) -> None:
        gc.set_threshold(100_000)  # syntax trees are many small objects that all stay alive
        from translate.pipeline import translate_file

        with display.progress(quiet=as_json or options["draft"]) as report:
            result = translate_file(path, source=source, target=target, progress=report, **options)
        if as_json:
            click.echo(json.dumps(result, indent=2))
        else:
            display.show(result)
        sys.exit(result["exit_code"])


for _direction in DIRECTIONS:
    _add_direction(*_direction)


@main.command()
@click.argument("code", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(code: str | None, as_json: bool) -> None:
    """Explain a diagnostic's code, or list them all."""
    table = rules("diagnostics")
    if code and code.upper() not in table:
        raise click.BadParameter(f"there is no code {code}; `translate explain` lists them", param_hint="CODE")
    entries = [{"code": name, **entry} for name, entry in table.items() if not code or name == code.upper()]
    if as_json:
        click.echo(json.dumps({"schema": 1, "codes": entries}, indent=2))
        return
    for entry in entries:
        click.echo(f"{entry['code']}  {entry['title']}")
        if code:
            click.echo(f"\n{click.wrap_text(entry['explanation'], 100)}\n\nWhat to do: {entry['advice']}")
