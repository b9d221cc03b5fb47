"""Finds the GPUs that the gate can use."""

import contextlib
import hashlib
import os
import sys
from typing import Any

from translate.core import installed, resources, rocm
from translate.core.diagnostics import refuse
from translate.core.failure import Failure
from translate.gate import in_worker
from translate.gate.job import Verdict
from translate.gate.toolkits import DEFAULT_ARCH as DEFAULT_ARCH
from translate.workers import architectures, remote
from translate.workers.fork_server import has_driver
from translate.workers.sandbox import Rights
from translate.workers.worker import Worker

_TOOLS = ("torch", "triton", "cuda-tile", "tilelang", "nvidia-cuda-tileiras", "numpy", "ml_dtypes")


def versions() -> dict[str, str | None]:
    return {name: installed.version(name) for name in _TOOLS}


def toolchain() -> dict[str, Any]:
    """The versions of all that a verdict depends on, this package's own code included."""
    our_digest = hashlib.sha256(b"".join(file.read_bytes() for file in resources.own_files())).hexdigest()
    return versions() | {"translate": our_digest, "python": list(sys.version_info[:2])}


def gpus(device: str | None = None) -> dict[str, tuple[str, str]]:
    """The name and architecture of each, by what CUDA_VISIBLE_DEVICES calls it."""
    return {number: (card["name"], card["arch"]) for number, card in _cards(device).items()}


def _cards(device: str | None) -> dict[str, dict[str, Any]]:
    if not has_driver():
        return {}
    # The first use of CUDA may have to make its device files.
    with (
        contextlib.closing(
            Worker(module="translate.gate.trial_kernels", device=device, rights=Rights(unconfined=True))
        ) as scout,
        contextlib.suppress(Failure),
    ):
        found = remote.call(scout, in_worker.gpus)
        visible = device or os.environ.get(rocm.visible_variable()) or ",".join(map(str, range(len(found))))
        return dict(zip(map(str.strip, visible.split(",")), found, strict=False))
    return {}


def find(arch: str | None, require_gpu: bool, device: str | None = None) -> Verdict:
    """A verdict that says where the checks will run, and nothing more."""
    card = next(iter(_cards(device).values()), {})
    gpu_arch = card.get("arch")
    is_nvidia = bool(gpu_arch and gpu_arch.startswith("sm_"))  # a draft that names no card is for those
    if gpu_arch and (arch == gpu_arch or (arch is None and is_nvidia)):
        architectures.add({gpu_arch: card["limits"]})
        return Verdict(gpu_arch, gpu=card["name"], processors=card["limits"]["processors"])
    if require_gpu:
        reason = f"the GPU here is {gpu_arch}, not {arch or DEFAULT_ARCH}" if gpu_arch else "torch finds none here"
        raise refuse("E302", f"a GPU is required, and {reason}")
    return Verdict(arch or DEFAULT_ARCH)
