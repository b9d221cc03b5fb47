"""Changes the module-level values that kernels read, as a program may before its first launch."""

import contextlib
import importlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from types import ModuleType
from typing import Any

from translate.core.facts import SettingFacts
from translate.gate.case import DTypeInput


@dataclass(frozen=True)
class Change:
    setting: SettingFacts
    value: Any

    def __str__(self) -> str:
        return f"{'.'.join(filter(None, (self.setting.module, *self.setting.names)))} = {self.value!r}"

    @contextlib.contextmanager
    def applied(self, file: ModuleType, native: Callable[[Any], Any] | None = None) -> Iterator[None]:
        """`native` makes the language's own dtypes, where that is not cuTile."""
        *holders, name = self.setting.names
        module = importlib.import_module(self.setting.module) if self.setting.module else file
        owner = reduce(getattr, holders, module)
        own = getattr(owner, name)
        value = native(DTypeInput(self.value)) if native and self.setting.is_dtype else self._native()
        try:
            setattr(owner, name, type(own)(value) if type(own).__name__ == "constexpr" else value)
        except (AttributeError, TypeError):  # it is frozen, so no program can change it either
            yield
            return
        try:
            yield
        finally:
            setattr(owner, name, own)

    def _native(self) -> Any:
        if not self.setting.is_dtype:
            return as_member(self.value)
        return _of_cutile("bool_" if self.value == "bool" else self.value)


def as_member(value: Any) -> Any:
    """A padding mode goes by its name. Other values stay as they are."""
    return _of_cutile(value) if isinstance(value, str) and value.startswith("PaddingMode.") else value


def _of_cutile(path: str) -> Any:
    return reduce(getattr, path.split("."), importlib.import_module("cuda.tile"))


def variations(settings: Sequence[SettingFacts]) -> Iterator[list[Change]]:
    """Changes of one setting, then of two, and so on."""
    for count in range(1, len(settings) + 1):
        for chosen in itertools.combinations(settings, count):
            for values in itertools.product(*(each.values for each in chosen)):
                yield [Change(*pair) for pair in zip(chosen, values, strict=True)]
