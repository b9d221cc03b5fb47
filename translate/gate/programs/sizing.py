"""Learns what each number of a setting does, by doubling it, and then picks sizes that are small and awkward."""

import math
import random
from collections.abc import Collection

from translate.gate.programs.building import Builder, Built
from translate.gate.programs.outline import Setting

_TILED = 8  # a size that grows in steps this large can be ragged
_SMALLEST_TILE = 32  # smaller ones may be too small for a matrix product


def _is_power_of_two(number: int) -> bool:
    return number & (number - 1) == 0


class Sizes:
    def __init__(self, builder: Builder, base: Built) -> None:
        self._builder, self._flow, self.base = builder, builder.flow, base
        self.units: dict[str, int] = {}  # of each size of the problem: how much of it one more block or trip takes
        self.knobs: list[str] = []  # sizes of tiles
        self.widths: list[str] = []  # sizes of tiles that are sizes of tensors too
        self.others: list[str] = []
        self._moved: dict[str, list[int]] = {}  # which of the outline's counts each size adds to
        self._grains: dict[str, int] = {}  # a ragged size has to be a multiple of this
        self._steps = base.accesses.steps
        numbers = [name for name, value in base.setting.items() if type(value) is int and value > 0]
        divisors = {each for name in numbers for each in self._flow.divisors(name)}
        for name in sorted(numbers, key=lambda name: name not in divisors):
            self._classify(name, name in divisors)

    def _classify(self, name: str, is_divisor: bool) -> None:
        flow, value = self._flow, self.base.setting[name]
        if name in flow.parameters and not flow.has_role(name, "size"):
            if flow.is_used_as(name, "tile"):
                return self.knobs.append(name)
            if not flow.has_role(name, "tile", "count"):
                return None if flow.has_role(name, "threads", "stages", "hint") else self.others.append(name)
        small, large = self.base, self._builder.build(self.base.setting | {name: 2 * value})
        if not large and value > 1 and (half := self._builder.build(self.base.setting | {name: value // 2})):
            small, large = half, self.base
        if not large:
            return self.knobs.append(name) if flow.is_used_as(name, "tile") else None
        before, after, value = small.outline, large.outline, small.setting[name]
        axes = {axis: size for axis, size in before.extents().items() if after.extents().get(axis, 0) > size}
        counts = [size / self._steps.get(axis, 1) for axis, size in axes.items()]
        pairs = enumerate(zip(before.counts, after.counts, strict=False))
        moved = [at for at, (old, new) in pairs if new > old > 0 and len(before.counts) == len(after.counts)]
        counts += [before.counts[at] for at in moved]
        spanned = [axis for axis, size in axes.items() if 1 < size == self._steps.get(axis)]
        if any(old != new for old, new in zip(before.tiles, after.tiles, strict=False)) or any(
            large.accesses.steps.get(axis, 0) > axes[axis] for axis in spanned
        ):
            (self.widths if axes else self.knobs).append(name)
        elif counts:
            unit, self._moved[name] = max(math.ceil(value / min(counts) - 0.01), 1), moved
            # One that makes no more work, such as the length of a table, may as well be long.
            self.units[name] = unit if moved or value <= _SMALLEST_TILE else max(unit, _SMALLEST_TILE)
        else:
            self.others.append(name)
            # Such as the number of heads that share a key, which would multiply every case's cost.
            if is_divisor and value > 2 and (fewer := self._builder.build(self.base.setting | {name: 2})):
                self.base = fewer
        return None

    def sized(self, changes: Setting, kind: str, dice: random.Random, budget: float) -> Built | None:
        """`kind` is ragged, aligned (ragged, by multiples of 16), exact or short. The changes stay as they are."""
        free = [name for name in self.units if name not in changes]
        tiles = {
            name: 1 if kind == "short" else dice.choice((2, 3, 3, 4) if self.units[name] > 1 else (2, 3))
            for name in free
        }
        changes, built, may_grow = dict(changes), None, kind != "short"
        for _ in range(8):
            sizes = self._whole(tiles, changes)
            if not (found := self._builder.build(self.base.setting | sizes | changes)):
                # A size may have a least value, or be tied to another.
                found = self._one_by_one(self._builder.build(self.base.setting | changes), sizes)
                if not found:
                    break
            built = found
            if built.outline.cost > budget:
                may_grow = False
                if not self._shrink(tiles, changes, built, budget, dice):
                    break
            elif not (may_grow and built.outline.cost < budget / 3 and self._spread(tiles, built)):
                break
        shortfall = {name: dice.random() / (2 if tiles[name] == 1 and kind != "short" else 1) for name in free}
        return built if not built or kind == "exact" else self._ragged(built, shortfall, kind)

    def _whole(self, tiles: dict[str, int], changes: Setting) -> Setting:
        """Sizes of so many units. What a size divides stays a multiple of it."""
        base, sizes = self.base.setting, {name: count * self.units[name] for name, count in tiles.items()}
        for name in (name for name in (*self.units, *self.widths) if name not in changes):
            for divisor in sorted(self._flow.divisors(name) & {*self.units, *self.others}):
                now = (base | sizes | changes)[divisor]
                if type(now) is not int or now < 1 or base[name] % base[divisor]:
                    continue
                if name in self.widths:
                    sizes[name] = base[name] // base[divisor] * now
                else:
                    sizes[name] = tiles[name] * math.lcm(self.units[name], now)
        return sizes

    def _one_by_one(self, built: Built | None, sizes: Setting) -> Built | None:
        for name in sorted(sizes, key=lambda name: sizes[name] / self.base.setting[name]) if built else ():
            assert built
            known = self.base.setting[name]
            larger = (
                n
                for n in (sizes[name], *(2**power for power in range(1, 13)))
                if sizes[name] <= n < known or n == sizes[name]
            )
            tries = (self._builder.build(built.setting | {name: n}) for n, _ in zip(larger, range(3), strict=False))
            built = next(filter(None, tries), built)
        return built

    def _spread(self, tiles: dict[str, int], built: Built) -> bool:
        """Adds units where the user's call has several blocks or trips, and this has one."""
        pairs = enumerate(zip(built.outline.counts, self.base.outline.counts, strict=False))
        lone = {at for at, (now, usual) in pairs if now == 1 < usual}
        names = [name for name in tiles if lone & {*self._moved[name]}]
        for name in sorted(names, key=lambda name: built.setting[name] / self.base.setting[name])[:2]:
            tiles[name] = 2 * tiles[name] + (tiles[name] > 2)
        return bool(names)

    def _shrink(
        self, tiles: dict[str, int], changes: Setting, built: Built, budget: float, dice: random.Random
    ) -> bool:
        """Takes units away, and then halves tiles. Returns whether anything could be done."""
        cost, has_shrunk = built.outline.cost, False
        while cost > budget and (most := max(tiles.values(), default=1)) > 1:
            if most == 2 and cost < 2 * budget:
                return has_shrunk
            names = [name for name, count in tiles.items() if count == most]
            name = dice.choice([each for each in names if most > 2 or self.units[each] < _TILED] or names)
            tiles[name], cost, has_shrunk = most - 1, cost * (most - 1) / most, True
        for name in () if has_shrunk else sorted(self.widths, key=lambda name: -built.setting[name]):
            half = {name: built.setting[name] // 2}
            if half[name] >= _SMALLEST_TILE and half[name] % 16 == 0 and self._builder.build(built.setting | half):
                changes |= half
                return True
        return has_shrunk

    def _ragged(self, built: Built, shortfall: dict[str, float], kind: str) -> Built:
        """Cuts each size short of its last unit, as far as the source's asserts allow."""

        def cut(name: str, grain: int) -> Setting:
            grain, unit = max(grain, 16 * (kind == "aligned" and self.units[name] > 16)), self.units[name]
            steps = (min(unit, built.setting[name]) - 1) // grain
            return {name: built.setting[name] - grain * math.ceil(steps * shortfall[name])}

        names = [name for name in shortfall if self.units[name] >= _TILED and not self._is_grouped(name)]
        wanted = {key: value for name in names for key, value in cut(name, self._grains.get(name, 1)).items()}
        if found := self._builder.build(built.setting | wanted):
            return found
        for name in names:
            for grain in (1, 8, 32, self.units[name]):
                if found := self._builder.build(built.setting | cut(name, grain)):
                    built, self._grains[name] = found, grain
                    break
        return built

    def _is_grouped(self, name: str) -> bool:
        return any(self.base.setting[each] > 1 for each in self._flow.divisors(name) & {*self.units, *self.others})

    def less_ragged(self, built: Built, name: str) -> Built | None:
        """For a source that is not defined where this size is ragged."""
        unit = self.units[name]
        return self._builder.build(built.setting | {name: -(-built.setting[name] // unit) * unit})

    def ragged_in(self, built: Built) -> list[str]:
        return [name for name, unit in self.units.items() if unit >= _TILED and built.setting[name] % unit]

    def other_tiles(self, dice: random.Random) -> list[Setting]:
        """One tile size halved or doubled, which tells apart those that are equal."""
        base = self.base.setting
        names = [name for name in self.knobs if _is_power_of_two(base[name])]
        return [
            {name: base[name] // 2 if base[name] > _SMALLEST_TILE else 2 * base[name]}
            for name in dice.sample(names, len(names))
        ]

    def other_widths(self, dice: random.Random) -> list[Setting]:
        """A tile that spans a whole axis, at a size that is no power of two, and then at one that is."""
        base, found = self.base.setting, list[Setting]()
        for name in dice.sample(self.widths, len(self.widths)):
            if base[name] >= _SMALLEST_TILE and base[name] in self.base.outline.extents().values():
                found += [{name: 3 * 2 ** (base[name].bit_length() - 3) if base[name] > _SMALLEST_TILE else 48}]
        return found + [{name: base[name] // 2} for name in self.widths if base[name] >= 2 * _SMALLEST_TILE]

    def grown(self, built: Built, elements: int, fixed: Collection[str] = ()) -> Built:
        """Doubles the sizes in turn, those with tiles more often, until the tensors hold so many elements."""
        tiled = [name for name, unit in self.units.items() if unit >= _TILED]
        for name in (name for _ in range(12) for name in (*tiled, *self.units) if name not in fixed):
            if built.outline.elements >= elements or built.outline.work > 3e7:
                break
            together = [name, *(each for each in (*self.units, *self.widths) if name in self._flow.divisors(each))]
            built = self._builder.build(built.setting | {each: 2 * built.setting[each] for each in together}) or built
        return built
