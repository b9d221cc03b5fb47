"""Streams and events for a machine with no GPU. They keep track of which streams have work that nobody waited for."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from translate.workers import fake_cuda


class Streams:
    def __init__(self) -> None:
        self.unjoined: set[int] = set()  # 0, the caller's stream, is never among them
        self.current: Any = None

    def reset(self) -> None:
        self.unjoined.clear()

    def use(self, stream: int) -> None:
        self.unjoined |= {stream} - {0}

    def join(self, waiting: int, awaited: int) -> None:
        if awaited in self.unjoined:
            self.unjoined.remove(awaited)
            self.use(waiting)


def install(pick: Callable[[], int]) -> Streams:
    """While `pick` is not 0, each interval is shorter than the last, so that a search keeps its last candidate."""
    streams, numbers, intervals = Streams(), itertools.count(), itertools.count(1)

    class Event(fake_cuda.Event):
        stream = 0

        def record(self, stream: Any = None) -> None:
            super().record(stream)
            self.stream = (stream or streams.current).cuda_stream

        def wait(self, stream: Any = None) -> None:
            (stream or streams.current).wait_event(self)

        def synchronize(self) -> None:
            streams.join(0, self.stream)

        def elapsed_time(self, end: fake_cuda.Event) -> float:
            return 1 / next(intervals) ** 4 if pick() else 1.0

    class Stream(fake_cuda.Stream):
        def __init__(self, given: Any = None, *args: Any, **kwargs: Any) -> None:
            self.cuda_stream = next(numbers)

        def synchronize(self) -> None:
            streams.join(0, self.cuda_stream)

        def wait_stream(self, other: "Stream") -> None:
            streams.join(self.cuda_stream, other.cuda_stream)

        def wait_event(self, event: Event) -> None:
            streams.join(self.cuda_stream, event.stream)

        def record_event(self, event: Event | None = None) -> Event:
            event = event or Event()
            event.record(self)
            return event

        def __enter__(self) -> "Stream":
            self._outer, streams.current = streams.current, self
            return self

        def __exit__(self, *error: Any) -> None:
            streams.current = self._outer

    def external(number: int, *args: Any, **kwargs: Any) -> Stream:
        stream = Stream()
        stream.cuda_stream = number
        return stream

    @contextlib.contextmanager
    def on_stream(stream: Stream | None) -> Iterator[None]:
        outer, streams.current = streams.current, stream or streams.current
        try:
            yield
        finally:
            streams.current = outer

    default = streams.current = Stream()
    cuda = torch.cuda
    cuda.Stream, cuda.Event, cuda.ExternalStream, cuda.stream = Stream, Event, external, on_stream
    cuda.current_stream = lambda *args, **kwargs: streams.current
    cuda.default_stream = lambda *args, **kwargs: default
    cuda.synchronize = lambda *args, **kwargs: streams.reset()
    torch.Tensor.record_stream = lambda tensor, stream: None
    return streams
