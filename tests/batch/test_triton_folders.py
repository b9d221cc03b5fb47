"""Folders of Triton kernels. The gate is left out: every kernel that translates passes, and then it is run."""

import json
import os
import subprocess
import sys

import pytest
from library import codes, contents, make, statuses

from translate import analyze, translate_folder
from translate.batch import tasks
from translate.batch.sibling import Sibling

KERNEL = """
import torch

from lib.compat import tl, triton
from lib.triton.helpers import put, softsign


@triton.heuristics({{"BLOCK": lambda named: triton.next_power_of_2(named["n"])}})
@triton.jit
def {name}_kernel(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    put(out + at, {formula}, at < n)


def {name}(x):
    out = torch.zeros_like(x)
    {name}_kernel[(1,)](x, out, len(x))
    return out
"""
LOADED = "softsign(tl.load(x + at, mask=at < n))"
FILES = {
    "lib/__init__.py": "",
    "lib/compat.py": "import triton\nimport triton.language as tl",
    "lib/triton/__init__.py": "from lib.triton.double import double\nfrom .shift import shift",
    "lib/triton/helpers.py": """
        import triton
        import triton.language as tl


        @triton.jit
        def softsign(v):
            return v / (1 + tl.abs(v))


        @triton.jit
        def put(pointers, values, mask):
            tl.store(pointers, values, mask=mask)
    """,
    "lib/triton/double.py": KERNEL.format(name="double", formula=f"2 * {LOADED}"),
    "lib/triton/shift.py": KERNEL.format(name="shift", formula=f"{LOADED} + 1") + "\n\nsum = torch.sum",
}
# No target takes this assembly. Its file also launches a kernel that is translated.
REFUSED = """

@triton.jit
def odd_kernel(x, out):
    at = tl.arange(0, 8)
    bits = tl.inline_asm_elementwise("sad.s32 $0, $1, 1, 2;", "=r,r", [at], tl.int32, True, 1)
    put(out + at, softsign(bits), at < 8)
"""
CALL = """
import json, torch
from translate.gate.toolkits import DEFAULT_ARCH, Mode
from translate.gate.toolkits.launches import Toolkits
toolkits, languages = Toolkits(DEFAULT_ARCH), []
toolkits.install(["triton", "cutile"])
toolkits.begin(lambda launch: languages.append(launch.language) or launch.simulate(Mode()))
from lib.{} import double, shift
x = torch.tensor([-3.0, 0.0, 1.0])
print(json.dumps([double(x).tolist(), shift(x).tolist(), languages]))
"""
RESULTS = [[-1.5, 0, 1], [0.25, 1, 1.5]]


@pytest.fixture(autouse=True)
def without_the_gate(monkeypatch):
    def pretend(task, *args):
        kernels = [{"line": each.location.line, "passed": True, "timing": None} for each in task.draft.kernels]
        return {"checked": {}, "kernels": kernels, "summary": [], "diagnostics": []}

    monkeypatch.setattr(tasks, "check", pretend)


def called(folder, backend):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONDONTWRITEBYTECODE": "1", "DISABLE_AUTOTUNE": "1"}
    command = [sys.executable, "-c", CALL.format(backend)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def migrate(folder, **options):
    return translate_folder(folder, source="triton", target="cutile", jobs=1, **options)


def test_a_back_end_is_added_beside_tritons_and_kept_in_step(tmp_path):
    backend = make(tmp_path, FILES) / "lib/triton"
    before = contents(backend)
    result = migrate(backend, beside="")
    assert (statuses(result), codes(result)) == ({"double.py": "passed", "shift.py": "passed"}, [])
    assert called(tmp_path, "cutile") == [*RESULTS, ["cutile", "cutile"]]
    assert contents(backend) == before
    assert migrate(backend, beside="", check=True)["status"] == "up_to_date"
    (backend / "helpers.py").write_text((backend / "helpers.py").read_text().replace("1 +", "2 +"))
    stale = migrate(backend, beside="", check=True)["diagnostics"]
    assert {os.path.basename(each["file"]) for each in stale} == {"double.py", "shift.py", "helpers.py"}


def test_refused_and_excluded_kernels_stay_on_triton(tmp_path):
    folder = make(tmp_path / "in", FILES | {"lib/triton/double.py": FILES["lib/triton/double.py"] + REFUSED})
    result = migrate(folder, output=tmp_path / "out", exclude=["shift.py"])
    assert statuses(result)["double.py"] == "partial"
    assert called(tmp_path / "out", "triton") == [*RESULTS, ["cutile", "triton"]]
    assert "sad.s32" in (tmp_path / "out/lib/triton/double.py").read_text()


def test_a_folder_is_modernised(tmp_path):
    block = "tl.load(tl.make_block_ptr(x, (n,), (1,), (0,), (BLOCK,), (0,)), boundary_check=(0,))"
    files = FILES | {"lib/triton/double.py": KERNEL.format(name="double", formula=f"2 * softsign({block})")}
    result = translate_folder(make(tmp_path / "in", files), output=tmp_path / "out", source="triton", target="triton")
    assert (statuses(result), codes(result)) == ({"double.py": "passed", "shift.py": "passed"}, [])
    assert "make_block_ptr" not in (tmp_path / "out/lib/triton/double.py").read_text()
    assert called(tmp_path / "out", "triton") == [*RESULTS, ["triton", "triton"]]


def test_analyze_finds_the_language_and_the_kernels(tmp_path):
    result = analyze(make(tmp_path, FILES | {"lib/triton/odd.py": FILES["lib/triton/shift.py"] + REFUSED}), jobs=1)
    found = {kernel["name"]: kernel["translates"] for file in result["files"] for kernel in file["kernels"]}
    assert result["direction"] == "triton-to-cutile"
    assert found == {"double_kernel": True, "shift_kernel": True, "odd_kernel": False}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from lib.triton.a import b", "from lib.cutile.a import b"),
        ("from lib import compat, triton", "from lib import compat, cutile as triton"),
        ("import lib.triton.a\nlib.triton.a.b(lib.other)", "import lib.cutile.a\nlib.cutile.a.b(lib.other)"),
        ('é = import_module(f"lib.triton.{name}")', 'é = import_module(f"lib.cutile.{name}")'),
        ('import triton, lib.triton_utils\nfrom .triton import a\nb = "triton", "see lib.triton.a"', None),
    ],
)
def test_a_sibling_imports_its_own_modules(tmp_path, old, new):
    sibling = Sibling(make(tmp_path, FILES) / "lib/triton", "cutile")
    assert sibling.content("a.py", old.encode()).decode() == (new or old)


@pytest.mark.parametrize("options", [{"beside": "../up"}, {"beside": "triton"}, {"beside": "", "in_place": True}])
def test_a_wrong_sibling_is_refused(tmp_path, options):
    assert codes(migrate(make(tmp_path, FILES) / "lib/triton", **options)) in (["T003"], ["T004"])
