"""`tune` searches the tiles of output from torch and from TileLang. A stand-in for the GPU finds any change faster."""

from pathlib import Path

import pytest
from harness import has_gpu
from ports import SCALED, TILELANG, errors

from translate import translate_file, tune, verify
from translate.gate.speed import Measurement
from translate.tuning import search, tuner

pytestmark = pytest.mark.skipif(has_gpu(), reason="it stands in for a GPU")
FROM_TORCH = {
    "elementwise": ("a * b + 1", "f32[500, 300], f32[500, 300]", {"elements": 2048}),
    "product": ("a @ b", "f16[2048, 2048], f16[2048, 2048]", {"TILE_M": 128, "TILE_N": 256, "TILE_K": 64}),
    "attention": (
        "torch.nn.functional.scaled_dot_product_attention(a, b, b)",
        "f16[1, 2, 512, 32], f16[1, 2, 512, 32]",
        {"TILE_M": 128, "TILE_N": 64},
    ),
}


class Hopeful:
    def start(self):
        return Measurement(100, 0.01, 5)

    def prepare(self, lane):
        pass

    def time(self, lane):
        return [self.start(), Measurement(50, 0.01, 5)]

    def winners(self, lane=None):
        return {}


@pytest.fixture(autouse=True)
def stopwatch(monkeypatch):
    monkeypatch.setattr(search, "MOST_CANDIDATES", 2)
    monkeypatch.setattr(tuner, "stopwatch_for", lambda *_: Hopeful())


@pytest.mark.parametrize("kind", FROM_TORCH)
def test_output_from_torch_gets_other_tiles_which_can_be_tuned_again(write, monkeypatch, kind):
    expression, arguments, own = FROM_TORCH[kind]
    options = {"examples": [f"run({arguments})"], "jobs": 1}
    source = write(f"import torch\n\n\ndef run(a, b):\n    return {expression}\n")
    emitted = write(translate_file(source, source="torch", draft=True, **options)["text"], "emitted.py")
    result = tune(emitted, **options)
    assert result["status"] == "passed_untimed", result["diagnostics"]
    kernel = result["tuned"][0]
    assert kernel["fixed"]["settings"] == own != kernel["best"]["settings"]
    monkeypatch.setattr(search, "MOST_CANDIDATES", 1)
    assert tune(result["output"], **options)["tuned"][0]["fixed"]["settings"] == kernel["best"]["settings"]


def test_output_from_tilelang_gets_other_tiles_in_its_factories(write):
    source = write(TILELANG)
    emitted = write(translate_file(source, source="tilelang", draft=True)["text"], "emitted.py")
    result = tune(emitted, examples=["scaled(f32[200, 300], f32[300])"], jobs=1)
    found = {each["name"]: each["fixed"]["settings"] for each in result["tuned"]}
    assert found == {"relu": {"block": 64}, "scale": {"rows": 64}}, result["diagnostics"]
    block, rows = (size for each in result["tuned"] for size in each["best"]["settings"].values())
    text = Path(result["output"]).read_text()
    assert f"block={block})" in text and f"rows, columns = {rows}, {rows}" in text
    assert not errors(verify(source, result["output"], examples=[SCALED]))
