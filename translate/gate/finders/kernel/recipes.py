"""Chooses a launch's constants, scalars and dtypes, and changes them when the source objects."""

import itertools
import random
import re
from dataclasses import dataclass, field, replace
from typing import Any

from translate.core.facts import KernelFacts, ParameterFacts
from translate.gate.case import DTypeInput


@dataclass(frozen=True)
class LaunchPattern:
    """What one case is meant to try."""

    dtype: str  # of the arrays that hold data; `mixed` picks for each
    layout: str  # packed, aligned, spaced, odd, strided or huge
    values: str  # normal, ties, negative, positive, offset or special
    sizes: str  # ragged, exact, short, tiny or large
    small_numbers: bool = False  # then integers often equal each other or an array's values, and products stay small


PATTERNS = [
    LaunchPattern("float32", "packed", "normal", "ragged"),
    LaunchPattern("float16", "aligned", "normal", "ragged"),
    LaunchPattern("bfloat16", "odd", "normal", "short"),
    LaunchPattern("float32", "strided", "negative", "ragged"),
    LaunchPattern("float16", "packed", "normal", "exact"),
    LaunchPattern("float32", "aligned", "ties", "short"),
    LaunchPattern("float16", "odd", "positive", "tiny"),
    LaunchPattern("float32", "huge", "normal", "ragged"),
    LaunchPattern("float32", "odd", "special", "ragged"),
    LaunchPattern("mixed", "aligned", "normal", "large"),
    LaunchPattern("float32", "packed", "offset", "short"),
    LaunchPattern("int32", "strided", "normal", "ragged"),
    LaunchPattern("float64", "aligned", "normal", "short"),
    LaunchPattern("mixed", "strided", "positive", "short"),
    LaunchPattern("float32", "odd", "normal", "large"),
    LaunchPattern("float16", "spaced", "normal", "short"),
    LaunchPattern("float32", "huge", "normal", "short"),
    LaunchPattern("bfloat16", "aligned", "offset", "ragged"),
    LaunchPattern("float32", "spaced", "positive", "short"),
    LaunchPattern("mixed", "packed", "normal", "short"),
]
INTEGER_FILLS = ("small", "sorted", "signed", "distinct", "lengths")
_FLOATS = ("float32", "float16", "bfloat16")
_ALL_DTYPES = (*_FLOATS, "int32", "int64", "bool", "uint8", "int8", "uint32", "float8_e4m3fn")
_COUNTS = (1, 2, 2, 3, 3, 4)
_EXTENTS = (5, 7, 19, 24, 37, 45, 48, 70)
_PITCHES = (64, 96, 160, 256, 1024, 4096)


@dataclass
class Recipe:
    pattern: LaunchPattern
    values: dict[str, Any] = field(default_factory=dict)  # for an array: its dtype's name, or None to pass None
    ranks: dict[str, int] = field(default_factory=dict)
    fills: dict[str, str] = field(default_factory=dict)  # how an array of integers is filled
    swaps: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # a value in an array, and what replaces it
    signals: dict[str, int] = field(default_factory=dict)  # the one value that fills an array of locks or flags
    contended: tuple[str, ...] = ()  # as in a case

    def copy(self) -> "Recipe":
        tables = ("values", "ranks", "fills", "swaps", "signals")
        return replace(self, **{name: getattr(self, name).copy() for name in tables})


def is_array(parameter: ParameterFacts) -> bool:
    return parameter.kind in ("array", "list")


def is_switch(parameter: ParameterFacts) -> bool:
    is_compared = parameter.kind == "constant" and bool(parameter.landmarks or parameter.words)
    return parameter.optional or parameter.number == "bool" or is_compared


def is_run(parameter: ParameterFacts) -> bool:
    """Whether a block-scaled product's size is likely the number of values that share a scale."""
    return parameter.divisor and not parameter.is_tile_side


def by_host_names(facts: KernelFacts, values: dict[str, Any]) -> dict[str, Any]:
    """Adds the names under which the source reads its captured parameters."""
    return values | {p.captured: values[p.name] for p in facts.parameters if p.captured and p.name in values}


def parameters_behind(facts: KernelFacts, line: int) -> set[str]:
    """The parameters that the statement on a line depends on. It may have begun on an earlier line."""
    start = max((each for each in facts.lines if each <= line), default=0)
    return set(facts.lines.get(start, ()))


