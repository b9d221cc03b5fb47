"""The command line: what it prints, what it writes, and how it fails."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from harness import has_gpu

from translate import translate_file
from translate.cli import main
from translate.core.diagnostics import Refusal
from translate.core.resources import rules
from translate.source import output

ROOT = Path(__file__).parents[2]
ADD = (ROOT / "examples" / "vector_add.py").read_text()


def cli(*args):
    return CliRunner().invoke(main, ["cutile-to-triton", *map(str, args)], catch_exceptions=False)


def kernel(*lines):
    return "import cuda.tile as ct\n\n@ct.kernel\ndef kernel(x):\n" + "".join(f"    {line}\n" for line in lines)


def test_a_pass_writes_beside_the_source_and_says_what_was_checked(write):
    path = write(ADD)
    done = cli(path, "--json", "--diff", "--tolerance", "0.001", "--min-speed", "0")
    result, written = json.loads(done.stdout), path.with_name("kernels_triton.py").read_text()
    assert (done.exit_code, result["output"]) == (0, str(path.with_name("kernels_triton.py")))
    assert result["status"] == ("passed" if has_gpu() else "passed_untimed")
    assert "+@triton.jit" in result["diff"]
    assert "Host code not run. Tolerance loosened to 0.001." in written.splitlines()[2]
    assert ("Not timed" in written) != has_gpu()
    assert path.read_text() == ADD
    assert sorted(file.name for file in path.parent.iterdir()) == ["kernels.py", "kernels_triton.py"]


def test_an_example_runs_the_host_code_for_another_architecture(write, tmp_path):
    path = write((ROOT / "examples" / "matmul.py").read_text())
    done = cli(
        path,
        "-o",
        tmp_path / "out.py",
        "--arch",
        "sm_80",
        "--example",
        "linear_relu(f16[200, 72], f16[40, 72], f16[40])",
    )
    assert done.exit_code == 0, done.stderr
    assert [line.split(":")[0] for line in done.stderr.splitlines()[:3]] == ["convert", "compile", "validate"]
    assert "Host code run by --example" in (tmp_path / "out.py").read_text()


def test_a_draft_prints_and_loads_no_toolkit(write):
    path = write(ADD + "\nraise SystemExit('this file was run')\n")
    script = "import sys; from translate.cli import main; main(sys.argv[1:], standalone_mode=False)"
    blocked = "import sys; sys.modules.update(dict.fromkeys(['torch', 'triton', 'cuda', 'numpy'])); "
    done = subprocess.run(
        [sys.executable, "-c", blocked + script, "cutile-to-triton", path, "--draft"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "UNVERIFIED" in done.stdout.splitlines()[1]
    assert list(path.parent.iterdir()) == [path]


def test_the_api_returns_what_json_prints(write):
    path = write(ADD)
    assert json.loads(cli(path, "--draft", "--json").stdout) == translate_file(path, draft=True)


@pytest.mark.parametrize(
    ("text", "code", "place"),
    [
        (kernel("y = (1 +"), "T101", "5:9"),
        ("x = '\0'", "T101", ""),
        ("print('hello')\n", "T107", ""),
        (kernel("ct.store(x, (0,), ct.sigmoid(1.0))"), "T105", "5:23"),
        (kernel("ct.store(x, (0,), missing)"), "T104", "5:23"),
        (kernel("ct.load(x, (0, 0), (4,))"), "T104", "5:5"),
        (kernel("ct.load(x)"), "T104", "5:5"),
        (kernel("with x:", "    pass"), "T103", "5:5"),
        (kernel("y = {1: 2}"), "T103", "5:9"),
        (kernel("y = ct.exp(ct.bid(0), rounding_mode=ct.RoundingMode.RZ)"), "T102", "5:9"),
        (kernel("loop(x)") + "\ndef loop(x):\n    return loop(x)\n", "T103", "8:12"),
        (kernel("pass") + "\nprint(ct._cext.get_driver_version())\n", "T106", "7:7"),
    ],
)
def test_bad_input_gets_a_located_message(write, text, code, place):
    path = write(text)
    done = cli(path)
    assert done.exit_code == 1
    assert f"{path}:{place}".rstrip(":") in done.stderr
    assert f"error {code}" in done.stderr
    assert list(path.parent.iterdir()) == [path]


def test_every_problem_is_listed_once(write):
    path = write(kernel("a = ct.multicast_store(x)", "b = a + 1", "c = [n for n in x]", "ct.store(x, (0,), b + c)"))
    assert [(entry["code"], entry["line"]) for entry in translate_file(path)["diagnostics"]] == [
        ("T102", 5),
        ("T103", 7),
    ]


def test_no_file_is_replaced_unasked(write, tmp_path):
    path, existing = write(ADD), write("mine", "kernels_triton.py")
    for args, code in [((), "T002"), (("-o", path, "--overwrite"), "T003"), (("-o", tmp_path / "no" / "x.py"), "T003")]:
        done = cli(path, *args)
        assert (done.exit_code, code in done.stderr) == (2, True)
    assert cli(write(kernel("ct.multicast_store(x)"), "bad.py"), "-o", existing, "--overwrite").exit_code == 1
    with pytest.raises(Refusal):  # it appeared while the gate ran
        output.write(existing, b"new", 0o644, overwrite=False)
    assert (path.read_text(), existing.read_text()) == (ADD, "mine")
    output.write(existing, b"new", 0o644, overwrite=True)
    assert existing.read_text() == "new"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    "args", [("--arch", "sm_1"), ("--tolerance", "nan"), ("--min-speed", "-1"), ("--example", "f(")]
)
def test_a_bad_option_is_a_usage_error(write, args):
    assert cli(write(ADD), *args).exit_code == 2


def test_a_missing_file_is_a_usage_error(tmp_path):
    assert [cli(path).exit_code for path in (tmp_path / "none.py", tmp_path)] == [2, 2]


@pytest.mark.parametrize(
    ("tail", "example", "message"),
    [
        ("", "add(f32[4])", "missing 1 required"),
        ("\nimport no_such_library\n", "1", "no_such_library"),
        ("\nimport os\nos.abort()\n", "1", "crashed"),
    ],
)
def test_a_failing_source_is_no_traceback(write, tail, example, message):
    done = cli(write(ADD + tail), "--example", example)
    assert done.exit_code == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_code_that_the_kernel_does_not_need_is_not_run(write):
    assert cli(write(ADD + "\nimport no_such_library\nadd(None, None)\n"), "--min-speed", "0").exit_code == 0


def test_a_broken_compiler_is_an_environment_error(write, monkeypatch):
    tool = write("#!/bin/sh\nkill -SEGV $$\n", "bin/tileirdisasm")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}{os.pathsep}{os.environ['PATH']}")
    path = write(ADD)
    done = cli(path)
    assert (done.exit_code, "E301" in done.stderr) == (3, True)
    assert not path.with_name("kernels_triton.py").exists()


def test_a_missing_toolkit_is_an_environment_error(write, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write("raise ImportError('not installed')", "site/triton.py").parent))
    assert cli(write(ADD)).exit_code == 3


def test_require_gpu(write, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = cli(write(ADD), "--require-gpu")
    assert (done.exit_code, "E302" in done.stderr) == (3, True)


@pytest.mark.gpu
def test_a_slow_translation_is_refused_with_its_figure(write):
    done = cli(write(ADD), "--min-speed", "50")
    assert (done.exit_code, "G204" in done.stderr, "x of the source" in done.stderr) == (1, True, True)


def test_a_file_name_cannot_leave_the_header(write):
    text = translate_file(write(ADD, "a\nimport os #coding:x.py"), draft=True)["text"]
    assert text.splitlines()[0] == "# Translated from a?import os #coding :x.py (cuTile) by tile-translate."


def test_explain_knows_every_code_that_is_used():
    source = "".join(file.read_text() for file in (ROOT / "translate").rglob("*.py"))
    for code, entry in rules("diagnostics").items():
        assert f'"{code}"' in source
        assert entry["advice"] in CliRunner().invoke(main, ["explain", code.lower()]).stdout
    assert CliRunner().invoke(main, ["explain", "X1"]).exit_code == 2
