"""What a worker does for the file that is being judged. It is never sent the right answers."""

import os
from typing import Any

import torch

from translate.gate import tensors
from translate.gate.case import Array, same_bits
from translate.gate.finders.function.eager import WorkCounter
from translate.gate.finders.function.host import Host, laid_out, simulating
from translate.gate.finders.function.host_watch import storage_of
from translate.gate.finders.function.subject import Instance, Tensors, arrays_of
from translate.gate.models.samples import Sample, Sizing
from translate.gate.models.target import MAX_STEPS
from translate.gate.observation import Conduct, Manner
from translate.gate.toolkits import Mode
from translate.workers import loading


class CandidateSide(Host):
    def __init__(self, file: loading.Subject, arch: str, calls: bytes, backward: bool, on_gpu: bool) -> None:
        super().__init__(file, arch, backward, on_gpu)
        self.adopt(calls)
        self._last: Instance | None = None
        self._last_results: Tensors = {}
        self._last_values: dict[str, Array] = {}  # what those held when they were returned

    def eager_work(self, sizing: Sizing) -> list[dict[str, Any]]:
        with self.blaming(), WorkCounter() as counter:
            self.subject.meta_tensors(sizing, self.backward)
        return list(counter.ops.values())

    def run(self, sample: Sample, manner: Manner, spares_integers: bool) -> tuple[dict[str, Array], Conduct]:
        os.environ["DISABLE_AUTOTUNE"] = "0" if manner.tunes else "1"
        self.spares_integers = spares_integers
        if self.toolkits:
            self.toolkits.pick = manner.pick
        if manner.reloads:
            self.load(self.subject.file)

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if name not in sample.inputs:
                return like
            return laid_out(tensors.as_tensor(sample.inputs[name]).to("cuda"), like, sample.theme)

        def keep(name: str, made: torch.Tensor) -> torch.Tensor:
            return (tensors.as_tensor(sample.inputs[name]).clone() if name in sample.inputs else made).to("cuda")

        if manner.reuses and (instance := self._last):
            for name in instance.tensors.keys() & sample.inputs.keys():
                instance.tensors[name].data.copy_(tensors.as_tensor(sample.inputs[name]))  # torch counts no change
        else:
            with self.blaming():
                instance = self._last = self.subject.instance(sample.sizing, make, keep)
        mode = Mode(
            checks_barriers=True, checks_races=True, poisons=True, unspecified=manner.open_values, max_steps=MAX_STEPS
        )
        found, conduct = self.call(instance, make, simulating(mode) if manner.launches else None)
        with self.blaming():
            values = arrays_of(found)
        conduct.overwrote_result = not all(
            same_bits(now, self._last_values[name]).all() for name, now in arrays_of(self._last_results).items()
        )
        inputs = set(map(storage_of, instance.tensors.values()))
        self._last_results = {name: tensor for name, tensor in found.items() if storage_of(tensor) not in inputs}
        self._last_values = values
        return values, conduct
