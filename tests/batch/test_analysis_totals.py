"""`analyze` counts the kernels of a file that hits a limit."""

import pytest

from translate import analyze

CUTILE = "import cuda.tile as ct\n\n@ct.kernel(occupancy=2)\ndef total(x):\n    ct.store(x, (0,), VALUE)\n"
TILELANG = """
import tilelang.language as T

def factory():
    @T.prim_func
    def total(X: T.Tensor((1,), "int32")):
        with T.Kernel(1):
            X[0] = VALUE
    return total
"""


@pytest.mark.parametrize("text", [CUTILE, TILELANG], ids=["cutile", "tilelang"])
def test_a_file_past_a_limit_is_counted(write, text):
    result = analyze(write(text.replace("VALUE", " + ".join(["1"] * 200))), jobs=1)
    totals = [result["totals"][key] for key in ("kernels", "kernels_that_translate", "kernel_files", "other_files")]
    assert totals == [1, 0, 1, 0]
    assert [(each["code"], each["kernels_held_back"]) for each in result["blockers"]] == [("T114", 1)]
    assert result["files"][0]["kernels"][0]["name"] == "total"
