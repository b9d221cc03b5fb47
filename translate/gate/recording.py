"""Runs the user's command, and collects the launches that it makes, as cases for the gate."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from translate.core.diagnostics import Diagnostic, refuse
from translate.core.options import Options
from translate.core.resources import render
from translate.gate import environment, toolchain
from translate.gate.case import Case
from translate.workers import architectures

_CASES_KEPT = 12  # of each kernel
_LOG_SHOWN = 600
_RECORDERS = {"cutile": "finders.kernel.recorder", "tilelang": "finders.factory.real_calls"}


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
        "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]),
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
        raise refuse("T007", f"--run {command!r} launched none of the kernels, and exited with {status}{last_words}")
    if status:
        found.diagnostics.append(Diagnostic("W407", f"--run {command!r} exited with {status}{last_words}"))
    return found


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
