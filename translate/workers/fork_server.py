"""Starts workers as forks of one process that has the libraries loaded. Importing torch takes seconds."""

import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

from translate.workers import architectures, sandbox, scratch

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SET_PARENT_DEATH_SIGNAL = 1
# They may start CUDA as they are imported, so where there is a GPU each worker imports them for itself.
_STARTS_CUDA = ("tilelang", "cuda.tile")
# A CUDA build of torch installs older runtime headers beside pip's nvcc. A TileLang source has to compile there too.
_ANY_HEADERS = "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK"
_LOCK = threading.Lock()
_SERVERS: dict[str, "ForkServer"] = {}


class ForkServer:
    """It ends when this process does, however that ends, and takes its workers with it."""

    def __init__(self, module: str, environment: dict[str, str]) -> None:
        self.setting = _read_at_start(environment)
        self._lock = threading.Lock()
        self._released: list[int] = []  # killed workers, which the fork server reaps at the next request
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # Started by path, so that the user's folder cannot shadow our modules.
        start = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; from translate.workers import worker"
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"{start}; worker.serve_forks()", module, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        theirs.close()

    def fork(
        self, connection: int, log: int, environment: dict[str, str], folder: Path, rights: sandbox.Rights
    ) -> int | None:
        """The new worker's process id. None if the fork server has died. `folder` is its scratch folder."""
        with self._lock, contextlib.suppress(OSError, ValueError):
            released, self._released = self._released, []
            request = released, _environment() | environment, os.getcwd(), folder, rights, architectures.added
            socket.send_fds(self._socket, [pickle.dumps(request)], [connection, log])
            return int(self._socket.recv(32))
        return None

    def kill(self, worker: int) -> None:
        """A worker is not reaped until this is called, so its id cannot have passed to another process."""
        if self.is_alive():
            _kill(worker)
        with self._lock:
            self._released.append(worker)

    def is_alive(self) -> bool:
        return self._process.poll() is None


def _kill(worker: int) -> None:
    for kill in (os.kill, os.killpg):  # a new worker may not have its own group yet
        with contextlib.suppress(ProcessLookupError):
            kill(worker, signal.SIGKILL)


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    # Unless it is given a folder, cuTile makes one as it is imported. A worker then chooses its own.
    tidy = {"PYTHONDONTWRITEBYTECODE": "1", "CUDA_TILE_TEMP_DIR": tempfile.gettempdir()}
    nvcc = {"NVCC_APPEND_FLAGS": f"{inherited.get('NVCC_APPEND_FLAGS', '')} {_ANY_HEADERS}".strip()}
    return _ONE_THREAD | inherited | scratch.cache_variables() | tidy | nvcc


def _read_at_start(environment: dict[str, str]) -> dict[str, str]:
    """The variables that a fork would get too late."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LD_", "TRITON", "TORCH"))}


def server_for(module: str) -> ForkServer:
    """Further modules to have loaded may follow the one that is served, parted by spaces."""
    environment = _environment()
    with _LOCK:
        known = _SERVERS.get(module)
        if not (known and known.is_alive() and known.setting == _read_at_start(environment)):
            _SERVERS[module] = ForkServer(module, environment)
        return _SERVERS[module]


def has_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def _preload(module: str, *others: str) -> None:
    # A module that is None in `sys.modules` cannot be imported.
    held_back = dict.fromkeys(_STARTS_CUDA if has_driver() else ())
    sys.modules.update(held_back)  # type: ignore[arg-type]
    with contextlib.suppress(Exception):  # a worker meets the same error, and reports it
        for name in (*getattr(importlib.import_module(module), "PRELOAD", ()), *others):
            importlib.import_module(name)
    for name in held_back:
        del sys.modules[name]


def serve_forks(serve: Callable[[str, int], None]) -> None:
    """The fork server's own loop. Nothing here may start CUDA, which does not survive a fork."""
    requests = socket.socket(fileno=int(sys.argv.pop()))
    module, *others = sys.argv.pop().split()
    # The libraries' objects live for good. Collecting among them costs time, and copies the pages that forks share.
    gc.disable()
    _preload(module, *others)
    gc.freeze()
    gc.enable()
    gc.set_threshold(20_000)
    folders: dict[int, Path] = {}  # the scratch folder of each worker that has not been reaped
    try:
        _fork_on_request(requests, folders, lambda connection: serve(module, connection))
    finally:  # the command has ended, and may have been killed before it could tidy up
        for worker, folder in folders.items():
            _kill(worker)
            scratch.remove(folder)


def _fork_on_request(requests: socket.socket, folders: dict[int, Path], serve: Callable[[int], None]) -> None:
    while True:
        message, files, _, _ = socket.recv_fds(requests, 2**20, 2)
        if not message:
            return
        released, environment, working_folder, folder, rights, cards = pickle.loads(message)
        for worker in released:
            os.waitpid(worker, 0)
            del folders[worker]
        connection, log = files
        worker = os.fork()
        if worker == 0:
            try:
                requests.close()
                os.setsid()
                ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
                os.environ.clear()
                os.environ.update(environment)
                os.chdir(working_folder)
                for stream in (1, 2):
                    os.dup2(log, stream)
                architectures.add(cards)
                sandbox.enter(folder, rights)
                serve(connection)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        folders[worker] = folder
        for file in files:
            os.close(file)
        requests.send(str(worker).encode())
