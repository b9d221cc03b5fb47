"""The commands that translate, and those that explain what would translate or why not."""

import json
import os
import sys
from functools import partial
from typing import Any

import click

import translate
from translate.cli import common, display, summary
from translate.cli.common import finish, main, reporting, with_options
from translate.core import results
from translate.core.languages import DIRECTIONS, KERNEL_SOURCES, TARGETS, TRACED

_JOBS = click.option("-j", "--jobs", type=int, help="How many files to work on at once.  [default: one a core]")
_INCLUDE = click.option("--include", multiple=True, metavar="PATTERN", help="Folder: translate only these files.")
_EXCLUDE = click.option("--exclude", multiple=True, metavar="PATTERN", help="Folder: leave these files as they are.")
_FOLDER_ONLY = ("in_place", "beside", "include", "exclude", "detach", "rename_backend", "ray")
_FILE_ONLY = ("draft", "sanitize", "dump")


def _options_of(source: str) -> common.Decorator:
    of_torch = [
        click.option(
            "--entry",
            metavar="NAME",
            help="What to translate; or package.module:Class, with no PATH.  [default: what --example calls, or Model]",
        ),
        click.option("--backward", is_flag=True, help="Write kernels for the gradients too."),
        click.option("--library-calls", is_flag=True, help="Leave convolutions, SDPA and unknown ops to torch."),
        common.PRECISION,
    ]
    of_kernels = [
        click.option("--run", metavar="CMD", help="Check the launches that a command makes too: 'pytest tests'."),
        click.option("--in-place", is_flag=True, help="Folder: replace the files of a clean git work tree."),
        click.option(
            "--beside",
            is_flag=False,
            flag_value="",
            metavar="[NAME]",
            help="Folder: write a package next to it, which imports its own modules.",
        ),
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
    return with_options(*(of_torch if source == TRACED else of_kernels))


def _add_direction(source: str, target: str) -> None:
    subject = "function or module" if source == TRACED else "file or folder"

    @main.command(f"{source}-to-{target}", help=f"Translate a {source} {subject} to {target}, and check the result.")
    @click.argument("path", required=source != TRACED)
    @click.option("-o", "--output", metavar="PATH", help=f"Where to write.  [default for a file: NAME_{target}.py]")
    @with_options(common.EXAMPLE, common.ARCH, common.REQUIRE_GPU, common.MIN_SPEED, common.TOLERANCE, common.TIMEOUT)
    @common.ASSUME
    @common.PYTHON
    @click.option("--draft", is_flag=True, help="File: print an unverified translation. Nothing is run or written.")
    @common.DIFF
    @click.option("--emit-tests", is_flag=True, help="Write a pytest file too, from the cases that were checked.")
    @click.option("--check", is_flag=True, help="Write nothing, and fail if an output is stale.")
    @click.option("--overwrite", is_flag=True, help="Replace files that exist, or that were edited.")
    @with_options(_options_of(source), common.SANITIZE, common.DUMP, common.REPORT, common.JSON)
    def command(path: str | None, as_json: bool, **options: Any) -> None:
        options |= {"source": source, "target": target}
        if path and os.path.isdir(path):
            _translate_folder(path, options, as_json)
        else:
            _translate_file(path, options, as_json)


def _translate_file(path: str | None, options: dict[str, Any], as_json: bool) -> None:
    misplaced = [name for name in _FOLDER_ONLY if options.get(name) not in (None, False, ())]
    if misplaced and path and os.path.exists(path):
        raise click.UsageError(f"--{misplaced[0].replace('_', '-')} is for folders")
    options = {name: value for name, value in options.items() if name not in _FOLDER_ONLY}
    finish(reporting(translate.translate_file, path, **options), display.show, as_json, quiet=options["draft"])


def _translate_folder(path: str, options: dict[str, Any], as_json: bool) -> None:
    if options["source"] == TRACED:
        raise click.UsageError("torch is translated one file at a time, since each needs its own example")
    if options["draft"]:
        raise click.UsageError("a folder has no --draft; `translate analyze` previews it")
    if options["report"] and not options["output"] and options["beside"] is None:
        raise click.UsageError("--report needs -o FOLDER, since its page shows each output beside its source")
    if options["sanitize"] or options["dump"]:
        raise click.UsageError("--sanitize and --dump are for one file")
    options = {name: value for name, value in options.items() if name not in _FILE_ONLY}
    options["output"] = options["output"] or None
    finish(reporting(translate.translate_folder, path, **options), summary.show_migration, as_json)


for _direction in DIRECTIONS:
    _add_direction(*_direction)


@main.command()
@click.argument("path")
@click.option(
    "--from",
    "source",
    type=click.Choice([*sorted(KERNEL_SOURCES), TRACED]),
    help="[default: the one that most files use]",
)
@click.option(
    "--to", "target", type=click.Choice(sorted(TARGETS)), help="[default: triton; for Triton's files, cutile]"
)
@click.option("--example", "examples", multiple=True, metavar="EXPR", help="torch: a call of your model.")
@_INCLUDE
@_EXCLUDE
@_JOBS
@common.JSON
def analyze(path: str, as_json: bool, **options: Any) -> None:
    """Show what would translate in a file or folder, and what blocks the rest. Nothing is run.

    For torch, rank a model's submodules by the memory traffic that fusing would save.
    """
    finish(partial(translate.analyze, path, **options), summary.show_analysis, as_json, quiet=not sys.stderr.isatty())


@main.command()
@click.argument("code", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def explain(code: str | None, as_json: bool) -> None:
    """Explain a diagnostic's code, or list them all."""
    result = results.explanation(code)
    if as_json:
        click.echo(json.dumps(result, indent=2))
        sys.exit(result["exit_code"])
    if result["exit_code"]:
        raise click.BadParameter(result["diagnostics"][0]["message"], param_hint="CODE")
    for entry in result["codes"]:
        click.echo(f"{entry['code']}  {entry['title']}")
        if code:
            click.echo(f"\n{click.wrap_text(entry['explanation'], 100)}\n\nWhat to do: {entry['advice']}")
