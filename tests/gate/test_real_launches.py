"""--run and [tool.translate]: settling a kernel that generated inputs leave inconclusive."""

import sys

import pytest
from library import FILES, REFUSED, call_all, codes, expected, make, statuses

from translate import translate_file, translate_folder

ONE_KERNEL = {name: text for name, text in FILES.items() if "double" not in name and "shift" not in name} | REFUSED
TEST = """
    import torch
    from lib.cutile.rare import rare

    def test_rare():
        x = torch.randn(247, device="cuda")
        torch.testing.assert_close(rare(x), x.exp() / (1 + x.exp()) - 1)
"""


def test_the_launches_of_a_test_suite_settle_a_kernel(tmp_path):
    make(
        tmp_path,
        {
            "tests/test_rare.py": TEST,
            "pyproject.toml": f'[tool.translate]\nrun = "{sys.executable} -m pytest tests"\nmin-speed = 0',
        },
    )
    result = translate_folder(make(tmp_path / "src", ONE_KERNEL), output=tmp_path / "out")
    assert (result["exit_code"], codes(result)) == (0, ["W408"])  # and so the test passed too
    assert result["files"][1]["kernels"][0]["example_cases"] == 1
    assert call_all(tmp_path / "out")["rare"] == pytest.approx(expected("rare"))


def test_settings_for_one_file_settle_its_kernel(tmp_path):
    table = '[tool.translate.files."src/**/rare.py"]\nexamples = ["rare(f32[247])"]\ntolerance = 0.001\nmin-speed = 0'
    make(tmp_path, {"pyproject.toml": table})
    result = translate_folder(make(tmp_path / "src", ONE_KERNEL), output=tmp_path / "out")
    assert statuses(result)["rare.py"] == "passed"
    assert (
        "Host code run by --example. Tolerance loosened to 0.001." in (tmp_path / "out/lib/cutile/rare.py").read_text()
    )


def test_a_kernel_inside_a_function_is_checked_with_the_values_that_it_saw(write):
    path = write("""
        import cuda.tile as ct
        import torch

        def scale(x, factor, tile=8):
            occupancy = 2

            @ct.kernel(occupancy=occupancy)
            def kernel(x):
                ct.store(x, (ct.bid(0),), (factor * ct.load(x, (ct.bid(0),), (tile,))).astype(x.dtype))

            ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), tile),), kernel, (x,))

        if __name__ == "__main__":
            scale(torch.randn(20, device="cuda"), 3.0)
            raise SystemExit(5)
    """)
    result = translate_file(path, run=f"{sys.executable} {path}", min_speed=0)
    assert ([each["code"] for each in result["diagnostics"]], result["exit_code"]) == (["W407"], 0)
    assert result["kernels"][0]["example_cases"] == 1
    assert translate_file(path, check=True)["status"] == "up_to_date"
    path.write_text(path.read_text().replace("tile=8", "tile=4"))
    assert translate_file(path, check=True)["exit_code"] == 1


def test_a_command_that_launches_nothing_is_an_error(tmp_path):
    result = translate_folder(make(tmp_path / "src", ONE_KERNEL), output=tmp_path / "out", run="echo nothing; exit 7")
    assert (result["exit_code"], codes(result)) == (2, ["T007"])
    assert "exited with 7\n  | nothing" in result["diagnostics"][0]["message"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("[tool.translate]\ntolerence = 0.1", "no setting `tolerence`"),
        ("[tool.translate]\njobs = true", "must be a whole number"),
        ("[tool.translate]\ntolerance = 3", "under 1"),
        ('[tool.translate.files."a.py"]\nexamples = "f()"', "a list of strings"),
        ('[tool.translate.files."a.py"]\nexamples = ["f("]', "not a Python expression"),
        ("[tool.translate\n", "cannot be read"),
    ],
)
def test_bad_settings_are_a_located_error(tmp_path, table, message):
    result = translate_folder(make(tmp_path / "src", FILES | {"pyproject.toml": table}), output=tmp_path / "out")
    (problem,) = result["diagnostics"]
    assert (result["exit_code"], problem["file"]) == (2, str(tmp_path / "src/pyproject.toml"))
    assert message in problem["message"]
