"""Remembers each kernel that passed, so that editing one kernel of a file rechecks that one alone."""

import ast
import contextlib
import dataclasses
import json
import os
import pickle
import shutil
import sys
import zlib
from pathlib import Path
from typing import Any

from translate.core import user_environment
from translate.core.diagnostics import Refusal
from translate.core.facts import KernelFacts
from translate.gate import environment, toolchain
from translate.gate.case import Case, has_room_for_huge_strides
from translate.gate.job import Job, KernelVerdict, Timing, Verdict
from translate.gate.surroundings import Surroundings
from translate.source import output
from translate.source.packages import package_of
from translate.source.python_files import syntax_tree
from translate.source.scanning import names_in
from translate.source.slices import slice_for
from translate.workers.libraries import is_for_libraries

# Any other field of a job is part of the key, so a new one cannot be forgotten.
_KEYED_APART = ("source", "target", "kernels", "source_lines", "target_lines", "recorded", "seeds")
_IRRELEVANT = ("target_name", "support", "device", "at_once", "timeout", "saves_mismatch", "progress")
_STORED = (
    "cases",
    "example_cases",
    "gpu_cases",
    "simulator_disagreements",
    "untimed",
    "looseness",
    "winners",
    "source_lacks",
)
_COMPILERS_READ = (
    "CUDA_",
    "NVCC_",
    "HIP_",
    "ROCM_",
    "TILELANG_",
    "TL_",
    "TRITON_",
)  # prefixes of environment variables


class VerdictCache:
    """It lies outside the folders that a worker may write to, so the user's code cannot forge a pass."""

    def __init__(self, job: Job, where: Verdict) -> None:
        self._job = job
        self._trees = [syntax_tree("\n".join(lines)) for lines in (job.source_lines, job.target_lines)]
        options = {name: value for name, value in vars(job).items() if name not in (*_KEYED_APART, *_IRRELEVANT)}
        machine = [where.arch, where.gpu, has_room_for_huge_strides(), shutil.which("nvcc")]
        machine += [toolchain.own_compiler(where.arch, each.language) for each in (job.source, job.target)]
        variables = {name: value for name, value in os.environ.items() if name.startswith(_COMPILERS_READ)}
        variables = {name: value for name, value in variables.items() if not name.endswith("_VISIBLE_DEVICES")}
        languages = job.source.language, job.target.language
        shared = output.key_of(
            languages, options, machine, variables, environment.toolchain(), user_environment.libraries()
        )
        self._text_keys = [output.key_of(shared, self._text_of(facts)) for facts in job.kernels]
        self._file_key = output.key_of(self._text_keys, self._what_loading_reads())
        self._loaded_key = ""
        self._loaded: dict[str, Any] = {}  # by which a later run can tell that loading would give the same
        self._keys: dict[int, str] = {}  # by the kernel's position

    def _text_of(self, facts: KernelFacts) -> list[object]:
        job, root = self._job, _outermost(facts)
        others = set(map(_outermost, job.kernels)) - {root}
        in_examples = {name for example in job.examples for name in names_in(syntax_tree(example))}
        slices = [slice_for(tree, root, others, in_examples) for tree in self._trees]
        namesakes = [each for each in job.kernels if (each.route, each.name) == (facts.route, facts.name)]
        return [facts.route, facts.name, namesakes.index(facts), slices]

    def _what_loading_reads(self) -> list[object]:
        """Apart from the user's other modules."""
        job = self._job
        places = os.getcwd(), job.source.path, job.source.roots, package_of(job.source.home)
        # Installing or removing a library changes its folder.
        folders = [*sys.path, *user_environment.libraries()]
        libraries = {each: os.stat(each).st_mtime_ns for each in folders if is_for_libraries(each)}
        has_factories = any(facts.route for facts in job.kernels)  # their cases come from the host code too
        return [places, libraries, dict(os.environ), has_factories and ast.dump(self._trees[0])]

    def _state_of(self, surroundings: Surroundings) -> list[object]:
        return [surroundings.digest(), surroundings.importable(self._trees[0])]

    def note_loading(self, surroundings: Surroundings, source_runs_on_gpu: bool) -> None:
        """To be called before `key_of`."""
        self._loaded_key = output.key_of(surroundings.digest(), source_runs_on_gpu)
        with contextlib.suppress(OSError, SyntaxError):
            self._loaded = {"surroundings": vars(surroundings), "state": self._state_of(surroundings)}

    def key_of(self, facts: KernelFacts, seeds: object, real_calls: list[Case]) -> str:
        position = self._job.kernels.index(facts)
        calls = zlib.crc32(pickle.dumps(seeds)), list(map(_digest, real_calls))
        self._keys[position] = output.key_of(self._text_keys[position], self._loaded_key, calls)
        return self._keys[position]

    def recall(self, key: str, facts: KernelFacts) -> KernelVerdict | None:
        if self._job.target.dump or self._job.keeps_samples:  # it is the check that makes those
            return None
        try:
            stored = json.loads(_path_of(key).read_bytes())
            timing = Timing(**stored["timing"]) if stored["timing"] else None
            fields = {name: stored[name] for name in _STORED}
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return KernelVerdict(facts.name, facts.location.line, timing=timing, is_cached=True, **fields)

    def remember(self, key: str, verdict: KernelVerdict) -> None:
        """A verdict with a warning is not kept, since that names lines, which may move."""
        if verdict.diagnostics:
            return
        stored: dict[str, Any] = {name: getattr(verdict, name) for name in _STORED}
        stored["timing"] = verdict.timing and dataclasses.asdict(verdict.timing)
        _store(key, stored)

    def recall_file(self) -> list[KernelVerdict] | None:
        """Every kernel's verdict, if it is plain without loading the file that none has changed."""
        try:
            stored = json.loads(_path_of(self._file_key).read_bytes())
            if self._state_of(Surroundings(**stored["surroundings"])) != stored["state"]:
                return None
            found = [self.recall(key, facts) for key, facts in zip(stored["keys"], self._job.kernels, strict=True)]
        except (OSError, ValueError, LookupError, TypeError, SyntaxError):
            return None
        return list(filter(None, found)) if all(found) else None

    def remember_file(self, verdict: Verdict) -> None:
        """Only if nothing ran but definitions. Other code may read anything, so it has to run again."""
        job = self._job
        may_have_run_more = job.examples or job.has_run or job.recorded or verdict.top_levels_run
        # With no sandbox a module is loaded only as it is needed, so the surroundings are not whole.
        if self._loaded and verdict.is_confined and not (may_have_run_more or verdict.diagnostics):
            _store(self._file_key, self._loaded | {"keys": [key for _, key in sorted(self._keys.items())]})


def _store(key: str, entry: dict[str, Any]) -> None:
    with contextlib.suppress(OSError, Refusal):
        output.private_folder()
        _path_of(key).parent.mkdir(exist_ok=True)
        output.write(_path_of(key), json.dumps(entry).encode(), 0o600, overwrite=True)


def _path_of(key: str) -> Path:
    return output.cache_folder() / "verdicts" / f"{key}.json"


def _outermost(facts: KernelFacts) -> str:
    return facts.route[0] if facts.route else facts.name


def _digest(case: Case) -> list[object]:
    """All of a case but its arrays' addresses, which differ from run to run."""
    storages = [array.storage for array in case.arrays().values()]
    overlaps = [(storages.index(array.storage), array.offset) for array in case.arrays().values()]
    values = [zlib.crc32(each.tobytes()) for each in case.inputs().values()]
    return [str(case), case.instance, case.is_real, repr(case.closure), overlaps, values]
