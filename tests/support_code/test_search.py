"""The search among a kernel's settings, and the winners that it keeps. A table of times stands in for a GPU."""

import json
import math
import multiprocessing
import types
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from translate.support.from_cutile import host
from translate.support.from_tilelang import trials
from translate.support.shared import timing, tuning, winners
from translate.support.triton import arguments

CHOICES = {"warps": [4, 8, 16], "stages": [3, 2], "tma": [True, False]}
FIRST = {"warps": 4, "stages": 3, "tma": True}
BEST = {"warps": 8, "stages": 2, "tma": True}


def kernel():
    pass


class Table(tuning.Search):
    errors = (RuntimeError,)

    def __init__(self, updates=()):
        super().__init__(kernel, [], [], updates)
        self.timed = []

    def measure(self, settings):
        self.timed.append(settings)
        if settings["warps"] == 16:
            raise RuntimeError("it does not fit")
        return 100.0 + 20 * sum(settings[name] != value for name, value in BEST.items())


class Recorder:
    """Stands in for a launch function, whose time is its tile size's distance from 64. 32 does not fit."""

    __name__ = "recorder"
    function = staticmethod(kernel)
    captured = None

    def __init__(self):
        self.timed, self.launched = [], []

    def replace_hints(self):
        return self

    def written(self, arguments):
        return arguments[:1]

    def run(self, stream, grid, arguments):
        array, tile = arguments
        if tile == 32:
            raise RuntimeError("it does not fit")
        array += 1
        self.launched.append(tile)

    def time(self, stream, grid, arguments):
        self.run(stream, grid, [arguments[0].clone(), arguments[1]])
        self.timed.append(arguments[1])
        return 10.0 + abs(arguments[1] - 64)


def have_a_card(patch, folder, name="A card"):
    patch.setenv("TILE_TRANSLATE_TUNING_DIR", str(folder))
    patch.delenv("DISABLE_AUTOTUNE", raising=False)
    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    patch.setattr(torch.cuda, "get_device_name", lambda: name)
    card = types.SimpleNamespace(memory_clock_rate=1_000_000, memory_bus_width=4000)  # a megabyte a microsecond
    patch.setattr(torch.cuda, "current_device", lambda: 0)
    patch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    patch.setattr(tuning, "FAMILIES", {})
    winners.REMEMBERED.clear()


@pytest.fixture(autouse=True)
def card(monkeypatch, tmp_path):
    have_a_card(monkeypatch, tmp_path)


def searched(size=1000, **options):
    search = Table(**options)
    return search.best(CHOICES, [torch.empty(size), 64]), len(search.timed)


def in_a_process(folder):
    have_a_card(pytest.MonkeyPatch(), folder)
    return [searched(2**power) for power in range(20)]


def test_changes_that_each_gain_are_combined():
    assert searched() == (BEST, 6)


def test_a_kind_of_call_is_searched_once(monkeypatch, tmp_path):
    assert [searched(size)[1] for size in (1000, 1020, 5000)] == [6, 0, 6]
    have_a_card(monkeypatch, tmp_path, "Another card")
    assert searched() == (BEST, 6)


def test_processes_share_their_winners(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        together = list(pool.map(in_a_process, [tmp_path] * 2))
        later = pool.submit(in_a_process, tmp_path).result()
    assert all(settings == BEST for results in together for settings, _ in results)
    assert later == [(BEST, 0)] * 20
    assert len(list(tmp_path.iterdir())) == 20


@pytest.mark.parametrize("damage", [b"", b'{"key": ', b"[1]", b"\xff\xfe\x00", b'{"key": "another", "settings": {}}'])
def test_a_damaged_file_is_searched_again_and_mended(damage, tmp_path):
    searched()
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage)
    winners.REMEMBERED.clear()
    assert searched() == (BEST, 6)
    assert json.loads(file.read_text())["settings"] == BEST


def test_a_kept_value_that_is_no_choice_is_never_taken(tmp_path):
    searched()
    (file,) = tmp_path.iterdir()
    file.write_text(file.read_text().replace('"warps": 8', '"warps": 7'))
    winners.REMEMBERED.clear()
    assert searched() == (BEST | {"warps": 4}, 0)


