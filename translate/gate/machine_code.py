"""Reads what a compiler made of a kernel, from its binary."""

import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from translate.core import installed
from translate.core.failure import Failure
from translate.gate.observation import CallLog

_CUDA_MACHINE = b"\xbe\x00"  # in an ELF header


@dataclass(frozen=True)
class Binary:
    uses_tensor_cores: bool
    spilled_bytes: int  # for each thread

    @classmethod
    def of(cls, built: CallLog) -> "Binary":
        """Of all its launches together."""
        found = [describe(launch.binary) or {} for launch in built.launches]
        spilled = max((each.get("spilled_bytes", 0) for each in found), default=0)
        return cls(any(each.get("tensor_cores") for each in found), spilled)


@functools.lru_cache(16)
def disassemble(cubin: bytes) -> str:
    program = installed.program("cuobjdump", "triton")
    if not program:
        raise Failure("environment", "cuobjdump cannot read a compiled kernel: it is not installed")
    tools = Path(program).parent  # it runs nvdisasm, which lies beside it
    variables = {"PATH": str(tools), "TMPDIR": tempfile.gettempdir()}
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        try:
            command = [program, "-res-usage", "-sass", file.name]
            return subprocess.run(command, capture_output=True, text=True, check=True, env=variables).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise Failure("environment", f"cuobjdump cannot read a compiled kernel: {error}") from None


def is_cubin(binary: bytes) -> bool:
    return binary[18:20] == _CUDA_MACHINE


def describe(binary: bytes, shared: int = 0) -> dict[str, Any] | None:
    """`shared` is what the launch asks for. None for a binary that is not NVIDIA's."""
    if not is_cubin(binary):
        return None
    text = disassemble(binary)

    def most(name: str) -> int:
        return max(map(int, re.findall(rf"\b{name}:(\d+)", text)), default=0)

    has_tma = bool(re.search(r"\b(UTMA(LDG|STG)|UBLKCP)\b", text))
    return {
        "registers": most("REG"),
        "spilled_bytes": most("STACK"),
        "shared_bytes": max(shared, most("SHARED")),
        "tensor_cores": bool(re.search(r"\b\w*[HIQDO]G?MMA\b", text)),
        "tma": has_tma,
        "pipelined": bool(re.search(r"\b(LDGSTS|UTMALDG)\b", text)),  # loads that a thread does not wait for
    }
