"""Adds to the table of architectures those that it lacks and that a GPU here has, as that GPU describes itself."""

from typing import Any

from translate.core.resources import rules

added: dict[str, Any] = {}  # for handing on to another process


def add(entries: dict[str, Any]) -> None:
    for arch, entry in entries.items():
        if arch not in rules("architectures"):
            rules("architectures")[arch] = added[arch] = entry
