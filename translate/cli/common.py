"""The group of commands, the options that several share, and how each ends."""

import gc
import json
import signal
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, NoReturn

import click

import translate
from translate.cli import display
from translate.core import results
from translate.core.diagnostics import Diagnostic
from translate.core.results import Json

Decorator = Callable[[Any], Any]
JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
EXAMPLE = click.option(
    "--example", "examples", multiple=True, metavar="EXPR", help="A real call: 'softmax(f16[64, 1000])'."
)
PYTHON = click.option(
    "--python", metavar="PATH", help="The environment that has your code's packages.  [default: the active one]"
)
ARCH = click.option("--arch", metavar="ARCH", help="The GPU to compile for.  [default: the one here, or sm_90]")
REQUIRE_GPU = click.option("--require-gpu", is_flag=True, help="Fail if there is no GPU to run on.")
MIN_SPEED = click.option(
    "--min-speed", type=float, help="The least share of the source's speed to accept.  [default: 0.8]"
)
TOLERANCE = click.option(
    "--tolerance", type=float, help="Extra error to allow, as a share of an output's largest value."
)
ASSUME = click.option(
    "--assume",
    multiple=True,
    metavar="WHAT",
    help="What holds of every call: finite, contiguous, aligned, or 'K % 32 == 0'.",
)
TIMEOUT = click.option(
    "--timeout", type=float, metavar="SECONDS", help="The limit for one step of a check.  [default: 300]"
)
PRECISION = click.option(
    "--precision", type=click.Choice(["exact", "tf32"]), help="Of float32 products.  [default: exact]"
)
DIFF = click.option("--diff", is_flag=True, help="Print what changed, as a unified diff.")
SANITIZE = click.option("--sanitize", is_flag=True, help="Run the examples under compute-sanitizer too.")
DUMP = click.option("--dump", metavar="FOLDER", help="Write the IR after each pass, and the compiler's own stages.")
REPORT = click.option("--report", metavar="FILE.html", help="Write a page that shows the result.")


def with_options(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


class _Group(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """With --json, even a mistake in the options gets JSON."""
        wants_json = "--json" in context.args
        try:
            return super().invoke(context)
        except click.UsageError as error:
            if wants_json:
                found = [Diagnostic("T004", error.format_message())]
                click.echo(json.dumps(results.concluded(results.outline(""), found), indent=2))
            raise


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tile-translate")
def main() -> None:
    """Translate GPU kernels between tile languages. A file is written only if it passes the checks.

    Exit status: 0 done, 1 refused, 2 usage, 3 environment, 4 a bug in translate.
    """


def finish(work: Callable[..., Json], show: Callable[[Any], None], as_json: bool, quiet: bool = False) -> NoReturn:
    """Does a command's work, shows the result, and exits with its status."""
    gc.set_threshold(100_000)  # syntax trees are many small objects that all stay alive
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # `nohup` ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with display.progress(quiet=as_json or quiet) as report:
            result = work(progress=report)
    except KeyboardInterrupt:
        click.echo(
            "Interrupted. No file is half-written, and a folder or a search resumes when it is run again.", err=True
        )
        sys.exit(130)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        show(result)
        if result.get("report"):
            click.echo(f"Report: {result['report']}", err=True)
    sys.exit(result["exit_code"])


def reporting(
    function: Callable[..., Json], *paths: str | None, report: str | None, **options: Any
) -> Callable[..., Json]:
    """The work of a command, with its page if one is asked for."""

    def work(progress: Callable[[str, str], None]) -> Json:
        if not report:
            return function(*paths, **options, progress=progress)
        from translate.reports import page

        found = list[Diagnostic]()
        with results.collecting(found, Path(report)):
            taken = [Path(each) for each in (*paths, options.get("output"), options.get("ledger")) if each]
            page.check_destination(Path(report), taken, options.get("overwrite", False))
        if found:
            raise click.BadParameter(found[0].message, param_hint="--report")
        result: Json = function(*paths, **options, progress=progress) | {"report": None}
        with results.collecting(found, Path(report)):
            if result["exit_code"] < 2:
                progress("report", report)
                page.write(Path(report), result, _profile_of(result, options), _draft_of(result, options))
                result["report"] = report
        return results.concluded(result, found)

    return work


def _profile_of(result: Json, options: Json) -> Json | None:
    """A roofline needs sizes, which only an example gives."""
    written = not result["exit_code"] and "files" not in result and (result.get("candidate") or result.get("output"))
    if not (written and (options.get("examples") or options.get("source") == "torch")):
        return None
    shared = ("examples", "entry", "arch", "timeout", "python")
    return translate.profile(written, **{name: options[name] for name in shared if name in options})


def _draft_of(result: Json, options: Json) -> str | None:
    """The page of a refused translation shows its draft, since there is no output."""
    if not (result["exit_code"] and "text" in result and not result["text"]):
        return None
    asked: Json = options | {"draft": True, "check": False, "dump": None}
    return translate.translate_file(result["source"], **asked)["text"]
