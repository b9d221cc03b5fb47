"""What a migrated folder holds, and that it runs."""

import json
import math
import os
import shutil

import pytest
from click.testing import CliRunner
from library import FILES, RARE, REFUSED, call_all, codes, contents, expected, kernel, make, python, statuses

from translate import analyze, translate_folder
from translate.cli import main


def migrate(source, output, **options):
    return translate_folder(source, output=output, min_speed=0, **options)


def cli(*args):
    return CliRunner().invoke(main, list(map(str, args)))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    source, out = make(folder / "src", FILES), folder / "out"
    return source, out, contents(source), migrate(source, out)


@pytest.fixture
def out(first_run, tmp_path):
    """An output folder that has the verdicts on the library's own kernels, and nothing else."""
    shutil.copytree(first_run[1] / ".translate/cache", tmp_path / "out/.translate/cache")
    return tmp_path / "out"


def test_a_library_runs_with_cutile_blocked(first_run):
    source, out, before, result = first_run
    assert (result["exit_code"], result["import_check"], codes(result)) == (0, "passed", ["W408"])
    assert (result["diagnostics"][0]["file"], result["diagnostics"][0]["line"]) == (str(out / "requirements.txt"), 2)
    assert statuses(result) == {"common.py": "rewritten", "double.py": "passed", "shift.py": "passed"}
    assert call_all(out) == {name: pytest.approx(expected(name)) for name in ("double", "shift")}
    written = contents(out)
    assert contents(source) == before
    assert written.keys() - before.keys() == {"lib/triton_support.py"}
    assert all(written[name] == before[name] for name in ("lib/registry.py", "lib/data/table.bin"))
    everything = b"".join(written.values())
    assert [everything.count(text) for text in (b"class Launcher", b"def softsign", b"def magnitude")] == [1, 1, 1]
    assert b"@triton.jit\ndef softsign(v):" in written["lib/common.py"]
    assert b"# bounded" in written["lib/common.py"]


def test_a_refused_file_keeps_working_or_is_detached(tmp_path, out):
    source = make(tmp_path / "src", FILES | REFUSED)
    done = cli("cutile-to-triton", source, "-o", out, "--min-speed", 0)
    assert done.exit_code == 1
    assert f"Refused {source}/lib/cutile/rare.py (left as it was): G203" in done.stderr
    assert contents(out)["lib/cutile/rare.py"] == contents(source)["lib/cutile/rare.py"]
    assert call_all(out, with_cutile=True) == {
        name: pytest.approx(expected(name)) for name in ("double", "shift", "rare")
    }
    assert b"".join(contents(out).values()).count(b"@triton.jit\ndef softsign") == 1

    result = migrate(source, out, detach=True)
    assert (result["exit_code"], result["import_check"]) == (1, "passed")
    assert [file["cached"] for file in result["files"] if file["kernels"]] == [True] * 3
    found = call_all(out)
    assert found["double"] == pytest.approx(expected("double"))
    assert "rare_kernel was not translated: G203" in found["rare"]


def test_a_kernel_that_a_refused_file_launches_is_held_back(tmp_path, out):
    user = "import cuda.tile as ct\nfrom lib.cutile.double import double_kernel\n\nprint(ct.compilation)\n"
    result = migrate(make(tmp_path / "src", FILES | {"lib/tool.py": user}), out)
    assert statuses(result) == {
        "common.py": "rewritten",
        "double.py": "refused",
        "shift.py": "passed",
        "tool.py": "refused",
    }
    assert "T108" in codes(result)
    assert call_all(out, with_cutile=True)["double"] == pytest.approx(expected("double"))


def test_loose_files_a_shared_plain_helper_and_a_handed_on_import(tmp_path):
    text = """
        import torch
        from compat import ct, square

        @ct.kernel
        def kernel(x):
            ct.store(x, (ct.bid(0),), square(ct.load(x, (ct.bid(0),), (4,))))

        def apply(x):
            ct.launch(torch.cuda.current_stream(), (square(1) + 1,), kernel, (x,))
            return x.tolist()
    """
    files = {"compat.py": "import cuda.tile as ct\n\ndef square(v):\n    return v * v\n", "deep/er/ops.py": text}
    out = tmp_path / "out"
    result = migrate(make(tmp_path / "src", files), out)
    assert (result["exit_code"], result["import_check"]) == (0, "passed")
    start = "import sys, torch; sys.modules['cuda.tile'] = None\n"
    start += "from translate.workers import fake_cuda; fake_cuda.install('sm_90')\n"
    for line in ("from deep.er import ops", "sys.path.insert(0, 'deep/er'); import ops"):
        assert json.loads(python(f"{start}{line}; print(ops.apply(torch.arange(6.0)))", out)) == [0, 1, 4, 9, 16, 25]


def test_a_kernel_that_uses_a_variable_of_the_support_code(tmp_path):
    text = """
        import cuda.tile as ct
        import torch

        @ct.kernel
        def kernel(x):
            ct.store(x, (ct.bid(0),), ct.sinh(ct.load(x, (ct.bid(0),), (4,))))

        def apply(x):
            ct.launch(torch.cuda.current_stream(), (1,), kernel, (x,))
            return x.tolist()
    """
    out = tmp_path / "out"
    result = migrate(make(tmp_path / "src", {"ops.py": text}), out)
    assert (result["exit_code"], result["import_check"]) == (0, "passed")
    assert b"libdevice.sinh" in contents(out)["ops.py"]
    start = "import os; os.environ |= {'TRITON_INTERPRET': '1', 'CUDA_VISIBLE_DEVICES': ''}; import ops, torch\n"
    call = "x = torch.arange(4.0); ops.kernel(None, (1,), x); print(x.tolist())"
    assert json.loads(python(start + call, out)) == pytest.approx([math.sinh(n) for n in range(4)])


