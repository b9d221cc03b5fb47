"""Runs a side in a process of its own, in a sandbox, and with limits on time and memory."""

import contextlib
import os
import pkgutil
import socket
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Generic, TypeVar

from translate.core import rocm
from translate.core.failure import Failure, Reportable, address_limit, lack_of_memory
from translate.workers import fork_server, running, sandbox, scratch, sealing
from translate.workers.sandbox import Rights

SECONDS_PER_CALL = 300
MAX_BYTES = 16 * 2**30
_NO_RIGHTS = Rights()
_Result = TypeVar("_Result")
STOPPING = threading.Event()  # set when a run is cut short, to end every thread that waits for a worker
_WORKERS: weakref.WeakSet["Worker"] = weakref.WeakSet()
_WORKERS_LOCK = threading.Lock()


class WorkerBug(Exception):
    """Our own code failed in a worker."""


class Answer(Generic[_Result]):
    """What a call will give. The caller may do other things until it needs that."""

    def __init__(self, receive: Callable[[], _Result]) -> None:
        self._receive: Callable[[], _Result] | None = receive
        self._failure: Failure | None = None

    def wait(self) -> None:
        receive, self._receive = self._receive, None
        if receive:
            try:
                self._value = receive()
            except Failure as failure:
                self._failure = failure

    def result(self) -> _Result:
        self.wait()
        if self._failure:
            raise self._failure
        return self._value


class Worker:
    """A process that serves one call at a time. `remote.py` makes those calls with types."""

    def __init__(
        self,
        seconds: float = SECONDS_PER_CALL,
        module: str = "builtins",
        device: str | None = None,
        rights: Rights = _NO_RIGHTS,
        is_source: bool = False,
    ) -> None:
        """It has `module` loaded, and any others that follow that after spaces.

        It sees one `device` if that is given. `is_source` marks its failures.
        """
        self.is_source, self.device = is_source, device
        self.failure: Failure | None = None  # of its latest call
        self.top_levels_run: set[Path] = set()  # the user's files, of which it ran more than definitions
        self.is_confined = True  # as far as it has said
        self._seconds = seconds
        self._latest: Answer[Any] | None = None
        self._server = fork_server.server()
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {} if device is None else {"CUDA_VISIBLE_DEVICES": device}
        if device is not None and rocm.has_driver():
            environment["HIP_VISIBLE_DEVICES"] = device or "-1"  # to HIP, an empty list may mean all
        folder = scratch.make()
        self._remove_scratch = weakref.finalize(self, scratch.remove, folder)
        self._pid = self._server.fork(module.split(), theirs.fileno(), self._log.fileno(), environment, folder, rights)
        theirs.close()
        self._connection = Connection(ours.detach())
        self._cause_of_death = "it crashed"
        with _WORKERS_LOCK:
            _WORKERS.add(self)

    def submit(self, name: str, *args: Any) -> Answer[Any]:
        """Starts a call, once the one before it has ended. `_serve` says what the name may be."""
        if self._latest:
            self._latest.wait()
        with contextlib.suppress(OSError):  # the answer reports a worker that has died
            self._connection.send((name, args))
        self._latest = Answer(self._receive)
        return self._latest

    def call(self, name: str, *args: Any) -> Any:
        return self.submit(name, *args).result()

    def _receive(self) -> Any:
        self.failure = None
        try:
            return self._next_answer()
        except Failure as failure:
            failure.is_source = self.is_source
            self.failure = failure
            raise

    def _next_answer(self) -> Any:
        deadline = time.monotonic() + self._seconds
        try:
            status, value = self._next_message(deadline)
            while status in ("running", "unconfined"):
                if status == "running":
                    self.top_levels_run.add(value)
                else:
                    self.is_confined = False
                status, value = self._next_message(deadline)
        except (EOFError, OSError):
            raise self._ended(self._cause_of_death) from None
        if status == "bug":
            raise WorkerBug(value)
        if status == "failure":
            raise value
        return value

    def _next_message(self, deadline: float) -> tuple[str, Any]:
        while not self._connection.poll(0.1) or STOPPING.is_set():
            if STOPPING.is_set():
                raise KeyboardInterrupt
            if time.monotonic() > deadline:
                raise self._ended(f"it gave no answer in {self._seconds:g} seconds")
            self._kill_overgrown()
        return self._connection.recv()

    @staticmethod
    def _kill_overgrown() -> None:
        """Looks at every worker, since one may grow while another is waited for."""
        with _WORKERS_LOCK:
            for worker in _WORKERS:
                if worker._resident_bytes() > MAX_BYTES:
                    worker._cause_of_death = f"it used more than {MAX_BYTES >> 30} GiB of memory"
                    worker.kill()

    def _resident_bytes(self) -> int:
        try:
            return int(Path(f"/proc/{self._pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except (OSError, IndexError):
            return 0

    def _ended(self, reason: str) -> Failure:
        self.kill()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-2:]
        return Failure("worker", "; ".join([reason + address_limit(), *last_words]))

    def kill(self) -> None:
        pid, self._pid = self._pid, None
        if pid:
            self._server.kill(pid)

    def close(self) -> None:
        self.kill()
        self._connection.close()
        self._log.close()
        self._remove_scratch()


def serve_forks() -> None:
    fork_server.serve_forks(_serve)


def _serve(module: str, descriptor: int) -> None:
    """The worker's own loop.

    A call names a function or a class, as `module:name` or as one of `module`. The object that a class makes stays
    here, and later calls name its methods.
    """
    connection, state = Connection(descriptor), None
    os.set_inheritable(descriptor, False)
    if sandbox.obstacle():
        connection.send(("unconfined", None))
    running.start(lambda file: connection.send(("running", file)))
    while True:
        try:
            name, args = connection.recv()
        except (EOFError, OSError):
            return
        try:
            callee = pkgutil.resolve_name(name) if ":" in name else getattr(state or import_module(module), name)
            value = callee(*args)
            if isinstance(callee, type):
                state, value = value, None
            connection.send_bytes(sealing.dumps(("done", value)))
        except Failure as failure:
            connection.send(("failure", running.with_denials(failure)))
        except Reportable as error:
            connection.send(("failure", error.as_failure()))
        except ImportError as error:
            connection.send(
                ("failure", Failure("environment", f"a library cannot be imported{address_limit()}: {error}"))
            )
        except Exception as error:
            if lack := lack_of_memory(error):
                connection.send(("failure", Failure("environment", lack)))
            else:
                connection.send(("bug", traceback.format_exc()))
