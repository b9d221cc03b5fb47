"""Chooses the numbers, dtypes and tables of a launch by how the kernel uses them."""

import math
import re
from dataclasses import replace
from typing import Any

from translate.core.facts import ParameterFacts
from translate.gate.case import DTypeInput, is_float
from translate.gate.finders.kernel.recipes import LaunchPattern, Recipe, RecipeMaker, is_array, is_switch
from translate.gate.finders.pointer.tables import INTEGER_FILLS

# Each costs a compilation on both sides, so every one differs from the others in several ways.
PATTERNS = [
    LaunchPattern("float32", "odd", "normal", "ragged"),
    LaunchPattern("float16", "aligned", "normal", "ragged"),
    LaunchPattern("float32", "strided", "normal", "large"),
    LaunchPattern("bfloat16", "packed", "normal", "exact"),
    LaunchPattern("float32", "huge", "ties", "ragged"),
    LaunchPattern("float32", "packed", "special", "short"),
]
_FLOATS = ("float32", "float16", "bfloat16")
_ALL_DTYPES = (*_FLOATS, "float64", "float8_e4m3fn", "float8_e5m2", "bool", "int8", "uint8", "int16", "int32", "int64")
_ALIGNED = 16
_UNROLLED_TILE = 4  # for a size whose every element gets code of its own
_FILLS = {
    "starts": ("starts", "starts", "starts", "starts", "short starts"),
    "pairs": ("pairs", "pairs", "pairs", "single pairs"),
    "lengths": ("lengths", "lengths", "lengths", "whole tiles", "few"),
    "indices": ("indices", "spaced", "places"),
    "bytes": ("bytes",),
    "exponents": ("exponents",),
    "": ("wide", "bits"),
}
_TRITON_WORDS = {"fp": "float", "bf": "bfloat", "i": "int", "u": "uint", "ui": "uint"}


