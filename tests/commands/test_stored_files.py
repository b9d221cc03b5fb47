"""The reproducers, translations and tuned files that release 0.1.0 wrote still open, and mean what they meant."""

import inspect
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from ports import changed, errors

from translate import profile, reproduce, tune, verify

STORED = Path(__file__).parents[1] / "stored" / "release_0_1"
EXAMPLES = ["scale(f32[3000])"]

# Each case, with the source's first result on its stored inputs. Other inputs would give another number.
TRANSLATIONS = {
    "lists": "-199.25 in the source",
    "factory": "125.0 in the source",
    "eager": "250.0 in the source",
    "nested": "0.3487333",
}
# Each case, with a fault in scale_port.py that shows only under that case's settings, and the source's result there.
PORTS = {
    "strided": ("1.25", "1.25 if x.stride(1) == 1 else 1.75", ": -0.882054"),
    "padded": ("1.25", "1.25 if x.stride(0) <= width else 1.75", ": -1.267665"),
    "packed": ("(1) * BLOCK +", "(1) * (BLOCK + 1) +", "[0, 1024]: 0.1953125"),
    "special": ('float("inf"), 0.0', 'float("inf"), 1.0', "[0, 5]: 0.0"),
    "untuned": ("1.25", '1.75 if os.environ.get("DISABLE_AUTOTUNE") == "1" else 1.25', ": -0.00261996"),
    "second_configuration": ("values * factor", "values * factor * (BLOCK // 1024)", ": -0.00261996"),
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def reproduced(name):
    return reproduce(runpy.run_path(f"mismatch_{name}.py")["CASE"])


def assert_differs(name, words):
    ((code, message),) = errors(reproduced(name))
    assert code == "G202", message
    assert words in message


def assert_passes(result):
    assert not errors(result)
    assert result["status"].startswith("passed")


def test_every_stored_reproducer_is_tested():
    names = {file.stem.removeprefix("mismatch_") for file in STORED.glob("mismatch_*.py")}
    assert names == {*TRANSLATIONS, *PORTS, "model"}


@pytest.mark.parametrize("name", TRANSLATIONS)
def test_a_kernels_case_differs_until_the_translator_is_right(name, monkeypatch):
    """Such a case names no candidate: its source is translated anew. So the fault is planted in the translator."""
    home = inspect.getmodule(reproduce)
    convert = home.convert

    def convert_wrongly(*args, **kwargs):
        draft = convert(*args, **kwargs)
        return replace(draft, text=draft.text.replace("1.25", "1.75"))

    with monkeypatch.context() as patch:
        patch.setattr(home, "convert", convert_wrongly)
        assert_differs(name, TRANSLATIONS[name])
    assert_passes(reproduced(name))


@pytest.mark.parametrize("name", PORTS)
def test_a_ports_case_differs_until_the_port_is_right(name):
    old, new, words = PORTS[name]
    assert_passes(reproduced(name))
    port = Path("scale_port.py")
    port.write_text(changed(port.read_text(), old, new))
    assert_differs(name, words)


def test_a_torch_modules_case_differs_until_its_draft_is_right():
    assert_differs("model", ": -0.559860")
    draft = Path("model_draft.py")
    draft.write_text(draft.read_text().replace("1.75", "1.25"))
    assert_passes(reproduced("model"))


def test_a_reproducer_runs_as_a_script():
    done = subprocess.run([sys.executable, "mismatch_model.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 1, done.stderr
    assert "G202" in done.stdout


@pytest.mark.parametrize(
    ("source", "candidate"),
    [
        ("scale_cutile.py", "emitted_triton.py"),
        ("scale_cutile.py", "emitted_tilelang.py"),
        ("scale_torch.py", "emitted_cutile.py"),
        ("scale_cutile.py", "tuned_triton.py"),
    ],
)
def test_a_written_file_still_verifies(source, candidate):
    result = verify(source, candidate, examples=EXAMPLES, min_speed=0)
    assert_passes(result)
    assert result["kernels"][0]["cases"] >= 10


def test_a_tuned_file_can_be_profiled():
    result = profile("tuned_triton.py", examples=EXAMPLES)
    assert not errors(result)
    assert [kernel["bytes"] for kernel in result["kernels"]] == [2 * 4 * 3000]


def test_a_translation_can_be_tuned():
    result = tune("emitted_triton.py", output="tuned_again.py", examples=EXAMPLES, budget=1)
    assert_passes(result)
    assert Path("tuned_again.py").is_file()
