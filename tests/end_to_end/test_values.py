"""Values are read when the source reads them, and the toolkits' dtypes and enumerations work as they did."""

import ast
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Pair

from translate import translate_file, translate_folder
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure

FOLDER = Path(__file__).with_name("values")
DIRECTIONS = [("cutile", "triton"), ("cutile", "tilelang"), ("tilelang", "triton"), ("tilelang", "cutile")]


def cases(prefix):
    return [
        pytest.param(direction, node.name, id=f"{'-to-'.join(direction)}-{node.name}")
        for direction in DIRECTIONS
        for node in ast.parse((FOLDER / f"in_{direction[0]}.py").read_text()).body
        if getattr(node, "name", "").startswith(prefix)
    ]


@pytest.fixture(scope="module")
def sides_for(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        made = {}

        def sides_for(source, target):
            if (source, target) not in made:
                folder = tmp_path_factory.mktemp("draft")
                pair = Pair(FOLDER / f"in_{source}.py", folder, source=source, target=target, examples=("None",))
                made[source, target] = stack.enter_context(contextlib.closing(pair)).sides
            return made[source, target]

        yield sides_for


@pytest.mark.parametrize(("direction", "check"), cases("check_"))
def test_both_sides_see_the_same_values(sides_for, direction, check):
    loaded = sides_for(*direction)
    sides = [loaded.real_target or loaded.target]
    if direction[1] == "triton":  # the source is the same for every target
        sides.insert(0, loaded.real_source or loaded.source)
    for side in sides:
        assert side.example(f"{check}()") == {}


@pytest.mark.parametrize(("direction", "check"), cases("guard_"))
def test_a_value_that_shaped_the_translation_is_checked(sides_for, direction, check):
    loaded = sides_for(*direction)
    with pytest.raises(Failure, match="was translated for"):
        (loaded.real_target or loaded.target).example(f"{check}()")


FLAGGED = """
    import cuda.tile as ct

    NEGATE = False

    @ct.kernel
    def kernel(x, out):
        t = ct.load(x, (ct.bid(0),), (8,))
        if NEGATE:
            t = t * -2
        ct.store(out, (ct.bid(0),), t)
"""


def test_the_gate_checks_the_arms_that_a_setting_rules_out(write, tmp_path_factory):
    path = write(FLAGGED)
    assert translate_file(path, min_speed=0)["exit_code"] == 0
    with (
        contextlib.closing(
            Pair(path, tmp_path_factory.mktemp("draft"), lambda text: text.replace("t * -2", "t * 2"))
        ) as pair,
        pytest.raises(Refusal, match="settings: NEGATE = True"),
    ):
        pair.validate("kernel")


PACKAGE = {
    "__init__.py": "",
    "base.py": "GAIN = 1.0",
    "helpers.py": """
        import cuda.tile as ct

        from .base import GAIN

        SLOPE = 0.5

        def leaky(v):
            return ct.where(v > 0, v, v * SLOPE) * GAIN
    """,
    "ops.py": """
        import cuda.tile as ct

        from .helpers import leaky

        @ct.kernel
        def kernel(x):
            ct.store(x, (ct.bid(0),), leaky(ct.load(x, (ct.bid(0),), (8,))).astype(x.dtype))
    """,
}
USE = """
import sys, torch
import moved.base
moved.base.GAIN = 3.0
from moved import helpers, ops
helpers.SLOPE, moved.base.GAIN = 0.25, 100.0
x = torch.full((8,), -4.0)
ops.kernel(None, (1,), x)
print(x[0].item(), "cuda.tile" in sys.modules)
"""


def test_a_translated_package_reads_its_own_modules_under_any_name(write, tmp_path):
    for name, text in PACKAGE.items():
        write(text, f"library/{name}")
    result = translate_folder(tmp_path / "library", output=tmp_path / "moved", min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, check=False)
    assert done.stdout.split() == [b"-3.0", b"False"], done.stderr.decode()
