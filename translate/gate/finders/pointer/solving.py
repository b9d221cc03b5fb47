"""Changes a recipe until its arguments meet the kernel's conditions. A step costs far less than a compilation."""

import math
import operator
import random
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from translate.core.facts import KernelFacts, ParameterFacts
from translate.gate.case import DTypeInput, is_float, numpy_dtype
from translate.gate.finders.kernel.recipes import Recipe, is_array

_STEPS, _PATIENCE = 200, 24  # in all, and with no gain
_UNKNOWN = object()
_POWERS = [2**power for power in range(10)]
_USUAL_SIDE = 64
_USUAL_DTYPES = ["float32", "float16"]
_COST_OF_CHANGE, _COST_OF_FLAG, _COST_OF_SIZE = 0.05, 0.6, 0.0005  # beside that of one broken condition
_COST_OF_GUARD = 6
_MOST_LOSS = 4  # of a step that may prepare the next


def _promoted(a: Any, b: Any) -> Any:
    """Near enough for a hint."""
    if not (isinstance(a, str) and isinstance(b, str)):
        dtype, number = (a, b) if isinstance(a, str) else (b, a)
        return "float32" if isinstance(number, float) and not is_float(dtype) else dtype
    return max(a, b, key=lambda each: (is_float(each), numpy_dtype(each).itemsize))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne", "add", "sub", "mul", "truediv")},
    **{name: getattr(operator, name) for name in ("floordiv", "mod", "xor", "rshift", "neg", "abs", "truth")},
    **{name: getattr(operator, f"{name}_") for name in ("and", "or", "not")},
    "lshift": lambda a, b: a << min(b, 64),
    "pow": lambda a, b: a ** min(b, 64),
    "min": min,
    "max": max,
    "cdiv": lambda a, b: -(-a // b),
    "promote": _promoted,
    "is_none": lambda a: a is None,
    "is_power_of_two": lambda a: a > 0 and a.bit_count() == 1,
    "broadcasts": lambda a, b: a == b or 1 in (a, b),
    "multiplies": lambda a, b: a == b or ("float8" in a and "float8" in b),
}


def _value(name: str, operands: list[Any]) -> Any:
    if name == "select":
        return _UNKNOWN if operands[0] is _UNKNOWN else operands[1 if operands[0] else 2]
    if name in ("logical_and", "logical_or"):
        decisive = name == "logical_or"
        if any(each is not _UNKNOWN and bool(each) == decisive for each in operands):
            return decisive
        return _UNKNOWN if _UNKNOWN in operands else not decisive
    if name not in _FUNCTIONS or _UNKNOWN in operands:
        return _UNKNOWN
    try:
        return _FUNCTIONS[name](*operands)
    except (ArithmeticError, TypeError, ValueError, AttributeError):
        return _UNKNOWN


