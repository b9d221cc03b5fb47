"""Host code that was written for Triton runs as it is on the translated kernels."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from translate.compiler.convert import convert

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
