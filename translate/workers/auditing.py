"""Denies the writes, programs and connections that Python itself can see, where the system confines nothing.

It is no sandbox, since compiled code passes it. It backs up `definitions.py`, for a constant that calls a function.
"""

import errno
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from translate.workers.libraries import is_standard, is_users

# For each event that changes a file: where its paths stand among the arguments, each with its `dir_fd`.
_CHANGES: dict[str, list[tuple[int, int | None]]] = {
    "open": [(0, None)],
    "os.truncate": [(0, None)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.symlink": [(1, 2)],
    "os.link": [(0, 2), (1, 3)],
    "os.rename": [(0, 2), (1, 3)],
    "sqlite3.connect": [(0, None)],
}
PROGRAMS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty", "webbrowser.open"}
_NETWORK = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def install(writable: Sequence[Path], has_rights: Callable[[], bool]) -> None:
    allowed = (*(f"{os.path.realpath(folder)}/" for folder in writable), f"{os.devnull}/")

    def is_denied(event: str, args: tuple[Any, ...]) -> bool:
        if event in PROGRAMS:
            return _is_called_by_user()  # the toolkits start their compilers
        if event not in _CHANGES:
            return event in _NETWORK
        if event == "open" and not args[2] & _WRITING_FLAGS:
            return False
        places = [(args[path], -1 if base is None else args[base]) for path, base in _CHANGES[event]]
        paths = [_resolved(path, base) for path, base in places if not isinstance(path, int) and path != ":memory:"]
        if event == "os.mkdir" and os.path.lexists(paths[0]):
            return False  # it fails in its own way
        return not all(f"{path}/".startswith(allowed) for path in paths)

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if is_denied(event, args) and not has_rights():
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), event)

    sys.addaudithook(audit)


def _resolved(path: Any, base: int | None) -> str:
    folder = "" if base is None or base < 0 else f"/proc/self/fd/{base}"
    return os.path.realpath(os.path.join(folder, os.fsdecode(path)))


def _is_called_by_user() -> bool:
    """Whether the user's code asks for it, at most by way of the standard library."""
    frame: Any = sys._getframe()
    while frame and (frame.f_code.co_filename == __file__ or is_standard(frame.f_code.co_filename)):
        frame = frame.f_back
    return bool(frame) and is_users(frame.f_code.co_filename)
