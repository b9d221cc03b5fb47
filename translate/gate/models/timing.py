"""What a worker does on a GPU at the example's own sizes, for either side."""

import os
import zlib

import torch

from translate.core.failure import Failure, describe
from translate.gate import tensors, timing
from translate.gate.case import Array
from translate.gate.finders.function.subject import Instance, Subject, Tensors
from translate.gate.models.samples import Sizing
from translate.gate.models.source import random_values, varied
from translate.gate.models.target import TargetSide
from translate.workers import loading

_COMPARED = 2**18  # elements of each result


class TimedSide:
    def __init__(
        self, file: loading.Subject, arch: str, examples: tuple[str, ...], backward: bool, is_tf32: bool
    ) -> None:
        if file.beside:
            subject = TargetSide(file, arch, examples, backward, True).subject
        else:
            subject = Subject(file)
            subject.find_calls(examples)
        self._start(subject, backward, is_tf32)

    def _start(self, subject: Subject, backward: bool, is_tf32: bool) -> None:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_tf32
        self._subject, self._backward = subject, backward
        self._gradients: Tensors = {}
        self._fill = ""
        self._instance: Instance | None = None

    def _make(self, name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
        torch.manual_seed(zlib.crc32(name.encode()))
        return random_values(shape, like.dtype, self._fill, 2, "cuda")

    def _keep(self, name: str, made: torch.Tensor) -> torch.Tensor:
        return varied(made.to("cuda"))

    def _incoming(self, name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
        """A result's gradient. It is made once, so that no timed call pays for it."""
        if name not in self._gradients:
            self._gradients[name] = self._make(name, shape, like)
        return self._gradients[name]

    def _call(self) -> Tensors:
        assert self._instance
        return self._instance.results(self._incoming if self._backward else None)

    def prepare(self, sizing: Sizing, fill: str) -> dict[str, Array]:
        """Makes the first call, which tunes. Returns elements from all over each result."""
        os.environ["DISABLE_AUTOTUNE"] = "0"
        self._fill = fill
        try:
            torch.manual_seed(0)
            with torch.device("cuda"):
                self._instance = self._subject.instance(sizing, self._make, self._keep)
            found = {name: each.detach().reshape(-1) for name, each in self._call().items()}
            return {name: tensors.copy_of(each[:: each.numel() // _COMPARED | 1]) for name, each in found.items()}
        except Exception as error:
            raise Failure("example", describe(error)[:600]) from None

    def time(self, runs: int) -> tuple[list[float], float]:
        return timing.measure(self._call, (), runs)
