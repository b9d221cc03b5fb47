"""Pickles for the command, which must not import the user's modules: that would run them outside the sandbox.

An object of one of the user's classes stays sealed there, and is itself again in the next worker.
"""

import functools
import io
import pickle
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from translate.workers.libraries import is_users


@dataclass(frozen=True, repr=False)
class Sealed:
    data: bytes
    text: str
    plain: int | float | str | None  # its value, if its class extends one of these

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return _unsealed, (self.data, self.plain)


def _unsealed(data: bytes, plain: object) -> object:
    try:
        return pickle.loads(data)
    except (ImportError, AttributeError):  # its class may be one of a script that --run started
        if plain is None:
            raise
        return plain


@functools.cache
def _is_users_module(name: str) -> bool:
    return is_users(getattr(sys.modules.get(name), "__file__", None))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        definition = value if isinstance(value, type | FunctionType) else type(value)
        if not _is_users_module(definition.__module__):
            return NotImplemented
        return Sealed, (pickle.dumps(value), repr(value), _plain(value))


def _plain(value: object) -> int | float | str | None:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    return "".join(value) if isinstance(value, str) else None  # `str` gives an enum's name


def dumps(value: object) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream).dump(value)
    return stream.getvalue()
