"""Every program here translates in every direction, and its Triton draft computes what its own reference does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from ports import changed, errors

from translate import translate_file

HERE = Path(__file__).parent
TARGETS = ("triton", "cutile", "tilelang")
PROGRAMS = {f"{file.parent.name}/{file.stem}": file for file in sorted(HERE.glob("*/*.py"))}
TRANSLATED = list(PROGRAMS)
# These take other paths under the interpreter, so the gate judges them too, against their sources.
ALSO_GATED = [
    "cutile/autotuned_swiglu",  # its host code times launches
    "cutile/fp8_block_quantize",  # it rounds to float8
    "cutile/offset_overflow_int32",  # its strides become 64 bits wide
]
EXAMPLES = ["[run(*c) for c in cases(device)]"]
FAULTY = "faulty"


def drafted(name, target):
    file = PROGRAMS[name]
    source = file.parent.name
    traced = {"entry": "run", "examples": EXAMPLES} if source == "torch" else {}
    return translate_file(file, source=source, target=target, draft=True, **traced)


def stem_of(name):
    return name.replace("/", "_")


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """What check.py finds wrong with each Triton draft, by stem. One run judges them all, since starting is slow."""
    texts = {stem_of(name): drafted(name, "triton")["text"] or "" for name in TRANSLATED}
    texts[FAULTY] = changed(texts["cutile_floor_mod_negative"], "return q, r, c", "return q, c, r")
    folder = tmp_path_factory.mktemp("drafts")
    for stem, text in texts.items():
        (folder / f"{stem}.py").write_text(text)
    command = [sys.executable, HERE / "check.py", "--jobs", "1", "--target", "triton", *sorted(folder.iterdir())]
    done = subprocess.run(command, capture_output=True, text=True)
    found = dict(re.findall(r"(?m)^FAIL (\w+)\.py: (.*)", done.stdout))
    assert f"{len(texts) - len(found)} passed, {len(found)} failed" in done.stdout, done.stderr
    return found


@pytest.mark.parametrize("name", TRANSLATED)
def test_the_triton_draft_computes_the_reference(faults, name):
    assert faults.get(stem_of(name)) is None


@pytest.mark.parametrize("name", ALSO_GATED)
def test_the_compiled_form_passes_the_gate(name, tmp_path):
    result = translate_file(PROGRAMS[name], output=tmp_path / "out.py", examples=EXAMPLES, min_speed=0)
    assert not errors(result)
    assert all(kernel["example_cases"] for kernel in result["kernels"])


def test_the_judge_notices_a_fault(faults):
    assert "elements differ" in faults[FAULTY]


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, target) for name in TRANSLATED for target in TARGETS[1:] if not name.startswith(target)],
)
def test_the_other_targets_get_a_draft(name, target):
    result = drafted(name, target)
    assert not errors(result)
    compile(result["text"], name, "exec")
