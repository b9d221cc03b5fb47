"""A fault for a launcher is planted by its text, so it would lapse unnoticed when that text changed."""

import importlib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_fault_of_a_launcher_has_its_place(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    faults = importlib.import_module("faults")
    support = "".join(file.read_text() for file in (ROOT / "translate" / "support").rglob("*.py"))
    pieces = [old for each in (*faults.LAUNCHER_FAULTS.values(), faults.POINTER_FAULTS) for old, _ in each]
    assert [piece for piece in pieces if piece not in support] == []
