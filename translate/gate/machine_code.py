"""Reads what a compiler made of a kernel, from its binary."""

import functools
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from translate.core import installed
from translate.core.failure import Failure
from translate.gate.observation import CallLog

_CUDA_MACHINE = b"\xbe\x00"  # in an ELF header
_PRODUCT = re.compile(r"\b\w*[HIQDO]G?MMA\b")
# Not m8n8k4, which newer cards work out without tensor cores.
_PTX_PRODUCT = re.compile(rb"wgmma\.mma_async\.|tcgen05\.mma\.|mma\.sync\.aligned\.m16")


@dataclass(frozen=True)
class Binary:
    uses_tensor_cores: bool
    spilled_bytes: int  # for each thread
    spilling: str = ""  # the kernel that spills most

    @classmethod
    def of(cls, built: CallLog, reads_code: bool = True) -> "Binary":
        """Of all its launches together. Unless it `reads_code`, which is slow, it finds no tensor cores."""
        launches = [each for each in built.launches if is_cubin(each.binary)]
        spills = ((_most("STACK", _dump(each.binary, "-res-usage")), each.name) for each in launches)
        return cls(reads_code and _uses_tensor_cores([each.binary for each in launches]), *max(spills, default=(0, "")))


def _uses_tensor_cores(cubins: Sequence[bytes]) -> bool:
    """A cubin that has line numbers carries its PTX, which is far quicker to read."""
    if any(_PTX_PRODUCT.search(cubin) for cubin in cubins):
        return True
    return any(_PRODUCT.search(disassemble(cubin)) for cubin in cubins)


def disassemble(cubin: bytes) -> str:
    return _dump(cubin, "-res-usage", "-sass")


@functools.lru_cache(32)
def _dump(cubin: bytes, *options: str) -> str:
    program = installed.program("cuobjdump", "triton")
    if not program:
        raise Failure("environment", "cuobjdump cannot read a compiled kernel: it is not installed")
    tools = Path(program).parent  # it runs nvdisasm, which lies beside it
    variables = {"PATH": str(tools), "TMPDIR": tempfile.gettempdir()}
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        try:
            command = [program, *options, file.name]
            return subprocess.run(command, capture_output=True, text=True, check=True, env=variables).stdout
        except (OSError, subprocess.CalledProcessError) as error:
            raise Failure("environment", f"cuobjdump cannot read a compiled kernel: {error}") from None


def _most(resource: str, usage: str) -> int:
    return max(map(int, re.findall(rf"\b{resource}:(\d+)", usage)), default=0)


def is_cubin(binary: bytes) -> bool:
    return binary[18:20] == _CUDA_MACHINE


def describe(binary: bytes, shared: int = 0) -> dict[str, Any] | None:
    """`shared` is what the launch asks for. None for a binary that is not NVIDIA's."""
    if not is_cubin(binary):
        return None
    text = disassemble(binary)
    has_tma = bool(re.search(r"\b(UTMA(LDG|STG)|UBLKCP)\b", text))
    return {
        "registers": _most("REG", text),
        "spilled_bytes": _most("STACK", text),
        "shared_bytes": max(shared, _most("SHARED", text)),
        "tensor_cores": bool(_PRODUCT.search(text)),
        "tma": has_tma,
        "pipelined": bool(re.search(r"\b(LDGSTS|UTMALDG)\b", text)),  # loads that a thread does not wait for
    }
