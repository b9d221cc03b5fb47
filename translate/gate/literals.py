"""Tells a float constant that has lost digits. Its effect may hide within the rounding of every result."""

from translate.gate.case import is_float
from translate.gate.observation import Observation, Trial

_SAME, _NEAR = 2**-20, 2**-10  # as shares of the constant. A half's rounding lies between.


def altered(trial: Trial, found: Observation) -> tuple[float, float] | None:
    """A constant that only the source has, and one nearly like it that only the target has.

    It takes a case with no narrow floats, since a compiler may round a constant to those in advance.
    """
    if any(is_float(each.dtype) and each.dtype != "float32" for each in trial.case.arrays().values()):
        return None
    own, others = trial.reference.literals, found.literals
    lost = (a for a in sorted(own) if not any(_are_within(a, b, _SAME) for b in others))
    added = [b for b in sorted(others) if not any(_are_within(a, b, _SAME) for a in own)]
    return next(((a, b) for a in lost for b in added if _are_within(a, b, _NEAR)), None)


def _are_within(a: float, b: float, share: float) -> bool:
    return abs(a - b) <= share * a
