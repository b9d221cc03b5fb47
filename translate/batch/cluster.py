"""Runs the per-file jobs on a Ray cluster. Its nodes need tile-translate installed, and share no disk with us."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from translate.batch import tasks, threads
from translate.batch.tasks import Task
from translate.core import extras, results, user_environment
from translate.core.diagnostics import Diagnostic, Location, refuse
from translate.core.options import Options
from translate.core.results import Json
from translate.gate import environment
from translate.workers import scratch

_RETRIES = 2  # of a job whose worker or node dies; Ray does not retry one that raises
_LONGEST_PARENT = 24  # characters, of the folder that holds Ray's: the path of a socket below it may have only 107
_MAX_SENT_BYTES = 2**26  # of one file that is not Python


@contextlib.contextmanager
def connected(address: str, options: Options, files: Sequence[Path]) -> Iterator["Cluster"]:
    """An empty address starts a cluster on this machine. `files` are all that the jobs may read."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not address:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray's switch for binding to loopback, on any system
    extras.require("--ray", "ray")
    import ray

    with contextlib.ExitStack() as cleanup:
        if not ray.is_initialized():
            settings = {} if address else _local_settings(options, cleanup)
            cleanup.callback(ray.shutdown)
            try:
                ray.init(address or "local", logging_level="ERROR", log_to_driver=False, **settings)
            except Exception as error:
                attempt = f"reached at {address}" if address else "started"
                raise refuse("E304", f"Ray cannot be {attempt}: {error}") from None
        with contextlib.redirect_stdout(sys.stderr):  # Ray prints its news, and standard output is for results
            yield Cluster(ray, options, files)


def _local_settings(options: Options, cleanup: contextlib.ExitStack) -> Json:
    """Ray's logs, and what a killed job leaves, go to a folder that is removed at the end."""
    is_short = len(tempfile.gettempdir()) <= _LONGEST_PARENT
    folder = tempfile.mkdtemp(prefix="ray", dir=None if is_short else "/tmp")
    cleanup.callback(scratch.remove, Path(folder))
    return {
        "include_dashboard": False,
        "num_cpus": options.jobs or threads.default_jobs(),
        "runtime_env": {"env_vars": {"TMPDIR": folder}},
        "_node_ip_address": "127.0.0.1",
        "_temp_dir": folder,
    }


class Cluster:
    def __init__(self, ray: Any, options: Options, files: Sequence[Path]) -> None:
        self._ray, self._options, self._files = ray, options, files
        self._needs = {"num_cpus": 1, "num_gpus": int(ray.cluster_resources().get("GPU", 0) > 0)}

    def toolchain(self) -> Json:
        try:
            found: Json = self._ray.get(self._ray.remote(_toolchain).options(**self._needs).remote())
        except self._ray.exceptions.RayError as error:
            raise refuse("E304", f"a node cannot run tile-translate: {str(error).strip()[-300:]}") from None
        if found["translate"] != tasks.toolchain({})["translate"]:
            raise refuse("E304", "a node has another version of tile-translate than this machine")
        return found

    def check(self, jobs: Sequence[Task]) -> Iterator[tuple[Task, Json]]:
        ray, remote = self._ray, self._ray.remote(_check).options(max_retries=_RETRIES, **self._needs)
        sent = (file for file in self._files if file.suffix == ".py" or file.stat().st_size <= _MAX_SENT_BYTES)
        files = ray.put({file: file.read_bytes() for file in sent})
        most = self._options.jobs or 2 * int(ray.cluster_resources().get("CPU", 1))
        pending, running = list(reversed(jobs)), dict[Any, Task]()
        try:
            while pending or running:
                while pending and len(running) < most:
                    task = pending.pop()
                    running[remote.remote(task, files, {file: file.read_bytes() for file in task.recorded})] = task
                for ticket in ray.wait(list(running), timeout=1)[0]:
                    task = running.pop(ticket)
                    yield task, self._answer(ticket, task)
        finally:
            for ticket in running:
                ray.cancel(ticket, force=True)

    def _answer(self, ticket: Any, task: Task) -> Json:
        try:
            return self._ray.get(ticket)
        except self._ray.exceptions.RayError as error:
            message = f"the Ray job failed: {str(error).strip()[-300:]}"
            failure = Diagnostic("G207", message, Location(str(task.file)))
            return {"checked": None, "kernels": [], "summary": [], "diagnostics": results.as_json([failure])}


def _toolchain() -> Json:
    return tasks.toolchain(environment.gpus())


def _check(task: Task, files: dict[Path, bytes], recorded: dict[Path, bytes]) -> Json:
    """Runs on a node, in a copy of the files under their own paths."""
    user_environment.select(task.options.python)
    with tempfile.TemporaryDirectory(prefix="translate-") as folder:
        base = Path(folder).resolve()

        def here(path: Path) -> Path:
            return base / path.relative_to(path.anchor)

        for path, data in (files | recorded).items():
            here(path).parent.mkdir(parents=True, exist_ok=True)
            here(path).write_bytes(data)
        moved = replace(
            task, file=here(task.file), roots=tuple(map(here, task.roots)), recorded=list(map(here, task.recorded))
        )
        verdict = json.dumps(tasks.check(moved))
        return json.loads(verdict.replace(json.dumps(str(base))[1:-1], ""))  # its paths are the caller's again