def test_a_folder_that_cannot_be_written_costs_only_time(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILE_TRANSLATE_TUNING_DIR", str(tmp_path / "file" / "below"))
    assert [searched(), searched()] == [(BEST, 6), (BEST, 0)]


def test_nothing_is_timed_where_that_would_show(monkeypatch):
    assert searched(updates=None) == (FIRST, 0)
    with tuning.no_tuning():
        assert searched() == (FIRST, 0)
    monkeypatch.setenv("DISABLE_AUTOTUNE", "1")
    assert searched() == (FIRST, 0)


def test_tritons_tuner_does_not_keep_the_choices_of_a_trial():
    array = torch.zeros(8)
    with tuning.no_tuning():
        trial = arguments.traits(array)
    assert arguments.traits(array)["size_class"] != trial["size_class"]


def test_winners_in_the_file_settle_their_own_kind_and_lead_for_others(monkeypatch):
    monkeypatch.setattr(tuning, "WINNERS", {"kernel": {"A card": {"float32[2^10], 64": BEST}}})
    assert searched() == (BEST, 0)
    assert searched(5000) == (BEST, 5)
    monkeypatch.setattr(tuning, "IS_PINNED", True)
    assert searched(50000) == (BEST, 0)


def test_another_kind_takes_the_most_similar_winner(monkeypatch):
    kinds = {"float32[2^10], 32": FIRST, "float32[2^10], 64": BEST}
    monkeypatch.setattr(tuning, "WINNERS", {"kernel": {"A card": kinds}})
    monkeypatch.setattr(tuning, "IS_PINNED", True)
    assert searched(50000) == (BEST, 0)


def test_a_pinned_file_ignores_what_is_on_disk(monkeypatch):
    searched()
    monkeypatch.setattr(tuning, "IS_PINNED", True)
    assert searched() == (FIRST, 0)


def test_files_that_share_a_table_each_find_their_own_kernel(monkeypatch):
    names = {"other.py/kernel": FIRST, "support_code/test_search.py/kernel": BEST, "test_search.py/kernel": FIRST}
    table = {name: {"A card": {"float32[2^10], 64": settings}} for name, settings in names.items()}
    monkeypatch.setattr(tuning, "WINNERS", table)
    assert searched() == (BEST, 0)


@pytest.mark.parametrize(("megabytes", "timed"), [(150, 6), (130, 1), (60, 6)])
def test_a_launch_at_the_limit_of_memory_is_not_searched(megabytes, timed):
    search = Table()  # its first choice takes 140 microseconds
    search.arguments = [torch.empty(megabytes * 10**6, dtype=torch.uint8, device="meta")]
    search.best(CHOICES, [])
    assert len(search.timed) == timed


def test_an_array_that_is_given_twice_is_read_once():
    search = Table()
    keys = torch.empty(1000, dtype=torch.uint8)
    search.arguments = [keys, keys[:]]
    assert search.size() == 1000


def test_once_two_kernels_that_are_alike_agree_a_third_takes_their_winner():
    def large(name, tile):
        search = Table()
        search.function = types.FunctionType(kernel.__code__, {}, name)
        search.arguments = [torch.empty(2**24, dtype=torch.uint8, device="meta")]
        return search.best(CHOICES, [*search.arguments, tile]), len(search.timed)

    found = [large("first", 64), large("second", 64), large("third", 64), large("unlike", 32)]
    assert found == [(BEST, 6), (BEST, 5), (BEST, 0), (BEST, 6)]


def test_the_sources_own_search_times_nothing_once_it_is_pinned(monkeypatch):
    monkeypatch.setattr(host, "on_stream", lambda stream, device, function: function(stream))
    array = torch.zeros(8)

    def best_and_timed():
        recorder = Recorder()
        found = host.exhaustive_search([32, 16, 64], 0, lambda tile: (1,), recorder, lambda tile: (array, tile))
        return found.best.config, recorder.timed

    assert best_and_timed() == (64, [16, 64])
    (record,) = (each for each in winners.REMEMBERED.values() if "kind" in each)
    monkeypatch.setattr(host, "IS_PINNED", True)
    assert best_and_timed() == (16, [])  # the first that runs
    monkeypatch.setattr(tuning, "WINNERS", {"recorder": {"A card": {record["kind"]: record["settings"]}}})
    assert best_and_timed() == (64, [])
    assert not array.any()


def test_tilelangs_tuner_times_nothing_once_it_is_pinned(monkeypatch):
    monkeypatch.setattr(trials, "can_run_trials", lambda: True)

    def best_and_timed():
        timed = []

        class Clock(trials.Trials):
            def time(self, program, is_timed):
                timed.extend([program["block"]] * is_timed)
                return 1.0 + abs(program["block"] - 64)

        config, _ = Clock().best([{"block": 16}, {"block": 64}], dict, kernel, "a call")
        return config["block"], timed

    assert best_and_timed() == (64, [16, 64])
    (record,) = (each for each in winners.REMEMBERED.values() if "kind" in each)
    for module in (trials, tuning):
        monkeypatch.setattr(module, "IS_PINNED", True)
    assert best_and_timed() == (16, [])
    monkeypatch.setattr(tuning, "WINNERS", {"kernel": {"A card": {record["kind"]: record["settings"]}}})
    assert best_and_timed() == (64, [])


def test_only_what_is_read_is_copied_for_a_timed_run():
    total, out, other = (torch.full((300,), math.pi) for _ in range(3))
    new_total, new_out, same = timing.with_copies([total, out, other], [total], [total, out])
    assert same is other and torch.equal(new_total, total)
    assert {new_total.data_ptr(), new_out.data_ptr()}.isdisjoint({total.data_ptr(), out.data_ptr()})
