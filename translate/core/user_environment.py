"""The Python environment of the user's code, where that is not the one that we are installed in.

Its libraries come after ours, so the gate keeps its own torch and toolkits. It is found from its folders alone, and
its Python is never started: a project's settings may name any program, and `--draft` runs nothing.
"""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from translate.core.diagnostics import Refusal, refuse

OUR_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_VERSIONED = re.compile(r"python(3\.\d+t?)")
# The last three are Debian's.
_LIBRARY_FOLDERS = (
    "lib/python{}/site-packages",
    "lib64/python{}/site-packages",
    "local/lib/python{}/dist-packages",
    "lib/python{}/dist-packages",
    "lib/python3/dist-packages",
)


@dataclass(frozen=True)
class Environment:
    prefix: Path
    version: str  # of its Python, such as 3.12
    libraries: tuple[Path, ...]  # the folders that pip installs into

    def import_folders(self) -> list[Path]:
        """With those that `.pth` files add, as most editable installs do."""
        folders = list(self.libraries)
        for library in self.libraries:
            for file in sorted(filter(os.path.isfile, library.glob("*.pth"))):
                lines = file.read_text(errors="replace").splitlines()
                folders += [library / line for line in lines if line and os.path.isdir(library / line)]
        return folders


_selected: Environment | None = None


def select(python: str) -> None:
    """Each command calls this with its --python, and that holds until the next command does.

    The default is the active environment. One that cannot be used is passed over, since most files need none.
    """
    global _selected
    _selected = None
    try:
        _selected = find(python)
    except Refusal:
        if python:
            raise


def selected() -> Environment | None:
    return _selected


def libraries() -> list[str]:
    return [str(each) for each in _selected.libraries] if _selected else []


def import_folders() -> list[Path]:
    return _selected.import_folders() if _selected else []


def active() -> str:
    return next(filter(None, map(os.environ.get, _ACTIVE)), "")


def find(python: str) -> Environment | None:
    """`python` is an environment's folder or its Python, or "" for the active one. None stands for our own."""
    python = python or active()
    if not python:
        return None
    program = _program_of(python)
    prefix = program.parent.parent  # a virtual environment's Python is a link, which must not be followed
    if prefix.resolve() == Path(sys.prefix).resolve():
        return None
    version = _version_of(program)
    folders = _libraries_under(prefix, version)
    if not folders:
        advice = "Give the folder of a virtual or conda environment, or the Python in its `bin`."
        raise refuse("T004", f"{python} is not a Python environment, or the Python of one", None, advice)
    if version != OUR_VERSION:
        message = f"the environment {prefix} has Python {version}, and tile-translate runs on {OUR_VERSION}"
        advice = f"Install tile-translate with that version: give pipx or uv tool `--python python{version}`."
        raise refuse("T004", f"{message}, which cannot load its packages", None, advice)
    if base := _inherited_prefix(prefix):
        folders += _libraries_under(base, version)
    return Environment(prefix, version, tuple(folders))


def anchored(python: str, folder: Path) -> str:
    """In full, counting from `folder`. A name that is nothing there is looked for on PATH."""
    path = os.path.abspath(folder / os.path.expanduser(python))
    is_name = os.sep not in python and not os.path.exists(path)
    return (is_name and shutil.which(python)) or path


def _program_of(python: str) -> Path:
    path = Path(os.path.abspath(python))
    if os.path.isdir(path):
        return path / "bin" / "python3"
    if not os.path.isfile(path):
        raise refuse("T004", f"the Python environment {python} does not exist")
    return path


def _version_of(program: Path) -> str:
    """By the name of the program that it links to. A copy has no such name, so then by its libraries' folder."""
    folders = sorted(program.parent.parent.glob("lib/python3.*/site-packages"))
    names = [Path(os.path.realpath(program)).name, *(each.parent.resolve().name for each in folders)]
    return next((found[1] for found in map(_VERSIONED.fullmatch, names) if found), "")


def _libraries_under(prefix: Path, version: str) -> list[Path]:
    folders = (prefix / each.format(version) for each in _LIBRARY_FOLDERS)
    return list(dict.fromkeys(each.resolve() for each in folders if os.path.isdir(each)))


def _inherited_prefix(prefix: Path) -> Path | None:
    """That of the base Python, for a virtual environment that was made with --system-site-packages."""
    try:
        text = (prefix / "pyvenv.cfg").read_text(errors="replace")
    except OSError:
        return None
    settings = dict(re.findall(r"^([\w-]+) *= *(.*?) *$", text, re.MULTILINE))
    inherits = settings.get("include-system-site-packages", "").lower() == "true"
    return Path(settings["home"]).parent if inherits and "home" in settings else None
