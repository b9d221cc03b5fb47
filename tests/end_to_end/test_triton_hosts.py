"""Host code that was written for Triton runs as it is on the translated kernels."""

import functools
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import cuda.tile as ct
import pytest
import torch

from translate.compiler.convert import convert
from translate.gate.toolkits import DEFAULT_ARCH
from translate.gate.toolkits.cutile.compiler import CuTileCompiler

HERE = Path(__file__).with_name("launches")
CASES = [
    (name, case)
    for name in ("plain", "wrapped", "guarded")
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


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32], ids=str)
def test_cutile_orders_the_accesses_of_one_tensor_passed_twice(tmp_path, monkeypatch, dtype):
    """The simulator runs them in order anyway, so this looks at what the load waits for."""
    path = tmp_path / "output.py"
    path.write_text(convert(HERE / "plain.py", "triton", "cutile").text)
    launch, launches = runpy.run_path(str(path))["swap_halves"][(1,)], []
    monkeypatch.setenv("DISABLE_AUTOTUNE", "1")
    monkeypatch.setattr(ct, "launch", lambda stream, grid, kernel, values: launches.append((kernel, values)))

    def load_follows_store(x, y):
        launch(x.view(dtype), y, torch.zeros_like(y), 3, 64)
        kernel, values = launches.pop()
        compiler = CuTileCompiler(str(path), DEFAULT_ARCH)
        values = [each.numpy() if isinstance(each, torch.Tensor) else each for each in values]
        text = compiler.stages(kernel, dict(zip(compiler.parameters(kernel), values, strict=True)))["tileir"]
        tokens = {re.search(r"(%\w+) = store_", text)[1]}
        for joined, parts in re.findall(r"(%\w+) = join_tokens (.*) :", text):
            tokens |= {joined} if tokens & set(parts.split(", ")) else set()
        return re.search(r"= load_.*token ?= ?(%\w+)", text)[1] in tokens

    x = torch.zeros(64, dtype=torch.int32)
    assert load_follows_store(x, x)
    assert not load_follows_store(x, x.clone())
