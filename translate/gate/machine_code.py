"""Reads what a compiler made of a kernel, from its binary."""

import functools
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from translate.core import installed
from translate.core.failure import Failure

if TYPE_CHECKING:  # a draft loads this module, and no NumPy
    from translate.gate.observation import CallLog

_CUDA_MACHINE, _AMD_MACHINE = b"\xbe\x00", b"\xe0\x00"  # in an ELF header
_ASSEMBLY_MARK = b"\0assembly\0"
_AMD_PRODUCT = re.compile(r"^\s*v_(mfma|smfmac|wmma|swmmac)_", re.MULTILINE)
_PRODUCT = re.compile(r"\b\w*[HIQDO]G?MMA\b")
# Not m8n8k4, which newer cards work out without tensor cores.
_PTX_PRODUCT = re.compile(rb"wgmma\.mma_async\.|tcgen05\.mma\.|mma\.sync\.aligned\.m16")
_OPERANDS = {
    "float16": r"\bHG?MMA(?!\S*\.(BF16|TF32))",
    "bfloat16": r"\bHG?MMA\S*\.BF16",
    "tfloat32": r"\bHG?MMA\S*\.TF32",
    "int8": r"\bIG?MMA\b",
    "float64": r"\bDMMA\b",
}


@dataclass(frozen=True)
class Binary:
    uses_tensor_cores: bool
    spilled_bytes: int  # for each thread
    spilling: str = ""  # the kernel that spills most
    cubins: tuple[bytes, ...] = field(default=(), repr=False, compare=False)
    is_known: bool = True  # False if the compiler stopped short of machine code

    @classmethod
    def of(cls, built: "CallLog", reads_code: bool = True) -> "Binary":
        """Of all its launches together. Unless it `reads_code`, which is slow, it finds no tensor cores."""
        launches = [each for each in built.launches if is_cubin(each.binary) or assembly_of(each.binary)]
        binaries = [each.binary for each in launches]
        spills = ((_spilled_bytes(each.binary), each.name) for each in launches)
        is_known = bool(launches) or not any(each.binary for each in built.launches)
        cubins = tuple(filter(is_cubin, binaries))
        return cls(reads_code and _uses_tensor_cores(binaries), *max(spills, default=(0, "")), cubins, is_known)

    def operands(self) -> set[str]:
        """The dtypes that NVIDIA's tensor cores multiply in it."""
        texts = list(map(disassemble, self.cubins))
        return {dtype for dtype, pattern in _OPERANDS.items() if any(re.search(pattern, text) for text in texts)}


def _spilled_bytes(binary: bytes) -> int:
    if assembly := assembly_of(binary):
        return _most(r"\.private_segment_fixed_size", assembly)
    return _most(r"\bSTACK", _dump(binary, "-res-usage"))


def _uses_tensor_cores(binaries: Sequence[bytes]) -> bool:
    """A cubin that has line numbers carries its PTX, which is far quicker to read."""
    if any(_PTX_PRODUCT.search(each) or _AMD_PRODUCT.search(assembly_of(each)) for each in binaries):
        return True
    return any(_PRODUCT.search(disassemble(each)) for each in binaries if is_cubin(each))


def with_assembly(code_object: bytes, assembly: str) -> bytes:
    """AMD's disassembler comes with no Python package, so the compiler's assembly is kept after the ELF's end."""
    return code_object + _ASSEMBLY_MARK + assembly.encode()


def assembly_of(binary: bytes) -> str:
    """Empty, unless it is AMD's."""
    return binary.partition(_ASSEMBLY_MARK)[2].decode() if binary[18:20] == _AMD_MACHINE else ""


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
    return max(map(int, re.findall(rf"{resource}: *(\d+)", usage)), default=0)


def is_cubin(binary: bytes) -> bool:
    return binary[18:20] == _CUDA_MACHINE


def describe(binary: bytes, shared: int = 0) -> dict[str, Any] | None:
    """`shared` is what the launch asks for. None for what is not machine code."""
    if assembly := assembly_of(binary):
        return {
            "registers": _most(r"\.vgpr_count", assembly),
            "spilled_bytes": _spilled_bytes(binary),
            "shared_bytes": max(shared, _most(r"\.group_segment_fixed_size", assembly)),
            "tensor_cores": bool(_AMD_PRODUCT.search(assembly)),
            "tma": False,
            "pipelined": bool(re.search(r"\b(global_load_lds|buffer_load_\w+ .* lds)", assembly)),
        }
    if not is_cubin(binary):
        return None
    text = disassemble(binary)
    has_tma = bool(re.search(r"\b(UTMA(LDG|STG)|UBLKCP)\b", text))
    return {
        "registers": _most(r"\bREG", text),
        "spilled_bytes": _most(r"\bSTACK", text),
        "shared_bytes": max(shared, _most(r"\bSHARED", text)),
        "tensor_cores": bool(_PRODUCT.search(text)),
        "tma": has_tma,
        "pipelined": bool(re.search(r"\b(LDGSTS|UTMALDG)\b", text)),  # loads that a thread does not wait for
    }
