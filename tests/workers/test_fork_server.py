"""All workers are forks of one process, which keeps what earlier ones had it load."""

import contextlib

import pytest

from translate.workers import fork_server
from translate.workers.worker import Worker


def test_a_worker_starts_with_what_was_loaded_early():
    fork_server.start_early("cutile")
    with contextlib.closing(Worker(module="builtins")) as worker:
        assert worker.call("eval", "'torch' in __import__('sys').modules", {})


def test_a_module_that_cannot_be_loaded_spares_the_others():
    with contextlib.closing(Worker(module="builtins no_such_module colorsys")) as worker:
        assert worker.call("eval", "'colorsys' in __import__('sys').modules", {})


@pytest.mark.parametrize("statement", ["from cuda import tile", "from cuda.tile.compilation import export_kernel"])
def test_a_toolkit_is_blocked_even_if_it_was_loaded(tmp_path, statement):
    file = tmp_path / "uses_it.py"
    file.write_text(statement)
    with contextlib.closing(Worker(module="translate.gate.importing cuda.tile.compilation")) as worker:
        worker.call("Importer", tmp_path, [], "", "cuda.tile", "sm_90")
        message, _, _ = worker.call("problem_with", "", file)
    assert "tile" in message
