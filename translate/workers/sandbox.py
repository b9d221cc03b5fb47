"""Puts a worker in its sandbox, before any of the user's code runs.

Linux confines a thread, with the threads and processes that it starts. The worker's main thread is confined, and does
all the work but one thing: an --example is the user's own request, so it runs in a thread that was started earlier.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from translate.workers import auditing, confinement, scratch, shadow

Result = TypeVar("Result")


@dataclass(frozen=True)
class Rights:
    """What a worker may do beyond writing to its scratch folder and the caches."""

    examples: bool = False  # run the user's examples, with the user's rights
    dump: Path | None = None  # write to this folder
    unconfined: bool = False  # only for a worker that runs none of the user's code


@dataclass
class _State:
    obstacle: str = ""
    example_thread: ThreadPoolExecutor | None = None


_state = _State()
_thread = threading.local()


def enter(folder: Path, rights: Rights) -> None:
    """`folder` is the scratch folder. Threads that have been started already stay outside."""
    writable = scratch.use(folder)
    if rights.unconfined:
        return
    if rights.dump:
        writable.append(rights.dump)
    if rights.examples:
        _state.example_thread = ThreadPoolExecutor(1)
        _state.example_thread.submit(setattr, _thread, "has_rights", True).result()
    _state.obstacle = confinement.confine(writable)
    if _state.obstacle:
        auditing.install(writable, _has_rights)
    shadow.install(folder / "shadow", _has_rights)


def obstacle() -> str:
    """Why the system does not confine this worker, or ""."""
    return _state.obstacle


def _has_rights() -> bool:
    return getattr(_thread, "has_rights", False)


@contextlib.contextmanager
def unasked() -> Iterator[None]:
    """With no sandbox, an example may be the first to need a constant. That is still none of the user's request."""
    had_rights = _has_rights()
    _thread.has_rights = had_rights and not obstacle()
    try:
        yield
    finally:
        _thread.has_rights = had_rights


def with_users_rights(function: Callable[[], Result]) -> Result:
    """Calls it outside the sandbox, if this worker may. It is for the user's examples alone."""
    if _state.example_thread is None or _has_rights():
        return function()
    settings = _TorchSettings()
    return _state.example_thread.submit(settings.call, function).result()


class _TorchSettings:
    """What torch keeps for each thread, and a file's top level may have set."""

    def __init__(self) -> None:
        torch = self._torch = sys.modules["torch"]
        self._has_grad = torch.is_grad_enabled()
        self._is_inference = torch.is_inference_mode_enabled()
        self._modes = torch.overrides._get_current_function_mode_stack()  # the default device is one
        self._device_mode = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
        self._autocast = {
            kind: (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in ("cpu", "cuda")
        }
        self._gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None

    def call(self, function: Callable[[], Any]) -> Any:
        torch = self._torch
        while torch._C._len_torch_function_stack():  # those of the last call
            torch.overrides._pop_mode()
        for mode in self._modes:
            torch.overrides._push_mode(mode)
        torch._GLOBAL_DEVICE_CONTEXT.device_context = self._device_mode
        for kind, (is_enabled, dtype) in self._autocast.items():
            torch.set_autocast_enabled(kind, is_enabled)
            torch.set_autocast_dtype(kind, dtype)
        if self._gpu is not None:
            torch.cuda.set_device(self._gpu)
            torch.cuda.synchronize()  # gives the thread its CUDA context, which a launch through the driver needs
        with torch.inference_mode(self._is_inference), torch.set_grad_enabled(self._has_grad):
            return function()