def test_ignores_patterns_and_links(tmp_path, out):
    ignored = {
        "lib/.gitignore": "*.log\n!keep.log\n",
        "lib/a.log": "a",
        "lib/keep.log": "b",
        "build/x.py": "import cuda.tile",
    }
    source = make(tmp_path / "src", FILES | ignored)
    make(tmp_path, {".gitignore": "build/", ".git/HEAD": "", "secret/key": "k"})
    (source / "away").symlink_to(tmp_path / "secret")
    (source / "near").symlink_to(source / "lib" / "data")
    (source / "requirements.txt").chmod(0o755)
    result = migrate(source, out, include=["lib/"], exclude=["shift.py"])
    assert (result["exit_code"], result["import_check"], statuses(result)["shift.py"]) == (0, "skipped", "excluded")
    assert "W406" in codes(result)
    assert not any(os.path.lexists(out / name) for name in ("away", "build", "lib/a.log"))
    assert (out / "lib/keep.log").exists()
    assert os.readlink(out / "near") == "lib/data"
    assert os.access(out / "requirements.txt", os.X_OK)
    assert call_all(out, with_cutile=True) == {name: pytest.approx(expected(name)) for name in ("double", "shift")}


def test_an_output_that_does_not_import_fails_the_run(tmp_path):
    hidden = {"lib/plugin.py": "import cuda.tile as ct\n\nTILE = __import__('cuda' + '.tile')\nBLOCKS = ct.cdiv(4, 2)"}
    absent = {"lib/extra.py": "import cuda.tile as ct\nimport no_such_library\n\nBLOCKS = ct.cdiv(4, 2)"}
    result = migrate(make(tmp_path / "src", {"lib/__init__.py": ""} | hidden | absent), tmp_path / "out")
    assert (result["exit_code"], result["import_check"], sorted(codes(result))) == (1, "failed", ["G208", "W410"])


def test_rename_backend(tmp_path, out):
    tests = """
        import lib.cutile.double
        from lib import cutile

        BACKENDS = ["cutile", "cutile-rs"]  # the cutile ones
        DOUBLE, NOTE = lib.cutile.double.double, "cutile is fast"
        assert cutile.double.double is DOUBLE
    """
    source = make(tmp_path / "src", FILES | {"tests/listing.py": tests})
    assert migrate(source, out, rename_backend="cutile=triton")["import_check"] == "passed"
    assert not (out / "lib/cutile").exists()
    assert call_all(out, backend="triton")["shift"] == pytest.approx(expected("shift"))
    shown = python("from tests import listing; print(listing.BACKENDS, listing.NOTE)", out)
    assert shown == "['triton', 'cutile-rs'] cutile is fast\n"


@pytest.mark.parametrize("taken", [{"lib/triton/__init__.py": ""}, {"lib/x.py": "register('x', backend='triton')"}])
def test_a_taken_name_is_refused_with_a_free_one(tmp_path, taken):
    done = cli(
        "cutile-to-triton",
        make(tmp_path / "src", FILES | taken),
        "-o",
        tmp_path / "out",
        "--rename-backend",
        "cutile=triton",
    )
    assert done.exit_code == 2
    assert "--rename-backend cutile=triton_port" in done.stderr
    assert not (tmp_path / "out").exists()


def test_bad_folders_and_options_write_nothing(tmp_path):
    source, out = make(tmp_path / "src", FILES), tmp_path / "out"
    (tmp_path / "alias").symlink_to(source)
    attempts = [("-o", source / "out"), ("-o", tmp_path / "alias/out"), ("-o", source), ("-o", tmp_path), ()]
    attempts += [
        ("-o", out, *more) for more in (["--draft"], ["--jobs", 0], ["--rename-backend", "a"], ["--exclude", "!"])
    ]
    assert [cli("cutile-to-triton", source, *args).exit_code for args in attempts] == [2] * len(attempts)
    assert cli("cutile-to-triton", source / "lib/cutile/double.py", "--detach").exit_code == 2
    assert "T107" in cli("cutile-to-triton", source / "lib/data", "-o", out).stderr
    assert contents(tmp_path).keys() == {f"src/{name}" for name in FILES}


def test_analyze_ranks_blockers_and_runs_nothing(tmp_path):
    scaled, looped = "ct.multicast_store(v)", "v = [n for n in v]"
    second = "\n@ct.kernel\ndef fine(x):\n    ct.store(x, (0,), 1)\n"
    files = {
        "a.py": kernel("a", "v", scaled) + second,
        "b.py": kernel("b", "v", scaled),
        "c.py": kernel("c", "v", looped),
    }
    source = make(tmp_path, FILES | files | {"lib/__init__.py": "raise SystemExit", "d.py": kernel("d", "v", RARE)})
    result = analyze(source)
    assert result["totals"] | {"other_files": 0} == {
        "kernels": 7,
        "kernels_that_translate": 4,
        "kernels_not_tile_level": 0,
        "kernel_files": 6,
        "kernel_files_that_translate": 3,
        "other_files": 0,
    }
    assert [(each["code"], each["kernels_held_back"], each["kernels"]) for each in result["blockers"]] == [
        ("T102", 2, 2),
        ("T103", 1, 1),
    ]
    assert json.loads(cli("analyze", source, "--json").stdout) == result
    assert "4 of 7 kernels would translate" in cli("analyze", source).stdout
    assert analyze(source / "c.py")["totals"]["kernels"] == 1
    assert cli("analyze", source / "nowhere").exit_code == 2
