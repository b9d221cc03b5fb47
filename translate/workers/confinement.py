"""Has Linux keep a thread, and all that it starts, from changing files and from using the network.

Landlock guards the files' names and contents. A seccomp filter covers what Landlock does not: sockets, and a file's
mode, owner and times.
"""

import contextlib
import errno
import os
import socket
from collections.abc import Iterable
from pathlib import Path

_DEVICES = ("null", "zero", "full", "nvidia*", "dxg", "dri", "kfd")  # WSL's GPU is dxg, and AMD's are the last two
_SHARED_MEMORY = Path("/dev/shm")
_METADATA_CALLS = (
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat", "file_setattr"),
    *("setxattr", "lsetxattr", "fsetxattr", "setxattrat"),
    *("removexattr", "lremovexattr", "fremovexattr", "removexattrat"),
)
_SOCKET_TYPE = 0xF  # the other bits of that argument are flags
_TRUNCATE_ABI = 3  # the first version of Landlock that guards truncation


def confine(folders: Iterable[Path]) -> str:
    """Leaves only these folders open to change. Returns why that is not fully enforced, or ""."""
    obstacles = []
    abi = 0
    try:
        abi = _restrict_files(folders)
    except (ImportError, OSError) as error:
        obstacles.append(f"Landlock cannot be used ({error})")
    try:
        _filter_calls(guards_truncation=0 < abi < _TRUNCATE_ABI)
    except (ImportError, OSError) as error:
        obstacles.append(f"seccomp cannot be used ({error})")
    return ", and ".join(obstacles)


def _restrict_files(folders: Iterable[Path]) -> int:
    """Returns Landlock's version."""
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    write = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
    make = AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.MAKE_SYM | AccessFS.MAKE_FIFO | AccessFS.MAKE_SOCK
    change = write | make | AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR | AccessFS.REFER
    handled = change | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
    with Ruleset(handled_fs=handled, handled_net=AccessNet.NONE, scoped=Scope.SIGNAL) as ruleset:
        for folder in folders:
            ruleset.allow_path(folder, change)
        for pattern in _DEVICES:
            for device in Path("/dev").glob(pattern):
                ruleset.allow_path(device, write)
        if _is_shared_memory_free():
            ruleset.allow_path(_SHARED_MEMORY, write | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE)
        with contextlib.suppress(OSError):
            # CUDA names its threads here. The folder is kept open, or the kernel may make it anew without the rule.
            os.open("/proc/self/task", os.O_PATH)
            ruleset.allow_path("/proc/self/task", write)
        ruleset.restrict()
        return ruleset.abi_version


def _is_shared_memory_free() -> bool:
    """Locks and shared tensors live there. So may a project or a data set, and a rule cannot spare those."""
    try:
        return not any(
            os.access(entry, os.W_OK) and not entry.name.startswith("sem.") for entry in _SHARED_MEMORY.iterdir()
        )
    except OSError:
        return False


def _filter_calls(guards_truncation: bool) -> None:
    from seccompy import ArgCmp, CmpOp, Filter

    calls = Filter()

    def answer(name: str, error: int, *conditions: ArgCmp) -> None:
        with contextlib.suppress(ValueError):  # Arm lacks the older calls
            calls.errno(name, error, args=conditions)

    # CUDA listens on a Unix socket of its own. Without `connect` or datagrams, such a socket can reach nothing.
    for name in ("socket", "socketpair"):
        answer(name, errno.EACCES, ArgCmp(0, CmpOp.NE, socket.AF_UNIX))
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            answer(name, errno.EACCES, ArgCmp(1, CmpOp.MASKED_EQ, kind, _SOCKET_TYPE))
    answer("connect", errno.EACCES)
    answer("io_uring_setup", errno.ENOSYS)  # what goes through its queues passes no filter
    # A filter cannot read paths, and compilers make these calls for their own files. So they succeed, and do nothing.
    for name in _METADATA_CALLS:
        answer(name, 0)
    if guards_truncation:
        answer("truncate", errno.EACCES)
        answer("openat2", errno.ENOSYS)
        for name, flags in (("open", 1), ("openat", 2)):
            answer(name, errno.EACCES, ArgCmp(flags, CmpOp.MASKED_EQ, os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE))
    calls.load()
