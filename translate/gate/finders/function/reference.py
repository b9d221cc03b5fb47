"""The source's part of a comparison of whole calls: its answers, each of which its worker is asked for once."""

import ast
import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from translate.core.assumptions import Sizes
from translate.core.diagnostics import refuse
from translate.core.failure import Failure
from translate.gate import in_worker
from translate.gate.assumed_layouts import aligned_length
from translate.gate.case import Case, HostCall, Scalar, Sizing, is_float, numpy_dtype
from translate.gate.finders.function import size_names
from translate.gate.finders.function.records import CallOptions, Shapes
from translate.gate.finders.function.small_sizes import elements
from translate.gate.job import Job
from translate.gate.observation import CallLog, Trial
from translate.gate.pool import WorkerPool
from translate.gate.samples import CallOutline
from translate.workers import remote

AFFORDABLE = 2**22  # the most elements that a call may have to be simulated
Flaw = tuple[str, str]  # what is wrong, and with which tensor


def options_of(job: Job) -> CallOptions:
    return CallOptions(job.examples, job.backward, job.is_tf32, shares_host_code=job.is_translation)


class Reference:
    """Several candidates may share it, each in a thread of its own."""

    def __init__(self, pool: WorkerPool, is_strict: bool = False) -> None:
        self.job, self._lock = pool.job, threading.RLock()
        self._answers: dict[HostCall, Trial | Failure] = {}
        self._whole: set[HostCall] = set()  # failures, and trials that have their other right answers
        self._shapes: dict[Sizing, Shapes | None] = {}
        self._usual_flaws: set[Flaw] | None = None  # those that it has at sizes like the example's too
        arguments = self.job.source, pool.verdict.arch, options_of(self.job), is_strict
        with self.job.explaining():
            self._side = remote.create(pool.start(is_source=True), in_worker.FunctionSource, *arguments).result()
            self.options, self.numbers = self._side.calls()
            self.given = [Sizing(call, tuple(n for n, _ in each)) for call, each in enumerate(self.numbers)]
            self._entries = _entries_of(self.job) if self.job.assumptions.conditions else []
            for sizing in self.given if self.job.assumptions.conditions else ():
                self._require_assumed(sizing)
            self._examples = [self._side.layouts(each.call) for each in self.given if self.job.assumptions.layouts]
            self._require_assumed_layouts()
            for sizing in () if self.job.is_translation else self.given:
                if self.shapes(sizing) is None:
                    self._side.require(sizing)  # raises the reason
            pool.verdict.imported = self._side.imported()
        self.largest = max(self.given, key=self.size)

    @contextlib.contextmanager
    def _asking(self) -> Iterator["in_worker.FunctionSource"]:
        with self._lock, self.job.explaining():
            yield self._side

    def _named_sizes(self, sizing: Sizing) -> Sizes:
        parameters, sizes = self._side.named_sizes(sizing)
        return size_names.with_unpacked(sizes, parameters, self._entries)

    def _require_assumed(self, example: Sizing) -> None:
        sizes = self._named_sizes(example)
        answers = self.job.assumptions.answers(sizes)
        for text in self.job.assumptions.conditions:
            if not answers.get(text):
                problem = "does not hold of an example" if text in answers else "names something that is no size"
                advice = f"That example has {', '.join(f'{name} = {value}' for name, value in sizes.items())}."
                raise refuse("T004", f"--assume {text!r} {problem}", self.job.in_source(0), advice)

    def _require_assumed_layouts(self) -> None:
        for each in itertools.chain.from_iterable(self._examples):
            itemsize = numpy_dtype(each["dtype"]).itemsize
            if word := self.job.assumptions.broken_by_layout(each["shape"], each["strides"], itemsize):
                advice = f"That example has a {each['dtype']}{each['shape']} with the strides {each['strides']}."
                raise refuse("T004", f"--assume {word!r} does not hold of an example", self.job.in_source(0), advice)

    def _has_aligned_rows(self, sizing: Sizing) -> bool:
        """A sizing's last numbers are the shapes of its call's tensors, which are laid out without gaps."""
        numbers = list(sizing.numbers)
        for each in reversed(self._examples[sizing.call]):
            shape = [numbers.pop() for _ in each["shape"]][::-1]
            if math.prod(shape[:-1]) > 1 and aligned_length(shape[-1], each["dtype"]) != shape[-1]:
                return False
        return True

    def _as_assumed(self, call: HostCall) -> HostCall:
        assumed = self.job.assumptions
        is_ruled_out = assumed.is_contiguous and call.has_gaps
        is_ruled_out |= assumed.is_aligned and call.layout not in ("packed", "sliced", "interleaved")
        return replace(call, layout="packed") if is_ruled_out else call

    def conditions_broken_by(self, sizing: Sizing) -> list[str]:
        with self._asking():
            answers = self.job.assumptions.answers(self._named_sizes(sizing))
        return [text for text, holds in answers.items() if not holds]

    def at_full_size(self, fill: str = "uniform") -> Case:
        """The largest example, with no values."""
        return self.without_values(self.largest, fill)

    def at_other_sizes(self, fill: str = "uniform") -> list[Case]:
        """The other examples, likewise."""
        return [self.without_values(each, fill) for each in self.given if each != self.largest]

    def without_values(self, sizing: Sizing, fill: str = "uniform") -> Case:
        variants = (each for kernel in self.job.kernels for each in kernel.variants if sizing.call in each.calls)
        layout = "packed" if self.job.is_translation and not any(each.has_own_layouts for each in variants) else "given"
        return Case.of_call(self.job.kernels[0].name, HostCall(sizing, fill, layout))

    def shapes(self, sizing: Sizing) -> Shapes | None:
        """None where the source rejects the sizes, or the user's assumptions do."""
        if sizing not in self._shapes:
            with self._asking() as side:
                assumed = self.job.assumptions
                is_allowed = not assumed.conditions or assumed.allow(self._named_sizes(sizing))
                is_allowed &= not assumed.is_aligned or self._has_aligned_rows(sizing)
                self._shapes[sizing] = side.shapes(sizing) if is_allowed else None
        return self._shapes[sizing]

    def outline(self, sizing: Sizing) -> CallOutline | None:
        with self._asking() as side:
            return side.outline(sizing)

    def size(self, sizing: Sizing) -> int:
        return elements(self.shapes(sizing) or {})

    def answer(self, call: HostCall, is_whole: bool = True) -> Trial | Failure:
        """Other right answers take several more runs, so a trial has them only once it is asked for whole."""
        call = self._as_assumed(call)
        with self._asking() as side:
            if call not in self._answers or (is_whole and call not in self._whole):
                try:
                    self._answers[call] = side.trial(call, is_whole)
                except Failure as failure:
                    if failure.kind not in ("fault", "rejected", "example"):
                        raise
                    self._answers[call] = failure
                if is_whole or isinstance(self._answers[call], Failure):
                    self._whole.add(call)
            return self._answers[call]

    def trial(self, call: HostCall, is_whole: bool = True) -> Trial | None:
        """None where the source is not defined, or leaves out work that it does at sizes like the example's."""
        answer = self.answer(call, is_whole)
        if isinstance(answer, Failure):
            return None
        if self._usual_flaws is None or call.fill not in ("normal", "uniform"):
            return answer
        flaws = _flaws(answer) - self._usual_flaws
        # A function need not take negative values, and a NaN on both sides is agreement.
        return None if any(call.fill == "uniform" or kind != "NaN" for kind, _ in flaws) else answer

    def other_scalars(self, sizing: Sizing) -> dict[str, list[Scalar]]:
        with self._asking() as side:
            return side.other_scalars(sizing.call)

    def has_integer_data(self, sizing: Sizing) -> bool:
        with self._asking() as side:
            return side.has_integer_data(sizing.call)

    def matrices(self, sizing: Sizing) -> list[str]:
        with self._asking() as side:
            return side.matrices(sizing.call)

    def replay(self, case: Case) -> Trial:
        with self._asking() as side:
            return side.replay(case).with_settings(**vars(case.settings))

    def build(self, case: Case) -> CallLog:
        with self._asking() as side:
            return side.build(case)

    def calibrate(self, trial: Trial) -> bool:
        """Notes which flaws `trial` is to pass over. Returns whether this one has no others."""
        # An example that can be simulated shows what the source is meant to do.
        is_small = self.size(self.largest) <= AFFORDABLE
        meant = self.answer(HostCall(self.largest), is_whole=False) if is_small else trial
        self._usual_flaws = _flaws(trial if isinstance(meant, Failure) else meant)
        return _flaws(trial) <= self._usual_flaws

    def is_defined(self, sizing: Sizing) -> bool:
        if not 0 < self.size(sizing) <= AFFORDABLE:
            return False
        return self.job.source.language == "torch" or bool(self.trial(HostCall(sizing), is_whole=False))

    def usual(self, base: Sizing) -> Trial:
        answer = self.answer(HostCall(base))
        assert not isinstance(answer, Failure)
        return answer

    def contract(self, base: Sizing) -> dict[str, Any]:
        trial = self.usual(base)
        with self._asking() as side:
            calls = [side.layouts(each.call) for each in self.given]
        return {
            "calls": calls,
            "mutates": [name for name in trial.case.arguments if name in trial.reference.writers],
            "gradients": self.job.backward,
            "tolerance": self.job.tolerance,
            "assume": list(self.job.assumptions.texts),
            "precision": "tf32" if self.job.is_tf32 else "exact",
        }

    def result_bytes(self, base: Sizing) -> int:
        """Of the results that the largest example allocates."""
        trial, shapes = self.usual(base), self.shapes(self.largest) or {}
        results = shapes.keys() - trial.case.arguments.keys()
        return sum(math.prod(shapes[name]) * trial.reference.values[name].itemsize for name in results)

    def idle_inputs(self, base: Sizing) -> list[str]:
        """The arguments that it reads, and whose values never show."""
        usual = self.usual(base)
        read = (name for name in usual.reference.log.read if not name.startswith("self."))
        idle = sorted(name for name in read if is_float(usual.case.arguments[name].dtype))
        for fill in ("normal", "uniform"):
            if idle and (trial := self.trial(HostCall(base, fill))):
                with self._asking() as side:
                    idle = side.idle_inputs(trial.case, trial.reference, idle)
        return idle

    def has_idle_end(self, trial: Trial, ends: list[tuple[str, int]]) -> bool:
        with self._asking() as side:
            return side.has_idle_end(trial.case, trial.reference, ends)


def _entries_of(job: Job) -> list[ast.FunctionDef]:
    files = [(job.source_lines, job.source), *([] if job.is_translation else [(job.target_lines, job.target)])]
    return [entry for lines, file in files if (entry := size_names.entry_in(lines, file.kernels[0]))]


def _flaws(trial: Trial) -> set[Flaw]:
    """Signs that the source was not meant for these sizes."""
    floats = {name: each for name, each in trial.reference.values.items() if is_float(each.dtype.name)}
    found = {("NaN", name) for name, each in floats.items() if np.isnan(each.astype(np.float32)).any()}
    found |= {("not written", name) for name, mask in trial.undefined.items() if mask.any()}
    launches = trial.reference.log.launches
    return found | {(f"partly read by {each.name}", name) for each in launches for name in each.partly_read}
