"""Translates GPU kernels between tile languages, and checks the result.

`translate_file` is the whole public API. Every submodule is private, and may change in any release.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from translate.pipeline import translate_file

__all__ = ["translate_file"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and the gate's workers do not load the translator."""
    if name != "translate_file":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from translate.pipeline import translate_file

    return translate_file