class PointerRecipeMaker(RecipeMaker):
    """A stride's value is `...` until the fitter gives it one."""

    patterns = PATTERNS
    integer_fills = INTEGER_FILLS
    needs_alignment = False

    def pattern(self, number: int) -> LaunchPattern:
        """The dtypes that the kernel names take turns, after the usual ones."""
        pattern = super().pattern(number)
        if not self.facts.has_float_math and pattern.values != "special" and number % 3 != 1:
            pattern = replace(pattern, dtype="int64" if number % 3 else "int32")
        turn = number - len(self.patterns)
        named = sorted({dtype for each in self.facts.parameters for dtype in each.dtypes} - {*_FLOATS, "tfloat32"})
        if named and turn >= 0 and turn % 2 == 0:
            pattern = replace(pattern, dtype=named[turn // 2 % len(named)])
        return replace(pattern, layout="aligned") if self.needs_alignment else pattern

    def worked(self, first: Recipe, final: Recipe) -> None:
        """A size that had to change suits only the tiles that it had."""
        sizes = {p.name: first.values[p.name] for p in self.facts.parameters if p.tiles and not is_array(p)}
        super().worked(first, replace(final, values=final.values | sizes))
        self._last = final
        self._lessons |= {(name, "fill"): fill for name, fill in final.fills.items() if fill != first.fills[name]}

    def like_last(self, wanted: Recipe) -> Recipe | None:
        """The numbers that last worked, with as much of a recipe's pattern as may do them no harm."""
        if not self._last:
            return None
        recipe = self._last.copy()
        recipe.pattern = replace(wanted.pattern, dtype=recipe.pattern.dtype)
        for each in self.facts.parameters:
            if each.number == "bool" or (each.optional and None in (wanted.values[each.name],)):
                recipe.values[each.name] = wanted.values[each.name]
            elif each.kind == "scalar" and each.tiles and type(recipe.values[each.name]) is int:
                recipe.values[each.name] = self._size(each, recipe)
        return recipe

    def _random_recipe(self, pattern: LaunchPattern) -> Recipe:
        recipe = super()._random_recipe(pattern)
        for each in filter(is_array, self.facts.parameters):
            learned = self._lessons.get((each.name, "fill")) if self.random.random() < 0.8 else None
            recipe.fills[each.name] = learned or self.random.choice(_FILLS[each.holds])
            marks = [int(mark) for mark in each.landmarks if each.integer and abs(mark) < 2**31]
            if (
                marks and each.holds not in ("starts", "lengths") and self.random.random() < 0.4
            ):  # it may skip such entries
                mark = self.random.choice(marks)
                recipe.swaps[each.name] = self.some_entries(each), mark - (mark == 0 and self.random.random() < 0.7)
        return recipe

    @staticmethod
    def fills_for(table: ParameterFacts) -> list[str]:
        """Each of those that suit its use."""
        return sorted(set(_FILLS[table.holds]))

    def some_entries(self, table: ParameterFacts) -> slice:
        if table.holds == "pairs":
            return slice(self.random.choice((2, 2, 0)), None, 6)
        return slice(self.random.choice((0, 1, 1, 2)), None, self.random.choice((3, 3, 4, 1)))

    def with_other_switches(self, start: Recipe) -> Recipe:
        """Of a few random settings, that with most pairs of values that are new."""

        def other() -> Recipe:
            recipe = start.copy()
            for each in filter(is_switch, self.facts.parameters):
                is_plain = not (each.tile_size or each.tiles or each.divisor or each.is_stride)
                if is_plain and (not is_array(each) or start.values[each.name] is None or self.random.random() < 0.3):
                    recipe.values[each.name] = self._value(each, recipe)
            return recipe

        best = max((other() for _ in range(6)), key=lambda each: len(self._combinations(each) - self._seen))
        self._seen |= self._combinations(best)
        return best

    def vary_for(self, array: ParameterFacts, recipe: Recipe) -> None:
        """Changes what may keep an array's values from mattering."""
        pick = self.random.choice
        numbers = [each for each in self.facts.parameters if type(recipe.values[each.name]) in (int, float, bool)]
        if self.random.random() < 0.5:
            beside = {name for names in self.facts.lines.values() if array.name in names for name in names}
            free = (each for each in numbers if not (each.tile_size or each.tiles or each.divisor or each.is_stride))
            own = [recipe.values[each.name] for each in free if each.name in beside] * 3
            own += [math.nan, math.inf, -math.inf] if is_float(recipe.values[array.name]) else []
            recipe.swaps[array.name] = self.some_entries(array), pick([*array.landmarks * 2, *own, 0, -1])
            return
        for each in self.facts.parameters:
            if is_array(each) and each.integer and self.random.random() < 0.4:
                recipe.fills[each.name] = pick(INTEGER_FILLS if each.holds != "lengths" else ("long",))
                recipe.swaps.pop(each.name, None)
            elif each in numbers and not each.tile_size and self.random.random() < 0.3:
                is_count = type(recipe.values[each.name]) is int and not each.divisor and self.random.random() < 0.5
                recipe.values[each.name] = pick((0, 1)) if is_count else self.another_value(each, recipe)
        recipe.pattern = replace(
            recipe.pattern, sizes=pick(("large", "long")), values=pick(("normal", "small", "positive"))
        )
        self.resize(recipe)

    def resize(self, recipe: Recipe) -> None:
        """Gives it the sizes that its pattern asks for."""
        for each in self.facts.parameters:
            if each.tiles and not each.tile_size and type(recipe.values[each.name]) is int:
                recipe.values[each.name] = self._size(each, recipe)

    def unusual_dtype(self, parameter: ParameterFacts) -> str:
        named = [each for each in parameter.dtypes if each != "tfloat32"]
        return self.random.choice(named if named and self.random.random() < 0.7 else _ALL_DTYPES)

    @staticmethod
    def as_value(parameter: ParameterFacts, dtype: str) -> Any:
        return dtype if is_array(parameter) else DTypeInput(dtype)

    def _key(self, parameter: ParameterFacts, pattern: LaunchPattern) -> tuple[str, str]:
        return super()._key(parameter, replace(pattern, dtype="float32") if parameter.integer else pattern)

    def _value(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        if parameter.is_stride and not parameter.optional:
            return ...
        value = super()._value(parameter, recipe)
        has_edge = parameter.is_padded and not parameter.is_tile_side and recipe.pattern.sizes != "exact"
        return value - value // 4 if has_edge and type(value) is int and value.bit_count() == 1 else value

    def another_value(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        if parameter.is_stride:
            return self.random.choice((..., *(int(mark) for mark in parameter.landmarks if 0 <= mark <= 64)))
        value = super().another_value(parameter, recipe)
        is_nonsense = type(value) is int and value < 1 and (parameter.tile_size or parameter.tiles)
        return recipe.values[parameter.name] if is_nonsense and 0 not in parameter.landmarks else value

    def _dtype(self, parameter: ParameterFacts, pattern: LaunchPattern) -> str:
        if parameter.holds in ("bytes", "exponents"):
            return "uint8"
        if pattern.dtype in parameter.dtypes and (not parameter.integer or "int" in pattern.dtype):
            return pattern.dtype
        if parameter.integer:
            return "int64" if pattern.dtype == "bfloat16" and parameter.holds else "int32"
        if parameter.scaled:
            return self._scaled_dtype(parameter, pattern)
        learned = self._lessons.get((parameter.name, "float32"))
        if learned and learned not in _FLOATS:
            return str(learned)
        suits_any = pattern.dtype in (*_FLOATS, "float64") or parameter.dot_operand or not self.facts.has_float_math
        return pattern.dtype if suits_any else "float32"

    def _number(self, parameter: ParameterFacts, recipe: Recipe) -> Any:
        pick = self.random.choice
        if parameter.words:
            return pick([*parameter.words, *parameter.words, "other"])
        if parameter.number == "dtype" and parameter.dtypes and self.random.random() < 0.5:
            return DTypeInput(pick(parameter.dtypes))
        is_unread = not any(parameter.name in names for names in self.facts.lines.values())
        if is_unread and (parameter.kind, parameter.number) == ("constant", "any") and not parameter.integer:
            return 1  # a hint to the compiler may read it, as a flag or as a count
        cases = [mark for mark in parameter.landmarks if type(mark) is int]
        is_mode = parameter.kind == "constant" and not (parameter.tile_size or parameter.tiles or parameter.divisor)
        if is_mode and parameter.number != "bool" and len(cases) > 1 and self.random.random() < 0.8:
            return pick(cases)
        if parameter.number == "any" and not (parameter.integer or self.facts.has_float_math):
            return pick([*cases, -1, 0, 2, 3])
        if parameter.clamps and not parameter.integer and parameter.number in ("any", "float"):
            return pick((1.7, 6.0, 30.0) if parameter.clamps == "above" else (-1.3, -6.0, 0.011))
        if not parameter.tile_size or parameter.number == "bool" or self.facts.has_scaled_dot:
            return super()._number(parameter, recipe)
        if parameter.divisor and not parameter.is_tile_side and self.random.random() < 0.6:  # it splits another
            return pick((1, 2, 2, 4))
        sides = [recipe.values[p.name] for p in self.facts.parameters if p.tile_size and p.name in recipe.values]
        if sides and any(each.block for each in self.facts.parameters):  # many of them have to be equal
            return sides[0]
        marks = [int(mark) * n for mark in parameter.landmarks if 0 < mark <= 32 for n in (1, 2)]
        if (marks := [mark for mark in marks if mark.bit_count() == 1]) and self.random.random() < 0.3:
            return pick(marks)
        if recipe.pattern.layout == "aligned" and recipe.pattern.sizes != "exact":  # rows of 16 must have edges too
            return pick((32, 32, 32, 16))
        return pick((16, 16, 16, 32) if self.facts.has_dot else (4, 8, 8, 16, 16))

    def _integer(self, parameter: ParameterFacts, recipe: Recipe, near: list[float], chance: float) -> int:
        pick, is_size = self.random.choice, bool(parameter.tiles)
        near = [each for each in near if each <= 64]  # a branch that needs more is pursued
        if near and chance < (0.15 if is_size or parameter.divisor else 0.5):
            return max(int(pick(near)), 1 if is_size or parameter.divisor else min(int(min(near)), 0))
        if is_size:
            return self._size(parameter, recipe)
        if recipe.pattern.small_numbers and not parameter.divisor and self.random.random() < 0.4:
            return pick((0, 1, 1))
        is_free = not (parameter.is_factor or parameter.is_offset or parameter.is_limit) and parameter.kind == "scalar"
        if is_free and recipe.pattern.values == "ties" and self.random.random() < 0.6:
            return pick((-2, -3))
        if parameter.is_offset:
            return pick((0, 1, 2, 3)) * (_ALIGNED if self.needs_alignment else 1)
        if parameter.is_limit:
            return pick((2, 3, 7, 30, 40))
        return pick((2, 2, 2, 3, 3, 1, 4))

    @staticmethod
    def tile_of(parameter: ParameterFacts, recipe: Recipe) -> int:
        """The longest of the tiles that run along it."""
        sizes = [recipe.values.get(each) if isinstance(each, str) else each for each in parameter.tiles]
        return max((size for size in sizes if type(size) is int and size > 0), default=3)

    def _size(self, parameter: ParameterFacts, recipe: Recipe) -> int:
        """One that masks compare with, in terms of the tiles that run along it."""
        tile = min(self.tile_of(parameter, recipe), _UNROLLED_TILE if parameter.unrolls else 512)
        kind, generator = recipe.pattern.sizes, self.random
        whole = {"short": 0, "tiny": 0, "large": generator.choice((1, 2)), "long": 3}.get(
            kind, 1
        ) * parameter.spans_tiles
        if kind == "exact":
            return tile * generator.randint(1, whole + 1)
        if recipe.pattern.layout == "aligned" and (parameter.is_factor or generator.random() < 0.5):
            return -(-(whole * tile + tile // 2) // _ALIGNED) * _ALIGNED
        least = 1 if whole else tile // 2 + 1
        return whole * tile + generator.randint(min(least, tile), max(tile - 1, min(least, tile)))

    def mend(self, recipe: Recipe, line: int, message: str, kind: str) -> Recipe:
        if "align" in message and recipe.pattern.layout != "aligned":
            self.needs_alignment = True
            return self._realigned(recipe)
        if kind != "rejected" and recipe.swaps and self.random.random() < 0.5:
            result = recipe.copy()
            del result.swaps[self.random.choice(sorted(recipe.swaps))]
            return result
        spelled = re.sub(r"\b(fp|bf|ui|i|u)(\d+)\b", lambda word: _TRITON_WORDS[word[1]] + word[2], message)
        named = [each for each in _ALL_DTYPES if re.search(rf"\b{each}\b", spelled)]
        if kind == "rejected" and len(named) == 2 and self.random.random() < 0.4:
            return self._with_dtype_replaced(recipe, *self.random.sample(named, 2))
        return super().mend(recipe, line, spelled, kind)

    def _with_dtype_replaced(self, recipe: Recipe, old: str, new: str) -> Recipe:
        result = recipe.copy()
        for each in filter(is_array, self.facts.parameters):
            if recipe.values[each.name] == old and not (each.integer and is_float(new)):
                result.values[each.name] = new
        return result

    def _realigned(self, recipe: Recipe) -> Recipe:
        result = recipe.copy()
        result.pattern = replace(recipe.pattern, layout="aligned")
        for each in self.facts.parameters:
            value = result.values[each.name]
            if type(value) is int and value > 0 and (each.tiles or each.tile_size or each.is_offset):
                result.values[each.name] = -(-value // _ALIGNED) * _ALIGNED
        return result

    def _suspects(self, recipe: Recipe, line: int, message: str, kind: str) -> list[ParameterFacts]:
        """Flags stay, since they say which branches the recipe is for."""
        found = super()._suspects(recipe, line, message, kind)
        if kind != "rejected":
            found = [each for each in found if not (is_array(each) and is_float(recipe.values[each.name] or "float"))]
        likely = [each for each in found if not (each.is_stride or each.number == "bool" or each.number == "float")]
        if likely and self.random.random() < 0.85:
            return likely
        return found + [each for each in self.facts.parameters if is_switch(each)] or self.facts.parameters

    def _change_array(self, recipe: Recipe, parameter: ParameterFacts, message: str, kind: str) -> None:
        if kind == "rejected" and (recipe.values[parameter.name] is None or "NoneType" in message):
            recipe.values[parameter.name] = self._dtype(parameter, recipe.pattern)
        else:
            super()._change_array(recipe, parameter, re.sub(r"rank|index|dimensional|axis", "", message), kind)
            recipe.swaps.pop(parameter.name, None)

    def _changed_number(self, recipe: Recipe, parameter: ParameterFacts, kind: str) -> Any:
        value, pick = recipe.values[parameter.name], self.random.choice
        if type(value) is bool:
            return not value
        if value is ...:
            return pick((..., 1, 2, 3, 4, 16))
        if type(value) is not int or self.random.random() < 0.25:
            return self._value(parameter, recipe)
        if kind in ("steps", "size"):
            return max(value // 2, 1) if parameter.tile_size else pick((1, 2, max(value // 2, 1)))
        others = [each for each in recipe.values.values() if type(each) is int and 0 < each <= 256]
        if not (parameter.tiles or parameter.tile_size) and kind != "rejected" and self.random.random() < 0.6:
            others = [each for each in others if each <= 4]
        choices = [
            2 * value,
            max(value // 2, 1),
            *(pick(others or [1]) * n for n in (1, 1, 2)),
            pick((1, 2, 4, 16, 64)),
        ]
        if parameter.tiles:  # it may have to be whole tiles
            choices += [self.tile_of(parameter, recipe) * n for n in (1, 1, 2, 2, 4)]
        if parameter.tile_size:
            choices = [each for each in choices if 0 < each <= 512 and each.bit_count() == 1]
        return pick([each for each in choices if each != value] or [32])
