"""Shows a tuning run and a profile."""

from itertools import chain
from typing import Any

import click

from translate.cli import display
from translate.core.results import Json


def _number(value: Any, form: str = ".1f") -> str:
    return "-" if value is None else format(value, form)


def _compiled(code: Json | None) -> str:
    if not code:
        return ""
    parts = [f"{code.get('registers')} registers", f"{code.get('shared_bytes')} B shared"]
    if code.get("spilled_bytes"):
        parts.append(f"{code['spilled_bytes']} B spilled")
    words = {"tensor_cores": "tensor cores", "tma": "TMA", "pipelined": "pipelined"}
    return ", ".join(parts + [word for key, word in words.items() if code.get(key)])


def show_tuning(result: Json) -> None:
    click.echo(result["diff"] or "", nl=False)
    for kernel in result["tuned"]:
        _show_search(kernel, [each for each in result["ledger"]["candidates"] if each["kernel"] == kernel["name"]])
    display.show_findings(result)
    if result["output"]:
        is_timed = any(each["fixed"]["time_us"] for each in result["tuned"])
        note = "" if is_timed else " Not timed: the file searches on its first call."
        display.wrote(result["output"], display.how_far(result["checked"]) + note)
    elif result["exit_code"]:
        click.echo("Nothing was written.", err=True)
    else:
        click.echo("Nothing better was found, so nothing was written.", err=True)


def _show_search(kernel: Json, candidates: list[Json]) -> None:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in kernel["counts"].items())
    budget = "; the budget ran out" if kernel["budget_ran_out"] else ""
    click.echo(f"{kernel['name']} ({kernel['class'].replace('_', ' ')}): {counts}{budget}", err=True)
    shown = [kernel["fixed"]]
    for settings in chain.from_iterable(kernel["kept"].values()):
        shown += [each for each in candidates if each["settings"] == settings]
    rows = [_candidate_row(candidate, kernel) for candidate in shown]
    display.table(["", *kernel["fixed"]["settings"], "µs", "Speed", "Compiled"], rows, to_error=True)


def _candidate_row(candidate: Json, kernel: Json) -> list[Any]:
    label = "kept"
    if candidate is kernel["fixed"]:
        label = "fixed"
    elif candidate == kernel["best"]:
        label = "best"
    settings = [value or "auto" for value in candidate["settings"].values()]
    figures = [_number(candidate["time_us"]), _number(candidate["speed"], ".2f")]
    return [label, *settings, *figures, _compiled(candidate["compiled"])]


def show_profile(result: Json) -> None:
    display.show_diagnostics(result["diagnostics"])
    if not result["call"]:
        return
    card = result["card"]
    rates = f"{card['bandwidth']} GB/s and {card['tensor']} TFLOP/s"
    limits = f"Limits of the {card['limits_of']} ({card['arch']}): {rates}"
    if not card["limits_of"]:
        limits = f"The limits of this card ({card['arch']}) are not known"
    click.echo(f"{card['gpu'] or 'No GPU, so not timed'}. {limits}.\n")
    _show_call(result["source"], result)
    if result["baseline"]:
        _show_call(result["baseline"]["name"], result["baseline"])


def _show_call(name: str, found: Json) -> None:
    call, kernels = found["call"], found["kernels"]
    timed = f"{call['time_us']:.1f} µs on the device and {call['host_us']:.0f} on the host; " if call["time_us"] else ""
    memory = f"allocations {call['allocations']} ({call['allocated_bytes'] / 1e6:.1f} MB)"
    click.echo(f"{name}: {timed}launches {call['launches']}, {memory}")
    if call["torch_ops"]:
        click.echo(f"Its host code also computes with torch: {', '.join(call['torch_ops'])}")
    columns = {"µs": ("time_us", ".1f"), "At best": ("least_us", ".1f"), "Of limit": ("share_of_limit", ".0%")}
    columns |= {"GB/s": ("gb_per_s", ".0f"), "TFLOP/s": ("tflop_per_s", ".1f")}
    columns = {title: each for title, each in columns.items() if call["time_us"] or title == "At best"}
    rows = [
        [
            each["name"],
            each["launches"],
            *(_number(each[key], form) for key, form in columns.values()),
            _compiled(each["compiled"]),
        ]
        for each in kernels
    ]
    display.table(["Kernel", "Launches", *columns, "Compiled"], rows)
    for kernel in kernels:
        if kernel["bottleneck"] and kernel["line"]:
            click.echo(_bottleneck(kernel))
    click.echo()


def _bottleneck(kernel: Json) -> str:
    words = [f"{kernel['name']}: likely bound by {kernel['bottleneck']}. {kernel['advice']}"]
    if kernel["nsight"]:
        words.append("Nsight:")
        words += [f"{key.removesuffix('_percent').title()} {value:.0f}%." for key, value in kernel["nsight"].items()]
    return " ".join(words)
