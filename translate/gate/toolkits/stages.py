"""Saves the compilers' own forms of each kernel that is built, for --dump."""

import re
from collections.abc import Callable
from pathlib import Path

from translate.gate import machine_code

folder: Path | None = None  # of this worker


def keep(kernel: str, stages: Callable[[], dict[str, str]], binary: bytes) -> bytes:
    if folder:
        write(folder, kernel, stages(), binary)
    return binary


def write(into: Path, kernel: str, stages: dict[str, str], binary: bytes) -> None:
    last = {"sass": machine_code.disassemble(binary)} if machine_code.is_cubin(binary) else {}
    if assembly := machine_code.assembly_of(binary):
        last["amdgcn"] = assembly
    for suffix, text in (stages | last).items():
        (into / f"{re.sub(r'[^A-Za-z0-9_]', '_', kernel)}.{suffix}").write_text(text, "utf-8")
