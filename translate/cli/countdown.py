"""Works out how much of a stage is left, from the counts such as `3/10` that begin its messages."""

import re
import time
from collections.abc import Callable

_LEAST_SECONDS = 10  # before which a rate says little


class Countdown:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.done = 0
        self.total = 0
        self._clock = clock
        self._stage = ""
        self._first = (0, 0.0)  # a count and its time. What was done by then came from a cache.
        self._latest_time = 0.0

    def note(self, stage: str, detail: str) -> None:
        """A message with no count is about a step of the work that is being counted, if any is left."""
        counts = re.match(r"(\d+)/(\d+)", detail)
        if not counts:
            if self.done == self.total:
                self.done = self.total = 0
            return
        done, total = map(int, counts.groups())
        self._latest_time = self._clock()
        if (stage, total) != (self._stage, self.total) or done < self.done:
            self._first = done, self._latest_time
        self._stage, self.done, self.total = stage, done, total

    def remark(self) -> str:
        first_count, first_time = self._first
        spent = self._latest_time - first_time
        if self.done in (first_count, self.total) or spent < _LEAST_SECONDS:
            return ""
        seconds = spent / (self.done - first_count) * (self.total - self.done)
        amount = f"{seconds / 60:.0f} min" if seconds >= 90 else f"{max(round(seconds, -1), 10):.0f} s"
        return f"; about {amount} left"
