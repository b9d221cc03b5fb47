"""Runs the user's command, and collects the launches that it makes, as cases for the gate."""

import importlib.metadata
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from translate.core import installed, user_environment
from translate.core.diagnostics import Diagnostic, refuse
from translate.core.options import Options
from translate.core.resources import render, rules
from translate.gate import environment, toolchain
from translate.gate.case import Case
from translate.workers import architectures
from translate.workers.libraries import is_for_libraries

_CASES_KEPT = 12  # of each kernel
_LOG_SHOWN = 600
_PROBLEMS = "problems.txt"  # a line from each process whose recorder did not start
_RECORDERS = {
    "cutile": "finders.kernel.recorder",
    "triton": "finders.kernel.recorder",
    "tilelang": "finders.factory.real_calls",
}


@dataclass
class Recording:
    cases: dict[str, list[Path]] = field(default_factory=dict)  # the files that hold them, by the source's digest
    diagnostics: list[Diagnostic] = field(default_factory=list)


@dataclass(frozen=True)
class _Launch:
    file: Path
    size: int
    traits: set[str]


def record(options: Options, folder: Path, into: Path, digests: Collection[str], roots: Sequence[Path]) -> Recording:
    """`digests` are those of the files whose kernels count, so that an installed copy of one counts too."""
    command = options.run
    inherited = [os.environ["PYTHONPATH"]] if os.environ.get("PYTHONPATH") else []
    paths = [_write_hook(options, into, digests), *inherited, *roots]
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PATH": os.pathsep.join(map(str, _program_folders(options.source))),
    }
    with tempfile.TemporaryFile() as log:
        status = subprocess.call(
            command,
            shell=True,
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        log.seek(max(log.seek(0, os.SEEK_END) - _LOG_SHOWN, 0))
        last_words = "".join(f"\n  | {line}" for line in log.read().decode(errors="replace").splitlines()[-5:])
    found = Recording({digest: files for digest in digests if (files := sorted(into.glob(f"{digest}/*.case")))})
    if not found.cases:
        message = f"--run {command!r} launched none of the kernels, and exited with {status}"
        raise refuse("T007", message + _problems_in(into) + last_words)
    if status:
        found.diagnostics.append(Diagnostic("W407", f"--run {command!r} exited with {status}{last_words}"))
    return found


def _program_folders(language: str) -> list[str | Path]:
    """The command's PATH. Its `python` and `pytest` are those of the user's environment, or failing that ours."""
    theirs = user_environment.selected()
    folders: list[str | Path] = [theirs.prefix / "bin"] if theirs else []
    folders += [os.environ.get("PATH", os.defpath), Path(sys.executable).parent]
    # In another environment, cuTile does not find our tileiras among pip's packages, and then looks here.
    if language == "cutile" and (tileiras := installed.program("tileiras", "nvidia-cuda-tileiras")):
        folders.append(Path(tileiras).parent)
    return folders


def _problems_in(into: Path) -> str:
    file = into / _PROBLEMS
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    return "".join(f"\n  note: {line[:_LOG_SHOWN]}" for line in dict.fromkeys(lines))


def _link_toolkit(language: str, folder: Path) -> Path:
    """Makes a folder from which our copy of the language's toolkit can be imported, and nothing else of ours."""
    folder.mkdir()
    for package, name in rules("toolkits")["lent"][language].items():
        if not installed.version(package):
            continue
        distribution = importlib.metadata.distribution(package)
        # Some find their own version and their libraries through their metadata.
        metadata = {each.parts[0] for each in distribution.files or () if each.parts[0].endswith(".dist-info")}
        for entry in (name, *metadata):
            (folder / entry).parent.mkdir(exist_ok=True)
            (folder / entry).symlink_to(os.path.abspath(str(distribution.locate_file(entry))))
    return folder


def _write_hook(options: Options, into: Path, digests: Collection[str]) -> Path:
    """Returns a folder which, on PYTHONPATH, starts the recorder in every Python process."""
    where = environment.find(options.arch, False)
    settings = {
        "language": options.source,
        "arch": where.arch,
        "into": str(into),
        "digests": list(digests),
        "on_gpu": bool(where.gpu) and not toolchain.problem(options.source, where.arch, on_gpu=True),
    }
    home = str(Path(__file__).parents[2])
    hook = render(
        "sitecustomize.py.jinja",
        home=repr(home),
        version=repr(user_environment.OUR_VERSION),
        prefix=repr(sys.prefix),
        toolkit=repr(str(_link_toolkit(options.source, into / "toolkit"))),
        libraries=repr([os.path.abspath(each) for each in sys.path if is_for_libraries(each)]),
        problems=repr(str(into / _PROBLEMS)),
        architectures=repr(architectures.added),
        recorder=_RECORDERS[options.source],
        settings=repr(settings),
    )
    folder = into / "hook"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(hook)
    return folder


def choose(files: Sequence[Path]) -> dict[str, list[Case]]:
    """For each kernel, the launches that differ most in their flags and dtypes, small ones first; then the largest."""
    by_kernel: dict[str, list[_Launch]] = {}
    for file in files:
        with file.open("rb") as stream:
            kernel, traits = pickle.load(stream)  # the recorder wrote it, in a folder of this run's own
        by_kernel.setdefault(kernel, []).append(_Launch(file, file.stat().st_size, traits))
    return {kernel: [_case_in(each.file) for each in _most_varied(launches)] for kernel, launches in by_kernel.items()}


def _most_varied(launches: list[_Launch]) -> list[_Launch]:
    *rest, largest = sorted(launches, key=lambda launch: (launch.size, launch.file.name))
    chosen: list[_Launch] = []
    seen: set[str] = set()
    while rest and len(chosen) < _CASES_KEPT - 1:
        best = max(rest, key=lambda launch: len(launch.traits - seen)) if chosen else rest[0]
        rest.remove(best)
        seen |= best.traits
        chosen.append(best)
    return [*chosen, largest]


def _case_in(file: Path) -> Case:
    with file.open("rb") as stream:
        pickle.load(stream)  # the traits
        return pickle.load(stream)