class RecipeMaker:
    """Remembers which changes made a recipe work, and which combinations of switches have been tried."""

    patterns = PATTERNS
    integer_fills: tuple[str, ...] = INTEGER_FILLS

    def __init__(self, facts: KernelFacts, generator: random.Random) -> None:
        self.facts, self.random = facts, generator
        self._lessons: dict[tuple[str, str], Any] = {}  # by parameter, and for an array by the pattern's dtype
        self._were_single: set[str] = set()  # the tile sizes that a mended recipe has had at 1
        self._last: Recipe | None = None
        self._seen: set[Any] = set()

    def pattern(self, number: int) -> LaunchPattern:
        if number < len(self.patterns):
            return self.patterns[number]
        layout = self.random.choice(("aligned", "aligned", "odd", "strided", "packed"))
        values = self.random.choice(("normal", "normal", "ties", "positive"))
        values = "ties" if number % 4 == 1 else values  # whole numbers, which a small integer can equal
        sizes = ("ragged", "short", "exact", "large")
        return LaunchPattern(self.random.choice(_FLOATS), layout, values, self.random.choice(sizes), number % 2 == 1)

    def recipe(self, pattern: LaunchPattern) -> Recipe:
        """Of a few random ones, that with most combinations of switches that are new."""
        return max(
            (self._random_recipe(pattern) for _ in range(8)),
            key=lambda each: len(self._combinations(each) - self._seen),
        )

    def worked(self, first: Recipe, final: Recipe) -> None:
        self._seen |= self._combinations(final)
        self._last = final
        changed = [
            p for p in self.facts.parameters if first.values[p.name] != final.values[p.name] and not is_switch(p)
        ]
        if any(parameter.tile_size for parameter in changed):  # they may have to suit each other
            changed += [parameter for parameter in self.facts.parameters if parameter.tile_size]
        # A tile of one element has no edge to test, so it is kept only once it has been needed again.
        single = {p.name for p in changed if p.tile_size and final.values[p.name] == 1}
        changed = [p for p in changed if p.name not in single - self._were_single]
        self._were_single |= single
        self._lessons |= {self._key(parameter, final.pattern): final.values[parameter.name] for parameter in changed}

    def _key(self, parameter: ParameterFacts, pattern: LaunchPattern) -> tuple[str, str]:
        return parameter.name, pattern.dtype if is_array(parameter) else ""

    def _combinations(self, recipe: Recipe) -> set[Any]:
        settings = [(p.name, _side_of(recipe.values[p.name], p)) for p in self.facts.parameters if is_switch(p)]
        is_aligned = recipe.pattern.layout == "aligned" or recipe.pattern.sizes == "exact"
        return {(is_aligned, *each) for count in (1, 2) for each in itertools.combinations(settings, count)}

    def _random_recipe(self, pattern: LaunchPattern) -> Recipe:
        recipe = Recipe(pattern)
        uses_lessons = self.random.random() < 0.8
        for parameter in sorted(self.facts.parameters, key=lambda each: not each.tile_size):
            key = self._key(parameter, pattern)
            recipe.values[parameter.name] = (
                self._lessons[key] if key in self._lessons and uses_lessons else self._value(parameter, recipe)
            )
            if is_array(parameter):
                recipe.ranks[parameter.name] = self.random.choice(
                    parameter.ranks or [max(parameter.measured, default=0) + 1]
                )
                known = self._last and self.random.random() < 0.4 and self._last.fills[parameter.name]
                recipe.fills[parameter.name] = known or self.random.choice(self.integer_fills)
            if parameter.signal:  # any other value in a lock would let two blocks in
                recipe.signals[parameter.name] = self._last.signals[parameter.name] if self._last else 0
        return recipe

    def another_value(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        """Like any other, or else close to what the kernel may compare it with: a literal, or another argument."""
        if type(recipe.values[parameter.name]) is not int or parameter.number == "bool" or self.random.random() < 0.4:
            return self._value(parameter, recipe)
        others = [value * n for value in recipe.values.values() if type(value) is int and value > 0 for n in (1, 1, 2)]
        marks = [int(mark) + step for mark in parameter.landmarks if abs(mark) < 2**20 for step in (0, 0, 1, 2)]
        choices = [*(marks if marks and self.random.random() < 0.6 else others), 1]
        return self.random.choice(
            [each for each in choices if not parameter.tile_size or (0 <= each <= 256 and each.bit_count() <= 1)]
        )

    def _value(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        if parameter.optional and self.random.random() < 0.4:
            return None
        if is_array(parameter):
            return self._dtype(parameter, recipe.pattern)
        if parameter.length:
            return tuple(self._number(parameter, recipe) for _ in range(max(parameter.length, 1)))
        return self._number(parameter, recipe)

    def _dtype(self, parameter: ParameterFacts, pattern: LaunchPattern) -> str:
        if parameter.scaled:
            return self._scaled_dtype(parameter, pattern)
        listed = [name for name in parameter.dtypes if name != "tfloat32"]
        narrow = [name for name in listed if name not in (*_FLOATS, "int32")]
        if narrow and self.random.random() < 0.6:
            return self.random.choice(narrow)
        if parameter.integer:
            return "int64" if pattern.dtype == "bfloat16" else "int32"
        if pattern.dtype == "mixed":
            return "float16" if parameter.dot_operand else self.random.choice(("float16", "float32"))
        return (
            "float32"
            if listed == ["float32"] and not parameter.dot_operand and pattern.dtype in _FLOATS
            else pattern.dtype
        )

    def _scaled_dtype(self, parameter: ParameterFacts, pattern: LaunchPattern) -> str:
        """Both operands have one dtype, and so have their scales. Only 4-bit floats take scales of float8_e4m3fn."""
        if parameter.scaled == "values":
            return "float8_e5m2" if pattern.dtype == "bfloat16" else "float8_e4m3fn"
        if parameter.scaled == "packed":
            return "uint8"
        has_nibbles = any(each.scaled == "packed" for each in self.facts.parameters)
        return "float8_e4m3fn" if has_nibbles and pattern.dtype == "float16" else "float8_e8m0fnu"

    def _number(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        pick, chance = self.random.choice, self.random.random()
        if parameter.number == "bool":
            return chance < 0.5
        if parameter.words and parameter.captured:
            is_member = parameter.words[0].startswith("PaddingMode.")
            return pick([*parameter.words, "PaddingMode.UNDETERMINED" if is_member else "other"])
        if parameter.number == "dtype":
            return DTypeInput(recipe.pattern.dtype if recipe.pattern.dtype in _FLOATS else "float32")
        near = [mark + step for mark in parameter.landmarks for step in (0, 0, 1, -1) if abs(mark) < 2**20]
        if parameter.number == "float" or (parameter.number == "any" and not parameter.integer):
            return float(pick(near)) if near and chance < 0.5 else pick((0.3, 0.07, 1.7, 0.011))
        if parameter.tile_size and self.facts.has_scaled_dot:
            return pick((32, 32, 16) if is_run(parameter) else (128, 128, 128, 64))  # as the instructions take them
        if parameter.tile_size:
            sizes = (16, 32, 16, 32, 8) if self.facts.has_dot else (4, 8, 16, 32)
            marks = [int(mark) * n for mark in parameter.landmarks if 0 <= mark <= 256 for n in (1, 2)]
            marks = [mark for mark in marks if mark.bit_count() <= 1]
            return pick(marks) if marks and chance < 0.4 else pick(sizes)
        return self._integer(parameter, recipe, near, chance)

    def _integer(self, parameter: ParameterFacts, recipe: Recipe, near: list[float], chance: float) -> int:
        """One that sizes no tile. `near` are values at or beside those that the kernel compares it with."""
        pick = self.random.choice
        lowest = 1 if parameter.divisor and 0 not in parameter.landmarks else 0
        if near and chance < 0.7:
            value = int(pick(near))
            may_be_negative = parameter.kind == "scalar" or min(parameter.landmarks) < 0
            return value if may_be_negative else max(value, lowest)
        if recipe.pattern.small_numbers and self.random.random() < 0.6:
            return max(pick((0, 1, 1, 2, 3)), lowest)
        if parameter.kind == "scalar" and recipe.pattern.values in ("negative", "ties") and chance > 0.6:
            return -pick((*_COUNTS, 5, 7))
        tiles = [
            recipe.values[p.name]
            for p in self.facts.parameters
            if p.tile_size and type(recipe.values.get(p.name)) is int
        ]
        if tiles and (recipe.pattern.sizes == "exact" or chance > 0.9) and not (parameter.divisor and chance < 0.7):
            return max(pick(tiles) * pick((1, 1, 2, 3)), 1)
        if recipe.pattern.sizes == "tiny":
            return 1
        return pick(_COUNTS if self.random.random() < (0.85 if parameter.divisor else 0.2) else _EXTENTS)

    def mend(self, recipe: Recipe, line: int, message: str, kind: str) -> Recipe:
        """Changes something that the objecting line depends on."""
        if kind == "waits" and recipe.signals:
            return self.with_other_signal(recipe)
        suspects = self._suspects(recipe, line, message, kind)
        result = recipe.copy()
        for parameter in self.random.sample(suspects, min(len(suspects), self.random.choice((1, 1, 2)))):
            if is_array(parameter):
                self._change_array(result, parameter, message, kind)
            else:
                result.values[parameter.name] = self._changed_number(result, parameter, kind)
        return result

    def with_other_signal(self, recipe: Recipe) -> Recipe:
        """Changes one array of locks or flags, to or past a number that the kernel may wait for."""
        parameter = self.random.choice([each for each in self.facts.parameters if each.signal])
        numbers = [int(mark) for mark in parameter.landmarks if abs(mark) < 2**20]
        numbers = numbers or [value for value in recipe.values.values() if type(value) is int]
        choices = [0, 1, *numbers, *numbers, *(number + 1 for number in numbers)]
        result = recipe.copy()
        result.signals[parameter.name] = self.random.choice([n for n in choices if n != recipe.signals[parameter.name]])
        return result

    def _suspects(self, recipe: Recipe, line: int, message: str, kind: str) -> list[ParameterFacts]:
        names = parameters_behind(self.facts, line)
        is_about_types = kind == "rejected" and bool(re.search(r"dtype|type|cast|promot", message, re.IGNORECASE))
        suspects = [p for p in self.facts.parameters if p.name in names and self.random.random() < 0.9]
        if kind == "rejected" and self.random.random() < 0.7:
            suspects = [p for p in suspects if is_array(p) == is_about_types] or suspects
        elif kind != "rejected":
            suspects = [p for p in suspects if not is_array(p) or p.integer]
        quoted = {int(number) for number in re.findall(r"(?<![\w#.])-?\d+\b", message)} if kind == "rejected" else ()
        named = [
            p for p in self.facts.parameters if type(recipe.values[p.name]) is int and recipe.values[p.name] in quoted
        ]
        if named and not is_about_types and self.random.random() < 0.5:  # the line's own text may not show them
            suspects = [p for p in named if p.name in names] or named
        return suspects or [p for p in self.facts.parameters if kind == "rejected" or not is_array(p) or p.integer]

    def _change_array(self, recipe: Recipe, parameter: ParameterFacts, message: str, kind: str) -> None:
        """Changes its values after a fault, and its rank or its dtype after the compiler's objection."""
        name, pick = parameter.name, self.random.choice
        if kind != "rejected":
            recipe.fills[name] = pick(self.integer_fills)
        elif re.search(r"\brank|index|dimensional|\baxis", message, re.IGNORECASE) and self.random.random() < 0.7:
            ranks = parameter.ranks if len(parameter.ranks) > 1 else (*parameter.ranks * 4, 1, 2, 3, 4)
            recipe.ranks[name] = pick(ranks)
        else:
            mentioned = [
                each for each in _ALL_DTYPES if re.search(rf"\b{each}_?\b", message) and each != recipe.values[name]
            ]
            choices = mentioned if mentioned and self.random.random() < 0.8 else _ALL_DTYPES[:-1]
            floats = [each for each in choices if each in _FLOATS and not parameter.integer]
            recipe.values[name] = pick(floats if floats and self.random.random() < 0.7 else choices)

    def _changed_number(self, recipe: Recipe, parameter: ParameterFacts, kind: str) -> Any:
        pick = self.random.choice
        if type(recipe.values[parameter.name]) is not int or self.random.random() < 0.35:
            return self._value(parameter, recipe)
        if parameter.tile_size:
            return pick((1, 2, 4, 8, 16, 32, 64, 128))
        if kind == "rejected":
            return pick((*_COUNTS, 8, 16, 32, 64))
        if kind == "race":  # blocks that overlap want a larger pitch, or less to cover
            return pick((*_PITCHES, *_COUNTS))
        return pick((*_COUNTS, *_EXTENTS, 1 if parameter.divisor else 0))


def _side_of(value: Any, parameter: ParameterFacts) -> Any:
    """Whether a value is below, at or above each number that it meets; or else its word, or whether it is None."""
    if not isinstance(value, int | float):
        return value if isinstance(value, str) and parameter.words else value is None
    return tuple((value > mark) - (value < mark) for mark in parameter.landmarks or [0])
