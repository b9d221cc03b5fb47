"""Classifies a kernel, and lists the settings to try on it, the likeliest first."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from translate.gate.ports.records import Launched
from translate.resources import rules

Settings = dict[str, int]
_WARP = 32
_MOST_TILES = 4


@dataclass(frozen=True)
class Knob:
    name: str
    value: int  # the file's own
    role: str  # block, a tile size that the grid follows; step, any other; or a key of the rules' hints


def classify(launch: Launched) -> str:
    counts = {
        trait: sum(bool(re.fullmatch(pattern, op)) for op in launch.ops)
        for trait, pattern in rules("tuning")["traits"].items()
    }
    if counts["product"] > 1 and counts["exponential"]:
        return "attention"
    if counts["product"] and (launch.takes_integers or any("[" in name for name in launch.arrays)):
        return "grouped_matmul"
    if counts["persistent"] == 1:  # the sizes of two axes serve to reorder blocks
        return "persistent"
    return "matmul" if counts["product"] else "reduction" if counts["reduces"] else "elementwise"


class Space:
    def __init__(self, launch: Launched, arch: str, knobs: Sequence[Knob]) -> None:
        kind = classify(launch)
        kind = (
            "matmul"
            if kind == "persistent" and any(re.fullmatch(rules("tuning")["traits"]["product"], op) for op in launch.ops)
            else kind
        )
        table = rules("tuning")["classes"][kind] | rules("tuning")["architectures"].get(arch, {}).get(kind, {})
        places, is_whole = _places(knobs, len(table["tiles"])), len(table["tiles"]) == 1

        def of(row: dict[str, Any], knob: Knob, is_list: bool) -> Any:
            if knob.name in places:
                sizes, rest = row["tiles"][places[knob.name]], _rest_of_tile(launch, knob) if is_whole else 1
                return [max(n // rest, 1) for n in sizes] if is_list else max(sizes // rest, 1)
            if knob.role == "threads" and "warps" in row:
                return [_WARP * n for n in row["warps"]] if is_list else _WARP * row["warps"]
            return row.get(knob.role, [] if is_list else knob.value)

        self._values = {knob.name: sorted({*of(table, knob, True), *_near(knob)}) for knob in knobs}
        # A hint that this class has no values for stays out of the written file.
        self.knobs = knobs = [knob for knob in knobs if len(self._values[knob.name]) > 1]
        self._values = {knob.name: self._values[knob.name] for knob in knobs}
        self.fixed = {knob.name: knob.value for knob in knobs}
        self.likely = [{knob.name: of(row, knob, False) for knob in knobs} for row in table["likely"]] + [self.fixed]

    def nearest(self, starts: Iterable[Settings]) -> list[Settings]:
        """All but the file's own, by their distance from the nearest start. Earlier starts win ties."""
        starts = list(starts)
        every = (dict(zip(self._values, each, strict=True)) for each in itertools.product(*self._values.values()))
        # The file's own values are a start too, for a problem that is unlike the usual ones, but a weaker one.
        return sorted(
            (each for each in every if each != self.fixed),
            key=lambda each: min((self._distance(each, s) + 0.9 * (s == self.fixed), n) for n, s in enumerate(starts)),
        )

    def _distance(self, a: Settings, b: Settings) -> float:
        def apart(knob: Knob) -> float:
            x, y = a[knob.name], b[knob.name]
            if knob.role == "stages":
                return abs(x - y) * 0.8
            return abs(math.log2(x / y)) * (1.2 if knob.role == "swizzle" else 1) if x and y else float(x != y)

        return sum(map(apart, self.knobs))


def _rest_of_tile(launch: Launched, knob: Knob) -> int:
    """How many elements a tile has for each unit of this size, as when it has other axes too."""
    return 2 ** round(math.log2(max(launch.largest_access / knob.value, 1)))


def _near(knob: Knob) -> list[int]:
    if knob.role not in ("block", "step"):
        return [knob.value]
    return [n for n in (knob.value // 2, knob.value, 2 * knob.value) if n >= min(knob.value, 16)]


def _places(knobs: Sequence[Knob], count: int) -> dict[str, int]:
    """Which of a class's lists of sizes each tile takes. Those that the grid follows fill them from the front."""
    blocks, steps = ([knob.name for knob in knobs if knob.role == role] for role in ("block", "step"))
    if count == 1:  # the list is for a whole tile, so it suits one that has a single size, or the step along a row
        return {name: 0 for name in (steps or blocks) if len(steps or blocks) == 1}
    places = dict(zip(reversed(steps), reversed(range(count)), strict=False))
    return places | dict(zip(blocks[:_MOST_TILES], sorted({*range(count)} - {*places.values()}), strict=False))
