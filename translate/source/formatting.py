"""Formats an output with ruff or black, if the project around it has settings for one of them."""

import subprocess
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from translate.core.diagnostics import Diagnostic, Location
from translate.source import meaning

_SECONDS = 120
_ARGUMENTS = {"ruff": ["format", "--no-cache", "--force-exclude"], "black": ["--quiet"]}


@dataclass(frozen=True)
class Formatter:
    tool: str
    settings: Path

    def run(self, data: bytes, place: Path) -> bytes:
        """`place` is the file's path, for the patterns in the settings."""
        # With -P and -E, no module of the project can stand in for the tool or for a library of it.
        command = [sys.executable, "-P", "-E", "-m", self.tool, *_ARGUMENTS[self.tool]]
        command += ["--config", str(self.settings), "--stdin-filename", str(place), "-"]
        done = subprocess.run(
            command, input=data, capture_output=True, cwd=self.settings.parent, timeout=_SECONDS, check=True
        )
        return done.stdout


def formatter_in(folders: Iterable[Path]) -> Formatter | None:
    """The folders come nearest first. Black looks no further than the top of a repository, and ruff does."""
    is_in_repository = True
    for folder in folders:
        tools = _tool_tables(folder / "pyproject.toml")
        has_black = is_in_repository and "black" in tools
        ruff_files = [file for file in (folder / ".ruff.toml", folder / "ruff.toml") if _is_file(file)]
        ruff = _table(ruff_files[0]) if ruff_files else tools.get("ruff")
        # A project that has both lints with ruff and formats with black, unless it sets up ruff's formatter.
        if isinstance(ruff, dict) and ("format" in ruff or not has_black):
            return Formatter("ruff", ruff_files[0] if ruff_files else folder / "pyproject.toml")
        if has_black:
            return Formatter("black", folder / "pyproject.toml")
        is_in_repository &= not (_is_file(folder / ".git") or _is_file(folder / ".git" / "HEAD"))
    return None


def formatted(data: bytes, formatter: Formatter | None, place: Path, found: list[Diagnostic]) -> bytes:
    """What was checked, in the project's style. If that cannot be had, it is unchanged, and `found` gets a warning."""
    if formatter is None:
        return data
    try:
        result = formatter.run(data, place)
    except subprocess.CalledProcessError as error:
        problem = " ".join(error.stderr.decode(errors="replace").split())[:300]
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    else:
        if result == data or ((before := meaning.of(data)) and before == meaning.of(result)):
            return result
        problem = f"it would have changed the code or the comments of {place.name}"
    message = f"output was not formatted with {formatter.tool}: {problem}"
    found.append(Diagnostic("W431", message, Location(str(formatter.settings))))
    return data


def for_file(data: bytes, destination: Path, found: list[Diagnostic]) -> bytes:
    place = destination.parent.resolve() / destination.name
    return formatted(data, formatter_in(place.parents), place, found)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _table(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig")) if _is_file(file) else {}
    except (OSError, ValueError):
        return {}


def _tool_tables(file: Path) -> dict[str, Any]:
    tools = _table(file).get("tool")
    return tools if isinstance(tools, dict) else {}
