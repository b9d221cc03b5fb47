"""A small kernel library with a folder for its back end, and a way to run it or its migration on the CPU."""

import json
import os
import subprocess
import sys
import textwrap

KERNEL = """
import cuda.tile as ct
import torch

from lib.common import Size, run, softsign
from lib.registry import register


@ct.kernel
def {name}_kernel(x, out, TILE: Size):
    v = ct.load(x, (ct.bid(0),), (TILE,)).astype(ct.float32)
    {extra}
    ct.store(out, (ct.bid(0),), ({formula}).astype(out.dtype))


@register("{name}", backend="cutile")
def {name}(x):
    out = torch.zeros_like(x)
    run({name}_kernel, ct.cdiv(len(x), 8), x, out, 8)
    return out
"""
# No generated input reaches this branch, so the gate refuses a kernel that has it.
RARE = "if x.shape[0] * x.shape[0] == 61009:\n        v = ct.exp(v)"


def kernel(name, formula, extra="pass"):
    return KERNEL.format(name=name, formula=formula, extra=extra)


FILES = {
    "lib/__init__.py": "from . import cutile\nfrom .registry import OPS\n",
    "lib/registry.py": """
        OPS = {}


        def register(name, backend):
            def add(function):
                OPS.setdefault(backend, {})[name] = function
                return function

            return add
    """,
    "lib/common.py": """
        import cuda.tile as ct
        import torch

        Size = ct.Constant[int]


        def magnitude(v):
            return ct.maximum(v, -v)


        def softsign(v):
            return v / (1 + magnitude(v))  # bounded


        def run(kernel, blocks, *args):
            ct.launch(torch.cuda.current_stream(), (blocks,), kernel, args)
    """,
    "lib/cutile/__init__.py": "import pkgutil\n\nfor each in pkgutil.iter_modules(__path__):\n"
    "    __import__(f'lib.cutile.{each.name}')\n",
    "lib/cutile/double.py": kernel("double", "2 * softsign(v)"),
    "lib/cutile/shift.py": kernel("shift", "softsign(v) + 1"),
    "lib/data/table.bin": "\0\1",
    "requirements.txt": "numpy\ncuda-tile>=1.9  # kernels\n",
}
REFUSED = {"lib/cutile/rare.py": kernel("rare", "softsign(v) - 1", RARE)}

_CALL_ALL = """
import json, sys, torch
from translate.gate.finders.kernel import recorder
from translate.workers import fake_cuda
if {with_cutile}:
    recorder.Recorder("cutile", "sm_90", False, "", [])  # simulates cuTile's launches
else:
    fake_cuda.install("sm_90")
    sys.modules["cuda.tile"] = None
import lib
results = {{}}
for name, op in lib.OPS[{backend!r}].items():
    try:
        results[name] = op(torch.arange(-5.0, 6.0)).tolist()
    except NotImplementedError as error:
        results[name] = str(error)
print(json.dumps(results))
"""


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).strip("\n ") + "\n")
    return folder


def python(script, folder):
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONDONTWRITEBYTECODE": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment["PYTHONPATH"] = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def call_all(folder, with_cutile=False, backend="cutile"):
    return json.loads(python(_CALL_ALL.format(with_cutile=with_cutile, backend=backend), folder))


def expected(name):
    softsign = [v / (1 + abs(v)) for v in range(-5, 6)]
    return [{"double": 2 * v, "shift": v + 1, "rare": v - 1}[name] for v in softsign]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".translate" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def statuses(result):
    return {os.path.basename(file["source"]): file["status"].removesuffix("_untimed") for file in result["files"]}


def codes(result):
    return [each["code"] for holder in (result, *result["files"]) for each in holder["diagnostics"]]
