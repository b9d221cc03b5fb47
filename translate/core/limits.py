"""What is too much to translate. Each limit lies well above real use; docs/limits.md lists them."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator

from translate.core.diagnostics import Location, refuse

FILE_BYTES = 2**20
NESTING = 100  # levels of a file's syntax tree
LOOP_COPIES, NEST_COPIES = 256, 4096  # that one unrolled loop makes, and several inside each other
RECURSION_COPIES = 16  # of a helper that calls itself until a parameter stops it
FUSING_DEPTH = 20_000  # nested calls while torch is fused, of which one op of a chain takes about four
TILE_ELEMENTS = 2**22
SECONDS, SECONDS_PER_BYTE = 20.0, 0.0005  # of processor time, to turn one file into a draft
SECONDS_PER_KERNEL = 2.0  # more, for each kernel that tracing makes


class _OutOfTime(BaseException):
    """It is no Exception, so that nothing which recovers from one statement's error catches it."""


@contextlib.contextmanager
def in_proportion(size: int, where: Location) -> Iterator[Callable[[int], None]]:
    """Refuses work that takes too long for a file of this size.

    Helpers that each call the next twice, and the like, cost time that grows much faster than their text. A few
    lines of torch can rightly make hundreds of kernels, so the body is given a function that adds time for those.
    """
    allowed = SECONDS + SECONDS_PER_BYTE * size
    thread = threading.get_ident()
    clock = time.pthread_getcpuclockid(thread)
    is_done, lock = threading.Event(), threading.Lock()
    began = time.clock_gettime(clock)

    def allow(kernels: int) -> None:
        nonlocal allowed
        allowed += SECONDS_PER_KERNEL * kernels

    def watch() -> None:
        while not is_done.wait(0.25):
            with lock:  # a signal would reach only the main thread
                if not is_done.is_set() and time.clock_gettime(clock) - began > allowed:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_OutOfTime))
                    return

    threading.Thread(target=watch, daemon=True).start()
    try:
        try:
            yield allow
        finally:
            with lock:
                is_done.set()
    except _OutOfTime:
        raise refuse(
            "T114", f"translating it takes over {allowed:.0f} seconds, which is out of all proportion", where
        ) from None
