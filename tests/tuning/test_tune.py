"""`tune` finds a kernel's settings, writes files that still compute the same, and keeps what it measured."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import has_gpu
from ports import BUMP, CUTILE, IN_PLACE, MATMUL, SCALED, SELF_TUNED, TILELANG, changed, errors

from translate import translate_file, tune, verify
from translate.checking import ledger
from translate.core.diagnostics import Refusal
from translate.gate.speed import Measurement
from translate.tuning import search, standings, tuner

without_gpu = pytest.mark.skipif(has_gpu(), reason="it is about what happens with no GPU")
CUTILE_SEARCH = """
import cuda.tile as ct
import torch

FOUND = {}


@ct.kernel
def bump_kernel(x, TILE: ct.Constant[int]):
    ct.store(x, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (TILE,)) + 1)


def bump(x):
    stream, grid = torch.cuda.current_stream(), lambda tile: (ct.cdiv(len(x), tile),)
    if len(x) not in FOUND:
        best = ct.tune.exhaustive_search([256, 512], stream, grid, bump_kernel, lambda tile: (x.clone(), tile)).best
        FOUND[len(x)] = best.config, bump_kernel.replace_hints(occupancy=4)
    tile, kernel = FOUND[len(x)]
    ct.launch(stream, grid(tile), kernel, (x, tile))
"""


class ModelledStopwatch:
    """Stands in for the GPU with a formula, whose least is at BLOCK=4096 and 8 warps."""

    def __init__(self, noise=0.01):
        self.noise, self.timed = noise, []

    def start(self):
        return Measurement(self.of(512, 4), self.noise, 5)

    @staticmethod
    def of(block, warps):
        return 100 + 10 * abs(math.log2(block / 4096)) + 10 * abs(math.log2(warps / 8))

    def prepare(self, lane):
        pass

    def time(self, lane):
        launch = lane.finder.comparison.logs[-1].launches[0]
        self.timed.append((launch.numbers["BLOCK"], launch.settings["num_warps"]))
        return [self.start(), Measurement(self.of(*self.timed[-1]), self.noise, 5)]


@pytest.fixture
def stopwatch(monkeypatch):
    made = ModelledStopwatch()
    monkeypatch.setattr(tuner, "stopwatch_for", lambda *_: made)
    return made


@pytest.fixture
def few(monkeypatch):
    """Compiling is most of a search's time."""
    monkeypatch.setattr(standings, "MOST_KEPT", 3)
    monkeypatch.setattr(search, "MOST_CANDIDATES", 3)


def settings_of(result):
    (kernel,) = result["tuned"]
    return kernel["fixed"]["settings"]


