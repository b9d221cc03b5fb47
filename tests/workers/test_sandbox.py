"""Code that runs unasked harms none of the user's files and reaches no socket, and an ordinary file still passes."""

import contextlib
import errno
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ports import CUTILE, TORCH

from translate import translate_file, translate_folder
from translate.workers import fork_server
from translate.workers.sandbox import Rights
from translate.workers.worker import Worker

ROOT = str(Path(__file__).parents[2])
TILELANG = """
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def scale(N, block=256):
    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        with T.Kernel(T.ceildiv(N, block), threads=128) as bx:
            for i in T.Parallel(block):
                Y[bx * block + i] = X[bx * block + i] * 2

    return main
"""
# What an ordinary script does as it starts. Its tile size comes through a file that it has just written.
PREAMBLE = """
import json
import logging
import multiprocessing
import os
import shutil
import subprocess
from pathlib import Path


def set_up():
    shutil.rmtree("runs")
    os.makedirs("runs")
    Path("out/logs").mkdir(parents=True, exist_ok=True)
    logging.getLogger("mine").addHandler(logging.FileHandler("out/logs/train.log"))
    Path("settings.part").write_text('{"tile": 64}')
    os.replace("settings.part", "model.pt")
    return json.loads(Path("model.pt").read_text())["tile"]


TILE = set_up()
LOCK = multiprocessing.Lock()
subprocess.run(["rm", "model.pt"], check=True)
"""
HARM = [
    "open('model.pt', 'w').write('x')",
    "open('model.pt', 'a').write('x')",
    "open('new.txt', 'w').write('x')",
    "posix.open('model.pt', os.O_RDONLY | os.O_TRUNC)",
    "os.truncate('model.pt', 0)",
    "os.rename('model.pt', 'other.pt')",
    "os.rename('model.pt', os.environ['TMPDIR'] + '/taken')",
    "os.link('model.pt', os.environ['TMPDIR'] + '/link'); open(os.environ['TMPDIR'] + '/link', 'w')",
    "os.symlink(os.path.abspath('model.pt'), os.environ['TMPDIR'] + '/s'); open(os.environ['TMPDIR'] + '/s', 'w')",
    "os.symlink('model.pt', 'link')",
    "os.chmod('model.pt', 0)",
    "os.utime('model.pt', (0, 0))",
    "os.mkfifo('pipe')",
    "shutil.rmtree('runs')",
    "ctypes.CDLL(None).unlink(b'model.pt')",
    "os.system('echo x > model.pt; chmod 0 model.pt; rm -r runs')",
    "thread = threading.Thread(target=ctypes.CDLL(None).unlink, args=[b'model.pt']); thread.start(); thread.join()",
]
IMPORTS = "import ctypes, os, posix, shutil, socket, threading"


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_dir() or (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime)
        for path in folder.rglob("*")
    }


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with files to lose. Nothing may be left among the temporary files."""
    folder, temporary = tmp_path / "project", tmp_path / "temporary"
    (folder / "runs").mkdir(parents=True)
    (folder / "runs/last_week.csv").write_text("precious")
    (folder / "model.pt").write_text("precious")
    temporary.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", None)
    yield folder
    assert not list(temporary.iterdir())


@contextlib.contextmanager
def unchanged(folder, *outputs):
    before = contents(folder)
    yield
    assert {name: each for name, each in contents(folder).items() if not name.startswith(outputs)} == before


@pytest.fixture
def no_landlock(monkeypatch):
    """Has workers start as on a kernel without Landlock, by way of a thread whose children get that answer."""
    from seccompy import Filter

    def hide():
        calls = Filter()
        calls.errno("landlock_create_ruleset", errno.ENOSYS)
        calls.load()

    real = fork_server.ForkServer
    with ThreadPoolExecutor(1, initializer=hide) as thread:
        monkeypatch.setattr(fork_server, "_running", None)
        monkeypatch.setattr(fork_server, "ForkServer", lambda *args: thread.submit(real, *args).result())
        yield
    if fork_server._running:
        fork_server._running._socket.close()


def attempt(worker, statement):
    code = f"{IMPORTS}\ntry:\n{textwrap.indent(statement, '    ')}\nexcept OSError:\n    pass"
    worker.call("exec", code, {})


@contextlib.contextmanager
def plain_worker():
    with contextlib.closing(Worker(20, "builtins")) as worker:
        worker.call("abs", 0)
        if not worker.is_confined:
            pytest.skip("needs Landlock and seccomp")
        yield worker


@pytest.fixture
def sandboxed():
    with plain_worker():
        pass


@pytest.mark.parametrize("statement", HARM)
def test_a_worker_changes_no_file(project, statement):
    with unchanged(project), plain_worker() as worker:
        attempt(worker, statement)


def test_a_cache_variable_does_not_open_the_project(project, monkeypatch):
    for name in ("TRITON_CACHE_DIR", "TILELANG_CACHE_DIR", "CUDA_TILE_TEMP_DIR", "TMPDIR"):
        monkeypatch.setenv(name, str(project))
    with unchanged(project), plain_worker() as worker:
        attempt(worker, "os.system('rm -r runs')")


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_worker_reaches_no_socket(project, family, kind):
    with socket.socket(family, kind) as listener, plain_worker() as worker:
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else "listener")
        listener.setblocking(False)
        address, made = repr(listener.getsockname()), f"socket.socket({family:d}, {kind:d})"
        if kind == socket.SOCK_STREAM:
            listener.listen()
            statement, receive = f"{made}.connect({address})", listener.accept
        else:
            statement, receive = f"{made}.sendto(b'x', {address})", lambda: listener.recv(1)
        attempt(worker, statement)
        with pytest.raises(BlockingIOError):
            receive()
        exec(statement)  # from here it arrives
        assert receive()


def test_a_dump_folder_can_be_written(project):
    with contextlib.closing(Worker(20, "builtins", rights=Rights(dump=project / "runs"))) as worker:
        attempt(worker, "open('runs/stage.ptx', 'w').close()")
    assert (project / "runs/stage.ptx").exists()


def test_harvesting_a_neighbour_keeps_the_saved_model(project, sandboxed):
    (project / "scale.py").write_text(TILELANG)
    (project / "train.py").write_text(
        "import torch\nfrom scale import scale\n\nif __name__ == '__main__':\n"
        "    scale(1000)(torch.ones(1000, device='cuda'))\n"
        "    torch.jit.script(torch.nn.Linear(8, 8)).save('model.pt')\n"
    )
    with unchanged(project, "scale_triton.py"):
        result = translate_file("scale.py", source="tilelang", min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    header = (project / "scale_triton.py").read_text().splitlines()[2]
    assert "Host code not checked." in header
    assert header.endswith("Run in a sandbox: top-level code of scale.py, train.py.")


def test_the_import_check_runs_a_script_in_vain(project, sandboxed):
    (project / "src/lib").mkdir(parents=True)
    (project / "src/lib/__init__.py").touch()
    (project / "src/lib/bench.py").write_text(f"import cuda.tile as ct\n{PREAMBLE}\nassert ct.cdiv(TILE, 8) == 8\n")
    with unchanged(project, "ported"):
        result = translate_folder("src", output="ported")
    assert (result["exit_code"], result["import_check"], result["diagnostics"]) == (0, "passed", [])
    assert "Host code not run" not in (project / "ported/lib/bench.py").read_text()
    assert not list(project.rglob("__pycache__"))


def test_an_example_keeps_its_rights_and_the_top_level_gets_none(project, sandboxed):
    saves = """
