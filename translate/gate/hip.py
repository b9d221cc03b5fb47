"""Finds a compiler for HIP, which no Python package has, and takes TileLang's source to machine code with it."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from translate.core.failure import Failure
from translate.core.resources import rules
from translate.gate import machine_code

_NEWEST_HEADER = "include/hip/amd_detail/amd_hip_fp8.h"  # of those that TileLang includes. It came with ROCm 6.2.
# TileLang includes rocWMMA only for two of its types, and some distributions do not have it.
_IN_PLACE_OF_ROCWMMA = "#include <hip/hip_bfloat16.h>\nusing float16_t = _Float16;\n"
_SECONDS_TO_ANSWER = 30


@dataclass(frozen=True)
class Compiler:
    clang: str
    root: Path  # of the HIP headers

    def command(self, arch: str) -> list[str]:
        options = ["-x", "hip", "-std=c++17", "-O3", f"--offload-arch={arch}", "--cuda-device-only", "-S"]
        # The headers of ROCm 6 read this macro, which clang 22 no longer defines.
        wavefront = f"-D__AMDGCN_WAVEFRONT_SIZE={rules('architectures')[arch].get('warp', 32)}"
        return [self.clang, *options, f"--rocm-path={self.root}", wavefront, "-Wno-macro-redefined"]

    def linker(self, arch: str) -> list[str]:
        return [self.clang, "-x", "assembler", "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib"]

    def knows(self, arch: str) -> bool:
        """Whether it has the card's back end, its device libraries and a linker. It compiles nothing to find out."""
        try:
            compiles, links = (_run([*each, "-###", os.devnull]) for each in (self.command(arch), self.linker(arch)))
        except (OSError, subprocess.TimeoutExpired):
            return False
        linker = re.search(r'"([^"]*lld[^"]*)"', links.stderr)
        return "error:" not in compiles.stderr + links.stderr and bool(linker and shutil.which(linker[1]))

    def build(self, source: str, arch: str, options: Sequence[str]) -> bytes:
        """The code object, with its assembly."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "rocwmma").mkdir()
            (folder / "rocwmma/rocwmma.hpp").write_text(_IN_PLACE_OF_ROCWMMA)
            code, assembly, binary = (folder / f"kernel.{suffix}" for suffix in ("hip", "s", "hsaco"))
            code.write_text(source, "utf-8")
            _require([*self.command(arch), *options, "-idirafter", name, str(code), "-o", str(assembly)])
            _require([*self.linker(arch), str(assembly), "-o", str(binary)])
            return machine_code.with_assembly(binary.read_bytes(), assembly.read_text("utf-8"))


def find(arch: str) -> Compiler | None:
    """The first that can compile for that card."""
    return _find(arch, *(os.environ.get(name, "") for name in ("ROCM_PATH", "HIP_CLANG_PATH", "PATH")))


@functools.cache
def _find(arch: str, rocm_path: str, clang_path: str, path: str) -> Compiler | None:
    roots = [root for root in _roots(rocm_path, path) if (root / _NEWEST_HEADER).is_file()]
    compilers = (Compiler(clang, root) for root in roots for clang in _clangs(root, clang_path, path))
    return next((each for each in compilers if each.knows(arch)), None)


def _roots(rocm_path: str, path: str) -> list[Path]:
    if rocm_path:
        return [Path(rocm_path)]
    hipcc = shutil.which("hipcc", path=path)
    return [*([Path(hipcc).resolve().parents[1]] if hipcc else []), Path("/opt/rocm"), Path("/usr")]


def _clangs(root: Path, clang_path: str, path: str) -> Iterator[str]:
    """ROCm's own first, and then the system's, from the newest."""
    own = [Path(clang_path)] if clang_path else [root / "lib/llvm/bin", root / "llvm/bin"]
    yield from (str(folder / "clang++") for folder in own if (folder / "clang++").is_file())
    if not clang_path:
        numbered = [each for folder in path.split(os.pathsep) for each in Path(folder).glob("clang++-[0-9][0-9]")]
        yield from map(str, sorted(numbered, key=lambda each: each.name, reverse=True))
        yield from filter(None, [shutil.which("clang++", path=path)])


def _run(command: list[str], seconds: float | None = _SECONDS_TO_ANSWER) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds)


def _require(command: list[str]) -> None:
    try:
        done = _run(command, None)  # the worker has a limit of its own
    except OSError as error:
        raise Failure("environment", f"{command[0]} cannot be run: {error}") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        errors = [line.partition("error: ")[2] for line in lines if "error: " in line]
        raise Failure("rejected", f"clang: {'; '.join(errors[:3] or lines[-3:])[:600]}")
