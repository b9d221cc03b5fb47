"""Host code goes on working, and what did not touch the toolkit stays byte for byte."""

import ast
import contextlib
import difflib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Pair, has_gpu

from translate import translate_file
from translate.source.emitted import support_names

FORMS = Path(__file__).with_name("host_forms.py")
EXAMPLES = Path(__file__).parents[2] / "examples"
CHECKS = [node.name for node in ast.parse(FORMS.read_text()).body if "check_" in getattr(node, "name", "")]
IN_CUTILE = [path for path in sorted(EXAMPLES.glob("*.py")) if "import cuda.tile" in path.read_text()]
ADD = (EXAMPLES / "vector_add.py").read_text()


def draft(path, **options):
    result = translate_file(path, draft=True, **options)
    assert result["exit_code"] == 0, result["diagnostics"]
    return result["text"]


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    with contextlib.closing(Pair(FORMS, tmp_path_factory.mktemp("draft"), examples=("None",))) as pair:
        yield [side for side in vars(pair.sides).values() if side]


@pytest.mark.parametrize("check", [pytest.param(name, marks=[pytest.mark.gpu] * ("gpu" in name)) for name in CHECKS])
def test_host_code_works_on_both_sides(sides, check):
    real = sides[2:]
    for side in real[1:] if "compiled" in check or "graph" in check else real if "gpu" in check else sides:
        assert side.example(f"{check}()") == {}


def test_the_whole_file_passes_the_gate(tmp_path):
    examples = [f"{name}()" for name in CHECKS if "gpu" not in name]
    result = translate_file(FORMS, output=tmp_path / "out.py", examples=examples, min_speed=0)
    assert result["diagnostics"] == []
    assert [kernel["name"] for kernel in result["kernels"]] == ["scale", "plain", "mapped"]


def test_only_lines_that_touch_the_toolkit_change():
    before, after = FORMS.read_text().splitlines(), draft(FORMS).splitlines()
    kernels = {"scale", "plain", "mapped", "square", "negate"}
    device = [n for n in ast.walk(ast.parse(FORMS.read_text())) if isinstance(n, ast.FunctionDef) and n.name in kernels]
    for kind, start, end, _, _ in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for number in range(start + 1, end + 1) if kind in ("replace", "delete") else ():
            line = before[number - 1]
            is_device = any(
                min(n.lineno for n in (node, *node.decorator_list)) <= number <= node.end_lineno for node in device
            )
            assert is_device or any(word in line for word in ("ct.", "cuda.tile", "probe", "exhaustive_search(")), line
    assert 'TEXT = "ct.load(x) and ct.launch stay text"' in after


@pytest.mark.parametrize("path", [FORMS, *IN_CUTILE], ids=lambda path: path.name)
def test_the_output_is_clean_and_stands_alone(tmp_path, path):
    text = draft(path)
    imports = [ast.unparse(node) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [line for line in imports if "cuda" in line or "translate" in line]
    uses = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name) and type(node.ctx) is ast.Load}
    assert set(support_names(text).values()) <= uses
    findings = []
    for code in (path.read_text(), text):
        command = [sys.executable, "-m", "ruff", "check", "--isolated", "--output-format", "concise", "-"]
        lines = subprocess.run(command, input=code, capture_output=True, text=True, cwd=tmp_path).stdout.splitlines()
        findings.append({line.split()[1] for line in lines if line.startswith("-:")})
    assert findings[1] <= findings[0]


@pytest.mark.skipif(has_gpu(), reason="the interpreter is for machines with no GPU")
def test_the_output_runs_under_tritons_interpreter(write):
    path = write(draft(EXAMPLES / "matmul.py"), "ported.py")
    script = (
        "import torch, ported; torch.cuda.current_stream = lambda: None;"
        "x, w, b = torch.randn(130, 70), torch.randn(20, 70), torch.randn(20);"
        "torch.testing.assert_close(ported.linear_relu(x, w, b), torch.relu(x @ w.T + b), atol=1e-4, rtol=0)"
    )
    subprocess.run(
        [sys.executable, "-c", script], cwd=path.parent, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@pytest.mark.skipif(has_gpu(), reason="the interpreter is for machines with no GPU")
def test_the_interpreter_reaches_offsets_past_32_bits(write):
    path = write(draft(EXAMPLES / "matmul.py"), "ported.py")
    script = (
        "import torch, ported; torch.cuda.current_stream = lambda: None;"
        "x = torch.empty(3, 2**30 + 8, dtype=torch.float16)[:, :16].copy_(torch.randn(3, 16));"  # hardly touched
        "w, b = torch.randn(20, 16).half(), torch.randn(20).half();"
        "torch.testing.assert_close(ported.linear_relu(x, w, b), torch.relu(x.clone() @ w.T + b), atol=0.03, rtol=0)"
    )
    subprocess.run(
        [sys.executable, "-c", script], cwd=path.parent, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("import cuda.tile as ct", "import cuda.tile as c").replace("ct.", "c."),
        lambda text: text.replace("import cuda.tile as ct", "from cuda import tile").replace("ct.", "tile."),
        lambda text: text.replace("import cuda.tile as ct", "import cuda.tile").replace("ct.", "cuda.tile."),
        lambda text: text.replace("import cuda.tile as ct", "from cuda.tile import *").replace("ct.", ""),
        lambda text: text.replace("ct.Constant[int]", '"ct.Constant[int]"'),
    ],
)
def test_names_are_resolved_by_scope(write, change):
    assert draft(write(change(ADD), "vector_add.py")) == draft(EXAMPLES / "vector_add.py")