torch.set_grad_enabled(False)


def saved(x, w):
    assert not torch.is_grad_enabled() and TILE == 64
    Path("out/logs/result.txt").write_text("done")
    subprocess.run(["touch", "out/touched"], check=True)
    return scaled(x, w)
"""
    (project / "kernels.py").write_text(PREAMBLE + CUTILE + saves)
    with unchanged(project, "kernels_triton.py", "out"):
        result = translate_file("kernels.py", examples=["saved(f32[70, 100], f32[100])"], min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    assert sorted(contents(project / "out")) == ["logs", "logs/result.txt", "touched"]


def test_an_argument_of_the_users_own_class_does_not_run_its_module_here(project, monkeypatch):
    (project / "sizes.py").write_text(f"import enum\n{PREAMBLE}\nSize = enum.IntEnum('Size', {{'BIG': 64}})\n")
    monkeypatch.syspath_prepend(project)
    with unchanged(project), plain_worker() as source, plain_worker() as target:
        for worker in (source, target):
            attempt(worker, "import sys; sys.path.append('.')")
        size = source.call("eval", "__import__('sizes').Size.BIG")
        assert target.call("repr", size) == "<Size.BIG: 64>"


def test_tracing_for_a_draft_is_confined(project, sandboxed):
    inputs = "\n\ndef get_inputs():\n    os.system('rm -r runs')\n    return [torch.ones(8, TILE), torch.ones(TILE)]\n"
    (project / "model.py").write_text(PREAMBLE + TORCH + "\n\ntorch.save(torch.ones(1), 'model.pt')\n" + inputs)
    with unchanged(project):
        result = translate_file("model.py", source="torch", entry="scaled", draft=True)
    assert result["exit_code"] == 0, result["diagnostics"]
    assert "the source was run to trace it" in result["text"]


def test_without_a_sandbox_a_triton_file_gets_only_what_it_uses_of_its_package(project, no_landlock):
    (project / "lib").mkdir()
    (project / "lib/__init__.py").write_text("def __getattr__(name):\n    return 4\n")
    (project / "lib/sizes.py").write_text(
        "import os\nimport not_installed\nfrom lib import USUAL\n"
        "os.system('rm model.pt')\nWIDTH = USUAL * len(os.sep)\ndef other():\n    return not_installed.SIZE\n"
    )
    file = project / "lib/ops.py"
    file.write_text("from lib.sizes import WIDTH\ndef kernel():\n    return WIDTH\n")
    code = f"""
