"""Lays out the page's charts. The templates only draw what is placed here."""

import math
from collections.abc import Sequence

from translate.core.results import Json

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 540, 14, 250  # of the roofline's plot
_LONGEST_BAR = 300


def bars(rows: Sequence[tuple[str, float, str]]) -> list[Json]:
    """Each row is a label, a time and a colour's name."""
    most = max((time for _, time, _ in rows), default=0) or 1
    return [
        {"label": label, "time": time, "kind": kind, "width": _LONGEST_BAR * time / most} for label, time, kind in rows
    ]


def roofline(card: Json, kernels: Sequence[Json]) -> Json | None:
    """A kernel that was not timed stands on the roof, where it would be at best."""
    if not card["limits_of"]:
        return None
    points = []
    for each in (each for each in kernels if each["flops"] and each["bytes"]):
        rate = each["flops"] / (each["time_us"] or each["least_us"]) / 1e6
        points.append(
            {
                "name": each["name"],
                "intensity": each["flops"] / each["bytes"],
                "rate": rate,
                "timed": bool(each["time_us"]),
            }
        )
    if not points:
        return None
    low, high = -1, max(4, *(math.ceil(math.log10(each["intensity"])) for each in points))
    floor, ceiling = -1, math.ceil(math.log10(2 * card["tensor"]))

    def x(intensity: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (max(math.log10(intensity), low) - low) / (high - low)

    def y(rate: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (min(max(math.log10(rate), floor), ceiling) - floor) / (ceiling - floor)

    slope = card["bandwidth"] / 1e3
    corners = [(10**low, slope * 10**low), (card["tensor"] / slope, card["tensor"]), (10**high, card["tensor"])]
    return {
        "roof": " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in corners),
        "points": [each | {"x": x(each["intensity"]), "y": y(each["rate"])} for each in points],
        "columns": [(x(10**n), f"{10**n:g}") for n in range(low, high + 1)],
        "rows": [(y(10**n), f"{10**n:g}") for n in range(floor, ceiling + 1)],
    }


def error_cells(errors: Json) -> Json:
    cells = errors["cells"]
    width, height = 256 / len(cells[0]), min(160 / len(cells), 24)
    placed = [
        {"x": column * width, "y": row * height, "share": share}
        for row, shares in enumerate(cells)
        for column, share in enumerate(shares)
    ]
    return errors | {"placed": placed, "width": width, "height": height, "whole": height * len(cells)}
