"""Tells the user's files from those of Python, of installed libraries and of this package."""

import functools
import importlib
import os
from importlib.machinery import PathFinder
from pathlib import Path

_STANDARD = Path(os.__file__).parent
_OURS = Path(__file__).parents[1]
_INSTALLED = {"site-packages", "dist-packages"}
_claimed: list[Path] = []


def claim(package: Path) -> None:
    """The package that holds the file under check is the user's, even if pip put it there."""
    _claimed.append(package)


def is_claimed(file: str) -> bool:
    return any(map(Path(file).is_relative_to, _claimed))


def is_standard(file: str) -> bool:
    path = Path(file)
    return file.startswith("<frozen ") or (path.is_relative_to(_STANDARD) and _INSTALLED.isdisjoint(path.parts))


def is_users(file: str | None) -> bool:
    if not file or is_standard(file):
        return False
    if is_claimed(file):
        return True
    path = Path(file)
    is_installed = not _INSTALLED.isdisjoint(path.parts) or any(map(_is_installed, (path, *path.parents)))
    return not is_installed and not path.is_relative_to(_OURS)


def is_for_libraries(folder: str) -> bool:
    """Whether pip installs into it."""
    return any(Path(folder).glob("*.dist-info"))


def keep_namespaces(folder: Path) -> None:
    """For a folder that is to join the path. Even last there, its `nvidia/` would hide the namespace package."""
    for package in folder.glob("*/__init__.py"):
        spec = PathFinder.find_spec(package.parent.name)
        if spec and not spec.origin and not any(map(is_users, spec.submodule_search_locations or ())):
            importlib.import_module(spec.name)


def _is_installed(path: Path) -> bool:
    """Whether pip put this package or module here, as it does with `--target`."""
    return path.name in _installed_in(path.parent)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    try:
        records = [record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD")]
    except OSError:
        return set()
    return {line.partition(",")[0].partition("/")[0] for record in records for line in record.splitlines()}
