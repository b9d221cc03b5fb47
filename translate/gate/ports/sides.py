"""The module that the workers serve."""

from translate.gate.finders.function.side import CandidateSide
from translate.gate.finders.function.source import SourceSide
from translate.gate.ports.timing import TimedSide

__all__ = ["CandidateSide", "SourceSide", "TimedSide"]

PRELOAD = ("torch._dynamo", "triton.language", "translate.gate.toolkits.triton.launches")
