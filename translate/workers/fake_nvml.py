"""Answers for NVML and `nvidia-smi` where they are not installed, since libraries ask them whose card they have."""

import ctypes
import functools
import shutil
import subprocess
from types import SimpleNamespace
from typing import Any

_PROGRAM = "nvidia-smi"
_LIBRARY = "libnvidia-ml.so"
_NOT_SUPPORTED = 3
_QUERY = "--query-gpu="
_state = SimpleNamespace(card=None)


def answer_for(card: SimpleNamespace | None) -> None:
    """`card` has the properties that torch would give. With none, both are missing again."""
    _state.card = card
    _take_over_programs()
    _take_over_library()


class _Library:
    """Each function gives its answers through its pointers, and returns a status."""

    def __getattr__(self, name: str) -> Any:
        card, function = _state.card, name.partition("_v")[0]
        if not name.startswith("nvml"):
            raise AttributeError(name)
        numbers = {"nvmlDeviceGetCount": [1], "nvmlDeviceGetCudaComputeCapability": [card.major, card.minor]}

        def call(*args: Any) -> int:
            if function == "nvmlDeviceGetName":
                args[1].value = card.name.encode()
            elif function in numbers:
                for pointer, number in zip(args[-len(numbers[function]) :], numbers[function], strict=True):
                    ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = number
            elif function not in ("nvmlInit", "nvmlInitWithFlags", "nvmlShutdown", "nvmlDeviceGetHandleByIndex"):
                return _NOT_SUPPORTED
            return 0

        return call


@functools.cache  # once is enough
def _take_over_library() -> None:
    load: Any = ctypes.CDLL.__init__

    @functools.wraps(load)
    def loading(library: Any, name: Any, *rest: Any, **options: Any) -> None:
        try:
            load(library, name, *rest, **options)
        except OSError:
            if not (_state.card and str(name).startswith(_LIBRARY)):
                raise
            library.__class__ = _Library

    ctypes.CDLL.__init__ = loading  # type: ignore[method-assign,assignment]


def _answer(options: list[str]) -> str | None:
    """None for a question that it cannot answer."""
    card = _state.card
    if options in ([], ["-L"]):
        return f"GPU 0: {card.name}"
    known = {"name": card.name, "compute_cap": f"{card.major}.{card.minor}", "index": "0", "count": "1"}
    fields = [field for each in options if each.startswith(_QUERY) for field in each.removeprefix(_QUERY).split(",")]
    if not fields or not known.keys() >= set(fields):
        return None
    header = "" if any("noheader" in each for each in options) else ", ".join(fields) + "\n"
    return header + ", ".join(known[field] for field in fields)


@functools.cache  # once is enough
def _take_over_programs() -> None:
    start: Any = subprocess.Popen.__init__

    @functools.wraps(start)
    def answering(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        words = args.split() if isinstance(args, str) else list(args) if isinstance(args, list | tuple) else []
        is_ours = _state.card and words[:1] == [_PROGRAM] and not shutil.which(_PROGRAM)
        if is_ours and (text := _answer(words[1:])):
            args, options = ["echo", text], options | {"shell": False}
        start(process, args, *rest, **options)

    subprocess.Popen.__init__ = answering  # type: ignore[method-assign,assignment]
