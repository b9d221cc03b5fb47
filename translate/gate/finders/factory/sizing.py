"""Learns what each number of a setting does, by doubling it, and then picks sizes that are small and awkward."""

import math
import random

from translate.gate.finders.factory.building import Builder, Built
from translate.gate.finders.factory.outline import Setting

_TILED = 8  # a size that grows in steps this large can be ragged
_SMALLEST_TILE = 32  # smaller ones may be too small for a matrix product


def _is_power_of_two(number: int) -> bool:
    return number & (number - 1) == 0


def shrunk_together(builder: Builder, built: Built, budget: float) -> Built:
    """Halves each size in turn, along with those that the factory's checks tie to it, until the cost is in budget."""
    names = [
        name for name, value in built.setting.items() if type(value) is int and builder.flow.has_role(name, "size")
    ]
    while names and built.outline.cost > budget:
        name = max(names, key=lambda each: built.setting[each])
        half = builder.build_near(built.setting | {name: built.setting[name] // 2}, kept=[name])
        if half and half.outline.cost < built.outline.cost:
            built = half
        else:
            names.remove(name)
    return built


class Sizes:
    def __init__(self, builder: Builder, base: Built) -> None:
        self._builder, self._flow, self.base = builder, builder.flow, base
        self.units: dict[str, int] = {}  # of each size of the problem: how much of it one more block or trip takes
        self.knobs: list[str] = []  # sizes of tiles
        self.widths: list[str] = []  # sizes of tiles that are sizes of tensors too
        self.others: list[str] = []  # numbers that size neither
        self._moved: dict[str, list[int]] = {}  # which of the outline's counts each size adds to
        self._grains: dict[str, int] = {}  # a ragged size has to be a multiple of this
        self._steps = base.accesses.steps
        numbers = [name for name, value in base.setting.items() if type(value) is int and value > 0]
        divisors = {each for name in numbers for each in self._flow.divisors(name)}
        for name in sorted(numbers, key=lambda name: name not in divisors):
            self._classify(name, name in divisors)

    def _classify(self, name: str, is_divisor: bool) -> None:
        """Puts a number among the units, the knobs, the widths or the others, or leaves it as it is."""
        flow = self._flow
        if name in flow.parameters and not flow.has_role(name, "size"):
            if flow.is_used_as(name, "tile"):
                self.knobs.append(name)
                return
            if not flow.has_role(name, "tile", "count"):
                if not flow.has_role(name, "threads", "stages", "hint"):
                    self.others.append(name)
                return
        value = self.base.setting[name]
        if double := self._builder.build(self.base.setting | {name: 2 * value}):
            self._classify_by_effect(name, self.base, double, is_divisor)
        elif value > 1 and (half := self._builder.build(self.base.setting | {name: value // 2})):
            self._classify_by_effect(name, half, self.base, is_divisor)
        elif flow.is_used_as(name, "tile"):
            self.knobs.append(name)

    def _classify_by_effect(self, name: str, small: Built, large: Built, is_divisor: bool) -> None:
        """`large` is `small` with the number doubled."""
        before, after = small.outline, large.outline
        value = small.setting[name]
        axes = {axis: size for axis, size in before.extents().items() if after.extents().get(axis, 0) > size}
        counts = [size / self._steps.get(axis, 1) for axis, size in axes.items()]
        pairs = enumerate(zip(before.counts, after.counts, strict=False))
        moved = [at for at, (old, new) in pairs if new > old > 0 and len(before.counts) == len(after.counts)]
        counts += [before.counts[at] for at in moved]
        spanned = [axis for axis, size in axes.items() if 1 < size == self._steps.get(axis)]
        changes_tiles = any(old != new for old, new in zip(before.tiles, after.tiles, strict=False))
        widens_accesses = any(large.accesses.steps.get(axis, 0) > axes[axis] for axis in spanned)
        if changes_tiles or widens_accesses:
            (self.widths if axes else self.knobs).append(name)
        elif counts:
            self._moved[name] = moved
            unit = max(math.ceil(value / min(counts) - 0.01), 1)
            # One that makes no more work, such as the length of a table, may as well be long.
            self.units[name] = unit if moved or value <= _SMALLEST_TILE else max(unit, _SMALLEST_TILE)
        else:
            self.others.append(name)
            # Such as the number of heads that share a key, which would multiply every case's cost.
            if is_divisor and value > 2 and (fewer := self._builder.build(self.base.setting | {name: 2})):
                self.base = fewer

    def sized(self, changes: Setting, kind: str, dice: random.Random, budget: float) -> Built | None:
        """`kind` is ragged, aligned (ragged, by multiples of 16), exact or short. The changes stay as they are."""
        free = [name for name in self.units if name not in changes]
        tiles = {
            name: 1 if kind == "short" else dice.choice((2, 3, 3, 4) if self.units[name] > 1 else (2, 3))
            for name in free
        }
        changes = dict(changes)
        built = None
        may_grow = kind != "short"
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
        base = self.base.setting
        sizes = {name: count * self.units[name] for name, count in tiles.items()}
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
        """Takes each of the sizes that the source accepts, or else one of the next two powers of two."""
        if not built:
            return None
        for name in sorted(sizes, key=lambda name: sizes[name] / self.base.setting[name]):
            wanted, known = sizes[name], self.base.setting[name]
            powers = (2**power for power in range(1, 13))
            candidates = [wanted, *(n for n in powers if wanted <= n < known or n == wanted)]
            for size in candidates[:3]:
                if found := self._builder.build(built.setting | {name: size}):
                    built = found
                    break
        return built

    def _spread(self, tiles: dict[str, int], built: Built) -> bool:
        """Adds units where the user's call has several blocks or trips, and this has one."""
        pairs = enumerate(zip(built.outline.counts, self.base.outline.counts, strict=False))
        lone = {at for at, (now, usual) in pairs if now == 1 < usual}
        names = [name for name in tiles if lone & {*self._moved[name]}]
        for name in sorted(names, key=lambda name: built.setting[name] / self.base.setting[name])[:2]:
            tiles[name] = 2 * tiles[name] + 1 if tiles[name] > 2 else 2 * tiles[name]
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
            tiles[name] = most - 1
            cost = cost * (most - 1) / most
            has_shrunk = True
        if has_shrunk:
            return True
        for name in sorted(self.widths, key=lambda name: -built.setting[name]):
            half = {name: built.setting[name] // 2}
            if half[name] >= _SMALLEST_TILE and half[name] % 16 == 0 and self._builder.build(built.setting | half):
                changes |= half
                return True
        return False

    def _ragged(self, built: Built, shortfall: dict[str, float], kind: str) -> Built:
        """Cuts each size short of its last unit, as far as the source's asserts allow."""

        def cut(name: str, grain: int) -> Setting:
            unit = self.units[name]
            if kind == "aligned" and unit > 16:
                grain = max(grain, 16)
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
        base = self.base.setting
        found: list[Setting] = []
        for name in dice.sample(self.widths, len(self.widths)):
            if base[name] >= _SMALLEST_TILE and base[name] in self.base.outline.extents().values():
                found += [{name: 3 * 2 ** (base[name].bit_length() - 3) if base[name] > _SMALLEST_TILE else 48}]
        return found + [{name: base[name] // 2} for name in self.widths if base[name] >= 2 * _SMALLEST_TILE]

    def grown(self, built: Built, elements: int) -> Built:
        """Doubles the sizes in turn, those with tiles more often, until the tensors hold so many elements."""
        tiled = [name for name, unit in self.units.items() if unit >= _TILED]
        for name in [*tiled, *self.units] * 12:
            if built.outline.elements >= elements or built.outline.work > 3e7:
                break
            together = [name, *(each for each in (*self.units, *self.widths) if name in self._flow.divisors(each))]
            built = self._builder.build(built.setting | {each: 2 * built.setting[each] for each in together}) or built
        return built