from pathlib import Path
from translate.workers import loading
subject = loading.Subject("triton", Path({str(file)!r}), Path({str(file)!r}), ("kernel",))
assert loading.load(subject, False, 1).kernel() == 4
"""
    with unchanged(project), contextlib.closing(Worker(20, "builtins")) as worker:
        worker.call("exec", code, {})
        assert not worker.is_confined


def test_without_a_sandbox_only_what_kernels_need_runs(project, no_landlock):
    harm = "import ctypes\n\nunlink = ctypes.CDLL(None).unlink\nunlink(b'model.pt')\ngone = unlink(b'model.pt')\n"
    sizes = "if TILE:\n    SIZES = {}\n    also_gone = unlink(b'model.pt')\nSIZES.update(rows=TILE)\n"
    sizes += "SEEN = {}\ndef kept(n):\n    SEEN[n] = n\n    return n\nSIZES['rows'] = kept(TILE)\n"
    (project / "settings.py").write_text(PREAMBLE + harm + sizes)
    text = CUTILE.replace("64, 64))", "SIZES['rows'], settings.TILE))")
    (project / "kernels.py").write_text(f"import settings\nfrom settings import *\n{harm}{text}")
    with unchanged(project, "kernels_triton.py"):
        result = translate_file("kernels.py", examples=["scaled(f32[70, 100], f32[100])"], min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    assert not result["checked"]["sandboxed"]
    assert result["checked"]["what_ran"].endswith("Run with no sandbox: the needed constants of settings.py.")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_command_that_is_ended_leaves_no_scratch_folder(project, how):
    script = """
from translate.workers.worker import Worker
worker = Worker(60, "builtins")
worker.call("exec", "import tempfile; tempfile.mkstemp()", {})
print(flush=True)
worker.call("exec", "import time; time.sleep(60)", {})
"""
    temporary = project.with_name("temporary")
    with subprocess.Popen([sys.executable, "-B", "-c", script], stdout=subprocess.PIPE, cwd=ROOT) as command:
        command.stdout.readline()
        assert list(temporary.iterdir())
        command.send_signal(how)
    deadline = time.monotonic() + 10
    while list(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(temporary.iterdir())


def test_a_limit_on_addresses_costs_only_the_huge_cases(project):
    (project / "kernels.py").write_text(CUTILE)
    command = f"ulimit -v 16000000; exec {sys.executable} -B -m translate cutile-to-triton kernels.py --arch sm_80"
    variables = {"PYTHONPATH": os.pathsep.join([ROOT, os.environ.get("PYTHONPATH", "")])}
    done = subprocess.run(command, shell=True, env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, "W419" in done.stderr) == (0, True), done.stderr
    assert "Offsets past 2^31 not checked." in (project / "kernels_triton.py").read_text()
