"""Has an emitted kernel take the form that differs most from its first choice, since tuning may pick any."""

import contextlib
import copy
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from translate.gate.toolkits.launches import Toolkits
from translate.source.emitted import support_names

_MOVING = {"GRID_ROWS", "waves"}  # the settings that renumber or multiply the blocks
_SWITCHES = {"USE_TILES", "SWAP_OPERANDS"}  # each picks one of two forms of the same work


class SupportCode:
    """What a loaded file has of its support code, by the usual names."""

    def __init__(self, module: ModuleType) -> None:
        self._scope = vars(module)
        self._names = support_names(Path(str(module.__file__)).read_bytes().decode(errors="replace"))

    def get(self, name: str, default: Any = None) -> Any:
        return self._scope.get(self._names.get(name, ""), default)

    def __getitem__(self, name: str) -> Any:
        return self._scope[self._names[name]]

    def __setitem__(self, name: str, value: Any) -> None:
        self._scope[self._names[name]] = value


@dataclass
class Forms:
    """The other forms that one kernel's launches have offered."""

    moves_blocks: bool = False
    moves_tiles: bool = False  # from fragments to shared memory, if layouts conflict
    takes_tiles: bool = False  # in place of gathers, or the reverse
    skips_checks: bool = False  # of bounds, where it can


class Variants:
    """The hooks into a file's tuning. They note what a launch offers, and can make it take that."""

    def __init__(self) -> None:
        self._known: dict[Any, Forms] = {}
        self._forms = Forms()  # of the kernel that is being launched
        self._is_taken = False
        self._moves_blocks = False

    def install(self, support: SupportCode, toolkits: Toolkits) -> None:
        self._support, self._toolkits = support, toolkits
        if search := support.get("ConfigSearch"):
            search.config_of = _then(search.config_of, self._config)
        elif search := support.get("Search"):  # the draft of a reproducer of format 1 has neither
            search.best = _then(search.best, self._settings)
        for name, change in ("row_parts", self._parts), ("in_every_block", self._skips_checks):
            if support.get(name):
                support[name] = _then(support[name], change)

    def of(self, kernel: Any) -> Forms:
        return self._known.setdefault(kernel._pyfunc, Forms())

    @contextlib.contextmanager
    def taking(self, forms: Forms, is_taken: bool, moves_blocks: bool) -> Iterator[None]:
        self._forms, self._is_taken, self._moves_blocks = forms, is_taken, is_taken and moves_blocks
        try:
            with self.unplanned("PLANS") if is_taken else contextlib.nullcontext():
                yield
        finally:
            self._forms, self._is_taken, self._moves_blocks = Forms(), False, False

    @contextlib.contextmanager
    def unplanned(self, *tables: str) -> Iterator[None]:
        """Inside it, launches remember no earlier call, and later ones will not remember these."""
        kept = {name: self._support[name] for name in tables if self._support.get(name) is not None}
        for name in kept:
            self._support[name] = weakref.WeakKeyDictionary()
        self._toolkits.forgets_choices = True
        try:
            yield
        finally:
            self._toolkits.forgets_choices = False
            for name, table in kept.items():
                self._support[name] = table

    def _settings(self, settings: dict[str, Any], *arguments: Any) -> dict[str, Any]:
        moving = _MOVING & settings.keys()
        self._forms.moves_blocks |= bool(moving)
        self._forms.moves_tiles |= "scope" in settings
        changes: dict[str, Any] = dict.fromkeys(moving if self._moves_blocks else (), 2)
        if self._is_taken and "scope" in settings:
            changes["scope"] = "shared.dyn"
        for name in _SWITCHES & settings.keys():
            self._forms.takes_tiles = True
            changes[name] = settings[name] != self._is_taken
        return settings | changes

    def _config(self, config: Any, *arguments: Any) -> Any:
        other = copy.copy(config)
        other.kwargs = self._settings(config.kwargs)
        return other

    def _parts(self, parts: int, elements: int, rows: int) -> int:
        self._forms.moves_blocks = True
        return min(max(parts, 2), rows) if self._moves_blocks else parts

    def _skips_checks(self, holds: bool, *arguments: Any) -> bool:
        self._forms.skips_checks = True
        return holds and not self._is_taken


def _then(function: Callable[..., Any], change: Callable[..., Any]) -> Callable[..., Any]:
    """`change` is given the function's result, and its arguments."""
    return lambda *arguments: change(function(*arguments), *arguments)
