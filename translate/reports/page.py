"""Gathers what a result's page shows, and writes it as one file that needs no network."""

import contextlib
import os
from pathlib import Path

from translate.core import paths
from translate.core.diagnostics import Refusal, refuse
from translate.core.resources import render
from translate.core.results import Json
from translate.reports import charts, linking
from translate.source import output, scanning
from translate.source.emitted import support_blocks
from translate.source.python_files import lines_of

_MARK = b'<meta name="generator" content="tile-translate">'
_MOST_BARS = 12


def check_destination(path: Path, sources: list[Path], overwrite: bool) -> None:
    """An earlier report may be replaced unasked."""
    paths.check_output(path)
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                overwrite |= _MARK in file.read(400)
    for source in sources:
        if os.path.realpath(source) == os.path.realpath(path):
            raise refuse("T003", "the report would replace a file of this run")
        output.check_destination(path, source, overwrite)


def write(path: Path, result: Json, profile: Json | None = None, draft: str | None = None) -> None:
    """`profile` is that of the output. `draft` stands in for an output that was not written."""
    profile = result if "card" in result else profile
    if "files" in result:
        files = [
            _file(each, _under(result["source"], each["source"]), _under(result["output"], each["output"]), None, None)
            for each in result["files"]
        ]
    else:
        written = result.get("candidate") or result.get("output")
        files = [_file(result, result["source"], written, result.get("text") or draft, profile)]
    page = render(
        "report/page.html.jinja",
        result=result,
        files=files,
        profile=profile if profile and profile["call"] else None,
        roofline=profile and profile["card"] and charts.roofline(profile["card"], profile["kernels"]),
        bars=charts.bars(_times(result, profile)),
    )
    output.write(path, page.encode(errors="replace"), 0o644, True)


def _under(folder: str | None, file: str | None) -> str | None:
    return file and (file if file.startswith(f"{folder}{os.sep}") else os.path.join(folder or "", file))


def _text(path: str | None) -> str:
    with contextlib.suppress(Refusal):
        return scanning.read(Path(path)).text if path else ""
    return ""


def _file(result: Json, source: str | None, written: str | None, draft: str | None, profile: Json | None) -> Json:
    source_text = _text(source)
    output_text = _text(written) or draft or ""
    source_groups, output_groups = linking.link(source_text, output_text)
    panes = []
    if source_text:
        panes.append(_pane(source, source_text, source_groups, _lines_at_fault(result, source)))
    if output_text:
        panes.append(
            _pane(written or "Draft, not verified", output_text, output_groups, _lines_at_fault(result, written))
        )
    kernels = [] if "card" in result else result["kernels"]
    flows = []
    with contextlib.suppress(Refusal):
        compiled = {each["symbol"]: each["compiled"] for each in (profile or {}).get("kernels", ())}
        support = panes[-1]["support"] if panes else range(0)
        outlines = scanning.kernels(scanning.parse(Path(), output_text or source_text).tree)
        flows = [vars(each) | {"compiled": compiled.get(each.name)} for each in outlines if each.line not in support]
    errors = [charts.error_cells(each["errors"]) | {"kernel": each["name"]} for each in kernels if each.get("errors")]
    return {
        "result": result,
        "name": result["source"],
        "panes": panes,
        "kernels": kernels,
        "flows": flows,
        "errors": errors,
    }


def _lines_at_fault(result: Json, file: str | None) -> set[int]:
    return {each["line"] for each in result["diagnostics"] if each["file"] == file and each["severity"] == "error"}


def _pane(name: str | None, text: str, groups: dict[int, int], flagged: set[int]) -> Json:
    lines = lines_of(text.rstrip())
    rows = [
        {"number": n, "text": line, "group": groups.get(n), "flagged": n in flagged} for n, line in enumerate(lines, 1)
    ]
    return {"name": name, "rows": rows, "support": support_blocks(lines)}


def _times(result: Json, profile: Json | None) -> list[tuple[str, float, str]]:
    rows = []
    for kernel in (each for file in result.get("files", [result]) for each in file["kernels"] if each.get("timing")):
        rows += [
            (f"{kernel['name']}, source", kernel["timing"]["source_us"], "old"),
            (f"{kernel['name']}, output", kernel["timing"]["target_us"], "new"),
        ]
    timed = [each for each in (result.get("ledger") or {}).get("candidates", ()) if each["time_us"]]
    fastest = sorted(timed, key=lambda each: (bool(each["parent"]), each["time_us"]))[:_MOST_BARS]
    rows += [
        (f"{each['kernel']}: {each['change']}", each["time_us"], "new" if each["promoted"] else "old")
        for each in fastest
    ]
    if profile and not rows:
        rows = [(each["name"], each["time_us"], "new") for each in profile["kernels"] if each["time_us"]]
        baseline = profile["baseline"]
        if baseline and baseline["call"]["time_us"]:
            rows.append((f"{baseline['name']}, in all", baseline["call"]["time_us"], "old"))
    return rows
