"""Changes the module-level values that kernels read, as a program may before its first launch."""

import contextlib
import importlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from types import ModuleType
from typing import Any

from translate.core.facts import SettingFacts


@dataclass(frozen=True)
class Change:
    setting: SettingFacts
    value: Any

    def __str__(self) -> str:
        return f"{'.'.join(filter(None, (self.setting.module, *self.setting.names)))} = {self.value!r}"

    @contextlib.contextmanager
    def applied(self, file: ModuleType) -> Iterator[None]:
        *holders, name = self.setting.names
        module = importlib.import_module(self.setting.module) if self.setting.module else file
        owner = reduce(getattr, holders, module)
        own = getattr(owner, name)
        try:
            setattr(owner, name, self._native())
        except (AttributeError, TypeError):  # it is frozen, so no program can change it either
            yield
            return
        try:
            yield
        finally:
            setattr(owner, name, own)

    def _native(self) -> Any:
        is_member = isinstance(self.value, str) and self.value.startswith("PaddingMode.")
        if not (self.setting.is_dtype or is_member):
            return self.value
        path = "bool_" if self.value == "bool" else self.value
        return reduce(getattr, path.split("."), importlib.import_module("cuda.tile"))


def variations(settings: Sequence[SettingFacts]) -> Iterator[list[Change]]:
    """Changes of one setting, then of two, and so on."""
    for count in range(1, len(settings) + 1):
        for chosen in itertools.combinations(settings, count):
            for values in itertools.product(*(each.values for each in chosen)):
                yield [Change(*pair) for pair in zip(chosen, values, strict=True)]
