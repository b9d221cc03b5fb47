"""Changes a setting until the factory's own `assert`s, and the tests before its `raise`s, let it through."""

import ast
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch

from translate.gate.case import DTypeInput
from translate.gate.finders.factory.flow import Flow
from translate.gate.finders.factory.outline import Setting
from translate.source.scanning import names_in

_MOST_TRIES = 600  # a call that stops at an assert costs little
_MOST_AT_ONCE = 3  # arguments that change together
_MOST_VALUES = 16  # for each of them


class Solver:
    def __init__(self, flow: Flow, constants: Mapping[str, Any], objects_at: Callable[[Setting], int | None]) -> None:
        """`constants` are the module's. `objects_at` gives the line that rejects a setting, or None if none does."""
        self._flow, self._constants, self._objects_at = flow, constants, objects_at
        self._tries_left = 0

    def accepted(self, setting: Setting, kept: Collection[str] = ()) -> Setting | None:
        """A setting near this one that the source takes. The `kept` arguments do not change."""
        self._tries_left = _MOST_TRIES
        return self._search(setting, kept, set())

    def _search(self, setting: Setting, kept: Collection[str], met: set[int]) -> Setting | None:
        """`met` are the lines that have objected on the way here. A change that meets one again is no progress."""
        self._tries_left -= 1
        line = self._objects_at(setting)
        if line is None:
            return setting
        if line in met or line not in self._flow.checks:
            return None
        for change in self._changes(setting, self._flow.checks[line], kept):
            if self._tries_left <= 0:
                break
            if found := self._search(setting | change, kept, met | {line}):
                return found
        return None

    def _changes(self, setting: Setting, test: ast.expr, kept: Collection[str]) -> Iterator[Setting]:
        """Of the arguments behind a test: the fewest first, and of those, the smallest changes first."""
        behind = sorted(self._flow.behind(names_in(test)) & setting.keys())
        mentioned = [node.value for node in ast.walk(test) if isinstance(node, ast.Constant)]
        mentioned += [node.attr for node in ast.walk(test) if isinstance(node, ast.Attribute) and _is_dtype(node.attr)]
        mentioned += self._flow.literals_behind(names_in(test))
        for name in sorted(names_in(test)):
            mentioned += _items(self._constants.get(name))
        for name in behind:
            mentioned += [setting[name], *self._flow.landmarks(name)]
        values = {name: alternatives(setting[name], mentioned) for name in behind if name not in kept}
        # A size of the problem gives way before a tile does.
        names = sorted(values, key=lambda name: self._flow.has_role(name, "tile"))
        for count in range(1, _MOST_AT_ONCE + 1):
            changes = []
            for together in itertools.combinations(names, count):
                for picks in itertools.product(*(enumerate(values[name]) for name in together)):
                    distance = sum(rank for rank, _ in picks)
                    changes.append((distance, {name: value for name, (_, value) in zip(together, picks, strict=True)}))
            yield from (change for _, change in sorted(changes, key=lambda pair: pair[0]))


def _is_dtype(name: str) -> bool:
    return isinstance(getattr(torch, name, None), torch.dtype)


def _items(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, tuple | list | dict) else [value]


def alternatives(value: Any, mentioned: list[Any]) -> list[Any]:
    """Other values for an argument, from those that a test mentions."""
    if isinstance(value, bool):
        found: list[Any] = [not value]
    elif isinstance(value, str | DTypeInput):
        found = [type(value)(each) for each in mentioned if isinstance(each, str)]
    elif isinstance(value, torch.dtype):
        found = [getattr(torch, each) for each in mentioned if isinstance(each, str) and _is_dtype(each)]
    elif isinstance(value, float):
        found = [each + step for each in mentioned if type(each) in (int, float) for step in (0.0, 0.5, -0.5)]
    elif isinstance(value, int):
        found = _integers(max(value, 1), [each for each in mentioned if type(each) is int and each > 0])
    else:
        found = []
    return [each for each in dict.fromkeys(found) if each != value][:_MOST_VALUES]


def _integers(value: int, numbers: list[int]) -> list[int]:
    """Those that could equal, divide or be divided by the numbers; and then those that lie just past them."""

    def distance(other: int) -> float:
        return abs(math.log(other / value))

    common = math.lcm(*numbers)
    multiples = [-(-value // each) * each for each in numbers]
    likely = {*numbers, *multiples, common, math.gcd(*numbers) or 1}
    others = {2 * value, max(value // 2, 1), 1, 2}
    for number in numbers:
        others |= {2 * number, number + 1, max(number - 1, 1)}
    for a, b in itertools.permutations(numbers, 2):
        others |= {a * b, max(a // b, 1)}
    return [*sorted(likely, key=distance), *sorted(others, key=distance)]
