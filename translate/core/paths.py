"""Refuses a path that the system cannot follow, before anything tries to resolve it."""

from pathlib import Path

from translate.core.diagnostics import Location, refuse


def check_input(path: Path) -> None:
    _check(path, "T001", "cannot read the file")


def check_output(path: Path) -> None:
    _check(path, "T003", "the output cannot be used")


def _check(path: Path, code: str, words: str) -> None:
    """A loop of links, a name that is too long, a folder that may not be entered. A missing file is none of these."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise refuse(code, f"{words}: {reason}", Location(str(path))) from None
