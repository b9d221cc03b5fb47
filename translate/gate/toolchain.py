"""Tells a broken toolchain from a broken kernel, by compiling one that cannot be wrong."""

import contextlib
import glob
import os
import shutil

from translate.core import extras, installed
from translate.core.diagnostics import Diagnostic, Refusal
from translate.core.failure import Failure
from translate.core.languages import LANGUAGES
from translate.core.resources import rules
from translate.core.vendors import is_amd, is_ascend
from translate.gate import cann, hip, in_worker
from translate.workers import remote
from translate.workers.worker import Worker

MACHINE_CODE = "machine code"


def own_compiler(arch: str, language: str) -> str | None:
    """The program that takes a language to a card's machine code, if that is installed and is no Python package."""
    if is_ascend(arch):
        return cann.find()
    compiler = hip.find(arch) if language == "tilelang" and is_amd(arch) else None
    return compiler.clang if compiler else None


def compiled_to(arch: str, language: str) -> str:
    """How far the language can be compiled for that card, here."""
    if own_compiler(arch, language):
        return MACHINE_CODE
    return str(rules("architectures")[arch].get("targets", {}).get(language, MACHINE_CODE))


def require(*languages: str) -> None:
    """Refuses at once where the installed versions show that these languages cannot be checked."""
    for language in languages:
        extras.require(f"checking {LANGUAGES[language].title}", language)
        if found := mixed_releases(language):
            raise Refusal(found)


def mixed_releases(language: str) -> Diagnostic | None:
    """Beside a package that pins an older nvcc, cuTile has a compiler only if a CUDA toolkit provides one."""
    if language != "cutile":
        return None
    table = rules("toolkits")["tileiras"]
    versions = {name: version for name in table["packages"] if (version := installed.version(name))}
    if len({tuple(version.split(".")[:2]) for version in versions.values()}) < 2 or _has_system_tileiras():
        return None
    found = ", ".join(f"{name} {version}" for name, version in versions.items())
    command = installed.install_command(*(f"{name}=={table['release']}.*" for name in table["packages"]))
    message = f"cuTile's compiler needs its parts from one release, and these are installed: {found}"
    return Diagnostic("E301", message, None, f"Run: {command}\n  {extras.IF_PINNED}")


def _has_system_tileiras() -> bool:
    homes = [*filter(None, [os.environ.get("CUDA_HOME")]), *glob.glob("/usr/local/cuda*")]
    return any(shutil.which(each) for each in ("tileiras", *(f"{home}/bin/tileiras" for home in homes)))


def problem(language: str, arch: str, on_gpu: bool = False, device: str | None = None) -> str:
    """What the compiler said if it cannot build the simplest kernel, or "". With `on_gpu`, that is run too."""
    with contextlib.closing(Worker(module="translate.gate.trial_kernels", device=device)) as worker:
        try:
            return remote.call(worker, in_worker.toolchain_problem, language, arch, on_gpu)
        except Failure as failure:
            return failure.message


def diagnostic(language: str, message: str) -> Diagnostic:
    text = f"{LANGUAGES[language].title} cannot build even the simplest kernel here: {message}"
    advice = rules("toolkits")["broken"][language].format(pip=installed.install_command())
    return Diagnostic("E301", text, None, advice)
