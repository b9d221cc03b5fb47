"""Typed calls to a worker. The command holds stand-ins for the objects that live there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

from translate.workers.worker import Answer, Worker

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Name:
    """Stands for a function or a class whose module only workers may import, since it loads torch."""

    path: str  # as `module:name`


@dataclass(frozen=True)
class _Method:
    worker: Worker
    name: str

    def __call__(self, *args: Any) -> Any:
        return self.worker.call(self.name, *args)


class _Proxy:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def __getattr__(self, name: str) -> _Method:
        return _Method(self._worker, name)


def _path(callee: Any) -> str:
    return callee.path if isinstance(callee, Name) else f"{callee.__module__}:{callee.__qualname__}"


def call(
    worker: Worker, function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    assert not kwargs
    return cast(_Result, worker.call(_path(function), *args))


def create(
    worker: Worker, kind: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> Answer[_Result]:
    """Starts to make the worker's object. The answer is a stand-in, whose methods run there."""
    assert not kwargs
    made = worker.submit(_path(kind), *args)

    def proxy() -> _Result:
        made.result()
        return cast(_Result, _Proxy(worker))

    return Answer(proxy)


def later(
    method: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> Answer[_Result]:
    """Starts a call of a stand-in's method, so that two workers can be busy at once."""
    assert isinstance(method, _Method) and not kwargs
    return method.worker.submit(method.name, *args)


def worker_of(proxy: object) -> Worker:
    assert isinstance(proxy, _Proxy)
    return proxy._worker
