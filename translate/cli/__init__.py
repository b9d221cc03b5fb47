"""The `translate` command."""

import gc
import json
import os
import signal
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click

import translate
from translate.cli import display, summary
from translate.resources import rules

DIRECTIONS = [("cutile", "triton"), ("cutile", "tilelang"), ("tilelang", "triton"), ("tilelang", "cutile")]
FROM_TORCH = [("torch", target) for target in ("triton", "cutile", "tilelang")]


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tile-translate")
def main() -> None:
    """Translate GPU kernels between tile languages. A file is written only if it passes the checks.

    Exit status: 0 done, 1 refused, 2 usage, 3 environment, 4 a bug in translate.
    """


_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
_JOBS = click.option("-j", "--jobs", type=int, help="How many files to work on at once.  [default: one a core]")
_INCLUDE = click.option("--include", multiple=True, metavar="PATTERN", help="Folder: translate only these files.")
_EXCLUDE = click.option("--exclude", multiple=True, metavar="PATTERN", help="Folder: leave these files as they are.")
_FOLDER_ONLY = ("include", "exclude", "detach", "rename_backend", "ray")


def _finish(
    work: Callable[..., dict[str, Any]], show: Callable[[Any], None], as_json: bool, quiet: bool = False
) -> None:
    gc.set_threshold(100_000)  # syntax trees are many small objects that all stay alive
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with display.progress(quiet=as_json or quiet) as report:
            result = work(progress=report)
    except KeyboardInterrupt:
        click.echo(
            "Interrupted. No file is half-written, and a folder resumes when the command is run again.", err=True
        )
        sys.exit(130)
    click.echo(json.dumps(result, indent=2)) if as_json else show(result)
    sys.exit(result["exit_code"])


def _options_of(source: str) -> Callable[[Any], Any]:
    of_torch = [
        click.option("--entry", metavar="NAME", help="What to translate.  [default: what --example calls, or Model]"),
        click.option("--backward", is_flag=True, help="Write kernels for the gradients too."),
        click.option(
            "--precision", type=click.Choice(["exact", "tf32"]), help="Of float32 products.  [default: exact]"
        ),
    ]
    of_kernels = [
        click.option("--run", metavar="CMD", help="Check the launches that a command makes too: 'pytest tests'."),
        _INCLUDE,
        _EXCLUDE,
        click.option(
            "--detach", is_flag=True, help=f"Folder: refused kernels raise an error, and none needs {source}."
        ),
        click.option("--rename-backend", metavar="OLD=NEW", help="Folder: rename a back end's folders and strings."),
        _JOBS,
        click.option(
            "--ray", is_flag=False, flag_value="", metavar="[ADDRESS]", help="Folder: check on a Ray cluster."
        ),
    ]
    options = of_torch if source == "torch" else of_kernels
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _add_direction(source: str, target: str) -> None:
    subject = "function or module" if source == "torch" else "file or folder"

    @main.command(f"{source}-to-{target}", help=f"Translate a {source} {subject} to {target}, and check the result.")
    @click.argument("path")
    @click.option("-o", "--output", metavar="PATH", help=f"Where to write.  [default for a file: NAME_{target}.py]")
    @click.option("--example", "examples", multiple=True, metavar="EXPR", help="A real call: 'softmax(f16[64, 1000])'.")
    @click.option("--arch", metavar="ARCH", help="The GPU to compile for.  [default: the one here, or sm_90]")
    @click.option("--require-gpu", is_flag=True, help="Fail if there is no GPU to check on.")
    @click.option("--min-speed", type=float, help="The least share of the source's speed to accept.  [default: 0.8]")
    @click.option("--tolerance", type=float, help="Extra error to allow, as a share of an output's largest value.")
    @click.option("--timeout", type=float, metavar="SECONDS", help="The limit for one step of a check.  [default: 300]")
    @click.option("--draft", is_flag=True, help="File: print an unverified translation. Nothing is run or written.")
    @click.option("--diff", is_flag=True, help="Print what changed, as a unified diff.")
    @click.option("--check", is_flag=True, help="Write nothing, and fail if an output is stale.")
    @click.option("--overwrite", is_flag=True, help="Replace files that exist, or that were edited.")
    @_options_of(source)
    @_JSON
    def command(path: str, as_json: bool, **options: Any) -> None:
        options |= {"source": source, "target": target}
        if os.path.isdir(path) and source == "torch":
            raise click.UsageError("torch is translated one file at a time, since each needs its own example")
        if os.path.isdir(path):
            if options.pop("draft") or not options["output"]:
                raise click.UsageError("a folder needs -o FOLDER, and has no --draft; `translate analyze` previews it")
            _finish(partial(translate.translate_folder, path, **options), summary.show_migration, as_json)
        given = [name for name in _FOLDER_ONLY if options.pop(name, None) not in (None, False, ())]
        if given and os.path.exists(path):
            raise click.UsageError(f"--{given[0].replace('_', '-')} is for folders")
        _finish(partial(translate.translate_file, path, **options), display.show, as_json, quiet=options["draft"])


for _direction in (*DIRECTIONS, *FROM_TORCH):
    _add_direction(*_direction)


@main.command()
@click.argument("path")
@click.option(
    "--from",
    "source",
    type=click.Choice(sorted({source for source, _ in DIRECTIONS})),
    help="[default: the one that most files use]",
)
@click.option(
    "--to", "target", default="triton", show_default=True, type=click.Choice(sorted({to for _, to in DIRECTIONS}))
)
@_INCLUDE
@_EXCLUDE
@_JOBS
@_JSON
def analyze(path: str, as_json: bool, **options: Any) -> None:
    """Show what would translate in a file or folder, and what blocks the rest. Nothing is run."""
    _finish(partial(translate.analyze, path, **options), summary.show_analysis, as_json, quiet=not sys.stderr.isatty())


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
