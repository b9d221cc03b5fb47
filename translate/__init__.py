"""Translates GPU kernels between tile languages, and checks the result.

The functions in `__all__` are the whole public API. Every submodule is private, and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from translate.batch.analysis import analyze
    from translate.batch.migration import translate_folder
    from translate.commands.pipeline import translate_file
    from translate.commands.profiling import profile
    from translate.commands.reproducing import reproduce
    from translate.commands.tuning import tune
    from translate.commands.verifying import verify
    from translate.live.fusing import fuse

__all__ = ["analyze", "fuse", "profile", "reproduce", "translate_file", "translate_folder", "tune", "verify"]
_HOMES = {
    "analyze": "batch.analysis",
    "fuse": "live.fusing",
    "profile": "commands.profiling",
    "reproduce": "commands.reproducing",
    "translate_file": "commands.pipeline",
    "translate_folder": "batch.migration",
    "tune": "commands.tuning",
    "verify": "commands.verifying",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and the gate's workers do not load the translator."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
