"""Compares a call's results with eager torch's, by the same allowance as a kernel's."""

import ml_dtypes
import numpy as np

from translate.gate.case import Array, is_float, same_bits
from translate.gate.compare import SHARP_ENOUGH, Strictness, allowance, near
from translate.gate.models.samples import Sample


class Expectation:
    def __init__(self, sample: Sample, strictness: Strictness) -> None:
        self._sample, self._tolerance = sample, strictness.tolerance
        self.changed = [
            name
            for name, values in sample.expected.items()
            if name not in sample.inputs or not same_bits(values, sample.inputs[name]).all()
        ]
        self._allowed = {
            name: allowance(values, [rival[name] for rival in sample.rivals], np.ones(values.shape, bool), strictness)
            for name in self.changed
            if is_float((values := sample.expected[name]).dtype.name)
        }

    def looseness(self, name: str) -> float:
        """The allowance beyond rounding, as a share of how far the values lie apart. Constants show nothing."""
        values = self._sample.expected[name].astype(np.float64)
        finite = values[np.isfinite(values)]
        width = np.ptp(finite) if finite.size > 1 else np.abs(finite).sum()
        if name not in self._allowed:
            return 0.0 if width or values.size == 1 else np.inf
        if 4 * finite.size <= values.size or not width:
            return np.inf
        rounding = float(ml_dtypes.finfo(self._sample.expected[name].dtype).eps) * np.abs(finite).max()
        return float((self._allowed[name].max() - rounding) / width)

    def shown(self) -> set[str]:
        """The results for which agreeing on this sample is evidence."""
        return {name for name in self.changed if self.looseness(name) <= SHARP_ENOUGH + self._tolerance}

    def difference(self, found: dict[str, Array]) -> str:
        sample = self._sample
        if missing := sorted(sample.expected.keys() ^ found.keys()):
            return f"{missing[0]} is missing on one side"
        for name, expected in sample.expected.items():
            if (expected.shape, expected.dtype) != (found[name].shape, found[name].dtype):
                kinds = [f"{each.dtype}{list(each.shape)}" for each in (expected, found[name])]
                return f"{name} is {kinds[0]} in torch, and {kinds[1]} in the translation"
            allowed = self._allowed.get(name, np.zeros(expected.shape))
            # Where a step function makes the right answers differ, any of them will do.
            answers = [expected, *(rival[name] for rival in sample.rivals if name in self.changed)]
            right = np.logical_or.reduce(
                [
                    near(found[name], each, allowed) if is_float(expected.dtype.name) else found[name] == each
                    for each in answers
                ]
            )
            if not right.all():
                at = tuple(map(int, np.argwhere(~right)[0])) if right.ndim else ()
                values = f"{expected[at].item()!r} in torch, and {found[name][at].item()!r} in the translation"
                return (
                    f"{name}{list(at) or ''} is {values} (allowed: {allowed[at]:.3g}; {(~right).sum()} elements differ)"
                )
        return ""
