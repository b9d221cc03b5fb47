"""The file that is taken as right, in a worker. It makes inputs, and finds the right answers."""

import contextlib
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from translate.core.failure import Failure, Reportable
from translate.gate import tensors
from translate.gate.case import Array, Case, HostCall, Scalar, Sizing, is_float, same_bits
from translate.gate.compare import results_differ
from translate.gate.finders.function import acts, alternatives, scalars
from translate.gate.finders.function.host_watch import LIBRARIES, POISONS
from translate.gate.finders.function.modes import ReferenceMode
from translate.gate.finders.function.records import ANY_INTEGERS, FILLS_BY_ROLE, CallOptions, Place, Shapes
from translate.gate.finders.function.side import FunctionSide
from translate.gate.finders.function.subject import Maker, Tensors, arrays_of
from translate.gate.finders.function.values import (
    distinct_integers,
    generator,
    is_matrix,
    laid_out,
    may_be_data,
    random_values,
    varied,
)
from translate.gate.observation import CallLog, Observation, Trial
from translate.gate.samples import CallOutline
from translate.gate.side import allow_tuning
from translate.gate.toolkits import Mode
from translate.gate.values import any_integers, small_integers
from translate.simulators.rounding import Rounding
from translate.workers import calls, loading

PRELOAD = ("torch._dynamo", "translate.gate.finders.function.translation")
_REAL_BELOW = 2**23  # elements of an example whose own floats are kept
_MAY_OVERFLOW = ("large negative", "offset", "wide")
_OWN_INTEGERS = 0  # as a limit, it keeps the example's


