"""Turns a small case that works into one with realistic tiles, and enough work to be timed."""

from translate.gate.case import Case
from translate.gate.finders.pointer.explorer import PointerExplorer


class PointerScaler:
    def __init__(self, explorer: PointerExplorer) -> None:
        self._explorer = explorer

    def case(self, budget: int) -> Case | None:
        return None
