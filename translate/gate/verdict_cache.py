"""Remembers each kernel that passed, so that editing one kernel of a file rechecks that one alone."""

import ast
import contextlib
import dataclasses
import json
import os
import pickle
import shutil
import zlib
from pathlib import Path
from typing import Any

from translate.core.diagnostics import Refusal
from translate.core.facts import KernelFacts
from translate.gate import environment
from translate.gate.case import Case, has_room_for_huge_strides
from translate.gate.job import Job, KernelVerdict, Timing, Verdict
from translate.source import output
from translate.source.scanning import names_in
from translate.source.slices import slice_for

# Any other field of a job is part of the key, so a new one cannot be forgotten.
_KEYED_APART = ("source", "target", "kernels", "source_lines", "target_lines", "recorded", "seeds")
_IRRELEVANT = ("target_name", "support", "device", "at_once", "timeout", "saves_mismatch", "progress")
_STORED = ("cases", "example_cases", "gpu_cases", "simulator_disagreements", "untimed", "looseness")
_COMPILERS_READ = ("CUDA_", "NVCC_", "TILELANG_", "TL_", "TRITON_")  # prefixes of environment variables


class VerdictCache:
    """It lies outside the folders that a worker may write to, so the user's code cannot forge a pass."""

    def __init__(self, job: Job, where: Verdict, surroundings: object) -> None:
        """`surroundings` stands for what the loaded source took from outside its own text."""
        self._job = job
        self._trees = [ast.parse("\n".join(lines)) for lines in (job.source_lines, job.target_lines)]
        options = {name: value for name, value in vars(job).items() if name not in (*_KEYED_APART, *_IRRELEVANT)}
        machine = [where.arch, where.gpu, where.source_ran_on_gpu, has_room_for_huge_strides(), shutil.which("nvcc")]
        variables = {name: value for name, value in os.environ.items() if name.startswith(_COMPILERS_READ)}
        variables.pop("CUDA_VISIBLE_DEVICES", None)
        languages = job.source.language, job.target.language
        self._shared = output.key_of(languages, options, machine, variables, environment.toolchain(), surroundings)

    def key_of(self, facts: KernelFacts, real_calls: list[Case]) -> str:
        job, root = self._job, _outermost(facts)
        others = set(map(_outermost, job.kernels)) - {root}
        in_examples = {name for example in job.examples for name in names_in(ast.parse(example))}
        slices = [slice_for(tree, root, others, in_examples) for tree in self._trees]
        namesakes = [each for each in job.kernels if (each.route, each.name) == (facts.route, facts.name)]
        unit = facts.route, facts.name, namesakes.index(facts)
        seeds = zlib.crc32(pickle.dumps(job.seeds.get(facts.location.line)))
        return output.key_of(self._shared, unit, slices, seeds, list(map(_digest, real_calls)))

    def recall(self, key: str, facts: KernelFacts) -> KernelVerdict | None:
        if self._job.target.dump:  # it is the check that fills a dump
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
        with contextlib.suppress(OSError, Refusal):
            output.private_folder()
            _path_of(key).parent.mkdir(exist_ok=True)
            output.write(_path_of(key), json.dumps(stored).encode(), 0o600, overwrite=True)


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