class Solver:
    def __init__(self, facts: KernelFacts, generator: random.Random) -> None:
        """It keeps to the translation's limits too, since most mirror the source's. limits.py tries those apart."""
        self._conditions, self._random = facts.conditions, generator
        self._required = facts.conditions.required + facts.conditions.limits
        self._parameters = {each.name: each for each in facts.parameters}
        self._leaves = cache(self._leaves_of)

    def _leaves_of(self, number: int) -> tuple[tuple[Any, ...], ...]:
        """The arguments and literals that a step depends on."""
        name, *operands = step = self._conditions.steps[number]
        if name in ("argument", "literal"):
            return (step,)
        return tuple(dict.fromkeys(leaf for each in operands for leaf in self._leaves(each)))

    def _results(self, values: dict[str, Any]) -> list[Any]:
        results: list[Any] = []
        for name, *operands in self._conditions.steps:
            if name == "argument":
                value = values.get(operands[0], ...)
                results.append(value.name if isinstance(value, DTypeInput) else _UNKNOWN if value is ... else value)
            else:
                results.append(operands[0] if name == "literal" else _value(name, [results[at] for at in operands]))
        return results

    def _weight(self, number: int, results: list[Any]) -> float:
        """Of a condition that fails. Sizes that are further apart weigh more, which shows the way to equal ones."""
        _, *operands = self._conditions.steps[number]
        sizes = [results[each] for each in operands]
        if len(sizes) == 2 and all(type(each) is int and each >= 0 for each in sizes):
            return 1 + math.log2(max(sizes[0], 0.25) / max(sizes[1], 0.25)) ** 2 / 2
        return 1

    def _broken(self, results: list[Any], way: tuple[int, ...]) -> tuple[list[int], list[tuple[int, ...]]]:
        """The guards of the way that fail; and the conditions that do, each with its own guards."""
        failed = [(each, *guards) for guards, each in self._required if results[each] is False]
        live = [each for each in failed if all(results[guard] is True for guard in each[1:])]
        return [each for each in way if results[each] is False], live

    def _tied(self, values: dict[str, Any]) -> dict[str, Any]:
        if not self._conditions.ties:
            return values
        results, tied = self._results(values), dict(values)
        for guards, argument, step in self._conditions.ties:
            if type(results[step]) is int and all(results[each] is True for each in guards):
                tied[self._conditions.steps[argument][1]] = results[step]
        return tied

    def opens(self, recipe: Recipe, way: tuple[int, ...]) -> bool:
        results = self._results(recipe.values)
        return all(results[each] is True for each in way)

    def solved(self, wanted: Recipe, line: int = 0) -> Recipe:
        """As near to the recipe as will do. With a `line`, its arguments let that run too."""
        way = self._random.choice(self._conditions.ways.get(line, [()]))
        values = best = self._tied(wanted.values)

        def cost(each: dict[str, Any]) -> float:
            results = self._results(each)
            guards, conditions = self._broken(results, way)
            changed = [name for name in each if each[name] != wanted.values[name]]
            flags = sum(type(each[name]) is bool or None in (each[name], wanted.values[name]) for name in changed)
            sizes = sum(abs(each[name]) for name in changed if type(each[name]) is int)
            distance = _COST_OF_CHANGE * len(changed) + _COST_OF_FLAG * flags + _COST_OF_SIZE * sizes
            return (
                _COST_OF_GUARD * len(guards)
                + sum(self._weight(at, results) for at in {each[0] for each in conditions})
                + distance
            )

        least = cost(values)
        last_gain = 0
        for step in range(_STEPS):
            guards, conditions = self._broken(self._results(values), way)
            if not (guards or conditions):
                best = self._with_smaller_tiles(values, wanted.values, way)
                break
            if step > last_gain + _PATIENCE:
                break
            chosen = self._random.choice([(each,) for each in guards] or conditions)
            # A flag is given up only once other changes have failed.
            changed = self._changed(values, chosen if step > last_gain + _PATIENCE // 2 else chosen[:1])
            options = list(map(self._tied, changed))
            if options:
                found, _, option = min((cost(each), self._random.random(), each) for each in options)
                if found > cost(values) + _MOST_LOSS:
                    continue
                values = option
                best, least, last_gain = (values, found, step) if found < least else (best, least, last_gain)
        result = wanted.copy()
        result.values = dict(best)
        return result

    def _with_smaller_tiles(
        self, values: dict[str, Any], wanted: dict[str, Any], way: tuple[int, ...]
    ) -> dict[str, Any]:
        """Equal sides grow together, though only one may have to."""
        for name in (each.name for each in self._parameters.values() if each.tile_size):
            while (
                type(values[name]) is int
                and type(wanted[name]) is int
                and values[name] > max(wanted[name], _USUAL_SIDE)
            ):
                halved = self._tied(values | {name: values[name] // 2})
                if halved == values or any(self._broken(self._results(halved), way)):
                    break
                values = halved
        return values

    def _changed(self, values: dict[str, Any], steps: tuple[int, ...]) -> Iterator[dict[str, Any]]:
        """With another value for one argument, or for all that share its value."""
        leaves = list(dict.fromkeys(leaf for each in steps for leaf in self._leaves(each)))
        names = [leaf[1] for leaf in leaves if leaf[0] == "argument" and leaf[1] in self._parameters]
        seen = [leaf[1] if leaf[0] == "literal" else values.get(leaf[1]) for leaf in leaves]
        for name in self._random.sample(names, min(len(names), 4)):
            parameter, old = self._parameters[name], values[name]
            like = [p.name for p in self._parameters.values() if values[p.name] == old and _role(p) == _role(parameter)]
            for new in (each for each in dict.fromkeys(_choices(parameter, old, seen)) if each != old):
                yield values | {name: new}
                if len(like) > 1 and (parameter.tile_size or is_array(parameter)) and None not in (old, new):
                    yield values | dict.fromkeys(like, new)


def _role(parameter: ParameterFacts) -> tuple[Any, ...]:
    return parameter.kind, parameter.tile_size, parameter.dot_operand and is_array(parameter), parameter.integer


def _is_dtype(value: Any) -> bool:
    return (
        isinstance(value, str)
        and value.startswith(("float", "bfloat", "int", "uint", "bool"))
        and value != "float4_e2m1fn"
    )


def _choices(parameter: ParameterFacts, old: Any, seen: list[Any]) -> list[Any]:
    """`seen` are the other values in the condition."""
    absent = [None] if parameter.optional else []
    if is_array(parameter) or parameter.number == "dtype":
        named = [each.name if isinstance(each, DTypeInput) else each for each in seen]
        dtypes = [*filter(_is_dtype, named), *(["int32", "int64"] if parameter.integer else _USUAL_DTYPES)]
        return [*absent, *(dtypes if is_array(parameter) else map(DTypeInput, dtypes))]
    if type(old) is bool:
        return [not old]
    if parameter.words:
        return [*absent, *parameter.words, "other"]
    numbers = [each for each in seen if type(each) is int]
    if parameter.tile_size:
        return [*absent, *_POWERS, *(each for each in numbers if each == 0)]
    if isinstance(old, float):
        return [
            *absent,
            *(float(each) + step for each in seen if type(each) in (int, float) for step in (0, 0.5, -0.5)),
        ]
    near = [each + step for each in numbers for step in (0, 1, -1)] + [2 * each for each in numbers]
    if type(old) is int:
        near += [-(-old // each) * each for each in numbers if each > 1] + [1 << old.bit_length()]
    lowest = 1 if parameter.tiles or parameter.divisor else min([*numbers, 0]) - 1
    return [*absent, *(each for each in (*near, 1, 2, 3, 4) if each >= lowest or each + 1 in parameter.landmarks)]
