import contextlib
import gc
import os
import shutil
import textwrap
from pathlib import Path

import pytest
from harness import Pair, has_gpu

from translate.compiler.passes.running import VERIFY_VARIABLE
from translate.source import output
from translate.workers import scratch

os.environ[VERIFY_VARIABLE] = "1"
os.environ["TILE_TRANSLATE_STRICT"] = "1"  # or output from torch could agree with its source by running it
for _name in ("VIRTUAL_ENV", "CONDA_PREFIX"):  # the active environment would lend its packages
    os.environ.pop(_name, None)


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.keywords and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


def pytest_collection_finish():
    # As the command does: collecting among the toolkits' objects and syntax trees would cost much, and find little.
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Planted faults leave reproducers there. The compilers' caches are shared, since they take long to fill."""
    folder = tmp_path_factory.mktemp("cache")
    if scratch.cache_variables():
        (folder / scratch.cache_folder().name).symlink_to(scratch.cache_folder())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield


@pytest.fixture(autouse=True)
def no_earlier_verdicts(own_cache):
    shutil.rmtree(output.cache_folder() / "verdicts", ignore_errors=True)


@pytest.fixture(scope="module")
def run(request, tmp_path_factory):
    """Translates the test file itself, and runs its kernels on both sides. See `Pair.run`."""
    with contextlib.closing(Pair(Path(request.module.__file__), tmp_path_factory.mktemp("draft"))) as pair:
        yield pair.run


@pytest.fixture(scope="module", params=["triton", "cutile"])
def pair(request, tmp_path_factory):
    """The TileLang file that the test module names as `FORMS`, with each of its translations."""
    forms, folder = request.module.FORMS, tmp_path_factory.mktemp("draft")
    with contextlib.closing(Pair(forms, folder, target=request.param, source="tilelang", examples=("",))) as pair:
        yield pair


@pytest.fixture
def write(tmp_path):
    def write(text, name="kernels.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write
