"""Shows a tuning run and a profile."""

from typing import Any

import click

from translate.cli import display
from translate.results import Json


def _number(value: Any, form: str = ".1f") -> str:
    return "-" if value is None else format(value, form)


def _compiled(made: Json | None) -> str:
    if not made:
        return ""
    parts = [f"{made.get('registers')} registers", f"{made.get('shared_bytes')} B shared"]
    parts += [f"{made['spilled_bytes']} B spilled"] if made.get("spilled_bytes") else []
    words = {"tensor_cores": "tensor cores", "tma": "TMA", "pipelined": "pipelined"}
    return ", ".join(parts + [word for key, word in words.items() if made.get(key)])


def show_tuning(result: Json) -> None:
    click.echo(result["diff"] or "", nl=False)
    for kernel in result["tuned"]:
        own = [each for each in result["ledger"]["candidates"] if each["kernel"] == kernel["name"]]
        kept = [
            each for settings in kernel["kept"].values() for one in settings for each in own if each["settings"] == one
        ]
        counts = ", ".join(f"{count} {verdict}" for verdict, count in kernel["counts"].items())
        click.echo(
            f"{kernel['name']} ({kernel['class'].replace('_', ' ')}): {counts}"
            + "; the budget ran out" * kernel["budget_ran_out"],
            err=True,
        )
        rows = [
            [
                label,
                *(n or "auto" for n in each["settings"].values()),
                _number(each["time_us"]),
                _number(each["speed"], ".2f"),
                _compiled(each["compiled"]),
            ]
            for each in (kernel["fixed"], *kept)
            for label in ["fixed" if each is kernel["fixed"] else "best" if each == kernel["best"] else "kept"]
        ]
        display.table(["", *kernel["fixed"]["settings"], "µs", "Speed", "Compiled"], rows, to_error=True)
    display.show_findings(result)
    if result["output"]:
        is_timed = any(each["fixed"]["time_us"] for each in result["tuned"])
        note = "" if is_timed else " Not timed: the file searches on its first call."
        click.echo(
            f"{click.style('Wrote', fg='green')} {result['output']}. {display.how_far(result['checked'])}{note}",
            err=True,
        )
    else:
        click.echo(
            "Nothing was written." if result["exit_code"] else "Nothing better was found, so nothing was written.",
            err=True,
        )


def show_profile(result: Json) -> None:
    for entry in result["diagnostics"]:
        click.echo(display.diagnostic(entry), err=True)
    if not result["call"]:
        return
    card = result["card"]
    limits = f"{card['bandwidth']} GB/s and {card['tensor']} TFLOP/s"
    click.echo(
        f"{card['gpu'] or 'No GPU, so not timed'}. Limits of the {card['limits_of']} ({card['arch']}): {limits}.\n"
    )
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
    for each in (each for each in kernels if each["bottleneck"] and each["line"]):
        counters = "".join(
            f" {key.removesuffix('_percent').title()} {value:.0f}%." for key, value in (each["nsight"] or {}).items()
        )
        click.echo(
            f"{each['name']}: likely bound by {each['bottleneck']}. {each['advice']}"
            + f" Nsight:{counters}" * bool(counters)
        )
    click.echo()