class _PlainSoftmax(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_safe = func.overloadpacket.__name__ == "_safe_softmax"
        return (torch.softmax if is_safe else func)(*args, **kwargs or {})


class FunctionSource(FunctionSide):
    sees_timed_runs = False

    def __init__(self, file: loading.Subject, arch: str, options: CallOptions, is_strict: bool) -> None:
        """Unless `is_strict`, it is forgiven what hardware forgives: open padding, and a missing barrier."""
        allow_tuning(False)
        super().__init__(file, arch, options, on_gpu=False)
        self._count = 0  # of trials, which seeds each
        self._usual_mode = Mode(
            checks_races=True, checks_barriers=is_strict, poisons=is_strict, max_steps=acts.MAX_STEPS
        )
        self._data: set[str] = set()  # the latest trial's tensors of integers that may hold any
        self._examples: list[calls.Call] = []  # with their tensors' values, as far as those are needed
        if not options.shares_host_code:
            self._make_calls_portable()

    def _make_calls_portable(self) -> None:
        subject, examples = self.subject, self.options.examples
        found, failure = calls.find(subject.module, subject.entry, examples, runs=False)
        is_small = any(sum(each.numel() for each in call.tensors()) < _REAL_BELOW for call in found)
        if failure or is_small or not all(each.is_floating_point() for call in found for each in call.tensors()):
            found, failure = calls.find(subject.module, subject.entry, examples, is_real=True, runs=False)
        if failure:
            raise failure
        self._examples = subject.calls = found
        try:
            self.options = replace(self.options, portable_calls=pickle.dumps(subject.portable_calls()))
        except Exception as error:
            raise Failure("example", f"its arguments cannot be handed to another file: {error}") from None
        self._find_calls()

    def calls(self) -> tuple[CallOptions, list[list[tuple[int, Place]]]]:
        """What another side needs to make the same calls, and the numbers of each."""
        return self.options, [self.subject.numbers(call) for call in range(len(self.subject.calls))]

    def imported(self) -> list[Path]:
        """The user's other files that have been loaded."""
        files = {vars(each).get("__file__") for each in list(sys.modules.values()) if each}
        paths = {Path(each) for each in files if isinstance(each, str) and not each.startswith(LIBRARIES)}
        return sorted(each for each in paths - {self.subject.file.path} if each.is_absolute() and each.is_file())

    def layouts(self, call: int) -> list[dict[str, Any]]:
        return [
            {"dtype": tensors.dtype_name(each), "shape": list(each.shape), "strides": list(each.stride())}
            for each in self.subject.calls[call].tensors()
        ]

    def shapes(self, sizing: Sizing) -> Shapes | None:
        """Of its results, inputs and state. None if it rejects these sizes."""
        if self.file.language == "torch":
            with contextlib.suppress(Exception):
                return _shapes_of(self.subject.meta_tensors(sizing, with_layers=bool(sizing.state)))
        if not self.options.shares_host_code:  # what we translate needs no values for its shapes
            with contextlib.suppress(Failure):
                return _shapes_of(self.blank_call(sizing)[0])
        return None

    def outline(self, sizing: Sizing) -> CallOutline | None:
        """None if an argument is more than tensors and plain values."""
        with contextlib.suppress(Exception):
            return self.subject.outline(sizing)
        return None

    def trial(self, call: HostCall, is_whole: bool) -> Trial:
        """Raises where the source is not defined. Unless `is_whole`, the other right answers are left out."""
        self._count += 1
        if call.fill == "given" and not self._examples:
            subject = self.subject
            self._examples, failure = calls.find(subject.module, subject.entry, self.options.examples, is_real=True)
            if failure:
                raise failure
        limits = self._integer_limits(call)
        failures: list[Exception] = []
        for are_distinct, limit in [*((False, each) for each in limits), *((True, each) for each in limits if each)]:
            try:
                return self._trial(call, {}, self._maker(call, limit, are_distinct), is_whole)
            except (Failure, Reportable) as failure:
                failures.append(failure)
        raise failures[len(limits) - 1]

    def _integer_limits(self, call: HostCall) -> list[int]:
        """Integers may be indices, so ever smaller ones are tried."""
        has_integers = any(not each.is_floating_point() for each in self.subject.calls[call.sizing.call].tensors())
        if call.fill == "given" or not has_integers:
            return [_OWN_INTEGERS]
        limits = sorted({*call.sizing.numbers, 10, 2}, reverse=True)
        # A candidate may count on what the example's integers have in common, such as their order.
        return limits[-8:] if self.options.shares_host_code else [_OWN_INTEGERS, *limits[-5:]]

    def _maker(self, call: HostCall, limit: int, are_distinct: bool) -> Maker:
        torch.manual_seed(self._count)
        number = call.sizing.call
        real = self._examples[number].tensors() if self._examples else []
        given = self.subject.calls[number].tensors()
        pairs = zip(given, real, strict=False)
        first_matrix = next(filter(is_matrix, given), None)
        self._data = set()
        originals = {id(like): each for like, each in pairs if not isinstance(each, FakeTensor)}

        def values(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            is_kept = call.fill == "given" or not (like.is_floating_point() or limit)
            if is_kept and id(like) in originals and shape == like.shape:
                return originals[id(like)].detach()
            if may_be_data(originals.get(id(like), like), given):
                self._data.add(name)
            fill = "normal" if name.startswith("the ") or call.fill in ("given", ANY_INTEGERS) else call.fill
            if fill in FILLS_BY_ROLE:
                first, later, vectors = FILLS_BY_ROLE[fill]
                fill = first if like is first_matrix else later if is_matrix(like) else vectors
            if are_distinct and like.dtype in (torch.int32, torch.int64):
                return distinct_integers(shape, like.dtype, limit)
            return random_values(shape, like.dtype, fill, limit or 10)

        return values

    def replay(self, case: Case) -> Trial:
        """The answers for inputs that were saved."""
        assert case.call
        trial = self._trial(case.call, _tensors_of(case), None, True)
        return replace(trial, case=replace(trial.case, is_probe=case.is_probe))

    def named_sizes(self, sizing: Sizing) -> tuple[list[str], dict[str, Any]]:
        return self.subject.named_sizes(sizing)

    def other_scalars(self, number: int) -> dict[str, list[Scalar]]:
        """The values to try for each of a call's numbers and flags."""
        return {name: scalars.other_values(value) for name, value in self.subject.scalars(number).items()}

    def _require_dependence(self, call: HostCall, inputs: Tensors, expected: dict[str, Array]) -> None:
        """An argument that changes no result, such as a tile size, may have values that the other side cannot take."""
        try:
            usual = self._run(replace(call, scalars=()), dict(inputs))[0]
        except (Failure, Reportable):
            return
        changed = (name for name in usual if name not in expected or results_differ(usual[name], expected[name], 1e-3))
        if not any(changed):
            raise Failure("example", "its results do not depend on that argument")

    def _widen_integers(self, call: HostCall, inputs: Tensors, usual: dict[str, Array], log: CallLog) -> None:
        """Gives each tensor of integers its whole range, if the source then still does the same work."""
        shapes = {name: each.shape for name, each in usual.items()}

        def is_taken(changes: Tensors) -> bool:
            try:
                found, other = self._run(call, inputs | changes, max_steps=log.step_limit())
            except (Failure, Reportable):
                return False
            return ANY_INTEGERS not in other.loose_on and shapes == {name: each.shape for name, each in found.items()}

        widened = []
        for name in sorted(self._data):
            kind = generator(), inputs[name].shape, tensors.dtype_name(inputs[name])
            small, wide = torch.from_numpy(small_integers(*kind)), torch.from_numpy(any_integers(*kind))
            if is_taken({name: small}) and is_taken({name: wide}):  # a wide count might allocate that much
                inputs[name] = wide
                widened.append(name)
        if not widened:
            raise Failure("example", "it has no integers that are data")

    def has_integer_data(self, number: int) -> bool:
        given = self.subject.calls[number].tensors()
        return any(may_be_data(each, given) for each in given)

    def matrices(self, number: int) -> list[str]:
        """The dtype of each argument that has floats on several axes."""
        return [tensors.dtype_name(each) for each in self.subject.calls[number].tensors() if is_matrix(each)]

    def _trial(self, call: HostCall, inputs: Tensors, values: Maker | None, is_whole: bool) -> Trial:
        expected, log = self._run(call, inputs, values)
        if values and call.fill == ANY_INTEGERS:
            self._widen_integers(call, inputs, expected, log)
            expected, log = self._run(call, inputs)
        if values and call.scalars:
            self._require_dependence(call, inputs, expected)
        arrays = arrays_of(inputs)
        case = Case.of_call(self.subject.entry, call, arrays)
        trial = Trial(case, Observation.of_call(expected, arrays, log), Observation({}))
        if log.launches:
            self._add_answers_of_kernels(trial, call, inputs, is_whole)
        elif is_whole:
            with self.blaming("example"):
                precise, *trial.alternatives = alternatives.in_float64(self.subject, call, inputs, self.options)
            trial.in_float64 = Observation(precise)
        if not self.options.shares_host_code:
            self._leave_extremes_open(trial, call, inputs)
        elif call.fill == "nan" and log.spreads_nan:  # the kernels may add a NaN, and may not lose one
            _leave_open(trial, {name: np.asarray(expected[name] == expected[name]) for name in trial.reference.writers})
        return trial

    def _run(
        self, call: HostCall, inputs: Tensors, values: Maker | None = None, poison: int = 0, **changes: Any
    ) -> tuple[dict[str, Array], CallLog]:
        """What `inputs` lacks is made by `values`, and added. `changes` are to the simulators' mode."""
        # Eager torch has no strides to get wrong, and may refuse some.
        layout = "packed" if self.options.shares_host_code else call.layout

        def make(name: str, shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
            if name not in inputs:
                assert values
                with _disable_current_modes():  # a gradient is made during the call, and is none of its draws
                    inputs[name] = values(name, shape, like)
            return laid_out(inputs[name], like, layout)

        def keep(name: str, made: torch.Tensor) -> torch.Tensor:
            return inputs.setdefault(name, varied(made)).clone()

        with self.blaming("example"):
            instance = self.subject.instance(call.sizing, make, keep, call.scalars)
        with ReferenceMode() as mode:
            found, log = self.call(instance, make, acts.simulating(replace(self._usual_mode, **changes)), poison)
        log.draws, log.loose_on, log.spreads_nan = mode.draws.count, mode.loose_on, mode.spreads_nan
        return arrays_of(found), log

    def _add_answers_of_kernels(self, trial: Trial, call: HostCall, inputs: Tensors, is_whole: bool) -> None:
        """A kernel's dtypes are its own affair, so its arithmetic is widened, and its inputs move by a rounding."""
        expected = trial.reference.values
        if is_whole or any(_is_poison(each, 0).any() for name, each in expected.items() if name not in inputs):
            rounding = Rounding(keeps_casts=call.keeps_casts)
            precise = self._run(call, inputs, poison=1, precise=True, rounding=rounding, checks_races=False)[0]
            trial.in_float64 = Observation(precise)
            _leave_open(trial, {name: _is_poison(expected[name], 0) & _is_poison(precise[name], 1) for name in precise})
        roundings = (False, True) if self.options.is_tf32 else (False,)
        for truncates in roundings if is_whole else ():
            moved = {name: alternatives.moved(each, truncates) for name, each in inputs.items()}
            with contextlib.suppress(Failure, Reportable):
                other = self._run(call, moved, checks_races=False)[0]
                halfway = {name: alternatives.between(expected[name], other[name], truncates) for name in other}
                trial.alternatives.append(halfway)
        if is_whole and any(each.met_directed_rounding for each in trial.reference.log.launches):
            trial.to_nearest = self._run(call, inputs, rounding=Rounding(to_nearest=True), checks_races=False)[0]
        if any(each.met_open_values for each in trial.reference.log.launches):
            other = self._run(call, inputs, unspecified=3)[0]
            _leave_open(trial, {name: ~same_bits(expected[name], other[name]) for name in other})

    def _leave_extremes_open(self, trial: Trial, call: HostCall, inputs: Tensors) -> None:
        """Two authors' formulas may overflow at different points."""
        if call.fill in ("nan", "infinite") and not trial.reference.log.launches:
            # torch's attention gives zeros for a row of NaN, which the formula does not.
            with sdpa_kernel(SDPBackend.MATH), _PlainSoftmax():
                plain = self._run(call, inputs)[0]
            expected = trial.reference.values
            _leave_open(
                trial, {name: np.asarray((a != a) & (expected[name] == expected[name])) for name, a in plain.items()}
            )
        if call.fill in (*_MAY_OVERFLOW, "infinite"):
            results = trial.reference.values.items()
            floats = {name: each.astype(np.float64) for name, each in results if is_float(each.dtype.name)}
            is_open = np.isnan if call.fill == "infinite" else lambda values: ~np.isfinite(values)
            _leave_open(trial, {name: is_open(each) for name, each in floats.items()})

    def idle_inputs(self, case: Case, expected: Observation, names: list[str]) -> list[str]:
        """Those of these whose values do not show in any result."""
        return [name for name in names if self._is_idle(case, expected.values, name, ())]

    def has_idle_end(self, case: Case, expected: Observation, ends: list[tuple[str, int]]) -> bool:
        """Whether the last slice of one of these inputs' axes is not written, and does not show in any result."""
        slices = ((name, (*[slice(None)] * axis, -1)) for name, axis in ends if is_float(case.arguments[name].dtype))
        return any(self._is_idle(case, expected.values, name, at) for name, at in slices)

    def _is_idle(self, case: Case, expected: dict[str, Array], name: str, at: tuple[Any, ...]) -> bool:
        assert case.call
        if not same_bits(expected[name], case.inputs()[name])[at].all():
            return False
        inputs = _tensors_of(case)
        old = inputs[name][at]
        inputs[name][at] = (2 + 1.5 * old.float() + torch.randn(old.shape)).to(old.dtype)
        with contextlib.suppress(Failure, Reportable):
            other = self._run(case.call, inputs)[0]
            other[name][at] = expected[name][at]
            return all(same_bits(other[each], expected[each]).all() for each in other)
        return False


def _shapes_of(found: Tensors) -> Shapes:
    return {name: tuple(each.shape) for name, each in found.items()}


def _tensors_of(case: Case) -> Tensors:
    return {name: tensors.as_tensor(array).clone() for name, array in case.inputs().items()}


def _leave_open(trial: Trial, masks: dict[str, Array]) -> None:
    trial.undefined |= {name: mask | trial.undefined.get(name, False) for name, mask in masks.items()}


def _is_poison(values: Array, which: int) -> Array:
    if not is_float(values.dtype.name):
        return np.asarray(values == POISONS[which].integer)
    wide = values.astype(np.float64)
    return np.asarray(np.isin(wide, (777, 776, 224)) if which else np.isnan(wide))  # as each dtype rounds it
