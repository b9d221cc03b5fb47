"""The settings that every program is tried with. Each costs a compilation of the translation, so they are few."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Theme:
    sizes: str
    changes: str  # which kinds of arguments differ from the user's
    fills: tuple[str, ...]  # of the floats, one case each
    padding: int = 0  # of strides that the program leaves open


THEMES = (
    Theme("short", "", ("normal",)),
    Theme("ragged", "", ("normal", "negative", "sunken"), padding=3),
    Theme("aligned", "options", ("normal", "ties"), padding=16),
    Theme("exact", "dtypes, others", ("normal", "offset")),
    Theme("ragged", "tiles, widths, some options", ("normal", "special"), padding=8),
)
