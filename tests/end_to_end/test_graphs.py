"""Output from TileLang and from torch works under torch.compile, torch.export and CUDA graphs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from translate.compiler.convert import convert
from translate.compiler.ir.schedule import Schedule

HERE = Path(__file__).with_name("graphs")
BLOCK = ["Block()(f32[70, 16])"]
SPREAD = "spread(f32[20, 32], f32[50, 32], f32[40, 50])"
ATTENDED = "attended(f16[2, 3, 20, 16], f16[2, 3, 20, 16], f16[2, 3, 20, 16])"
FORMS = {
    "tilelang": ("tilelang", {}),
    "function": ("torch", {"examples": ["update(f32[70, 8], f32[70, 16])"]}),
    "module": ("torch", {"examples": BLOCK}),
    "backward": ("torch", {"examples": BLOCK, "backward": True}),
    "reusing": ("torch", {"examples": [SPREAD], "backward": True, "schedule": Schedule({"reuse": True})}),
    "library": ("torch", {"examples": [ATTENDED], "backward": True, "library_calls": True}),
}
ANYWHERE = [
    *("tilelang_compile", "tilelang_dynamic_sizes", "tilelang_guards", "tilelang_export", "tilelang_kept_winner"),
    *("function_compile", "function_guards", "function_export"),
    *("module_compile", "module_guards", "module_fallback", "module_export"),
    *("backward_compile", "backward_export", "reusing_passes", "library_passes"),
]
ON_A_GPU = {
    "tilelang": ["compile", "dynamic_sizes", "export", "capture", "reduce_overhead"],
    "function": ["compile", "guards", "export", "capture"],
    "module": ["compile", "guards", "export", "capture", "reduce_overhead"],
    "backward": ["compile", "reduce_overhead"],
    "reusing": ["passes"],
    "library": ["passes"],
}


def outcomes_of(cases, target, folder, **variables):
    for form in {case.partition("_")[0] for case in cases}:
        source, options = FORMS[form]
        draft = convert(HERE / f"in_{source}.py", source, target, **options)
        (folder / f"{form}_output.py").write_text(draft.text)
    shutil.copy(HERE / "uses.py", folder)
    environment = os.environ | {"TILE_TRANSLATE_TUNING_DIR": str(folder / "winners"), "DISABLE_AUTOTUNE": "0"}
    environment["TILE_TRANSLATE_STRICT"] = "1"
    environment |= {"TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    command = [sys.executable, "uses.py", *cases]
    done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((folder / "outcomes.json").read_text())


@pytest.fixture(scope="module")
def interpreted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    return outcomes_of(ANYWHERE, "triton", folder, TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("case", ANYWHERE)
def test_under_tritons_interpreter(interpreted, case):
    assert interpreted[case] == "passed", interpreted[case]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("form", "target"),
    [(form, target) for form in FORMS for target in ("triton", "cutile", "tilelang") if form != target],
)
def test_on_a_gpu(form, target, tmp_path):
    outcomes = outcomes_of([f"{form}_{each}" for each in ON_A_GPU[form]], target, tmp_path)
    failures = [f"{case}: {outcome}" for case, outcome in outcomes.items() if outcome != "passed"]
    assert not failures, "\n".join(failures)
