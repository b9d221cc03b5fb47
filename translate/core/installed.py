"""Finds packages and programs, without loading them into this process."""

import importlib
import importlib.metadata
import shutil
from pathlib import Path


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def program(name: str, package: str | None = None) -> str | None:
    """Among the package's files, or else on PATH."""
    files = (importlib.metadata.files(package) if package and version(package) else None) or []
    own = (str(each.locate()) for each in files if each.name == name)
    return next((each for each in own if Path(each).is_file()), None) or shutil.which(name)


def import_error(module: str) -> str:
    """For a worker to call."""
    try:
        importlib.import_module(module)
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:300]
    return ""
