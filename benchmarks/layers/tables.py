"""Prints the results as Markdown."""

import statistics
from typing import Any

_FIGURES = {"device_us": "Device time, µs", "loop_us": "Time in a loop, µs", "peak_mb": "Peak memory, MB"}
_MOST_ERROR = 0.1  # from eager torch, which rounds every step to bfloat16


def _is_sound(result: dict[str, Any]) -> bool:
    return "failure" not in result and result["error"] <= _MOST_ERROR


def _cell(result: dict[str, Any] | None, figure: str, base: dict[str, Any] | None) -> str:
    if result is None or not _is_sound(result):
        return "" if result is None else "fails" if "failure" in result else "differs"
    if base is None or base is result or not _is_sound(base):
        return f"{result[figure]:.0f}"
    return f"{result[figure]:.0f}, {_ratio(result, figure, base):.2f}x"


def _ratio(result: dict[str, Any], figure: str, base: dict[str, Any]) -> float:
    """A speed for times, and a share for memory."""
    return result[figure] / base[figure] if figure == "peak_mb" else base[figure] / result[figure]


def show(rows: list[dict[str, Any]], sides: list[str]) -> None:
    for figure, title in _FIGURES.items():
        roofline = ["Roofline"] * (figure == "device_us")
        print(f"\n| {' | '.join([title, *sides, *roofline])} |")
        for row in rows:
            cells = [_cell(row["sides"].get(side), figure, row["sides"].get("compile")) for side in sides]
            print(f"| {' | '.join([row['layer'], *cells, *(f'{row[each.lower()]:.0f}' for each in roofline)])} |")
        for side in sides:
            pairs = [(row["sides"].get(side), row["sides"].get("compile")) for row in rows]
            ratios = [
                _ratio(a, figure, b) for a, b in pairs if a and b and a is not b and _is_sound(a) and _is_sound(b)
            ]
            if ratios:
                spread = f"from {min(ratios):.2f}x to {max(ratios):.2f}x"
                print(f"{side}: {statistics.geometric_mean(ratios):.2f}x of compile on {len(ratios)} layers, {spread}")
