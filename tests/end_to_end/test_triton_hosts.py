"""Host code that was written for Triton runs as it is on the translated kernels."""

import functools
import inspect
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from translate.compiler.convert import convert
from translate.gate.toolkits import DEFAULT_ARCH
from translate.gate.toolkits.cutile.compiler import CuTileCompiler

HERE = Path(__file__).with_name("launches")
CASES = [
    (name, case)
    for name in ("plain", "wrapped")
    for case in re.findall(r"def (case_\w+)", (HERE / f"{name}.py").read_text())
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    @functools.cache
    def outcomes(name, target):
        folder = tmp_path_factory.mktemp("launches")
        (folder / "output.py").write_text(convert(HERE / f"{name}.py", "triton", target).text)
        environment = os.environ | {"TILE_TRANSLATE_TUNING_DIR": str(folder / "winners"), "DISABLE_AUTOTUNE": "0"}
        command = [sys.executable, HERE / "run.py", folder / "output.py", target]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    return outcomes


@pytest.mark.parametrize(("name", "case"), CASES)
@pytest.mark.parametrize("target", ["cutile", "tilelang"])
def test_host_code(outcomes, target, name, case):
    assert outcomes(name, target)[case] is None, outcomes(name, target)[case]


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_cutile_orders_the_accesses_of_one_tensor_passed_twice(tmp_path, dtype):
    """The simulator runs them in order anyway, so this looks at what the load waits for."""
    path = tmp_path / "output.py"
    path.write_text(convert(HERE / "plain.py", "triton", "cutile").text)
    kernel = runpy.run_path(str(path))["_swap_halves"]

    def load_follows_store(aliases):
        arrays = {"x": np.zeros(64, dtype), "y": np.zeros(64, np.int32), "out": np.zeros(64, np.int32)}
        given = dict.fromkeys(inspect.signature(kernel._pyfunc).parameters, 0) | arrays
        given |= {"T": 3, "BLOCK": 64, "ALIASES": aliases}
        text = CuTileCompiler(str(path), DEFAULT_ARCH).stages(kernel, given)["tileir"]
        tokens = {re.search(r"(%\w+) = store_", text)[1]}
        for joined, parts in re.findall(r"(%\w+) = join_tokens (.*) :", text):
            tokens |= {joined} if tokens & set(parts.split(", ")) else set()
        return re.search(r"= load_.*token ?= ?(%\w+)", text)[1] in tokens

    assert load_follows_store((0, 1, 0))
    assert not load_follows_store(None)
