"""Starts workers as forks of one process that has the libraries loaded. Importing torch takes seconds."""

import atexit
import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from translate.core import rocm, user_environment
from translate.core.languages import LANGUAGES
from translate.workers import architectures, sandbox, scratch

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SET_PARENT_DEATH_SIGNAL = 1
_VISIBLE = "CUDA_VISIBLE_DEVICES"
# They may start CUDA as they are imported, so where there is a GPU each worker imports them for itself.
_STARTS_CUDA = ("tilelang", "cuda.tile")
# A CUDA build of torch installs older runtime headers beside pip's nvcc. A TileLang source has to compile there too.
_ANY_HEADERS = "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK"
_LOCK = threading.Lock()
_running: "ForkServer | None" = None


@dataclass(frozen=True)
class _Fork:
    """What a new worker is to be."""

    module: str  # whose functions it serves
    environment: dict[str, str]
    working_folder: str
    scratch_folder: Path
    rights: sandbox.Rights
    cards: dict[str, Any]
    libraries: Sequence[str]  # the folders of the user's environment


@dataclass(frozen=True)
class _Request:
    modules: Sequence[str]  # to have loaded, for this fork and all later ones
    fork: _Fork | None = None
    released: Sequence[int] = ()  # killed workers, to be reaped


class ForkServer:
    """It ends when this process does, however that ends, and takes its workers with it."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.setting = _read_at_start(environment)
        self._lock = threading.Lock()
        self._released: list[int] = []
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # Started by path, so that the user's folder cannot shadow our modules.
        start = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; from translate.workers import worker"
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"{start}; worker.serve_forks()", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
        theirs.close()
        atexit.register(self._process.kill)  # until it has workers to tidy up after, it need not finish its imports

    def load(self, modules: Sequence[str]) -> None:
        """Has it import these, and does not wait for that."""
        with self._lock, contextlib.suppress(OSError):
            self._socket.send(pickle.dumps(_Request(modules)))

    def fork(
        self,
        modules: Sequence[str],
        connection: int,
        log: int,
        environment: dict[str, str],
        folder: Path,
        rights: sandbox.Rights,
    ) -> int | None:
        """The id of a new worker that serves the first module, with the others loaded. None if the server has died."""
        atexit.unregister(self._process.kill)
        with self._lock, contextlib.suppress(OSError, ValueError):
            released, self._released = self._released, []
            # A worker that is not confined runs none of the user's code, and a .pth file is code.
            libraries = [] if rights.unconfined else user_environment.libraries()
            variables = _environment() | environment
            fork = _Fork(modules[0], variables, os.getcwd(), folder, rights, architectures.added, libraries)
            socket.send_fds(self._socket, [pickle.dumps(_Request(modules, fork, released))], [connection, log])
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
    early = {name: text for name, text in environment.items() if name.startswith(("PYTHON", "LD_", "TRITON", "TORCH"))}
    return early | ({_VISIBLE: ""} if environment.get(_VISIBLE) == "" else {})


def server() -> ForkServer:
    """The one that all workers share, unless it has died or the environment has changed."""
    global _running
    environment = _environment()
    with _LOCK:
        if not (_running and _running.is_alive() and _running.setting == _read_at_start(environment)):
            _running = ForkServer(environment)
        return _running


def start_early(*languages: str) -> None:
    """Has the libraries of a check between these languages load while this process does other work."""
    server().load(["torch", "ml_dtypes", *(LANGUAGES[each].module for each in languages)])


def has_driver() -> bool:
    """One that hides every card counts as none, so that workers need not each import the toolkits."""
    try:
        return rocm.has_driver() or (os.environ.get(_VISIBLE) != "" and bool(ctypes.CDLL("libcuda.so.1")))
    except OSError:
        return False


def _load(modules: Sequence[str]) -> None:
    """Imports each, and what it lists as `PRELOAD`."""
    # A module that is None in `sys.modules` cannot be imported.
    held_back = dict.fromkeys(_STARTS_CUDA if has_driver() else ())
    sys.modules.update(held_back)  # type: ignore[arg-type]
    # The libraries' objects live for good. Collecting among them costs time, and copies the pages that forks share.
    gc.disable()
    for name in modules:
        with contextlib.suppress(Exception):  # a worker meets the same error, and reports it
            for further in vars(importlib.import_module(name)).get("PRELOAD", ()):
                importlib.import_module(further)
    gc.freeze()
    gc.enable()
    for name in held_back:
        del sys.modules[name]


def serve_forks(serve: Callable[[str, int], None]) -> None:
    """The fork server's own loop. Nothing here may start CUDA, which does not survive a fork."""
    requests = socket.socket(fileno=int(sys.argv.pop()))
    gc.set_threshold(20_000)
    folders: dict[int, Path] = {}  # the scratch folder of each worker that has not been reaped
    try:
        _answer(requests, folders, serve)
    finally:  # the command has ended, and may have been killed before it could tidy up
        for worker, folder in folders.items():
            _kill(worker)
            scratch.remove(folder)
    os._exit(0)  # taking torch apart in good order would take a while


def _answer(requests: socket.socket, folders: dict[int, Path], serve: Callable[[str, int], None]) -> None:
    tried: set[str] = set()
    while True:
        message, files, _, _ = socket.recv_fds(requests, 2**20, 2)
        if not message:
            return
        request: _Request = pickle.loads(message)
        for worker in request.released:
            os.waitpid(worker, 0)
            del folders[worker]
        _load([name for name in request.modules if name not in tried])
        tried.update(request.modules)
        if not request.fork:
            continue
        worker = os.fork()
        if worker == 0:
            requests.close()
            connection, log = files
            _become_worker(request.fork, connection, log, serve)
        folders[worker] = request.fork.scratch_folder
        for file in files:
            os.close(file)
        requests.send(str(worker).encode())


def _become_worker(fork: _Fork, connection: int, log: int, serve: Callable[[str, int], None]) -> NoReturn:
    try:
        os.setsid()
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        os.environ.clear()
        os.environ.update(fork.environment)
        os.chdir(fork.working_folder)
        for stream in (1, 2):
            os.dup2(log, stream)
        architectures.add(fork.cards)
        sandbox.enter(fork.scratch_folder, fork.rights)
        for folder in fork.libraries:
            site.addsitedir(folder)
        serve(fork.module, connection)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
