"""Output from torch gives eager's result, whatever differs from the example, and says when its source has to run."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from translate import translate_file

FOLDER = Path(__file__).with_name("guarded")
FORMS = FOLDER / "forms.py"
EXAMPLES = next(
    ast.literal_eval(node.value) for node in ast.parse(FORMS.read_text()).body if isinstance(node, ast.Assign)
)
IMPORTS = (
    "import itertools, random, time\n\nimport numpy as np\nimport torch\n\nSEEN, COUNTER = [], itertools.count()\n\n\n"
)


def translated(entry, **options):
    result = translate_file(FORMS, source="torch", examples=[EXAMPLES[entry]], backward=entry == "Trained", **options)
    assert not result["diagnostics"], result["diagnostics"][0]["message"]
    return result["text"]


def test_each_use_agrees_with_eager_and_names_the_cause_of_a_fallback(tmp_path):
    for entry in EXAMPLES:
        (tmp_path / f"{entry}_triton.py").write_text(translated(entry, draft=True))
    environment = os.environ | {"DISABLE_AUTOTUNE": "1", "TILE_TRANSLATE_STRICT": "0"}
    command = [sys.executable, "-B", FOLDER / "uses.py"]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    outcomes = json.loads(run.stdout)
    assert len(outcomes) > 70
    wrong = {
        name: outcome
        for name, (outcome, error) in outcomes.items()
        if not (
            re.match(f"(raised|agreed, and warned) .*{re.escape(error)}", outcome) if error else outcome == "agreed"
        )
    }
    assert not wrong, "\n".join(f"{name}: {outcome}" for name, outcome in wrong.items())
    raised = {name for name, (outcome, _) in outcomes.items() if outcome.startswith("raised")}
    assert raised == {"gradient_penalty", "gradient_in_place"}


@pytest.mark.parametrize("entry", ["cached", "flattened", "moded", "Trained"])
def test_the_gate_passes_output_that_stores_or_depends_on_the_call(tmp_path, entry):
    translated(entry, output=tmp_path / "out.py", min_speed=0)
    assert "compared with eager torch" in (tmp_path / "out.py").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x = x * random.random()", "random.random"),
        ("x = x * np.random.rand()", "numpy.random.rand"),
        ("x = x * (time.time() % 2)", "time.time"),
        ("x = x * next(COUNTER)", "COUNTER"),
        ("SEEN.append(x)", "changes `SEEN`"),
        ("global COUNTER; COUNTER = 1", "assigns `COUNTER`"),
        ("f.calls = 1", "f.calls"),
        ("x.unsqueeze_(0)", "shape of `x`"),
        ("x = x * (x.data_ptr() % 16)", "data_ptr"),
    ],
)
def test_what_cannot_be_checked_or_replayed_is_refused_at_its_line(write, line, cause):
    file = write(f"{IMPORTS}def f(x):\n    {line}\n    return x + 1\n")
    (found,) = translate_file(file, source="torch", examples=["f(f32[4, 4])"], draft=True)["diagnostics"]
    assert found["line"] == 10
    assert cause in found["message"]