def test_the_files_globals_do_not_disturb_the_support_code(write):
    path = write(
        """
        import cuda.tile as ct
        import torch

        dtype = torch.float16

        def size(t):
            return t.numel()

        @ct.kernel
        def join(x, y, out):
            t = ct.maximum(ct.load(x, (0,), (8,)), ct.load(y, (0,), (8,)))
            t += ct.full((8,), 1, t.dtype)
            ct.store(out, (0,), ct.cat((t, t), 0).astype(out.dtype))

        def joined(x, y):
            out = x.new_empty(2 * size(x), dtype=dtype)
            ct.launch(torch.cuda.current_stream(), (1,), join, (x, y, out))
            return out
        """
    )
    result = translate_file(path, examples=["joined(f16[8], f32[8])"], min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    assert {"promote", "size_of"} <= {
        getattr(node, "name", "") for node in ast.parse(Path(result["output"]).read_text()).body
    }


@pytest.mark.parametrize("hiding", ["from numpy import *", "def sum(x): return x.sum()\nmin = max = type = any = None"])
def test_a_global_that_hides_a_builtin_is_not_called_in_its_place(tmp_path, hiding):
    source = tmp_path / "hiding.py"
    source.write_text(f"{hiding}\n{Path(__file__).with_name('launched_kernels.py').read_text()}")
    result = translate_file(source, examples=["layer(f32[2800], f16[70, 48], f16[48, 40])"], min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    assert "builtins.sum(" in Path(result["output"]).read_text()


def test_line_endings_indentation_and_encoding_are_kept(tmp_path):
    path = tmp_path / "añadir uno.py"
    text = "#!/usr/bin/env python3\n# coding: latin-1\n" + ADD.replace("Adds", "Añade").replace("    ", "\t")
    path.write_bytes(text.rstrip().replace("\n", "\r\n").encode("latin-1"))
    result = translate_file(path, min_speed=0)
    assert [entry["code"] for entry in result["diagnostics"]] == ["W405"]
    written = Path(result["output"]).read_bytes()
    assert written.startswith(b"#!/usr/bin/env python3\r\n# coding: latin-1\r\n# Translated")
    assert b"\treturn out\r\n" in written and not written.endswith(b"\n")
    assert b'"""A\xf1ade' in written
    assert b"\n" not in written.replace(b"\r\n", b"")
    assert b"\n    " not in written


def test_helpers_and_constants_come_along_from_other_modules(write, tmp_path):
    write("raise RuntimeError('the package needs a GPU')", "library/__init__.py")
    write(
        """
        import cuda.tile as ct

        Size, SLOPE = ct.Constant[int], 1 / 8

        def leaky(v):
            return ct.where(v > 0, v, v * SLOPE)  # keeps a little

        def host_only():
            return ct.cdiv(1, 2)
        """,
        "library/shared.py",
    )
    path = write(
        """
        import cuda.tile as ct

        from . import shared
        from .shared import Size, host_only, leaky

        def unused(v):
            return ct.exp(v)

        @ct.kernel
        def kernel(x, TILE: Size):
            ct.store(x, (ct.bid(0),), shared.leaky(leaky(ct.load(x, (ct.bid(0),), (TILE,)))))

        def run():
            return host_only()
        """,
        "library/ops.py",
    )
    result = translate_file(path, output=tmp_path / "moved.py", min_speed=0)
    assert {entry["code"] for entry in result["diagnostics"]} == {"W401", "W402"}
    text = (tmp_path / "moved.py").read_text()
    assert "from library.shared import host_only\n" in text
    assert "# keeps a little" in text
    assert "from .shared import host_only\n" in draft(path)
