"""The module that the workers serve."""

from translate.gate.models.source import SourceSide
from translate.gate.models.target import TargetSide
from translate.gate.models.timing import TimedSide

__all__ = ["SourceSide", "TargetSide", "TimedSide"]

PRELOAD = ("torch._dynamo", "triton.language", "translate.gate.toolkits.triton.target")
