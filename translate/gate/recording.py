"""Runs the user's command, and collects the launches that it makes, as cases for the gate."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from translate.diagnostics import Diagnostic, refuse
from translate.gate import environment
from translate.gate.case import Case
from translate.options import Options
from translate.resources import render

_CASES_KEPT = 12  # of each kernel
_LOG_SHOWN = 600
_RECORDERS = {"cutile": "recorder", "tilelang": "programs.real_calls"}


@dataclass
class Recording:
    cases: dict[str, list[Path]] = field(default_factory=dict)  # the files that hold them, by the source's digest
    diagnostics: list[Diagnostic] = field(default_factory=list)


def record(options: Options, folder: Path, into: Path, digests: Collection[str], roots: Sequence[Path]) -> Recording:
    """`digests` are those of the files whose kernels count, so that an installed copy of one counts too."""
    command, where = options.run, environment.find(options.arch, False)
    recorder = _RECORDERS[options.source]
    on_gpu = environment.toolkit_runs(options.source, where) if recorder == "recorder" else bool(where.gpu)
    settings = {"language": options.source, "arch": where.arch, "into": str(into), "digests": list(digests)}
    home, given = str(Path(__file__).parents[2]), settings | {"on_gpu": on_gpu}
    hook = render("sitecustomize.py.jinja", home=repr(home), recorder=recorder, settings=repr(given))
    (into / "hook").mkdir()
    (into / "hook" / "sitecustomize.py").write_text(hook)
    paths = [into / "hook", *filter(None, [os.environ.get("PYTHONPATH")]), *roots]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONDONTWRITEBYTECODE": "1"}
    variables["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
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


def choose(files: Sequence[Path]) -> dict[str, list[Case]]:
    """For each kernel, the launches that differ most in their flags and dtypes, small ones first; then the largest."""
    by_kernel: dict[str, list[tuple[int, set[str], Path]]] = {}
    for file in files:
        with file.open("rb") as stream:
            kernel, traits = pickle.load(stream)  # the recorder wrote it, in a folder of this run's own
        by_kernel.setdefault(kernel, []).append((file.stat().st_size, traits, file))
    result = {}
    for kernel, launches in by_kernel.items():
        launches.sort(key=lambda launch: (launch[0], launch[2].name))
        largest, chosen, seen = launches.pop(), list[Path](), set[str]()
        while launches and len(chosen) < _CASES_KEPT - 1:
            best = max(launches, key=lambda launch: len(launch[1] - seen) * bool(chosen))
            launches.remove(best)
            seen |= best[1]
            chosen.append(best[2])
        result[kernel] = [_case_in(file) for file in (*chosen, largest[2])]
    return result


def _case_in(file: Path) -> Case:
    with file.open("rb") as stream:
        pickle.load(stream)
        return pickle.load(stream)
