"""What a worker has loaded for an emitted Triton file."""

from collections.abc import Iterable
from typing import Any

from translate.core.failure import Failure
from translate.gate.toolkits.triton.launches import TritonToolkit

PRELOAD = ("translate.gate.toolkits.launchers", "translate.gate.toolkits.triton.launches")


def rejection(error: Any, functions: Iterable[Any]) -> Failure:
    """At a line of the file that most of these jitted functions are in."""
    files = [function.fn.__code__.co_filename for function in functions]
    found = TritonToolkit.rejection(error, max(files, key=files.count, default=""))
    assert found
    return found
