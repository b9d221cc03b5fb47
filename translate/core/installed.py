"""Finds packages and programs, without loading them into this process."""

import importlib
import importlib.metadata
import shlex
import shutil
import sys
from pathlib import Path


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def satisfies(version: str, requirement: str) -> bool:
    """A nightly or a local build counts as its release."""
    from packaging.requirements import Requirement  # only a few commands need it
    from packaging.version import InvalidVersion, Version

    try:
        return Requirement(requirement).specifier.contains(Version(version).base_version)
    except InvalidVersion:
        return False


def install_command(*requirements: str) -> str:
    """What installs these beside us. A plain `pip` may be another environment's, and pipx's and uv's have none."""
    prefix = Path(sys.prefix)
    if (prefix / "pipx_metadata.json").exists():
        installer = ["pipx", "runpip", prefix.name, "install"]
    elif shutil.which("uv") and not version("pip"):
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    return shlex.join([*installer, *requirements])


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
