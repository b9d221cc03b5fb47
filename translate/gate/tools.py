"""Runs a file's examples on the GPU under one of NVIDIA's tools. As a script, it is what the tool runs."""

import json
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from translate.core import user_environment

FINISHED = "The examples have run."


def lacking(tool: str, gpu: str | None) -> str:
    """Why the tool cannot run here, or ""."""
    if not shutil.which(tool):
        return f"`{tool}` is not on PATH"
    return "" if gpu else "there is no GPU"


def run_examples(
    tool: list[str], file: Path, home: Path, examples: Sequence[str], entry: str, seconds: float, tunes: bool = False
) -> str:
    """All that the tool and the examples printed. If it `tunes`, they run twice, and only then is profiling on."""
    start = (
        f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; from translate.gate import tools; tools.main()"
    )
    # Without torch's pool every tensor is an allocation of its own, so that an access past its end is seen.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "DISABLE_AUTOTUNE": "0" if tunes else "1"}
    with tempfile.TemporaryDirectory(prefix="translate-", ignore_cleanup_errors=True) as folder:
        job = json.dumps([str(file), str(home), list(examples), entry, folder, tunes, user_environment.libraries()])
        return _output_of([*tool, sys.executable, "-B", "-c", start, job], environment | {"TMPDIR": folder}, seconds)


def _output_of(command: list[str], environment: dict[str, str], seconds: float) -> str:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        start_new_session=True,
    ) as process:
        try:
            return process.communicate(timeout=seconds)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            return f"it gave no answer in {seconds:g} seconds"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    import torch

    from translate.workers import calls, loading, running, sandbox
    from translate.workers.examples import evaluate

    file, home, examples, entry, folder, tunes, libraries = json.loads(sys.argv[1])
    torch.cuda.synchronize()  # the tool attaches as CUDA starts, through sockets and files of its own
    sandbox.enter(Path(folder), sandbox.Rights(examples=True))
    for library in libraries:
        site.addsitedir(library)
    running.start()
    module = loading.load(loading.Subject("tool", Path(file), Path(home), ()), True, 0)

    def run() -> None:
        for expression in examples or [calls.default_example(module, entry)]:
            with torch.device("cpu" if examples else "cuda"):
                evaluate(module, expression, [])
        torch.cuda.synchronize()

    sandbox.with_users_rights(run)
    if tunes:
        with torch.cuda.profiler.profile():
            sandbox.with_users_rights(run)
    print(FINISHED)