def run_interpreted(file, code, **variables):
    """In Triton's own interpreter, which shares nothing with the gate."""
    start = f"import runpy, torch; globals().update(runpy.run_path({str(file)!r})); {code}"
    done = subprocess.run(
        [sys.executable, "-c", start],
        env=os.environ | variables | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@without_gpu
def test_an_in_place_kernel_gets_a_search_that_is_right_on_its_first_call(write, few):
    file = write(IN_PLACE)
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    result = tune(file, examples=[BUMP])
    assert (result["status"], settings_of(result)) == (
        "passed_untimed",
        {"BLOCK": 512, "num_warps": 4},
    )
    assert (result["tuned"][0]["class"], len(result["tuned"][0]["kept"]["sm_90"])) == ("elementwise", 2)
    assert result["contract"]["mutates"] == ["x"]
    data = Path(result["output"]).read_bytes()
    assert data.count(b"\n") == data.count(b"\r\n")
    assert b"Not timed" in data and b"triton.autotune" in data and b"  # in place" in data
    # Its real tuner runs every configuration three times, and the last seems fastest.
    timer = "import itertools; clock = itertools.count(0, -1); torch.cuda.get_device_capability = lambda: (9, 0)"
    timer += "; bump_kernel.do_bench = lambda run, **_: [run(), run(), run()] and [next(clock)]"
    call = "bump(x := torch.arange(5000.0)); print([next(clock), x.tolist()])"
    for disabled, searched in (("0", 3), ("1", 0)):
        found = run_interpreted(result["output"], f"{timer}; {call}", DISABLE_AUTOTUNE=disabled)
        assert found == [-searched, [2 * n + 1 for n in range(5000)]]
    again = tune(result["output"], examples=[BUMP])
    assert (again["status"], [each["code"] for each in again["diagnostics"]]) == ("unchanged", ["W415"])


def test_the_fastest_valid_candidate_is_pinned_and_a_rerun_measures_nothing_again(write, stopwatch):
    wrong_at_8192 = changed(IN_PLACE, "+ 1,", "+ 1 + BLOCK // 8192,")
    result = tune(file := write(wrong_at_8192), examples=[BUMP], pin=True, budget=600)
    records = result["ledger"]["candidates"]
    assert result["tuned"][0]["best"]["settings"] == {"BLOCK": 4096, "num_warps": 8}
    assert sum(each["verdict"] != "pruned" for each in records) <= 30
    assert {each["verdict"] for each in records if each["settings"]["BLOCK"] == 8192} == {"refused"}
    assert all(block != 8192 for block, _ in stopwatch.timed)
    promoted = [each["time_us"] for each in records if each["promoted"]]
    assert promoted == sorted(promoted, reverse=True) and promoted[0] < records[0]["time_us"]
    text = Path(result["output"]).read_text()
    assert "BLOCK = 4096" in text and "num_warps=8" in text and "autotune" not in text
    assert run_interpreted(result["output"], "bump(x := torch.ones(9000)); print(x.tolist())") == [3] * 9000

    stopwatch.timed.clear()
    assert tune(file, examples=[BUMP], pin=True, overwrite=True)["ledger"]["candidates"] == records
    assert not stopwatch.timed


def test_a_gain_within_the_noise_is_not_promoted(write, stopwatch, few):
    stopwatch.noise = 0.5
    result = tune(file := write(IN_PLACE), examples=[BUMP])
    assert (result["status"], result["tuned"][0]["best"], bool(stopwatch.timed)) == ("unchanged", None, True)
    assert not file.with_name("kernels_tuned.py").exists()


@without_gpu
def test_the_first_batch_is_tried_even_if_the_set_up_used_up_the_budget(write):
    result = tune(write(IN_PLACE), examples=[BUMP], budget=1e-6, jobs=2)
    (kernel,) = result["tuned"]
    assert (sum(kernel["counts"].values()), kernel["budget_ran_out"]) == (2, True)
    assert result["status"] == "passed_untimed"


def test_evidence_is_dropped_when_the_source_changes_and_kept_for_each_architecture(write, few):
    file = write(IN_PLACE)
    tune(file, examples=[BUMP], arch="sm_80")
    both = tune(file, examples=[BUMP], arch="sm_89", overwrite=True)
    assert list(both["tuned"][0]["kept"]) == ["sm_80", "sm_89"]
    write(changed(IN_PLACE, "2 * tl", "3 * tl"))
    result = tune(file, examples=[BUMP], arch="sm_89", overwrite=True)
    assert list(result["tuned"][0]["kept"]) == ["sm_89"]
    assert {each["message"] for each in result["diagnostics"]} == {"3 records were dropped, since the source changed"}


def test_a_kill_loses_no_finished_record(write, monkeypatch):
    monkeypatch.setattr(standings, "MOST_KEPT", 5)
    file = write(IN_PLACE)
    book = file.with_name("kernels.ledger.jsonl")
    process = subprocess.Popen([sys.executable, "-m", "translate", "tune", file, "--example", BUMP, "-j", "1"])
    while process.poll() is None and not (book.exists() and book.read_text().count('"candidate"') > 2):
        time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    process.wait()
    before = book.read_bytes()
    book.write_bytes(before + b'{"kind": "candidate", "ru')
    result = tune(file, examples=[BUMP])
    names = [json.loads(line)["id"] for line in before.splitlines()[2:]]
    assert [each["id"] for each in result["ledger"]["candidates"]][: len(names)] == names
    assert has_gpu() or all(book.read_text().count(f'"id": "{name}"') == 1 for name in names)


def test_a_tile_that_is_only_right_when_it_covers_the_row_is_no_setting(write, few):
    rows = changed(IN_PLACE, "tl.program_id(0) * BLOCK + ", "", "(blocks,)", "(1,)")
    assert "BLOCK" not in settings_of(tune(write(rows), examples=["bump(f32[200])"]))


def test_tiles_larger_than_an_unmasked_kernel_allows_are_refused(write, few):
    unmasked = changed(IN_PLACE, "x + at, at < count) + 1, at < count)", "x + at) + 1)")
    records = tune(write(unmasked), examples=["bump(f32[8192])"])["ledger"]["candidates"]
    assert {each["verdict"] for each in records if each["settings"]["BLOCK"] > 512} == {"refused"}


@without_gpu
def test_a_matmul_is_pruned_by_shared_memory_and_its_literals_are_told_apart(write, few):
    result = tune(write(MATMUL), examples=["matmul(f16[4096, 4096], f16[4096, 4096])"], arch="sm_86")
    assert result["tuned"][0]["class"] == "matmul"
    assert 'triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"])' in Path(result["output"]).read_text()
    valid = [each for each in result["ledger"]["candidates"] if each["verdict"] == "valid"]
    assert all(each["compiled"]["tensor_cores"] and each["compiled"]["shared_bytes"] <= 101376 for each in valid)


@without_gpu
@pytest.mark.parametrize(
    ("text", "own_way", "settings"),
    [
        (CUTILE, "exhaustive_search", {"ROWS", "COLUMNS", "occupancy"}),
        (TILELANG, "tilelang.autotune", {"rows", "columns", "threads"}),
    ],
    ids=["cutile", "tilelang"],
)
def test_each_language_searches_in_its_own_way(write, monkeypatch, text, own_way, settings):
    monkeypatch.setattr(standings, "MOST_KEPT", 2)
    result = tune(write(text), examples=["scaled(f32[200, 300], f32[300])"])
    assert not result["diagnostics"]
    assert settings <= result["tuned"][-1]["fixed"]["settings"].keys()
    assert own_way in Path(result["output"]).read_text()
    assert tune(result["output"], examples=[SCALED])["status"] == "unchanged"  # it has none of the mistakes


@without_gpu
def test_a_file_that_we_emitted_gets_its_tile_sizes_searched(write, monkeypatch):
    monkeypatch.setattr(standings, "MOST_KEPT", 2)
    source = write(CUTILE)
    emitted = write(translate_file(source, draft=True)["text"], "emitted.py")
    result = tune(emitted, examples=["scaled(f32[200, 300], f32[300])"])
    assert settings_of(result) == {"ROWS": 64, "COLUMNS": 64}
    assert not errors(verify(source, result["output"], examples=[SCALED]))


@pytest.mark.parametrize(
    ("text", "pairs", "mistake"),
    [
        (CUTILE_SEARCH, (), None),
        (CUTILE_SEARCH, ("x.clone()", "x"), "caller's arrays"),
        (CUTILE_SEARCH, ("if len(x) not in FOUND", "if True"), "again on every call"),
        (
            CUTILE_SEARCH,
            ("grid(tile), kernel,", "grid(tile), kernel.replace_hints(),"),
            "`replace_hints` runs on every",
        ),
        (SELF_TUNED, (', restore_value=["x"]', ""), "caller's arrays"),
        (SELF_TUNED, ("+ 1,", "+ 1 + BLOCK // 2048,"), "configuration 3"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_tuning_code_that_is_there_is_checked(write, text, pairs, mistake):
    result = tune(write(changed(text, *pairs)), examples=[BUMP])
    if mistake:
        assert (errors(result)[0][0], mistake in errors(result)[0][1]) == ("G211", True)
        assert result["diagnostics"][0]["line"]
    assert result["status"] == ("refused" if mistake else "unchanged")


@without_gpu
def test_pinning_needs_timings(write):
    assert errors(tune(write(IN_PLACE), examples=[BUMP], pin=True))[0][0] == "E302"


@pytest.mark.gpu
def test_on_a_gpu_no_slower_candidate_is_promoted(write):
    result = tune(
        write(changed(MATMUL, "BLOCK_K=64", "BLOCK_K=16")), examples=["matmul(f16[4096, 4096], f16[4096, 4096])"]
    )
    assert result["status"] == "passed"
    assert all(each["speed"] > 1 for each in result["ledger"]["candidates"] if each["promoted"])


def test_a_ledger_of_the_first_format_opens_whole(tmp_path):
    (copy := tmp_path / "ledger.jsonl").write_bytes(
        (Path(__file__).parents[1] / "stored" / "ledger_1.jsonl").read_bytes()
    )
    with ledger.opened(copy) as book:
        (run,) = book.runs
        assert book.runs[run]["contract"]["mutates"] == ["x"]
        assert [each["verdict"] for each in book.as_json(run)["candidates"]] == ["valid"] * 8
        with pytest.raises(Refusal, match="another run"), ledger.opened(copy):
            pass
    copy.write_text('{"ledger": "tile-translate", "format": 99}\n')
    with pytest.raises(Refusal, match="format 99"), ledger.opened(copy):
        pass
