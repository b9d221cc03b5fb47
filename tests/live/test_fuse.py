"""Starting from an imported class, or from a model in memory."""

import os
import subprocess
import sys
from pathlib import Path

from harness import has_gpu

from translate import analyze, translate_file

FORMS = Path(__file__).parents[1] / "end_to_end" / "torch_in_models.py"
SCRIPT = """
import copy, os, sys, torch, translate
from torch_in_models import Gated, Stack

class Local(torch.nn.Module):
    def forward(self, x):
        return x * 2

device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Sequential(Stack(), Local(), torch.nn.BatchNorm1d(8)).to(device)
model[0].eval()
eager, x = copy.deepcopy(model), torch.randn(6, 8, device=device)
with torch.no_grad():
    assert translate.fuse(model, (x,), min_speed=0) is model
    assert model[2].num_batches_tracked == 0
    assert [type(each).__base__ for each in model[0].blocks] == [Gated] * 3
    assert model.state_dict().keys() == eager.state_dict().keys()
    os.environ["TILE_TRANSLATE_STRICT"] = "1"
    torch.testing.assert_close(model(x[:4]), eager(x[:4]), atol=1e-4, rtol=1e-4)
"""


def test_equal_blocks_share_one_checked_file(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    path = os.pathsep.join(filter(None, [str(FORMS.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "TRITON_INTERPRET": str(int(not has_gpu()))}
    done = subprocess.run(
        [sys.executable, "-B", "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "Local: its class has to be at the top level of a module that can be imported" in done.stderr
    (file,) = (tmp_path / "fused").iterdir()
    assert file.name == "gated_triton.py"
    assert "Results compared with eager torch" in file.read_text()


def test_an_imported_class_needs_no_wrapper(write, tmp_path, monkeypatch):
    text = """
        import torch

        WIDTH = 8

        class Scaled(torch.nn.Module):
            def forward(self, x, *, by=2.0):
                return x * by
    """
    write(text, "pack/layers.py")
    monkeypatch.chdir(tmp_path)
    result = translate_file(None, source="torch", entry="pack.layers:Scaled", examples=["Scaled()(f32[4, WIDTH])"])
    assert result["exit_code"] == 0, result["diagnostics"]
    assert "return super().forward(x, by=by)" in (tmp_path / "scaled_triton.py").read_text()


def test_a_bad_import_path_is_a_usage_error():
    for entry, cause in (
        ("no_such_package:Net", "cannot be imported"),
        ("json:JSONDecoder", "no subclass"),
        ("a b:C", "neither"),
    ):
        result = translate_file(None, source="torch", entry=entry, examples=["Net()(f32[4])"])
        assert result["exit_code"] == 2
        assert cause in result["diagnostics"][0]["message"]


def test_analyze_ranks_submodules_by_the_traffic_that_fusing_saves():
    rows = analyze(FORMS, source="torch", examples=["Stack().eval()(f32[1000, 8])"])["submodules"]
    assert [(row["class"], row["calls"]) for row in rows[:2]] == [("Stack", 1), ("Gated", 3)]
    (linear,) = (row for row in rows if row["class"].endswith(":Linear"))
    assert (linear["bytes"], linear["saved_bytes"]) == (3 * 4 * (1000 * 8 + 8 * 16 + 16 + 1000 * 16), 0)
