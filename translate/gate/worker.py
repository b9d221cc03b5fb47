"""Runs a side in a process of its own, with limits on time and memory. This contains accidents; it is no sandbox."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from translate.gate.failure import Failure
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable

SECONDS_PER_CALL = 600
MAX_BYTES = 16 * 2**30
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerBug(Exception):
    """Our own code failed in a worker."""


class Worker:
    """`send` starts a call and `receive` waits for it, so that two workers can be busy at once."""

    def __init__(self, seconds: float = SECONDS_PER_CALL) -> None:
        self._seconds, self._pending = seconds, 0
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
        # Started by path, so that the user's folder cannot shadow our modules.
        start = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", start, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env=_ONE_THREAD | environment | {"PYTHONDONTWRITEBYTECODE": "1"},
            start_new_session=True,
        )
        theirs.close()
        self._connection = Connection(ours.detach())

    def send(self, method: str, *args: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a worker that has died
            self._connection.send((method, args))
        self._pending += 1

    def receive(self) -> Any:
        deadline = time.monotonic() + self._seconds
        self._pending -= 1
        try:
            while not self._connection.poll(0.1):
                if time.monotonic() > deadline:
                    raise self._ended(f"it gave no answer in {self._seconds:g} seconds")
                if self._resident_bytes() > MAX_BYTES:
                    raise self._ended(f"it used more than {MAX_BYTES >> 30} GiB of memory")
            status, value = self._connection.recv()
        except (EOFError, OSError):
            raise self._ended("it crashed") from None
        if status == "bug":
            raise WorkerBug(value)
        if status == "failure":
            raise value
        return value

    def call(self, method: str, *args: Any) -> Any:
        self.drain()
        self.send(method, *args)
        return self.receive()

    def drain(self) -> None:
        """Discards the answers that nobody waits for any more."""
        while self._pending > 0:
            with contextlib.suppress(Failure):
                self.receive()

    def _resident_bytes(self) -> int:
        try:
            return int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except (OSError, IndexError):
            return 0

    def _ended(self, reason: str) -> Failure:
        self.kill()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-2:]
        return Failure("worker", "; ".join([reason, *last_words]))

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self.kill()
        self._connection.close()
        self._log.close()


def serve() -> None:
    """The worker's own loop. The first call makes the side, and later ones are its methods."""
    connection, state = Connection(int(sys.argv.pop())), None
    while True:
        try:
            method, args = connection.recv()
        except (EOFError, OSError):
            return
        try:
            from translate.gate import side

            value = getattr(state or side, method)(*args)
            if method.endswith("Side"):
                state, value = value, None
            connection.send(("done", value))
        except Failure as failure:
            connection.send(("failure", failure))
        except Fault as fault:
            connection.send(("failure", Failure("fault", f"in block {fault.block}, {fault.message}", fault.line)))
        except Unreadable as error:
            connection.send(("failure", Failure("simulator", str(error))))
        except ImportError as error:
            connection.send(("failure", Failure("environment", f"a library cannot be imported: {error}")))
        except Exception:
            connection.send(("bug", traceback.format_exc()))
