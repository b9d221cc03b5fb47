"""The source's part of a comparison: its answers, each of which its worker is asked for once."""

import math
import threading
from dataclasses import replace
from typing import Any

import numpy as np

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate.case import is_float, same_bits
from translate.gate.finders.function.small_sizes import Shapes, elements
from translate.gate.job import Job
from translate.gate.models.samples import Sample, Sizing, Theme
from translate.gate.observation import Answer
from translate.workers.worker import Worker

AFFORDABLE = 2**22  # the most elements that a call may have to be simulated


class Reference:
    """Several candidates may share it, each in a thread of its own."""

    def __init__(self, job: Job, arch: str, worker: Worker, is_strict: bool = False) -> None:
        self.job, self._worker, self._lock = job, worker, threading.RLock()
        self.ask("SourceSide", job.source, arch, job.examples, job.backward, job.is_tf32, is_strict)
        self.calls, self.numbers = self.ask("calls")
        self._answers: dict[tuple[Sizing, Theme], Answer | Failure] = {}
        self._complete: set[tuple[Sizing, Theme]] = set()  # answers that have their rivals, and failures
        self._shapes: dict[Sizing, Shapes | None] = {}
        self._usual_flaws: set[str] | None = None  # those that it has at sizes like the example's too
        self.given = [Sizing(call, tuple(n for n, _ in each)) for call, each in enumerate(self.numbers)]
        for sizing in self.given:
            if self.shapes(sizing) is None:
                self.ask("require", sizing)  # raises the reason
        self.largest = max(self.given, key=self.size)

    def ask(self, method: str, *args: Any) -> Any:
        with self._lock:
            try:
                return self._worker.call(method, *args)
            except Failure as failure:
                raise Refusal(self.job.explain(failure, True)) from None

    def shapes(self, sizing: Sizing) -> Shapes | None:
        if sizing not in self._shapes:
            self._shapes[sizing] = self.ask("shapes", sizing)
        return self._shapes[sizing]

    def size(self, sizing: Sizing) -> int:
        return elements(self.shapes(sizing) or {})

    def answer(self, sizing: Sizing, theme: Theme, has_rivals: bool = True) -> Answer | Failure:
        """Rivals take several more runs, so an answer has them only once they are asked for."""
        key = sizing, theme
        with self._lock:
            if key not in self._answers or (has_rivals and key not in self._complete):
                try:
                    self._answers[key] = self._worker.call("sample", sizing, theme, has_rivals)
                except Failure as failure:
                    if failure.kind not in ("fault", "rejected", "example"):
                        raise Refusal(self.job.explain(failure, True)) from None
                    self._answers[key] = failure
                if has_rivals or isinstance(self._answers[key], Failure):
                    self._complete.add(key)
            return self._answers[key]

    def adopt(self, saved: Sample) -> None:
        """Takes these inputs for their sizes and theme."""
        self._answers[saved.sizing, saved.theme] = self.ask("replay", saved)
        self._complete.add((saved.sizing, saved.theme))

    def sample(self, sizing: Sizing, theme: Theme, has_rivals: bool = True) -> Answer | None:
        """None where the source is not defined, or leaves out work that it does at sizes like the example's."""
        answer = self.answer(sizing, theme, has_rivals)
        if isinstance(answer, Failure):
            return None
        if self._usual_flaws is None or theme.fill not in ("signed", "positive"):
            return answer
        flaws = _flaws(answer) - self._usual_flaws
        # A function need not take negative values, and a NaN on both sides is agreement.
        return None if any(theme.fill == "positive" or not flaw.endswith("NaN") for flaw in flaws) else answer

    def calibrate(self, answer: Answer) -> bool:
        """Notes which flaws `sample` is to pass over. Returns whether this answer has no others."""
        # An example that can be simulated shows what the source is meant to do.
        is_small = self.size(self.largest) <= AFFORDABLE
        meant = self.answer(self.largest, Theme("positive"), has_rivals=False) if is_small else answer
        self._usual_flaws = _flaws(answer if isinstance(meant, Failure) else meant)
        return _flaws(answer) <= self._usual_flaws

    def is_defined(self, sizing: Sizing) -> bool:
        if not 0 < self.size(sizing) <= AFFORDABLE:
            return False
        return self.job.source.language == "torch" or bool(self.sample(sizing, Theme("positive"), has_rivals=False))

    def usual(self, base: Sizing) -> Answer:
        answer = self.answer(base, Theme("positive"))
        assert not isinstance(answer, Failure)
        return answer

    def contract(self, base: Sizing) -> dict[str, Any]:
        sample = self.usual(base).sample
        inputs, expected = sample.inputs, sample.expected
        return {
            "calls": [self.ask("layouts", each.call) for each in self.given],
            "mutates": [
                name for name in inputs if name in expected and not same_bits(inputs[name], expected[name]).all()
            ],
            "gradients": self.job.backward,
            "tolerance": self.job.tolerance,
            "precision": "tf32" if self.job.is_tf32 else "exact",
        }

    def result_bytes(self, base: Sizing) -> int:
        """Of the results that the largest example allocates."""
        sample, shapes = self.usual(base).sample, self.shapes(self.largest) or {}
        return sum(
            math.prod(shapes[name]) * sample.expected[name].itemsize for name in shapes.keys() - sample.inputs.keys()
        )

    def idle_inputs(self, base: Sizing) -> list[str]:
        """The arguments that it reads, and whose values never show."""
        sample, conduct = self.usual(base)
        idle = sorted(n for n in conduct.read if is_float(sample.inputs[n].dtype.name) and not n.startswith("self."))
        for fill in ("signed", "positive"):
            answer = self.sample(base, Theme(fill))
            if answer and idle:
                idle = self.ask("idle_inputs", replace(answer.sample, rivals=[]), idle)
        return idle


def _flaws(answer: Answer) -> set[str]:
    """Signs that the source was not meant for these sizes."""
    sample, conduct = answer
    floats = {name: each for name, each in sample.expected.items() if is_float(each.dtype.name)}
    found = {f"{name} is NaN" for name, each in floats.items() if np.isnan(each.astype(np.float32)).any()}
    found |= {f"{name} is not written" for name, mask in sample.open.items() if mask.any()}
    return found | {f"{each.name} skips {name}" for each in conduct.launches for name in each.partly_read}
