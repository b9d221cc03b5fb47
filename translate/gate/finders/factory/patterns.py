"""The settings that every program is tried with. Each costs a compilation of the translation, so they are few."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FactoryPattern:
    sizes: str
    changes: str  # which kinds of arguments differ from the user's
    fills: tuple[str, ...]  # of the floats, one case each
    padding: int = 0  # of strides that the program leaves open


PATTERNS = (
    FactoryPattern("short", "", ("normal",)),
    FactoryPattern("ragged", "", ("normal", "negative", "large negative"), padding=3),
    FactoryPattern("aligned", "options", ("normal", "ties"), padding=16),
    FactoryPattern("exact", "dtypes, others", ("normal", "offset")),
    FactoryPattern("ragged", "tiles, widths, some options", ("normal", "special"), padding=8),
)
