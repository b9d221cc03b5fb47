"""Classifies a kernel, and lists the settings to try on it, the likeliest first."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from translate.core.resources import rules
from translate.gate.observation import Launched
from translate.gate.toolkits import warp_size

Settings = dict[str, int]
_MOST_TILES = 4


@dataclass(frozen=True)
class Knob:
    """One setting of a kernel."""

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
    if counts["product"]:
        return "matmul"
    return "reduction" if counts["reduces"] else "elementwise"


class Space:
    def __init__(self, launch: Launched, arch: str, knobs: Sequence[Knob]) -> None:
        table = _table_for(launch, arch)
        places = _places(knobs, len(table["tiles"]))

        def from_row(row: dict[str, Any], knob: Knob, default: Any) -> Any:
            """A row's entry in the knob's own units: a list in the table itself, a number in its likely rows."""
            if knob.name in places:
                rest = _rest_of_tile(launch, knob) if len(table["tiles"]) == 1 else 1
                return _converted(row["tiles"][places[knob.name]], lambda n: max(n // rest, 1))
            if knob.role == "threads" and "warps" in row:
                return _converted(row["warps"], lambda n: warp_size(arch) * n)
            return row.get(knob.role, default)

        self._values = {knob.name: sorted({*from_row(table, knob, []), *_near(knob)}) for knob in knobs}
        # A hint that this class has no values for stays out of the written file.
        self.knobs = knobs = [knob for knob in knobs if len(self._values[knob.name]) > 1]
        self._values = {knob.name: self._values[knob.name] for knob in knobs}
        self.fixed = {knob.name: knob.value for knob in knobs}
        self.likely = [{knob.name: from_row(row, knob, knob.value) for knob in knobs} for row in table["likely"]]
        self.likely.append(self.fixed)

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
            if not (x and y):  # 0 leaves a hint to the compiler
                return float(x != y)
            return abs(math.log2(x / y)) * (1.2 if knob.role == "swizzle" else 1)

        return sum(map(apart, self.knobs))


def _table_for(launch: Launched, arch: str) -> dict[str, Any]:
    """The rules' values for this class of kernel. A persistent kernel with a product takes a matmul's."""
    tuning, kind = rules("tuning"), classify(launch)
    if kind == "persistent" and any(re.fullmatch(tuning["traits"]["product"], op) for op in launch.ops):
        kind = "matmul"
    own: Any = next((rows for pattern, rows in tuning["architectures"].items() if re.fullmatch(pattern, arch)), {})
    return {**tuning["classes"][kind], **own.get(kind, {})}


def _converted(entry: int | list[int], convert: Callable[[int], int]) -> int | list[int]:
    return convert(entry) if isinstance(entry, int) else [convert(n) for n in entry]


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
