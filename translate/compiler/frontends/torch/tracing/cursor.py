"""Where the traced call has got to."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from translate.compiler.frontends.torch.tracing.bytecode import Place

UNKNOWN: Any = object()


@dataclass
class Cursor:
    frame: FrameType | None = None
    place: Place = field(default_factory=Place)
    top: Any = UNKNOWN  # the value that the last instruction left on the stack
    is_busy: bool = False  # what is read now is read by the tracer, and not by the call

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        was_busy, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = was_busy


def is_importing(frame: FrameType | None) -> bool:
    """Whether a module that the call imports is still being run."""
    while frame:
        if frame.f_code.co_name == "_find_and_load":
            return True
        frame = frame.f_back
    return False
