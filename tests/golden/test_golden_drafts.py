"""Drafts are what is stored here, whatever the hash seed. Run as a script, this prints them all as JSON."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from translate import translate_file
from translate.source.emitted import without_support

ROOT = Path(__file__).parents[2]
TARGETS = ("triton", "cutile", "tilelang")
FILES = {
    "cutile": [
        "examples/matmul.py",
        "examples/softmax.py",
        "examples/vector_add.py",
        "tests/corpus/cutile/causal_gqa_attention.py",
        "tests/corpus/cutile/loop_break_continue.py",
    ],
    "tilelang": [
        "tests/corpus/tilelang/flash_attention_causal.py",
        "tests/corpus/tilelang/gemm_bias_relu.py",
        "tests/corpus/tilelang/rms_norm.py",
    ],
    "torch": ["examples/gated_norm.py", "tests/corpus/torch/linear_gelu_residual.py"],
}
DRAFTS = {
    f"{source}-to-{target}/{Path(file).stem}": (file, source, target)
    for source, files in FILES.items()
    for target in TARGETS
    for file in files
    if target != source
}


@functools.cache
def draft(name):
    file, source, target = DRAFTS[name]
    needs_example = file.startswith("tests/corpus/torch/")
    example = {"entry": "run", "examples": ["[run(*c) for c in cases(device)]"]} if needs_example else {}
    result = translate_file(ROOT / file, source=source, target=target, arch="sm_90", draft=True, **example)
    assert result["status"] == "draft", result["diagnostics"]
    return result["text"]


@pytest.mark.parametrize("name", DRAFTS)
def test_a_draft_is_as_stored(name, assert_stored):
    """Support code is left out, since it is long and much the same in every file."""
    assert_stored(f"drafts/{name}.txt", without_support(draft(name)))


def test_no_other_draft_is_stored():
    folder = Path(__file__).with_name("drafts")
    assert {f"{file.parent.name}/{file.stem}" for file in folder.glob("*/*")} == DRAFTS.keys()


def test_another_hash_seed_gives_the_same_bytes():
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = os.environ | {"PYTHONHASHSEED": seed}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, timeout=600)
    assert json.loads(printed) == {name: draft(name) for name in DRAFTS}


if __name__ == "__main__":
    print(json.dumps({name: draft(name) for name in DRAFTS}))
