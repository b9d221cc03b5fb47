"""The commands for a file that anyone may have written: verify, tune and profile."""

from typing import Any

import click

import translate
from translate.cli import common, display, measurements
from translate.cli.common import finish, main, reporting, with_options

_ENTRY = click.option("--entry", metavar="NAME", help="The host function or module.  [default: what --example calls]")
_BACKWARD = click.option("--backward", is_flag=True, help="Take the gradients too.")
_WHERE = with_options(common.EXAMPLE, _ENTRY, _BACKWARD, common.ARCH, common.REQUIRE_GPU, common.TIMEOUT, common.PYTHON)
_RESULT = with_options(common.REPORT, common.JSON)


@main.command()
@click.argument("source")
@click.argument("candidate")
@with_options(_WHERE, common.PRECISION, common.MIN_SPEED, common.TOLERANCE, common.ASSUME, common.SANITIZE, common.DUMP)
@click.option("--ledger", metavar="FILE", help="Add the verdict to this ledger.")
@click.option("--change", default="", metavar="TEXT", help="What the candidate changes, for the ledger.")
@_RESULT
def verify(source: str, candidate: str, as_json: bool, **options: Any) -> None:
    """Check that CANDIDATE computes what SOURCE does. They may be in any two languages."""
    _start_workers()
    finish(reporting(translate.verify, source, candidate, **options), display.show_verdict, as_json)


@main.command()
@click.argument("path")
@click.option("-o", "--output", metavar="FILE", help="Where to write.  [default: NAME_tuned.py]")
@_WHERE
@click.option("--budget", type=float, default=120, show_default=True, metavar="SECONDS", help="How long to take.")
@click.option("--pin", is_flag=True, help="Write the winners, with no search at run time.")
@click.option("--ledger", metavar="FILE", help="Where to keep measurements.  [default: NAME.ledger.jsonl]")
@click.option("-j", "--jobs", type=int, help="How many candidates to compile at once.")
@click.option("--overwrite", is_flag=True, help="Replace an output that exists.")
@with_options(common.TOLERANCE, common.ASSUME, common.DIFF, _RESULT)
def tune(path: str, as_json: bool, **options: Any) -> None:
    """Search each kernel's tile sizes and hints, and write a checked copy of the file."""
    _start_workers()
    finish(reporting(translate.tune, path, **options), measurements.show_tuning, as_json)


@main.command()
@click.argument("path")
@_WHERE
@click.option("--baseline", metavar="WHAT", help="Profile this too: torch.matmul, a function of the file, or FILE.py.")
@_RESULT
def profile(path: str, as_json: bool, **options: Any) -> None:
    """Show where a call's time goes, and what probably limits each kernel."""
    _start_workers()
    finish(reporting(translate.profile, path, **options), measurements.show_profile, as_json)


def _start_workers() -> None:
    """They import torch while this process imports the gate."""
    from translate.workers import fork_server

    fork_server.start_early()
