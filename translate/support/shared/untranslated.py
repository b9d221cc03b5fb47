"""What takes the place of code that has no translation."""

from collections.abc import Callable
from typing import Any, NoReturn


class NotTranslated:
    """Takes the place of a kernel that was refused, so that its module still imports."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.writes = ()
        self._pyfunc = self

    def instead_of(self, function: Callable[..., Any]) -> "NotTranslated":
        self.__name__ = function.__name__
        return self

    def replace_hints(self, **hints: Any) -> "NotTranslated":
        return self

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(f"{getattr(self, '__name__', 'This')} was not translated: {self.reason}")

    def __getitem__(self, grid: Any) -> "NotTranslated":
        return self

    time = run = warmup = __call__
