"""A refused kernel holds back only itself."""

import json

import pytest
from library import FILES, RARE, call_all, codes, expected, kernel, make, python, statuses

from translate import translate_folder

MIXED = f"""
import cuda.tile as ct
import torch

from lib.common import Size, softsign
from lib.registry import register

WIDE = ct.float32


def fetch(x, TILE):
    return ct.load(x, (ct.bid(0),), (TILE,)).astype(WIDE)


@ct.kernel
def double_kernel(x, out, TILE: Size):
    ct.store(out, (ct.bid(0),), (2 * softsign(fetch(x, TILE))).astype(out.dtype))


@ct.kernel(occupancy=2)
def rare_kernel(x, out, TILE: Size):
    v = fetch(x, TILE)
    {RARE}
    ct.store(out, (ct.bid(0),), (softsign(v) - 1).astype(out.dtype))


@ct.kernel
def unread_kernel(x):
    ct.store(x, (0,), ct.multicast_store(fetch(x, 8)))


def apply(kernel, x):
    out = torch.zeros_like(x)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 8),), kernel, (x, out, 8))
    return out


register("double", backend="cutile")(lambda x: apply(double_kernel, x))
register("rare", backend="cutile")(lambda x: apply(rare_kernel, x))
"""
FACTORIES = """
import tilelang
import tilelang.language as T

DTYPE = T.float32


@T.macro
def twice(x, out, i):
    out[i] = x[i] * 2


@tilelang.jit(out_idx=[1])
def double(n):
    @T.prim_func
    def main(x: T.Tensor((n,), DTYPE), out: T.Tensor((n,), DTYPE)):
        with T.Kernel(T.ceildiv(n, 32), threads=32) as block:
            for i in T.Parallel(32):
                twice(x, out, block * 32 + i)

    return main


def shuffled(n):
    @T.prim_func
    def main(x: T.Tensor((n,), DTYPE), out: T.Tensor((n,), DTYPE)):
        with T.Kernel(1, threads=32):
            twice(x, out, 0)
            out[T.get_thread_binding()] = T.match_any_sync(T.int32(x[T.get_thread_binding()]))

    return main


def bare(n):
    @T.prim_func
    def main(x: T.Tensor((n,), DTYPE)):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(n):
                x[i] = 1

    return main


def build_all():
    return double(64), [tilelang.compile(each(32)) for each in (shuffled, bare)]
"""


def passed(result, name):
    (file,) = (each for each in result["files"] if each["source"].endswith(name))
    return [each["passed"] for each in file["kernels"]]


def test_cutile_kernels_that_either_stage_refuses_stay_or_raise(tmp_path):
    files = {name: text for name, text in FILES.items() if not name.endswith(("double.py", "shift.py"))}
    source, out = make(tmp_path / "src", files | {"lib/cutile/mixed.py": MIXED}), tmp_path / "out"
    result = translate_folder(source, output=out, min_speed=0)
    assert (result["exit_code"], statuses(result)["mixed.py"]) == (1, "partial"), result["files"]
    assert passed(result, "mixed.py") == [True, False, False]
    assert (result["totals"]["files_partial"], result["import_check"]) == (1, "skipped")
    assert {"T102", "G203"} <= set(codes(result))
    text = (out / "lib/cutile/mixed.py").read_text()
    assert "still run on cuTile:\n#   rare_kernel (G203)\n#   unread_kernel (T102)\n" in text
    assert text.count("@ct.kernel") == 2
    assert call_all(out, with_cutile=True) == {name: pytest.approx(expected(name)) for name in ("double", "rare")}

    result = translate_folder(source, output=out, min_speed=0, detach=True)
    assert (result["exit_code"], statuses(result)["mixed.py"], result["import_check"]) == (1, "partial", "passed")
    assert [(file["cached"], file["detached"]) for file in result["files"] if file["kernels"]] == [(True, True)]
    found = call_all(out)
    assert found["double"] == pytest.approx(expected("double"))
    assert "rare_kernel was not translated" in found["rare"]
    assert "G203" in found["rare"]


def test_a_problem_in_host_code_still_refuses_the_file(tmp_path):
    unread = "\n@ct.kernel\ndef unread(x):\n    ct.multicast_store(x)\n\nprint(ct.compilation)\n"
    files = {name: text for name, text in FILES.items() if not name.endswith("shift.py")}
    source = make(tmp_path / "src", files | {"lib/cutile/double.py": kernel("double", "v") + unread})
    result = translate_folder(source, output=tmp_path / "out")
    assert statuses(result)["double.py"] == "refused"
    assert (tmp_path / "out/lib/cutile/double.py").read_bytes() == (source / "lib/cutile/double.py").read_bytes()


def test_a_tilelang_program_stays_with_what_compiles_it(tmp_path):
    source, out = make(tmp_path / "src", {"ops.py": FACTORIES}), tmp_path / "out"
    result = translate_folder(source, output=out, source="tilelang", min_speed=0)
    assert (result["exit_code"], statuses(result)) == (1, {"ops.py": "partial"}), result["files"]
    assert passed(result, "ops.py") == [True, False, False]
    text = (out / "ops.py").read_text()
    assert "#   shuffled.main (T109)\n#   bare.main (T108)\n" in text
    assert FACTORIES[FACTORIES.index("def shuffled") :] in text
    start = "import json, sys, torch\nfrom translate.workers import fake_cuda; fake_cuda.install('sm_90')\n"
    doubled = "import ops; print(ops.double(3)(torch.arange(3.0)).tolist())\n"
    shown = python(f"{start}{doubled}print(type(ops.shuffled(32)).__name__)", out)
    assert shown.splitlines()[-2:] == ["[0.0, 2.0, 4.0]", "PrimFunc"]

    result = translate_folder(source, output=out, source="tilelang", min_speed=0, detach=True)
    assert (statuses(result), result["import_check"]) == ({"ops.py": "partial"}, "passed")
    assert json.loads(python(f"{start}sys.modules['tilelang'] = None\n{doubled}", out)) == [0, 2, 4]
