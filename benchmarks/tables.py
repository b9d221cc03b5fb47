"""Prints the results as Markdown."""

import statistics
from typing import Any

_FIGURES = {"device_us": "Device time, µs", "loop_us": "Time in a loop, µs", "peak_mb": "Peak memory, MB"}
_FIRST = ("eager", "compile")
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


def show(rows: dict[str, dict[str, Any]], rooflines: dict[str, float]) -> None:
    """`rows` has each case's results, by side."""
    sides = sorted({side for row in rows.values() for side in row}, key=lambda side: (side not in _FIRST, side))
    print(*{result["card"] for row in rows.values() for result in row.values() if "card" in result})
    for figure, title in _FIGURES.items():
        has_roofline = figure == "device_us" and bool(rooflines)
        print(f"\n| {' | '.join([title, *sides, *['Roofline'] * has_roofline])} |")
        for name, row in rows.items():
            cells = [_cell(row.get(side), figure, row.get("compile")) for side in sides]
            cells += [f"{rooflines[name]:.0f}"] if has_roofline else []
            print(f"| {' | '.join([name, *cells])} |")
        for side in sides:
            _show_mean(rows, figure, side, "compile")
            if side in ("cutile", "tilelang"):
                _show_mean(rows, figure, side, "triton")


def _show_mean(rows: dict[str, dict[str, Any]], figure: str, side: str, base: str) -> None:
    pairs = [(row[side], row[base]) for row in rows.values() if side != base and side in row and base in row]
    if ratios := [_ratio(a, figure, b) for a, b in pairs if _is_sound(a) and _is_sound(b)]:
        spread = f"median {statistics.median(ratios):.2f}x, from {min(ratios):.2f}x to {max(ratios):.2f}x"
        print(f"{side}: {statistics.geometric_mean(ratios):.2f}x of {base} on {len(ratios)} of {len(pairs)}, {spread}")
