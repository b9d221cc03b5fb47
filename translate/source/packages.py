"""Works out which package a file stands in, from the folders around it."""

import os
import re
from pathlib import Path


def package_of(file: Path) -> tuple[Path, list[str]]:
    """The folder to import from, and the names of the packages that hold the file, outermost first."""
    folder, names = file.resolve().parent, list[str]()
    while folder != folder.parent and _is_package(folder):
        names.insert(0, folder.name)
        folder = folder.parent
    return folder, names


def named_roots(file: Path) -> list[Path]:
    """A file may import its neighbours by way of a folder above it that has no `__init__.py`."""
    tops = set(re.findall(rb"^\s*(?:from|import) +(\w+)\.", file.read_bytes(), re.MULTILINE))
    return [folder.parent for folder in file.resolve().parents if os.fsencode(folder.name) in tops]


def _is_package(folder: Path) -> bool:
    """A folder directly inside a package can be imported with no `__init__.py` of its own."""
    return (folder / "__init__.py").is_file() or (
        folder.name.isidentifier() and (folder.parent / "__init__.py").is_file()
    )


def module_file(name: str, roots: list[Path]) -> Path | None:
    for root in roots:
        stem = root.joinpath(*name.split("."))
        for file in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
            if file.is_file():
                return file.resolve()
    return None
