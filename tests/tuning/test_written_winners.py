"""The winners that the gate and `tune --pin` write into an output. Without a GPU, tables stand in for timed runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import has_gpu
from ports import CUTILE, errors

from translate import translate_file, translate_folder, tune
from translate.checking import judging
from translate.gate import speed
from translate.source import winners
from translate.tuning import search, tuner

without_gpu = pytest.mark.skipif(has_gpu(), reason="it stands in for a GPU")
EXAMPLE = "scaled(f32[200, 300], f32[300])"
ODD = "a \"card\"\\\n# é \U0001f600 '''"
TABLE = {"kernel": {ODD: {ODD: {"num_warps": 8, "USE_TMA": False, "scope": ODD, "LATENCY": None, "time": 0.5}}}}
ADD = """
import cuda.tile as ct
import torch


@ct.kernel
def add_kernel(x, out, TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (TILE,)) + 1)


def add(x):
    out = torch.empty_like(x)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 1024),), add_kernel, (x, out, 1024))
    return out
"""
PRODUCT = "import torch\n\n\ndef product(a, b):\n    return torch.relu(a @ b)\n"
LARGE_PRODUCT = "product(f16[2048, 2048], f16[2048, 2048])"


def printed(folder, code):
    """In a new process, with nothing in the cache of winners."""
    variables = {"TILE_TRANSLATE_TUNING_DIR": str(folder / "cache"), "DISABLE_AUTOTUNE": "0"}
    command = [sys.executable, "-c", f"import json, torch; {code}"]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_table_is_data_and_nothing_else_changes(write, newline):
    clashing = ADD + "\n\nWINNERS = [1]\n"
    draft = translate_file(write(clashing), draft=True)["text"].replace("\n", newline)
    text = winners.with_winners(draft, TABLE | {"junk": [1], 2: {}})
    assert text.isascii() and text.count("\n") == text.count(newline)
    assert winners.written_in(text) == TABLE
    start = draft.index("Settings]]] = {") + len("Settings]]] = {")
    assert text.startswith(draft[:start]) and text.endswith(draft[start:])
    more = winners.with_winners(
        text, {"kernel": {"B": {"kind": {"num_warps": 2, "code": print, "time": float("inf")}}}}
    )
    assert winners.written_in(more) == {"kernel": TABLE["kernel"] | {"B": {"kind": {"num_warps": 2}}}}


@without_gpu
def test_the_gates_winners_are_written_and_a_cached_verdict_keeps_them(write, monkeypatch):
    monkeypatch.setattr(speed, "benchmark", lambda finder: setattr(finder.verdict, "winners", TABLE))
    file = write(ADD)
    for is_cached in (False, True):
        result = translate_file(file, overwrite=True)
        assert result["kernels"][0]["cached"] == is_cached and "winners" not in result
        assert winners.written_in(Path(result["output"]).read_text()) == TABLE
    assert translate_file(file, check=True)["status"] == "up_to_date"


@without_gpu
def test_a_worker_tells_what_its_file_has_searched(write, monkeypatch):
    found = []

    def benchmark(finder):
        side = finder.sides.target  # it has tuned on one small case, with a simulated clock
        found.extend([side.winners(), side.winners(side.searches())])

    monkeypatch.setattr(speed, "benchmark", benchmark)
    translate_file(write(ADD.replace("+ 1)", "+ 2)")))
    so_far, since = found
    (kinds,) = so_far["_add_kernel"].values()
    assert [kind.count("float32") for kind in kinds] == [2] and not since


@without_gpu
def test_in_a_folder_kernels_of_one_name_keep_their_own_winners(tmp_path, monkeypatch):
    warps = {"first.py": 2, "second.py": 8}

    def judge(file, *arguments, **options):
        table = {"_add_kernel": {"none": {"a kind": {"num_warps": warps[file.name]}}}}
        return {"checked": None, "kernels": [], "summary": [], "diagnostics": [], "refusals": [], "winners": table}

    monkeypatch.setattr(judging, "judge", judge)
    (package := tmp_path / "source" / "ops").mkdir(parents=True)
    (package / "__init__.py").touch()
    for name in warps:
        (package / name).write_text(ADD)
    assert not translate_folder(package.parent, output=tmp_path / "out")["exit_code"]
    (support,) = (each.stem for each in (tmp_path / "out" / "ops").glob("*.py") if winners.has_table(each.read_text()))
    found = f"[{support}.written_winner(each._add_kernel.base_fn, 'a kind') for each in (first, second)]"
    code = f"from ops import first, second, {support}; print(json.dumps({found}))"
    assert printed(tmp_path / "out", code) == [[{"num_warps": 2}, True], [{"num_warps": 8}, True]]


class EvenStopwatch:
    """Every candidate is as fast as the file, whose own search finds `TABLE`."""

    def start(self):
        return speed.Measurement(100, 0.01, 5)

    def prepare(self, lane):
        pass

    def time(self, lane):
        return [self.start(), self.start()]

    def winners(self, lane=None):
        return TABLE

    def winners_of(self, text):
        assert "IS_PINNED = False" in text
        return TABLE


@without_gpu
def test_an_output_is_pinned_even_if_its_tiles_stay_and_later_from_the_ledger(write, monkeypatch):
    monkeypatch.setattr(search, "MOST_CANDIDATES", 2)
    emitted = write(translate_file(write(CUTILE), draft=True)["text"], "emitted.py")
    for stopwatch in (EvenStopwatch(), None):
        monkeypatch.setattr(tuner, "stopwatch_for", lambda *_, made=stopwatch: made)
        result = tune(emitted, examples=[EXAMPLE], pin=True, overwrite=True)
        text = Path(result["output"]).read_text()
        assert winners.written_in(text) == TABLE and "IS_PINNED = True" in text


def test_an_output_without_a_table_cannot_be_pinned(write):
    draft = translate_file(write(ADD), draft=True)["text"]
    result = tune(write(draft.replace("WINNERS", "OTHERS"), "old.py"), examples=["add(f32[5000])"], pin=True)
    assert errors(result)[0][0] == "T107" and "again" in result["diagnostics"][0]["advice"]


@pytest.mark.gpu
def test_on_a_gpu_an_examples_winners_are_written(write, tmp_path):
    result = translate_file(write(ADD), examples=["add(f32[50000000])"], min_speed=0, output=tmp_path / "ported.py")
    ((kinds,),) = (each.values() for each in winners.written_in(Path(result["output"]).read_text()).values())
    assert all("[2^26]" in kind for kind in kinds), kinds
    call = "assert ported.add(torch.ones(50000000, device='cuda')).eq(2).all()"
    assert printed(tmp_path, f"import ported; {call}; print(len(ported.REMEMBERED))") == 0


@pytest.mark.gpu
def test_on_a_gpu_output_from_torch_has_winners_and_is_pinned(write, tmp_path):
    options = {"source": "torch", "examples": [LARGE_PRODUCT], "min_speed": 0, "output": tmp_path / "ported.py"}
    assert winners.written_in(Path(translate_file(write(PRODUCT), **options)["output"]).read_text())
    result = tune(tmp_path / "ported.py", examples=[LARGE_PRODUCT], pin=True, budget=10, output=tmp_path / "pinned.py")
    assert result["status"] == "passed", result["diagnostics"]
    calls = "[pinned.product(*torch.ones(2, n, n, device='cuda').half())[0, 0].item() for n in (2048, 4096)]"
    code = f"import pinned; print(json.dumps([{calls}, len(pinned.REMEMBERED)]))"
    assert printed(tmp_path, code) == [[2048, 4096], 0]
